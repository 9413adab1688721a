//! What has been heard from each device, in memory.

use std::{
    collections::{HashMap, HashSet},
    hash::{BuildHasher, RandomState},
    sync::{Arc, LazyLock, OnceLock},
    time::{Duration, Instant},
};

use serde::{Deserialize, Serialize};
use trimtab_fleet::{
    report::Report,
    rollout::{Hearing, Observation},
    status::{Health, Link, Source, Sync},
};

use crate::{
    app::now_in_micros,
    gap::{Sighting, sightings},
    limits::Bucket,
};

/// In missed heartbeats.
const LATE: i64 = 2;
const OFFLINE: i64 = 5;
/// Seconds on top, for a slow link.
const SLACK: i64 = 2;
const LONGEST_HEARTBEAT: u32 = 7 * 86_400;
const SESSIONS: usize = 6;

/// A report without its events, and when it was last known to hold.
#[derive(Clone)]
pub struct Heard {
    pub received: i64,
    pub report: Arc<Report>,
    pub gist: Gist,
    pub(crate) gaps: Option<Arc<[Sighting]>>,
}

/// What a page needs of every device's report. Reading it from the reports themselves would take most of the page's time.
#[derive(Clone, Copy)]
pub struct Gist {
    heartbeat: u32,
    pub source: Source,
    pub sync: Sync,
    pub health: Health,
    pub has_warnings: bool,
    pub has_reasons: bool,
    pub commit: Option<Stamp>,
    pub digest: Option<Stamp>,
    /// Of the commit, the agent and the versions together.
    pub make: Stamp,
}

/// Equal for equal values. Its key is secret, so that a device cannot make two others look alike.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Stamp(u64);

impl Stamp {
    pub fn of(value: impl std::hash::Hash) -> Self {
        static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        Self(HASHER.hash_one(value))
    }
}

/// Where the roster has a device, once that has been looked up. It never moves.
#[derive(Debug, Default)]
pub struct Slot(OnceLock<usize>);

/// What a server has admitted, for the other servers.
#[derive(Serialize, Deserialize)]
pub struct Message {
    device: String,
    serial: u64,
    nonce: String,
    counter: u64,
    /// Unix time in microseconds.
    time: u64,
    said: Said,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Said {
    Greeting,
    Heartbeat,
    Report(Arc<Report>),
}

impl Message {
    pub fn new(device: &str, serial: u64, nonce: &str, counter: u64, said: Said) -> Self {
        Self { device: device.into(), serial, nonce: nonce.into(), counter, time: now_in_micros(), said }
    }
}

impl Heard {
    /// `received` is when the report itself came.
    pub fn new(report: Arc<Report>, received: i64) -> Self {
        let status = &report.status;
        let gist = Gist {
            heartbeat: report.heartbeat_seconds.min(LONGEST_HEARTBEAT),
            source: status.source,
            sync: status.sync,
            health: status.health,
            has_warnings: !status.warnings.is_empty(),
            has_reasons: !status.reasons.is_empty(),
            commit: status.commit.as_ref().map(Stamp::of),
            digest: report.digest.map(Stamp::of),
            make: Stamp::of((&status.commit, &report.agent, &status.versions)),
        };
        Self { received, gaps: sightings(status, received), report, gist }
    }

    fn heartbeat(&self) -> i64 {
        self.gist.heartbeat.into()
    }

    /// For how long it may stay silent before it is offline.
    pub fn patience(&self) -> Duration {
        Duration::from_secs((OFFLINE * self.heartbeat() + SLACK).unsigned_abs())
    }

    pub fn link(&self, now: i64) -> Link {
        link_after(now - self.received, self.heartbeat())
    }
}

fn link_after(silent: i64, heartbeat: i64) -> Link {
    match silent - SLACK {
        overdue if overdue > OFFLINE * heartbeat => Link::Offline,
        overdue if overdue > LATE * heartbeat => Link::Late,
        _ => Link::Online,
    }
}

/// One agent process, known by its nonce.
struct Session {
    serial: u64,
    nonce: String,
    counter: u64,
    /// `None` if it has only greeted.
    heard: Option<Heard>,
}

#[derive(Default)]
pub struct Presence {
    /// The most recently used is last.
    sessions: Vec<Session>,
    /// No session up to this serial may begin, since it may have been one already.
    forgotten: u64,
    last: Option<Heard>,
    /// The session of `last`, and when. `None` if that is from before this process.
    spoke: Option<(u64, Instant)>,
    /// When it last asked what is open to it, unless it has reported since.
    greeted: Option<Instant>,
    /// The last word of another machine under this identity.
    twin: Option<Box<Heard>>,
    soaked: Duration,
    /// Not stored yet.
    bytes: u64,
    pub bucket: Bucket,
    pub lines: usize,
}

/// A device at one instant.
#[derive(Clone)]
pub struct Seen {
    /// Of two machines, the one that is doing worse.
    pub last: Option<Heard>,
    pub twin: Option<Box<Heard>>,
    pub hearing: Hearing,
    soaked: Duration,
    /// Where a greeting says more than `hearing`: it may have taken the offer, and been cut off by it.
    by_greeting: Option<Hearing>,
}

impl Seen {
    pub fn observation(&self) -> Observation<'_> {
        Observation {
            hearing: self.by_greeting.unwrap_or(self.hearing),
            report: self.last.as_ref().map(|last| &*last.report),
            soaked: self.soaked,
            is_cloned: self.twin.is_some(),
        }
    }
}

/// What heartbeats have changed of one device.
pub struct Pulse {
    pub device: String,
    pub received: i64,
    pub soaked: Duration,
    pub bytes: u64,
}

pub struct Roster {
    slots: HashMap<String, usize>,
    devices: Vec<Presence>,
    /// Those that this server has heard since it last stored that.
    stale: HashSet<String>,
    /// Since when it has been able to hear every device.
    started: Instant,
}

impl Roster {
    pub fn new() -> Self {
        Self { slots: HashMap::new(), devices: Vec::new(), stale: HashSet::new(), started: Instant::now() }
    }

    /// Starts afresh from what the database has.
    pub fn reload(&mut self, mut stored: Vec<(Heard, Duration)>) {
        self.devices
            .iter_mut()
            .for_each(|presence| *presence = Presence { lines: presence.lines, ..Presence::default() });
        self.started = Instant::now();
        stored.sort_by_cached_key(|(last, _)| last.report.status.device.clone());
        for (last, soaked) in stored {
            let presence = self.presence(&last.report.status.device);
            (presence.last, presence.soaked) = (Some(last), soaked);
        }
    }

    fn slot(&mut self, id: &str) -> usize {
        self.slots.get(id).copied().unwrap_or_else(|| {
            self.slots.insert(id.into(), self.devices.len());
            self.devices.push(Presence::default());
            self.devices.len() - 1
        })
    }

    /// After a time in which devices may have spoken to other servers, or to none.
    pub fn excuse_silence(&mut self) {
        self.started = Instant::now();
    }

    /// Notes that `heard` holds for a session that this server has admitted, which has used `bytes`.
    pub fn note(&mut self, id: &str, serial: u64, heard: Heard, bytes: u64) {
        let presence = self.presence(id);
        presence.count_bytes(bytes);
        presence.note(serial, heard, Instant::now());
        if !self.stale.contains(id) {
            self.stale.insert(id.into());
        }
    }

    /// Heartbeats come later than reports, and may have been overtaken.
    pub fn learn(&mut self, Message { device, serial, nonce, counter, time, said }: Message) {
        let age = Duration::from_micros(now_in_micros().saturating_sub(time));
        let (at, received) =
            (Instant::now().checked_sub(age).unwrap_or_else(Instant::now), (time / 1_000_000).cast_signed());
        let presence = self.presence(&device);
        let (is_overtaken, session) =
            (presence.spoke.is_some_and(|(_, spoke)| spoke > at), presence.open(serial, &nonce, counter));
        // A server that has just started knows the session's report only from the database.
        let known =
            session.heard.clone().or_else(|| presence.last.clone().filter(|last| last.report.nonce == nonce));
        match (said, known) {
            (Said::Report(report), known)
                if known.as_ref().is_none_or(|known| known.report.counter < counter) =>
            {
                presence.note(serial, Heard::new(report, received), at)
            }
            (Said::Heartbeat, Some(known)) if !is_overtaken => {
                presence.note(serial, Heard { received, ..known }, at)
            }
            (Said::Greeting, _) if !is_overtaken => presence.greeted = Some(at),
            _ => {}
        }
    }

    /// Only for a device that is listed, or whose signature has been checked.
    pub fn presence(&mut self, id: &str) -> &mut Presence {
        let slot = self.slot(id);
        &mut self.devices[slot]
    }

    /// The sessions that a heartbeat with `counter` could be from, as serial and nonce, likeliest first.
    pub fn sessions_below(&self, id: &str, counter: u64) -> Vec<(u64, String)> {
        let sessions =
            self.slots.get(id).into_iter().flat_map(|slot| self.devices[*slot].sessions.iter().rev());
        let fitting = sessions.filter(|session| session.heard.is_some() && session.counter < counter);
        fitting.map(|session| (session.serial, session.nonce.clone())).collect()
    }

    /// `heartbeat` is what the repo gives the device, in seconds. An agent retries at least that often.
    pub fn see(&mut self, id: &str, slot: &Slot, heartbeat: u32, (now, instant): (i64, Instant)) -> Seen {
        let slot = *slot.0.get_or_init(|| self.slot(id));
        let (presence, up) =
            (&self.devices[slot], instant.duration_since(self.started).as_secs().cast_signed());
        let mut last = presence.last.clone();
        let mut twin = presence.twin.as_deref().filter(|twin| twin.link(now) != Link::Offline).cloned();
        let rank = |heard: &Heard| {
            let status = &heard.report.status;
            (status.sync, status.health, status.source, heard.report.boot.clone(), heard.report.nonce.clone())
        };
        if twin
            .as_ref()
            .is_some_and(|twin| twin.link(now) == Link::Online && Some(rank(twin)) > last.as_ref().map(rank))
        {
            std::mem::swap(&mut last, &mut twin);
        }
        // While the server was down, a device had nobody to speak to.
        let has_spoken = presence.spoke.is_some();
        let hearing = match &last {
            Some(last) if last.link(now) == Link::Online && has_spoken => Hearing::Online,
            _ if !has_spoken && up <= i64::from(heartbeat) * 6 / 5 + 2 * SLACK => Hearing::Awaited,
            Some(last) if link_after((now - last.received).min(up), last.heartbeat()) != Link::Offline => {
                Hearing::Late
            }
            _ => Hearing::Silent,
        };
        let greeted = presence.greeted.filter(|_| hearing != Hearing::Online);
        let by_greeting =
            greeted.and_then(|at| match link_after(at.elapsed().as_secs().cast_signed(), heartbeat.into()) {
                Link::Online => Some(Hearing::Online),
                Link::Late => Some(Hearing::Late),
                Link::Offline | Link::NeverSeen => None,
            });
        Seen { last, twin: twin.map(Box::new), hearing, by_greeting, soaked: presence.soaked }
    }

    pub fn take_stale(&mut self) -> Vec<String> {
        std::mem::take(&mut self.stale).into_iter().collect()
    }

    pub fn take_pulses(&mut self, devices: &[String]) -> Vec<Pulse> {
        let pulses = devices.iter().filter_map(|id| {
            let presence = self.presence(id);
            let (received, bytes) = (presence.last.as_ref()?.received, std::mem::take(&mut presence.bytes));
            Some(Pulse { device: id.clone(), received, soaked: presence.soaked, bytes })
        });
        pulses.collect()
    }
}

impl Presence {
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
    pub fn heard_before(&self, serial: u64) -> Option<Heard> {
        let session = self.sessions.iter().find(|session| session.serial == serial);
        session.and_then(|session| session.heard.as_ref()).or(self.last.as_ref()).cloned()
    }

    pub fn greet(&mut self) {
        self.greeted = Some(Instant::now());
    }

    pub fn count_bytes(&mut self, bytes: u64) {
        self.bytes = self.bytes.saturating_add(bytes);
    }

    fn note(&mut self, serial: u64, heard: Heard, at: Instant) {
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
                self.twin = Some(Box::new(last.clone()));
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
