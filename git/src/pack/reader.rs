//! The entries of one pack, and the objects that they stand for.

use std::{
    collections::HashMap,
    fs::File,
    io::{self, BufReader, Read},
    path::Path,
    sync::Arc,
};

use flate2::bufread::ZlibDecoder;
use git2::{ObjectType, Oid};
use trimtab_sys::section::Section;

use super::{
    delta,
    object::{Base, KINDS, Object, damaged, read_byte, read_size},
};

pub const OFFSET_DELTA: u8 = 6;
pub const ID_DELTA: u8 = 7;
/// Git makes no longer chain. The limit also ends one that is a circle.
const LONGEST_CHAIN: usize = 4096;
/// An entry's head is a size and a base, of at most 9 and 20 bytes.
const LONGEST_HEAD: u64 = 29;
const RECENT_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy)]
pub enum Form {
    Whole(ObjectType),
    /// A delta against the entry at this offset.
    AfterOffset(u64),
    AfterId(Oid),
}

pub struct Entry {
    pub form: Form,
    /// Of its data, once inflated.
    pub size: u64,
    pub data_offset: u64,
}

impl Entry {
    pub fn at(pack: &Arc<File>, offset: u64) -> io::Result<Self> {
        let mut bytes = Vec::new();
        Section::new(pack, offset..offset.saturating_add(LONGEST_HEAD)).read_to_end(&mut bytes)?;
        let head = &mut bytes.as_slice();
        let first = read_byte(head)?;
        let size = u64::from(first & 0xf) | if first < 0x80 { 0 } else { read_size(head)? << 4 };
        let form = match first >> 4 & 7 {
            kind @ 1..=4 => Form::Whole(KINDS[usize::from(kind - 1)]),
            OFFSET_DELTA => {
                let base = offset.checked_sub(read_distance(head)?).filter(|base| *base < offset);
                Form::AfterOffset(base.ok_or_else(|| damaged("a delta's base is not before it"))?)
            }
            ID_DELTA => {
                let mut id = [0; 20];
                head.read_exact(&mut id)?;
                Form::AfterId(Oid::from_bytes(&id).map_err(io::Error::other)?)
            }
            _ => return Err(damaged("an entry has an unknown type")),
        };
        Ok(Self { form, size, data_offset: offset + (bytes.len() - head.len()) as u64 })
    }

    pub fn data(&self, pack: &Arc<File>) -> ZlibDecoder<BufReader<Section>> {
        ZlibDecoder::new(BufReader::new(Section::new(pack, self.data_offset..u64::MAX)))
    }
}

fn read_distance(head: &mut impl Read) -> io::Result<u64> {
    let mut distance = 0u64;
    loop {
        let byte = read_byte(head)?;
        distance = distance.saturating_mul(128).saturating_add((byte & 0x7f).into());
        if byte < 0x80 {
            return Ok(distance);
        }
        distance = distance.saturating_add(1);
    }
}

/// Small bases by their offset in one pack. Deltas of one family lie together, so each is then applied about once.
#[derive(Default)]
pub struct Recent {
    bases: HashMap<u64, Base>,
    bytes: u64,
}

impl Recent {
    fn keep(&mut self, offset: u64, base: &Base) {
        // An empty object takes memory too.
        let bytes = base.size + 128;
        if bytes <= RECENT_BYTES / 2 {
            if self.bytes + bytes > RECENT_BYTES {
                *self = Self::default();
            }
            self.bytes += bytes;
            self.bases.insert(offset, base.clone());
        }
    }
}

/// The object at `offset`. The inner error is the id of a base that `find` does not know.
pub fn object_at(
    pack: &Arc<File>,
    mut offset: u64,
    find: &dyn Fn(Oid) -> io::Result<Option<u64>>,
    recent: &mut Recent,
    scratch: &Path,
) -> io::Result<Result<Object<'static>, Oid>> {
    let mut deltas = Vec::new();
    let mut object = loop {
        let entry = Entry::at(pack, offset)?;
        let base = match entry.form {
            Form::Whole(kind) => break Object::new(kind, entry.size, entry.data(pack))?,
            Form::AfterOffset(base) => base,
            Form::AfterId(id) => match find(id)? {
                Some(base) => base,
                None => return Ok(Err(id)),
            },
        };
        if let Some(base) = recent.bases.get(&base) {
            break delta::apply(base.clone(), entry.data(pack))?;
        }
        if deltas.len() >= LONGEST_CHAIN {
            return Err(damaged("a chain of deltas has no end"));
        }
        deltas.push((entry, base));
        offset = base;
    };
    for (entry, base_offset) in deltas.into_iter().rev() {
        let base = Base::of(object, scratch)?;
        recent.keep(base_offset, &base);
        object = delta::apply(base, entry.data(pack))?;
    }
    Ok(Ok(object))
}
