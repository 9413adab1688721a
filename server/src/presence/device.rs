//! One device: its sessions, its last report, its soak time, and whether a second machine uses its identity.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use serde::{Deserialize, Serialize};
use tokio::sync::Notify;
use trimtab_fleet::rollout::{Hearing, Observation};
use trimtab_protocol::{
    report::Report,
    status::{Health, Link, Sync},
};

use super::{
    listening::Moment,
    report::{ReceivedReport, SLACK, link_after, link_changes},
};
use crate::{
    clock::now_in_micros,
    rate::{LeakyBucket, Rate},
};

/// Of its messages and its requests to the mirror together.
const RATE: Rate = Rate { burst: 100.0, per_second: 10.0 };
const SESSIONS: usize = 6;

/// What a server has admitted, for the other servers.
#[derive(Serialize, Deserialize)]
pub struct Message {
    pub device: String,
    serial: u64,
    nonce: String,
    counter: u64,
    /// Unix time in microseconds.
    time: u64,
    #[serde(rename = "said")]
    kind: MessageKind,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum MessageKind {
    Greeting,
    Heartbeat,
    Report(Arc<Report>),
}

impl Message {
    pub fn new(device: &str, serial: u64, nonce: &str, counter: u64, kind: MessageKind) -> Self {
        Self { device: device.into(), serial, nonce: nonce.into(), counter, time: now_in_micros(), kind }
    }
}

/// One agent process, known by its nonce.
struct Session {
    serial: u64,
    nonce: String,
    counter: u64,
    /// `None` if it has only greeted.
    heard: Option<ReceivedReport>,
}

#[derive(Default)]
pub struct Presence {
    /// The most recently used is last.
    sessions: Vec<Session>,
    /// No session up to this serial may begin, since it may have been one already.
    forgotten: u64,
    last: Option<ReceivedReport>,
    /// The session of `last`, and when. `None` if that is from before this process.
    spoke: Option<(u64, Instant)>,
    /// When it last asked what is open to it, unless it has reported since.
    greeted: Option<Instant>,
    /// The last report of another machine under this identity.
    duplicate: Option<Box<ReceivedReport>>,
    soaked: Duration,
    /// Not stored yet.
    bytes: u64,
    requests: LeakyBucket,
    pub streams: usize,
    /// Has its streams look whether its guidance has changed.
    pub wake: Arc<Notify>,
}

/// A device at one instant.
#[derive(Clone)]
pub struct Liveness {
    /// Of two machines, the one that is doing worse.
    pub last: Option<ReceivedReport>,
    pub duplicate: Option<Box<ReceivedReport>>,
    pub hearing: Hearing,
    /// Before this time, only a message can change the above, the link of a report, or whether it is excused.
    pub until: i64,
    soaked: Duration,
    /// Where a greeting says more than `hearing`: it may have taken the offer, and been cut off by it.
    by_greeting: Option<Hearing>,
}

impl Liveness {
    pub fn observation(&self) -> Observation<'_> {
        Observation {
            hearing: self.by_greeting.unwrap_or(self.hearing),
            report: self.last.as_ref().map(|last| &*last.report),
            soaked: self.soaked,
            is_cloned: self.duplicate.is_some(),
        }
    }
}

/// What the database has yet to learn of a device.
pub struct Unsaved {
    pub received: i64,
    pub soaked: Duration,
    pub bytes: u64,
}

impl Presence {
    /// Forgets all but its open streams.
    pub(super) fn reset(&mut self, last: Option<ReceivedReport>, soaked: Duration) {
        *self = Self { last, soaked, streams: self.streams, wake: self.wake.clone(), ..Self::default() };
    }

    /// Notes that `heard` holds for a session that this server has admitted, which has used `bytes`.
    pub fn record(&mut self, serial: u64, heard: ReceivedReport, bytes: u64) {
        self.count_bytes(bytes);
        self.note(serial, heard, Instant::now());
    }

    /// False if it asks too often.
    pub fn count_request(&mut self) -> bool {
        self.requests.try_add(RATE)
    }

    /// Applies what another server has admitted. Heartbeats come later than reports, and may have been overtaken.
    pub fn learn(&mut self, &Message { serial, ref nonce, counter, time, ref kind, .. }: &Message) {
        let age = Duration::from_micros(now_in_micros().saturating_sub(time));
        let (at, received) =
            (Instant::now().checked_sub(age).unwrap_or_else(Instant::now), (time / 1_000_000).cast_signed());
        let (is_overtaken, session) =
            (self.spoke.is_some_and(|(_, spoke)| spoke > at), self.open(serial, nonce, counter));
        // A server that has just started knows the session's report only from the database.
        let known =
            session.heard.clone().or_else(|| self.last.clone().filter(|last| last.report.nonce == *nonce));
        match (kind, known) {
            (MessageKind::Report(report), known)
                if known.as_ref().is_none_or(|known| known.report.counter < counter) =>
            {
                self.note(serial, ReceivedReport::new(Report::clone(report), received), at)
            }
            (MessageKind::Heartbeat, Some(known)) if !is_overtaken => {
                self.note(serial, ReceivedReport { received, ..known }, at)
            }
            (MessageKind::Greeting, _) if !is_overtaken => self.greeted = Some(at),
            _ => {}
        }
    }

    /// The sessions that a heartbeat with `counter` could be from, as serial and nonce, likeliest first.
    pub fn sessions_below(&self, counter: u64) -> Vec<(u64, String)> {
        let sessions = self.sessions.iter().rev();
        let fitting = sessions.filter(|session| session.heard.is_some() && session.counter < counter);
        fitting.map(|session| (session.serial, session.nonce.clone())).collect()
    }

    /// The last report, and that of another machine under this identity. Of two, the one that is doing worse is first.
    pub fn machines(&self, now: i64) -> (Option<&ReceivedReport>, Option<&ReceivedReport>) {
        let last = self.last.as_ref();
        let duplicate = self.duplicate.as_deref().filter(|duplicate| duplicate.link(now) != Link::Offline);
        let rank = |heard: &ReceivedReport| {
            let status = &heard.report.status;
            (status.sync, status.health, status.source, heard.report.boot.clone(), heard.report.nonce.clone())
        };
        let is_worse = duplicate.is_some_and(|duplicate| {
            duplicate.link(now) == Link::Online && Some(rank(duplicate)) > last.map(rank)
        });
        if is_worse { (duplicate, last) } else { (last, duplicate) }
    }

    /// `heartbeat` is what the repo gives the device, in seconds. An agent retries at least that often.
    pub fn liveness(&self, heartbeat: u32, Moment { now, listening, .. }: Moment) -> Liveness {
        let (last, duplicate) = self.machines(now);
        let (returned, awaited) = (now - listening, i64::from(heartbeat) * 6 / 5 + 2 * SLACK);
        let mut until = if listening <= awaited { returned + awaited + 1 } else { i64::MAX };
        for heard in [last, duplicate].into_iter().flatten() {
            let [late, offline] = link_changes(heard.heartbeat());
            let changes = [heard.received + late, heard.received + offline, returned + offline];
            until = changes.into_iter().filter(|time| *time > now).fold(until, i64::min);
        }
        // While the server was down, a device had nobody to speak to.
        let has_spoken = self.spoke.is_some();
        let hearing = match &last {
            Some(last) if last.link(now) == Link::Online && has_spoken => Hearing::Online,
            _ if !has_spoken && listening <= awaited => Hearing::Awaited,
            Some(last)
                if link_after((now - last.received).min(listening), last.heartbeat()) != Link::Offline =>
            {
                Hearing::Late
            }
            _ => Hearing::Silent,
        };
        let greeted = self.greeted.filter(|_| hearing != Hearing::Online);
        let by_greeting =
            greeted.and_then(|at| match link_after(at.elapsed().as_secs().cast_signed(), heartbeat.into()) {
                Link::Online => Some(Hearing::Online),
                Link::Late => Some(Hearing::Late),
                Link::Offline | Link::NeverSeen => None,
            });
        let (last, duplicate) = (last.cloned(), duplicate.cloned().map(Box::new));
        Liveness { last, duplicate, hearing, until, by_greeting, soaked: self.soaked }
    }

    /// `None` if it has no report.
    pub fn take_unsaved(&mut self) -> Option<Unsaved> {
        let received = self.last.as_ref()?.received;
        Some(Unsaved { received, soaked: self.soaked, bytes: std::mem::take(&mut self.bytes) })
    }

    /// Whether a message with a genuine nonce is new. No serial up to `void` begins a session.
    pub fn admit(&mut self, serial: u64, nonce: &str, counter: u64, void: u64) -> bool {
        let known = self.sessions.iter().find(|session| session.serial == serial);
        let is_new = known.map_or(serial > self.forgotten.max(void), |session| counter > session.counter);
        if is_new {
            self.open(serial, nonce, counter);
        }
        is_new
    }

    /// Makes it the most recently used.
    fn open(&mut self, serial: u64, nonce: &str, counter: u64) -> &Session {
        let session = match self.sessions.iter().position(|session| session.serial == serial) {
            Some(index) => self.sessions.remove(index),
            None => Session { serial, nonce: nonce.into(), counter, heard: None },
        };
        if self.sessions.len() >= SESSIONS {
            let idlest = self.sessions.iter().position(|session| session.heard.is_none()).unwrap_or(0);
            self.forgotten = self.forgotten.max(self.sessions.remove(idlest).serial);
        }
        // Nearly every device has one, and a vector would start with room for four.
        self.sessions.reserve_exact(1);
        self.sessions.push(Session { counter: counter.max(session.counter), ..session });
        &self.sessions[self.sessions.len() - 1]
    }

    /// What that session has last reported, or else the device.
    pub fn last_report_of(&self, serial: u64) -> Option<ReceivedReport> {
        let session = self.sessions.iter().find(|session| session.serial == serial);
        session.and_then(|session| session.heard.as_ref()).or(self.last.as_ref()).cloned()
    }

    /// When it was last heard, if it has been offline since, and not because the server was away.
    pub fn offline_since(&self, moment: Moment) -> Option<i64> {
        let last = self.last.as_ref()?;
        (last.link(moment.now) == Link::Offline && !last.is_excused(moment)).then_some(last.received)
    }

    pub fn greet(&mut self) {
        self.greeted = Some(Instant::now());
    }

    pub fn count_bytes(&mut self, bytes: u64) {
        self.bytes = self.bytes.saturating_add(bytes);
    }

    fn note(&mut self, serial: u64, heard: ReceivedReport, at: Instant) {
        let (report, now) = (&heard.report, heard.received);
        // Neither a process nor a boot comes back once another has followed it, unless there are two machines.
        if let Some(last) =
            self.last.as_ref().filter(|_| self.spoke.is_some_and(|(spoke, _)| spoke != serial))
        {
            let is_back = |session: &Session| {
                session.heard.as_ref().is_some_and(|heard| {
                    session.serial == serial
                        || (heard.report.boot == report.boot && last.report.boot != report.boot)
                })
            };
            if self.sessions.iter().any(is_back) {
                self.duplicate = Some(Box::new(last.clone()));
            }
        }
        let is_failing = report.status.health == Health::Degraded || report.status.sync >= Sync::RolledBack;
        match self
            .last
            .as_ref()
            .filter(|last| last.report.digest == report.digest && !is_failing)
            .map(|last| (last, self.spoke))
        {
            None => self.soaked = Duration::ZERO,
            Some((last, Some((_, since))))
                if last.report.is_sound() && report.is_sound() && last.link(now) == Link::Online =>
            {
                self.soaked += at.saturating_duration_since(since)
            }
            Some(_) => {}
        }

        self.greeted = None;
        self.sessions
            .iter_mut()
            .filter(|session| session.serial == serial)
            .for_each(|session| session.heard = Some(heard.clone()));
        let at = self.spoke.map_or(at, |(_, before)| at.max(before));
        (self.last, self.spoke) = (Some(heard), Some((serial, at)));
    }
}
