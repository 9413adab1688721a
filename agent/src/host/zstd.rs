//! Reading a zstd stream to its end.

use std::io::{self, BufRead, BufReader, Read};

use ruzstd::decoding::{
    BlockDecodingStrategy, FrameDecoder,
    errors::{FrameDecoderError, ReadFrameHeaderError},
};

/// ruzstd's own reader stops after the first frame, and parallel packers write many.
pub struct Frames<R>(BufReader<R>, FrameDecoder);

impl<R: Read> Frames<R> {
    pub fn new(source: R) -> Self {
        Self(BufReader::new(source), FrameDecoder::new())
    }
}

impl<R: Read> Read for Frames<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Self(source, frame) = self;
        while frame.can_collect() == 0 {
            if !frame.is_finished() {
                frame
                    .decode_blocks(&mut *source, BlockDecodingStrategy::UptoBlocks(1))
                    .map_err(io::Error::other)?;
            } else if source.fill_buf()?.is_empty() {
                return Ok(0);
            } else {
                match frame.reset(&mut *source) {
                    Err(FrameDecoderError::ReadFrameHeaderError(ReadFrameHeaderError::SkipFrame {
                        length,
                        ..
                    })) => {
                        io::copy(&mut source.take(length.into()), &mut io::sink())?;
                    }
                    result => result.map_err(io::Error::other)?,
                }
            }
        }
        frame.read(buffer)
    }
}
