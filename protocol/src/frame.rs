//! The connection that a device keeps open to the server, after an HTTP upgrade.
//!
//! A heartbeat as an HTTP request would cost several times the data, and the server could not speak first.
//! On a WebSocket, a frame is a binary message: a byte for its kind, and its body. Agent 0.1.0 speaks
//! [`PROTOCOL`], which few proxies pass. That has three bytes for the body's length between the two.

use std::io;

use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use base64::{Engine, engine::general_purpose::STANDARD};
use futures_util::{SinkExt, StreamExt};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
pub use tokio_tungstenite::tungstenite::protocol::Role;
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{Message, protocol::WebSocketConfig},
};

use crate::report::LARGEST;

/// The values of the `Upgrade` header.
pub const PROTOCOL: &str = "trimtab/1";
pub const WEBSOCKET: &str = "websocket";
const LARGEST_BODY: usize = LARGEST + 64;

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

pub struct FrameStream<S>(Framing<S>);

enum Framing<S> {
    /// With what has been received of the next frame.
    Bare(S, Vec<u8>),
    WebSocket(Box<WebSocketStream<S>>),
}

/// A value for the header `Sec-WebSocket-Key`.
pub fn websocket_key() -> String {
    let mut key = [0; 16];
    // It only has to defeat caches.
    let _ = aws_lc_rs::rand::fill(&mut key);
    STANDARD.encode(key)
}

/// The value of `Sec-WebSocket-Accept` that answers `key`, by RFC 6455.
pub fn websocket_accept(key: &[u8]) -> String {
    STANDARD
        .encode(digest(&SHA1_FOR_LEGACY_USE_ONLY, &[key, b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11"].concat()))
}

fn closed() -> io::Error {
    io::Error::new(io::ErrorKind::UnexpectedEof, "the connection was closed")
}

impl<S: AsyncRead + AsyncWrite + Unpin> FrameStream<S> {
    pub fn new(stream: S) -> Self {
        Self(Framing::Bare(stream, Vec::new()))
    }

    /// After the handshake.
    pub async fn over_websocket(stream: S, role: Role) -> Self {
        // A server holds one of these for each device.
        let config = WebSocketConfig::default().read_buffer_size(256).write_buffer_size(0);
        let config = config.max_message_size(Some(LARGEST_BODY + 1)).max_frame_size(Some(LARGEST_BODY + 1));
        Self(Framing::WebSocket(Box::new(WebSocketStream::from_raw_socket(stream, role, Some(config)).await)))
    }

    pub async fn send(&mut self, kind: u8, body: &[u8]) -> io::Result<()> {
        match &mut self.0 {
            Framing::WebSocket(socket) => {
                socket.send(Message::binary([&[kind], body].concat())).await.map_err(io::Error::other)
            }
            Framing::Bare(stream, _) => {
                let [_, a, b, c] = u32::try_from(body.len()).unwrap_or(u32::MAX).to_be_bytes();
                stream.write_all(&[&[kind, a, b, c], body].concat()).await?;
                stream.flush().await
            }
        }
    }

    /// Nothing is lost if it is cancelled.
    pub async fn receive(&mut self) -> io::Result<(u8, Vec<u8>)> {
        match &mut self.0 {
            Framing::Bare(stream, received) => receive_bare(stream, received).await,
            Framing::WebSocket(socket) => loop {
                match socket.next().await.ok_or_else(closed)?.map_err(io::Error::other)? {
                    Message::Binary(bytes) if !bytes.is_empty() => {
                        return Ok((bytes[0], bytes[1..].into()));
                    }
                    Message::Ping(_) | Message::Pong(_) => {}
                    _ => return Err(closed()),
                }
            },
        }
    }
}

async fn receive_bare(
    stream: &mut (impl AsyncRead + Unpin),
    received: &mut Vec<u8>,
) -> io::Result<(u8, Vec<u8>)> {
    loop {
        if let [kind, a, b, c, ref rest @ ..] = received[..] {
            let length = u32::from_be_bytes([0, a, b, c]) as usize;
            if length > LARGEST_BODY {
                return Err(io::Error::new(io::ErrorKind::InvalidData, "a message is over 1 MiB"));
            }
            if let Some((body, next)) = rest.split_at_checked(length) {
                let body = body.to_vec();
                *received = next.to_vec();
                return Ok((kind, body));
            }
        }
        received.reserve(256);
        if stream.read_buf(received).await? == 0 {
            return Err(closed());
        }
    }
}
