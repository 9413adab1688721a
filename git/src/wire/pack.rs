//! Following the entries of a pack as it arrives, before it is indexed.

use std::ops::ControlFlow;

use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use flate2::{Decompress, FlushDecompress, Status};
use trimtab_fleet::limits::{FILE_BYTES, MIB, PACK_OBJECTS, UNPACKED_BYTES};

use crate::PullError;

const HEADER: usize = 12;
const COMMIT: u8 = 1;
/// A delta against an earlier entry.
const OFFSET_DELTA: u8 = 6;
/// A delta against an object that its hash names.
const HASH_DELTA: u8 = 7;
/// No entry's header is longer, nor the two sizes that open a delta.
const LONGEST_HEAD: usize = 40;

/// Holds a pack to the limits, in constant memory. A few kilobytes of deltas can stand for terabytes.
#[derive(Default)]
pub struct Scanner {
    /// The pack's or an entry's header so far; then the first bytes that the entry inflates to.
    head: Vec<u8>,
    /// `None` until the pack's header is whole.
    remaining: Option<u32>,
    /// The entry being inflated, and its type.
    open: Option<(Decompress, u8)>,
    consumed: usize,
    unpacked: u64,
    /// How many entries at the front are commits, and the offset at which those end.
    commits: (u32, usize),
    past_commits: bool,
    /// The same for all entries that have arrived whole.
    whole: (u32, usize),
    /// How many times a device's limits on a whole pack are allowed, if more than once.
    factor: u32,
}

fn damaged() -> PullError {
    PullError::Unreachable("the pack is damaged: check the source and the link".into())
}

fn over(limit: String) -> PullError {
    PullError::Refused(format!("the repo is over the limit of {limit}: remove what is too large"))
}

fn too_large() -> PullError {
    over(format!("{} MiB for one file", FILE_BYTES / MIB))
}

fn number(bytes: &[u8]) -> u64 {
    bytes
        .iter()
        .rev()
        .fold(0, |number: u64, byte| number.saturating_mul(128).saturating_add(u64::from(byte & 0x7f)))
}

/// The bytes of a number that Git writes seven bits at a time, and what follows it.
fn split_number(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    bytes.iter().position(|byte| *byte < 0x80).map(|last| bytes.split_at(last + 1))
}

impl Scanner {
    pub(crate) fn allowing(factor: u32) -> Self {
        Self { factor, ..Self::default() }
    }

    /// How many entries have arrived whole, and the offset at which those end.
    pub(crate) fn whole(&self) -> (u32, u64) {
        (self.whole.0, self.whole.1 as u64)
    }

    pub fn feed(&mut self, mut bytes: &[u8]) -> Result<(), PullError> {
        while let Some(&byte) = bytes.first().filter(|_| self.remaining != Some(0)) {
            let used =
                if self.open.is_some() { self.inflate(bytes)? } else { self.read_head(byte).map(|()| 1)? };
            (bytes, self.consumed) = (&bytes[used..], self.consumed + used);
        }
        Ok(())
    }

    fn read_head(&mut self, byte: u8) -> Result<(), PullError> {
        self.head.push(byte);
        if self.remaining.is_none() {
            let Some(header) = self.head.first_chunk::<HEADER>() else { return Ok(()) };
            let &[b'P', b'A', b'C', b'K', _, _, _, _, a, b, c, d] = header else { return Err(damaged()) };
            let count = u32::from_be_bytes([a, b, c, d]);
            let most = PACK_OBJECTS * self.factor.max(1);
            if count > most {
                return Err(over(format!("{most} objects in one fetch")));
            }
            (self.remaining, self.commits) = (Some(count), (0, HEADER));
            self.head.clear();
            return Ok(());
        }
        let kind = self.head[0] >> 4 & 7;
        // Among commits, a delta against an earlier entry can only be a commit too.
        self.past_commits |= kind != COMMIT && kind != OFFSET_DELTA;
        let is_whole = split_number(&self.head).is_some_and(|(_, base)| match kind {
            OFFSET_DELTA => split_number(base).is_some(),
            HASH_DELTA => base.len() == 20,
            _ => true,
        });
        if is_whole {
            // The first byte has four bits of the size.
            let size = split_number(&self.head).map_or(0, |(size, _)| number(&size[1..]).saturating_mul(16));
            if size > FILE_BYTES {
                return Err(too_large());
            }
            self.open = Some((Decompress::new(true), kind));
            self.head.clear();
        }
        if self.head.len() > LONGEST_HEAD { Err(damaged()) } else { Ok(()) }
    }

    /// An entry's length is known only by inflating it. Returns how many of `bytes` belong to it.
    fn inflate(&mut self, bytes: &[u8]) -> Result<usize, PullError> {
        let Some((stream, kind)) = &mut self.open else { return Ok(0) };
        let (start, mut output) = (stream.total_in(), [0; 8192]);
        let used = loop {
            let before = (stream.total_in(), stream.total_out());
            let status = stream
                .decompress(&bytes[(before.0 - start) as usize..], &mut output, FlushDecompress::None)
                .map_err(|_| damaged())?;
            let (used, made) =
                ((stream.total_in() - start) as usize, (stream.total_out() - before.1) as usize);
            self.head.extend(output[..made].iter().take(LONGEST_HEAD - self.head.len()));
            match status {
                _ if stream.total_out() > FILE_BYTES => return Err(too_large()),
                Status::StreamEnd => break used,
                _ if before != (stream.total_in(), stream.total_out()) => {}
                _ => return if used == bytes.len() { Ok(used) } else { Err(damaged()) },
            }
        };
        let mut size = stream.total_out();
        if matches!(*kind, OFFSET_DELTA | HASH_DELTA) {
            let (result, _) =
                split_number(&self.head).and_then(|(_base, rest)| split_number(rest)).ok_or_else(damaged)?;
            size = size.max(number(result));
        }
        if size > FILE_BYTES {
            return Err(too_large());
        }
        self.unpacked += size;
        let most = UNPACKED_BYTES * u64::from(self.factor.max(1));
        if self.unpacked > most {
            return Err(over(format!("{} MiB once unpacked", most / MIB)));
        }
        self.whole = (self.whole.0 + 1, self.consumed + used);
        if !self.past_commits {
            self.commits = self.whole;
        }
        (self.open, self.remaining) = (None, self.remaining.map(|remaining| remaining - 1));
        self.head.clear();
        Ok(used)
    }
}

/// Takes the commits from the front of a pack, and leaves the rest unread.
///
/// A proof of descent needs only commits, but a host that cannot filter sends every file of that
/// history after them. One large file that was pushed and reverted would otherwise cost every device
/// its download, or keep a device with a small disk from ever moving on.
#[derive(Default)]
pub struct Commits {
    bytes: Vec<u8>,
    scanner: Scanner,
}

impl Commits {
    /// Breaks once the commits have ended.
    pub fn feed(&mut self, more: &[u8]) -> Result<ControlFlow<()>, PullError> {
        self.bytes.extend(more);
        match self.scanner.feed(more) {
            _ if self.scanner.past_commits || self.scanner.remaining == Some(0) => Ok(ControlFlow::Break(())),
            Err(error @ PullError::Unreachable(_)) => Err(error),
            Ok(()) if self.bytes.len() as u64 <= FILE_BYTES => Ok(ControlFlow::Continue(())),
            _ => Err(PullError::Refused(format!(
                "the tip's descent is not shown by {} MiB of commits: if it is meant to apply, raise `epoch`",
                FILE_BYTES / MIB
            ))),
        }
    }

    /// A pack of the whole commits so far. Being a prefix, it keeps its deltas' offsets.
    pub fn into_pack(self) -> Vec<u8> {
        let (count, end) = self.scanner.commits;
        let mut pack = [
            b"PACK",
            &2u32.to_be_bytes(),
            &count.to_be_bytes(),
            self.bytes.get(HEADER..end).unwrap_or_default(),
        ]
        .concat();
        pack.extend(digest(&SHA1_FOR_LEGACY_USE_ONLY, &pack).as_ref());
        pack
    }
}
