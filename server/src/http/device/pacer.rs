//! Spacing hints out, so that the fleet does not ask the repo all at once.

use std::{sync::Mutex, time::Duration};

use tokio::time::Instant;

use crate::locks::lock;

/// What a hint is about. Each has a queue of its own.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    /// A commit that the device may only look at.
    Look,
    /// A commit that it may take.
    Offer,
    /// A remedy or a task.
    Order,
    AtOnce,
}

pub struct HintPacer {
    gap: Duration,
    /// For each urgency that waits, the next free instant.
    next: Mutex<[Instant; 3]>,
}

impl HintPacer {
    pub fn new(per_second: u32) -> Self {
        Self { gap: Duration::from_secs(1) / per_second.max(1), next: Mutex::new([Instant::now(); 3]) }
    }

    pub fn slot(&self, urgency: Urgency) -> Instant {
        let mut queues = lock(&self.next);
        let Some(next) = queues.get_mut(urgency as usize) else { return Instant::now() };
        let slot = Instant::now().max(*next);
        *next = slot + self.gap;
        slot
    }
}
