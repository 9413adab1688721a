//! Harmful commits crossed with faults, on the real agent under systemd. Once the faults stop, a good commit must
//! arrive and the device must converge, with no original lost. Every fourth seed has a device with two slots.
//!
//! `TRIMTAB_RUNS` sets the number of runs, `TRIMTAB_SEED` the first seed, and `TRIMTAB_HOSTS` how many go on at once.
//! `ONLY=slots` takes only the seeds with two slots.

mod harms;
mod run;
mod slots;
mod uplink;

use std::{collections::BTreeMap, panic::catch_unwind, sync::Mutex, thread};

fn main() {
    let number = |name, usual| std::env::var(name).map_or(usual, |text| text.parse::<u64>().unwrap());
    let (first, runs) = (number("TRIMTAB_SEED", 0), number("TRIMTAB_RUNS", 300));
    let has_slots = |seed: &u64| seed % 4 == 3;
    let only_slots = std::env::var("ONLY").is_ok_and(|only| only == "slots");
    let seeds = Mutex::new((first..).filter(|seed| !only_slots || has_slots(seed)).take(runs as usize));
    let (failed, seen) = (Mutex::new(Vec::new()), Mutex::new(BTreeMap::new()));
    let next = || seeds.lock().unwrap().next();
    let work = || {
        while let Some(seed) = next() {
            match catch_unwind(|| if has_slots(&seed) { slots::run(seed) } else { uplink::run(seed) }) {
                Ok((took, milestones)) => {
                    println!("seed {seed} converges {} s after the faults", took.as_secs());
                    milestones.into_iter().for_each(|one| *seen.lock().unwrap().entry(one).or_insert(0) += 1);
                }
                Err(_) => {
                    println!("seed {seed} fails");
                    failed.lock().unwrap().push(seed);
                }
            }
        }
    };
    thread::scope(|scope| (0..number("TRIMTAB_HOSTS", 8)).for_each(|_| drop(scope.spawn(work))));
    let failed = failed.into_inner().unwrap();
    println!("{} of {runs} runs converged", runs - failed.len() as u64);
    seen.into_inner().unwrap().iter().for_each(|(text, count)| println!("{count} logged \"{text}\""));
    assert!(failed.is_empty(), "these seeds fail: {failed:?}");
}
