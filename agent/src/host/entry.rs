//! One name in a directory: seeing what it is, and changing it atomically and durably.

use std::{
    ffi::{OsStr, OsString},
    fs::File,
    io::{self, Read},
    os::{
        fd::{AsFd, AsRawFd, OwnedFd},
        unix::ffi::OsStrExt,
    },
    sync::Arc,
};

use rustix::{
    fs::{self as sys, AtFlags, FileType, Gid, Mode, OFlags, Stat, Uid},
    io::Errno,
};
use serde::{Deserialize, Serialize};
use trimtab_fleet::{Digest, limits, tree::Content};
use trimtab_sys::{
    attributes::{Attributes, is_immutable},
    draft::Draft,
    reserve::with_room,
    section::Section,
};

use super::fault_point;

pub(super) const HANDLE: OFlags = OFlags::PATH.union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);

/// A name in a directory that exists. The name itself may not.
pub struct Entry {
    pub(super) folder: OwnedFd,
    pub(super) name: OsString,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Meta {
    pub mode: u32,
    pub uid: u32,
    pub gid: u32,
}

impl Meta {
    fn of(stat: &Stat) -> Self {
        Self { mode: stat.st_mode & 0o7777, uid: stat.st_uid, gid: stat.st_gid }
    }
}

/// All that a path has beside its content.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Extras {
    pub meta: Meta,
    attributes: Attributes,
}

/// The set-user-ID and set-group-ID bits.
pub const SET_ID: u32 = 0o6000;

/// What to create a file or directory with. An unset owner is the agent's own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NewMeta {
    pub mode: u32,
    pub uid: Option<u32>,
    pub gid: Option<u32>,
}

/// What is at a path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Node {
    Absent,
    File {
        body: Body,
        size: u64,
        meta: Meta,
    },
    Dir {
        empty: bool,
        meta: Meta,
    },
    Link {
        target: String,
    },
    /// A device, socket or pipe.
    Special,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Body {
    Hashed(Digest),
    /// Larger than anything that a commit can hold.
    Huge,
    /// Its mode keeps an agent without root out.
    Forbidden,
}

impl Node {
    pub(super) fn file(stat: &Stat, body: Body) -> Self {
        Self::File { body, size: length(stat), meta: Meta::of(stat) }
    }
}

fn length(stat: &Stat) -> u64 {
    u64::try_from(stat.st_size).unwrap_or(0)
}

pub(super) fn hash(file: &File) -> io::Result<Digest> {
    Digest::of_reader(file.take(limits::FILE_BYTES + 1))
}

impl Entry {
    pub(super) fn stat(&self) -> io::Result<Option<Stat>> {
        match sys::statat(&self.folder, &self.name, AtFlags::SYMLINK_NOFOLLOW) {
            Err(Errno::NOENT) => Ok(None),
            result => Ok(Some(result?)),
        }
    }

    fn open(&self, name: impl AsRef<OsStr>, flags: OFlags, mode: u32) -> io::Result<File> {
        let flags = flags | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        Ok(sys::openat(&self.folder, name.as_ref(), flags, Mode::from_raw_mode(mode))?.into())
    }

    /// Reads without touching the access time, which would be a write to flash.
    pub(super) fn reader(&self) -> io::Result<File> {
        self.open(&self.name, OFlags::RDONLY | OFlags::NOATIME, 0)
            .or_else(|_| self.open(&self.name, OFlags::RDONLY, 0))
    }

    pub fn observe(&self) -> io::Result<Node> {
        self.observe_with(hash)
    }

    pub(super) fn observe_with(&self, hash: impl FnOnce(&File) -> io::Result<Digest>) -> io::Result<Node> {
        let Some(stat) = self.stat()? else { return Ok(Node::Absent) };
        Ok(match FileType::from_raw_mode(stat.st_mode) {
            FileType::RegularFile if length(&stat) > limits::FILE_BYTES => Node::file(&stat, Body::Huge),
            FileType::RegularFile => match self.reader() {
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                    Node::file(&stat, Body::Forbidden)
                }
                file => Node::file(&stat, Body::Hashed(hash(&file?)?)),
            },
            FileType::Directory => {
                let is_dots = |entry: rustix::io::Result<sys::DirEntry>| {
                    entry.is_ok_and(|entry| matches!(entry.file_name().to_bytes(), b"." | b".."))
                };
                let empty = self
                    .reader()
                    .ok()
                    .and_then(|folder| sys::Dir::new(folder).ok())
                    .is_some_and(|mut entries| entries.all(is_dots));
                Node::Dir { empty, meta: Meta::of(&stat) }
            }
            FileType::Symlink => Node::Link {
                target: sys::readlinkat(&self.folder, &self.name, Vec::new())?.to_string_lossy().into(),
            },
            _ => Node::Special,
        })
    }

    pub fn read(&self) -> io::Result<Vec<u8>> {
        self.content()?.load().map(Vec::from)
    }

    pub fn content(&self) -> io::Result<Content> {
        let content = content_of(self.reader()?)?;
        if content.size() > limits::FILE_BYTES {
            return Err(io::Error::other(format!(
                "it is over {} MiB, too large to keep a copy of",
                limits::FILE_BYTES >> 20
            )));
        }
        Ok(content)
    }

    /// The same for every attempt, so that interruptions leave one file at most. It is hidden and
    /// ends in `~`, which `conf.d` readers pass over.
    fn draft_name(&self) -> String {
        format!(".trimtab-{}~", Digest::of(self.name.as_bytes()).short())
    }

    pub fn discard_draft(&self) {
        let draft = self.draft_name();
        let _ = sys::unlinkat(&self.folder, &draft, AtFlags::empty())
            .or_else(|_| sys::unlinkat(&self.folder, &draft, AtFlags::REMOVEDIR));
    }

    /// Has `make` build the new thing under another name, then puts it in place in one step.
    fn replace(&self, make: impl Fn(&str) -> io::Result<()>) -> io::Result<()> {
        let draft = self.draft_name();
        self.discard_draft();
        let place = || {
            let placed = make(&draft)
                .and_then(|()| fault_point())
                .and_then(|()| Ok(sys::renameat(&self.folder, &draft, &self.folder, &self.name)?));
            placed.inspect_err(|_| self.discard_draft())
        };
        with_room(self.folder.as_fd(), place).and_then(|()| self.sync_folder())
    }

    fn sync_folder(&self) -> io::Result<()> {
        fault_point()?;
        tolerating(
            &[Errno::INVAL, Errno::NOSYS],
            sys::fsync(self.open(".", OFlags::RDONLY | OFlags::DIRECTORY, 0)?),
        )
    }

    pub fn write(&self, content: &Content, meta: NewMeta) -> io::Result<()> {
        self.discard_draft();
        let mut draft = Draft::create(&self.folder, self.draft_name())?;
        content.copy_to(&mut draft)?;
        let file = draft.finish()?;
        let old = self.reader().ok().filter(|old| old.metadata().is_ok_and(|old| old.is_file()));
        dress(file, meta, old.as_ref().map(Attributes::of).transpose()?.as_ref())?;
        file.sync_all()?;
        fault_point().and_then(|()| draft.place(&self.name)).and_then(|()| self.sync_folder())
    }

    /// `None` if it is absent, special or unreadable.
    pub fn extras(&self) -> io::Result<Option<Extras>> {
        let Some(stat) = self.stat()? else { return Ok(None) };
        let attributes = match FileType::from_raw_mode(stat.st_mode) {
            FileType::Symlink => Attributes::default(),
            FileType::RegularFile | FileType::Directory => match self.reader() {
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => return Ok(None),
                file => Attributes::of(&file?)?,
            },
            _ => return Ok(None),
        };
        Ok(Some(Extras { meta: Meta::of(&stat), attributes }))
    }

    pub fn set_extras(&self, Extras { meta, attributes }: &Extras) -> io::Result<()> {
        match self.observe()? {
            Node::Link { .. } => self.set_owner(Some(meta.uid), Some(meta.gid)),
            _ => {
                let (file, with) = (self.reader()?, |mode| NewMeta { mode, uid: None, gid: None });
                // Without root, setting an attribute takes the right to write.
                dress(&file, with(meta.mode | 0o200), None)?;
                dress(&file, with(meta.mode), Some(attributes))
            }
        }
    }

    /// Whether it is a file that has further names.
    pub fn is_hard_linked(&self) -> io::Result<bool> {
        Ok(self
            .stat()?
            .is_some_and(|stat| stat.st_nlink > 1 && FileType::from_raw_mode(stat.st_mode).is_file()))
    }

    /// Whether it, or its directory, is.
    pub fn is_immutable(&self) -> bool {
        let own = self.stat().ok().flatten().map(|stat| FileType::from_raw_mode(stat.st_mode));
        let own = own.filter(|kind| kind.is_file() || kind.is_dir()).and_then(|_| self.reader().ok());
        own.iter().chain(&self.open(".", OFlags::RDONLY | OFlags::DIRECTORY, 0)).any(is_immutable)
    }

    pub fn make_dir(&self, meta: NewMeta) -> io::Result<()> {
        self.replace(|draft| {
            sys::mkdirat(&self.folder, draft, Mode::from_raw_mode(0o700))?;
            let folder = self.open(draft, OFlags::RDONLY | OFlags::DIRECTORY, 0)?;
            dress(&folder, meta, None)?;
            tolerating(&[Errno::INVAL, Errno::NOSYS], sys::fsync(folder))
        })
    }

    pub fn make_link(&self, target: &str) -> io::Result<()> {
        self.replace(|draft| Ok(sys::symlinkat(target, &self.folder, draft)?))
    }

    /// A directory goes only if it is empty.
    pub fn remove(&self) -> io::Result<()> {
        let Some(stat) = self.stat()? else { return Ok(()) };
        let is_dir = FileType::from_raw_mode(stat.st_mode) == FileType::Directory;
        sys::unlinkat(&self.folder, &self.name, if is_dir { AtFlags::REMOVEDIR } else { AtFlags::empty() })?;
        self.sync_folder()
    }

    pub fn set_mode(&self, mode: u32) -> io::Result<()> {
        // Its other names are not declared.
        if let Some(Meta { uid, gid, .. }) =
            self.is_hard_linked()?.then(|| self.extras()).transpose()?.flatten().map(|own| own.meta)
        {
            return self.write(&self.content()?, NewMeta { mode, uid: Some(uid), gid: Some(gid) });
        }
        // chmod by name would follow a link that has just taken the file's place.
        let handle = sys::openat(&self.folder, &self.name, HANDLE, Mode::empty())?;
        tolerating(
            NOT_KEPT,
            sys::chmod(format!("/proc/self/fd/{}", handle.as_raw_fd()), Mode::from_raw_mode(mode)),
        )
    }

    /// `chown` would take a file's set-ID bits and capabilities, and change its other names too. Such a file is
    /// written anew.
    pub fn change_owner(&self, NewMeta { mode, uid, gid }: NewMeta) -> io::Result<()> {
        let is_file = self.stat()?.is_some_and(|stat| FileType::from_raw_mode(stat.st_mode).is_file());
        match self.extras()?.filter(|_| is_file) {
            Some(Extras { meta, attributes })
                if meta.mode & SET_ID != 0 || attributes.has_capabilities() || self.is_hard_linked()? =>
            {
                self.write(
                    &self.content()?,
                    NewMeta { mode, uid: uid.or(Some(meta.uid)), gid: gid.or(Some(meta.gid)) },
                )
            }
            _ => self.set_owner(uid, gid),
        }
    }

    fn set_owner(&self, uid: Option<u32>, gid: Option<u32>) -> io::Result<()> {
        tolerating(
            NOT_KEPT,
            sys::chownat(
                &self.folder,
                &self.name,
                uid.map(Uid::from_raw),
                gid.map(Gid::from_raw),
                AtFlags::SYMLINK_NOFOLLOW,
            ),
        )
    }
}

/// What `file` holds now, up to one byte past the limit for a file. A large one stays on the disk, and open.
pub fn content_of(file: File) -> io::Result<Content> {
    if file.metadata()?.len() <= 1 << 20 {
        let mut bytes = Vec::new();
        return file.take(limits::FILE_BYTES + 1).read_to_end(&mut bytes).map(|_| Content::new(bytes));
    }
    let file = Arc::new(file);
    let open = move || Section::new(&file, 0..limits::FILE_BYTES + 1);
    Content::stored(&mut open(), move || Ok(Box::new(open())))
}

/// How FAT and its like answer a change of mode or owner, when they do not just ignore it, and a user
/// namespace an owner that it does not have. The next observation finds the gap still open, and says so.
const NOT_KEPT: &[Errno] = &[Errno::PERM, Errno::NOTSUP, Errno::NOSYS, Errno::INVAL];

fn tolerating(errors: &[Errno], result: rustix::io::Result<()>) -> io::Result<()> {
    result.or_else(|error| if errors.contains(&error) { Ok(()) } else { Err(error.into()) })
}

/// The owner comes first: changing it clears the set-user-ID bit.
fn dress(
    file: &File,
    NewMeta { mode, uid, gid }: NewMeta,
    attributes: Option<&Attributes>,
) -> io::Result<()> {
    tolerating(NOT_KEPT, sys::fchown(file, uid.map(Uid::from_raw), gid.map(Gid::from_raw)))?;
    attributes.map(|attributes| attributes.put_on(file)).transpose()?;
    tolerating(NOT_KEPT, sys::fchmod(file, Mode::from_raw_mode(mode)))
}
