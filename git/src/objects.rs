//! Reading commits and trees out of libgit2, within the limits.

use std::{
    collections::{HashMap, HashSet},
    io,
    path::{Path, PathBuf},
    sync::{Arc, Once},
};

use git2::{ConfigLevel, ErrorCode, ObjectType, Odb, Oid, Repository, RepositoryOpenFlags};
use trimtab_fleet::{
    Tree, limits,
    text::{clipped, short_commit},
    tree::{Allowance, Content, File},
    trust::{Commit, Floor},
};

pub use crate::listing::Part;
use crate::{
    PullError,
    error::{damaged, too_large, unreadable},
    listing::{Extent, Listing},
    pack::{Hasher, Store},
};

/// The files of an earlier commit by their ids, so that what has not changed is neither read nor held twice.
pub(crate) type Known = HashMap<Oid, Content>;

/// Replaces libgit2's process-wide defaults, which suit a workstation and trust their input.
#[allow(unsafe_code)]
fn configure_libgit2() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        git2::opts::enable_caching(false);
        // SAFETY: these set globals, which is sound while no other thread is inside libgit2: every use
        // of it in this workspace starts here. Both variadic options take one size_t.
        unsafe {
            for level in [ConfigLevel::System, ConfigLevel::XDG, ConfigLevel::Global] {
                let _ = git2::opts::set_search_path(level, "");
            }
            // The check protects from a repo's hooks and filters, and libgit2 runs none.
            let _ = git2::opts::set_verify_owner_validation(false);
            // What is mapped of a pack counts as the program's memory.
            let _ = git2::opts::set_mwindow_size(256 << 10);
            let _ = git2::opts::set_mwindow_mapped_limit(2 << 20);
            libgit2_sys::git_libgit2_opts(
                libgit2_sys::GIT_OPT_SET_PACK_MAX_OBJECTS as _,
                limits::PACK_OBJECTS as usize,
            );
            libgit2_sys::git_libgit2_opts(
                libgit2_sys::GIT_OPT_SET_PACK_MAX_OBJECT_SIZE as _,
                limits::FILE_BYTES as usize,
            );
        }
    });
}

pub struct Objects {
    pub(crate) repo: Repository,
    /// Where its packs and loose objects are.
    folders: Vec<PathBuf>,
}

/// What a walk from a tip found out about the floor's commit.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Descent {
    Proven,
    Disproven,
    /// The history at hand ends, after this many commits, before it decides.
    Open(usize),
}

impl Objects {
    /// A repository on this machine, bare or not.
    pub fn open(path: &Path) -> Result<Self, PullError> {
        configure_libgit2();
        Repository::open_ext(path, RepositoryOpenFlags::NO_SEARCH, std::iter::empty::<&Path>())
            .map(|repo| Self { folders: vec![repo.commondir().join("objects")], repo })
            .map_err(|error| {
                let fix = match error.message().to_lowercase() {
                    words if words.contains("sha256") || words.contains("objectformat") => {
                        "it uses SHA-256 objects, so create it anew with `git init --object-format=sha1`"
                    }
                    words if words.contains("refstorage") => {
                        "it uses reftable, so run `git refs migrate --ref-format=files` in it"
                    }
                    _ => "check `repo`",
                };
                PullError::Unreachable(format!(
                    "it does not open as a Git repo ({}): {fix}",
                    clipped(error.message(), 200)
                ))
            })
    }

    /// Folders that are laid out as a repository's `objects`.
    pub fn in_folders(folders: &[&Path]) -> Result<Self, PullError> {
        configure_libgit2();
        let odb = Odb::new().map_err(unreadable)?;
        for folder in folders {
            let name = folder.to_str().ok_or_else(|| PullError::disk(folder, "its name is not UTF-8"))?;
            odb.add_disk_alternate(name).map_err(unreadable)?;
        }
        let folders = folders.iter().map(|folder| folder.into()).collect();
        Ok(Self { repo: Repository::from_odb(odb).map_err(unreadable)?, folders })
    }

    /// `None` if there is no such branch.
    pub(crate) fn tip(&self, branch: &str) -> Result<Option<String>, PullError> {
        match self.repo.refname_to_id(&format!("refs/heads/{branch}")) {
            Err(error) if error.code() == ErrorCode::NotFound => Ok(None),
            found => found.map(|id| Some(id.to_string())).map_err(unreadable),
        }
    }

    /// `None` where the history at hand ends: the commit is not here, or is no commit that a device would read.
    pub fn parent(&self, id: &str) -> Result<Option<Commit>, PullError> {
        let is_here = || self.repo.odb().and_then(|odb| Ok(odb.exists(Oid::from_str(id)?))).unwrap_or(true);
        match self.commit(id) {
            Err(error) if error.is_verdict() || !is_here() => Ok(None),
            found => found.map(Some),
        }
    }

    pub fn commit(&self, id: &str) -> Result<Commit, PullError> {
        let odb = self.repo.odb().map_err(unreadable)?;
        let oid = Oid::from_str(id).map_err(unreadable)?;
        let refuse = |what: &str| {
            PullError::Refused(format!("{} is {what}: push an ordinary commit", short_commit(id)))
        };
        match odb.read_header(oid).map_err(unreadable)? {
            (size, ObjectType::Commit) if size <= limits::COMMIT_BYTES => {}
            (_, ObjectType::Commit) => return Err(refuse("a commit over the limit of 1 MiB")),
            _ => return Err(refuse("not a commit")),
        }
        Commit::parse(id, odb.read(oid).map_err(unreadable)?.data())
            .ok_or_else(|| refuse("a malformed commit"))
    }

    pub fn tree(&self, commit: &Commit, part: Part) -> Result<Tree, PullError> {
        self.read(self.list(commit, Extent::whole(part))?, None, &mut Known::new())
    }

    pub(crate) fn list(&self, commit: &Commit, extent: Extent) -> Result<Listing, PullError> {
        Listing::of(&self.repo, &commit.tree, extent)
    }

    pub(crate) fn has(&self, id: &str) -> bool {
        self.repo.odb().and_then(|odb| Ok(odb.exists(Oid::from_str(id)?))).unwrap_or(false)
    }

    pub(crate) fn size(&self, id: Oid) -> Option<u64> {
        Some(self.repo.odb().ok()?.read_header(id).ok()?.0 as u64)
    }

    /// With `scratch`, a folder for passing files, the bulk of the content stays where it is.
    /// `known` ends up with the content that is held in memory.
    pub(crate) fn read(
        &self,
        listing: Listing,
        scratch: Option<&Path>,
        known: &mut Known,
    ) -> Result<Tree, PullError> {
        if let Some(lacking) = listing.lacking.first() {
            return Err(damaged(&format!("{} is not there", lacking.id)));
        }
        let Listing { mut tree, files, mut tally, .. } = listing;
        let (odb, mut allowance) = (self.repo.odb().map_err(unreadable)?, Allowance::default());
        let store = scratch.map(|scratch| Arc::new(Store::open(&self.folders, scratch)));
        let (earlier, mut on_disk) = (std::mem::take(known), Known::new());
        for file in files {
            let id = file.id;
            let size = match earlier.get(&id) {
                Some(content) => content.size(),
                None => odb.read_header(id).map_err(unreadable)?.0 as u64,
            };
            tally.add(&file.path, size, 0).map_err(|limit| too_large(&file.path, limit))?;
            let store = store.as_ref().filter(|_| !allowance.holds(&file.path, size));
            let load = || {
                let stored = store.map_or(Ok(None), |store| stored(store, id));
                // libgit2 also finds what a local repo borrows from another.
                match stored.map_err(|error| damaged(&error.to_string()))? {
                    Some(content) => Ok(content),
                    None => {
                        self.repo.find_blob(id).map(|blob| Content::new(blob.content())).map_err(unreadable)
                    }
                }
            };
            let contents = if store.is_some() { &mut on_disk } else { &mut *known };
            let content = contents.get(&id).or(earlier.get(&id)).cloned().map_or_else(load, Ok)?;
            contents.insert(id, content.clone());
            tree.insert(file.path, File { content, executable: file.is_executable });
        }
        Ok(tree)
    }

    pub(crate) fn descent(&self, tip: &Commit, floor: &Floor) -> Result<Descent, PullError> {
        let (mut pending, mut seen, mut complete) = (vec![tip.clone()], HashSet::new(), true);
        while let Some(commit) = pending.pop() {
            // Comparing substance matters if a host once served the floor's commit under another id.
            if commit.substance() == floor.substance || commit.parents.contains(&floor.commit) {
                return Ok(Descent::Proven);
            }
            for parent in commit.parents.iter().rev().filter(|parent| seen.insert((*parent).clone())) {
                match self.parent(parent)? {
                    Some(parent) => pending.push(parent),
                    None => complete = false,
                }
            }
        }
        Ok(if complete { Descent::Disproven } else { Descent::Open(seen.len()) })
    }
}

/// Reads a file once, to check it against its id. Later reads are checked against the digest from this one.
fn stored(store: &Arc<Store>, id: Oid) -> io::Result<Option<Content>> {
    let Some(object) = store.object(id)?.filter(|object| object.kind == ObjectType::Blob) else {
        return Ok(None);
    };
    let (hasher, store) = (Hasher::new()?, store.clone());
    let mut first = hasher.watch(object)?;
    let content = Content::stored(&mut first, move || {
        Ok(Box::new(store.object(id)?.ok_or_else(|| io::Error::other("its Git object is gone"))?))
    })?;
    if first.id()? == id {
        Ok(Some(content))
    } else {
        Err(io::Error::other(format!("{id} has another hash")))
    }
}
