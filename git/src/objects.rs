//! Reading commits and trees out of libgit2, within the limits.

use std::{
    collections::{HashMap, HashSet},
    io,
    path::{Path, PathBuf},
    sync::{Arc, Once},
};

use git2::{ConfigLevel, ErrorCode, ObjectType, Odb, Oid, Repository, RepositoryOpenFlags};
use trimtab_fleet::{
    Tree,
    limits::{self, MIB},
    text::{clipped, short_commit},
    tree::{Allowance, Content, File, Oddity, ROOTS},
    trust::{Commit, Floor},
};

use crate::{
    PullError,
    pack::{Hasher, Store},
};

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

/// The folders to read, and how large they may be.
#[derive(Clone, Copy)]
pub struct Part {
    roots: &'static [&'static str],
    bytes: u64,
    entries: usize,
}

impl Part {
    pub const TRUST: Self =
        Self { roots: &["trust"], bytes: limits::TRUST_BYTES, entries: limits::TRUST_ENTRIES };
    pub const FLEET: Self = Self { roots: &ROOTS, bytes: limits::TREE_BYTES, entries: limits::TREE_ENTRIES };
}

fn unreadable(error: git2::Error) -> PullError {
    damaged(error.message())
}

fn damaged(cause: &str) -> PullError {
    PullError::Unreachable(format!(
        "a Git object is missing or damaged ({}): run `git fsck` on the repo",
        clipped(cause, 200)
    ))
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
        self.read_tree(commit, part, None)
    }

    /// With `scratch`, a folder for passing files, the bulk of the content stays where it is.
    pub(crate) fn read_tree(
        &self,
        commit: &Commit,
        part: Part,
        scratch: Option<&Path>,
    ) -> Result<Tree, PullError> {
        let odb = self.repo.odb().map_err(unreadable)?;
        let mut walk = Walk {
            repo: &self.repo,
            odb,
            part,
            tree: Tree::default(),
            contents: HashMap::new(),
            store: scratch.map(|scratch| Arc::new(Store::open(&self.folders, scratch))),
            allowance: Allowance::default(),
            bytes: 0,
            entries: 0,
        };
        walk.folder(Oid::from_str(&commit.tree).map_err(unreadable)?, "", 0)?;
        Ok(walk.tree)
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

struct Walk<'a> {
    repo: &'a Repository,
    odb: Odb<'a>,
    part: Part,
    tree: Tree,
    /// By id, and whether it may stay on the disk.
    contents: HashMap<(Oid, bool), Content>,
    store: Option<Arc<Store>>,
    allowance: Allowance,
    bytes: u64,
    entries: usize,
}

impl Walk<'_> {
    /// Every use of an object counts, so a tree that repeats itself a billion times stops early.
    /// Returns the object's size.
    fn charge(&mut self, id: Oid, path: &str) -> Result<u64, PullError> {
        let size = self.odb.read_header(id).map_err(unreadable)?.0 as u64;
        self.bytes += size + path.len() as u64;
        if size > limits::FILE_BYTES {
            return Err(too_large(path, format!("{} MiB for one file", limits::FILE_BYTES / MIB)));
        }
        if self.bytes > self.part.bytes {
            return Err(too_large(path, format!("{} MiB in all", self.part.bytes / MIB)));
        }
        Ok(size)
    }

    fn folder(&mut self, id: Oid, prefix: &str, depth: usize) -> Result<(), PullError> {
        if depth > limits::TREE_DEPTH {
            return Err(too_large(prefix, format!("{} levels of folders", limits::TREE_DEPTH)));
        }
        self.charge(id, prefix)?;
        let (folder, mut names) = (self.repo.find_tree(id).map_err(unreadable)?, HashSet::new());
        for entry in &folder {
            let name = String::from_utf8_lossy(entry.name_bytes()).into_owned();
            if depth == 0 && !self.part.roots.contains(&name.as_str()) {
                continue;
            }
            let path =
                format!("{prefix}{}", if name.len() > 255 { clipped(&name, 40) } else { name.clone() });
            self.entries += 1;
            if self.entries > self.part.entries {
                return Err(too_large(&path, format!("{} files and folders", self.part.entries)));
            }
            let odd_name = name.len() > 255
                || matches!(name.as_str(), "" | "." | "..")
                || name.contains(|c: char| c == '/' || c == '\u{fffd}' || c.is_control())
                || !names.insert(name);
            match entry.filemode() {
                _ if odd_name => self.tree.insert_oddity(path, Oddity::Name),
                0o040000 => self.folder(entry.id(), &format!("{path}/"), depth + 1)?,
                0o120000 => self.tree.insert_oddity(path, Oddity::Symlink),
                0o160000 => self.tree.insert_oddity(path, Oddity::Submodule),
                mode => {
                    let content = self.content(entry.id(), &path)?;
                    self.tree.insert(path, File { content, executable: mode & 0o100 != 0 });
                }
            }
        }
        Ok(())
    }

    fn content(&mut self, id: Oid, path: &str) -> Result<Content, PullError> {
        let size = self.charge(id, path)?;
        let store = self.store.as_ref().filter(|_| !self.allowance.holds(path, size));
        let key = (id, store.is_some());
        if let Some(content) = self.contents.get(&key) {
            return Ok(content.clone());
        }
        let stored = store.map_or(Ok(None), |store| stored(store, id));
        // libgit2 also finds what a local repo borrows from another.
        let content = match stored.map_err(|error| damaged(&error.to_string()))? {
            Some(content) => content,
            None => Content::new(self.repo.find_blob(id).map_err(unreadable)?.content()),
        };
        self.contents.insert(key, content.clone());
        Ok(content)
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

fn too_large(path: &str, limit: String) -> PullError {
    PullError::Refused(format!(
        "{} takes the repo over its limit of {limit}: remove it, or make it smaller",
        clipped(path, 120)
    ))
}
