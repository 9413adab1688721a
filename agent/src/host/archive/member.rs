//! One entry of an archive.

use std::io::{self, Cursor, Read};

pub enum Member<'a> {
    Dir,
    File {
        executable: bool,
        bytes: &'a mut dyn Read,
    },
    Link(String),
    /// Another name for the earlier file at this path.
    HardLink(String),
}

pub type Visit<'v> = &'v mut dyn FnMut(&str, Member) -> io::Result<()>;

pub fn refusal(message: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, message.into())
}

/// The first `count` bytes, and a reader of everything.
pub fn peek(mut reader: impl Read, count: u64) -> io::Result<(Vec<u8>, impl Read)> {
    let mut start = Vec::new();
    (&mut reader).take(count).read_to_end(&mut start)?;
    Ok((start.clone(), Cursor::new(start).chain(reader)))
}
