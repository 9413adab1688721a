//! `[probe.NAME]`

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Argv, ResourceId, Spec,
    format::{Format, Input, Properties},
    graph::Graph,
    reference::Relation,
};
use crate::{Problem, duration::Span, json_schema::of, version::Requirement};

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Probe {
    pub check: Check,
    pub version: Option<Requirement>,
    pub timeout: Span,
    /// What to try, in order, while it keeps failing. It includes resources that `when` left out.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub heals: Vec<ResourceId>,
    /// Its failure opens a gap, and says nothing about the commit.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub watch: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Check {
    Http(String),
    Tcp(String),
    Command(Argv),
}

#[derive(Deserialize, JsonSchema)]
struct Keys {
    http: Option<String>,
    tcp: Option<String>,
    command: Option<Argv>,
    version: Option<Requirement>,
    timeout: Option<Span>,
    #[serde(default)]
    watch: bool,
}

impl Format for Probe {
    const PROPERTIES: Properties = Properties {
        keys: &["http", "tcp", "command", "version", "timeout", "heals", "remedies", "watch"],
        newer_keys: &["watch"],
        may_hold_secret: |key| matches!(key, "http" | "command"),
        can_be_watched: false,
        ..Properties::PLAIN
    };

    fn read(input: &Input) -> Result<Spec, Problem> {
        let Input { body, scope, .. } = *input;
        let Keys { http, tcp, command, version, timeout, watch } = input.keys()?;
        let refuse = |key: &str, message: String| Err(body.place_of(key).problem(message));
        let check = match (http, tcp, command) {
            (Some(url), None, None) => {
                let rest = url.strip_prefix("http://").or_else(|| url.strip_prefix("https://"));
                if rest.is_none_or(str::is_empty) && !scope.used_secrets() {
                    return refuse(
                        "http",
                        format!("http `{url}` is not a URL: write \"http://HOST:PORT/PATH\""),
                    );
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
        let heals = input.references.iter().filter(|reference| reference.relation == Relation::Heals);
        let heals = heals.map(|reference| reference.target.clone()).collect();
        Ok(Spec::Probe(Self { check, version, timeout: timeout.unwrap_or(Span::seconds(10)), heals, watch }))
    }

    fn schema() -> Vec<Value> {
        vec![of::<Keys>()]
    }

    fn imply(&self, graph: &mut Graph, index: usize) {
        let workloads = self.heals.iter().filter(|id| id.kind().is_workload());
        graph.prefer_after(index, workloads.filter_map(|id| graph.index(id)).collect());
    }

    fn is_pruned(&self) -> bool {
        false
    }
}
