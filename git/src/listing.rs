//! Walking the folders of a commit, within the limits, to learn which objects a reader needs and which of those it lacks.

use std::collections::HashSet;

use git2::{Odb, OdbLookupFlags, Oid, Repository};
use trimtab_fleet::{
    Tree,
    limits::{TREE_DEPTH, Tally},
    share::{Entry, Share},
    text::clipped,
    tree::{Oddity, ROOTS},
};

use crate::{
    PullError,
    error::{too_large, unreadable},
};

const FOLDER: i32 = 0o040000;

/// The folders to read, and how large they may be.
#[derive(Clone, Copy)]
pub struct Part {
    roots: &'static [&'static str],
    tally: Tally,
}

impl Part {
    pub const TRUST: Self = Self { roots: &["trust"], tally: Tally::TRUST };
    pub const FLEET: Self = Self { roots: &ROOTS, tally: Tally::FLEET };
}

/// A part of a commit, or one device's share of it.
#[derive(Clone, Copy)]
pub struct Extent<'a> {
    pub part: Part,
    pub share: Option<&'a Share>,
}

impl Extent<'_> {
    pub fn whole(part: Part) -> Self {
        Self { part, share: None }
    }
}

#[derive(Clone)]
pub struct Item {
    pub path: String,
    pub id: Oid,
    pub is_folder: bool,
    pub is_executable: bool,
}

pub struct Listing {
    /// Has only what is neither a file nor a folder.
    pub tree: Tree,
    pub files: Vec<Item>,
    pub folders: Vec<Item>,
    /// Files and folders whose objects are not here. What such a folder holds is not known yet.
    pub lacking: Vec<Item>,
    /// What the share has left out of each role and scope.
    pub left_out: Vec<String>,
    /// With all but the files' content.
    pub tally: Tally,
}

struct Walk<'a> {
    repo: &'a Repository,
    odb: Odb<'a>,
    extent: Extent<'a>,
    listing: Listing,
}

impl Listing {
    pub fn of(repo: &Repository, root: &str, extent: Extent) -> Result<Self, PullError> {
        let listing = Self {
            tree: extent.share.map_or_else(Tree::default, |share| Tree::for_device(share.device())),
            files: Vec::new(),
            folders: Vec::new(),
            lacking: Vec::new(),
            left_out: Vec::new(),
            tally: extent.part.tally,
        };
        let mut walk = Walk { repo, odb: repo.odb().map_err(unreadable)?, extent, listing };
        let id = Oid::from_str(root).map_err(unreadable)?;
        walk.visit(Item { path: String::new(), id, is_folder: true, is_executable: false }, 0)?;
        Ok(walk.listing)
    }
}

impl Walk<'_> {
    /// Every use of an object counts, so a tree that repeats itself a billion times stops early.
    fn charge(&mut self, path: &str, bytes: usize, entries: usize) -> Result<(), PullError> {
        self.listing.tally.add(path, bytes as u64, entries).map_err(|limit| too_large(path, limit))
    }

    fn visit(&mut self, item: Item, depth: usize) -> Result<(), PullError> {
        if !self.odb.exists_ext(item.id, OdbLookupFlags::NO_REFRESH) {
            self.listing.lacking.push(item);
        } else if item.is_folder {
            self.folder(&item, depth)?;
            self.listing.folders.push(item);
        } else {
            self.listing.files.push(item);
        }
        Ok(())
    }

    fn folder(&mut self, &Item { ref path, id, .. }: &Item, depth: usize) -> Result<(), PullError> {
        if depth > TREE_DEPTH {
            return Err(too_large(path, format!("{TREE_DEPTH} levels of folders")));
        }
        self.charge(path, self.odb.read_header(id).map_err(unreadable)?.0, 0)?;
        let folder = self.repo.find_tree(id).map_err(unreadable)?;
        let name_of = |found: &git2::TreeEntry| String::from_utf8_lossy(found.name_bytes()).into_owned();
        let entries: Vec<_> = folder
            .iter()
            .map(|found| Entry { name: name_of(&found), is_folder: found.filemode() == FOLDER })
            .collect();
        let Extent { part, share } = self.extent;
        let (is_chosen, mut names) = (share.map(|share| share.choose(path, &entries)), HashSet::new());
        for (entry @ Entry { name, .. }, found) in entries.iter().zip(&folder) {
            if depth == 0 && !part.roots.contains(&name.as_str()) {
                continue;
            }
            let inside = || {
                let name = if name.len() > 255 { &clipped(name, 40) } else { name };
                if depth == 0 { name.clone() } else { format!("{path}/{name}") }
            };
            if is_chosen.as_ref().is_some_and(|is_chosen| !is_chosen(entry)) {
                self.listing.left_out.extend((depth == 2).then(inside));
                continue;
            }
            let path = inside();
            self.charge(&path, path.len(), 1)?;
            let is_odd = name.len() > 255
                || matches!(name.as_str(), "" | "." | "..")
                || name.contains(|c: char| c == '/' || c == '\u{fffd}' || c.is_control())
                || !names.insert(name);
            match found.filemode() {
                _ if is_odd => self.listing.tree.insert_oddity(path, Oddity::Name),
                0o120000 => self.listing.tree.insert_oddity(path, Oddity::Symlink),
                0o160000 => self.listing.tree.insert_oddity(path, Oddity::Submodule),
                mode => {
                    let (id, is_folder, is_executable) = (found.id(), entry.is_folder, mode & 0o100 != 0);
                    self.visit(Item { path, id, is_folder, is_executable }, depth + 1)?;
                }
            }
        }
        Ok(())
    }
}
