//! The files of stored states, each named after its digest, for as long as anything in memory stands for them.
//!
//! A state in memory holds only the digests of its larger files, and may outlive its place in `state_dir`: the puller
//! stores the next commit while the loop still follows the last. So every known copy of such a file is listed here,
//! any of them serves a reader, and the last one is removed only when its last user has gone.

use std::{
    cell::Cell,
    collections::{BTreeMap, BTreeSet},
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
};

use trimtab_fleet::{Digest, tree::Content};
use trimtab_sys::{fault, record};

use super::sweep;

static WAS_LOST: AtomicBool = AtomicBool::new(false);

#[derive(Default)]
struct Copies {
    users: usize,
    places: Vec<Place>,
}

/// Where one copy is.
struct Place {
    folder: Arc<Path>,
    /// No stored state names it any more.
    is_leftover: bool,
}

impl Copies {
    fn add(&mut self, folder: &Path, is_leftover: bool) {
        self.places.retain(|place| !place.is_in(folder));
        self.places.reserve_exact(1);
        self.places.push(Place { folder: shared(folder), is_leftover });
    }
}

impl Place {
    fn is_in(&self, folder: &Path) -> bool {
        self.folder.as_os_str() == folder.as_os_str()
    }
}

/// Thousands of files in a row are in the same folder, and need only one copy of its path.
fn shared(folder: &Path) -> Arc<Path> {
    thread_local!(static LAST: Cell<Option<Arc<Path>>> = const { Cell::new(None) });
    let last = LAST.take().filter(|last| last.as_os_str() == folder.as_os_str());
    let shared = last.unwrap_or_else(|| folder.into());
    LAST.set(Some(shared.clone()));
    shared
}

fn file_in(folder: &Path, digest: Digest) -> PathBuf {
    folder.join(digest.to_string())
}

fn in_use() -> MutexGuard<'static, BTreeMap<Digest, Copies>> {
    static IN_USE: Mutex<BTreeMap<Digest, Copies>> = Mutex::new(BTreeMap::new());
    IN_USE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Keeps other threads out. Hold it across a fork whose child loads content, and drop it in the child.
pub fn exclusive() -> impl Sized {
    in_use()
}

/// Keeps a copy of one file on the disk.
struct Lease(Digest);

impl Lease {
    fn new(digest: Digest, folder: &Path) -> Self {
        let mut in_use = in_use();
        let copies = in_use.entry(digest).or_default();
        copies.users += 1;
        copies.add(folder, false);
        Self(digest)
    }

    fn open(&self) -> io::Result<Box<dyn Read>> {
        // Opened under the lock, so that none is swept in between.
        let open = |copies: &Copies| {
            let paths = copies.places.iter().map(|place| file_in(&place.folder, self.0));
            paths.map(|path| (path.clone(), File::open(path))).collect()
        };
        let files: Vec<_> = in_use().get(&self.0).map(open).unwrap_or_default();
        let mut failure = io::Error::other("no copy in `state_dir` is whole");
        for (path, file) in files {
            match file
                .and_then(|mut file| Ok((Digest::of_reader(&file)?, io::Seek::rewind(&mut file)?, file)))
            {
                Ok((digest, (), file)) if digest == self.0 => return Ok(Box::new(file)),
                Err(error) if error.kind() != io::ErrorKind::NotFound => {
                    fault::note(&path, &error);
                    failure = error;
                }
                _ => {}
            }
        }
        WAS_LOST.store(true, Ordering::Relaxed);
        Err(failure)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let mut in_use = in_use();
        let Some(copies) = in_use.get_mut(&self.0) else { return };
        copies.users -= 1;
        if copies.users == 0 {
            let leftovers = copies.places.iter().filter(|place| place.is_leftover);
            leftovers.for_each(|place| drop(fs::remove_file(file_in(&place.folder, self.0))));
            in_use.remove(&self.0);
        }
    }
}

/// Whether a file has been found to have no whole copy, since this was last asked.
pub fn was_lost() -> bool {
    WAS_LOST.swap(false, Ordering::Relaxed)
}

/// What `folder` has under this digest, which the caller must check. `is_held` gets its size.
pub fn load(folder: &Path, digest: Digest, is_held: impl FnOnce(u64) -> bool) -> io::Result<Content> {
    let (path, lease) = (file_in(folder, digest), Lease::new(digest, folder));
    let read = || {
        let mut file = File::open(&path)?;
        let size = file.metadata()?.len();
        if !is_held(size) {
            return Content::stored(&mut file, move || lease.open());
        }
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(size as usize)?;
        file.take(size).read_to_end(&mut bytes).map(|_| Content::new(bytes))
    };
    read().inspect_err(|error| fault::note(&path, error))
}

/// Writes nothing if `folder` has it whole, or if it can be linked from the `other` folder.
pub fn save(content: &Content, folder: &Path, other: Option<&Path>) -> io::Result<()> {
    let (digest, name) = (content.digest(), content.digest().to_string());
    let path = folder.join(&name);
    let lease = Lease::new(digest, folder);
    let _ = other.map(|other| fs::hard_link(other.join(&name), &path));
    write_unless_there(content, &path)?;
    content.relocate(move || lease.open());
    Ok(())
}

/// Whether `folder` has it whole. That copy then serves its readers too.
pub fn has_copy(content: &Content, folder: &Path) -> bool {
    let _listed = Lease::new(content.digest(), folder);
    is_at(content, &file_in(folder, content.digest()))
}

pub fn is_at(content: &Content, path: &Path) -> bool {
    File::open(path).and_then(Digest::of_reader).is_ok_and(|found| found == content.digest())
}

pub fn write_unless_there(content: &Content, path: &Path) -> io::Result<()> {
    if is_at(content, path) { Ok(()) } else { record::write_with(path, &mut |file| content.copy_to(file)) }
}

/// Removes all that is not `needed`, now or once nothing uses it.
pub fn sweep_unneeded(folder: &Path, needed: &BTreeSet<Digest>) {
    let in_use = std::cell::RefCell::new(in_use());
    sweep(folder, |name| {
        let Ok(digest) = name.parse() else { return false };
        if needed.contains(&digest) {
            return true;
        }
        let mut in_use = in_use.borrow_mut();
        let Some(copies) = in_use.get_mut(&digest) else { return false };
        copies.places.retain(|place| !place.is_in(folder) && file_in(&place.folder, digest).exists());
        let is_last = copies.places.is_empty();
        if is_last {
            copies.add(folder, true);
        }
        is_last
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_outlasts_its_state_while_it_is_in_use_and_then_goes_unless_it_is_needed_again() {
        for is_needed_again in [false, true] {
            let folder = tempfile::tempdir().unwrap();
            let (folder, held) = (folder.path(), Content::from("outlasting".to_owned()));
            save(&held, folder, None).unwrap();
            let stored = load(folder, held.digest(), |_| false).unwrap();
            sweep_unneeded(folder, &BTreeSet::new());
            assert_eq!(stored.load().unwrap(), held.bytes());
            if is_needed_again {
                save(&held, folder, None).unwrap();
            }
            drop(stored);
            assert_eq!(fs::read_dir(folder).unwrap().count(), usize::from(is_needed_again));
        }
    }
}
