//! What this server has counted since its start, for `/metrics`.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

#[derive(Default)]
pub struct Counters {
    pub reports: Counter,
    pub heartbeats: Counter,
    pub refused: Counter,
    pub open_streams: Counter,
    pub alert_failures: Counter,
}

#[derive(Default)]
pub struct Counter(AtomicUsize);

impl Counter {
    pub fn increment(&self) {
        self.0.fetch_add(1, Relaxed);
    }

    pub fn decrement(&self) {
        self.0.fetch_sub(1, Relaxed);
    }

    pub fn get(&self) -> usize {
        self.0.load(Relaxed)
    }
}
