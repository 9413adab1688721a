//! The state in force, kept outside the Git cache so that it is enforced offline and after a reboot.
//!
//! What is stored is the device's excerpt of the fleet repo, not its rendering: the fleet format is
//! the one that every later agent reads anyway, and secrets stay encrypted in it.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs, io,
    path::Path,
};

use serde::{Deserialize, Serialize};
use trimtab_fleet::{
    Desired, Digest, Fleet, Tree,
    secrets::Identity,
    tree::{Content, File},
};
use trimtab_git::record;

use super::sweep;

const MANIFEST: &str = "in-force.json";
/// Files by their hash, so that a commit writes only what it changes.
const CONTENT: &str = "content";

#[derive(Debug)]
pub struct InForce {
    pub commit: String,
    pub desired: Desired,
}

#[derive(Serialize, Deserialize)]
struct Manifest {
    commit: String,
    device: String,
    files: BTreeMap<String, Stored>,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    sha256: Digest,
    executable: bool,
}

impl InForce {
    pub fn load(state_dir: &Path, identity: &Identity) -> Result<Option<Self>, Box<dyn std::error::Error>> {
        let Some(manifest) = record::read::<Manifest>(&state_dir.join(MANIFEST))? else { return Ok(None) };
        let mut tree = Tree::default();
        for (path, Stored { sha256, executable }) in manifest.files {
            let content = fs::read(state_dir.join(CONTENT).join(sha256.to_string())).ok().map(Content::new);
            let content = content
                .filter(|content| content.digest() == sha256)
                .ok_or_else(|| format!("the stored {path} is damaged"))?;
            tree.insert(path, File { content, executable });
        }
        let desired = Fleet::read(tree)?.render_on_device(&manifest.device, identity)?;
        Ok(Some(Self { commit: manifest.commit, desired }))
    }

    pub fn save(&self, state_dir: &Path, excerpt: &Tree) -> io::Result<()> {
        let folder = state_dir.join(CONTENT);
        let mut files = BTreeMap::new();
        for (path, File { content, executable }) in excerpt.iter() {
            let stored = folder.join(content.digest().to_string());
            if !fs::read(&stored).is_ok_and(|bytes| bytes == content.bytes()) {
                record::write_bytes(&stored, content.bytes())?;
            }
            files.insert(path.into(), Stored { sha256: content.digest(), executable: *executable });
        }
        let needed: BTreeSet<_> = files.values().map(|file| file.sha256.to_string()).collect();
        record::write(
            &state_dir.join(MANIFEST),
            &Manifest { commit: self.commit.clone(), device: self.desired.device.clone(), files },
        )?;
        sweep(&folder, |name| needed.contains(name));
        Ok(())
    }
}
