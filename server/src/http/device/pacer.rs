//! Spacing hints out, so that the fleet does not ask the repo all at once.

use std::{sync::Mutex, time::Duration};

use tokio::time::Instant;

use crate::locks::lock;

pub struct HintPacer {
    gap: Duration,
    /// The next free instant for devices that may take a commit, and for those that may only look at one.
    next: Mutex<[Instant; 2]>,
}

impl HintPacer {
    pub fn new(per_second: u32) -> Self {
        Self { gap: Duration::from_secs(1) / per_second.max(1), next: Mutex::new([Instant::now(); 2]) }
    }

    pub fn slot(&self, is_offer: bool) -> Instant {
        let next = &mut lock(&self.next)[usize::from(is_offer)];
        let slot = Instant::now().max(*next);
        *next = slot + self.gap;
        slot
    }
}
