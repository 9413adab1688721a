//! A file with holes, of which an archive holds only the other parts.

use std::io::{self, Read};

use super::member::refusal;

pub const MOST_PARTS: usize = 100_000;

pub struct Part {
    pub offset: u64,
    pub length: u64,
}

/// Reads as the whole file does.
pub struct Sparse<'a> {
    data: &'a mut dyn Read,
    /// Those that have not been read to their end, last first.
    parts: Vec<Part>,
    position: u64,
    size: u64,
}

impl<'a> Sparse<'a> {
    pub fn new(data: &'a mut dyn Read, mut parts: Vec<Part>, size: u64) -> io::Result<Self> {
        let end = parts
            .iter()
            .try_fold(0, |end, part| part.offset.checked_add(part.length).filter(|_| part.offset >= end));
        if end.is_none_or(|end| end > size) || parts.len() > MOST_PARTS {
            return Err(refusal(format!(
                "it has a sparse file with a damaged map, or over {MOST_PARTS} parts: pack it without --sparse"
            )));
        }
        parts.reverse();
        Ok(Self { data, parts, position: 0, size })
    }
}

impl Read for Sparse<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self
            .parts
            .pop_if(|part| part.offset + part.length <= self.position || part.length == 0)
            .is_some()
        {}
        let (is_hole, end) = match self.parts.last() {
            Some(part) if part.offset <= self.position => (false, part.offset + part.length),
            next => (true, next.map_or(self.size, |part| part.offset)),
        };
        let count = usize::try_from(end - self.position).unwrap_or(usize::MAX).min(buffer.len());
        match is_hole {
            true => buffer[..count].fill(0),
            false => self.data.read_exact(&mut buffer[..count])?,
        }
        self.position += count as u64;
        Ok(count)
    }
}
