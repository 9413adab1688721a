//! The last sign that the disk with a program's records is failing.
//!
//! Many records are written on a best effort, so without this note nobody would hear of it.

use std::{
    io,
    path::Path,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Instant,
};

#[derive(Clone, Debug)]
pub struct Fault {
    /// The file and the error.
    pub what: String,
    /// The disk refused a write, and has taken none since.
    pub is_read_only: bool,
    pub at: Instant,
}

fn lock() -> MutexGuard<'static, Option<Fault>> {
    static LAST: Mutex<Option<Fault>> = Mutex::new(None);
    LAST.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn last() -> Option<Fault> {
    lock().clone()
}

/// Keeps `error` if it is the disk's own.
pub fn note(path: &Path, error: &io::Error) {
    // ext4 has the last two for damaged structures and wrong checksums.
    if let Some(code @ (libc::EROFS | libc::EIO | libc::EUCLEAN | libc::EBADMSG)) = error.raw_os_error() {
        let what = format!("{}: {error}", path.display());
        *lock() = Some(Fault { what, is_read_only: code == libc::EROFS, at: Instant::now() });
    }
}

pub(crate) fn note_written() {
    lock().take_if(|fault| fault.is_read_only);
}
