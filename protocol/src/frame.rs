//! The connection that a device keeps open to the server, after an HTTP upgrade.
//!
//! A frame is a byte for its kind, three for its length, and its body. A heartbeat as an HTTP request
//! would cost several times the data, and the server could not speak first.

use std::io;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use crate::report::LARGEST;

/// The value of the `Upgrade` header.
pub const PROTOCOL: &str = "trimtab/1";

/// From the device: a signature of 64 bytes, and the report. It is answered.
pub const REPORT: u8 = b'R';
/// From the device. It is not answered.
pub const HEARTBEAT: u8 = b'H';
/// From the device: a heartbeat that is answered, to show that the server is still there.
pub const PING: u8 = b'P';
/// From the server: an `Answer`, or nothing if it would hold only the last guidance again.
pub const ANSWER: u8 = b'A';
/// From the server, unasked: an `Answer` with new guidance.
pub const HINT: u8 = b'N';

pub struct FrameStream<S> {
    stream: S,
    received: Vec<u8>,
}

impl<S: AsyncRead + AsyncWrite + Unpin> FrameStream<S> {
    pub fn new(stream: S) -> Self {
        Self { stream, received: Vec::new() }
    }

    pub async fn send(&mut self, kind: u8, body: &[u8]) -> io::Result<()> {
        let [_, a, b, c] = u32::try_from(body.len()).unwrap_or(u32::MAX).to_be_bytes();
        self.stream.write_all(&[&[kind, a, b, c], body].concat()).await?;
        self.stream.flush().await
    }

    /// Nothing is lost if it is cancelled.
    pub async fn receive(&mut self) -> io::Result<(u8, Vec<u8>)> {
        loop {
            if let [kind, a, b, c, ref rest @ ..] = self.received[..] {
                let length = u32::from_be_bytes([0, a, b, c]) as usize;
                if length > LARGEST + 64 {
                    return Err(io::Error::new(io::ErrorKind::InvalidData, "a message is over 1 MiB"));
                }
                if rest.len() >= length {
                    let body = rest[..length].to_vec();
                    self.received = rest[length..].to_vec();
                    return Ok((kind, body));
                }
            }
            self.received.reserve(256);
            if self.stream.read_buf(&mut self.received).await? == 0 {
                return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the connection was closed"));
            }
        }
    }
}
