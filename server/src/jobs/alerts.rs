//! Outgoing webhooks for a halted rollout, an escalation, a vital past its limit, and silence: one for each cause, not for each device.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    fmt,
    sync::Arc,
    time::{Duration, Instant},
};

use reqwest::{Client, Url, header::CONTENT_TYPE};
use serde::Deserialize;
use serde_json::json;
use tokio::runtime::Handle;
use trimtab_fleet::rollout::Hearing;
use trimtab_protocol::{
    status::Sync,
    text::{clipped, counted, short_commit},
};
use trimtab_sys::web;

use super::failure_log::FailureLog;
use crate::{
    clock::now,
    counters::Counters,
    devices::{DeviceView, cause, views},
    gaps::ranked,
    state::{FleetSnapshot, State},
    store::{self, SentAlert},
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

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Event {
    Escalated,
    Halted,
    Limit,
    Silent,
}

impl Event {
    const ALL: [Self; 4] = [Self::Escalated, Self::Halted, Self::Limit, Self::Silent];

    /// Whether devices can make up any number of causes for it.
    fn is_unbounded(self) -> bool {
        matches!(self, Self::Escalated | Self::Limit)
    }

    fn as_str(self) -> &'static str {
        ["escalated", "halted", "limit", "silent"][self as usize]
    }
}

/// What one alert is about. It is sent and stored as `EVENT`, or as `EVENT-DETAIL`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[serde(try_from = "String")]
struct AlertKey {
    event: Event,
    detail: Option<String>,
}

impl fmt::Display for AlertKey {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.event.as_str())?;
        self.detail.iter().try_for_each(|detail| write!(f, "-{detail}"))
    }
}

impl TryFrom<String> for AlertKey {
    type Error = &'static str;

    fn try_from(key: String) -> Result<Self, Self::Error> {
        let (name, detail) =
            key.split_once('-').map_or((key.as_str(), None), |(name, detail)| (name, Some(detail.into())));
        let event = Event::ALL.into_iter().find(|event| event.as_str() == name);
        Ok(Self { event: event.ok_or("an alert is of no known event")?, detail })
    }
}

struct Alert {
    /// In the server's own words.
    summary: String,
    /// It may hold a device's words.
    reason: String,
    /// Devices, or a commit.
    subjects: BTreeSet<String>,
    gathering: Duration,
}

impl Alert {
    fn of_devices(what: &str, reason: String, devices: &[&DeviceView]) -> Self {
        let heartbeat =
            devices.iter().filter_map(|view| view.report()).map(|report| report.heartbeat_seconds).max();
        Self {
            summary: format!("{} {what}", counted(devices.len(), "device")),
            reason,
            subjects: devices.iter().map(|view| view.id.into()).collect(),
            gathering: Duration::from_secs(heartbeat.unwrap_or(0).min(GATHERING).into()) + TICK,
        }
    }

    fn body(&self, fleet: &str, key: &AlertKey) -> String {
        let devices: Vec<_> =
            self.subjects.iter().filter(|_| key.event != Event::Halted).map(String::as_str).collect();
        let named = &devices[..devices.len().min(NAMED)];
        let list = if named.is_empty() { String::new() } else { format!(" ({})", inert(&named.join(", "))) };
        let text = format!("{}: {}{list}: {}", inert(fleet), self.summary, inert(&self.reason));
        json!({"event": key.event.as_str(), "fleet": fleet, "cause": key.to_string(), "reason": self.reason, "count": devices.len(), "devices": named, "text": text})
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

fn current(snapshot: &FleetSnapshot, all: &[DeviceView]) -> BTreeMap<AlertKey, Alert> {
    let mut alerts = BTreeMap::new();
    for stage in snapshot.rollout.iter().flat_map(|rollout| rollout.stages()).filter(|stage| stage.halted) {
        let commit = short_commit(stage.commit.as_deref().unwrap_or_default());
        let alert = Alert {
            summary: format!("commit {commit} is halted in wave {}", stage.name),
            reason: stage.reason.unwrap_or_default(),
            subjects: [commit.into()].into(),
            gathering: Duration::ZERO,
        };
        alerts.insert(
            AlertKey { event: Event::Halted, detail: Some(format!("{}-{commit}", stage.name)) },
            alert,
        );
    }
    for group in
        cause::grouped(all).into_iter().filter(|group| group.kind == cause::Kind::Sync(Sync::Escalated))
    {
        let key = AlertKey { event: Event::Escalated, detail: Some(group.cause.id) };
        alerts.insert(key, Alert::of_devices("escalated", group.cause.sentence, &group.devices));
    }
    for gap in ranked(all, now()).iter().filter(|gap| gap.representative.gap.resource.starts_with("vital:")) {
        let devices: Vec<_> = gap.members.iter().map(|member| member.view).collect();
        let alert =
            Alert::of_devices("with a vital to look at", gap.representative.gap.reason.clone(), &devices);
        alerts.insert(AlertKey { event: Event::Limit, detail: Some(gap.id.into()) }, alert);
    }
    let is_silent = |view: &&DeviceView| {
        view.liveness.hearing == Hearing::Silent && view.report().is_some() && !view.entry.retired
    };
    let silent: Vec<_> = all.iter().filter(is_silent).collect();
    if !silent.is_empty() {
        let reason = "no report for 5 heartbeats: check power and network".into();
        alerts.insert(
            AlertKey { event: Event::Silent, detail: None },
            Alert::of_devices("went silent", reason, &silent),
        );
    }
    alerts
}

pub struct Alerts {
    state: Arc<State>,
    counters: Arc<Counters>,
    url: Url,
    client: Client,
    /// The one in which `sent` was read. `None` unless this server leads.
    term: Option<u64>,
    sent: BTreeMap<AlertKey, SentAlert>,
    /// Since when each cause has had something new to tell.
    gathering: HashMap<AlertKey, Instant>,
}

impl Alerts {
    pub fn new(state: Arc<State>, counters: Arc<Counters>, url: Url, client: Client) -> Self {
        Self { state, counters, url, client, term: None, sent: BTreeMap::new(), gathering: HashMap::new() }
    }

    /// A server that has just taken the lead reads what has been sent.
    fn take_term(&mut self) -> store::Result<()> {
        let (before, term) = (self.term.take(), self.state.store.term());
        if term.is_some() && term != before {
            self.sent = self.state.store.read(|reader| reader.alerts())?;
        }
        self.term = term;
        Ok(())
    }

    /// On a thread of its own, so that a slow receiver delays nothing else.
    pub fn run(mut self, runtime: &Handle) {
        let (mut retry, mut failures) = (TICK, FailureLog::default());
        loop {
            failures.note("cannot read which alerts were sent, so none is", self.take_term());
            if self.term.is_none() {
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
                    .state
                    .write(|transaction| transaction.set_alerts(&self.sent))
                    .inspect_err(|error| tracing::error!("cannot store the alerts: {error:#}"));
            }
            retry = if result.is_ok() { TICK } else { (retry * 2).min(LONGEST_RETRY) };
            if let Err(error) = result {
                self.counters.alert_failures.increment();
                tracing::warn!(
                    "cannot send an alert to {}: {error}",
                    self.url.host_str().unwrap_or_default()
                );
            }
            std::thread::sleep(retry.max(pause));
        }
    }

    fn due(&mut self) -> Vec<(AlertKey, Alert)> {
        let (snapshot, now) = (self.state.snapshots.get(), now());
        let all = views(&self.state.presence, &snapshot);
        let mut alerts = current(&snapshot, &all);
        // Only a device that is heard can be over its trouble.
        let unheard: HashSet<_> =
            all.iter().filter(|view| view.liveness.hearing != Hearing::Online).map(|view| view.id).collect();
        self.sent.retain(|cause, sent| {
            sent.subjects.retain(|id| {
                unheard.contains(id.as_str())
                    || alerts.get(cause).is_some_and(|alert| alert.subjects.contains(id))
            });
            !sent.subjects.is_empty() || now < sent.at + QUIET
        });
        let recent =
            self.sent.iter().filter(|(cause, sent)| cause.event.is_unbounded() && now < sent.at + QUIET);
        let mut room = ESCALATIONS.saturating_sub(recent.count());
        alerts.retain(|cause, alert| {
            self.sent
                .get(cause)
                .is_none_or(|sent| now >= sent.at + QUIET && !alert.subjects.is_subset(&sent.subjects))
                && (!cause.event.is_unbounded() || room.checked_sub(1).map(|left| room = left).is_some())
        });
        self.gathering.retain(|cause, _| alerts.contains_key(cause));
        alerts.retain(|cause, alert| {
            self.gathering.entry(cause.clone()).or_insert_with(Instant::now).elapsed() >= alert.gathering
        });
        alerts.into_iter().collect()
    }

    async fn send(&mut self, cause: AlertKey, alert: Alert) -> Result<(), String> {
        let body = alert.body(&self.state.snapshots.get().repo.inventory.name, &cause);
        let request = self.client.post(self.url.clone()).header(CONTENT_TYPE, "application/json").body(body);
        let response =
            request.timeout(Duration::from_secs(20)).send().await.map_err(|error| web::explain(&error))?;
        if !response.status().is_success() {
            return Err(format!("it answers {}: check --alert-url", response.status()));
        }
        tracing::debug!("the alert {cause} is delivered");
        self.sent.insert(cause, SentAlert { at: now(), subjects: alert.subjects });
        Ok(())
    }
}
