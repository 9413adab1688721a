//! Going through every device: on all processors, with a progress bar, and safe from a runaway template.

use std::{num::NonZero, thread};

use anyhow::{Result, anyhow};
use indicatif::ProgressBar;
use serde::{Serialize, de::DeserializeOwned};
use trimtab_sys::bounds::{Stderr, within_bounds};

use crate::terminal::progress;

/// Fewer devices are done before a thread or a bar would pay.
const SHARE: usize = 500;
const THREADS: usize = 8;

/// Runs `work`, which must be pure, in a process of its own.
pub fn bounded<T: Serialize + DeserializeOwned>(work: impl FnMut() -> T) -> Result<T> {
    within_bounds(Stderr::Heard, work).map_err(|message| anyhow!(message))
}

/// What `work` makes of each share of `ids`, in their order.
pub fn in_shares<'a, T: Send>(
    ids: &[&'a str],
    work: impl Fn(&mut dyn Iterator<Item = &'a str>) -> T + Sync,
) -> Vec<T> {
    let bar = if ids.len() > SHARE { progress("Rendering", ids.len()) } else { ProgressBar::hidden() };
    let threads = thread::available_parallelism().map_or(1, NonZero::get).min(THREADS);
    // More shares than threads, since devices that are listed together tend to be alike in cost.
    let shares: Vec<_> = ids.chunks(ids.len().div_ceil(threads * 4).max(SHARE)).collect();
    let lane = |first: usize| -> Vec<_> {
        let own = shares.iter().enumerate().skip(first).step_by(threads);
        own.map(|(index, share)| (index, work(&mut share.iter().copied().inspect(|_| bar.inc(1))))).collect()
    };
    let mut done: Vec<_> = thread::scope(|scope| {
        let others: Vec<_> =
            (1..threads.min(shares.len())).map(|first| scope.spawn(move || lane(first))).collect();
        let own = lane(0);
        let others = others
            .into_iter()
            .map(|other| other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        own.into_iter().chain(others.flatten()).collect()
    });
    done.sort_by_key(|(index, _)| *index);
    done.into_iter().map(|(_, result)| result).collect()
}
