//! What has arrived of a commit that is not verified yet. It outlasts a cut link and a power cut.
//!
//! An object is known only by the hash that was worked out for it, so one that a hostile host has left here can
//! pass for no other. It can only take room, and that is limited.

use std::{
    fs, io,
    ops::ControlFlow,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use trimtab_fleet::text::clipped;

use super::files::{pack_sizes, remove};
use crate::{
    PullError,
    budget::Budget,
    pack::{Store, Writer, is_sealed},
    wire::Scanner,
};

const RESOLVING: Duration = Duration::from_secs(300);
/// How the name begins of a pack that is not whole.
const PART: &str = "part-";
/// One for each source that may be half-way through a large file.
const MOST_PARTS: usize = 4;
/// Each is an open file. Beyond this, the smaller half is merged.
const MOST_PACKS: usize = 24;
/// Packs under this size are merged before they move into the cache.
const SMALL: u64 = 256 << 10;

pub type Sink<'a> = dyn FnMut(&[u8]) -> Result<ControlFlow<()>, PullError> + 'a;

pub struct Arrivals {
    cache: PathBuf,
    /// What counts against the room that the pull has.
    stored: u64,
    is_inherited: bool,
}

/// How an answer has ended that was sound as far as it went.
pub struct Ending {
    /// Why it is not whole, unless that was by our own choice.
    pub failure: Option<PullError>,
    /// The bytes of its pack that came this time.
    pub received: u64,
    /// No object is whole yet, and the same request goes on where this one has ended.
    pub is_set_aside: bool,
}

impl Arrivals {
    pub(super) fn of(cache: &Path) -> Self {
        Self { cache: cache.into(), stored: 0, is_inherited: false }
    }

    fn folder(&self, name: &str) -> PathBuf {
        self.cache.join("incoming").join(name)
    }

    fn packs(&self) -> PathBuf {
        self.folder("tip/pack")
    }

    /// A folder that is removed with the rest.
    pub(super) fn scratch(&self) -> PathBuf {
        self.folder("merged")
    }

    /// Those with objects, the cache's own among them.
    pub(super) fn folders(&self) -> Vec<PathBuf> {
        let folders = [self.cache.clone(), self.folder("tip"), self.folder("history")];
        folders.into_iter().filter(|folder| folder.is_dir()).collect()
    }

    fn store(&self) -> Store {
        Store::open(&self.folders(), &self.cache)
    }

    /// Whether an earlier pull has left something.
    pub fn is_inherited(&self) -> bool {
        self.is_inherited
    }

    pub fn discard(&mut self) {
        // The next pull tries again.
        let _ = remove(&self.folder(""));
        (self.stored, self.is_inherited) = (0, false);
    }

    /// Makes use of what earlier pulls have left, as far as it is sound.
    pub(super) fn take_stock(&mut self, budget: &Budget) {
        match self.check_leftovers(budget) {
            // It has already come off the free space, of which a pull may take half.
            Ok(bytes) if (1..=budget.most_bytes()).contains(&bytes) => {
                (self.stored, self.is_inherited) = (bytes / 2, true)
            }
            _ => self.discard(),
        }
    }

    fn check_leftovers(&self, budget: &Budget) -> io::Result<u64> {
        remove(&self.folder("history")).and_then(|()| remove(&self.scratch()))?;
        let (parts, packs): (Vec<_>, Vec<_>) =
            pack_sizes(&self.packs())?.into_keys().partition(|path| part_name(path).is_some());
        for files in packs.iter().map(|pack| [pack.with_extension("pack"), pack.with_extension("idx")]) {
            if !files.iter().all(|file| is_sealed(file)) {
                files.iter().chain([&files[0].with_extension("")]).try_for_each(|file| remove(file))?;
            }
        }
        for name in parts.iter().filter_map(|part| part_name(part)) {
            let Some((writer, scanner)) = self.reopen(name, budget) else { continue };
            // A part that cannot be used is gone with its writer.
            let _ = self.break_off(writer, &scanner, Some(name).filter(|_| parts.len() <= MOST_PARTS));
        }
        Ok(pack_sizes(&self.packs())?.values().sum())
    }

    fn reopen(&self, name: &str, budget: &Budget) -> Option<(Writer, Scanner)> {
        let (mut scanner, mut is_sound) = (Scanner::allowing(budget.factor()), true);
        let mut scan = |bytes: &[u8]| is_sound = is_sound && scanner.feed(bytes).is_ok();
        let writer = Writer::resume(&self.packs(), name, &mut scan).ok()?;
        (is_sound || scanner.whole().0 > 0).then_some((writer, scanner))
    }

    /// Keeps the whole objects of a pack that has not ended. If it has none, it is set aside under `name`, and that is returned.
    fn break_off(&self, writer: Writer, scanner: &Scanner, name: Option<&str>) -> io::Result<bool> {
        match (scanner.whole(), name) {
            ((0, _), Some(name)) if writer.size() > 0 => writer.set_aside(name).map(|()| true),
            ((0, _), _) => Ok(false),
            (whole, _) => {
                writer.index_start(whole, &self.store(), Instant::now() + RESOLVING).map(|()| false)
            }
        }
    }

    /// Takes in the pack that `fetch` writes, up to `cap` bytes of it. `key` stands for the source and the request.
    /// If that source `resumes`, `fetch` is told how many bytes are here already.
    pub fn receive(
        &mut self,
        key: &str,
        resumes: bool,
        cap: u64,
        budget: &Budget,
        fetch: impl FnOnce(u64, &mut Sink) -> Result<(), PullError>,
    ) -> Result<Ending, PullError> {
        let (folder, name) = (self.packs(), format!("{PART}{key}"));
        let failed = |error| pack_error(&error, &folder);
        let (mut writer, mut scanner) = match resumes.then(|| self.reopen(&name, budget)).flatten() {
            Some(part) => part,
            None => (Writer::create(&folder, &name).map_err(failed)?, Scanner::allowing(budget.factor())),
        };
        let (start, mut is_refused) = (writer.size(), false);
        let fetched = fetch(start, &mut |bytes| {
            let taken = budget.check_room(self.stored + writer.size() - start + bytes.len() as u64);
            let taken =
                taken.and_then(|()| scanner.feed(bytes)).and_then(|()| writer.receive(bytes).map_err(failed));
            is_refused = taken.is_err();
            taken.map(
                |()| if writer.size() > cap { ControlFlow::Break(()) } else { ControlFlow::Continue(()) },
            )
        });
        let (received, mut is_set_aside) = (writer.size() - start, false);
        self.stored += received;
        match &fetched {
            Err(error) if is_refused || error.is_verdict() => return Err(error.clone()),
            Ok(()) if writer.size() <= cap => {
                writer.index(&self.store(), Instant::now() + RESOLVING).map_err(failed)?
            }
            _ => {
                let name = Some(name.as_str()).filter(|_| resumes && fetched.is_err());
                is_set_aside = self.break_off(writer, &scanner, name).map_err(failed)?;
            }
        }
        let packs = self.by_size().map_err(failed)?;
        if packs.len() > MOST_PACKS {
            self.merge(&packs[..MOST_PACKS / 2], budget).map_err(failed)?;
        }
        Ok(Ending { failure: fetched.err(), received, is_set_aside })
    }

    /// Indexes the pack that `fetch` writes, which is for one proof and is never kept.
    pub fn receive_history(
        &self,
        budget: &Budget,
        fetch: impl FnOnce(&mut dyn FnMut(&[u8]) -> Result<(), PullError>) -> Result<(), PullError>,
    ) -> Result<(), PullError> {
        let folder = self.folder("history/pack");
        let failed = |error| pack_error(&error, &folder);
        let mut writer = remove(&folder).and_then(|()| Writer::create(&folder, "draft")).map_err(failed)?;
        let mut scanner = Scanner::allowing(budget.factor());
        fetch(&mut |bytes| {
            budget.check_room(writer.size() + bytes.len() as u64)?;
            scanner.feed(bytes)?;
            writer.receive(bytes).map_err(failed)
        })?;
        writer.index(&self.store(), Instant::now() + RESOLVING).map_err(failed)
    }

    /// The whole packs, the smallest first.
    fn by_size(&self) -> io::Result<Vec<(u64, PathBuf)>> {
        let packs = pack_sizes(&self.packs())?.into_iter().filter(|(path, _)| part_name(path).is_none());
        let mut packs: Vec<_> = packs.map(|(path, size)| (size, path)).collect();
        packs.sort();
        Ok(packs)
    }

    /// On a disk with no room for it, they stay as they are.
    fn merge(&self, packs: &[(u64, PathBuf)], budget: &Budget) -> io::Result<()> {
        let store = Store::of_packs(packs.iter().map(|(_, path)| path.clone()), &self.cache);
        let (writer, fits) =
            (Writer::create(&self.packs(), "draft")?, |size| budget.check_room(size).is_ok());
        let merged = match writer.gather(&store, store.packed_ids()?.into_iter(), fits) {
            Err(error) if error.kind() == io::ErrorKind::StorageFull => return Ok(()),
            merged => merged?.with_extension(""),
        };
        let former = packs.iter().map(|(_, path)| path).filter(|path| **path != merged);
        former
            .flat_map(|path| ["idx", "pack"].map(|ending| path.with_extension(ending)))
            .try_for_each(fs::remove_file)
    }

    /// The folder with what has arrived, in as few packs as is cheap. `None` if nothing has.
    pub(super) fn finish(&self, budget: &Budget) -> io::Result<Option<PathBuf>> {
        if !self.packs().is_dir() {
            return Ok(None);
        }
        pack_sizes(&self.packs())?
            .keys()
            .filter(|path| part_name(path).is_some())
            .try_for_each(|part| remove(part))?;
        let packs = self.by_size()?;
        let small = packs.partition_point(|(size, _)| *size < SMALL);
        if small > 1 {
            self.merge(&packs[..small], budget)?;
        }
        Ok(Some(self.packs()))
    }
}

fn part_name(path: &Path) -> Option<&str> {
    path.file_name()?.to_str().filter(|name| name.starts_with(PART))
}

fn pack_error(error: &io::Error, folder: &Path) -> PullError {
    match error.kind() {
        _ if error.raw_os_error().is_some() => PullError::disk(folder, error),
        io::ErrorKind::TimedOut => PullError::Refused(format!(
            "its pack takes over {} s to unpack: run `git gc` on the host, and push again",
            RESOLVING.as_secs()
        )),
        io::ErrorKind::OutOfMemory => PullError::Unreachable(
            "neither the disk nor the memory has room to unpack a large file: free some space".into(),
        ),
        _ => PullError::Unreachable(format!(
            "the pack is damaged ({}): check the source and the link",
            clipped(&error.to_string(), 200)
        )),
    }
}
