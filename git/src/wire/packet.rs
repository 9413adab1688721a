//! Git's pkt-line framing: four hex digits of length, then the data.

use super::{host_error, not_git};
use crate::PullError;

pub const FLUSH: &str = "0000";
pub const DELIMITER: &str = "0001";

/// `text` is ours and short, so its length fits in four digits.
pub fn line(text: &str) -> String {
    format!("{:04x}{text}\n", text.len() + 5)
}

/// Bytes from a host.
pub trait Incoming {
    /// Appends at least one byte, or returns false at the end.
    fn more(&mut self, buffer: &mut Vec<u8>) -> Result<bool, PullError>;
}

impl Incoming for &[u8] {
    fn more(&mut self, buffer: &mut Vec<u8>) -> Result<bool, PullError> {
        buffer.extend(self.iter());
        Ok(!std::mem::take(self).is_empty())
    }
}

pub enum Packet<'a> {
    Data(&'a [u8]),
    Delimiter,
    End,
}

pub struct Packets<I> {
    incoming: I,
    buffer: Vec<u8>,
    /// How much of the buffer has been handed out.
    used: usize,
}

impl<I: Incoming> Packets<I> {
    pub fn new(incoming: I) -> Self {
        Self { incoming, buffer: Vec::new(), used: 0 }
    }

    fn take(&mut self, count: usize) -> Result<&[u8], PullError> {
        while self.buffer.len() - self.used < count {
            self.buffer.drain(..std::mem::take(&mut self.used));
            if !self.incoming.more(&mut self.buffer)? {
                return Err(PullError::Unreachable("the host's answer was cut off: check the link".into()));
            }
        }
        self.used += count;
        Ok(&self.buffer[self.used - count..self.used])
    }

    pub(super) fn packet(&mut self) -> Result<Packet<'_>, PullError> {
        let digits = self.take(4)?;
        let length = digits
            .iter()
            .try_fold(0, |length, &digit| Some(length * 16 + char::from(digit).to_digit(16)? as usize));
        match length {
            Some(0 | 2) => Ok(Packet::End),
            Some(1) => Ok(Packet::Delimiter),
            Some(length @ 4..) => match self.take(length - 4)? {
                [b'E', b'R', b'R', b' ', message @ ..] => Err(host_error(message)),
                data => Ok(Packet::Data(data)),
            },
            Some(3) | None => Err(not_git(digits)),
        }
    }

    /// The next line, or `None` at the end of a section.
    pub(super) fn text(&mut self) -> Result<Option<String>, PullError> {
        Ok(match self.packet()? {
            Packet::Data(data) => Some(String::from_utf8_lossy(data).trim_end_matches('\n').into()),
            Packet::Delimiter | Packet::End => None,
        })
    }

    /// Reads on to the end of the stream, after which an HTTP connection can be used again.
    pub fn finish(mut self) -> Result<(), PullError> {
        self.buffer.clear();
        self.incoming.more(&mut self.buffer).map(drop)
    }
}
