//! The resources that the loop has not brought into order, for as long as that lasts.

use std::{cmp::Reverse, collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};
use trimtab_fleet::{
    Digest,
    gap::{Gap, MOST_FAILED_REPAIRS, MOST_GAPS, Remedy},
    resource::ResourceId,
};

use super::{Pass, findings::Fault, job::Readiness};
use crate::host::uptime;

#[derive(Debug)]
pub struct OpenGap {
    spec: Option<Digest>,
    /// When this agent first saw it, and how old it was by then.
    since: Duration,
    earlier: Duration,
    /// As it was last seen.
    fault: Fault,
    pub failed_remedies: u32,
}

#[derive(Serialize, Deserialize)]
pub struct StoredGap {
    spec: Option<Digest>,
    age: Duration,
    sentence: String,
    escalated: bool,
    failed_remedies: u32,
}

impl OpenGap {
    pub fn age(&self) -> Duration {
        self.earlier.saturating_add(uptime().saturating_sub(self.since))
    }

    pub fn store(&self, scrub: impl Fn(&str) -> String) -> StoredGap {
        StoredGap {
            spec: self.spec,
            age: self.age(),
            sentence: scrub(&self.fault.sentence),
            escalated: self.fault.escalated,
            failed_remedies: self.failed_remedies,
        }
    }
}

impl StoredGap {
    /// `elapsed` has passed since it was stored.
    pub fn restore(self, elapsed: Duration) -> OpenGap {
        let Self { spec, age, sentence, escalated, failed_remedies } = self;
        let (earlier, fault) = (age.saturating_add(elapsed), Fault { sentence, escalated });
        OpenGap { spec, since: uptime(), earlier, fault, failed_remedies }
    }
}

/// What one pass says of a resource.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Assessment {
    Faulty,
    Well,
    /// It is changing, waits, or has not been checked yet.
    Unsure,
}

impl Pass<'_> {
    /// Call it once every resource has had its turn.
    pub(super) fn assessment(&self, id: &ResourceId) -> Assessment {
        let is_ready = self.readiness(id).is_none_or(|readiness| readiness == Readiness::Ready);
        let is_undecided =
            self.findings.evidence.undecided.contains(id) || self.findings.doubted.contains(id);
        match (self.findings.faults.contains_key(id), is_undecided) {
            (_, true) => Assessment::Unsure,
            (true, _) => Assessment::Faulty,
            _ if is_ready => Assessment::Well,
            _ => Assessment::Unsure,
        }
    }

    /// A gap outlasts the tries at closing it, so that it keeps its age.
    pub(super) fn track_gaps(&mut self) {
        let spec = |id: &ResourceId| self.declared.get(id).map(|resource| resource.digest);
        let mut gaps = std::mem::take(&mut self.memory.gaps);
        let before = gaps.len();
        gaps.retain(|id, open| open.spec == spec(id) && self.assessment(id) != Assessment::Well);
        let kept = gaps.len();
        for (id, fault) in &self.findings.faults {
            let fresh = || OpenGap {
                spec: spec(id),
                since: uptime(),
                earlier: Duration::ZERO,
                fault: fault.clone(),
                failed_remedies: 0,
            };
            gaps.entry(id.clone()).or_insert_with(fresh).fault.clone_from(fault);
        }
        self.memory.has_new_counts |= before != kept || kept != gaps.len();
        self.memory.gaps = gaps;
    }

    pub(super) fn describe_gaps(&self) -> Vec<Gap> {
        let severity =
            |id: &ResourceId| self.declared.get(id).map(|resource| resource.severity).unwrap_or_default();
        let mut worst: Vec<_> = self.memory.gaps.iter().collect();
        worst.sort_by_key(|(id, open)| Reverse((severity(id), open.fault.escalated)));
        worst.truncate(MOST_GAPS);

        let mut tries: BTreeMap<_, _> = worst.iter().map(|(id, _)| (*id, 0u32)).collect();
        for memory in self.memory.jobs.values().filter(|_| !worst.is_empty()) {
            if let Some(count) = memory.id.as_ref().and_then(|id| tries.get_mut(id)) {
                *count = memory.backoff.tries().max(memory.sampling.unwrap_or_default().repairs).max(*count);
            }
        }
        let describe = |(id, open): (&ResourceId, &OpenGap)| Gap {
            resource: id.to_string(),
            reason: open.fault.sentence.clone(),
            severity: severity(id),
            escalated: open.fault.escalated,
            age_seconds: open.age().as_secs().try_into().unwrap_or(u32::MAX),
            failed_repairs: tries[id].saturating_add(open.failed_remedies).min(MOST_FAILED_REPAIRS),
            remedies: self
                .declared
                .get(id)
                .iter()
                .flat_map(|resource| &resource.remedies)
                .filter_map(|id| self.offer(id))
                .collect(),
        };
        worst.into_iter().map(describe).collect()
    }

    /// What `id` does when it is called on, as the rest of a sentence.
    pub fn as_remedy(&self, id: &ResourceId) -> Option<String> {
        Some((self.kinds.of(id).as_remedy)(self.declared.get(id)?))
    }

    fn offer(&self, id: &ResourceId) -> Option<Remedy> {
        let does = self.as_remedy(id)?;
        Some(Remedy { id: id.into(), does, automatic: self.desired.settings.auto_approve.contains(id) })
    }
}
