//! `[app.NAME]`

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Kind, artifact::Artifacts, keys, path};
use crate::{Problem, document::Node, resource::ResourceId};

pub(super) const KEYS: &[&str] = &["version", "url", "sha256", "strip", "dir", "ignore"];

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
pub(crate) struct Keys {
    version: String,
    #[serde(default)]
    strip: u32,
    dir: Option<String>,
    #[serde(default)]
    ignore: Vec<String>,
}

pub(super) fn read(id: &ResourceId, body: &Node) -> Result<App, Problem> {
    let Keys { version, strip, dir, ignore } = keys(Kind::App, body)?;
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
    Ok(App { version, artifacts: Artifacts::read(body)?, strip, dir, ignore })
}
