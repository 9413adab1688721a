//! A device's inventory entry beside what was last heard of it. It copies nothing large, so a page can have all of them.

use std::time::Instant;

use trimtab_fleet::{
    Digest,
    report::Report,
    status::{Health, Link, Source, Sync},
};

use crate::{
    app::{App, Board, now},
    device::Standing,
    follow::Listed,
    roster::Seen,
};

pub struct Glance<'a> {
    pub id: &'a str,
    pub listed: &'a Listed,
    pub seen: Seen,
    pub link: Link,
    pub standing: Standing,
    pub at_tip: bool,
    pub wave: usize,
    /// The state that the tip gives it.
    pub wanted: Option<Digest>,
}

/// By id.
pub fn glances<'a>(app: &App, board: &'a Board) -> Vec<Glance<'a>> {
    let mut all = Vec::with_capacity(board.repo.inventory.devices.len());
    all.extend(from(app, board, ""));
    all
}

/// From the id `first` on.
pub fn from<'a>(app: &App, board: &'a Board, first: &str) -> impl Iterator<Item = Glance<'a>> {
    let (inventory, now, instant) = (&board.repo.inventory, now(), Instant::now());
    // All are sorted by id, so they are gone through side by side. The tip is first.
    let releases = board.rollout.iter().flat_map(|rollout| rollout.releases());
    let mut releases: Vec<_> =
        releases.map(|release| release.devices.range(first.to_owned()..).peekable()).collect();
    inventory.devices.range(first.to_owned()..).map(move |(id, listed)| {
        let mut placements = releases.iter_mut().map(|rest| {
            while rest.next_if(|(other, _)| *other < id).is_some() {}
            rest.next_if(|(other, _)| *other == id).map(|(_, placement)| placement)
        });
        let placement = placements.next().flatten();
        let wave = placements.flatten().chain(placement).map(|placement| placement.wave).max().unwrap_or(0);
        let seen = app.roster().see(
            id,
            placement.map_or(0, |placement| placement.heartbeat_seconds),
            (now, instant),
        );
        let commit = seen.last.as_ref().and_then(|last| last.report.status.commit.as_ref());
        let mut glance = Glance {
            id,
            listed,
            link: seen.last.as_ref().map_or(Link::NeverSeen, |last| last.link(now)),
            at_tip: commit.is_some() && commit == inventory.commit.as_ref(),
            wave,
            wanted: placement.and_then(|placement| placement.digest),
            standing: Standing::Silent,
            seen,
        };
        glance.standing = glance.judge();
        glance
    })
}

impl Glance<'_> {
    pub fn report(&self) -> Option<&Report> {
        self.seen.last.as_ref().map(|last| &*last.report)
    }

    /// `None` unless it is online: a silent device never counts as healthy.
    pub fn health(&self) -> Option<Health> {
        self.report().filter(|_| self.link == Link::Online).map(|report| report.status.health)
    }

    /// Each axis by name, with its value if that is known.
    pub fn axes(&self) -> [(&'static str, Option<&'static str>); 4] {
        let status = self.report().map(|report| &report.status);
        crate::device::axes(
            self.link,
            status.map(|status| status.source),
            status.map(|status| status.sync),
            self.health(),
        )
    }

    fn judge(&self) -> Standing {
        let Some(status) = self.report().map(|report| &report.status).filter(|_| self.link == Link::Online)
        else {
            return if self.listed.retired { Standing::Retired } else { Standing::Silent };
        };
        let is_placed = match (&self.listed.pin, &status.commit) {
            (Some(pin), Some(commit)) => pin.names(commit),
            _ => self.at_tip,
        };
        match (status.source, status.sync, status.health) {
            (_, Sync::Synced, _) if self.listed.retired => Standing::Retired,
            _ if self.seen.twin.is_some() || !status.warnings.is_empty() => Standing::Failing,
            (Source::Current, Sync::Synced, Health::Healthy) if is_placed => Standing::Well,
            (Source::Current, Sync::Synced | Sync::Waiting, Health::Healthy | Health::Progressing) => {
                Standing::Changing
            }
            _ => Standing::Failing,
        }
    }
}
