//! Reading a stretch of an open file without moving its position, which threads and forked children share.

use std::{
    fs::File,
    io::{self, Read},
    ops::Range,
    os::unix::fs::FileExt,
    sync::Arc,
};

pub struct Section {
    file: Arc<File>,
    range: Range<u64>,
}

impl Section {
    /// It ends early if the file does.
    pub fn new(file: &Arc<File>, range: Range<u64>) -> Self {
        Self { file: file.clone(), range }
    }
}

impl Read for Section {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let most = self.range.end.saturating_sub(self.range.start).min(buffer.len() as u64) as usize;
        let count = self.file.read_at(&mut buffer[..most], self.range.start)?;
        self.range.start += count as u64;
        Ok(count)
    }
}
