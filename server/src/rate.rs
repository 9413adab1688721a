//! Rate limits.

use std::time::Instant;

#[derive(Clone, Copy)]
pub struct Rate {
    pub burst: f32,
    pub per_second: f32,
}

#[derive(Default)]
pub struct LeakyBucket(Option<(f32, Instant)>);

impl LeakyBucket {
    pub fn level(&self, rate: Rate) -> f32 {
        self.0.map_or(0.0, |(level, at)| (level - at.elapsed().as_secs_f32() * rate.per_second).max(0.0))
    }

    pub fn is_full(&self, rate: Rate) -> bool {
        self.level(rate) + 1.0 > rate.burst
    }

    /// Counts one more use, and returns true, unless the bucket is full.
    pub fn try_add(&mut self, rate: Rate) -> bool {
        let has_room = !self.is_full(rate);
        if has_room {
            self.0 = Some((self.level(rate) + 1.0, Instant::now()));
        }
        has_room
    }
}
