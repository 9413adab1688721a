//! From passes to a status, and to events for the server.

use std::{collections::VecDeque, time::Duration};

use trimtab_fleet::{
    report::Happening,
    status::{Action, Drift, Status, Sync},
};

use crate::{
    host::uptime,
    pull::Pulled,
    reconcile::{Findings, Intent},
};

/// What has been repaired and done under the commit in force.
pub struct History {
    device: String,
    /// How many repairs and actions a status lists.
    limit: usize,
    commit: Option<String>,
    repaired: VecDeque<Drift>,
    actions: VecDeque<Action>,
}

/// What happened, and at which uptime.
pub type Happened = (Duration, Happening);

impl History {
    /// `commit` is the one that was in force before this process, so that it is no news.
    pub fn new(device: &str, commit: Option<String>, limit: usize) -> Self {
        Self { device: device.into(), limit, commit, repaired: VecDeque::new(), actions: VecDeque::new() }
    }

    /// `findings` is `None` while no commit is in force.
    pub fn add(
        &mut self,
        pulled: &Pulled,
        findings: Option<&Findings>,
        intent: Intent,
    ) -> (Status, Vec<Happened>) {
        let commit = pulled.in_force.as_ref().map(|state| state.commit.clone());
        let mut events = Vec::new();
        if commit != self.commit {
            events.extend(commit.clone().map(|commit| Happening::Commit { commit }));
            *self = Self::new(&self.device, commit.clone(), self.limit);
        }
        let mut status = Status {
            device: self.device.clone(),
            commit,
            source: pulled.outcome.source,
            warnings: pulled.outcome.warnings.clone(),
            ..Status::default()
        };
        let mut reasons = vec![("source", pulled.outcome.reason.clone())];
        match findings {
            None => {
                status.sync = Sync::Waiting;
                reasons.push(("sync", Some("no commit is in force yet".into())));
            }
            Some(findings) => {
                // A prediction repeats itself on every pass.
                if intent == Intent::Predict {
                    self.actions.clear();
                } else {
                    findings.actions.iter().for_each(log);
                }
                self.note(findings);
                events.extend(findings.actions.iter().cloned().map(Happening::Action));
                events.extend(findings.news.iter().cloned().map(Happening::Drift));
                (status.sync, status.health) = (findings.sync.value, findings.health.value);
                reasons.extend([("sync", findings.sync.reason()), ("health", findings.health.reason())]);
                status.drift = findings.open.iter().chain(&self.repaired).cloned().collect();
                status.actions = self.actions.iter().cloned().collect();
                status.versions = findings.versions.clone();
            }
        }
        status.reasons =
            reasons.into_iter().filter_map(|(axis, reason)| Some((axis.into(), reason?))).collect();
        let now = uptime();
        (status, events.into_iter().map(|event| (now, event)).collect())
    }

    fn note(&mut self, findings: &Findings) {
        self.repaired.extend(findings.news.iter().filter(|drift| drift.repaired).cloned());
        self.actions.extend(findings.actions.iter().cloned());
        self.repaired.drain(..self.repaired.len().saturating_sub(self.limit));
        self.actions.drain(..self.actions.len().saturating_sub(self.limit));
    }
}

fn log(Action { verb, resource, error, .. }: &Action) {
    match error {
        None => tracing::info!("{verb} {resource}"),
        Some(error) => tracing::warn!("{verb} {resource} failed: {error}"),
    }
}
