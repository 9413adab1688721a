//! Signed reports to the status server. All that the server can say back is which commit to look at, and what to consider of the things that it lists.

mod enrolment;
mod line_watch;
mod request;
mod server_status;
mod uplink;
mod vitals;

use std::{collections::VecDeque, sync::Arc, time::Duration};

use tokio::{
    sync::{mpsc::UnboundedReceiver, watch},
    time::Instant,
};
use trimtab_fleet::{
    Digest,
    duration::Span,
    report::{self, Facts, Offers, Progress, Report},
    status::Status,
    vitals::Vitals,
};

pub use self::{enrolment::inquire, server_status::ServerStatus};
use self::{uplink::Uplink, vitals::VitalsBudget};
use crate::{
    config::Config,
    host::{
        boot_id,
        clock::time_of_day,
        facts::facts,
        random::{chance, jittered},
        traffic,
    },
    identity::Identity,
    state::journal::{Entry, Journal},
};

/// Events kept through an outage. The oldest go first.
const QUEUE: usize = 2000;
/// Entries of each list in one report, which keeps it far below what the server takes.
const BATCH: usize = 100;
const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(300);
/// A device that waits to be accepted, or was removed, pays for a connection and a report at each try.
const LONGEST_WHEN_REFUSED: Duration = Duration::from_secs(1800);
/// When a server restarts, its devices come back over this time.
const RECONNECTION: Duration = Duration::from_secs(20);
/// Data used is worth a report of its own from this much.
const TRAFFIC: u64 = 256 << 10;

/// What a pass has for the server.
#[derive(Clone, PartialEq)]
pub struct Update {
    pub status: Status,
    pub digest: Option<Digest>,
    pub progress: Progress,
    pub heartbeat: Span,
    pub events: Vec<Entry>,
    pub vitals: Option<Arc<Vitals>>,
    pub offers: Offers,
}

impl Update {
    /// That its gaps and log lines have grown older is no news, and its vitals are judged apart.
    fn repeats(&self, other: &Self) -> bool {
        let ageless = |update: &Self| {
            let mut update = Self { vitals: None, ..update.clone() };
            update.status.log_ages.clear();
            update.status.gaps.iter_mut().for_each(|gap| gap.age_seconds = 0);
            update
        };
        ageless(self) == ageless(other)
    }
}

pub struct Reporter {
    uplink: Uplink,
    fleet: Digest,
    facts: Facts,
    journal: Journal,
    queue: VecDeque<Entry>,
    /// What the server has, so that a heartbeat can stand for it.
    acknowledged: Option<Update>,
    /// The part of [`traffic::total`] that the server has been told of.
    told_bytes: u64,
    vitals: VitalsBudget,
}

impl Reporter {
    /// `None` if the device has no server. It starts with what earlier agents could not deliver.
    pub fn new(config: &Config, identity: &Identity) -> Option<Self> {
        let (uplink, journal) = (Uplink::new(config, identity, true)?, Journal::new(&config.state_dir));
        let undelivered = journal.undelivered(time_of_day(config.clock));
        let undelivered = undelivered.inspect_err(|error| {
            tracing::warn!("earlier events cannot be read, and are not reported: {error}")
        });
        Some(Self {
            uplink,
            fleet: config.anchor.fleet,
            facts: facts(&config.root),
            queue: undelivered.unwrap_or_default().into(),
            journal,
            acknowledged: None,
            told_bytes: 0,
            vitals: VitalsBudget::new(),
        })
    }

    /// What the server says, for a command that must change nothing here or there.
    pub async fn peek(config: &Config, identity: &Identity) -> watch::Receiver<ServerStatus> {
        let Some(mut uplink) = Uplink::new(config, identity, false) else { return ServerStatus::absent() };
        uplink.greet().await;
        uplink.server_status()
    }

    pub fn server_status(&self) -> watch::Receiver<ServerStatus> {
        self.uplink.server_status()
    }

    /// What the status should say about the line to the server, if anything.
    pub fn line_warning(&self) -> watch::Receiver<Option<String>> {
        self.uplink.watch.warning()
    }

    pub async fn greet(&mut self) {
        self.uplink.greet().await;
    }

    /// Whether the server does not know this device's key.
    pub fn is_refused(&self) -> bool {
        self.uplink.refused_since.is_some()
    }

    fn enqueue(&mut self, update: &mut Update) {
        self.queue.extend(update.events.drain(..));
        self.queue.drain(..self.queue.len().saturating_sub(QUEUE));
    }

    /// Sends the status and every event that is waiting, or a heartbeat if the server has it all.
    pub async fn deliver(&mut self, update: &mut Update) -> Result<(), String> {
        self.enqueue(update);
        let known = self.acknowledged.take();
        let has_rest = known.as_ref().is_some_and(|known| known.repeats(update))
            && self.queue.is_empty()
            && traffic::total() - self.told_bytes < TRAFFIC;
        let is_for_vitals = has_rest && self.vitals.calls_for_report(update.vitals.as_deref());
        let has_new_gaps = known.is_some_and(|known| known.status.warnings != update.status.warnings);
        let is_known = has_rest && !is_for_vitals;
        tracing::debug!(
            "the server gets {}",
            if is_known { "a heartbeat, since it has the rest" } else { "a report" }
        );
        let mut is_done = is_known && self.uplink.beat().await;
        while !is_done {
            let (count, bytes) = (self.batch(), traffic::total());
            let report = self.report(update, count, bytes - self.told_bytes);
            let has_news =
                report.vitals.as_ref().is_some_and(|vitals| self.vitals.go_along(vitals, has_new_gaps));
            if self.uplink.report(&report, has_news).await? {
                report.vitals.iter().for_each(|vitals| self.vitals.sent(vitals, &report, is_for_vitals));
            }
            if let Some(last) = self.queue.drain(..count).next_back() {
                self.journal.mark_delivered(&last.id);
            }
            (self.told_bytes, is_done) = (bytes, self.queue.is_empty());
        }
        self.acknowledged = Some(update.clone());
        Ok(())
    }

    /// Reports each change at once, and in between at every heartbeat.
    pub async fn serve(mut self, mut updates: UnboundedReceiver<Update>) {
        self.greet().await;
        let Some(mut latest) = updates.recv().await else { return };
        let (mut due, mut retry, mut complaint) = (Instant::now(), FIRST_RETRY, None);
        loop {
            self.enqueue(&mut latest);
            let heartbeat = latest.heartbeat.get();
            self.uplink.watch.heartbeat = heartbeat;
            tokio::select! {
                biased;
                update = updates.recv() => {
                    let Some(update) = update else { return };
                    let may_be_accepted = self.is_refused() && update.status.commit != latest.status.commit;
                    let is_news = !update.repeats(&latest) || self.vitals.calls_for_report(update.vitals.as_deref());
                    if is_news && (complaint.is_none() || may_be_accepted) {
                        due = Instant::now();
                    }
                    latest = update;
                }
                () = self.uplink.listen() => {
                    due = due.min(Instant::now() + (heartbeat / 3).min(RECONNECTION).mul_f64(chance()));
                }
                () = tokio::time::sleep_until(due) => {
                    let error = self.deliver(&mut latest).await.err();
                    match &error {
                        None => self.uplink.open_line().await,
                        Some(error) if complaint.as_ref() != Some(error) => tracing::warn!("{error}"),
                        Some(_) => {}
                    }
                    let wait = match (&error, self.uplink.refused_since) {
                        (None, _) => heartbeat.mul_f32(0.9),
                        (Some(_), None) => retry.min(heartbeat),
                        (Some(_), Some(since)) => (since.elapsed() / 10).clamp(FIRST_RETRY, LONGEST_WHEN_REFUSED),
                    };
                    retry = if error.is_some() { (retry * 2).min(LONGEST_RETRY) } else { FIRST_RETRY };
                    // Devices that were told the same time must not all come back at once.
                    let asked = self.uplink.wait_left().map(|left| left.mul_f64(1.0 + chance() / 5.0));
                    (due, complaint) = (Instant::now() + jittered(wait).max(asked.unwrap_or_default()), error);
                }
            }
        }
    }

    /// How many of the events that wait go into the next report. There is room for the largest.
    fn batch(&self) -> usize {
        let sizes =
            self.queue.iter().take(BATCH).map(|entry| serde_json::to_vec(entry).map_or(0, |json| json.len()));
        let totals = sizes.scan(0, |total, size| Some(std::mem::replace(total, *total + size)));
        totals.take_while(|before| *before < report::LARGEST / 4).count()
    }

    /// The uplink adds what only it knows.
    fn report(&self, update: &Update, count: usize, bytes: u64) -> Report {
        let mut status = update.status.clone();
        status.drift.truncate(BATCH);
        status.actions.drain(..status.actions.len().saturating_sub(BATCH));
        Report {
            format: report::FORMAT,
            fleet: self.fleet,
            nonce: String::new(),
            boot: boot_id(),
            counter: 0,
            agent: env!("CARGO_PKG_VERSION").into(),
            digest: update.digest,
            heartbeat_seconds: update.heartbeat.whole_seconds(),
            status,
            events: self.queue.iter().take(count).map(Entry::event).collect(),
            progress: Some(update.progress.clone()),
            facts: self.facts.clone(),
            bytes,
            vitals: update.vitals.clone(),
            offers: Some(Box::new(update.offers.clone())),
        }
    }
}
