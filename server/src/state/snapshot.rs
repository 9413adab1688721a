//! The repo and the rollout, as values that are replaced whole. A reader keeps its own for as long as it likes.

use std::sync::Arc;

use tokio::sync::watch;
use trimtab_fleet::{Fleet, rollout::Rollout};

use crate::{inventory::Inventory, scope::Scope};

const PINNED_FLEETS: usize = 2;

#[derive(Clone)]
pub struct RepoStatus {
    /// From the newest commit that was verified and valid.
    pub inventory: Arc<Inventory>,
    /// The newest commit that was verified.
    pub tip: Option<String>,
    /// Why the inventory is not from the branch's tip.
    pub problem: Option<String>,
    /// Devices would learn nothing from the repo that the server does not know.
    pub following: bool,
    /// The mirror has `tip`.
    pub mirrored: bool,
    /// By commit, newest first: those in play that this process has read. They say what a device should have.
    pub fleets: Vec<(String, Arc<Fleet>)>,
}

impl RepoStatus {
    /// Before the first pull.
    pub fn stored(inventory: Inventory, mirrors_tip: Option<String>) -> Self {
        let tip = inventory.commit.clone();
        let mirrored = tip.is_some() && mirrors_tip == tip;
        Self {
            inventory: Arc::new(inventory),
            tip,
            problem: None,
            following: false,
            mirrored,
            fleets: Vec::new(),
        }
    }

    /// A large fleet takes much memory, so only the newest stays, those that a wave still has, and a few with a pin.
    pub fn keep_only_fleets_of(&mut self, rollout: Option<&Rollout>) {
        let (releases, inventory) = (rollout.map(Rollout::releases).unwrap_or_default(), &self.inventory);
        let is_pinned = |commit: &str| {
            inventory.devices.iter().any(|(_, entry)| entry.pin.as_ref().is_some_and(|pin| pin.names(commit)))
        };
        let mut pinned = 0..PINNED_FLEETS;
        self.fleets.retain(|(commit, _)| {
            inventory.commit.as_ref() == Some(commit)
                || releases.iter().any(|release| release.commit == *commit)
                || (is_pinned(commit) && pinned.next().is_some())
        });
    }
}

#[derive(Clone)]
pub struct FleetSnapshot {
    pub repo: Arc<RepoStatus>,
    /// `None` until the repo has been read.
    pub rollout: Option<Arc<Rollout>>,
    /// Whatever goes through the snapshot's devices finds only these.
    pub scope: Scope,
}

impl FleetSnapshot {
    pub fn within(self, scope: &Scope) -> Self {
        Self { scope: scope.clone(), ..self }
    }

    /// A device that has left the inventory has no labels, so only the whole fleet covers it.
    pub fn covers(&self, id: &str) -> bool {
        self.scope.is_whole_fleet()
            || self.repo.inventory.devices.get(id).is_some_and(|entry| self.scope.covers(&entry.labels))
    }

    /// Why the inventory is not from the branch's tip. The reason may name any device.
    pub fn repo_problem(&self) -> Option<&str> {
        let problem = self.repo.problem.as_deref()?;
        Some(if self.scope.is_whole_fleet() {
            problem
        } else {
            "Someone who sees the whole fleet can tell why."
        })
    }
}

/// The current snapshot. Subscribers are woken only by what may change a device's guidance.
pub struct Snapshots(watch::Sender<FleetSnapshot>);

impl Snapshots {
    pub fn new(repo: Arc<RepoStatus>) -> Self {
        Self(watch::Sender::new(FleetSnapshot { repo, rollout: None, scope: Scope::default() }))
    }

    pub fn get(&self) -> FleetSnapshot {
        self.0.borrow().clone()
    }

    pub fn subscribe(&self) -> watch::Receiver<FleetSnapshot> {
        self.0.subscribe()
    }

    pub fn publish_repo(&self, repo: RepoStatus) {
        self.0.send_if_modified(|snapshot| {
            let old = std::mem::replace(&mut snapshot.repo, Arc::new(repo));
            let new = &snapshot.repo;
            (&old.tip, old.following, old.mirrored) != (&new.tip, new.following, new.mirrored)
        });
    }

    /// Shows a rollout that is on disk, together with `repo`. Call it while holding the writer.
    pub fn publish_rollout(&self, rollout: Option<Rollout>, repo: Option<RepoStatus>) {
        let gates = |rollout: &Rollout| {
            let stages: Vec<_> =
                rollout.stages().into_iter().map(|stage| (stage.commit, stage.halted)).collect();
            (stages, rollout.state(), rollout.is_rebuilding())
        };
        self.0.send_if_modified(|snapshot| {
            let is_news =
                repo.is_some() || snapshot.rollout.as_deref().map(gates) != rollout.as_ref().map(gates);
            snapshot.rollout = rollout.map(Arc::new);
            repo.into_iter().for_each(|repo| snapshot.repo = Arc::new(repo));
            is_news
        });
    }
}
