//! A device's inventory entry beside what was last heard of it. It copies nothing large, so a page can have all of them.

use std::time::Instant;

use trimtab_fleet::{
    report::Report,
    status::{Health, Link, Source, Sync},
};

use crate::{
    app::{App, Board, now},
    device::Standing,
    follow::Listed,
    roster::{Gist, Seen, Stamp},
};

pub struct Glance<'a> {
    pub id: &'a str,
    pub listed: &'a Listed,
    pub seen: Seen,
    pub link: Link,
    pub standing: Standing,
    pub at_tip: bool,
    pub wave: usize,
    /// It last reported the state that the tip gives it.
    pub is_up_to_date: bool,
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
    let tip = inventory.commit.as_ref().map(Stamp::of);
    // All are sorted by id, so they are gone through side by side. The tip is first.
    let releases = board.rollout.iter().flat_map(|rollout| rollout.releases());
    let mut releases: Vec<_> = releases.map(|release| release.in_order(first)).collect();
    inventory.devices.range(first.to_owned()..).map(move |(id, listed)| {
        let mut placements = releases.iter_mut().map(|placement_of| placement_of(id));
        let placement = placements.next().flatten();
        let wave = placements.flatten().chain(placement).map(|placement| placement.wave).max().unwrap_or(0);
        let seen = app.roster().see(
            id,
            &listed.slot,
            placement.map_or(0, |placement| placement.heartbeat_seconds),
            (now, instant),
        );
        let gist = seen.last.as_ref().map(|last| last.gist);
        let wanted = placement.and_then(|placement| placement.digest);
        let mut glance = Glance {
            id,
            listed,
            link: seen.last.as_ref().map_or(Link::NeverSeen, |last| last.link(now)),
            at_tip: tip.is_some() && gist.is_some_and(|gist| gist.commit == tip),
            wave,
            is_up_to_date: gist
                .and_then(|gist| gist.digest)
                .is_some_and(|own| Some(own) == wanted.map(Stamp::of)),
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

    pub fn gist(&self) -> Option<&Gist> {
        self.seen.last.as_ref().map(|last| &last.gist)
    }

    /// `None` unless it is online: a silent device never counts as healthy.
    pub fn health(&self) -> Option<Health> {
        self.gist().filter(|_| self.link == Link::Online).map(|gist| gist.health)
    }

    /// Each axis by name, with its value if that is known.
    pub fn axes(&self) -> [(&'static str, Option<&'static str>); 4] {
        let status = self.gist();
        crate::device::axes(
            self.link,
            status.map(|status| status.source),
            status.map(|status| status.sync),
            self.health(),
        )
    }

    fn judge(&self) -> Standing {
        let Some(status) = self.gist().filter(|_| self.link == Link::Online) else {
            return if self.listed.retired { Standing::Retired } else { Standing::Silent };
        };
        let is_placed = match &self.listed.pin {
            Some(pin) => self
                .report()
                .and_then(|report| report.status.commit.as_ref())
                .is_some_and(|commit| pin.names(commit)),
            None => self.at_tip,
        };
        match (status.source, status.sync, status.health) {
            (_, Sync::Synced, _) if self.listed.retired => Standing::Retired,
            _ if self.seen.twin.is_some() || status.has_warnings => Standing::Failing,
            (Source::Current, Sync::Synced, Health::Healthy) if is_placed => Standing::Well,
            (Source::Current, Sync::Synced | Sync::Waiting, Health::Healthy | Health::Progressing) => {
                Standing::Changing
            }
            _ => Standing::Failing,
        }
    }
}
