//! What a release consists of, file by file.

use std::{
    collections::BTreeMap,
    fs::{self, File, Permissions},
    io,
    os::unix::fs::{MetadataExt, PermissionsExt, symlink},
    path::Path,
};

use serde::{Deserialize, Serialize};
use trimtab_fleet::Digest;
use trimtab_sys::record::{self, ReadError};

use crate::state::records::unrecorded;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Item {
    Dir {
        mode: u32,
    },
    File {
        mode: u32,
        sha256: Digest,
    },
    Link(String),
    /// A device, socket or pipe, or something of another owner.
    Foreign,
}

pub type Manifest = BTreeMap<String, Item>;

/// `None` if it is missing or damaged.
pub fn read(file: &Path) -> Result<Option<Manifest>, String> {
    match record::read(file) {
        Err(ReadError::Damaged(_)) => Ok(None),
        result => result.map_err(|error| unrecorded(&error.into())),
    }
}

/// Of the tree at `top`, as it is now.
pub fn of(top: &Path) -> io::Result<Manifest> {
    walk(top)?
        .into_iter()
        .map(|(path, meta)| item(&top.join(&path), &meta).map(|item| (path, item)))
        .collect()
}

/// With its modes and links, and without Python's caches.
pub fn copy_tree(from: &Path, to: &Path) -> io::Result<()> {
    make_dirs(to)?;
    for (path, meta) in walk(from)?.iter().filter(|(path, _)| !is_cache(path)) {
        let (from, to) = (from.join(path), to.join(path));
        match meta.file_type() {
            kind if kind.is_dir() => {
                fs::create_dir(&to).and_then(|()| fs::set_permissions(&to, meta.permissions()))?
            }
            kind if kind.is_symlink() => symlink(fs::read_link(from)?, to)?,
            kind if kind.is_file() => drop(fs::copy(from, to)?),
            _ => {}
        }
    }
    Ok(())
}

/// Python writes these beside any code that it may.
pub fn is_cache(path: &str) -> bool {
    path.split('/').any(|part| part == "__pycache__")
}

/// Everything below `top`, by relative path. No link is followed.
pub fn walk(top: &Path) -> io::Result<BTreeMap<String, fs::Metadata>> {
    let (mut found, mut pending) = (BTreeMap::new(), vec![(top.to_owned(), String::new())]);
    while let Some((folder, start)) = pending.pop() {
        let entries = match fs::read_dir(&folder) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            result => result?,
        };
        // The app may be removing its own files just now.
        for (entry, meta) in
            entries.flatten().filter_map(|entry| entry.metadata().ok().map(|meta| (entry, meta)))
        {
            let path = format!("{start}{}", entry.file_name().display());
            if meta.is_dir() {
                pending.push((entry.path(), format!("{path}/")));
            }
            found.insert(path, meta);
        }
    }
    Ok(found)
}

pub fn item(path: &Path, meta: &fs::Metadata) -> io::Result<Item> {
    let mode = meta.mode() & 0o5777;
    Ok(match meta.file_type() {
        _ if meta.uid() != rustix::process::geteuid().as_raw() => Item::Foreign,
        kind if kind.is_dir() => Item::Dir { mode },
        kind if kind.is_file() => Item::File { mode, sha256: Digest::of_reader(File::open(path)?)? },
        kind if kind.is_symlink() => Item::Link(fs::read_link(path)?.to_string_lossy().into()),
        _ => Item::Foreign,
    })
}

pub fn make_dir(path: &Path) -> io::Result<()> {
    fs::create_dir(path).and_then(|()| fs::set_permissions(path, Permissions::from_mode(0o755)))
}

pub fn make_dirs(path: &Path) -> io::Result<()> {
    path.ancestors()
        .filter(|folder| !folder.exists())
        .collect::<Vec<_>>()
        .into_iter()
        .rev()
        .try_for_each(make_dir)
}
