//! A channel carries one log or one tunnel between an operator and a device.
//!
//! Each of the two opens a WebSocket to the server, which passes their frames on. So a channel needs no inbound port,
//! and does not share a connection with the device's reports. A frame is a byte for its kind, and its body.

use std::{pin::pin, time::Duration};

use futures_util::{
    SinkExt, StreamExt,
    stream::{SplitSink, SplitStream},
};
use serde::{Deserialize, Serialize};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    time::timeout,
};
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{
        Message,
        protocol::{Role, WebSocketConfig},
    },
};

use crate::text::clipped;

/// Where a device opens its end. It is followed by `/`, the device's id, `/` and the request's id.
pub const PATH: &str = "/api/v1/channels";
pub const LARGEST_DATA: usize = 32 << 10;
/// The most lines that one request may ask for.
pub const MOST_LINES: u32 = 10_000;
/// An end that has had nothing to send for this long sends [`KEEPALIVE`], so that no proxy takes it for idle.
const QUIET: Duration = Duration::from_secs(25);
const SILENCE: Duration = Duration::from_secs(90);
const LINGER: Duration = Duration::from_secs(5);
const LOST: &str = "the connection was lost";

/// From the device, first: an [`Opened`].
pub const OPENED: u8 = b'O';
pub const DATA: u8 = b'D';
/// The sender has no more data.
pub const EOF: u8 = b'F';
/// The sender ends the channel, for the reason in the body.
pub const FAILED: u8 = b'X';
pub const KEEPALIVE: u8 = b'K';

/// The server's request that a device open a channel. The device checks it against its own commit.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChannelRequest {
    pub id: String,
    #[serde(flatten)]
    pub subject: Subject,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum Subject {
    Log(LogRequest),
    Tunnel {
        name: String,
        /// The operator's random text, which the device signs together with its SSH host keys.
        challenge: Option<String>,
    },
    /// From a newer server.
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LogRequest {
    pub source: String,
    /// How far back to begin. Without it, the last `lines` are sent.
    pub since_seconds: Option<u32>,
    pub lines: u32,
    pub follow: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Opened {
    /// What the operator should know about what follows.
    pub note: Option<String>,
    /// Lines as in a `.pub` file.
    pub host_keys: Vec<String>,
    /// The device's, over [`host_key_statement`], in Base64.
    pub signature: String,
}

/// What a device signs to vouch for its SSH host keys. The challenge keeps an old signature from being used again.
pub fn host_key_statement(device: &str, tunnel: &str, challenge: &str, keys: &[String]) -> Vec<u8> {
    serde_json::to_vec(&(device, tunnel, challenge, keys)).unwrap_or_default()
}

pub type Frame = (u8, Vec<u8>);

pub struct Sender<S>(SplitSink<WebSocketStream<S>, Message>);

pub struct Receiver<S>(SplitStream<WebSocketStream<S>>);

/// After the handshake. The halves work apart, so that two ends which both send cannot block each other.
pub async fn over_websocket<S: AsyncRead + AsyncWrite + Unpin>(
    stream: S,
    role: Role,
) -> (Sender<S>, Receiver<S>) {
    let config = WebSocketConfig::default().read_buffer_size(LARGEST_DATA).write_buffer_size(0);
    let config = config.max_message_size(Some(LARGEST_DATA + 1)).max_frame_size(Some(LARGEST_DATA + 1));
    let (sink, stream) = WebSocketStream::from_raw_socket(stream, role, Some(config)).await.split();
    (Sender(sink), Receiver(stream))
}

impl<S: AsyncRead + AsyncWrite + Unpin> Sender<S> {
    pub async fn send(&mut self, kind: u8, body: &[u8]) -> Result<(), String> {
        self.0.send(Message::binary([&[kind], body].concat())).await.map_err(|_| LOST.into())
    }

    /// Awaits `work`, and keeps the channel alive meanwhile.
    pub async fn while_waiting<T>(&mut self, work: impl Future<Output = T>) -> Result<T, String> {
        let mut work = pin!(work);
        loop {
            match timeout(QUIET, &mut work).await {
                Ok(result) => return Ok(result),
                Err(_) => self.send(KEEPALIVE, b"").await?,
            }
        }
    }

    /// Sends all that `reader` has, and then [`EOF`].
    pub async fn send_all(&mut self, mut reader: impl AsyncRead + Unpin) -> Result<(), String> {
        let mut chunk = vec![0; LARGEST_DATA];
        loop {
            match self.while_waiting(reader.read(&mut chunk)).await?.map_err(|error| error.to_string())? {
                0 => return self.send(EOF, b"").await,
                count => self.send(DATA, &chunk[..count]).await?,
            }
        }
    }

    /// Waits a moment for the other end to close too, since a socket that is closed too early may lose what it has sent.
    pub async fn close(mut self, mut receiver: Receiver<S>, failure: Option<&str>) {
        let part = async {
            if let Some(reason) = failure {
                self.send(FAILED, clipped(reason, 600).as_bytes()).await?;
            }
            let _ = self.0.close().await;
            while receiver.frame().await.is_ok() {}
            Ok::<_, String>(())
        };
        let _ = timeout(LINGER, part).await;
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> Receiver<S> {
    /// The next frame, of any kind.
    pub async fn frame(&mut self) -> Result<Frame, String> {
        loop {
            match timeout(SILENCE, self.0.next()).await {
                Ok(Some(Ok(Message::Binary(bytes)))) if !bytes.is_empty() => {
                    return Ok((bytes[0], bytes[1..].into()));
                }
                Ok(Some(Ok(Message::Ping(_) | Message::Pong(_)))) => {}
                _ => return Err(LOST.into()),
            }
        }
    }

    /// The next frame that says something. [`FAILED`] is an error.
    pub async fn receive(&mut self) -> Result<Frame, String> {
        loop {
            match self.frame().await? {
                (KEEPALIVE, _) => {}
                (FAILED, reason) => return Err(clipped(&String::from_utf8_lossy(&reason), 600)),
                frame => return Ok(frame),
            }
        }
    }

    /// Writes the data that comes until [`EOF`], and then shuts `writer` down.
    pub async fn receive_all(&mut self, mut writer: impl AsyncWrite + Unpin) -> Result<(), String> {
        loop {
            let written = match self.receive().await? {
                (DATA, bytes) => writer.write_all(&bytes).await.and(writer.flush().await),
                (EOF, _) => return writer.shutdown().await.or(Ok(())),
                _ => Ok(()),
            };
            written.map_err(|error| error.to_string())?;
        }
    }

    /// For an end that expects nothing more. Returns why the channel has ended.
    pub async fn ended(&mut self) -> String {
        loop {
            if let Err(reason) = self.receive().await {
                return reason;
            }
        }
    }
}

/// Carries a connection over a channel, until each side has sent all that it has.
pub async fn carry<S: AsyncRead + AsyncWrite + Unpin>(
    sender: &mut Sender<S>,
    receiver: &mut Receiver<S>,
    (reader, writer): (impl AsyncRead + Unpin, impl AsyncWrite + Unpin),
) -> Result<(), String> {
    let (has_sent, has_received) = (tokio::sync::Notify::new(), tokio::sync::Notify::new());
    let send = async {
        sender.send_all(reader).await?;
        has_sent.notify_one();
        sender.while_waiting(has_received.notified()).await
    };
    let receive = async {
        receiver.receive_all(writer).await?;
        has_received.notify_one();
        tokio::select! {
            biased;
            () = has_sent.notified() => Ok(()),
            reason = receiver.ended() => Err(reason),
        }
    };
    // What the other end gives as its reason says more than that a write has failed.
    let (mut send, mut receive) = (pin!(send), pin!(receive));
    tokio::select! {
        sent = &mut send => match sent {
            Ok(()) => receive.await,
            Err(own) => timeout(LINGER, receive).await.unwrap_or(Ok(())).and(Err(own)),
        },
        received = &mut receive => received,
    }
}
