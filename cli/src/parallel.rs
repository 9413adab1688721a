//! Going through every device: on all processors, with a progress bar, and safe from a runaway template.

use std::{num::NonZero, thread};

use anyhow::{Result, anyhow};
use indicatif::ProgressBar;
use serde::{Serialize, de::DeserializeOwned};
use trimtab_sys::bounds::{Stderr, within_bounds};

use crate::terminal::progress;

/// Fewer devices are done before a thread or a bar would pay.
const CHUNK: usize = 500;
const THREADS: usize = 8;

/// Runs `work`, which must be pure, in a process of its own.
pub fn bounded<T: Serialize + DeserializeOwned>(work: impl FnMut() -> T) -> Result<T> {
    within_bounds(Stderr::Heard, work).map_err(|message| anyhow!(message))
}

/// What `work` makes of each chunk of `ids`, in their order.
pub fn in_chunks<'a, T: Send>(
    ids: &[&'a str],
    work: impl Fn(&mut dyn Iterator<Item = &'a str>) -> T + Sync,
) -> Vec<T> {
    let bar = if ids.len() > CHUNK { progress("Rendering", ids.len()) } else { ProgressBar::hidden() };
    let threads = thread::available_parallelism().map_or(1, NonZero::get).min(THREADS);
    // More chunks than threads, since devices that are listed together tend to be alike in cost.
    let chunks: Vec<_> = ids.chunks(ids.len().div_ceil(threads * 4).max(CHUNK)).collect();
    let worker = |first: usize| -> Vec<_> {
        let own = chunks.iter().enumerate().skip(first).step_by(threads);
        own.map(|(index, chunk)| (index, work(&mut chunk.iter().copied().inspect(|_| bar.inc(1))))).collect()
    };
    let mut done: Vec<_> = thread::scope(|scope| {
        let others: Vec<_> =
            (1..threads.min(chunks.len())).map(|first| scope.spawn(move || worker(first))).collect();
        let own = worker(0);
        let others = others
            .into_iter()
            .map(|other| other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        own.into_iter().chain(others.flatten()).collect()
    });
    done.sort_by_key(|(index, _)| *index);
    done.into_iter().map(|(_, result)| result).collect()
}
