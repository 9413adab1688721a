//! Taking the commits from the front of a pack, and leaving the rest unread.
//!
//! A proof of descent needs only commits, but a host that cannot filter sends every file of that
//! history after them. One large file that was pushed and reverted would otherwise cost every device
//! its download, or keep a device with a small disk from ever moving on.

use std::ops::ControlFlow;

use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use flate2::{Decompress, FlushDecompress, Status};
use trimtab_fleet::limits::{COMMIT_BYTES, FILE_BYTES, MIB};

use crate::PullError;

const HEADER: usize = 12;
const COMMIT: u8 = 1;
/// A delta against an earlier entry, which here can only be a commit.
const OFFSET_DELTA: u8 = 6;

#[derive(Default)]
pub struct Commits {
    bytes: Vec<u8>,
    /// The entries that are whole, and their length.
    count: u32,
    length: usize,
    /// The entry being read, and the offset at which its compressed data starts.
    open: Option<(Decompress, usize)>,
}

fn damaged() -> PullError {
    PullError::Unreachable(
        "the pack of the branch's history is damaged: check the source and the link".into(),
    )
}

impl Commits {
    /// Breaks once the commits have ended.
    pub fn feed(&mut self, more: &[u8]) -> Result<ControlFlow<()>, PullError> {
        self.bytes.extend(more);
        let Some([b'P', b'A', b'C', b'K', _, _, _, _, total @ ..]) = self.bytes.first_chunk::<HEADER>()
        else {
            return if self.bytes.len() < HEADER { Ok(ControlFlow::Continue(())) } else { Err(damaged()) };
        };
        let total = u32::from_be_bytes(*total);
        while self.count < total {
            let start = HEADER + self.length;
            if start as u64 > FILE_BYTES {
                let limit = FILE_BYTES / MIB;
                return Err(PullError::Refused(format!(
                    "its descent is not shown by {limit} MiB of commits: if it is meant to apply, raise `epoch`"
                )));
            }
            let entry = &self.bytes[start..];
            let kind = entry.first().map(|byte| byte >> 4 & 7);
            if kind.is_some_and(|kind| kind != COMMIT && kind != OFFSET_DELTA) {
                break;
            }
            if self.open.is_none() {
                // The size, and for a delta the distance to its base, each end at a byte without its top bit.
                let mut ends = entry.iter().take(32).enumerate().filter(|(_, byte)| **byte < 0x80);
                match ends.nth(usize::from(kind == Some(OFFSET_DELTA))) {
                    Some((last, _)) => self.open = Some((Decompress::new(true), start + last + 1)),
                    None if entry.len() >= 32 => return Err(damaged()),
                    None => return Ok(ControlFlow::Continue(())),
                }
            }
            let Some(end) = self.end_of_entry()? else { return Ok(ControlFlow::Continue(())) };
            (self.count, self.length, self.open) = (self.count + 1, end - HEADER, None);
        }
        Ok(ControlFlow::Break(()))
    }

    /// An entry's length is known only by inflating it. `None` if more bytes are needed.
    fn end_of_entry(&mut self) -> Result<Option<usize>, PullError> {
        let Some((stream, start)) = &mut self.open else { return Ok(None) };
        loop {
            let before = (stream.total_in(), stream.total_out());
            if before.0.max(before.1) > 2 * COMMIT_BYTES as u64 {
                return Err(PullError::Refused(
                    "its history has a commit over the limit of 1 MiB: raise `epoch`".into(),
                ));
            }
            let input = &self.bytes[*start + before.0 as usize..];
            match stream.decompress(input, &mut [0; 4096], FlushDecompress::None).map_err(|_| damaged())? {
                Status::StreamEnd => return Ok(Some(*start + stream.total_in() as usize)),
                _ if before == (stream.total_in(), stream.total_out()) => return Ok(None),
                _ => {}
            }
        }
    }

    /// A pack of the whole commits so far. Being a prefix, it keeps its deltas' offsets.
    pub fn into_pack(self) -> Vec<u8> {
        let entries = self.bytes.get(HEADER..HEADER + self.length).unwrap_or_default();
        let mut pack = [b"PACK", &2u32.to_be_bytes(), &self.count.to_be_bytes(), entries].concat();
        pack.extend(digest(&SHA1_FOR_LEGACY_USE_ONLY, &pack).as_ref());
        pack
    }
}
