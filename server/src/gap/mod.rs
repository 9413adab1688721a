//! Gaps across the fleet: which devices share one, and how it scores.

pub(crate) mod api;

use std::{cmp::Reverse, collections::HashMap, sync::Arc};

use serde::{Deserialize, Serialize};
use trimtab_fleet::{
    Digest,
    gap::{Gap, MOST_GAPS, MOST_REMEDIES, Score, Severity},
    status::{Link, Status},
    text::clipped,
};

pub use self::api::{Listing, Summary, Tally};
pub use crate::adviser::{Advice, Standing as Adviser};
use crate::{cause::pattern, glance::Glance, roster::Heard};

/// What is worked out once for each gap of a report.
pub(crate) struct Sighting {
    /// The same for every device with this resource, these remedies and, but for its numbers, this reason.
    pub id: String,
    /// Unix seconds, by the server's clock.
    pub since: i64,
}

/// One device's gap, as the API shows it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Own {
    pub id: String,
    #[serde(flatten)]
    pub gap: Gap,
}

/// One gap with the devices that have it.
pub(crate) struct Shared<'g> {
    pub id: &'g str,
    /// The worst of its devices' values.
    pub severity: Severity,
    pub escalated: bool,
    pub age_seconds: u32,
    pub failed_repairs: u32,
    pub score: Score,
    /// The one that has had it for longest speaks for all.
    pub witness: Member<'g>,
    /// By id.
    pub members: Vec<Member<'g>>,
}

#[derive(Clone, Copy)]
pub(crate) struct Member<'g> {
    pub glance: &'g Glance<'g>,
    pub gap: &'g Gap,
}

/// Bounds what a device says, before it reaches a page, a terminal or a model.
pub(crate) fn tidy(gaps: &mut Vec<Gap>) {
    gaps.truncate(MOST_GAPS);
    for gap in gaps {
        (gap.resource, gap.reason) = (clipped(&gap.resource, 300), clipped(&gap.reason, 600));
        gap.remedies.retain(|remedy| {
            let id = remedy.id.as_str().parse::<trimtab_fleet::resource::ResourceId>();
            id.is_ok_and(|id| id.kind().can_mend() && id.name().len() <= 256)
        });
        gap.remedies.truncate(MOST_REMEDIES);
        gap.remedies.iter_mut().for_each(|remedy| remedy.does = clipped(&remedy.does, 200));
    }
}

/// In the order of the status's gaps. `None` if it has none.
pub(crate) fn sightings(status: &Status, reported: i64) -> Option<Arc<[Sighting]>> {
    let sighting = |gap: &Gap| {
        let remedies: Vec<_> = gap.remedies.iter().map(|remedy| &remedy.id).collect();
        Sighting {
            id: Digest::of_value(&(&gap.resource, pattern(&gap.reason, &status.device), remedies)).short(),
            since: reported - i64::from(gap.age_seconds),
        }
    };
    (!status.gaps.is_empty()).then(|| status.gaps.iter().map(sighting).collect())
}

impl Sighting {
    fn age(&self, now: i64) -> u32 {
        (now - self.since).max(0).try_into().unwrap_or(u32::MAX)
    }
}

fn reported(heard: &Heard) -> impl Iterator<Item = (&Sighting, &Gap)> {
    heard.gaps.iter().flat_map(|sightings| sightings.iter().zip(&heard.report.status.gaps))
}

/// As last reported, and as old as they would be now.
pub(crate) fn of_device(heard: &Heard, now: i64) -> Vec<Own> {
    let own = |(sighting, gap): (&Sighting, &Gap)| Own {
        id: sighting.id.clone(),
        gap: Gap { age_seconds: sighting.age(now), ..gap.clone() },
    };
    reported(heard).map(own).collect()
}

/// Nothing is known of the gaps of a device that is not heard.
pub(crate) fn open<'g>(glance: &'g Glance) -> impl Iterator<Item = (&'g Sighting, &'g Gap)> {
    glance.seen.last.iter().filter(|_| glance.link == Link::Online).flat_map(reported)
}

/// The highest score first.
pub(crate) fn ranked<'g>(all: &'g [Glance<'g>], now: i64) -> Vec<Shared<'g>> {
    let mut by_id = HashMap::new();
    for glance in all {
        for (sighting, gap) in open(glance) {
            let (member, age) = (Member { glance, gap }, sighting.age(now));
            let shared = by_id.entry(&sighting.id).or_insert_with(|| Shared {
                id: &sighting.id,
                severity: gap.severity,
                escalated: false,
                age_seconds: age,
                failed_repairs: 0,
                score: Score::default(),
                witness: member,
                members: Vec::new(),
            });
            // A device that names one gap twice is still one device.
            if shared.members.last().is_none_or(|last| !std::ptr::eq(last.glance, glance)) {
                shared.add(member, age);
            }
        }
    }
    let mut gaps: Vec<_> = by_id.into_values().collect();
    for gap in &mut gaps {
        gap.score = Score::new(gap.severity, gap.age_seconds, gap.failed_repairs, gap.members.len());
    }
    gaps.sort_unstable_by_key(|gap| {
        (Reverse((gap.score.total, gap.members.len())), &gap.witness.gap.resource, gap.id)
    });
    gaps
}

impl<'g> Shared<'g> {
    fn add(&mut self, member: Member<'g>, age: u32) {
        if age > self.age_seconds {
            (self.age_seconds, self.witness) = (age, member);
        }
        self.severity = self.severity.max(member.gap.severity);
        self.failed_repairs = self.failed_repairs.max(member.gap.failed_repairs);
        self.escalated |= member.gap.escalated;
        self.members.push(member);
    }

    /// With only the devices that are `chosen`, if there are any. Its score stays that of the whole fleet.
    pub fn among(mut self, chosen: impl Fn(&Glance) -> bool) -> Option<Self> {
        self.members.retain(|member| chosen(member.glance));
        if !chosen(self.witness.glance) {
            self.witness = *self.members.first()?;
        }
        Some(self)
    }
}
