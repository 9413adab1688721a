//! inotify, on the directories above each managed path.

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::OsString,
    io,
    mem::MaybeUninit,
    os::{fd::OwnedFd, unix::ffi::OsStrExt},
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
};

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use tokio::{io::unix::AsyncFd, runtime::Handle};

use crate::host::task::Waker;

/// Not `MODIFY`, which a log beside a managed file would raise without end.
const EVENTS: WatchFlags = WatchFlags::CLOSE_WRITE
    .union(WatchFlags::ATTRIB)
    .union(WatchFlags::CREATE)
    .union(WatchFlags::DELETE)
    .union(WatchFlags::MOVE)
    .union(WatchFlags::ONLYDIR)
    .union(WatchFlags::EXCL_UNLINK);

/// The names in one directory that matter.
type Names = Arc<BTreeSet<OsString>>;
/// By watch.
type Watched = BTreeMap<i32, Names>;

pub struct Files {
    inotify: Arc<AsyncFd<OwnedFd>>,
    watched: Arc<Mutex<Watched>>,
    hint: Waker,
    /// Those of the last pass, and what they come to.
    paths: Vec<PathBuf>,
    wanted: Vec<(PathBuf, Names)>,
}

impl Files {
    pub fn new(runtime: &Handle, hint: Waker) -> io::Result<Self> {
        let _context = runtime.enter();
        let inotify =
            Arc::new(super::awaitable(inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?)?);
        let this = Self {
            inotify: inotify.clone(),
            watched: Arc::default(),
            hint: hint.clone(),
            paths: Vec::new(),
            wanted: Vec::new(),
        };
        let watched = this.watched.clone();
        runtime.spawn(async move {
            while let Ok(mut ready) = inotify.readable().await {
                ready.clear_ready();
                if drain(inotify.get_ref(), &watched.lock().unwrap_or_else(PoisonError::into_inner)) {
                    hint();
                }
            }
        });
        Ok(this)
    }

    pub fn follow(&mut self, paths: Vec<PathBuf>) {
        // As bytes, since comparing paths takes them apart.
        if !paths.iter().map(|path| path.as_os_str()).eq(self.paths.iter().map(|path| path.as_os_str())) {
            (self.wanted, self.paths) = (by_folder(&paths), paths);
        }
        let (mut before, mut now) =
            (self.watched.lock().unwrap_or_else(PoisonError::into_inner), Watched::new());
        for (folder, names) in &self.wanted {
            // One that is missing is heard of through the folder above it.
            if let Ok(watch) = inotify::add_watch(self.inotify.get_ref(), folder, EVENTS) {
                let same_folder = |known: &mut Names| Arc::make_mut(known).extend(names.iter().cloned());
                now.entry(watch).and_modify(same_folder).or_insert_with(|| names.clone());
            }
        }
        for watch in before.keys().filter(|watch| !now.contains_key(watch)) {
            let _ = inotify::remove_watch(self.inotify.get_ref(), *watch);
        }
        // It may have changed between the pass's look and now.
        let is_within = |names: &Names, known: &Names| Arc::ptr_eq(names, known) || names.is_subset(known);
        if now.iter().any(|(watch, names)| before.get(watch).is_none_or(|known| !is_within(names, known))) {
            (self.hint)();
        }
        *before = now;
    }
}

fn by_folder(paths: &[PathBuf]) -> Vec<(PathBuf, Names)> {
    let mut wanted = BTreeMap::<&Path, BTreeSet<OsString>>::new();
    let all = paths.iter().flat_map(|path| path.ancestors());
    for (folder, name) in all.filter_map(|path| path.parent().zip(path.file_name())) {
        wanted.entry(folder).or_default().insert(name.into());
    }
    wanted.into_iter().map(|(folder, names)| (folder.into(), names.into())).collect()
}

/// Reads every event that is waiting, and returns whether one matters.
fn drain(inotify: &OwnedFd, watched: &Watched) -> bool {
    let mut buffer = [MaybeUninit::uninit(); 4096];
    let (mut reader, mut matters) = (inotify::Reader::new(inotify, &mut buffer), false);
    while let Ok(event) = reader.next() {
        let name = event.file_name().map(|name| std::ffi::OsStr::from_bytes(name.to_bytes()));
        matters |= event.events().intersects(ReadFlags::QUEUE_OVERFLOW | ReadFlags::UNMOUNT)
            || watched.get(&event.wd()).zip(name).is_some_and(|(names, name)| names.contains(name));
    }
    matters
}
