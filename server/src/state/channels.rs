//! Where an operator who has asked for a log or a tunnel meets the device. None of it is stored.

use std::{
    collections::HashMap,
    sync::Mutex,
    time::{Duration, Instant},
};

use tokio::sync::oneshot;
use trimtab_protocol::channel::ChannelRequest;

use super::bridge::{Bridge, End, Notice, Side};
use crate::{locks::lock, presence::PresenceTable};

/// How long a device has to open its end.
pub const PATIENCE: Duration = Duration::from_secs(20);

struct Waiting {
    request: ChannelRequest,
    since: Instant,
    /// `None` if the operator is at another server.
    operator: Option<oneshot::Sender<End>>,
}

pub struct Channels {
    /// By device.
    waiting: Mutex<HashMap<String, Vec<Waiting>>>,
    pub bridge: Bridge,
}

impl Channels {
    pub fn new(is_shared: bool) -> Self {
        Self { waiting: Mutex::default(), bridge: Bridge::new(is_shared) }
    }

    pub fn requests(&self, device: &str) -> Vec<ChannelRequest> {
        let waiting = lock(&self.waiting);
        let current = waiting.get(device).into_iter().flatten().filter(|own| own.since.elapsed() < PATIENCE);
        current.map(|own| own.request.clone()).collect()
    }

    fn add(&self, device: &str, request: ChannelRequest, operator: Option<oneshot::Sender<End>>) {
        let mut waiting = lock(&self.waiting);
        // Those of a server that has died are never taken back.
        waiting.values_mut().for_each(|own| own.retain(|own| own.since.elapsed() < PATIENCE));
        waiting.retain(|_, own| !own.is_empty());
        waiting.entry(device.into()).or_default().push(Waiting { request, since: Instant::now(), operator });
    }

    fn remove(&self, device: &str, id: &str) -> Option<Waiting> {
        lock(&self.waiting).get_mut(device)?.extract_if(.., |own| own.request.id == id).next()
    }

    /// The operator's end comes once the device has opened its own.
    pub fn offer(&self, device: &str, request: ChannelRequest) -> oneshot::Receiver<End> {
        let (operator, end) = oneshot::channel();
        self.add(device, request.clone(), Some(operator));
        self.bridge.announce(Notice::Offered { device: device.into(), request, by: self.bridge.name });
        end
    }

    pub fn withdraw(&self, device: &str, id: &str) {
        if self.remove(device, id).is_some() {
            self.bridge.announce(Notice::Closed { device: device.into(), id: id.into() });
        }
    }

    /// The device's end. It is given once.
    pub fn take(&self, device: &str, id: &str) -> Option<End> {
        let (Waiting { operator, .. }, device, id) = (self.remove(device, id)?, device.into(), id.to_owned());
        let Some(operator) = operator else {
            let end = self.bridge.attach(&id, Side::Device);
            self.bridge.announce(Notice::Taken { device, id });
            return Some(end);
        };
        self.bridge.announce(Notice::Closed { device, id });
        let (own, other) = End::pair();
        operator.send(other).ok().map(|()| own)
    }

    /// Takes in what a server has announced.
    pub fn hear(&self, notice: Notice, presence: &PresenceTable) {
        match notice {
            Notice::Offered { by, .. } if by == self.bridge.name => {}
            Notice::Offered { device, request, .. } => {
                self.add(&device, request, None);
                presence.wake(&device);
            }
            Notice::Closed { device, id } => drop(self.remove(&device, &id)),
            Notice::Taken { device, id } => {
                if let Some(operator) = self.remove(&device, &id).and_then(|waiting| waiting.operator) {
                    let _ = operator.send(self.bridge.attach(&id, Side::Operator));
                }
            }
            Notice::Passed { id, to, traffic } => self.bridge.deliver((id, to), traffic),
        }
    }
}
