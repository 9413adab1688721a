//! The clock, the dice and the faults of a simulated device. They hold for the thread that sets them.

use std::{cell::RefCell, io, time::Duration};

/// What unwinds the agent's stack when the simulation ends it at a [`fault_point`].
pub struct Killed;

#[derive(Default)]
pub struct Environment {
    pub uptime: Duration,
    pub boots: u32,
    /// In seconds since 1970: when the device has booted, by its own clock. `None` while that is not set.
    pub booted_at: Option<i64>,
    /// The state of a SplitMix64 generator.
    pub seed: u64,
    /// Of 1,000 writes, how many fail, and how many end the agent.
    pub failing: u64,
    pub killing: u64,
}

thread_local! {
    pub static ENVIRONMENT: RefCell<Option<Environment>> = const { RefCell::new(None) };
}

/// `None` outside a simulation.
pub fn with<T>(act: impl FnOnce(&mut Environment) -> T) -> Option<T> {
    ENVIRONMENT.with_borrow_mut(|environment| environment.as_mut().map(act))
}

impl Environment {
    pub fn below(&mut self, bound: u64) -> u64 {
        self.seed = self.seed.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.seed ^ (self.seed >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        (mixed ^ (mixed >> 31)) % bound
    }
}

pub fn chance() -> Option<f64> {
    with(|environment| environment.below(1001) as f64 / 1000.0)
}

pub fn fault_point() -> io::Result<()> {
    match with(|all| (all.below(1000) < all.killing, all.below(1000) < all.failing)) {
        Some((true, _)) => std::panic::resume_unwind(Box::new(Killed)),
        Some((_, true)) => Err(io::ErrorKind::StorageFull.into()),
        _ => Ok(()),
    }
}
