//! A new file that is written under a passing name. On a full disk it moves into a part of the reserve.

use std::{
    ffi::{OsStr, OsString},
    fs::{self, File},
    io::{self, Write},
    os::{
        fd::{AsFd, OwnedFd},
        unix::fs::{FileExt, MetadataExt, fchown},
    },
    path::PathBuf,
    sync::Arc,
};

use rustix::{
    fs::{AtFlags, CWD, Mode, OFlags, openat, renameat, unlinkat},
    io::Errno,
};

use crate::{
    attributes::Attributes,
    reserve::{self, is_full, with_room},
    section::Section,
};

/// It is removed when it is dropped, unless it has been renamed.
pub struct Draft {
    folder: OwnedFd,
    name: OsString,
    file: Arc<File>,
    size: u64,
    /// Where its part belongs in the reserve, and the file that it began as.
    borrowed: Option<(PathBuf, Arc<File>)>,
    is_placed: bool,
}

impl Draft {
    /// Readable by its owner alone. It takes the place of what an interruption has left under that name.
    pub fn create(folder: impl AsFd, name: impl AsRef<OsStr>) -> io::Result<Self> {
        let (folder, name) = (folder.as_fd().try_clone_to_owned()?, name.as_ref().to_owned());
        let _ = unlinkat(&folder, &name, AtFlags::empty());
        let flags = OFlags::RDWR | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let file = with_room(folder.as_fd(), || Ok(openat(&folder, &name, flags, Mode::RUSR | Mode::WUSR)?))?;
        Ok(Self { folder, name, file: Arc::new(file.into()), size: 0, borrowed: None, is_placed: false })
    }

    /// Goes on with what an earlier draft has left under that name.
    pub fn resume(folder: impl AsFd, name: impl AsRef<OsStr>) -> io::Result<Self> {
        let (folder, name) = (folder.as_fd().try_clone_to_owned()?, name.as_ref().to_owned());
        let flags = OFlags::RDWR | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let file = File::from(openat(&folder, &name, flags, Mode::empty())?);
        let size = file.metadata()?.len();
        Ok(Self { folder, name, file: Arc::new(file), size, borrowed: None, is_placed: false })
    }

    /// Holds what has been written so far. After the next write it may be another file.
    pub fn file(&self) -> &Arc<File> {
        &self.file
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    /// Takes back what was written after the first `size` bytes.
    pub fn rewind_to(&mut self, size: u64) {
        self.size = self.size.min(size);
    }

    /// Ends the writing. The file is then as if it had been created in its folder.
    pub fn finish(&mut self) -> io::Result<&File> {
        if let Some((_, first)) = self.borrowed.take() {
            let _ = fchown(&*self.file, None, Some(first.metadata()?.gid()));
            let _ = Attributes::of(&first).and_then(|inherited| inherited.put_on(&self.file));
        }
        if self.file.metadata()?.len() != self.size {
            self.file.set_len(self.size)?;
        }
        Ok(&self.file)
    }

    /// Gives it its name in the same folder. Syncing the file before and the folder after is left to the caller.
    pub fn place(mut self, name: impl AsRef<OsStr>) -> io::Result<()> {
        self.finish()?;
        with_room(self.folder.as_fd(), || {
            Ok(renameat(&self.folder, &self.name, &self.folder, name.as_ref())?)
        })?;
        self.is_placed = true;
        Ok(())
    }

    /// False if the reserve has nothing for a file of `size` bytes.
    fn make_room(&mut self, size: u64) -> io::Result<bool> {
        let reserve = reserve::lock();
        let Some(path) = reserve.file_for(self.folder.as_fd(), size) else { return Ok(false) };
        let part = File::options().read(true).write(true).open(&path)?;
        io::copy(&mut Section::new(&self.file, 0..self.size), &mut &part)?;
        let first = self.give_back().unwrap_or_else(|| self.file.clone());
        match renameat(CWD, &path, &self.folder, &self.name) {
            // The same disk through another mount. All that can be done is to free the blocks and be quick.
            Err(Errno::XDEV) => fs::remove_file(path)?,
            result => {
                result?;
                (self.file, self.borrowed) = (Arc::new(part), Some((path, first)));
            }
        }
        Ok(true)
    }

    /// Returns its part, so that a write that fails costs the reserve nothing. The reserve must be locked.
    fn give_back(&mut self) -> Option<Arc<File>> {
        let (path, first) = self.borrowed.take()?;
        let _ = renameat(&self.folder, &self.name, CWD, &path);
        // A user who owns the folder may have put a file of theirs under the draft's name.
        let inode = |found: io::Result<fs::Metadata>| found.ok().map(|found| found.ino());
        if inode(fs::symlink_metadata(&path)) != inode(self.file.metadata()) {
            let _ = fs::remove_file(path);
        }
        Some(first)
    }
}

impl Write for Draft {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = match self.file.write_at(bytes, self.size) {
            Err(error) if is_full(&error) && self.make_room(self.size + bytes.len() as u64)? => {
                self.file.write_at(bytes, self.size)
            }
            result => result,
        }?;
        self.size += count as u64;
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if !self.is_placed {
            let _reserve = reserve::lock();
            self.give_back();
            let _ = unlinkat(&self.folder, &self.name, AtFlags::empty());
        }
    }
}
