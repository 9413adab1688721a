//! What a gate sees of a device, and what it remembers.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{
    Digest,
    report::Report,
    status::{Health, Sync},
    text::clipped,
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Connectivity {
    Online,
    /// The server has not been up for long enough to know.
    Awaited,
    Late,
    #[default]
    Silent,
}

/// What the server knows of a device.
#[derive(Clone, Copy, Debug, Default)]
pub struct Observation<'a> {
    pub hearing: Connectivity,
    pub report: Option<&'a Report>,
    /// For how long it has been seen healthy in the state that it reports.
    pub soaked: Duration,
    /// Two machines report under its identity, so it can fail and cannot pass.
    pub is_cloned: bool,
}

/// When a device was last online.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum LastOnline {
    BeforeOffer,
    /// After the offer of an earlier state that no later wave has, which may be what silenced it.
    SinceEarlierState,
    AfterOffer,
}

/// What is remembered of one device and one state, from the moment of the offer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Evidence {
    pub wave: usize,
    pub digest: Option<Digest>,
    #[serde(rename = "heard")]
    pub last_online: LastOnline,
    /// Its part in a halt. A device that recovers, tries again or leaves the wave does not undo that.
    pub failure: Option<String>,
    /// The wave halted while this state was on offer, so it is offered no more.
    pub frozen: bool,
}

/// One gate's evidence, by device. Those of earlier waves have passed their own gate, and can still halt this one.
pub(super) type EvidenceByDevice = BTreeMap<String, Evidence>;

impl Evidence {
    /// For a device of `wave` that is offered `digest`.
    pub fn after(before: Option<&Self>, wave: usize, digest: Option<Digest>) -> Self {
        let last_online = match before {
            Some(same) if same.digest == digest => return Self { wave, ..same.clone() },
            Some(other) if other.counts() => LastOnline::SinceEarlierState,
            _ => LastOnline::BeforeOffer,
        };
        Self { wave, digest, last_online, failure: None, frozen: false }
    }

    pub fn counts(&self) -> bool {
        self.last_online != LastOnline::BeforeOffer
    }

    /// Takes `seen` in, and says why the device has failed, if it has.
    pub fn note(&mut self, seen: &Observation) -> Option<String> {
        if seen.hearing == Connectivity::Online {
            self.last_online = LastOnline::AfterOffer;
        }
        self.failure.clone().or_else(|| self.fresh_failure(seen))
    }

    fn fresh_failure(&self, seen: &Observation) -> Option<String> {
        let Some(digest) = self.digest else {
            return Some("the commit is invalid for it: run `trimtab check`".into());
        };
        if self.counts() && seen.hearing == Connectivity::Silent {
            return Some("it went silent after the offer".into());
        }
        // Of a device that was offline before the offer, the last report is out of date.
        let report = seen.report.filter(|_| self.last_online == LastOnline::AfterOffer)?;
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
}
