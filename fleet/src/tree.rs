//! The files of one commit or work tree.

use std::{collections::BTreeMap, ops::Bound};

pub use crate::content::Content;
use crate::{Place, Problem};

/// The top-level names that the format reads. The rest of a repository is the users' own.
pub const ROOTS: [&str; 7] = ["fleet.toml", "trust", "devices", "groups", "roles", "kinds", "secrets"];

/// Decides which files of one tree are held in memory, by a reader that can leave the others on the disk.
#[derive(Default)]
pub struct Allowance {
    used: u64,
}

impl Allowance {
    const ONE_FILE: u64 = 64 << 10;
    const IN_ALL: u64 = 512 << 10;

    /// What the format itself parses is always held. Only the files that a role or a kind brings along may be stored.
    pub fn holds(&mut self, path: &str, size: u64) -> bool {
        let mut names = path.splitn(3, '/');
        let is_brought = matches!(names.next(), Some("roles" | "kinds"))
            && names.nth(1).is_some_and(|name| !matches!(name, "role.toml" | "kind.toml"));
        let fits = size <= Self::ONE_FILE && self.used + size <= Self::IN_ALL;
        if is_brought && fits {
            self.used += size;
        }
        fits || !is_brought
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
    reader: Option<String>,
}

impl Tree {
    /// For the share of one device. The other rows of its CSV files are passed over.
    pub fn for_device(id: &str) -> Self {
        Self { reader: Some(id.into()), ..Self::default() }
    }

    pub(crate) fn device(&self) -> Option<&str> {
        self.reader.as_deref()
    }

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

    /// Names a stored file that could not be read. What was made of the tree meanwhile says nothing about it.
    pub fn read_failure(&self) -> Option<String> {
        self.iter().find_map(|(path, file)| {
            Some(format!("{path} cannot be read ({})", file.content.read_failure()?))
        })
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
        let pointers = self.iter().filter(|(_, file)| {
            file.content.start().starts_with(b"version https://git-lfs.github.com/spec/")
        });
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
        Self { files, ..Self::default() }
    }
}

/// Notes and dot files, which may lie in any folder of the format.
pub(crate) fn is_aside(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path);
    name.starts_with('.') || name.starts_with("README") || name.ends_with(".md")
}
