//! Carrying a channel whose two ends are at different servers. They know only their database, so its notices carry it.

use std::{
    collections::HashMap,
    hash::{BuildHasher, RandomState},
    sync::{Arc, Mutex},
    time::Duration,
};

use serde::{Deserialize, Serialize};
use tokio::{
    sync::{Semaphore, mpsc},
    time::timeout,
};
use trimtab_protocol::{
    channel::{ChannelRequest, Frame},
    report::{from_header, to_header},
};

use crate::locks::lock;

/// In Base64, this fits one notice.
const PART: usize = 5600;
/// How many parts may be on their way. The database has no other means to slow a sender down.
const WINDOW: usize = 128;
const ACKNOWLEDGED: u64 = 32;
/// Each end sends something far more often.
const SILENCE: Duration = Duration::from_secs(120);

/// One end of a channel. When it is dropped, the other still gets what it has sent.
pub struct End {
    pub outgoing: mpsc::Sender<Frame>,
    pub incoming: mpsc::Receiver<Frame>,
}

impl End {
    pub fn pair() -> (Self, Self) {
        let ((to_second, from_first), (to_first, from_second)) = (mpsc::channel(4), mpsc::channel(4));
        (
            Self { outgoing: to_second, incoming: from_second },
            Self { outgoing: to_first, incoming: from_first },
        )
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Side {
    Operator,
    Device,
}

/// Servers of different releases hear each other's, so no name in it may change.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Notice {
    Offered {
        device: String,
        request: ChannelRequest,
        by: u64,
    },
    /// The device has opened its end at a server where the operator is not.
    Taken {
        device: String,
        id: String,
    },
    /// The request waits no longer.
    Closed {
        device: String,
        id: String,
    },
    Passed {
        id: String,
        to: Side,
        traffic: Traffic,
    },
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Traffic {
    /// They are numbered, since a notice is lost while a server has no connection.
    Part {
        number: u64,
        kind: u8,
        body: String,
    },
    /// Of [`ACKNOWLEDGED`] more parts, up to this one.
    Received(u64),
    Ended,
}

struct Attachment {
    parts: mpsc::UnboundedSender<(u64, Frame)>,
    window: Arc<Semaphore>,
}

impl Drop for Attachment {
    fn drop(&mut self) {
        self.window.close();
    }
}

#[derive(Clone)]
pub struct Bridge {
    /// Tells this server's notices from the others'.
    pub name: u64,
    /// `None` if there can be no other servers.
    outbox: Option<mpsc::UnboundedSender<Notice>>,
    pub unsent: Arc<Mutex<mpsc::UnboundedReceiver<Notice>>>,
    attached: Arc<Mutex<HashMap<(String, Side), Attachment>>>,
}

impl Bridge {
    pub fn new(is_shared: bool) -> Self {
        let ((outbox, unsent), name) = (mpsc::unbounded_channel(), RandomState::new().hash_one(()));
        Self {
            name,
            outbox: is_shared.then_some(outbox),
            unsent: Arc::new(Mutex::new(unsent)),
            attached: Arc::default(),
        }
    }

    pub fn announce(&self, notice: Notice) {
        let _ = self.outbox.as_ref().map(|outbox| outbox.send(notice));
    }

    /// Ends every channel that it carries, for when notices may have been lost.
    pub fn reset(&self) {
        lock(&self.attached).clear();
    }

    pub fn deliver(&self, key: (String, Side), traffic: Traffic) {
        let mut attached = lock(&self.attached);
        match (attached.get(&key), traffic) {
            (Some(own), Traffic::Part { number, kind, body }) => {
                let _ = own.parts.send((number, (kind, from_header(body.as_bytes()))));
            }
            (Some(own), Traffic::Received(_)) => own.window.add_permits(ACKNOWLEDGED as usize),
            (_, Traffic::Ended) => drop(attached.remove(&key)),
            (None, _) => {}
        }
    }

    /// The end of `side`, which is at this server. Call it within the runtime.
    pub fn attach(&self, id: &str, side: Side) -> End {
        let ((end, End { outgoing, mut incoming }), (parts, mut arrived)) =
            (End::pair(), mpsc::unbounded_channel());
        let (bridge, key, window) = (self.clone(), (id.to_owned(), side), Arc::new(Semaphore::new(WINDOW)));
        lock(&self.attached).insert(key.clone(), Attachment { parts, window: window.clone() });
        tokio::spawn(async move {
            let to = if side == Side::Device { Side::Operator } else { Side::Device };
            let pass = |traffic| bridge.announce(Notice::Passed { id: key.0.clone(), to, traffic });
            let send = async {
                let mut numbers = 1..;
                'frames: while let Some((kind, body)) = incoming.recv().await {
                    for (part, number) in
                        body.chunks(PART).chain(body.is_empty().then_some(&[][..])).zip(&mut numbers)
                    {
                        let Ok(permit) = window.acquire().await else { break 'frames };
                        permit.forget();
                        pass(Traffic::Part { number, kind, body: to_header(part) });
                    }
                }
                pass(Traffic::Ended);
                lock(&bridge.attached).remove(&key);
            };
            let receive = async {
                let outgoing = outgoing;
                for expected in 1.. {
                    let Ok(Some((number, frame))) = timeout(SILENCE, arrived.recv()).await else { break };
                    if number != expected || outgoing.send(frame).await.is_err() {
                        break;
                    }
                    if number.is_multiple_of(ACKNOWLEDGED) {
                        pass(Traffic::Received(number));
                    }
                }
                lock(&bridge.attached).remove(&key);
            };
            tokio::join!(send, receive);
        });
        end
    }
}
