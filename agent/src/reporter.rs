//! Signed reports to the status server. Nothing that the server says can change the device.

use std::{collections::VecDeque, time::Duration};

use reqwest::{Client, StatusCode, header::CONTENT_TYPE};
use tokio::{sync::mpsc::UnboundedReceiver, time::Instant};
use trimtab_fleet::{
    Digest,
    report::{self, Answer, Event, Report, ReportSigner},
    status::Status,
    text::clipped,
};
use trimtab_git::web;

use crate::{
    config::Config,
    history::Happened,
    host::{boot_id, jittered, random, uptime},
};

/// Events kept through an outage. The oldest go first.
const QUEUE: usize = 1000;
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
    pub events: Vec<Happened>,
}

pub struct Reporter {
    config: Config,
    server: String,
    signer: ReportSigner,
    client: Option<Client>,
    nonce: String,
    counter: u64,
    /// Tells this process's events from those of the last.
    run: String,
    events_made: u64,
    queue: VecDeque<(u64, Happened)>,
}

impl Reporter {
    /// `None` if the device has no server.
    pub fn new(config: &Config, signer: &ReportSigner) -> Option<Self> {
        Some(Self {
            server: config.server.clone()?,
            config: config.clone(),
            signer: signer.clone(),
            client: None,
            nonce: String::new(),
            counter: 0,
            run: hex::encode(random::<8>()),
            events_made: 0,
            queue: VecDeque::new(),
        })
    }

    fn enqueue(&mut self, update: &mut Update) {
        for event in update.events.drain(..) {
            self.events_made += 1;
            self.queue.push_back((self.events_made, event));
        }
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
                    self.queue.drain(..count);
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
        let (now, seconds) = (uptime(), |time: Duration| u32::try_from(time.as_secs()).unwrap_or(u32::MAX));
        let event = |(number, (at, happening)): &(u64, Happened)| Event {
            id: format!("{}-{number}", self.run),
            age_seconds: seconds(now.saturating_sub(*at)),
            happening: happening.clone(),
        };
        Report {
            format: report::FORMAT,
            fleet: self.config.anchor.fleet,
            nonce: self.nonce.clone(),
            boot: boot_id(),
            counter: self.counter,
            agent: env!("CARGO_PKG_VERSION").into(),
            digest: update.digest,
            heartbeat_seconds: seconds(update.heartbeat).max(1),
            status,
            events: self.queue.iter().take(count).map(event).collect(),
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
