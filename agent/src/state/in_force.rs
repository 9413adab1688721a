//! The state in force, kept outside the Git cache so that it is enforced offline and after a reboot.
//!
//! What is stored is the device's excerpt of the fleet repo, not its rendering: the fleet format is
//! the one that every later agent reads anyway, and secrets stay encrypted in it.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs, io,
    os::unix::fs::DirEntryExt,
    path::Path,
    sync::Arc,
};

use serde::{Deserialize, Serialize};
use trimtab_fleet::{
    Desired, Digest, Fleet, Tree,
    secrets::Identity,
    tree::{Content, File},
};
use trimtab_sys::record;

use super::sweep;
use crate::host::if_exists;

const MANIFEST: &str = "in-force.json";
/// Files by their hash, so that a commit writes only what it changes.
const CONTENT: &str = "content";

#[derive(Debug)]
pub struct InForce {
    pub commit: String,
    pub desired: Desired,
    pub excerpt: Arc<Tree>,
    /// It came in a bundle, so the device may have no link at all.
    pub bundled: bool,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Manifest {
    commit: String,
    device: String,
    files: BTreeMap<String, Stored>,
    #[serde(default)]
    bundled: bool,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Stored {
    sha256: Digest,
    executable: bool,
}

impl InForce {
    pub fn is_stored(place: &Path) -> bool {
        place.join(MANIFEST).exists()
    }

    /// `place` is `state_dir` for the newest state, and a folder in it for an earlier one.
    pub fn load(place: &Path, identity: &Identity) -> Result<Option<Self>, Box<dyn std::error::Error>> {
        let Some(manifest) = record::read::<Manifest>(&place.join(MANIFEST))? else { return Ok(None) };
        let mut tree = Tree::default();
        for (path, Stored { sha256, executable }) in manifest.files {
            let content = if_exists(fs::read(place.join(CONTENT).join(sha256.to_string())))?;
            let content = content
                .map(Content::new)
                .filter(|content| content.digest() == sha256)
                .ok_or_else(|| format!("the stored {path} is damaged"))?;
            tree.insert(path, File { content, executable });
        }
        let excerpt = Arc::new(tree);
        let desired = Fleet::read(excerpt.clone())?.render_on_device(&manifest.device, identity)?;
        Ok(Some(Self { commit: manifest.commit, desired, excerpt, bundled: manifest.bundled }))
    }

    /// Whether `place` holds this very state, the newest: mostly its files are links to those in `state_dir`.
    pub fn is_linked_in(&self, state_dir: &Path, place: &Path) -> bool {
        let stored = |place: &Path| {
            let entries = fs::read_dir(place.join(CONTENT)).ok()?;
            let inodes = entries.map(|entry| entry.ok().map(|entry| (entry.file_name(), entry.ino())));
            Some((
                record::read::<Manifest>(&place.join(MANIFEST)).ok()??,
                inodes.collect::<Option<BTreeSet<_>>>()?,
            ))
        };
        let newest = stored(state_dir).filter(|(manifest, _)| manifest.commit == self.commit);
        newest.is_some() && newest == stored(place)
    }

    /// This state with the secrets of `newer`, since the old ones may have been revoked. Its own if those do not do.
    pub fn with_secrets_of(&self, newer: &Self, identity: &Identity) -> Desired {
        let mut tree = Tree::default();
        for (state, secrets) in [(self, false), (newer, true)] {
            let files = state.excerpt.iter().filter(|(path, _)| path.starts_with("secrets/") == secrets);
            files.for_each(|(path, file)| tree.insert(path, file.clone()));
        }
        let desired =
            Fleet::read(tree).and_then(|fleet| fleet.render_on_device(&self.desired.device, identity));
        let is_whole =
            |desired: &Desired| desired.resources.iter().all(|resource| resource.exposed().is_ok());
        desired.ok().filter(is_whole).unwrap_or_else(|| self.desired.clone())
    }

    /// A file that the `other` place has is linked from there, and not written again.
    pub fn save(&self, place: &Path, other: Option<&Path>) -> io::Result<()> {
        let folder = place.join(CONTENT);
        record::make_folder(&folder)?;
        let mut files = BTreeMap::new();
        for (path, File { content, executable }) in self.excerpt.iter() {
            let name = content.digest().to_string();
            let stored = folder.join(&name);
            let _ = other.map(|other| fs::hard_link(other.join(CONTENT).join(&name), &stored));
            if !fs::read(&stored).is_ok_and(|bytes| bytes == content.bytes()) {
                record::write_bytes(&stored, content.bytes())?;
            }
            files.insert(path.into(), Stored { sha256: content.digest(), executable: *executable });
        }
        let needed: BTreeSet<_> = files.values().map(|file| file.sha256.to_string()).collect();
        fs::File::open(&folder)?.sync_all()?;
        record::write(
            &place.join(MANIFEST),
            &Manifest {
                commit: self.commit.clone(),
                device: self.desired.device.clone(),
                files,
                bundled: self.bundled,
            },
        )?;
        sweep(&folder, |name| needed.contains(name));
        Ok(())
    }
}
