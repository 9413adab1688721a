//! Grouping the devices' gaps, and ordering the groups by score.

use std::{cmp::Reverse, collections::HashMap};

use roaring::RoaringBitmap;
use trimtab_protocol::gap::{Gap, Score, Severity};

use crate::devices::{Cohort, Cohorts};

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
    /// Of its devices.
    pub count: usize,
    /// Each cohort that has it, with its first device.
    parts: Vec<(Member<'g>, Cohort<'g>)>,
}

#[derive(Clone, Copy)]
pub struct Member<'g> {
    pub id: &'g str,
    position: u32,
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
pub fn ranked<'g>(all: &'g Cohorts<'g>, now: i64) -> Vec<GapGroup<'g>> {
    let mut by_id = HashMap::new();
    for cohort in all.iter() {
        for (key, gap) in cohort.open_gaps() {
            let (member, age) = (
                Member {
                    id: cohort.id,
                    position: cohort.position,
                    gap,
                    since: key.since,
                    remedies: &key.remedies,
                },
                key.age(now),
            );
            let group = by_id.entry(&key.id).or_insert_with(|| GapGroup {
                id: &key.id,
                severity: gap.severity,
                escalated: false,
                age_seconds: age,
                failed_repairs: 0,
                score: Score::default(),
                representative: member,
                count: 0,
                parts: Vec::new(),
            });
            // A device that names one gap twice is still one device.
            if group.parts.last().is_none_or(|(last, _)| last.position != member.position) {
                group.add(member, cohort, age);
            }
        }
    }
    let mut gaps: Vec<_> = by_id.into_values().collect();
    for gap in &mut gaps {
        gap.score = Score::new(gap.severity, gap.age_seconds, gap.failed_repairs, gap.count);
    }
    gaps.sort_unstable_by_key(|gap| {
        (Reverse((gap.score.total, gap.count)), &gap.representative.gap.resource, gap.id)
    });
    gaps
}

impl<'g> GapGroup<'g> {
    fn add(&mut self, member: Member<'g>, cohort: &Cohort<'g>, age: u32) {
        if age > self.age_seconds {
            (self.age_seconds, self.representative) = (age, member);
        }
        self.severity = self.severity.max(member.gap.severity);
        self.failed_repairs = self.failed_repairs.max(member.gap.failed_repairs);
        self.escalated |= member.gap.escalated;
        self.count += cohort.count();
        self.parts.push((member, cohort.clone()));
    }

    pub fn cohorts(&self) -> impl Iterator<Item = &Cohort<'g>> {
        self.parts.iter().map(|(_, cohort)| cohort)
    }

    /// By id.
    pub fn members(&self) -> Vec<Member<'g>> {
        let mut all = Vec::with_capacity(self.count);
        for (first, cohort) in &self.parts {
            all.extend(cohort.ids().map(|(position, id)| Member { id, position, ..*first }));
        }
        all.sort_by_key(|member| member.position);
        all
    }

    /// With only the devices that are `chosen`, if there are any. Its score stays that of the whole fleet.
    pub fn among(mut self, chosen: &RoaringBitmap) -> Option<Self> {
        let part = |(first, cohort): (Member<'g>, Cohort<'g>)| {
            let cohort = cohort.within(chosen)?;
            Some((Member { id: cohort.id, position: cohort.position, ..first }, cohort))
        };
        self.parts = self.parts.into_iter().filter_map(part).collect();
        self.count = self.cohorts().map(Cohort::count).sum();
        if !chosen.contains(self.representative.position) {
            self.representative = self.parts.iter().map(|(first, _)| *first).min_by_key(|it| it.position)?;
        }
        Some(self)
    }
}
