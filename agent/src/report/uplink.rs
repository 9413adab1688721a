//! Talking to the server: over the line where there is one, and else in plain requests.

use std::time::Duration;

use reqwest::{
    Client, RequestBuilder, Response, StatusCode, Upgraded,
    header::{CONNECTION, CONTENT_TYPE, UPGRADE},
};
use tokio::{
    sync::watch,
    time::{Instant, timeout},
};
use trimtab_fleet::{
    report::{self, Answer, Greeting, Guidance, Heartbeat, Purpose, Report},
    text::{clipped, is_plain_name},
};
use trimtab_git::{
    web::line::{self, Line},
    wire::is_commit_id,
};
use trimtab_sys::{record, web};

use super::{
    enrolment,
    line_watch::LineWatch,
    request::{TIMEOUT, answer, complaint, read, send},
    server_status::ServerStatus,
};
use crate::{config::Config, host::boot_id, identity::Identity};

const OPENED_FILE: &str = "opened.json";
/// A proxy that passes no upgrade is not asked at every heartbeat.
const LINE_RETRY: Duration = Duration::from_secs(900);
/// How long a busy server is first left alone if it names no time.
const FIRST_WAIT: Duration = Duration::from_secs(1);
/// On the line, one heartbeat in this many is answered.
const PINGS: u64 = 10;
const MOST_ORDERS: usize = 8;
const MOST_CHANNELS: usize = 32;
const LONGEST_ID: usize = 300;

pub struct Uplink {
    config: Config,
    server: String,
    identity: Identity,
    /// False for a dry run.
    is_live: bool,
    client: Option<Client>,
    line: Option<Line<Upgraded>>,
    line_after: Instant,
    is_line_refused: bool,
    pub watch: LineWatch,
    nonce: String,
    /// The nonce under which the server has the vitals.
    vitals_nonce: Option<String>,
    counter: u64,
    /// Kept for a server that has lost its database. The device itself never acts on it.
    opened: Option<String>,
    heard: watch::Sender<ServerStatus>,
    patience: web::Patience,
    /// Since when the server has been turning this device away.
    pub refused_since: Option<Instant>,
}

impl Uplink {
    pub fn new(config: &Config, identity: &Identity, is_live: bool) -> Option<Self> {
        Some(Self {
            server: config.server.clone()?,
            config: config.clone(),
            identity: identity.clone(),
            is_live,
            client: None,
            line: None,
            line_after: Instant::now(),
            is_line_refused: false,
            watch: LineWatch::default(),
            nonce: String::new(),
            vitals_nonce: None,
            counter: 0,
            opened: record::read(&config.state_dir.join(OPENED_FILE)).ok().flatten(),
            heard: watch::channel(ServerStatus::Awaited).0,
            patience: web::Patience::default(),
            refused_since: None,
        })
    }

    pub fn server_status(&self) -> watch::Receiver<ServerStatus> {
        self.heard.subscribe()
    }

    /// For how much longer the server has asked to be left alone.
    pub fn wait_left(&self) -> Option<Duration> {
        self.patience.left()
    }

    /// Whether the server, or a proxy before it, asks for patience.
    fn is_busy(&mut self, response: &Response) -> bool {
        // The server's own 429 names no time, and its body says which limit is reached.
        let is_refusal = response.headers().get(CONTENT_TYPE).is_some_and(|kind| kind == "application/json");
        let busy = web::Busy::of(response.status(), response.headers());
        let Some(busy) = busy.filter(|busy| busy.wait.is_some() || !is_refusal) else { return false };
        let reason = format!(
            "it answers {}, and is left alone for as long as it asks: if that goes on, check its load and limits",
            response.status()
        );
        self.patience.begin(busy, FIRST_WAIT, reason);
        true
    }

    async fn ask(&mut self, request: RequestBuilder) -> Result<(StatusCode, Answer), String> {
        self.patience.check()?;
        let response = send(request).await?;
        if self.is_busy(&response) {
            self.patience.check()?;
        }
        // The nonce that comes before a report says nothing of whether the server has time for that.
        if response.status().is_success() {
            self.patience = web::Patience::default();
        }
        answer(response).await
    }

    /// A failure shows in the server's status.
    pub async fn greet(&mut self) {
        let (fleet, device, opened) =
            (self.config.anchor.fleet, self.config.device.clone(), self.opened.clone());
        let greeting = Greeting { fleet, device, nonce: String::new(), boot: boot_id(), counter: 0, opened };
        let body = |nonce, counter| serde_json::to_vec(&Greeting { nonce, counter, ..greeting.clone() });
        let _ = self.post(report::GREETING_PATH, Purpose::Greeting, body).await;
    }

    /// Its vitals are left out unless they are news, or the server may have lost the last. Returns whether they went along.
    pub async fn report(&mut self, report: &Report, has_new_vitals: bool) -> Result<bool, String> {
        let mut report = report.clone();
        report.progress.iter_mut().for_each(|progress| progress.opened.clone_from(&self.opened));
        let spared = self.vitals_nonce.take().filter(|_| !has_new_vitals);
        let body = |nonce, counter| {
            let vitals = report.vitals.clone().filter(|_| spared.as_ref() != Some(&nonce));
            serde_json::to_vec(&Report { nonce, counter, vitals, ..report.clone() })
        };
        let mut is_sent = false;
        if self.line.is_some() {
            self.counter += 1;
            let body = body(self.nonce.clone(), self.counter).unwrap_or_default();
            let frame = [&self.identity.signer.sign(Purpose::Report, &body)[..], &body].concat();
            is_sent = self.exchange(line::REPORT, &frame).await;
        }
        if !is_sent {
            self.post(report::PATH, Purpose::Report, body).await?;
        }
        self.vitals_nonce = Some(self.nonce.clone());
        Ok(spared != self.vitals_nonce)
    }

    fn heartbeat(&mut self) -> Vec<u8> {
        self.counter += 1;
        Heartbeat::new(&self.identity.signer, &self.nonce, self.counter).to_bytes()
    }

    /// False if the server needs a whole report.
    pub async fn beat(&mut self) -> bool {
        let heartbeat = self.heartbeat();
        if self.line.is_some() {
            let kind = if self.counter.is_multiple_of(PINGS) { line::PING } else { line::HEARTBEAT };
            return self.exchange(kind, &heartbeat).await;
        }
        let url = format!("{}{}/{}", self.server, report::HEARTBEAT_PATH, self.config.device);
        let Ok(client) = self.client() else { return false };
        match self.ask(client.post(url).body(heartbeat)).await {
            Ok((StatusCode::OK, answer)) => {
                self.heed(answer.guidance);
                true
            }
            _ => false,
        }
    }

    /// Upgrades the connection that the last report went over, if there is no line yet.
    pub async fn open_line(&mut self) {
        if self.line.is_some() || Instant::now() < self.line_after {
            return;
        }
        // A server of version 0.1.0 knows only the second.
        for protocol in [line::WEBSOCKET, line::PROTOCOL] {
            let Some(response) = self.ask_for_upgrade(protocol).await else { return };
            let status = response.status();
            if status == StatusCode::SWITCHING_PROTOCOLS {
                self.line = match response.upgrade().await {
                    Ok(stream) if protocol == line::WEBSOCKET => {
                        Some(Line::over_websocket(stream, line::Role::Client).await)
                    }
                    upgraded => upgraded.ok().map(Line::new),
                };
                self.watch.opened();
                return self.heed(None);
            }
            if self.is_busy(&response) || status == StatusCode::CONFLICT || status.is_server_error() {
                return;
            }
            // So that its connection can be used again.
            let _ = timeout(TIMEOUT, read(response)).await;
        }
        if !std::mem::replace(&mut self.is_line_refused, true) {
            tracing::warn!(
                "the server gives no stream, so the device polls: have any proxy pass WebSockets on"
            );
        }
        self.line_after = Instant::now() + LINE_RETRY;
    }

    async fn ask_for_upgrade(&mut self, protocol: &str) -> Option<Response> {
        let url = format!("{}{}/{}", self.server, report::LINE_PATH, self.config.device);
        let request = match self.client().ok()?.get(url) {
            request if protocol == line::WEBSOCKET => web::as_websocket(request),
            request => request.header(CONNECTION, "Upgrade").header(UPGRADE, protocol),
        };
        let request = request.header(report::SIGNATURE_HEADER, report::to_header(&self.heartbeat()));
        timeout(TIMEOUT, request.send()).await.ok()?.ok()
    }

    /// Takes hints, and ends only when the line does.
    pub async fn listen(&mut self) {
        if self.line.is_none() {
            return std::future::pending().await;
        }
        // An answer that nobody waits for is a complaint.
        if self.next_answer().await.is_none() {
            self.watch.cut();
        }
        self.hang_up();
    }

    async fn next_answer(&mut self) -> Option<Answer> {
        loop {
            let (kind, body) = self.line.as_mut()?.receive().await.ok()?;
            let answer =
                || if body.is_empty() { Some(Answer::default()) } else { serde_json::from_slice(&body).ok() };
            match kind {
                line::ANSWER => return answer(),
                line::HINT => self.heed(answer()?.guidance),
                _ => {}
            }
        }
    }

    /// False if the line has ended. Whatever was wrong, a plain request will then find out.
    async fn exchange(&mut self, kind: u8, body: &[u8]) -> bool {
        let attempt = async {
            self.line.as_mut()?.send(kind, body).await.ok()?;
            if kind == line::HEARTBEAT { Some(Answer::default()) } else { self.next_answer().await }
        };
        match timeout(TIMEOUT, attempt).await {
            Ok(Some(Answer { error: None, nonce: None, guidance })) => self.heed(guidance),
            Ok(Some(_)) => self.hang_up(),
            Ok(None) | Err(_) => {
                self.watch.cut();
                self.hang_up()
            }
        }
        if self.line.is_some() {
            self.watch.used();
        }
        self.line.is_some()
    }

    fn hang_up(&mut self) {
        self.line = None;
        self.heed(None);
    }

    /// Without `guidance`, the last still holds.
    fn heed(&mut self, guidance: Option<Guidance>) {
        let Some(mut guidance) = guidance.or_else(|| self.heard.borrow().guidance().cloned()) else { return };
        guidance.open.take_if(|commit| !is_commit_id(commit));
        guidance.remedies.retain(|order| {
            let mut texts = order.parameters.iter().flat_map(|(name, value)| [name, value]);
            is_plain_name(&order.approval)
                && order.parameters.len() <= report::MOST_PARAMETERS
                && texts.all(|text| text.len() <= report::LONGEST_CHOICE)
        });
        guidance.channels.retain(|request| is_plain_name(&request.id));
        guidance.channels.truncate(MOST_CHANNELS);
        guidance.remedies.truncate(MOST_ORDERS);
        for text in guidance.remedies.iter_mut().flat_map(|order| [&mut order.resource, &mut order.remedy]) {
            *text = clipped(text, LONGEST_ID);
        }
        if !is_plain_name(&guidance.wave) {
            guidance.wave = "?".into();
        }
        if guidance.open.is_some() && guidance.open != self.opened && self.is_live {
            self.opened.clone_from(&guidance.open);
            let _ = record::write(&self.config.state_dir.join(OPENED_FILE), &self.opened);
        }
        self.say(ServerStatus::Answered { guidance, on_line: self.line.is_some() });
    }

    fn say(&self, heard: ServerStatus) {
        self.heard.send_if_modified(|last| std::mem::replace(last, heard.clone()) != heard);
    }

    fn client(&mut self) -> Result<Client, String> {
        match &self.client {
            Some(client) => Ok(client.clone()),
            None => Ok(self.client.insert(web::client(&self.config.network.options()?)?).clone()),
        }
    }

    async fn post(
        &mut self,
        path: &str,
        purpose: Purpose,
        body: impl Fn(String, u64) -> serde_json::Result<Vec<u8>>,
    ) -> Result<(), String> {
        let attempt = async {
            let client = self.client()?;
            // The first request of a process, and the first after the server restarts, only earns a nonce.
            for _ in 0..2 {
                self.counter += 1;
                let body = body(self.nonce.clone(), self.counter).map_err(|error| error.to_string())?;
                let signature = report::to_header(&self.identity.signer.sign(purpose, &body));
                let request =
                    client.post(format!("{}{path}", self.server)).header(report::SIGNATURE_HEADER, signature);
                match self.ask(request.header(CONTENT_TYPE, "application/json").body(body)).await? {
                    (StatusCode::OK, answer) => return Ok(answer.guidance.unwrap_or_default()),
                    (StatusCode::CONFLICT, Answer { nonce: Some(nonce), .. }) if nonce.len() <= 256 => {
                        self.nonce = nonce;
                        self.watch.server_has_restarted();
                    }
                    (code @ StatusCode::FORBIDDEN, answer) if self.is_live => {
                        self.refused_since.get_or_insert_with(Instant::now);
                        return Err(self.enrol(&client).await?.unwrap_or_else(|| complaint(code, answer)));
                    }
                    (code, answer) => return Err(complaint(code, answer)),
                }
            }
            Err("it refuses its own nonce: check that only one server answers at that address".into())
        };
        let result = attempt.await.map_err(|error| format!("cannot report to {}: {error}", self.server));
        match &result {
            Ok(guidance) => {
                self.refused_since = None;
                self.heed(Some(guidance.clone()));
            }
            Err(error) if self.is_live && self.wait_left().is_some() => {
                self.say(ServerStatus::Busy(error.clone()))
            }
            Err(error) => {
                self.client = None;
                self.say(ServerStatus::Silent(error.clone()));
            }
        }
        result.map(drop)
    }

    /// Says how the request to join went. `None` without a join token.
    async fn enrol(&mut self, client: &Client) -> Result<Option<String>, String> {
        let Some(request) = enrolment::request(client, &self.config, &self.identity)? else {
            return Ok(None);
        };
        Ok(Some(match self.ask(request).await? {
            (StatusCode::ACCEPTED, _) => format!(
                "the device waits to be accepted, with the key {}: run `trimtab device accept {}`, and push",
                self.identity.signer.public().fingerprint(),
                self.config.device
            ),
            (code, answer) => complaint(code, answer),
        }))
    }
}
