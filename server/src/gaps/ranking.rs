//! Grouping the devices' gaps, and ordering the groups by score.

use std::{cmp::Reverse, collections::HashMap};

use trimtab_protocol::gap::{Gap, Score, Severity};

use crate::devices::DeviceView;

/// One gap with the devices that have it.
pub struct GapGroup<'g> {
    pub id: &'g str,
    /// The worst of its devices' values.
    pub severity: Severity,
    pub escalated: bool,
    pub age_seconds: u32,
    pub failed_repairs: u32,
    pub score: Score,
    /// The one that has had it for longest speaks for all.
    pub representative: Member<'g>,
    /// By id.
    pub members: Vec<Member<'g>>,
}

#[derive(Clone, Copy)]
pub struct Member<'g> {
    pub view: &'g DeviceView<'g>,
    pub gap: &'g Gap,
    /// When it opened on this device, in Unix seconds.
    pub since: i64,
    /// Of all that its remedies do.
    remedies: &'g str,
}

impl Member<'_> {
    /// What that remedy does on this device.
    pub fn does(&self, remedy: &str) -> Option<&str> {
        self.gap.remedies.iter().find(|own| own.id.as_str() == remedy).map(|own| own.does.as_str())
    }

    /// It changes with what an approval would mean for this device. `last` is the id of its last one.
    pub fn mark(&self, last: Option<&str>) -> String {
        [self.remedies, last.unwrap_or_default()].concat()
    }
}

/// The highest score first.
pub fn ranked<'g>(all: &'g [DeviceView<'g>], now: i64) -> Vec<GapGroup<'g>> {
    let mut by_id = HashMap::new();
    for view in all {
        for (key, gap) in view.open_gaps() {
            let (member, age) =
                (Member { view, gap, since: key.since, remedies: &key.remedies }, key.age(now));
            let group = by_id.entry(&key.id).or_insert_with(|| GapGroup {
                id: &key.id,
                severity: gap.severity,
                escalated: false,
                age_seconds: age,
                failed_repairs: 0,
                score: Score::default(),
                representative: member,
                members: Vec::new(),
            });
            // A device that names one gap twice is still one device.
            if group.members.last().is_none_or(|last| !std::ptr::eq(last.view, view)) {
                group.add(member, age);
            }
        }
    }
    let mut gaps: Vec<_> = by_id.into_values().collect();
    for gap in &mut gaps {
        gap.score = Score::new(gap.severity, gap.age_seconds, gap.failed_repairs, gap.members.len());
    }
    gaps.sort_unstable_by_key(|gap| {
        (Reverse((gap.score.total, gap.members.len())), &gap.representative.gap.resource, gap.id)
    });
    gaps
}

impl<'g> GapGroup<'g> {
    fn add(&mut self, member: Member<'g>, age: u32) {
        if age > self.age_seconds {
            (self.age_seconds, self.representative) = (age, member);
        }
        self.severity = self.severity.max(member.gap.severity);
        self.failed_repairs = self.failed_repairs.max(member.gap.failed_repairs);
        self.escalated |= member.gap.escalated;
        self.members.push(member);
    }

    /// With only the devices that are `chosen`, if there are any. Its score stays that of the whole fleet.
    pub fn among(mut self, chosen: impl Fn(&DeviceView) -> bool) -> Option<Self> {
        self.members.retain(|member| chosen(member.view));
        if !chosen(self.representative.view) {
            self.representative = *self.members.first()?;
        }
        Some(self)
    }
}
