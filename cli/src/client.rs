//! Asking the status server.

use std::{cell::RefCell, collections::HashSet, path::PathBuf, time::Duration};

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::Args;
use percent_encoding::percent_decode;
use reqwest::{Method, RequestBuilder, Response, StatusCode, Url};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::runtime::Runtime;
use trimtab_fleet::text::clipped;
use trimtab_protocol::api::WARNING_HEADER;
use trimtab_sys::web;

pub const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Args)]
#[group(skip)]
pub struct Options {
    /// The status server. The sign-in link that it prints will do, token and all
    #[arg(long, env = "TRIMTAB_SERVER", hide_env_values = true, value_name = "URL")]
    server: String,
    /// Better given in the environment, where `ps` does not show it
    #[arg(long, env = "TRIMTAB_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// PEM certificates to trust beside the system's
    #[arg(long, value_name = "FILE")]
    pub ca_file: Option<PathBuf>,
}

/// As [`Options`], for a command that also works without a server.
#[derive(Args)]
pub struct OptionalServer {
    /// The status server, to name the devices whose agent does not enforce `signatures`
    #[arg(long, env = "TRIMTAB_SERVER", hide_env_values = true, value_name = "URL")]
    server: Option<String>,
    /// Better given in the environment, where `ps` does not show it
    #[arg(long, env = "TRIMTAB_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// PEM certificates to trust beside the system's
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
}

impl OptionalServer {
    pub fn options(&self) -> Option<Options> {
        let server = self.server.clone().filter(|server| !server.is_empty())?;
        Some(Options { server, token: self.token.clone(), ca_file: self.ca_file.clone() })
    }
}

#[derive(Args)]
pub struct ServerOptions {
    #[command(flatten)]
    pub server: Options,
    #[arg(long)]
    pub json: bool,
}

pub struct Client {
    runtime: Runtime,
    client: reqwest::Client,
    url: Url,
    token: String,
    /// For messages.
    pub name: String,
    warnings: RefCell<HashSet<String>>,
}

impl Options {
    pub fn connect(&self) -> Result<Client> {
        let url = Url::parse(&self.server).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.context("--server is not a URL: write http://HOST:PORT or https://HOST")?;
        let in_link = |link: &Url| {
            link.query_pairs().find(|(name, _)| name == "token").map(|(_, token)| token.into_owned())
        };
        // The settings of `ssh --print-config` name the server without its token.
        let usual = std::env::var("TRIMTAB_SERVER").ok().and_then(|link| Url::parse(&link).ok());
        let usual = usual.filter(|link| link.origin() == url.origin());
        let token = in_link(&url).or(self.token.clone()).or_else(|| in_link(&usual?));
        let token = token.context("the server needs its token: set TRIMTAB_TOKEN")?;
        let ca = self.ca_file.as_deref().map(web::read_ca).transpose().map_err(|message| anyhow!(message))?;
        Ok(Client {
            runtime: tokio::runtime::Builder::new_current_thread().enable_all().build()?,
            client: web::client(&web::Options { ca: ca.unwrap_or_default(), proxy: None })
                .map_err(|message| anyhow!(message))?,
            name: url.origin().ascii_serialization(),
            token: token.trim().into(),
            url,
            warnings: RefCell::default(),
        })
    }
}

impl Client {
    /// `path` is below /api/v1.
    pub fn request(&self, method: Method, path: &[&str], query: &[(&str, &str)]) -> RequestBuilder {
        let mut url = self.url.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(["api", "v1"]).extend(path);
        }
        url.query_pairs_mut().clear().extend_pairs(query);
        // Not the URL, which may have come with a password.
        tracing::debug!("asking {}: {method} {}", self.name, url.path());
        self.client.request(method, url).bearer_auth(&self.token)
    }

    /// The answer is kept as it came, so that --json passes on a newer server's fields.
    pub fn ask(&self, method: Method, path: &[&str], query: &[(&str, &str)]) -> Result<Value> {
        let request = self.request(method, path, query).timeout(PATIENCE);
        self.block_on(async {
            let response = request.send().await;
            response.iter().for_each(|response| self.pass_on_warnings(response));
            answer(&self.name, response).await
        })
    }

    /// What is wrong with the server itself, once for each command.
    fn pass_on_warnings(&self, response: &Response) {
        for value in response.headers().get_all(WARNING_HEADER) {
            let warning = clipped(&percent_decode(value.as_bytes()).decode_utf8_lossy(), 600);
            if self.warnings.borrow_mut().insert(warning.clone()) {
                remark!("warning: {warning}");
            }
        }
    }

    /// The items under `key` of every page.
    pub fn ask_all(&self, path: &[&str], query: &[(&str, &str)], key: &str) -> Result<Vec<Value>> {
        let (mut items, mut cursor) = (Vec::new(), String::new());
        loop {
            let mut page =
                self.ask(Method::GET, path, &[query, &[("limit", "1000"), ("cursor", &cursor)]].concat())?;
            items.extend(read::<Vec<Value>>(page[key].take())?);
            let Some(next) = read::<Option<String>>(page["next"].take())? else { return Ok(items) };
            ensure!(
                next != cursor,
                "{} gives the same page again: check any proxy in front of it",
                self.name
            );
            cursor = next;
        }
    }

    pub fn block_on<T>(&self, work: impl Future<Output = T>) -> T {
        self.runtime.block_on(work)
    }

    /// For a command that may leave a read of standard input behind, which never ends.
    pub fn abandon(self) {
        self.runtime.shutdown_background();
    }

    /// Its address and its token, for another run of this program.
    pub fn credentials(&self) -> (String, &str) {
        let mut url = self.url.clone();
        url.set_query(None);
        (url.into(), &self.token)
    }
}

/// The JSON of a 200, or else what `server` has against the request.
pub async fn answer(server: &str, response: reqwest::Result<Response>) -> Result<Value> {
    let read = async {
        let response = response?;
        Ok((response.status(), response.bytes().await?))
    };
    let (code, body) =
        read.await.map_err(|error| anyhow!("cannot reach {server}: {}", web::explain(&error)))?;
    tracing::debug!("it answers {code}, with {} bytes", body.len());
    match (code, serde_json::from_slice::<Value>(&body).ok().filter(Value::is_object)) {
        (StatusCode::OK, Some(value)) => Ok(value),
        (StatusCode::OK, None) => bail!("{server} does not answer as a Trimtab server: check --server"),
        (StatusCode::UNAUTHORIZED, _) => {
            bail!(
                "{server} refuses the token: set TRIMTAB_TOKEN to the server's, or to one of your own that has not expired"
            )
        }
        (code, value) => match value.as_ref().and_then(|value| value["error"].as_str()) {
            Some(error @ "there is no such route") => {
                bail!("{server} says: {error}: check --server, or upgrade the server")
            }
            Some(error) => bail!("{server} says: {}", clipped(error, 400)),
            None => bail!("{server} answers {code}: check --server"),
        },
    }
}

pub fn read<T: DeserializeOwned>(answer: Value) -> Result<T> {
    serde_json::from_value(answer)
        .context("the server's answer is of another kind (check --server, or upgrade trimtab)")
}
