//! Signed reports to the status server. Nothing that the server says can change the device.

use std::{collections::VecDeque, time::Duration};

use reqwest::{Client, StatusCode, header::CONTENT_TYPE};
use tokio::{sync::mpsc::UnboundedReceiver, time::Instant};
use trimtab_fleet::{
    Digest,
    report::{self, Answer, Report, ReportSigner},
    status::Status,
    text::clipped,
};
use trimtab_git::web;

use crate::{
    config::Config,
    host::{boot_id, clock::time_of_day, jittered},
    store::journal::{Entry, Journal},
};

/// Events kept through an outage. The oldest go first.
const QUEUE: usize = 2000;
/// Entries of each list in one report, which keeps it far below what the server takes.
const BATCH: usize = 100;
const TIMEOUT: Duration = Duration::from_secs(30);
const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(300);

/// What a pass has for the server.
#[derive(Clone)]
pub struct Update {
    pub status: Status,
    pub digest: Option<Digest>,
    pub heartbeat: Duration,
    pub events: Vec<Entry>,
}

pub struct Reporter {
    config: Config,
    server: String,
    signer: ReportSigner,
    client: Option<Client>,
    nonce: String,
    counter: u64,
    journal: Journal,
    queue: VecDeque<Entry>,
}

impl Reporter {
    /// `None` if the device has no server. It starts with what earlier agents could not deliver.
    pub fn new(config: &Config, signer: &ReportSigner) -> Option<Self> {
        let journal = Journal::new(&config.state_dir);
        Some(Self {
            server: config.server.clone()?,
            config: config.clone(),
            signer: signer.clone(),
            client: None,
            nonce: String::new(),
            counter: 0,
            queue: journal.undelivered(time_of_day(config.clock)).into(),
            journal,
        })
    }

    fn enqueue(&mut self, update: &mut Update) {
        self.queue.extend(update.events.drain(..));
        self.queue.drain(..self.queue.len().saturating_sub(QUEUE));
    }

    /// Sends the status and every event that is waiting.
    pub async fn deliver(&mut self, update: &mut Update) -> Result<(), String> {
        self.enqueue(update);
        loop {
            if let Err(error) = self.send(update).await {
                self.client = None;
                return Err(format!("cannot report to {}: {error}", self.server));
            }
            if self.queue.is_empty() {
                return Ok(());
            }
        }
    }

    /// Reports each change at once, and in between at every heartbeat.
    pub async fn serve(mut self, mut updates: UnboundedReceiver<Update>) {
        let Some(mut latest) = updates.recv().await else { return };
        let (mut due, mut retry, mut complaint) = (Instant::now(), FIRST_RETRY, None);
        loop {
            self.enqueue(&mut latest);
            tokio::select! {
                biased;
                update = updates.recv() => {
                    let Some(update) = update else { return };
                    let is_news = (&update.status, update.heartbeat) != (&latest.status, latest.heartbeat) || !update.events.is_empty();
                    if is_news && complaint.is_none() {
                        due = Instant::now();
                    }
                    latest = update;
                }
                () = tokio::time::sleep_until(due) => {
                    let error = self.deliver(&mut latest).await.err();
                    error.iter().filter(|_| error != complaint).for_each(|error| tracing::warn!("{error}"));
                    let wait = if error.is_some() { retry.min(latest.heartbeat) } else { latest.heartbeat.mul_f32(0.9) };
                    retry = if error.is_some() { (retry * 2).min(LONGEST_RETRY) } else { FIRST_RETRY };
                    (due, complaint) = (Instant::now() + jittered(wait), error);
                }
            }
        }
    }

    async fn send(&mut self, update: &Update) -> Result<(), String> {
        let count = self.queue.len().min(BATCH);
        // The first request of a process, and the first after the server restarts, only earns a nonce.
        for _ in 0..2 {
            let (code, answer) = self.post(self.report(update, count)).await?;
            match (code, answer.nonce) {
                (StatusCode::OK, _) => {
                    if let Some(last) = self.queue.drain(..count).next_back() {
                        self.journal.mark_delivered(&last.id);
                    }
                    return Ok(());
                }
                (StatusCode::CONFLICT, Some(nonce)) if nonce.len() <= 256 => self.nonce = nonce,
                _ => {
                    return Err(answer
                        .error
                        .map_or(format!("it answers {code}: check `server`"), |error| clipped(&error, 400)));
                }
            }
        }
        Err("it refuses its own nonce: check that no second machine has this device's keys".into())
    }

    fn report(&self, update: &Update, count: usize) -> Report {
        let mut status = update.status.clone();
        status.drift.truncate(BATCH);
        status.actions.drain(..status.actions.len().saturating_sub(BATCH));
        Report {
            format: report::FORMAT,
            fleet: self.config.anchor.fleet,
            nonce: self.nonce.clone(),
            boot: boot_id(),
            counter: self.counter,
            agent: env!("CARGO_PKG_VERSION").into(),
            digest: update.digest,
            heartbeat_seconds: u32::try_from(update.heartbeat.as_secs()).unwrap_or(u32::MAX).max(1),
            status,
            events: self.queue.iter().take(count).map(Entry::event).collect(),
        }
    }

    async fn post(&mut self, report: Report) -> Result<(StatusCode, Answer), String> {
        self.counter += 1;
        let client = match &self.client {
            Some(client) => client,
            None => self.client.insert(web::client(&self.config.web()?)?),
        };
        let body = serde_json::to_vec(&report).map_err(|error| error.to_string())?;
        let request = client.post(format!("{}{}", self.server, report::PATH)).timeout(TIMEOUT);
        let request = request
            .header(CONTENT_TYPE, "application/json")
            .header(report::SIGNATURE_HEADER, self.signer.sign(&body));
        let mut response = request.body(body).send().await.map_err(|error| web::explain(&error))?;
        let mut body = Vec::new();
        while let Some(chunk) =
            response.chunk().await.map_err(|error| web::explain(&error))?.filter(|_| body.len() < 64 << 10)
        {
            body.extend(chunk);
        }
        match serde_json::from_slice(&body) {
            Ok(answer) => Ok((response.status(), answer)),
            // A captive portal answers 200 too, and the events must not be dropped for that.
            Err(_) => {
                Err(format!("it answers {}, and not as a Trimtab server: check `server`", response.status()))
            }
        }
    }
}
