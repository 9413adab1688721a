//! Working out how to bring an inventory into the [sharded layout](super::shard), with as few changes as will do.

use std::{
    collections::{BTreeMap, BTreeSet, btree_map::Entry},
    sync::Arc,
};

use super::{
    Listing,
    rows::{self, Header, Record},
    shard::{self, FOLDER, Ranges, holder},
};
use crate::{Digest, Place, Problems, Tree, tree::is_aside};

/// The rows of a new file, and the files of a new folder.
const SIZE: usize = 100;
/// A file or a folder that exists is split only past this.
const MOST: usize = 2 * SIZE;

/// To be made in the order of the fields. Every entry is then in some file at every moment, and a
/// second run after an interruption merges the rows that are in two.
#[derive(Debug, Default)]
pub struct Changes {
    /// From where, and to where.
    pub moves: Vec<(String, String)>,
    /// Each path with its text.
    pub writes: Vec<(String, String)>,
    pub removals: BTreeSet<String>,
    /// How many the inventory has.
    pub devices: usize,
}

enum Listed<'a> {
    /// With its path.
    Toml(&'a str),
    /// With whether it has taken comments from a copy of itself.
    Row(Record, bool),
}

impl Listed<'_> {
    fn at(&self) -> Place {
        match self {
            Self::Toml(path) => Place::file(path),
            Self::Row(record, _) => record.at.clone(),
        }
    }
}

/// Consecutive rows that will be one file.
struct Piece<'a> {
    name: String,
    /// The file that has stood for this range so far.
    former: Option<&'a str>,
    records: Vec<&'a Record>,
}

/// The names in one folder. Two that differ only in case would be one on some computers.
struct Names(BTreeSet<String>);

impl Names {
    fn of<'a>(names: impl Iterator<Item = &'a str>) -> Self {
        Self(names.map(str::to_ascii_lowercase).collect())
    }

    /// A free name for a range that starts at `id` and leaves out `before`. `-` is the least character of an id.
    fn take(&mut self, before: Option<&str>, id: &str) -> Option<String> {
        let lower = before.map_or("0".into(), |before| format!("{before}-"));
        let is_note = |name: &str| is_aside(&format!("{name}.csv"));
        [id.into(), lower].into_iter().find(|name| !is_note(name) && self.0.insert(name.to_ascii_lowercase()))
    }

    /// Divides the sorted `ids` of the range `own`, or of a new one. Gives each part's name and first index.
    ///
    /// `must_cut` is asked about every index, and is told whether a part starts there anyway.
    fn cut(
        &mut self,
        own: Option<&str>,
        ids: &[&str],
        mut must_cut: impl FnMut(usize, bool) -> bool,
    ) -> Vec<(String, usize)> {
        let is_small = own.is_some() && ids.len() <= MOST;
        let size = if is_small { MOST } else { ids.len().div_ceil(ids.len().div_ceil(SIZE).max(1)) };
        if let Some(own) = own.filter(|_| is_small && (0..ids.len()).all(|at| !must_cut(at, at == 0))) {
            return vec![(own.into(), 0)];
        }
        // The least range also holds the ids below its name. Those get ranges of their own, and the name stays.
        let start = own.map(|own| (own, ids.partition_point(|id| *id < own)));
        let mut parts = Vec::<(String, usize)>::new();
        for (at, id) in ids.iter().enumerate() {
            let is_due = parts.last().is_none_or(|(_, first)| at - first >= size);
            let name = match start.filter(|(_, first)| *first == at) {
                Some((own, _)) => Some(own.into()),
                None if is_due || must_cut(at, false) => {
                    self.take(at.checked_sub(1).map(|last| ids[last]), id)
                }
                None => continue,
            };
            let name = name.or_else(|| parts.is_empty().then(|| (*id).into()));
            must_cut(at, name.is_some());
            parts.extend(name.map(|name| (name, at)));
        }
        parts
    }
}

/// Reads only `devices/`. Fails if that has any problem but entries in the wrong place, or copies of a row.
pub fn plan(tree: &Tree) -> Result<Changes, Problems> {
    let ranges = Ranges::of(tree.under(FOLDER).map(|(path, ..)| path));
    let (all, sheets) = read(tree, &ranges)?;
    let all: Vec<_> = all.iter().map(|(id, listed)| (id.as_str(), listed)).collect();
    let mut plan = Plan {
        tree,
        folders: Names::of(ranges.0.keys().copied()),
        changes: Changes { devices: all.len(), removals: sheets, ..Changes::default() },
        homes: Vec::new(),
        problems: Problems::default(),
    };
    let folder_of = |id| holder(id, &ranges.0);
    let name_of = |id| folder_of(id).map(|(name, _)| name);
    for members in all.chunk_by(|a, b| name_of(a.0) == name_of(b.0)) {
        plan.folder(folder_of(members[0].0), members);
    }
    plan.finish()
}

/// Every entry by its id, and the sheets that have any.
fn read<'a>(
    tree: &'a Tree,
    ranges: &Ranges,
) -> Result<(BTreeMap<String, Listed<'a>>, BTreeSet<String>), Problems> {
    let (mut all, mut sheets, mut problems) = (BTreeMap::new(), BTreeSet::new(), Problems::default());
    for (path, file) in super::files(tree) {
        let found = match problems.keep(Listing::of(path)) {
            Some(Listing::Toml(id)) => {
                super::read_toml(id, path, file).map(|device| vec![(device.id, Listed::Toml(path))])
            }
            Some(Listing::Sheet) => rows::read(path, file.bytes()).map(|records| {
                sheets.extend(records.first().map(|_| path.to_owned()));
                records.into_iter().map(|record| (record.id.clone(), Listed::Row(record, false))).collect()
            }),
            None => continue,
        };
        for (id, listed) in problems.keep(found).into_iter().flatten() {
            let mut first = match all.entry(id) {
                Entry::Vacant(slot) => {
                    slot.insert(listed);
                    continue;
                }
                Entry::Occupied(first) => first,
            };
            let (here, there) = (listed.at(), first.get().at());
            match (first.get_mut(), listed) {
                (Listed::Row(kept, has_more), Listed::Row(mut copy, _)) if kept.is_like(&copy) => {
                    if shard::inside(path).is_some() && ranges.correction(&copy.id, path).is_none() {
                        std::mem::swap(kept, &mut copy);
                    }
                    copy.notes.retain(|note| !kept.notes.contains(note));
                    *has_more |= !copy.notes.is_empty();
                    kept.notes.append(&mut copy.notes);
                }
                _ => problems.push(here.problem(format!(
                    "device {} is also at {there}, with another entry: remove one of the two",
                    first.key()
                ))),
            }
        }
    }
    problems.or((all, sheets))
}

struct Plan<'a> {
    tree: &'a Tree,
    folders: Names,
    /// Its removals start as all sheets, and lose those that stay or move.
    changes: Changes,
    /// Where each device will be.
    homes: Vec<(&'a str, Arc<str>)>,
    problems: Problems,
}

impl<'a> Plan<'a> {
    /// `members` are the devices in the range of `folder`, or all if there is no folder yet.
    fn folder(
        &mut self,
        folder: Option<(&str, &BTreeMap<&'a str, &'a str>)>,
        members: &[(&'a str, &'a Listed)],
    ) {
        let (own, sheets) = folder.unzip();
        let (mut tomls, mut records, mut annotated) = (Vec::new(), Vec::new(), BTreeSet::new());
        for (id, listed) in members {
            match listed {
                Listed::Toml(path) => tomls.push((*id, *path)),
                Listed::Row(record, has_more) => {
                    records.push(record);
                    annotated.extend(has_more.then_some(*id));
                }
            }
        }
        let present = own.into_iter().flat_map(|own| self.tree.under(&format!("{FOLDER}/{own}")));
        let stems = present.filter_map(|(_, name, _)| name.rsplit_once('.'));
        let mut names = Names::of(stems.filter(|(_, ending)| *ending != "toml").map(|(stem, _)| stem));
        let sheet_of = |record: &Record| holder(&record.id, sheets?).map(|(stem, path)| (stem, *path));
        let pieces: Vec<_> = records
            .chunk_by(|a, b| sheet_of(a) == sheet_of(b))
            .flat_map(|records| pieces(sheet_of(records[0]), records, &mut names))
            .collect();

        let mut firsts: Vec<_> = pieces.iter().map(|piece| piece.records[0].id.as_str()).collect();
        firsts.extend(tomls.iter().map(|(id, _)| id));
        firsts.sort_unstable();
        let parts = self.folders.cut(own, &firsts, |_, _| false);
        let parts: BTreeMap<_, _> = parts.iter().map(|(name, _)| (name.as_str(), ())).collect();
        let folder_of = |id: &str| holder(id, &parts).map_or("", |(name, ())| name);
        for (id, path) in tomls {
            let home = format!("{FOLDER}/{}/{id}.toml", folder_of(id));
            self.homes.push((id, home.as_str().into()));
            self.changes.moves.extend((home != path).then(|| (path.into(), home)));
        }
        for piece in pieces {
            // A folder that starts at a TOML file may start amid the rows of a sheet.
            let parts = piece.records.chunk_by(|a, b| folder_of(&a.id) == folder_of(&b.id));
            for (index, records) in parts.enumerate() {
                let id = &records[0].id;
                let name = if index == 0 { Some(piece.name.clone()) } else { names.take(None, id) };
                let home = format!("{FOLDER}/{}/{}.csv", folder_of(id), name.as_ref().unwrap_or(id));
                let is_edited = records.iter().any(|record| annotated.contains(record.id.as_str()));
                self.sheet(home, piece.former, records, is_edited);
            }
        }
    }

    fn sheet(&mut self, home: String, former: Option<&str>, records: &[&'a Record], is_edited: bool) {
        let shared: Arc<str> = home.as_str().into();
        self.homes.extend(records.iter().map(|record| (record.id.as_str(), shared.clone())));
        let Changes { moves, writes, removals, .. } = &mut self.changes;
        let own: Vec<_> = records.iter().filter(|record| Some(&*record.form.path) == former).collect();
        let model = &own.first().copied().unwrap_or(&records[0]).form;
        let keeps_all = own.len() == model.rows;
        // Its file is no longer among the removals if it has been set aside for the rows before these.
        if keeps_all && own.len() == records.len() && !is_edited && removals.remove(&*model.path) {
            moves.extend((*model.path != home).then(|| (model.path.to_string(), home)));
            return;
        }
        // A file that gives rows away is set aside until they are written.
        if removals.remove(&home)
            && let Some(old) = self.tree.get(&home).filter(|_| !keeps_all || *model.path != home)
        {
            let aside = format!("devices/moving-{}.csv", Digest::of(old.bytes()).short());
            moves.push((home.clone(), aside.clone()));
            removals.insert(aside);
        }
        writes.extend(self.problems.keep(rows::write(&home, model, records)).map(|text| (home, text)));
    }

    /// Makes sure that every device will find its entry.
    fn finish(mut self) -> Result<Changes, Problems> {
        let Changes { moves, removals, .. } = &self.changes;
        let gone: BTreeSet<_> =
            moves.iter().map(|(from, _)| from).chain(removals).map(String::as_str).collect();
        let kept = self.tree.under(FOLDER).map(|(path, ..)| path).filter(|path| !gone.contains(path));
        let ranges = Ranges::of(kept.chain(self.homes.iter().map(|(_, home)| &**home)));
        if let Some((id, _)) = self.homes.iter().find(|(id, home)| ranges.correction(id, home).is_some()) {
            self.problems.push(Place::file(FOLDER).problem(format!(
                "no file can be named so that device {id} finds it: rename the device, or remove the sheets here that have no rows"
            )));
        }
        self.problems.or(self.changes)
    }
}

/// The files for the rows in the range of `sheet`, which is a stem and a path.
fn pieces<'a>(sheet: Option<(&str, &'a str)>, records: &[&'a Record], names: &mut Names) -> Vec<Piece<'a>> {
    let (stem, former) = sheet.unzip();
    let ids: Vec<_> = records.iter().map(|record| record.id.as_str()).collect();
    let mut header = Header::default();
    let parts = names.cut(stem, &ids, |at, starts| {
        if starts {
            header = Header::default();
        }
        let fits = header.fits(records[at]);
        header.extend(records[at]);
        !fits
    });
    let ends: Vec<_> = parts.iter().skip(1).map(|(_, first)| *first).chain([records.len()]).collect();
    let piece = |((name, first), end)| Piece { name, former, records: records[first..end].to_vec() };
    parts.into_iter().zip(ends).map(piece).collect()
}
