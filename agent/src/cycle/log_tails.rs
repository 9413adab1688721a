//! The last log lines of failing services, for the status.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use trimtab_fleet::{
    Desired,
    resource::ResourceId,
    secrets::Keyring,
    spec::{Kind, Spec},
    text::clipped,
};

use crate::{
    engine::Findings,
    host::{
        Host,
        init::{LOG_LINES, LogTail},
        task::{Progress, Task},
        uptime,
    },
};

const SERVICES: usize = 3;
const LINE: usize = 300;
/// Each new reading is a report over mobile data, and a failing service writes all the time.
const REFRESH: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub struct LogTails(BTreeMap<ResourceId, Tail>);

#[derive(Default)]
struct Tail {
    asked_at: Option<Duration>,
    reading: Option<Task<String>>,
    lines: Vec<String>,
}

impl LogTails {
    /// With `keep`, the lines of a service that is well again stay: after a rollback they are the evidence.
    pub fn follow(
        &mut self,
        host: &Host,
        desired: &Desired,
        findings: &mut Findings,
        keyrings: &[&Keyring],
        keep: bool,
    ) {
        let ill =
            desired.resources.iter().filter(|resource| findings.evidence.ill.contains_key(&resource.id));
        let suspects = ill.flat_map(|resource| match &resource.spec {
            Spec::Probe(probe) => {
                probe.heals.iter().chain(&resource.needs).chain(&resource.remedies).collect()
            }
            _ => vec![&resource.id],
        });
        let services: BTreeSet<_> =
            suspects.filter(|id| id.kind() == Kind::Service && desired.settings.logs).collect();
        self.0.retain(|id, _| keep || services.contains(id));
        for id in services.into_iter().take(SERVICES) {
            let tail = self.0.entry(id.clone()).or_default();
            if tail.asked_at.is_none_or(|at| !keep && uptime() > at + REFRESH) {
                tail.asked_at = Some(uptime());
                match host.init.log_tail(id.name()) {
                    LogTail::Read(text) => tail.lines = last_lines(text, keyrings),
                    LogTail::Reading(task) => tail.reading = Some(task),
                }
            }
        }
        for tail in self.0.values_mut() {
            match tail.reading.as_mut().map(Task::progress) {
                Some(Progress::Running) => findings.busy = true,
                Some(Progress::Ended(text)) => {
                    (tail.lines, tail.reading) = (last_lines(text, keyrings), None)
                }
                Some(Progress::Lost) | None => tail.reading = None,
            }
        }
    }

    pub fn lines(&self) -> BTreeMap<String, Vec<String>> {
        let written = self.0.iter().filter(|(_, tail)| !tail.lines.is_empty());
        written.map(|(id, tail)| (id.to_string(), tail.lines.clone())).collect()
    }
}

fn last_lines(text: String, keyrings: &[&Keyring]) -> Vec<String> {
    // Scrubbed while it is whole: a secret that has been cut is no longer found.
    let text = keyrings.iter().fold(text, |text, keyring| keyring.scrub(&text));
    let lines: Vec<_> = text.lines().filter(|line| !line.trim().is_empty()).collect();
    lines[lines.len().saturating_sub(LOG_LINES)..].iter().map(|line| clipped(line, LINE)).collect()
}
