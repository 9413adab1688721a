//! `[app.NAME]`

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Argv, Kind, Spec,
    artifact::{self, Artifacts},
    command::Env,
    format::{Format, Input, Properties},
    graph::Graph,
};
use crate::{Problem, duration::Span, json_schema::of, path, tree::Content};

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct App {
    /// Fit for a folder's name.
    pub version: String,
    /// Empty if it has `files`.
    pub artifacts: Artifacts,
    /// How many leading folders to take off each entry of the archive.
    pub strip: u32,
    /// It holds `releases/` and `current`.
    pub dir: String,
    /// Paths inside a release that may change.
    pub ignore: Vec<String>,
    /// Those of `source`, by relative path, each with whether it is executable.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub files: BTreeMap<String, (Content, bool)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub build: Option<Build>,
}

/// What runs in a new release before that is used.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Build {
    pub commands: Vec<Argv>,
    pub env: Env,
    /// For each command.
    pub timeout: Span,
}

#[derive(Deserialize, JsonSchema)]
struct Keys {
    version: Option<String>,
    source: Option<String>,
    #[serde(default)]
    build: Vec<Argv>,
    #[serde(default)]
    env: Env,
    timeout: Option<Span>,
    #[serde(default)]
    strip: u32,
    dir: Option<String>,
    #[serde(default)]
    ignore: Vec<String>,
}

impl Format for App {
    const PROPERTIES: Properties = Properties {
        keys: &[
            "version", "url", "sha256", "strip", "dir", "ignore", "source", "build", "env", "timeout",
            "download",
        ],
        newer_keys: &["source", "build", "env", "timeout", "download"],
        may_hold_secret: |key| matches!(key, "url" | "env"),
        ..Properties::PLAIN
    };

    fn read(input: &Input) -> Result<Spec, Problem> {
        let Input { id, body, .. } = *input;
        let refuse = |key: &str, message: &str| Err(body.place_of(key).problem(format!("`{key}` {message}")));
        if body
            .get("build")
            .is_some_and(|node| node.decode::<Vec<String>>("build").is_ok_and(|words| !words.is_empty()))
        {
            return refuse(
                "build",
                "is a list of commands, each a list of words: write build = [[\"make\", \"all\"]]",
            );
        }
        let Keys { version, source, build, env, timeout, strip, dir, ignore } = input.keys()?;
        let given = |keys: &[&'static str]| keys.iter().copied().find(|key| body.get(key).is_some());
        if let Some(key) = given(&["url", "sha256", "strip", "download"]).filter(|_| source.is_some()) {
            return refuse(key, "is for a download, and this app has a `source`: remove one of the two");
        }
        if let Some(key) = given(&["env", "timeout"]).filter(|_| build.is_empty()) {
            return refuse(key, "is for `build`, which this app does not have: give it to the app's service");
        }
        if input.scope.used_facts() && body.get("url").is_some_and(|_| given(&["env"]).is_none()) {
            return refuse(
                "url",
                "cannot use `facts`: for a file by architecture, write url.aarch64 = \"…\"",
            );
        }
        let Some(version) = version.or(source.as_ref().map(|_| "source".into())) else {
            return Err(body.at.problem("app needs the key `version`: add a line `version = …`"));
        };
        if !crate::text::is_plain_name(&version.replace(['+', '~'], "-")) {
            let message = format!("version `{version}` cannot name a folder: write it as in \"1.4.2\"");
            return Err(body.place_of("version").problem(message));
        }
        let dir = path::canonical(&dir.unwrap_or_else(|| format!("/opt/{}", id.name())))
            .map_err(|message| body.place_of("dir").problem(message))?;
        let inside = |entry: &String| {
            path::follow("", entry).filter(|found| !found.is_empty() && !entry.starts_with('/')).ok_or_else(
                || {
                    let message =
                        format!("ignore `{entry}` is not inside the release: write it as in \"var/cache\"");
                    body.place_of("ignore").problem(message)
                },
            )
        };
        let ignore = ignore.iter().map(inside).collect::<Result<_, _>>()?;
        let (artifacts, files) = match source {
            Some(name) => (Artifacts::default(), input.scope.folder(&name, body.place_of("source"))?),
            None => (Artifacts::read(body)?, BTreeMap::new()),
        };
        let files = files.into_iter().map(|(path, file)| (path, (file.content, file.executable))).collect();
        let timeout = timeout.unwrap_or(Span::seconds(3600));
        let build = (!build.is_empty()).then_some(Build { commands: build, env, timeout });
        Ok(Spec::App(App { version, artifacts, strip, dir, ignore, files, build }))
    }

    fn schema() -> Vec<Value> {
        vec![of::<Keys>(), artifact::schema()]
    }

    fn imply(&self, graph: &mut Graph, index: usize) {
        graph.prefer_after(index, graph.mounts_holding(&self.dir));
    }

    fn artifacts(&self) -> Option<&Artifacts> {
        Some(&self.artifacts)
    }

    fn attributes(&self) -> Value {
        let mut fields = serde_json::json!(self);
        let describe = |(path, (content, is_executable)): (&String, &(Content, bool))| {
            (
                path.clone(),
                format!("{}{}", content.digest().short(), if *is_executable { ", executable" } else { "" }),
            )
        };
        fields["files"] = self.files.iter().map(describe).collect();
        fields
    }
}

/// The app whose current release `path` is, or lies in.
pub(super) fn holding(graph: &Graph, path: &str) -> Option<usize> {
    graph.of_kind(Kind::App).find(|&index| match graph.vertex(index).spec {
        Spec::App(app) => path::is_below(&format!("{path}/"), &format!("{}/current", app.dir)),
        _ => false,
    })
}
