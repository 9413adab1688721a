//! An object's id, from a stream.
//!
//! libgit2's SHA-1 detects forged collisions, and gives such an object another id. It hashes a stream only while
//! it writes that to a database, so it gets a database that keeps nothing.

use std::{
    ffi::{c_char, c_int},
    io::{self, Read, Write},
};

use git2::{Binding, Odb, OdbWriter, Oid};
use libgit2_sys::{self as raw, git_odb_backend, git_odb_stream};

use super::object::Object;

pub struct Hasher(Odb<'static>);

/// Passes an object on, and hashes it on the way.
pub struct Hashing<'a> {
    object: Object<'a>,
    writer: OdbWriter<'a>,
}

impl Hasher {
    #[allow(unsafe_code)]
    pub fn new() -> io::Result<Self> {
        let odb = Odb::new().map_err(io::Error::other)?;
        // SAFETY: a backend is integers and optional pointers, for which zero is valid. Once it is added, the
        // database owns it, and ends it through `free_backend`.
        unsafe {
            let backend = Box::into_raw(Box::new(git_odb_backend {
                version: raw::GIT_ODB_BACKEND_VERSION,
                writestream: Some(open_stream),
                free: Some(free_backend),
                ..std::mem::zeroed()
            }));
            if raw::git_odb_add_backend(odb.raw(), backend, 1) < 0 {
                free_backend(backend);
                return Err(io::ErrorKind::OutOfMemory.into());
            }
        }
        Ok(Self(odb))
    }

    pub fn watch<'a>(&'a self, object: Object<'a>) -> io::Result<Hashing<'a>> {
        let writer = self.0.writer(object.size as usize, object.kind).map_err(io::Error::other)?;
        Ok(Hashing { object, writer })
    }
}

impl Hashing<'_> {
    /// Reads what is left.
    pub fn id(mut self) -> io::Result<Oid> {
        io::copy(&mut self, &mut io::sink())?;
        self.writer.finalize().map_err(io::Error::other)
    }
}

impl Read for Hashing<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.object.read(buffer)?;
        self.writer.write_all(&buffer[..count]).map(|()| count)
    }
}

#[allow(unsafe_code)]
extern "C" fn open_stream(
    out: *mut *mut git_odb_stream,
    backend: *mut git_odb_backend,
    _: raw::git_object_size_t,
    _: raw::git_object_t,
) -> c_int {
    // SAFETY: libgit2 passes a place for one pointer. A stream is integers and optional pointers, for which zero is valid.
    unsafe {
        *out = Box::into_raw(Box::new(git_odb_stream {
            backend,
            write: Some(discard),
            finalize_write: Some(keep_nothing),
            free: Some(free_stream),
            ..std::mem::zeroed()
        }));
    }
    0
}

extern "C" fn discard(_: *mut git_odb_stream, _: *const c_char, _: usize) -> c_int {
    0
}

extern "C" fn keep_nothing(_: *mut git_odb_stream, _: *const raw::git_oid) -> c_int {
    0
}

#[allow(unsafe_code)]
extern "C" fn free_stream(stream: *mut git_odb_stream) {
    // SAFETY: it is the box from `open_stream`, and libgit2 frees a stream once.
    drop(unsafe { Box::from_raw(stream) });
}

#[allow(unsafe_code)]
extern "C" fn free_backend(backend: *mut git_odb_backend) {
    // SAFETY: it is the box from `Hasher::new`, and libgit2 frees a backend once.
    drop(unsafe { Box::from_raw(backend) });
}
