//! The sharded inventory, in which a device finds its own entry from the names of folders and files alone.
//!
//! ```text
//! devices/by-id/FOLDER/NAME.csv   the ids from NAME up to the next file's name
//! devices/by-id/FOLDER/ID.toml    one device
//! ```
//!
//! A folder holds the ids from its name up to the next folder's name.

use std::collections::BTreeMap;

use crate::{Tree, tree::is_aside};

pub const FOLDER: &str = "devices/by-id";
/// Its name as the cause of an [`AgentNeed`](crate::version::AgentNeed).
pub const FEATURE: &str = "the sharded layout";

/// The range that holds `id`: the greatest name that is not above it, or else the least.
///
/// The names are those of the folders in [`FOLDER`], or the [stems](sheet_stem) of the files in one of them.
pub fn range_of<'a>(id: &str, names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    names.into_iter().reduce(|a, b| if a.max(b) <= id { a.max(b) } else { a.min(b) })
}

/// The name of the range that a file in a folder stands for. Only a CSV file that is no note has one.
pub fn sheet_stem(name: &str) -> Option<&str> {
    name.strip_suffix(".csv").filter(|_| !is_aside(name))
}

pub fn is_sharded(tree: &Tree) -> bool {
    tree.under(FOLDER).next().is_some()
}

/// As [`range_of`], without a look at every name.
pub(super) fn holder<'a, T>(id: &str, ranges: &'a BTreeMap<&str, T>) -> Option<(&'a str, &'a T)> {
    use std::ops::Bound::{Included, Unbounded};
    let below = ranges.range::<str, _>((Unbounded, Included(id))).next_back();
    below.or_else(|| ranges.first_key_value()).map(|(name, value)| (*name, value))
}

/// The paths of the CSV files, by folder and stem. A folder counts whatever it holds, since a device sees only its name.
pub(super) struct Ranges<'a>(pub BTreeMap<&'a str, BTreeMap<&'a str, &'a str>>);

impl<'a> Ranges<'a> {
    pub fn of(paths: impl Iterator<Item = &'a str>) -> Self {
        let mut folders = BTreeMap::<_, BTreeMap<_, _>>::new();
        for (path, (folder, name)) in paths.filter_map(|path| Some((path, inside(path)?.split_once('/')?))) {
            let stem = sheet_stem(name).filter(|_| !name.contains('/'));
            folders.entry(folder).or_default().extend(stem.map(|stem| (stem, path)));
        }
        Self(folders)
    }

    /// Where the device looks for an entry of the kind that `path` is, if that is somewhere else.
    pub fn correction(&self, id: &str, path: &str) -> Option<String> {
        inside(path)?;
        let (folder, sheets) = holder(id, &self.0).unzip();
        let own = |ending| format!("{FOLDER}/{}/{id}.{ending}", folder.unwrap_or(id));
        let right = match sheets.and_then(|sheets| holder(id, sheets)) {
            _ if path.ends_with(".toml") => own("toml"),
            Some((_, sheet)) if *sheet == path => return None,
            Some((_, sheet)) => (*sheet).into(),
            None => own("csv"),
        };
        (right != path).then_some(right)
    }
}

/// The rest of a path that lies in [`FOLDER`].
pub(crate) fn inside(path: &str) -> Option<&str> {
    path.strip_prefix(FOLDER)?.strip_prefix('/')
}
