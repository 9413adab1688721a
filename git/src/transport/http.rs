//! Git's smart HTTP.

use reqwest::{
    Client, Response, StatusCode, Url,
    header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, LOCATION},
};
use tokio::runtime::Handle;
use trimtab_sys::web;

use super::Access;
use crate::{
    PullError, Token,
    budget::{Budget, Excuse},
    wire::Incoming,
};

const GREETING: &str = "/info/refs?service=git-upload-pack";
const REDIRECTS: usize = 10;

pub struct Connection {
    client: Client,
    runtime: Handle,
    /// The address as configured. Only this host sees the token.
    home: Url,
    token: Option<Token>,
    /// The repository's URL after redirects, without a final slash.
    base: String,
}

pub struct Body<'a> {
    response: Response,
    runtime: &'a Handle,
    budget: &'a Budget,
}

impl Connection {
    pub fn new(url: &Url, access: &Access, runtime: &Handle) -> Result<Self, PullError> {
        let client = web::client(&access.web).map_err(PullError::Unreachable)?;
        let base = url.as_str().trim_end_matches('/').into();
        Ok(Self { client, runtime: runtime.clone(), home: url.clone(), token: access.token(), base })
    }

    pub fn ask<'a>(
        &'a mut self,
        request: Option<Vec<u8>>,
        budget: &'a Budget,
    ) -> Result<Body<'a>, PullError> {
        let suffix = if request.is_some() { "/git-upload-pack" } else { GREETING };
        let malformed = || {
            PullError::Unreachable("the host redirects to something that is not a URL: check `repo`".into())
        };
        let mut url = Url::parse(&format!("{}{suffix}", self.base)).map_err(|_| malformed())?;
        for _ in 0..=REDIRECTS {
            let response = self.send(&url, request.clone(), budget)?;
            let Some(location) =
                response.headers().get(LOCATION).filter(|_| response.status().is_redirection())
            else {
                if let Some(busy) = web::Busy::of(response.status(), response.headers()) {
                    budget.excuse(Excuse::Busy(busy));
                    return Err(PullError::Rejected(format!(
                        "the host answers {}, and is left alone for as long as it asks: if that goes on, raise `poll`",
                        response.status()
                    )));
                }
                self.check(&url, &response)?;
                if let Some(base) = url.as_str().strip_suffix(suffix) {
                    self.base = base.into();
                }
                return Ok(Body { response, runtime: &self.runtime, budget });
            };
            url =
                location.to_str().ok().and_then(|location| url.join(location).ok()).ok_or_else(malformed)?;
            let token = if self.token_for(&url).is_some() { "with" } else { "without" };
            tracing::debug!("following a redirect, {token} a token");
        }
        Err(PullError::Unreachable(format!("the host redirects more than {REDIRECTS} times: check `repo`")))
    }

    fn token_for(&self, url: &Url) -> Option<&Token> {
        let default_ports = url.port().is_none() && self.home.port().is_none();
        let upgraded = url.scheme() == "https" && url.host() == self.home.host() && default_ports;
        self.token.as_ref().filter(|_| url.origin() == self.home.origin() || upgraded)
    }

    fn send(&self, url: &Url, body: Option<Vec<u8>>, budget: &Budget) -> Result<Response, PullError> {
        let mut request = match body {
            None => self.client.get(url.clone()),
            Some(body) => self
                .client
                .post(url.clone())
                .header(CONTENT_TYPE, "application/x-git-upload-pack-request")
                .header(ACCEPT, "application/x-git-upload-pack-result")
                .body(body),
        };
        if let Some(token) = self.token_for(url) {
            request = request.header(AUTHORIZATION, token.basic());
        }
        let sent =
            budget.wait(&self.runtime, async { request.header("git-protocol", "version=2").send().await })?;
        sent.map_err(|error| PullError::Unreachable(web::explain(&error)))
    }

    fn check(&self, url: &Url, response: &Response) -> Result<(), PullError> {
        let status = response.status();
        let content_type =
            response.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default();
        let answers = |fix: &str| format!("the host answers {status}: {fix}");
        Err(match status {
            StatusCode::OK if content_type.starts_with("application/x-git-upload-pack-") => return Ok(()),
            StatusCode::OK if content_type.starts_with("text/html") => PullError::Unreachable(
                "the answer is a web page, not a repo: check `repo`, and whether the network has a captive portal".into(),
            ),
            StatusCode::OK => PullError::Unreachable("the host does not speak Git's smart HTTP: serve the repo with a forge or git-http-backend".into()),
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => PullError::Rejected(answers(match (&self.token, self.token_for(url)) {
                (_, Some(_)) => "it rejects the token, so give the device one that may read the repo",
                (Some(_), None) => "it was reached by a redirect and so got no token; set `repo` to the new address",
                (None, None) => "it wants a token, so set `token_file`",
            })),
            StatusCode::PROXY_AUTHENTICATION_REQUIRED => PullError::Rejected(answers("check the proxy's user and password")),
            StatusCode::NOT_FOUND => PullError::Unreachable(answers("check `repo`, and that the token may read it")),
            _ => PullError::Unreachable(answers("check the Git host")),
        })
    }
}

impl Incoming for Body<'_> {
    fn more(&mut self, buffer: &mut Vec<u8>) -> Result<bool, PullError> {
        let chunk = self.budget.wait(self.runtime, self.response.chunk())?;
        let chunk = chunk.map_err(|error| {
            PullError::Unreachable(format!(
                "the host's answer was cut off ({}): check the link",
                web::cause(&error)
            ))
        })?;
        let Some(chunk) = chunk else { return Ok(false) };
        self.budget.spend(chunk.len())?;
        buffer.extend(chunk);
        Ok(true)
    }
}
