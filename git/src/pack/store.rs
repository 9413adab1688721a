//! Finding objects, packed or loose, in folders that are laid out as a repository's `objects`.

use std::{
    collections::HashSet,
    fs::{self, File},
    io::{self, BufRead, BufReader, Read},
    path::{Path, PathBuf},
    sync::Arc,
};

use flate2::read::ZlibDecoder;
use git2::{ObjectType, Oid};

use super::{
    index::Index,
    object::{Object, damaged},
    reader::{Recent, object_at},
};

/// It holds its packs open, so they can be read even after they have been removed.
pub struct Store {
    folders: Vec<PathBuf>,
    packs: Vec<(Arc<File>, Index)>,
    /// A folder for the bases of large deltas.
    pub(super) scratch: PathBuf,
}

impl Store {
    /// A pack that does not open is left out, and what only it holds is then missing.
    pub fn open(folders: &[PathBuf], scratch: &Path) -> Self {
        let files = folders.iter().filter_map(|folder| fs::read_dir(folder.join("pack")).ok()).flatten();
        let indexes =
            files.flatten().map(|file| file.path()).filter(|path| path.extension() == Some("idx".as_ref()));
        Self { folders: folders.into(), ..Self::of_packs(indexes, scratch) }
    }

    /// Each pack is named by either of its two files.
    pub fn of_packs(packs: impl Iterator<Item = PathBuf>, scratch: &Path) -> Self {
        let open = |pack: PathBuf| {
            let index = Index::open(&pack.with_extension("idx")).ok()?;
            Some((Arc::new(File::open(pack.with_extension("pack")).ok()?), index))
        };
        Self { folders: Vec::new(), packs: packs.filter_map(open).collect(), scratch: scratch.into() }
    }

    pub fn packed_ids(&self) -> io::Result<HashSet<Oid>> {
        let mut ids = HashSet::new();
        for (_, index) in &self.packs {
            ids.extend(index.ids()?);
        }
        Ok(ids)
    }

    /// The number of a pack that holds it, and its offset there.
    pub(super) fn locate(&self, id: Oid) -> io::Result<Option<(usize, u64)>> {
        for (number, (_, index)) in self.packs.iter().enumerate() {
            if let Some(offset) = index.find(id)? {
                return Ok(Some((number, offset)));
            }
        }
        Ok(None)
    }

    pub(super) fn pack(&self, number: usize) -> &Arc<File> {
        &self.packs[number].0
    }

    /// Nothing checks here that the object has this id.
    pub fn object(&self, id: Oid) -> io::Result<Option<Object<'static>>> {
        let Some((number, offset)) = self.locate(id)? else { return self.loose(id) };
        let (pack, index) = &self.packs[number];
        let object =
            object_at(pack, offset, &|base| index.find(base), &mut Recent::default(), &self.scratch)?;
        object.map(Some).map_err(|_| damaged("a delta's base is missing"))
    }

    fn loose(&self, id: Oid) -> io::Result<Option<Object<'static>>> {
        let name = id.to_string();
        let open = |folder: &PathBuf| File::open(folder.join(&name[..2]).join(&name[2..])).ok();
        let Some(file) = self.folders.iter().find_map(open) else { return Ok(None) };
        let (mut data, mut head) = (BufReader::new(ZlibDecoder::new(file)), Vec::new());
        data.by_ref().take(32).read_until(0, &mut head)?;
        let parse = || {
            let (kind, size) = str::from_utf8(&head).ok()?.strip_suffix('\0')?.split_once(' ')?;
            Some((ObjectType::from_str(kind)?, size.parse().ok()?))
        };
        let (kind, size) = parse().ok_or_else(|| damaged("a loose object has no header"))?;
        Object::new(kind, size, data).map(Some)
    }
}
