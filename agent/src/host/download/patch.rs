//! Applying a patch as a stream. A patch is bidiff's list of steps, packed with xz.

use std::io::{self, BufReader, Read, Seek, Write};

use trimtab_fleet::{Digest, spec::download::Unpacked};

/// The most that a patch may ask xz to remember, which is nearly all the memory that applying it takes.
pub const WINDOW_BYTES: u32 = 2 << 20;

/// Passes on to a writer what is read.
struct Tee<R, W>(R, W);

impl<R: Read, W: Write> Read for Tee<R, W> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer)?;
        self.1.write_all(&buffer[..count]).map(|()| count)
    }
}

/// Writes to `out` what `patch` makes of `old`, and fails unless that is `wanted`. It never writes more than that has.
pub fn apply(patch: impl Read, old: impl Read + Seek, wanted: Unpacked, out: impl Write) -> io::Result<()> {
    let steps = lzma_rust2::XzReader::new_mem_limit(BufReader::new(patch), false, (WINDOW_BYTES >> 10) + 256);
    // A step may give no bytes, so the limit on the result does not end a patch.
    let steps = BufReader::new(steps.take(wanted.size.saturating_mul(2).saturating_add(4096)));
    let new = bipatch::Reader::new(steps, old).map_err(|error| match error {
        bipatch::DecodeError::IO(error) => error,
        _ => io::Error::other("it is no patch"),
    })?;
    let mut tee = Tee(new.take(wanted.size), out);
    if Digest::of_reader(&mut tee)? != wanted.sha256 {
        return Err(io::Error::other("the result is not the file that the commit names"));
    }
    tee.1.flush()
}
