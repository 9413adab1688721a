//! The files of a folder of packs.

use std::{
    collections::BTreeMap,
    fs, io,
    path::{Path, PathBuf},
};

/// For each pack, the space that it and its index take on a disk with 4 KiB blocks. Its path has no ending.
pub fn pack_sizes(folder: &Path) -> io::Result<BTreeMap<PathBuf, u64>> {
    let mut sizes = BTreeMap::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        *sizes.entry(entry.path().with_extension("")).or_default() +=
            entry.metadata()?.len().next_multiple_of(4096);
    }
    Ok(sizes)
}

pub fn remove(path: &Path) -> io::Result<()> {
    match fs::symlink_metadata(path) {
        Ok(found) if found.is_dir() => fs::remove_dir_all(path),
        Ok(_) => fs::remove_file(path),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Err(error) => Err(error),
    }
}
