//! The last log lines of failing services: for the status while they fail, and for the history of the incident.

use std::{collections::BTreeMap, time::Duration};

use trimtab_fleet::{
    Desired,
    report::Happening,
    resource::ResourceId,
    secrets::Keyring,
    spec::{Kind, Spec},
    status::Status,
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
/// Each new reading is a report over mobile data, and a failing service writes all the time. So the time between two is
/// as long as the incident has lasted, within these bounds. A new reason for the failure goes out anyway, and brings one too.
const SOONEST: Duration = Duration::from_secs(2);
const LATEST: Duration = Duration::from_secs(3600);
/// Each entry in the history is a write to the card.
const BETWEEN_ENTRIES: Duration = Duration::from_secs(600);

#[derive(Default)]
pub struct LogTails {
    tails: BTreeMap<ResourceId, Tail>,
    /// For each service, when its lines last went into the history, and for which reason. Until the next entry is
    /// due, one incident that ends with another reason gets an entry too, which takes that reason away.
    entered: BTreeMap<ResourceId, (Duration, Option<String>)>,
    /// Those of services that have stopped failing since [`LogTails::incidents`].
    ended: Vec<(ResourceId, Tail)>,
}

#[derive(Default)]
struct Tail {
    since: Duration,
    /// When it was last read, and why the service was failing then.
    asked: Option<(Duration, String)>,
    reading: Option<Task<String>>,
    lines: Vec<String>,
    read_at: Duration,
    /// The reason for the failure when its lines last went into the history.
    entered_for: Option<String>,
}

impl Tail {
    fn take_in(&mut self, text: String, keyrings: &[&Keyring]) {
        // Scrubbed while it is whole: a secret that has been cut is no longer found.
        let text = keyrings.iter().fold(text, |text, keyring| keyring.scrub(&text));
        let lines: Vec<_> = text.lines().filter(|line| !line.trim().is_empty()).collect();
        self.lines =
            lines[lines.len().saturating_sub(LOG_LINES)..].iter().map(|line| clipped(line, LINE)).collect();
        (self.read_at, self.reading) = (uptime(), None);
    }

    fn is_due(&self, reason: &str) -> bool {
        self.asked.as_ref().is_none_or(|(at, old)| {
            let wait = if old == reason { at.saturating_sub(self.since) } else { Duration::ZERO };
            uptime() >= *at + wait.clamp(SOONEST, LATEST)
        })
    }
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
        let mut services = BTreeMap::new();
        for resource in
            desired.resources.iter().filter(|_| desired.settings.logs && !findings.faults.is_empty())
        {
            let watched =
                findings.faults.get(&resource.id).filter(|_| findings.watched.contains(&resource.id));
            let reason = findings.evidence.ill.get(&resource.id).or(watched.map(|fault| &fault.sentence));
            let Some(reason) = reason else { continue };
            let suspects = match &resource.spec {
                Spec::Probe(probe) => {
                    probe.heals.iter().chain(&resource.needs).chain(&resource.remedies).collect()
                }
                _ => vec![&resource.id],
            };
            for id in suspects.into_iter().filter(|id| id.kind() == Kind::Service) {
                services.entry(id).or_insert_with(|| reason.clone());
            }
        }
        self.ended.extend(self.tails.extract_if(.., |id, _| !keep && !services.contains_key(id)));
        for (id, reason) in services.into_iter().take(SERVICES) {
            let tail =
                self.tails.entry(id.clone()).or_insert_with(|| Tail { since: uptime(), ..Tail::default() });
            if tail.is_due(&reason) && !(keep && tail.asked.is_some()) {
                tail.asked = Some((uptime(), reason));
                match host.init.log_tail(id.name()) {
                    LogTail::Read(text) => tail.take_in(text, keyrings),
                    LogTail::Reading(task) => tail.reading = Some(task),
                }
            }
        }
        for tail in self.tails.values_mut() {
            match tail.reading.as_mut().map(Task::progress) {
                Some(Progress::Running) => findings.busy = true,
                Some(Progress::Ended(text)) => tail.take_in(text, keyrings),
                Some(Progress::Lost) | None => tail.reading = None,
            }
        }
    }

    /// The lines of each incident that is new, has a new reason, or has ended with a reason that is not in the history.
    pub fn incidents(&mut self) -> Vec<Happening> {
        self.entered.retain(|_, (at, _)| uptime() < *at + BETWEEN_ENTRIES);
        let mut happenings = Vec::new();
        while let Some((id, Tail { asked, lines, .. })) = self.ended.pop() {
            let is_other =
                |first: &mut String| !lines.is_empty() && asked.is_some_and(|(_, last)| last != *first);
            if self.entered.get_mut(&id).and_then(|(_, first)| first.take_if(is_other)).is_some() {
                happenings.push(Happening::Log { resource: id.to_string(), lines });
            }
        }
        for (id, tail) in
            self.tails.iter_mut().filter(|(_, tail)| !tail.lines.is_empty() && tail.reading.is_none())
        {
            let reason = tail.asked.as_ref().map(|(_, reason)| reason.clone());
            if tail.entered_for != reason && !self.entered.contains_key(id) {
                self.entered.insert(id.clone(), (uptime(), reason.clone()));
                tail.entered_for = reason;
                happenings.push(Happening::Log { resource: id.to_string(), lines: tail.lines.clone() });
            }
        }
        happenings
    }

    pub fn show(&self, status: &mut Status) {
        for (id, tail) in self.tails.iter().filter(|(_, tail)| !tail.lines.is_empty()) {
            let age = uptime().saturating_sub(tail.read_at).as_secs().try_into().unwrap_or(u32::MAX);
            status.logs.insert(id.to_string(), tail.lines.clone());
            status.log_ages.insert(id.to_string(), age);
        }
    }
}
