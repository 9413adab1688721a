//! A report as the server keeps it, with what is worked out once when it comes.

use std::{
    hash::{BuildHasher, RandomState},
    sync::{Arc, LazyLock},
    time::Duration,
};

use trimtab_protocol::{
    Digest,
    gap::Gap,
    report::Report,
    status::{Health, Link, Source, Status, Sync},
};

use super::{listening::Moment, pattern::pattern};

/// In missed heartbeats.
const LATE: i64 = 2;
const OFFLINE: i64 = 5;
/// Seconds on top, for a slow link.
pub(super) const SLACK: i64 = 2;
const LONGEST_HEARTBEAT: u32 = 7 * 86_400;

/// A report without its events, and when it was last known to hold.
#[derive(Clone)]
pub struct ReceivedReport {
    pub received: i64,
    /// When the report itself came.
    pub reported: i64,
    pub report: Arc<Report>,
    pub summary: ReportSummary,
    /// In the order of the report's gaps. `None` if it has none.
    pub gap_keys: Option<Arc<[GapKey]>>,
}

/// What a page needs of every device's report. Reading it from the reports themselves would take most of the page's time.
#[derive(Clone, Copy)]
pub struct ReportSummary {
    heartbeat: u32,
    pub source: Source,
    pub sync: Sync,
    pub health: Health,
    pub has_warnings: bool,
    pub has_reasons: bool,
    /// Whether it has security updates pending. `None` if it cannot tell.
    pub lacks_patches: Option<bool>,
    pub is_reboot_due: bool,
    /// Of its fullest disk.
    pub disk_percent: u8,
    pub has_undervoltage: bool,
    pub commit: Option<ValueHash>,
    pub digest: Option<ValueHash>,
    /// Of the commit, the agent and the versions together.
    pub versions: ValueHash,
}

/// Equal for equal values. Its key is secret, so that a device cannot make two others look alike.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct ValueHash(u64);

impl ValueHash {
    pub fn of(value: impl std::hash::Hash) -> Self {
        static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        Self(HASHER.hash_one(value))
    }
}

/// What is worked out once for each gap of a report.
pub struct GapKey {
    /// The same for every device with this resource, these remedies and, but for its numbers, this reason.
    pub id: String,
    /// Unix seconds, by the server's clock.
    pub since: i64,
    /// A digest of what its remedies do, which may differ between devices and commits.
    pub remedies: String,
}

impl GapKey {
    pub fn age(&self, now: i64) -> u32 {
        (now - self.since).max(0).try_into().unwrap_or(u32::MAX)
    }
}

fn gap_keys(status: &Status, reported: i64) -> Option<Arc<[GapKey]>> {
    let key = |gap: &Gap| {
        let remedies: Vec<_> = gap.remedies.iter().map(|remedy| &remedy.id).collect();
        GapKey {
            id: Digest::of_value(&(&gap.resource, pattern(&gap.reason, &status.device), remedies)).short(),
            remedies: Digest::of_value(&gap.remedies).short(),
            since: reported - i64::from(gap.age_seconds),
        }
    };
    (!status.gaps.is_empty()).then(|| status.gaps.iter().map(key).collect())
}

impl ReceivedReport {
    /// `received` is when the report itself came.
    pub fn new(report: Arc<Report>, received: i64) -> Self {
        let status = &report.status;
        let vital = |name| report.vitals.as_ref()?.value(name);
        let summary = ReportSummary {
            heartbeat: report.heartbeat_seconds.min(LONGEST_HEARTBEAT),
            source: status.source,
            sync: status.sync,
            health: status.health,
            has_warnings: !status.warnings.is_empty(),
            has_reasons: !status.reasons.is_empty(),
            lacks_patches: vital("security").map(|count| count > 0.0),
            is_reboot_due: vital("reboot") > Some(0.0),
            disk_percent: vital("disk").unwrap_or_default() as u8,
            has_undervoltage: vital("undervoltage") > Some(0.0),
            commit: status.commit.as_ref().map(ValueHash::of),
            digest: report.digest.map(ValueHash::of),
            versions: ValueHash::of((&status.commit, &report.agent, &status.versions)),
        };
        Self { received, reported: received, gap_keys: gap_keys(status, received), report, summary }
    }

    /// Each gap of the report, with its key.
    pub fn gaps(&self) -> impl Iterator<Item = (&GapKey, &Gap)> {
        self.gap_keys.iter().flat_map(|keys| keys.iter().zip(&self.report.status.gaps))
    }

    pub(super) fn heartbeat(&self) -> i64 {
        self.summary.heartbeat.into()
    }

    /// For how long it may stay silent before it is offline.
    pub fn timeout(&self) -> Duration {
        Duration::from_secs((OFFLINE * self.heartbeat() + SLACK).unsigned_abs())
    }

    /// Whether it is overdue only because the server was away: it was there until then, and has not had time to return.
    pub fn is_excused(&self, Moment { now, listening, left, first_left }: Moment) -> bool {
        let left = if self.received < first_left { first_left } else { left };
        self.link(now) != Link::Online
            && self.received <= now - listening
            && self.link(left) != Link::Offline
            && link_after(listening, self.heartbeat()) != Link::Offline
    }

    pub fn link(&self, now: i64) -> Link {
        link_after(now - self.received, self.heartbeat())
    }
}

pub(super) fn link_after(silent: i64, heartbeat: i64) -> Link {
    match silent - SLACK {
        overdue if overdue > OFFLINE * heartbeat => Link::Offline,
        overdue if overdue > LATE * heartbeat => Link::Late,
        _ => Link::Online,
    }
}
