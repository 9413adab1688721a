//! A limit on how fast something may be used up.

use std::time::Duration;

use super::clock::uptime;

/// It starts full, and refills evenly.
pub struct Allowance {
    capacity: f64,
    per_second: f64,
    /// How much was used, as of which uptime.
    used: (f64, Duration),
}

impl Allowance {
    pub const fn new(capacity: u32, refill: u32, per: Duration) -> Self {
        let per_second = refill as f64 / per.as_secs_f64();
        Self { capacity: capacity as f64, per_second, used: (0.0, Duration::ZERO) }
    }

    fn level(&self) -> f64 {
        (self.used.0 - uptime().saturating_sub(self.used.1).as_secs_f64() * self.per_second).max(0.0)
    }

    /// How long it is until there is room for `amount`.
    pub fn wait_for(&self, amount: usize) -> Duration {
        Duration::from_secs_f64((self.level() + amount as f64 - self.capacity).max(0.0) / self.per_second)
    }

    pub fn has(&self, amount: usize) -> bool {
        self.wait_for(amount).is_zero()
    }

    /// It may go into debt.
    pub fn spend(&mut self, amount: usize) {
        self.used = (self.level() + amount as f64, uptime());
    }

    pub fn try_spend(&mut self, amount: usize) -> bool {
        let has_room = self.has(amount);
        self.spend(if has_room { amount } else { 0 });
        has_room
    }
}
