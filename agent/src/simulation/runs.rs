//! Seeded runs, and their dice.

use std::{
    panic::catch_unwind,
    sync::atomic::{AtomicU64, Ordering},
    thread,
};

use crate::host::simulated::{self, ENVIRONMENT, Environment};

/// A number below `bound`, from the run's seed.
pub fn roll(bound: u64) -> u64 {
    simulated::with(|environment| environment.below(bound)).unwrap()
}

pub fn pick<T: Copy>(choices: &[T]) -> T {
    choices[roll(choices.len() as u64) as usize]
}

/// Makes the run of one seed. Keep a seed that has found a fault in this way.
pub fn run_one<T>(seed: u64, run: fn() -> T) -> T {
    ENVIRONMENT.set(Some(Environment { seed, ..Environment::default() }));
    run()
}

/// Makes `usual` runs unless the environment says otherwise, on every processor. Fails with the seeds that have failed.
pub fn run_all<T: Send>(usual: u64, run: fn() -> T) -> Vec<T> {
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().unwrap());
    let first = number("TRIMTAB_SEED").unwrap_or(0);
    let (next, end) = (AtomicU64::new(first), first + number("TRIMTAB_RUNS").unwrap_or(usual));
    let work = || {
        let seeds = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        let one = |seed| {
            catch_unwind(|| run_one(seed, run))
                .map_err(|_| seed)
                .inspect_err(|seed| eprintln!("seed {seed} fails"))
        };
        seeds.take_while(|seed| *seed < end).map(one).collect::<Vec<_>>()
    };
    let outcomes: Vec<_> = thread::scope(|scope| {
        let count = thread::available_parallelism().map_or(1, usize::from);
        let workers: Vec<_> = (0..count).map(|_| scope.spawn(work)).collect();
        workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
    });
    let failed: Vec<_> = outcomes.iter().filter_map(|outcome| outcome.as_ref().err()).collect();
    assert!(failed.is_empty(), "these seeds fail: {failed:?}");
    outcomes.into_iter().flatten().collect()
}
