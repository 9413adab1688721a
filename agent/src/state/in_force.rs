//! The state in force, kept outside the Git cache so that it is enforced offline and after a reboot.
//!
//! What is stored is the device's excerpt of the fleet repo, not its rendering: the fleet format is
//! the one that every later agent reads anyway, and secrets stay encrypted in it.

use std::{
    collections::{BTreeMap, HashMap},
    fs, io,
    os::unix::fs::DirEntryExt,
    path::Path,
    sync::Arc,
};

use serde::{Deserialize, Serialize};
use trimtab_fleet::{
    Desired, Digest, Fleet, Tree,
    secrets::Identity,
    tree::{Allowance, File},
};
use trimtab_sys::{record, reserve};

use super::content;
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

    /// It renders nothing.
    pub fn stored_commit(place: &Path) -> Result<Option<String>, record::ReadError> {
        Ok(record::read::<Manifest>(&place.join(MANIFEST))?.map(|manifest| manifest.commit))
    }

    /// `place` is `state_dir` for the newest state, and a folder in it for an earlier one.
    pub fn load(place: &Path, identity: &Identity) -> Result<Option<Self>, Box<dyn std::error::Error>> {
        Self::load_with_secrets(place, identity, &BTreeMap::new())
    }

    /// The secrets that are `given` have those values.
    pub fn load_with_secrets(
        place: &Path,
        identity: &Identity,
        given: &BTreeMap<String, String>,
    ) -> Result<Option<Self>, Box<dyn std::error::Error>> {
        let Some(manifest) = record::read::<Manifest>(&place.join(MANIFEST))? else { return Ok(None) };
        let (mut tree, mut allowance) = (Tree::default(), Allowance::default());
        let folder = place.join(CONTENT);
        for (path, Stored { sha256, executable }) in manifest.files {
            let content = content::load(&folder, sha256, |size| allowance.holds(&path, size));
            let content = if_exists(content)?
                .filter(|content| content.digest() == sha256)
                .ok_or_else(|| format!("the stored {path} is damaged"))?;
            tree.insert(path, File { content, executable });
        }
        let excerpt = Arc::new(tree);
        let desired = Fleet::read(excerpt.clone())?.render_with_secrets(&manifest.device, identity, given)?;
        excerpt.read_failure().map_or(Ok(()), Err)?;
        Ok(Some(Self { commit: manifest.commit, desired, excerpt, bundled: manifest.bundled }))
    }

    /// Whether `place` holds this very state, the newest, and all of it is whole. Loading that would give nothing new.
    pub fn is_also_in(&self, state_dir: &Path, place: &Path) -> bool {
        let Ok(Some(manifest)) = record::read::<Manifest>(&place.join(MANIFEST)) else { return false };
        let listed = manifest.files.iter().map(|(path, file)| (&**path, file.sha256, file.executable));
        let own = self.excerpt.iter().map(|(path, file)| (path, file.content.digest(), file.executable));
        if (&manifest.commit, &manifest.device, manifest.bundled)
            != (&self.commit, &self.desired.device, self.bundled)
            || !listed.eq(own)
        {
            return false;
        }
        drop(manifest);
        // A link to the newest state's file has been checked with that. One listing costs less than asking for each file.
        let inodes = |folder: &Path| -> HashMap<Digest, u64> {
            let entries = fs::read_dir(folder).into_iter().flatten().flatten();
            entries
                .filter_map(|entry| Some((entry.file_name().to_str()?.parse().ok()?, entry.ino())))
                .collect()
        };
        let folder = place.join(CONTENT);
        let (newest, there) = (inodes(&state_dir.join(CONTENT)), inodes(&folder));
        self.excerpt.iter().all(|(_, File { content, .. })| {
            there.get(&content.digest()).is_some_and(|inode| {
                newest.get(&content.digest()) == Some(inode) || content::has_copy(content, &folder)
            })
        })
    }

    /// A file that the `other` place has is linked from there, and not written again.
    pub fn save(&self, place: &Path, other: Option<&Path>) -> io::Result<()> {
        reserve::open_for_commit();
        let folder = place.join(CONTENT);
        record::make_folder(&folder)?;
        let (mut files, other) = (BTreeMap::new(), other.map(|other| other.join(CONTENT)));
        for (path, File { content, executable }) in self.excerpt.iter() {
            content::save(content, &folder, other.as_deref())?;
            files.insert(path.into(), Stored { sha256: content.digest(), executable: *executable });
        }
        let needed = files.values().map(|file| file.sha256).collect();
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
        content::sweep_unneeded(&folder, &needed);
        Ok(())
    }
}
