//! A tar stream in the v7, ustar, GNU or pax format.
//!
//! The `tar` crate reads only the fields of a header here. Its own walk gives a sparse file of the pax format a wrong
//! name and wrong bytes, and misreads a pax record with a line break in it.

use std::io::{self, Read};

use tar::{GnuExtSparseHeader, Header};

use super::{
    guard::{Guard, refused, text},
    member::{Member, refusal},
    sparse::{MOST_PARTS, Part, Sparse},
};

const BLOCK: u64 = 512;
/// Of a long name, or of the pax records of one entry.
const LARGEST_EXTENSION: u64 = 4 << 20;

/// What the entries before one say about it, as pax records.
#[derive(Default)]
struct Records(Vec<(String, Vec<u8>)>);

/// By its checksum, since the oldest headers have no magic word.
pub fn is_header(block: &[u8; 512]) -> bool {
    let bytes =
        block.iter().enumerate().map(|(at, &byte)| if (148..156).contains(&at) { b' ' } else { byte });
    Header::from_byte_slice(block).cksum().is_ok_and(|stated| stated == bytes.map(u32::from).sum::<u32>())
}

fn damaged() -> io::Error {
    refusal("it is a tarball that is damaged or cut short: pack it again")
}

pub fn read(stream: &mut dyn Read, mut guard: Guard) -> io::Result<()> {
    let mut records = Records::default();
    while let Some(header) = next_header(stream)? {
        let kind = header.entry_type().as_byte();
        let size = match kind {
            b'x' | b'g' | b'L' | b'K' => header.entry_size()?,
            // A label has no size at all, and no data follows a link or a folder.
            b'V' | b'1' | b'2' | b'5' => 0,
            _ => records.number("size")?.map_or_else(|| header.entry_size(), Ok)?,
        };
        let holes = (kind == b'S').then(|| gnu_map(&header, stream)).transpose()?;
        let mut data = stream.take(size);
        match kind {
            b'x' | b'L' | b'K'
                if records.0.iter().map(|(_, value)| value.len() as u64 + 1).sum::<u64>()
                    > LARGEST_EXTENSION =>
            {
                return Err(damaged());
            }
            b'x' => records.read(&extension(&mut data)?)?,
            b'L' | b'K' => {
                let name = extension(&mut data)?.split(|byte| *byte == 0).next().unwrap_or_default().into();
                records.0.push((if kind == b'L' { "path" } else { "linkpath" }.into(), name));
            }
            b'g' => {}
            b'V' => records.0.clear(),
            _ => admit(&mut guard, &header, &std::mem::take(&mut records), holes, &mut data)?,
        }
        io::copy(&mut data, &mut io::sink())?;
        if data.limit() > 0 {
            return Err(damaged());
        }
        io::copy(&mut stream.take((BLOCK - size % BLOCK) % BLOCK), &mut io::sink())?;
    }
    guard.finish()
}

/// `None` at the end.
fn next_header(stream: &mut dyn Read) -> io::Result<Option<Header>> {
    let mut block = Vec::new();
    stream.take(BLOCK).read_to_end(&mut block)?;
    match block.first_chunk() {
        _ if block.iter().all(|byte| *byte == 0) => Ok(None),
        Some(block) if is_header(block) => Ok(Some(Header::from_byte_slice(block).clone())),
        _ => Err(damaged()),
    }
}

fn extension(data: &mut io::Take<impl Read>) -> io::Result<Vec<u8>> {
    if data.limit() > LARGEST_EXTENSION {
        return Err(refusal(format!("it has an entry whose header is over {} MiB", LARGEST_EXTENSION >> 20)));
    }
    let mut bytes = Vec::new();
    data.read_to_end(&mut bytes).map(|_| bytes)
}

/// The parts of a file with holes, and its whole size.
type Holes = (Vec<Part>, u64);

fn admit(
    guard: &mut Guard,
    header: &Header,
    records: &Records,
    holes: Option<Holes>,
    data: &mut dyn Read,
) -> io::Result<()> {
    let (own_path, own_target) = (header.path_bytes(), header.link_name_bytes().unwrap_or_default());
    let path = records.get("GNU.sparse.name").or(records.get("path")).unwrap_or(&own_path);
    let target = records.get("linkpath").unwrap_or(&own_target);
    match header.entry_type().as_byte() {
        b'5' | b'D' => guard.admit(path, Member::Dir),
        b'0' if path.ends_with(b"/") => guard.admit(path, Member::Dir),
        b'0' | b'7' | b'S' => {
            let executable = header.mode()? & 0o111 != 0;
            match holes.map_or_else(|| records.holes(data), |holes| Ok(Some(holes)))? {
                Some((parts, size)) => guard
                    .admit(path, Member::File { executable, bytes: &mut Sparse::new(data, parts, size)? }),
                None => guard.admit(path, Member::File { executable, bytes: data }),
            }
        }
        b'1' => guard.admit(path, Member::HardLink(guard.inside(target)?)),
        b'2' => guard.admit(path, Member::Link(text(target)?.into())),
        b'3' | b'4' | b'6' => Err(refused(path, "is a device or pipe")),
        _ => Err(refused(path, "is of an unknown type, or continues another volume")),
    }
}

/// In the GNU format, the map is in the header and in blocks after it.
fn gnu_map(header: &Header, stream: &mut dyn Read) -> io::Result<Holes> {
    let gnu = header.as_gnu().ok_or_else(damaged)?;
    let read = |parts: &[tar::GnuSparseHeader]| -> io::Result<Vec<Part>> {
        parts
            .iter()
            .filter(|part| !part.is_empty())
            .map(|part| Ok(Part { offset: part.offset()?, length: part.length()? }))
            .collect()
    };
    let (mut parts, mut goes_on) = (read(&gnu.sparse)?, gnu.is_extended());
    while goes_on && parts.len() <= MOST_PARTS {
        let mut block = GnuExtSparseHeader::new();
        stream.read_exact(block.as_mut_bytes())?;
        parts.extend(read(block.sparse())?);
        goes_on = block.is_extended();
    }
    Ok((parts, gnu.real_size()?))
}

fn decimal(digits: &[u8]) -> io::Result<u64> {
    str::from_utf8(digits).ok().and_then(|digits| digits.parse().ok()).ok_or_else(damaged)
}

impl Records {
    /// Each is `LENGTH KEY=VALUE` and a line break, where the length counts all of that.
    fn read(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        while let Some(space) = bytes.iter().position(|byte| *byte == b' ') {
            let length = usize::try_from(decimal(&bytes[..space])?).map_err(|_| damaged())?;
            let record = bytes
                .get(space + 1..length)
                .and_then(|record| record.strip_suffix(b"\n"))
                .ok_or_else(damaged)?;
            let equals = record.iter().position(|byte| *byte == b'=').ok_or_else(damaged)?;
            self.0.push((String::from_utf8_lossy(&record[..equals]).into(), record[equals + 1..].into()));
            bytes = &bytes[length..];
        }
        Ok(())
    }

    fn get(&self, key: &str) -> Option<&[u8]> {
        self.0.iter().rfind(|(other, _)| other == key).map(|(_, value)| &value[..])
    }

    fn number(&self, key: &str) -> io::Result<Option<u64>> {
        self.get(key).map(decimal).transpose()
    }

    /// GNU has had three ways to map holes in the pax format. The newest has the map in front of the `data`.
    fn holes(&self, data: &mut dyn Read) -> io::Result<Option<Holes>> {
        let Some(size) = self.number("GNU.sparse.realsize")?.or(self.number("GNU.sparse.size")?) else {
            return Ok(None);
        };
        let listed = self.0.iter().filter(|(key, _)| {
            matches!(&**key, "GNU.sparse.offset" | "GNU.sparse.numbytes" | "GNU.sparse.map")
        });
        let numbers = match self.number("GNU.sparse.major")? {
            None | Some(0) => {
                listed.flat_map(|(_, value)| value.split(|byte| *byte == b',')).map(decimal).collect()
            }
            Some(1) => leading_map(data),
            Some(_) => Err(refusal("it has a sparse file in an unknown format: pack it without --sparse")),
        }?;
        Ok(Some((
            numbers.as_chunks().0.iter().map(|&[offset, length]| Part { offset, length }).collect(),
            size,
        )))
    }
}

/// One number on each line: how many parts there are, and then the offset and length of each. It fills whole blocks.
fn leading_map(data: &mut dyn Read) -> io::Result<Vec<u64>> {
    let (mut numbers, mut line, mut block) = (Vec::new(), Vec::new(), [0; BLOCK as usize]);
    while numbers.len() <= 2 * MOST_PARTS && line.len() < 32 {
        data.read_exact(&mut block)?;
        for byte in block {
            if byte != b'\n' {
                line.push(byte);
                continue;
            }
            numbers.push(decimal(&std::mem::take(&mut line))?);
            if numbers[0].checked_mul(2) == Some(numbers.len() as u64 - 1) {
                return Ok(numbers.split_off(1));
            }
        }
    }
    Err(damaged())
}
