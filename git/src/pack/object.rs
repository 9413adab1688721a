//! One Git object as a stream, and set down for a delta to copy from.

use std::{
    fs::File,
    io::{self, Read},
    os::unix::fs::FileExt,
    path::Path,
    rc::Rc,
};

use git2::ObjectType;
use trimtab_fleet::limits::FILE_BYTES;

/// A larger base goes into a file that has no name.
const IN_MEMORY: u64 = 512 << 10;
/// In the order of their numbers in a pack, from 1.
pub const KINDS: [ObjectType; 4] = [ObjectType::Commit, ObjectType::Tree, ObjectType::Blob, ObjectType::Tag];

pub fn damaged(what: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, what)
}

pub fn read_byte(reader: &mut impl Read) -> io::Result<u8> {
    let mut byte = [0];
    reader.read_exact(&mut byte).map(|()| byte[0])
}

/// A size that is written seven bits at a time, the lowest first.
pub fn read_size(reader: &mut impl Read) -> io::Result<u64> {
    let mut size = 0;
    for shift in (0..56).step_by(7) {
        let byte = read_byte(reader)?;
        size |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(size);
        }
    }
    Err(damaged("a size has no end"))
}

/// Reading it gives exactly `size` bytes, or fails.
pub struct Object<'a> {
    pub kind: ObjectType,
    pub size: u64,
    left: u64,
    data: Box<dyn Read + 'a>,
}

impl<'a> Object<'a> {
    pub fn new(kind: ObjectType, size: u64, data: impl Read + 'a) -> io::Result<Self> {
        if size > FILE_BYTES {
            return Err(damaged("an object is over the limit for one file"));
        }
        Ok(Self { kind, size, left: size, data: Box::new(data) })
    }
}

impl Read for Object<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.data.read(buffer)?;
        let is_cut_off = count == 0 && self.left > 0 && !buffer.is_empty();
        let left = self.left.checked_sub(count as u64).filter(|_| !is_cut_off);
        self.left = left.ok_or_else(|| damaged("an object does not have the size that it states"))?;
        Ok(count)
    }
}

#[derive(Clone)]
pub struct Base {
    pub kind: ObjectType,
    pub size: u64,
    bytes: Rc<Bytes>,
}

enum Bytes {
    Memory(Vec<u8>),
    Disk(File),
}

impl Base {
    pub fn of(mut object: Object, scratch: &Path) -> io::Result<Self> {
        let (kind, size) = (object.kind, object.size);
        // On a full disk memory has to do, or no commit could be read that still has this file.
        let has_room = |disk: rustix::fs::StatVfs| disk.f_bavail.saturating_mul(disk.f_frsize) / 2 > size;
        let on_disk = size > IN_MEMORY && rustix::fs::statvfs(scratch).is_ok_and(has_room);
        let bytes = match on_disk.then(|| tempfile::tempfile_in(scratch)) {
            Some(Ok(mut file)) => io::copy(&mut object, &mut file).map(|_| Bytes::Disk(file))?,
            None | Some(Err(_)) => {
                let mut bytes = Vec::new();
                bytes.try_reserve_exact(size as usize)?;
                object.read_to_end(&mut bytes).map(|_| Bytes::Memory(bytes))?
            }
        };
        Ok(Self { kind, size, bytes: Rc::new(bytes) })
    }

    pub fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        if offset + buffer.len() as u64 > self.size {
            return Err(damaged("a delta copies from beyond its base"));
        }
        match &*self.bytes {
            Bytes::Memory(bytes) => (&bytes[offset as usize..]).read_exact(buffer),
            Bytes::Disk(file) => file.read_exact_at(buffer, offset),
        }
    }
}
