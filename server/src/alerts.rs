//! Outgoing webhooks for a halted rollout, an escalation and silence: one for each cause, not for each device.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    sync::Arc,
    time::{Duration, Instant},
};

use reqwest::{Client, Url, header::CONTENT_TYPE};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::runtime::Handle;
use trimtab_fleet::{
    rollout::Hearing,
    status::Sync,
    text::{clipped, counted, short_commit},
};
use trimtab_git::web;

use crate::{
    app::{App, Board, now},
    cause,
    glance::{Glance, glances},
};

const TICK: Duration = Duration::from_secs(1);
/// Devices with one cause show it within a heartbeat of each other. An alert waits that long for them, up to this.
const GATHERING: u32 = 60;
/// A cause that reaches more devices is told again, but not within this many seconds.
const QUIET: i64 = 900;
const LONGEST_RETRY: Duration = Duration::from_secs(300);
const NAMED: usize = 20;
/// Devices write their own reasons, so one of them could make up any number of causes.
const ESCALATIONS: usize = 20;

/// What has been told of one cause.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Sent {
    at: i64,
    subjects: BTreeSet<String>,
}

struct Alert {
    event: &'static str,
    /// In the server's own words.
    summary: String,
    /// It may hold a device's words.
    reason: String,
    /// Devices, or a commit.
    subjects: BTreeSet<String>,
    gathering: Duration,
}

impl Alert {
    fn of_devices(event: &'static str, what: &str, reason: String, devices: &[&Glance]) -> Self {
        let heartbeat =
            devices.iter().filter_map(|glance| glance.report()).map(|report| report.heartbeat_seconds).max();
        Self {
            event,
            summary: format!("{} {what}", counted(devices.len(), "device")),
            reason,
            subjects: devices.iter().map(|glance| glance.id.into()).collect(),
            gathering: Duration::from_secs(heartbeat.unwrap_or(0).min(GATHERING).into()) + TICK,
        }
    }

    fn body(&self, fleet: &str, cause: &str) -> String {
        let devices: Vec<_> =
            self.subjects.iter().filter(|_| self.event != "halted").map(String::as_str).collect();
        let named = &devices[..devices.len().min(NAMED)];
        let list = if named.is_empty() { String::new() } else { format!(" ({})", inert(&named.join(", "))) };
        let text = format!("{}: {}{list}: {}", inert(fleet), self.summary, inert(&self.reason));
        json!({"event": self.event, "fleet": fleet, "cause": cause, "reason": self.reason, "count": devices.len(), "devices": named, "text": text})
            .to_string()
    }
}

/// As code, and without what a chat would still take for a mention, a link or the end of the code.
fn inert(text: &str) -> String {
    let plain = |c| match c {
        '`' => '\'',
        '<' => '‹',
        '>' => '›',
        '@' => '＠',
        '&' => '＆',
        other => other,
    };
    format!("`{}`", clipped(text, 600).chars().map(plain).collect::<String>())
}

fn current(board: &Board, all: &[Glance]) -> BTreeMap<String, Alert> {
    let mut alerts = BTreeMap::new();
    for stage in board.rollout.iter().flat_map(|rollout| rollout.stages()).filter(|stage| stage.halted) {
        let commit = short_commit(stage.commit.as_deref().unwrap_or_default());
        let alert = Alert {
            event: "halted",
            summary: format!("commit {commit} is halted in wave {}", stage.name),
            reason: stage.reason.unwrap_or_default(),
            subjects: [commit.into()].into(),
            gathering: Duration::ZERO,
        };
        alerts.insert(format!("halted-{}-{commit}", stage.name), alert);
    }
    let escalated =
        cause::grouped(all).into_iter().filter(|(cause, _)| cause.kind == Sync::Escalated.as_str());
    for (cause, devices) in escalated {
        alerts.insert(
            format!("escalated-{}", cause.id),
            Alert::of_devices("escalated", "escalated", cause.sentence, &devices),
        );
    }
    let is_silent = |glance: &&Glance| {
        glance.seen.hearing == Hearing::Silent && glance.report().is_some() && !glance.listed.retired
    };
    let silent: Vec<_> = all.iter().filter(is_silent).collect();
    if !silent.is_empty() {
        let reason = "no report for 5 heartbeats: check power and network".into();
        alerts.insert("silent".into(), Alert::of_devices("silent", "went silent", reason, &silent));
    }
    alerts
}

pub struct Alerts {
    app: Arc<App>,
    url: Url,
    client: Client,
    /// The one in which `sent` was read.
    term: Option<u64>,
    sent: BTreeMap<String, Sent>,
    /// Since when each cause has had something new to tell.
    gathering: HashMap<String, Instant>,
}

impl Alerts {
    pub fn new(app: Arc<App>, url: Url, client: Client) -> Self {
        Self { app, url, client, term: None, sent: BTreeMap::new(), gathering: HashMap::new() }
    }

    /// Whether this server leads. If it has only just begun to, it reads what has been sent.
    fn leads(&mut self) -> bool {
        let mut database = self.app.database();
        let term = database.term();
        if term.is_some() && term != self.term {
            let Ok(sent) = database.alerts() else { return false };
            (self.sent, self.term) = (sent, term);
        }
        term.is_some()
    }

    /// On a thread of its own, so that a slow receiver delays nothing else.
    pub fn keep_sending(mut self, runtime: &Handle) {
        let mut retry = TICK;
        loop {
            if !self.leads() {
                std::thread::sleep(TICK);
                continue;
            }
            let (before, started) = (self.sent.clone(), Instant::now());
            let due = self.due();
            let pause = (started.elapsed() * 20).clamp(TICK, TICK * 10);
            let result =
                due.into_iter().try_for_each(|(cause, alert)| runtime.block_on(self.send(cause, alert)));
            if self.sent != before {
                let _ = self
                    .app
                    .write(|database| database.set_alerts(&self.sent))
                    .inspect_err(|error| tracing::error!("cannot store the alerts: {error:#}"));
            }
            retry = if result.is_ok() { TICK } else { (retry * 2).min(LONGEST_RETRY) };
            if let Err(error) = result {
                self.app.counters.alert_failed();
                tracing::warn!(
                    "cannot send an alert to {}: {error}",
                    self.url.host_str().unwrap_or_default()
                );
            }
            std::thread::sleep(retry.max(pause));
        }
    }

    fn due(&mut self) -> Vec<(String, Alert)> {
        let (board, now) = (self.app.board(), now());
        let all = glances(&self.app, &board);
        let mut alerts = current(&board, &all);
        // Only a device that is heard can be over its trouble.
        let unheard: HashSet<_> = all
            .iter()
            .filter(|glance| glance.seen.hearing != Hearing::Online)
            .map(|glance| glance.id)
            .collect();
        self.sent.retain(|cause, sent| {
            sent.subjects.retain(|id| {
                unheard.contains(id.as_str())
                    || alerts.get(cause).is_some_and(|alert| alert.subjects.contains(id))
            });
            !sent.subjects.is_empty() || now < sent.at + QUIET
        });
        let recent =
            self.sent.iter().filter(|(cause, sent)| cause.starts_with("escalated") && now < sent.at + QUIET);
        let mut room = ESCALATIONS.saturating_sub(recent.count());
        alerts.retain(|cause, alert| {
            self.sent
                .get(cause)
                .is_none_or(|sent| now >= sent.at + QUIET && !alert.subjects.is_subset(&sent.subjects))
                && (alert.event != "escalated" || room.checked_sub(1).map(|left| room = left).is_some())
        });
        self.gathering.retain(|cause, _| alerts.contains_key(cause));
        alerts.retain(|cause, alert| {
            self.gathering.entry(cause.clone()).or_insert_with(Instant::now).elapsed() >= alert.gathering
        });
        alerts.into_iter().collect()
    }

    async fn send(&mut self, cause: String, alert: Alert) -> Result<(), String> {
        let body = alert.body(&self.app.board().repo.inventory.name, &cause);
        let request = self.client.post(self.url.clone()).header(CONTENT_TYPE, "application/json").body(body);
        let response =
            request.timeout(Duration::from_secs(20)).send().await.map_err(|error| web::explain(&error))?;
        if !response.status().is_success() {
            return Err(format!("it answers {}: check --alert-url", response.status()));
        }
        self.sent.insert(cause, Sent { at: now(), subjects: alert.subjects });
        Ok(())
    }
}
