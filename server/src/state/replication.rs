//! What servers that share a database tell each other.

use std::sync::{
    Mutex,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use serde::{Deserialize, Serialize};
use trimtab_protocol::api::Approval;

use crate::{
    error::{Error, Result},
    locks::lock,
    presence::Message,
};

/// An entry of the change log. Servers of different releases read each other's, so no name in it may change.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Change {
    /// A server has found this commit in the repo.
    Tip(String),
    Rollout,
    Verdicts,
    /// An operator or the adviser has decided these.
    Approvals(Vec<Approval>),
    /// A device has, so it needs no hint.
    Outcomes(Vec<Approval>),
}

pub struct Replica {
    /// Heartbeats and greetings that the others do not know yet. `None` if there can be no others.
    outbox: Option<Mutex<Vec<Message>>>,
    is_cut_off: AtomicBool,
}

impl Replica {
    pub fn new(is_shared: bool) -> Self {
        Self { outbox: is_shared.then(Mutex::default), is_cut_off: AtomicBool::new(false) }
    }

    /// Without its database, the others would not learn of what it hears, and its devices had better turn to them.
    pub fn check_connected(&self) -> Result<()> {
        match self.is_cut_off.load(Relaxed) {
            true => Err(Error::Unavailable("this server cannot reach its database: see its log".into())),
            false => Ok(()),
        }
    }

    /// Returns whether it was cut off before.
    pub fn set_cut_off(&self, is_cut_off: bool) -> bool {
        self.is_cut_off.swap(is_cut_off, Relaxed)
    }

    pub fn pass_on(&self, message: impl FnOnce() -> Message) {
        if let Some(outbox) = &self.outbox {
            lock(outbox).push(message());
        }
    }

    pub(super) fn take_outbox(&self) -> Vec<Message> {
        self.outbox.as_ref().map(|outbox| std::mem::take(&mut *lock(outbox))).unwrap_or_default()
    }
}
