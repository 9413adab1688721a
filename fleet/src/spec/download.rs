//! `download.SHA256`: what `trimtab app update` has found out about a file, and the patches that lead to it.
//!
//! An entry is named after the file that it describes. So it says nothing about the next release, when someone
//! changes only `url` and `sha256`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Digest, Problem, document::Node};

pub const MOST_PATCHES: usize = 16;
/// Of a file that is patched, or patched from, once it is uncompressed.
pub const LARGEST_UNPACKED: u64 = 1 << 30;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Download {
    /// In bytes.
    pub size: u64,
    /// What a patch gives: an app's file without its compression, or the agent's program.
    pub unpacked: Option<Unpacked>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub patches: Vec<Patch>,
    /// Of a RAUC bundle that may be streamed. It covers every block of the bundle.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub manifest_hash: Option<Digest>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Unpacked {
    #[schemars(with = "String")]
    pub sha256: Digest,
    pub size: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Patch {
    /// The hash of an app's earlier file, or of an earlier agent's program.
    #[schemars(with = "String")]
    pub from: Digest,
    #[schemars(with = "String")]
    pub sha256: Digest,
    pub size: u64,
}

impl Patch {
    /// Its name beside the file that has the hash `to`.
    pub fn file_name(&self, to: Digest) -> String {
        format!("{}-to-{}.patch", self.from.short(), to.short())
    }
}

/// Reads the key `download` of `body`.
pub(super) fn read_all(body: &Node) -> Result<BTreeMap<Digest, Download>, Problem> {
    const FIX: &str = "have `trimtab app update`, `agent update` or `os update` write it";
    let Some(table) = body.get("download") else { return Ok(BTreeMap::new()) };
    let entry = |(name, node): (&String, &Node)| {
        let refuse = |flaw: &str| node.at.problem(format!("this entry of `download` {flaw}: {FIX}"));
        let sha256 = name.parse().map_err(|_| refuse("is not named after a SHA-256"))?;
        let download: Download = node.decode("download")?;
        match (download.patches.len(), download.unpacked) {
            (1.., None) => Err(refuse("has `patches`, but not `unpacked`")),
            (1.., Some(unpacked)) if unpacked.size > LARGEST_UNPACKED => {
                Err(refuse(&format!("has patches for over {} GiB", LARGEST_UNPACKED >> 30)))
            }
            (count, _) if count > MOST_PATCHES => Err(refuse(&format!("has over {MOST_PATCHES} patches"))),
            _ => Ok((sha256, download)),
        }
    };
    table.table("download")?.iter().map(entry).collect()
}
