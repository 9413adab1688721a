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

use super::{
    listening::Moment,
    pattern::pattern,
    versions::{self, Versions},
};

/// In missed heartbeats.
const LATE: i64 = 2;
const OFFLINE: i64 = 5;
/// Seconds on top, for a slow link.
pub(super) const SLACK: i64 = 2;
const LONGEST_HEARTBEAT: u32 = 7 * 86_400;
pub const FULL_DISK_PERCENT: u8 = 90;

/// A report without its events, and when it was last known to hold.
#[derive(Clone)]
pub struct ReceivedReport {
    pub received: i64,
    /// When the report itself came.
    pub reported: i64,
    /// Its versions have been moved to `versions`.
    pub report: Arc<Report>,
    pub versions: Arc<Versions>,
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
    pub has_full_disk: bool,
    pub has_undervoltage: bool,
    pub commit: Option<ValueHash>,
    pub digest: Option<ValueHash>,
    /// Equal for reports that agree in all that pages count, group or search by: this summary but for its digest, the
    /// agent, the versions, the reasons, the warnings and the gaps.
    pub likeness: ValueHash,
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

fn likeness(report: &Report, gap_keys: &[GapKey], vitals: impl std::hash::Hash) -> ValueHash {
    let Status { device, commit, source, sync, health, reasons, warnings, versions, gaps, .. } =
        &report.status;
    let gaps = gap_keys.iter().zip(gaps).map(|(GapKey { id, since, remedies }, gap)| {
        (id, since, remedies, &gap.reason, gap.severity as u8, gap.escalated, gap.failed_repairs)
    });
    // The pattern of a sentence leaves out the device's own id.
    let named = reasons.values().chain(warnings).any(|text| text.contains(device)).then_some(device);
    let said =
        ([*source as u8, *sync as u8, *health as u8], reasons, warnings, named, gaps.collect::<Vec<_>>());
    ValueHash::of((commit, &report.agent, versions, report.heartbeat_seconds, said, vitals))
}

impl ReceivedReport {
    /// `received` is when the report itself came.
    pub fn new(mut report: Report, received: i64) -> Self {
        let status = &report.status;
        let vital = |name| report.vitals.as_ref()?.value(name);
        let vitals @ (lacks_patches, is_reboot_due, has_full_disk, has_undervoltage) = (
            vital("security").map(|count| count > 0.0),
            vital("reboot") > Some(0.0),
            vital("disk") > Some(FULL_DISK_PERCENT.into()),
            vital("undervoltage") > Some(0.0),
        );
        let gap_keys = gap_keys(status, received);
        let summary = ReportSummary {
            heartbeat: report.heartbeat_seconds.min(LONGEST_HEARTBEAT),
            source: status.source,
            sync: status.sync,
            health: status.health,
            has_warnings: !status.warnings.is_empty(),
            has_reasons: !status.reasons.is_empty(),
            lacks_patches,
            is_reboot_due,
            has_full_disk,
            has_undervoltage,
            commit: status.commit.as_ref().map(ValueHash::of),
            digest: report.digest.map(ValueHash::of),
            likeness: likeness(&report, gap_keys.as_deref().unwrap_or_default(), vitals),
        };
        let versions = versions::shared(std::mem::take(&mut report.status.versions));
        Self { received, reported: received, gap_keys, report: Arc::new(report), versions, summary }
    }

    /// As the device has sent it.
    pub fn status(&self) -> Status {
        Status { versions: Versions::clone(&self.versions), ..self.report.status.clone() }
    }

    /// The last value that it has sent, however long ago. Its uptime is as of when it was last heard.
    pub fn vital(&self, name: &str) -> Option<f64> {
        let vitals = self.report.vitals.as_ref()?;
        let since = if name == "uptime" { self.received - vitals.time.unwrap_or(self.received) } else { 0 };
        Some(vitals.value(name)? + since as f64)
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

/// The seconds of silence at which [`link_after`] gives another answer than a second before.
pub(super) fn link_changes(heartbeat: i64) -> [i64; 2] {
    [LATE, OFFLINE].map(|missed| missed * heartbeat + SLACK + 1)
}

pub(super) fn link_after(silent: i64, heartbeat: i64) -> Link {
    match silent - SLACK {
        overdue if overdue > OFFLINE * heartbeat => Link::Offline,
        overdue if overdue > LATE * heartbeat => Link::Late,
        _ => Link::Online,
    }
}
