//! `[app.NAME]`

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Kind, Spec,
    artifact::{self, Artifacts},
    format::{Format, Input, Properties},
    graph::Graph,
};
use crate::{Problem, json_schema::of, path};

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct App {
    /// Fit for a folder's name.
    pub version: String,
    pub artifacts: Artifacts,
    /// How many leading folders to take off each entry of the archive.
    pub strip: u32,
    /// It holds `releases/` and `current`.
    pub dir: String,
    /// Paths inside a release that may change.
    pub ignore: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
struct Keys {
    version: String,
    #[serde(default)]
    strip: u32,
    dir: Option<String>,
    #[serde(default)]
    ignore: Vec<String>,
}

impl Format for App {
    const PROPERTIES: Properties = Properties {
        keys: &["version", "url", "sha256", "strip", "dir", "ignore"],
        may_hold_secret: |key| key == "url",
        ..Properties::PLAIN
    };

    fn read(input: &Input) -> Result<Spec, Problem> {
        let Input { id, body, .. } = *input;
        let Keys { version, strip, dir, ignore } = input.keys()?;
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
        Ok(Spec::App(App { version, artifacts: Artifacts::read(body)?, strip, dir, ignore }))
    }

    fn schema() -> Vec<Value> {
        vec![of::<Keys>(), artifact::schema()]
    }
}

/// The app whose current release `path` is, or lies in.
pub(super) fn holding(graph: &Graph, path: &str) -> Option<usize> {
    graph.of_kind(Kind::App).find(|&index| match graph.vertex(index).spec {
        Spec::App(app) => path::is_below(&format!("{path}/"), &format!("{}/current", app.dir)),
        _ => false,
    })
}
