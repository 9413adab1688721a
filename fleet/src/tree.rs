//! The files of one commit or work tree, held in memory.

use std::{collections::BTreeMap, fmt, ops::Bound, sync::Arc};

use serde::Serialize;

use crate::{Digest, Place, Problem};

/// The top-level names that the format reads. The rest of a repository is the users' own.
pub const ROOTS: [&str; 7] = ["fleet.toml", "trust", "devices", "groups", "roles", "kinds", "secrets"];

/// Bytes and their hash. Only the hash is ever printed or serialised.
#[derive(Clone, Serialize)]
#[serde(transparent)]
pub struct Content {
    digest: Digest,
    #[serde(skip)]
    bytes: Arc<[u8]>,
}

impl Content {
    pub fn new(bytes: impl Into<Arc<[u8]>>) -> Self {
        let bytes = bytes.into();
        Self { digest: Digest::of(&bytes), bytes }
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn digest(&self) -> Digest {
        self.digest
    }
}

impl From<String> for Content {
    fn from(text: String) -> Self {
        Self::new(text.into_bytes())
    }
}

impl PartialEq for Content {
    fn eq(&self, other: &Self) -> bool {
        self.digest == other.digest
    }
}

impl Eq for Content {}

impl fmt::Debug for Content {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "content {}", self.digest.short())
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct File {
    pub content: Content,
    pub executable: bool,
}

impl File {
    pub fn plain(bytes: impl Into<Vec<u8>>) -> Self {
        Self { content: Content::new(bytes.into()), executable: false }
    }

    pub fn bytes(&self) -> &[u8] {
        self.content.bytes()
    }
}

/// An entry that is not plain file content.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Oddity {
    Symlink,
    Submodule,
    Name,
    Special,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tree {
    files: BTreeMap<String, File>,
    oddities: BTreeMap<String, Oddity>,
}

impl Tree {
    pub fn insert(&mut self, path: impl Into<String>, file: File) {
        self.files.insert(path.into(), file);
    }

    pub fn insert_oddity(&mut self, path: impl Into<String>, oddity: Oddity) {
        self.oddities.insert(path.into(), oddity);
    }

    pub fn get(&self, path: &str) -> Option<&File> {
        self.files.get(path)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &File)> {
        self.files.iter().map(|(path, file)| (path.as_str(), file))
    }

    /// Every file below `folder`, as (whole path, path inside `folder`, file).
    pub fn under<'a>(&'a self, folder: &str) -> impl Iterator<Item = (&'a str, &'a str, &'a File)> + use<'a> {
        let prefix = format!("{folder}/");
        let from_prefix = self.files.range::<str, _>((Bound::Included(prefix.as_str()), Bound::Unbounded));
        from_prefix.map_while(move |(path, file)| Some((path.as_str(), path.strip_prefix(&prefix)?, file)))
    }

    /// A problem for each entry that is not plain file content.
    pub fn problems(&self) -> impl Iterator<Item = Problem> {
        let odd = self.oddities.iter().map(|(path, oddity)| {
            Place::file(path).problem(match oddity {
                Oddity::Symlink => "this is a symbolic link, which could lead out of the repo: commit the file itself, or declare a `link`",
                Oddity::Submodule => "this is a submodule, and devices fetch none: commit its files",
                Oddity::Name => "this name is not plain UTF-8 text, or stands twice: rename it",
                Oddity::Special => "this is not a regular file: remove it",
            })
        });
        let pointers = self
            .iter()
            .filter(|(_, file)| file.bytes().starts_with(b"version https://git-lfs.github.com/spec/"));
        odd.chain(pointers.map(|(path, _)| {
            Place::file(path).problem(
                "this is a Git LFS pointer, and devices do not fetch from LFS: commit the file itself",
            )
        }))
    }
}

impl<P: Into<String>, B: Into<Vec<u8>>> FromIterator<(P, B)> for Tree {
    fn from_iter<I: IntoIterator<Item = (P, B)>>(files: I) -> Self {
        let files = files.into_iter().map(|(path, bytes)| (path.into(), File::plain(bytes))).collect();
        Self { files, oddities: BTreeMap::new() }
    }
}

/// Notes and dot files, which may lie in any folder of the format.
pub(crate) fn is_aside(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path);
    name.starts_with('.') || name.starts_with("README") || name.ends_with(".md")
}
