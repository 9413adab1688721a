//! What the engine has counted, on disk: budgets, the age of gaps, and unfinished actions.
//!
//! It is one record, written only after something has been tried or a gap has opened or closed.

use std::{cmp::Reverse, collections::BTreeMap, path::PathBuf, time::Duration};

use serde::{Deserialize, Serialize};
use trimtab_fleet::{Desired, Digest};
use trimtab_sys::record::{self, ReadError};

use super::{
    Conditions, EngineMemory,
    backoff::{Backoff, StoredBackoff},
    exposure::{Ending, Exposures},
    gaps::StoredGap,
};
use crate::host::{Host, fault_point, uptime};

/// Of jobs, and of gaps. Those with the most tries, and the oldest, are kept.
const MOST: usize = 200;

/// Its times count back from when it was written.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Record {
    boot: String,
    uptime: Duration,
    /// In seconds since 1970, if that was known.
    time: Option<i64>,
    is_closed: bool,
    /// The desired state that the exposures are about.
    state: Option<Digest>,
    exposures: Exposures,
    jobs: BTreeMap<String, (Option<Digest>, StoredBackoff)>,
    gaps: BTreeMap<String, StoredGap>,
}

/// The budgets that an earlier agent has left, by the key of their job, until that job has its first turn.
pub type Inherited = BTreeMap<String, (Option<Digest>, Backoff)>;

fn file(host: &Host) -> PathBuf {
    host.machine.state_dir.join("counts.json")
}

impl EngineMemory {
    /// Only its first call does anything.
    pub(super) fn restore_counts(&mut self, host: &Host, conditions: &Conditions) {
        if std::mem::replace(&mut self.is_restored, true) {
            return;
        }
        let record = record::read::<Record>(&file(host)).unwrap_or_else(|error| {
            self.damage = matches!(error, ReadError::Damaged(_)).then(|| format!("{error}: check the card"));
            self.has_new_counts = self.damage.is_some();
            None
        });
        let Some(record) = record else { return };
        let is_other_boot = record.boot != host.boot;
        // Without a clock, the time since the last write of an earlier boot counts as none.
        let elapsed = match (is_other_boot, record.time.zip(conditions.now)) {
            (false, _) => uptime().saturating_sub(record.uptime),
            (true, Some((then, now))) => {
                Duration::from_secs(now.as_second().saturating_sub(then).try_into().unwrap_or(0))
                    .max(uptime())
            }
            (true, None) => uptime(),
        };
        // A boot may have cured anything, and a person who runs `once` asks for a try.
        let has_free_try = is_other_boot || conditions.is_single_run;
        let restore = |(key, (spec, stored)): (_, (_, StoredBackoff))| {
            (key, (spec, stored.restore(uptime(), elapsed, has_free_try)))
        };
        self.inherited = record.jobs.into_iter().map(restore).collect();
        let gaps =
            record.gaps.into_iter().filter_map(|(id, gap)| Some((id.parse().ok()?, gap.restore(elapsed))));
        self.gaps = gaps.collect();
        let ending = Ending {
            is_other_boot,
            is_unclean: conditions.follows_unclean_end,
            is_voluntary: record.is_closed,
        };
        (self.exposures, self.state) = (record.exposures.after(ending), record.state);
    }

    /// A failure is not retried: the state of the disk is among the warnings already.
    pub(super) fn store_counts(&mut self, host: &Host, desired: &Desired, conditions: &Conditions) {
        self.has_new_counts = false;
        if !conditions.keeps_counts {
            return;
        }
        let scrub = |text: &str| desired.keyring.scrub(text);
        let own = self.jobs.iter().filter(|(_, memory)| memory.is_counted);
        let own = own.map(|(key, memory)| (key, memory.spec, &memory.backoff));
        let mut jobs: Vec<_> =
            own.chain(self.inherited.iter().map(|(key, (spec, backoff))| (key, *spec, backoff))).collect();
        jobs.retain(|(.., backoff)| backoff.is_worth_storing(uptime(), &desired.settings.budget));
        jobs.sort_by_key(|(.., backoff)| Reverse(backoff.tries()));
        let mut gaps: Vec<_> = self.gaps.iter().collect();
        gaps.sort_by_key(|(_, gap)| Reverse(gap.age()));
        let record = Record {
            boot: host.boot.clone(),
            uptime: uptime(),
            time: conditions.now.map(|now| now.as_second()),
            is_closed: self.is_closed,
            state: self.state,
            exposures: self.exposures.clone(),
            jobs: (jobs.into_iter().take(MOST))
                .map(|(key, spec, backoff)| (key.clone(), (spec, backoff.store(uptime(), scrub))))
                .collect(),
            gaps: gaps.into_iter().take(MOST).map(|(id, gap)| (id.to_string(), gap.store(scrub))).collect(),
        };
        let is_empty = record.exposures.is_empty() && record.jobs.is_empty() && record.gaps.is_empty();
        let written = fault_point().and_then(|()| {
            if is_empty { record::remove(&file(host)) } else { record::write(&file(host), &record) }
        });
        written.unwrap_or_else(|error| tracing::debug!("the counts are not stored: {error}"));
    }
}
