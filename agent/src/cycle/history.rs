//! From passes to a status, and to entries in the journal.

use std::collections::VecDeque;

use trimtab_fleet::{
    report::{Happening, Step},
    status::{Action, Drift, Status, Sync},
};

use super::Duty;
use crate::{
    config::Config,
    engine::Findings,
    host::{
        clock::{Clock, time_of_day},
        random,
    },
    pull::Outcome,
    state::{
        in_force::InForce,
        journal::{Entry, Journal},
        tryout,
    },
};

/// Repairs and actions that a running agent's status lists.
const RECENT: usize = 50;

pub fn remedy_line(step @ Step { resource, remedy, outcome, reason, .. }: &Step) -> String {
    let reason = reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
    match step.task() {
        Some(name) => format!("task     {name}: {}{reason}", outcome.as_str()),
        None => format!("remedy   {remedy} for {resource}: {}{reason}", outcome.as_str()),
    }
}

/// What has been repaired and done under the commit in force.
pub struct History {
    device: String,
    duty: Duty,
    clock: Clock,
    journal: Journal,
    /// Tells this process's entries from those of the last.
    run: String,
    entries_made: u64,
    commit: Option<String>,
    repaired: VecDeque<Drift>,
    actions: VecDeque<Action>,
    /// Those that have been logged.
    warnings: Vec<String>,
}

impl History {
    /// `commit` is the one that was in force before this process, so that it is no news.
    pub fn new(config: &Config, commit: Option<String>, duty: Duty) -> Self {
        Self {
            device: config.device.clone(),
            duty,
            clock: config.clock,
            journal: Journal::new(&config.state_dir),
            run: hex::encode(random::bytes::<8>()),
            entries_made: 0,
            commit,
            repaired: VecDeque::new(),
            actions: VecDeque::new(),
            warnings: Vec::new(),
        }
    }

    pub fn add(
        &mut self,
        outcome: &Outcome,
        state: Option<&InForce>,
        findings: &Findings,
        incidents: Vec<Happening>,
    ) -> (Status, Vec<Entry>) {
        let commit = state.map(|state| state.commit.clone()).filter(|commit| commit != tryout::COMMIT);
        let mut happenings = Vec::new();
        if commit != self.commit {
            happenings.extend(commit.clone().map(|commit| Happening::Commit { commit }));
            self.commit.clone_from(&commit);
            if self.duty == Duty::Run {
                (self.repaired, self.actions) = Default::default();
            }
        }
        // A prediction repeats itself on every pass.
        if self.duty == Duty::Plan {
            self.actions.clear();
        }
        self.note(findings);
        happenings.extend(findings.actions.iter().cloned().map(Happening::Action));
        happenings.extend(findings.news.iter().cloned().map(Happening::Drift));
        happenings.extend(findings.steps.iter().cloned().map(Happening::from));
        happenings.extend(incidents);

        let (sync, sync_reason) = match state {
            Some(_) if findings.sync.value != Sync::Synced || outcome.waits.is_none() => {
                (findings.sync.value, findings.sync.reason())
            }
            _ => (Sync::Waiting, outcome.waits.clone().or(Some("no commit is in force yet".into()))),
        };
        let reasons =
            [("source", outcome.reason.clone()), ("sync", sync_reason), ("health", findings.health.reason())];
        let status = Status {
            device: self.device.clone(),
            commit,
            source: outcome.source,
            sync,
            health: findings.health.value,
            reasons: reasons.into_iter().filter_map(|(axis, reason)| Some((axis.into(), reason?))).collect(),
            drift: findings.open.iter().chain(&self.repaired).cloned().collect(),
            actions: self.actions.iter().cloned().collect(),
            versions: findings.versions.clone(),
            warnings: outcome.warnings.iter().chain(&findings.warnings).cloned().collect(),
            logs: Default::default(),
            log_ages: Default::default(),
            gaps: findings.gaps.clone(),
            slots: Vec::new(),
        };
        (
            status,
            if matches!(self.duty, Duty::Run | Duty::Once) {
                self.write(findings, happenings)
            } else {
                Vec::new()
            },
        )
    }

    fn note(&mut self, findings: &Findings) {
        let limit = if self.duty == Duty::Run { RECENT } else { usize::MAX };
        self.repaired.extend(findings.news.iter().filter(|drift| drift.repaired).cloned());
        self.actions.extend(findings.actions.iter().cloned());
        self.repaired.drain(..self.repaired.len().saturating_sub(limit));
        self.actions.drain(..self.actions.len().saturating_sub(limit));
    }

    /// For what has ended after the last pass.
    pub fn add_last(&mut self, findings: &Findings) {
        self.write(findings, findings.actions.iter().cloned().map(Happening::Action).collect());
    }

    /// To the log and the journal.
    fn write(&mut self, findings: &Findings, happenings: Vec<Happening>) -> Vec<Entry> {
        for Action { verb, resource, error, .. } in &findings.actions {
            match error {
                None => tracing::info!("{verb} {resource}"),
                Some(error) => tracing::warn!("{verb} {resource} failed: {error}"),
            }
        }
        findings.steps.iter().for_each(|step| tracing::info!("{}", remedy_line(step)));
        findings
            .warnings
            .iter()
            .filter(|warning| !self.warnings.contains(warning))
            .for_each(|warning| tracing::warn!("{warning}"));
        self.warnings.clone_from(&findings.warnings);
        let entry = |happening| {
            self.entries_made += 1;
            Entry::new(format!("{}-{}", self.run, self.entries_made), time_of_day(self.clock), happening)
        };
        let entries: Vec<_> = happenings.into_iter().map(entry).collect();
        // On a full disk they are still delivered, for as long as this process lives.
        if !entries.is_empty() {
            let _ = self.journal.append(&entries);
        }
        entries
    }
}
