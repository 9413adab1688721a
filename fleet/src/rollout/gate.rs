//! Evaluating one wave: whether the next may have what it has.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{
    Release, Tally,
    evidence::{Connectivity, Evidence, EvidenceByDevice, LastOnline, Observation},
    wait::{Obstacle, Wait},
};
use crate::{text::counted, wave::Rule};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Verdict {
    Passed,
    Waiting(String),
    Halted(String),
}

pub(super) struct Gate<'a> {
    pub wave: usize,
    /// Of every wave up to this one.
    pub rules: &'a [Rule],
    pub new: &'a Release,
    /// What the next wave has, if that is known.
    pub old: Option<&'a Release>,
    pub members: &'a [&'a str],
    /// Devices of later waves, and whether one of the commits in play has them in this wave.
    pub later: &'a [(&'a str, bool)],
    /// What it pins or retires stays where it is, whatever an older commit says.
    pub tip: &'a Release,
}

/// A device, and why it has failed.
type Failure<'a> = (&'a str, String);

impl Gate<'_> {
    fn is_affected(&self, id: &str) -> bool {
        let digest = |release: &Release| release.devices.get(id).map(|placement| placement.digest);
        self.new.devices.get(id).is_some_and(|placement| !placement.retired)
            && self.old.is_none_or(|old| digest(old) != digest(self.new))
    }

    fn is_established(&self, id: &str) -> bool {
        self.old.is_none_or(|old| old.devices.contains_key(id))
    }

    fn has_lost_a_device(&self) -> bool {
        let mut earlier = self.old.iter().flat_map(|old| &old.devices);
        earlier.any(|(id, was)| {
            was.wave == self.wave && !was.retired && self.new.devices.get(id).is_none_or(|is| is.retired)
        })
    }

    /// Enrolling, relabelling or retiring a device is no change to prove, unless it comes with one for later waves.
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
        let is_rearranged = || {
            members().next().is_some() || later().any(|(_, displaced)| *displaced) || self.has_lost_a_device()
        };
        members().any(|id| self.is_established(id)) || (is_rearranged() && reaches_on())
    }

    /// Whether the device is meant to take `new`.
    fn is_bound(&self, id: &str) -> bool {
        self.new.devices.contains_key(id) && self.exemption(id).is_none()
    }

    /// Why the device is not meant to take `new`.
    fn exemption(&self, id: &str) -> Option<Obstacle<'static>> {
        [self.tip, self.new].into_iter().find_map(|release| {
            let placement = release.devices.get(id)?;
            placement.retired.then_some(Obstacle::Retired).or(placement.pinned.then_some(Obstacle::Pinned))
        })
    }

    /// The evidence that are not of this wave's present devices, as far as they still say something of `new`.
    fn carried(&self, before: &EvidenceByDevice) -> EvidenceByDevice {
        let holds = |id: &str, entry: &Evidence| match self.new.devices.get(id).filter(|_| self.is_bound(id))
        {
            Some(placement) => {
                placement.digest == entry.digest && (entry.wave < self.wave || entry.failure.is_some())
            }
            None => entry.failure.is_some(),
        };
        before
            .iter()
            .filter(|(id, entry)| holds(id, entry))
            .map(|(id, entry)| (id.clone(), entry.clone()))
            .collect()
    }

    /// Returns the evidence for next time, too.
    pub fn evaluate<'o>(
        &self,
        observe: &impl Fn(&str) -> Observation<'o>,
        before: &EvidenceByDevice,
    ) -> (Verdict, Tally, EvidenceByDevice) {
        let (mut tally, mut evidence, needs_proof) =
            (Tally::default(), self.carried(before), self.needs_proof(observe));
        let mut onward = self.members.iter().chain(self.later.iter().map(|(id, _)| id));
        if !needs_proof && !onward.any(|id| self.is_affected(id) && self.is_established(id)) {
            return (Verdict::Passed, tally, EvidenceByDevice::new());
        }
        let (mut failures, mut wait) = (Vec::<Failure>::new(), Wait::default());
        for &id in self.members.iter().filter(|_| needs_proof) {
            let Some(placement) = self.new.devices.get(id) else { continue };
            if placement.retired {
                wait.add(id, Obstacle::Retired);
            }
            if !self.is_affected(id) {
                continue;
            }
            if let Some(exemption) = self.exemption(id) {
                tally.absent += 1;
                wait.add(id, exemption);
                continue;
            }
            let (seen, mut entry) =
                (observe(id), Evidence::after(before.get(id), self.wave, placement.digest));
            let is_well =
                seen.report.is_some_and(|report| report.digest == entry.digest && report.is_sound());
            match (entry.note(&seen), seen.hearing) {
                (Some(failure), _) => {
                    failures.push((id, failure));
                    wait.add(id, Obstacle::Failed);
                }
                (None, _) if seen.is_cloned => {
                    tally.absent += 1;
                    wait.add(id, Obstacle::Cloned);
                }
                (None, Connectivity::Online) if is_well => {
                    match self.rule().soak.get().checked_sub(seen.soaked) {
                        None | Some(Duration::ZERO) => tally.passed += 1,
                        Some(left) => wait.soaks_left.push(left),
                    }
                }
                (None, Connectivity::Late | Connectivity::Silent) if !entry.counts() => {
                    tally.absent += 1;
                    wait.add(id, seen.report.map_or(Obstacle::NeverReported, |_| Obstacle::Offline));
                }
                (None, _) => {
                    tally.pending += 1;
                    wait.add(id, Obstacle::of_pending(&seen, entry.digest));
                }
            }
            evidence.insert(id.into(), entry);
        }
        (tally.failed, tally.soaking) = (failures.len(), wait.soaks_left.len());
        let total = tally.passed + tally.soaking + tally.pending + tally.failed;
        let needed = self.rule().share_of(total).max(self.rule().min_devices.get() as usize);

        let halt = self.halt(self.wave, total, &failures, &mut evidence);
        let halt = halt
            .or_else(|| (0..self.wave).find_map(|wave| self.look_back(wave, observe, before, &mut evidence)));
        let verdict = match halt.or_else(|| standing_halt(&evidence)) {
            Some(reason) => {
                evidence.iter_mut().for_each(|(id, entry)| entry.frozen |= !before.contains_key(id));
                Verdict::Halted(reason)
            }
            None if !needs_proof || tally.passed >= needed => Verdict::Passed,
            None => Verdict::Waiting(wait.explain(self.rule(), &tally, needed)),
        };
        (verdict, tally, evidence)
    }

    fn rule(&self) -> &Rule {
        &self.rules[self.wave]
    }

    /// Whether so many of the `total` devices of `wave` have failed that its share is out of reach.
    fn halt(
        &self,
        wave: usize,
        total: usize,
        failures: &[Failure],
        evidence: &mut EvidenceByDevice,
    ) -> Option<String> {
        let (id, failure) =
            failures.first().filter(|_| failures.len() > total - self.rules[wave].share_of(total))?;
        let mut is_news = false;
        for (id, failure) in failures {
            // One that has not heard of this state yet gets its chance with it, and so do the others.
            if let Some(entry) =
                evidence.get_mut(*id).filter(|entry| entry.last_online != LastOnline::SinceEarlierState)
            {
                is_news |= entry.failure.replace(failure.clone()).is_none();
            }
        }
        evidence.values_mut().for_each(|entry| entry.frozen |= is_news);
        Some(format!("{} of {} failed; {id}: {failure}", failures.len(), counted(total, "device")))
    }

    /// Whether an earlier wave, which has passed, has failed since.
    fn look_back<'o>(
        &self,
        wave: usize,
        observe: &impl Fn(&str) -> Observation<'o>,
        before: &EvidenceByDevice,
        evidence: &mut EvidenceByDevice,
    ) -> Option<String> {
        let (mut total, mut failures) = (0, Vec::new());
        for id in before.keys() {
            if let Some(entry) = evidence.get_mut(id).filter(|entry| entry.wave == wave) {
                let failure = entry.note(&observe(id));
                total += usize::from(entry.counts() || failure.is_some());
                failures.extend(failure.map(|failure| (id.as_str(), failure)));
            }
        }
        let reason = self.halt(wave, total, &failures, evidence)?;
        Some(format!("since wave {} passed, {reason}", self.rules[wave].name))
    }
}

/// A halt lasts while no commit has changed the state of a device that caused it.
fn standing_halt(evidence: &EvidenceByDevice) -> Option<String> {
    evidence.iter().find_map(|(id, entry)| {
        let failure = entry.failure.as_ref()?;
        Some(format!(
            "{id} failed, and no commit has mended that ({failure}): revert, or run `trimtab rollout resume`"
        ))
    })
}
