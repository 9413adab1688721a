//! What one pass found and did.

use std::{collections::BTreeMap, time::Duration};

use trimtab_fleet::{
    secrets::Keyring,
    status::{Action, Drift, Health, Sync},
    text::clipped,
};

const SENTENCE: usize = 400;

#[derive(Debug, Default)]
pub struct Findings {
    pub sync: Axis<Sync>,
    pub health: Axis<Health>,
    /// Gaps that are still open.
    pub open: Vec<Drift>,
    /// Gaps that were closed, or were first found to resist.
    pub news: Vec<Drift>,
    /// What was done, or in a prediction what would be.
    pub actions: Vec<Action>,
    pub versions: BTreeMap<String, String>,
    /// Something is under way whose end is worth waiting for.
    pub busy: bool,
    /// The uptime at which to look again, if that is before the next regular pass.
    pub wake: Option<Duration>,
}

/// The worst value seen, with the first reason for it.
#[derive(Debug, Default)]
pub struct Axis<T> {
    pub value: T,
    reason: String,
    others: usize,
}

impl<T: Copy + Ord + Default> Axis<T> {
    pub fn note(&mut self, value: T, reason: String) {
        if value > self.value {
            *self = Self { value, reason, others: 0 };
        } else if value == self.value {
            self.others += 1;
        }
    }

    pub fn reason(&self) -> Option<String> {
        (self.value != T::default()).then(|| match self.others {
            0 => self.reason.clone(),
            others => format!("{} (and {others} more)", self.reason),
        })
    }
}

impl Findings {
    pub fn action(&mut self, verb: &str, resource: &impl ToString, result: Result<(), String>) {
        let (verb, resource) = (verb.into(), resource.to_string());
        self.actions.push(Action { verb, resource, ok: result.is_ok(), error: result.err() });
    }
    pub fn wake_at(&mut self, uptime: Duration) {
        self.wake = Some(self.wake.map_or(uptime, |earlier| earlier.min(uptime)));
    }

    /// Every text that leaves a pass goes through here, since some of it came from other programs.
    pub fn scrubbed(mut self, keyring: &Keyring) -> Self {
        let drift =
            self.open.iter_mut().chain(&mut self.news).flat_map(|drift| [&mut drift.want, &mut drift.have]);
        let errors = self.actions.iter_mut().filter_map(|action| action.error.as_mut());
        for text in [&mut self.sync.reason, &mut self.health.reason]
            .into_iter()
            .chain(drift)
            .chain(errors)
            .chain(self.versions.values_mut())
        {
            *text = clipped(&keyring.scrub(text), SENTENCE);
        }
        self
    }
}
