//! The file system below `root`, reached through directory handles.
//!
//! A path is walked one name at a time and links are followed as under chroot, so nothing outside
//! `root` can be reached, and a directory that is swapped for a link in mid-write is not followed.

use std::{
    ffi::{OsStr, OsString},
    io,
    os::{fd::OwnedFd, unix::ffi::OsStrExt},
    path::{Path, PathBuf},
};

use rustix::{
    fs::{self as sys, FileType, Mode, OFlags, ResolveFlags},
    io::Errno,
    process::geteuid,
};

use super::entry::{Entry, HANDLE, Node};

const LINK_HOPS: usize = 40;

#[derive(Clone, Debug)]
pub struct Root(PathBuf);

/// How far a path could be followed.
struct Walk {
    above: Vec<OsString>,
    entry: Entry,
    /// The names that were not reached, last first.
    beyond: Vec<OsString>,
}

impl Root {
    pub fn new(path: &Path) -> Self {
        Self(path.into())
    }

    /// `None` for `/`.
    pub fn prefix(&self) -> Option<&Path> {
        Some(self.0.as_path()).filter(|path| *path != Path::new("/"))
    }

    /// Where another program finds a managed path.
    pub fn outside(&self, path: &str) -> PathBuf {
        let mut outside = PathBuf::with_capacity(self.0.as_os_str().len() + path.len() + 1);
        outside.extend([&self.0, Path::new(path.trim_start_matches('/'))]);
        outside
    }

    pub fn create(&self) -> io::Result<()> {
        std::fs::create_dir_all(&self.0)
    }

    /// A link at the end of `path` is seen as a link.
    pub fn observe(&self, path: &str) -> io::Result<Node> {
        self.find(path)?.map_or(Ok(Node::Absent), |entry| entry.observe())
    }

    pub fn entry(&self, path: &str) -> io::Result<Entry> {
        self.find(path)?.ok_or_else(|| io::Error::other("something above it is not a directory"))
    }

    /// Opens the regular file that `path` is, or leads to.
    pub fn open(&self, path: &str) -> io::Result<std::fs::File> {
        let entry = self.find(&self.locate(path, true)?)?.ok_or(io::ErrorKind::NotFound)?;
        match entry.stat()?.map(|stat| FileType::from_raw_mode(stat.st_mode)) {
            Some(FileType::RegularFile) => entry.reader(),
            Some(_) => Err(io::Error::other("it is no regular file")),
            None => Err(io::ErrorKind::NotFound.into()),
        }
    }

    /// `path` with every link on the way followed, and with `follow` one at its end too. It need not exist.
    pub fn locate(&self, path: &str, follow: bool) -> io::Result<String> {
        let Some(walk) = self.walk(path, follow)? else { return Ok(path.into()) };
        let names = walk
            .above
            .iter()
            .chain([&walk.entry.name])
            .chain(walk.beyond.iter().rev())
            .filter(|name| *name != ".");
        let names = names.map(|name| name.to_str().filter(|name| *name != "..")).collect::<Option<Vec<_>>>();
        names
            .map(|names| format!("/{}", names.join("/")))
            .ok_or_else(|| io::Error::other("a link on the way leads nowhere that can be named"))
    }

    /// `None` if a directory on the way is missing.
    pub(super) fn find(&self, path: &str) -> io::Result<Option<Entry>> {
        Ok(self.walk(path, false)?.filter(|walk| walk.beyond.is_empty()).map(|walk| walk.entry))
    }

    /// Most paths have no link above them, which the kernel can confirm in one step.
    fn leap(&self, path: &str) -> Option<Walk> {
        let (above, name) = path.strip_prefix('/')?.rsplit_once('/')?;
        if above.split('/').chain([name]).any(|name| matches!(name, "" | "." | "..")) {
            return None;
        }
        let folder = sys::openat2(
            sys::CWD,
            self.0.join(above),
            HANDLE | OFlags::DIRECTORY,
            Mode::empty(),
            ResolveFlags::NO_SYMLINKS,
        );
        let above = above.split('/').map(OsString::from).collect();
        Some(Walk { above, entry: Entry { folder: folder.ok()?, name: name.into() }, beyond: Vec::new() })
    }

    /// `None` if `root` itself is missing.
    fn walk(&self, path: &str, follow: bool) -> io::Result<Option<Walk>> {
        if let Some(walk) = (!follow).then(|| self.leap(path)).flatten() {
            return Ok(Some(walk));
        }
        let top = match sys::open(&self.0, OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())
        {
            Err(Errno::NOENT) => return Ok(None),
            result => result?,
        };

        let names = |path: &[u8]| {
            let parts = path.split(|&byte| byte == b'/').filter(|part| !matches!(*part, b"" | b"."));
            parts.rev().map(|part| OsStr::from_bytes(part).to_owned()).collect::<Vec<_>>()
        };
        let (mut pending, mut trail) = (names(path.as_bytes()), Vec::<(OwnedFd, OsString)>::new());
        let (mut hops, mut strangers) = (0, Vec::new());
        let name = loop {
            let Some(name) = pending.pop() else { break ".".into() };
            if name == ".." {
                trail.pop();
                continue;
            }
            if pending.is_empty() && !follow {
                break name;
            }
            let folder = trail.last().map_or(&top, |(folder, _)| folder);
            let handle = match sys::openat(folder, &name, HANDLE, Mode::empty()) {
                Err(Errno::NOENT) => break name,
                result => result?,
            };
            let stat = sys::fstat(&handle)?;
            match FileType::from_raw_mode(stat.st_mode) {
                FileType::Symlink if hops == LINK_HOPS => return Err(Errno::LOOP.into()),
                FileType::Symlink => {
                    hops += 1;
                    strangers.extend(Some(stat.st_uid).filter(|&uid| uid != 0 && uid != geteuid().as_raw()));
                    let target = sys::readlinkat(&handle, "", Vec::new())?;
                    if target.as_bytes().starts_with(b"/") {
                        trail.clear();
                    }
                    pending.extend(names(target.as_bytes()));
                }
                FileType::Directory if !pending.is_empty() => trail.push((handle, name)),
                _ => break name,
            }
        };
        let (mut folders, above): (Vec<_>, _) = trail.into_iter().unzip();
        let entry = Entry { folder: folders.pop().unwrap_or(top), name };
        if !strangers.is_empty() {
            // Otherwise a user could point a link in their home at /etc, and have root write there.
            let reached = entry
                .stat()?
                .filter(|_| follow && pending.is_empty())
                .map_or_else(|| sys::fstat(&entry.folder), Ok)?;
            if strangers.iter().any(|&uid| uid != reached.st_uid) {
                return Err(io::Error::other(
                    "a user's link on the way leads to a directory that is not theirs",
                ));
            }
        }
        Ok(Some(Walk { above, entry, beyond: pending }))
    }
}
