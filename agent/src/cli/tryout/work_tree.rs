//! A fleet's files, from a folder and not from a commit.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use trimtab_fleet::{
    Tree, limits,
    tree::{Content, File, Oddity, ROOTS},
};

use crate::host::if_exists;

pub fn read(dir: &Path) -> Result<Tree> {
    ensure!(
        dir.join("fleet.toml").exists(),
        "{} has no fleet.toml: name the top folder of a fleet repo",
        dir.display()
    );
    let (mut tree, mut pending, mut size, mut count) =
        (Tree::default(), ROOTS.map(PathBuf::from).to_vec(), 0, 0);
    while let Some(relative) = pending.pop() {
        let (path, name) = (dir.join(&relative), relative.to_string_lossy().into_owned());
        let cannot_read = || format!("cannot read {}", path.display());
        let Some(found) = if_exists(path.symlink_metadata()).with_context(cannot_read)? else { continue };
        (size, count) = (size + if found.is_file() { found.len() } else { 0 }, count + 1);
        ensure!(
            found.len() <= limits::FILE_BYTES && size <= limits::TREE_BYTES && count <= limits::TREE_ENTRIES,
            "with {name}, the tree is larger than a commit may be: remove that, or make it smaller"
        );
        match found.file_type() {
            _ if relative.to_str().is_none_or(|name| name.contains(char::is_control)) => {
                tree.insert_oddity(name, Oddity::Name)
            }
            kind if kind.is_dir() => {
                for entry in fs::read_dir(&path).with_context(cannot_read)? {
                    pending.push(relative.join(entry.with_context(cannot_read)?.file_name()));
                }
            }
            kind if kind.is_file() => {
                let content = Content::new(fs::read(&path).with_context(cannot_read)?);
                tree.insert(name, File { content, executable: found.permissions().mode() & 0o100 != 0 });
            }
            kind => {
                tree.insert_oddity(name, if kind.is_symlink() { Oddity::Symlink } else { Oddity::Special })
            }
        }
    }
    Ok(tree)
}
