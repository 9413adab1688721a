//! A pack's index, version 2: where the object with a given id starts.

use std::{cmp::Ordering, fs::File, io, os::unix::fs::FileExt, path::Path};

use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use git2::Oid;

use super::object::damaged;

const HEADER: &[u8; 8] = b"\xfftOc\0\0\0\x02";
/// Where the ids start, after the header and a running count for each first byte.
const IDS: u64 = 8 + 256 * 4;
/// An offset with this bit is the number of a wider one.
const WIDE: u32 = 1 << 31;

pub struct Index(File);

pub struct Row {
    pub id: Oid,
    pub crc: u32,
    pub offset: u64,
}

impl Index {
    pub fn open(path: &Path) -> io::Result<Self> {
        let index = Self(File::open(path)?);
        if index.read(0)? == *HEADER { Ok(index) } else { Err(damaged("an index has an unknown version")) }
    }

    fn read<const N: usize>(&self, offset: u64) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        self.0.read_exact_at(&mut bytes, offset).map(|()| bytes)
    }

    pub fn ids(&self) -> io::Result<Vec<Oid>> {
        let count = u64::from(u32::from_be_bytes(self.read(IDS - 4)?));
        (0..count)
            .map(|row| Oid::from_bytes(&self.read::<20>(IDS + row * 20)?).map_err(io::Error::other))
            .collect()
    }

    pub fn find(&self, id: Oid) -> io::Result<Option<u64>> {
        let count = u64::from(u32::from_be_bytes(self.read(IDS - 4)?));
        let (mut low, mut high) = (0, count);
        while low < high {
            let row = low.midpoint(high);
            match self.read::<20>(IDS + row * 20)?.as_slice().cmp(id.as_bytes()) {
                Ordering::Less => low = row + 1,
                Ordering::Greater => high = row,
                Ordering::Equal => {
                    return Ok(Some(match u32::from_be_bytes(self.read(IDS + count * 24 + row * 4)?) {
                        offset @ ..WIDE => offset.into(),
                        wide => u64::from_be_bytes(self.read(IDS + count * 28 + u64::from(wide - WIDE) * 8)?),
                    }));
                }
            }
        }
        Ok(None)
    }
}

pub fn encode(mut rows: Vec<Row>, pack_checksum: &[u8]) -> io::Result<Vec<u8>> {
    rows.sort_unstable_by_key(|row| row.id);
    let mut bytes = HEADER.to_vec();
    for first in 0..=u8::MAX {
        bytes.extend((rows.partition_point(|row| row.id.as_bytes()[0] <= first) as u32).to_be_bytes());
    }
    bytes.extend(rows.iter().flat_map(|row| row.id.as_bytes()));
    bytes.extend(rows.iter().flat_map(|row| row.crc.to_be_bytes()));
    for row in &rows {
        let offset = u32::try_from(row.offset).ok().filter(|offset| *offset < WIDE);
        bytes.extend(offset.ok_or_else(|| damaged("it is over 2 GiB"))?.to_be_bytes());
    }
    bytes.extend(pack_checksum);
    bytes.extend(digest(&SHA1_FOR_LEGACY_USE_ONLY, &bytes).as_ref());
    Ok(bytes)
}
