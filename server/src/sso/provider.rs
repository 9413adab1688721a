//! Requests to the identity provider.

use std::{
    net::IpAddr,
    sync::Arc,
    time::{Duration, Instant},
};

use jsonwebtoken::jwk::Jwk;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{
    Client, RequestBuilder, Url,
    header::{ACCEPT, CONTENT_TYPE},
};
use serde_json::Value;
use tokio::sync::{Mutex, Semaphore};
use trimtab_protocol::{secrets::Concealed, text::clipped};
use trimtab_sys::web;

use crate::error::{Error, Result};

const TIMEOUT: Duration = Duration::from_secs(10);
const LARGEST: usize = 1 << 20;
const MOST_AT_ONCE: usize = 16;
/// Anyone can begin a sign-in, so discovery's result is used again for this long. It is short, so that people get the
/// server's own page, and not the browser's, once the provider is down.
const FRESH: Duration = Duration::from_secs(3);
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// How the provider knows this server.
pub struct Registration {
    pub issuer: Url,
    pub client_id: String,
    pub secret: Option<Concealed<String>>,
}

/// What discovery has found.
pub struct Metadata {
    /// Exactly as ID tokens must have it.
    pub issuer: String,
    pub authorization_endpoint: Url,
    token_endpoint: Url,
    jwks_uri: Url,
    userinfo_endpoint: Option<Url>,
    wants_secret_in_form: bool,
}

pub struct Tokens {
    pub id_token: String,
    access_token: Option<String>,
}

type Discovery = Result<Arc<Metadata>, Failure>;

pub struct Provider {
    pub registration: Registration,
    client: Client,
    discovery: Mutex<Option<(Instant, Discovery)>>,
    requests: Semaphore,
}

/// Whether nobody on a network can read or change what is sent there.
pub fn is_protected(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    let is_loopback = host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback());
    url.scheme() == "https" || (url.scheme() == "http" && is_loopback)
}

#[derive(Clone, PartialEq, thiserror::Error, Debug)]
enum Failure {
    #[error("the provider does not accept this sign-in's code, which may be used up or too old: try again")]
    BadCode,
    #[error("single sign-on does not work now, but a token does. {0}")]
    Broken(String),
}

impl From<String> for Failure {
    fn from(problem: String) -> Self {
        Self::Broken(problem)
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::BadCode => Self::Unauthenticated(failure.to_string()),
            Failure::Broken(_) => Self::Unavailable(failure.to_string()),
        }
    }
}

impl Metadata {
    fn read(document: &Value, expected: &Url) -> Result<Self, String> {
        let issuer = document["issuer"].as_str().unwrap_or_default();
        if issuer.trim_end_matches('/') != expected.as_str().trim_end_matches('/')
            && Url::parse(issuer).ok().as_ref() != Some(expected)
        {
            return Err(format!("The provider calls itself `{}`: check --oidc-issuer", clipped(issuer, 200)));
        }
        let endpoint = |key: &str| {
            let url = document[key].as_str().and_then(|url| Url::parse(url).ok());
            url.filter(|url| is_protected(url) && (url.scheme() == "https" || expected.scheme() == "http"))
                .ok_or_else(|| {
                    format!("The provider names no https address as its `{key}`: check its settings")
                })
        };
        let methods = document["token_endpoint_auth_methods_supported"].as_array();
        let has = |method: &str| methods.is_some_and(|methods| methods.iter().any(|own| own == method));
        let has_user_info = !document["userinfo_endpoint"].is_null();
        Ok(Self {
            issuer: issuer.into(),
            authorization_endpoint: endpoint("authorization_endpoint")?,
            token_endpoint: endpoint("token_endpoint")?,
            jwks_uri: endpoint("jwks_uri")?,
            userinfo_endpoint: has_user_info.then(|| endpoint("userinfo_endpoint")).transpose()?,
            wants_secret_in_form: has("client_secret_post") && !has("client_secret_basic"),
        })
    }
}

impl Provider {
    pub fn new(registration: Registration, client: Client) -> Self {
        Self { registration, client, discovery: Mutex::default(), requests: Semaphore::new(MOST_AT_ONCE) }
    }

    /// Callers that come while it is being fetched share the result, even if that is a failure.
    pub async fn metadata(&self) -> Result<Arc<Metadata>> {
        let mut last = self.discovery.lock().await;
        if let Some((_, discovery)) = last.as_ref().filter(|(at, _)| at.elapsed() < FRESH) {
            return discovery.clone().map_err(Error::from);
        }
        let discovery = self.discover().await;
        if let Err(problem) = &discovery
            && !matches!(&*last, Some((_, Err(before))) if before == problem)
        {
            tracing::warn!("{problem}");
        }
        *last = Some((Instant::now(), discovery.clone()));
        discovery.map_err(Error::from)
    }

    async fn discover(&self) -> Discovery {
        let issuer = &self.registration.issuer;
        let url = format!("{}/.well-known/openid-configuration", issuer.as_str().trim_end_matches('/'));
        let document = self.fetch("its configuration", self.client.get(url)).await?;
        Ok(Arc::new(Metadata::read(&document, issuer)?))
    }

    pub async fn redeem(
        &self,
        metadata: &Metadata,
        code: &str,
        verifier: &str,
        redirect_uri: &str,
    ) -> Result<Tokens> {
        let Registration { client_id, secret, .. } = &self.registration;
        let mut request = self.client.post(metadata.token_endpoint.clone());
        let mut form = vec![
            ("grant_type", "authorization_code"),
            ("code", code),
            ("code_verifier", verifier),
            ("redirect_uri", redirect_uri),
        ];
        match secret.as_ref().map(|secret| secret.expose().as_str()) {
            None => form.push(("client_id", client_id)),
            Some(secret) if metadata.wants_secret_in_form => {
                form.extend([("client_id", client_id.as_str()), ("client_secret", secret)]);
            }
            // OAuth has both parts escaped before they are joined.
            Some(secret) => {
                let [user, password] = [client_id, secret].map(|text| utf8_percent_encode(text, RESERVED));
                request = request.basic_auth(user, Some(password));
            }
        }
        let request = request
            .header(CONTENT_TYPE, "application/x-www-form-urlencoded")
            .body(serde_urlencoded::to_string(form).unwrap_or_default());
        let answer = self.fetch("an ID token", request).await?;
        let text = |key: &str| answer[key].as_str().map(String::from);
        let missing =
            || Failure::Broken("The provider sends no ID token: allow this client the scope openid".into());
        Ok(Tokens { id_token: text("id_token").ok_or_else(missing)?, access_token: text("access_token") })
    }

    /// A key of an unknown kind is left out, and does not spoil the others.
    pub async fn keys(&self, metadata: &Metadata) -> Result<Vec<Jwk>> {
        let set = self.fetch("its keys", self.client.get(metadata.jwks_uri.clone())).await?;
        let keys = set["keys"].as_array().into_iter().flatten();
        Ok(keys.filter_map(|key| serde_json::from_value(key.clone()).ok()).collect())
    }

    /// `None` if the provider offers none.
    pub async fn user_info(&self, metadata: &Metadata, tokens: &Tokens) -> Result<Option<Value>> {
        let (Some(url), Some(token)) = (&metadata.userinfo_endpoint, &tokens.access_token) else {
            return Ok(None);
        };
        let request = self.client.get(url.clone()).bearer_auth(token);
        self.fetch("user info", request).await.map(Some).map_err(Error::from)
    }

    /// Of a refusal, only the code is passed on. Its description may repeat a secret.
    async fn fetch(&self, what: &str, request: RequestBuilder) -> Result<Value, Failure> {
        let _permit = self.requests.acquire().await;
        let failed = |error| format!("The provider cannot be asked for {what}: {}", web::explain(&error));
        let request = request.header(ACCEPT, "application/json").timeout(TIMEOUT);
        let (mut response, mut body) = (request.send().await.map_err(failed)?, Vec::new());
        while let Some(chunk) = response.chunk().await.map_err(failed)? {
            if body.len() + chunk.len() > LARGEST {
                return Err(
                    format!("Asked for {what}, the provider sends over 1 MiB: check --oidc-issuer").into()
                );
            }
            body.extend(chunk);
        }
        let (status, answer) =
            (response.status(), serde_json::from_slice::<Value>(&body).unwrap_or_default());
        let (reply, fix) = match answer["error"].as_str() {
            None if status.is_success() && answer.is_object() => return Ok(answer),
            None if status.is_success() => ("no JSON object".into(), "check --oidc-issuer"),
            None if status.is_server_error() => (status.to_string(), "try again later"),
            None => (status.to_string(), "check --oidc-issuer"),
            Some("invalid_grant") => return Err(Failure::BadCode),
            Some(code @ "invalid_client") => (code.into(), "check --oidc-client-id and the client's secret"),
            Some(code) => (clipped(code, 60), "see the provider's log"),
        };
        Err(format!("Asked for {what}, the provider answers with {reply}: {fix}").into())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use tokio::{io::AsyncWriteExt, net::TcpListener};

    use super::*;

    #[test]
    fn discovery_must_name_the_issuer_and_only_https_endpoints() -> anyhow::Result<()> {
        let issuer = Url::parse("https://id.example/realm")?;
        let keys = ["issuer", "authorization_endpoint", "token_endpoint", "jwks_uri", "userinfo_endpoint"];
        let good: Value = keys.into_iter().map(|key| (key, "https://id.example/realm/")).collect();
        assert!(Metadata::read(&good, &issuer).is_ok());
        for key in keys {
            for value in [json!("http://id.example/realm"), json!("http://127.0.0.1/"), json!(1)] {
                let mut document = good.clone();
                document[key] = value;
                assert!(Metadata::read(&document, &issuer).is_err(), "{document}");
            }
        }
        Ok(())
    }

    #[tokio::test]
    async fn an_answer_without_an_end_is_cut_off() -> anyhow::Result<()> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let issuer = Url::parse(&format!("http://{}", listener.local_addr()?))?;
        tokio::spawn(async move {
            let (mut stream, _) = listener.accept().await?;
            stream.readable().await?;
            stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
            tokio::io::copy(&mut tokio::io::repeat(b' '), &mut stream).await
        });
        let client =
            web::builder(&web::Options::default()).map_err(anyhow::Error::msg)?.no_proxy().build()?;
        let provider = Provider::new(Registration { issuer, client_id: "c".into(), secret: None }, client);
        assert!(provider.metadata().await.is_err_and(|error| error.to_string().contains("over 1 MiB")));
        Ok(())
    }
}
