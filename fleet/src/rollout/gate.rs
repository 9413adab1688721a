//! Judging one wave: whether the next may have what it has.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};

use super::Release;
use crate::{
    Digest,
    report::Report,
    status::{Health, Sync},
    text::{clipped, counted},
    wave::Rule,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hearing {
    Online,
    /// The server has not been up for long enough to know.
    Awaited,
    Late,
    Silent,
}

/// What the server knows of a device.
#[derive(Clone, Copy, Debug)]
pub struct Observation<'a> {
    pub hearing: Hearing,
    pub report: Option<&'a Report>,
    /// For how long it has been seen healthy in the state that it reports.
    pub soaked: Duration,
}

/// What is remembered of one device and one state, from the moment of the offer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Mark {
    digest: Option<Digest>,
    /// It has been online since the offer.
    counts: bool,
    /// Its part in a halt. A device that recovers, or tries again, does not undo that.
    failure: Option<String>,
    /// The wave halted while this state was on offer, so it is offered no more.
    pub frozen: bool,
}

pub(super) type Marks = BTreeMap<String, Mark>;

/// The devices that a change affects, by how they stand.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    /// Healthy for the whole soak.
    pub passed: usize,
    pub soaking: usize,
    /// It has not taken the change, or is not healthy yet.
    pub pending: usize,
    pub failed: usize,
    /// Offline since before the offer, or pinned. It neither blocks nor counts.
    pub absent: usize,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    Passed,
    Waiting(String),
    Halted(String),
}

pub(super) struct Gate<'a> {
    pub rule: &'a Rule,
    pub new: &'a Release,
    /// What the next wave has, if that is known.
    pub old: Option<&'a Release>,
    pub members: &'a [&'a str],
    /// Devices of later waves, and whether one of the commits in play has them in this wave.
    pub later: &'a [(&'a str, bool)],
    /// Whether a newer commit keeps a device from taking `new`.
    pub stays: &'a dyn Fn(&str) -> bool,
}

impl Gate<'_> {
    fn is_affected(&self, id: &str) -> bool {
        let digest = |release: &Release| release.devices.get(id).map(|placement| placement.digest);
        self.new.devices.get(id).is_some_and(|placement| !placement.retired)
            && self.old.is_none_or(|old| digest(old) != digest(self.new))
    }

    fn is_established(&self, id: &str) -> bool {
        self.old.is_none_or(|old| old.devices.contains_key(id))
    }

    /// Enrolling or relabelling a device is no change to prove, unless it comes with one for later waves.
    fn needs_proof<'o>(&self, observe: &impl Fn(&str) -> Observation<'o>) -> bool {
        let later = || self.later.iter().filter(|(id, _)| self.is_affected(id));
        let members = || self.members.iter().filter(|id| self.is_affected(id));
        if self.old.is_none() {
            let has_it = |id: &str| {
                let wanted = self.new.devices.get(id).and_then(|placement| placement.digest);
                observe(id).report.is_some_and(|report| report.digest == wanted && report.is_converged())
            };
            return members().next().is_some() && !later().all(|(id, _)| has_it(id));
        }
        let reaches_on = || later().any(|(id, displaced)| !displaced && self.is_established(id));
        members().any(|id| self.is_established(id))
            || ((members().next().is_some() || later().any(|(_, displaced)| *displaced)) && reaches_on())
    }

    /// Reads `before`, and adds to `marks` what is worth remembering.
    pub fn judge<'o>(
        &self,
        observe: &impl Fn(&str) -> Observation<'o>,
        before: &Marks,
        marks: &mut Marks,
    ) -> (Verdict, Tally) {
        let (mut tally, mut failures, mut own) = (Tally::default(), Vec::new(), Marks::new());
        if !self.needs_proof(observe) {
            return (Verdict::Passed, tally);
        }
        let mut soaks_left = Vec::new();
        for &id in self.members.iter().filter(|id| self.is_affected(id)) {
            let Some(placement) =
                self.new.devices.get(id).filter(|placement| !placement.pinned && !(self.stays)(id))
            else {
                tally.absent += 1;
                continue;
            };
            let (seen, digest) = (observe(id), placement.digest);
            let fresh = Mark { digest, counts: false, failure: None, frozen: false };
            let mut mark = before.get(id).filter(|mark| mark.digest == digest).cloned().unwrap_or(fresh);
            mark.counts |= seen.hearing == Hearing::Online;
            let is_well = seen.report.is_some_and(|report| report.digest == digest && report.is_sound());
            match (mark.failure.clone().or_else(|| failure(&mark, &seen)), seen.hearing) {
                (Some(failure), _) => failures.push((id, failure)),
                (None, Hearing::Online) if is_well => match self.rule.soak.get().checked_sub(seen.soaked) {
                    None | Some(Duration::ZERO) => tally.passed += 1,
                    Some(left) => soaks_left.push(left),
                },
                (None, Hearing::Late | Hearing::Silent) if !mark.counts => tally.absent += 1,
                (None, _) => tally.pending += 1,
            }
            own.insert(id.into(), mark);
        }
        (tally.failed, tally.soaking) = (failures.len(), soaks_left.len());
        let total = tally.passed + tally.soaking + tally.pending + tally.failed;
        let (share, least) = (self.rule.share_of(total), self.rule.min_devices.get() as usize);

        let verdict = match failures.first() {
            Some((id, failure)) if tally.failed > total - share => {
                let reason =
                    format!("{} of {} failed; {id}: {failure}", tally.failed, counted(total, "device"));
                let is_news =
                    failures.iter().any(|(id, _)| own.get(*id).is_some_and(|mark| mark.failure.is_none()));
                own.values_mut().for_each(|mark| mark.frozen |= is_news);
                for (id, failure) in failures {
                    own.entry(id.into()).and_modify(|mark| mark.failure = Some(failure));
                }
                Verdict::Halted(reason)
            }
            _ if tally.passed >= share.max(least) => Verdict::Passed,
            _ => Verdict::Waiting(self.explain(&tally, share.max(least), soaks_left)),
        };
        marks.append(&mut own);
        (verdict, tally)
    }

    fn explain(&self, tally: &Tally, needed: usize, mut soaks_left: Vec<Duration>) -> String {
        let (healthy, soak) = (tally.passed + tally.soaking, self.rule.soak);
        soaks_left.sort();
        match soaks_left.get(needed - tally.passed - 1) {
            Some(left) => format!("it soaks for another {}", crate::duration::roughly(*left)),
            None if healthy + tally.pending < needed => format!(
                "it needs {} healthy for {soak}, and has {} online that the change affects: bring more online, or run `trimtab rollout promote`",
                counted(needed, "device"),
                healthy + tally.pending
            ),
            None => {
                format!("it needs {} healthy for {soak}, and has {healthy} so far", counted(needed, "device"))
            }
        }
    }
}

fn failure(mark: &Mark, seen: &Observation) -> Option<String> {
    let Some(digest) = mark.digest else {
        return Some("the commit is invalid for it: run `trimtab check`".into());
    };
    if mark.counts && seen.hearing == Hearing::Silent {
        return Some("it went silent after the offer".into());
    }
    // Of a device that was offline before the offer, the last words are old news.
    let report = seen.report.filter(|_| mark.counts)?;
    let reason = |axis: &str| {
        Some(report.status.reasons.get(axis).map_or("it is not well".into(), |text| clipped(text, 300)))
    };
    let progress = report.progress.clone().unwrap_or_default();
    match (report.status.sync, report.status.health) {
        _ if progress.rejected == Some(digest) => reason("sync"),
        // What an earlier state broke takes a while to clear, and meanwhile the device judges for itself.
        _ if report.digest != Some(digest) || progress.settling => None,
        (Sync::Escalated, _) => reason("sync"),
        (_, Health::Degraded) => reason("health"),
        _ => None,
    }
}
