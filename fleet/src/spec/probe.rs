//! `[probe.NAME]`

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Argv, Kind, keys};
use crate::{
    Problem, document::Node, duration::Span, render::Scope, resource::ResourceId, version::Requirement,
};

pub(super) const KEYS: &[&str] = &["http", "tcp", "command", "version", "timeout", "heals", "remedies"];

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Probe {
    pub check: Check,
    pub version: Option<Requirement>,
    pub timeout: Span,
    /// The ladder to climb while it keeps failing. Rendering fills it in, also with rungs that `when` left out.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub heals: Vec<ResourceId>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Check {
    Http(String),
    Tcp(String),
    Command(Argv),
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Keys {
    http: Option<String>,
    tcp: Option<String>,
    command: Option<Argv>,
    version: Option<Requirement>,
    timeout: Option<Span>,
}

pub(super) fn read(body: &Node, scope: &Scope) -> Result<Probe, Problem> {
    let Keys { http, tcp, command, version, timeout } = keys(Kind::Probe, body)?;
    let refuse = |key: &str, message: String| Err(body.place_of(key).problem(message));
    let check = match (http, tcp, command) {
        (Some(url), None, None) => {
            let rest = url.strip_prefix("http://").or_else(|| url.strip_prefix("https://"));
            if rest.is_none_or(str::is_empty) && !scope.used_secrets() {
                return refuse("http", format!("http `{url}` is not a URL: write \"http://HOST:PORT/PATH\""));
            }
            Check::Http(url)
        }
        (None, Some(address), None) => {
            if !address
                .rsplit_once(':')
                .is_some_and(|(host, port)| !host.is_empty() && port.parse::<u16>().is_ok())
            {
                return refuse("tcp", format!("tcp `{address}` is not an address: write \"HOST:PORT\""));
            }
            if version.is_some() {
                return refuse("version", "a tcp probe reads no version: use `http` or `command`".into());
            }
            Check::Tcp(address)
        }
        (None, None, Some(command)) => Check::Command(command),
        _ => {
            return Err(body
                .at
                .problem("a probe makes one check: give it exactly one of `http`, `tcp` and `command`"));
        }
    };
    Ok(Probe { check, version, timeout: timeout.unwrap_or(Span::seconds(10)), heals: Vec::new() })
}
