//! Why a wave waits, in words that name its devices.
//!
//! The sentence is stored whenever it changes, so it holds nothing that changes with each second.

use std::time::Duration;

use super::{
    Tally,
    evidence::{Connectivity, Observation},
};
use crate::{
    Digest,
    duration::roughly,
    report::Report,
    status::{Source, Sync},
    text::{clipped, counted, one_line},
    wave::Rule,
};

/// How many devices are named for one obstacle.
const NAMED: usize = 3;
/// How many different sentences of the devices' own are quoted, and how much of each.
const QUOTES: usize = 3;
const QUOTE: usize = 200;

/// What keeps one device from soaking.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Obstacle<'a> {
    /// In the device's own words.
    Reported(&'a str),
    /// As `Reported`, once there are too many to quote.
    Unquoted,
    NotTaken,
    NotWell,
    Late,
    Awaited,
    /// It has asked what is open to it, and has yet to send its first report.
    Starting,
    Failed,
    Cloned,
    Pinned,
    Retired,
    Offline,
    NeverReported,
}

impl<'a> Obstacle<'a> {
    /// For a device that counts, has not failed, and is not yet well with the state `wanted`.
    pub fn of_pending(seen: &Observation<'a>, wanted: Option<Digest>) -> Self {
        match (seen.hearing, seen.report) {
            (Connectivity::Awaited, _) => Self::Awaited,
            (Connectivity::Late | Connectivity::Silent, _) => Self::Late,
            (Connectivity::Online, None) => Self::Starting,
            (Connectivity::Online, Some(report)) => Self::in_report(report, report.digest == wanted),
        }
    }

    fn in_report(report: &'a Report, has_taken: bool) -> Self {
        let said = |axis: &str| report.status.reasons.get(axis).map(|reason| Self::Reported(reason));
        let reason = match (has_taken, report.is_converged()) {
            (true, true) => said("health"),
            (true, false) => said("sync"),
            (false, _) if report.status.source != Source::Current => said("source"),
            (false, false) if report.status.sync == Sync::Waiting => said("sync"),
            // The rest is about an earlier state, or from before it heard that its wave is open.
            (false, _) => None,
        };
        reason.unwrap_or(if has_taken { Self::NotWell } else { Self::NotTaken })
    }

    /// Whether the wave goes on without the device, as long as it has enough others.
    fn is_passed_over(self) -> bool {
        matches!(self, Self::Failed | Self::Pinned | Self::Retired | Self::Offline | Self::NeverReported)
    }

    /// The rest of a sentence about one device, or about several.
    fn predicate(self, is_one: bool) -> String {
        let [is, has, does, reports] =
            if is_one { ["is", "has", "does", "reports"] } else { ["are", "have", "do", "report"] };
        match self {
            Self::Reported(reason) => format!("{reports} \"{}\"", one_line(&clipped(reason, QUOTE))),
            Self::Unquoted => format!("{reports} other reasons"),
            Self::NotTaken => format!("{has} not taken the commit yet"),
            Self::NotWell => format!("{is} not synced and healthy yet"),
            Self::Late => format!("{is} late with {} heartbeat", if is_one { "its" } else { "their" }),
            Self::Awaited => format!("{has} not reported since the server started"),
            Self::Starting => format!("{has} yet to send a first report"),
            Self::Failed => format!("{has} failed"),
            Self::Cloned => format!("{is} cloned and {does} not count"),
            Self::Pinned => format!("{is} pinned"),
            Self::Retired => format!("{is} retired"),
            Self::Offline => format!("{is} offline"),
            Self::NeverReported => format!("{has} never reported"),
        }
    }
}

/// The devices that have the same obstacle.
struct Group<'a> {
    obstacle: Obstacle<'a>,
    first: Vec<&'a str>,
    count: usize,
}

impl Group<'_> {
    fn sentence(&self) -> String {
        let names = match (&self.first[..], self.count - self.first.len()) {
            ([others @ .., last], 0) if !others.is_empty() => format!("{} and {last}", others.join(", ")),
            (all, 0) => all.concat(),
            (first, more) => format!("{} and {more} more", first.join(", ")),
        };
        format!("{names} {}", self.obstacle.predicate(self.count == 1))
    }
}

/// The devices of one wave that have not soaked. However many there are, it has few groups.
#[derive(Default)]
pub(super) struct Wait<'a> {
    groups: Vec<Group<'a>>,
    /// Of each device that is soaking.
    pub soaks_left: Vec<Duration>,
}

impl<'a> Wait<'a> {
    pub fn add(&mut self, id: &'a str, obstacle: Obstacle<'a>) {
        let is_quote = |obstacle: Obstacle| matches!(obstacle, Obstacle::Reported(_));
        if let Some(group) = self.groups.iter_mut().find(|group| group.obstacle == obstacle) {
            group.first.extend((group.count < NAMED).then_some(id));
            group.count += 1;
        } else if is_quote(obstacle)
            && self.groups.iter().filter(|it| is_quote(it.obstacle)).count() >= QUOTES
        {
            self.add(id, Obstacle::Unquoted);
        } else {
            self.groups.push(Group { obstacle, first: vec![id], count: 1 });
        }
    }

    /// For a wave in which fewer than `needed` devices have passed.
    pub fn explain(mut self, rule: &Rule, tally: &Tally, needed: usize) -> String {
        let healthy = tally.passed + tally.soaking;
        let needs = format!("it needs {} healthy for {}", counted(needed, "device"), rule.soak);
        self.soaks_left.sort_unstable();
        if let Some(left) = self.soaks_left.get(needed.saturating_sub(tally.passed + 1)) {
            // `roughly` would count the last two minutes in seconds.
            let left = match left.as_millis().div_ceil(60_000) {
                ..=1 => "minute at most".into(),
                2 => "2 min".into(),
                _ => roughly(*left),
            };
            let clones = self.list(|obstacle| obstacle == Obstacle::Cloned);
            format!("it soaks for another {left}{}{clones}", if clones.is_empty() { "" } else { "; " })
        } else if healthy + tally.pending >= needed {
            format!("{needs}, and has {healthy}: {}", self.list(|obstacle| !obstacle.is_passed_over()))
        } else {
            let why = Some(self.list(|_| true)).filter(|why| !why.is_empty());
            format!(
                "{needs}, and has {} that can count: {}. To go on anyway, run `trimtab rollout promote`",
                healthy + tally.pending,
                why.as_deref().unwrap_or("the change affects no other device in the wave")
            )
        }
    }

    fn list(&self, matters: impl Fn(Obstacle) -> bool) -> String {
        let groups = self.groups.iter().filter(|group| matters(group.obstacle));
        groups.map(Group::sentence).collect::<Vec<_>>().join("; ")
    }
}
