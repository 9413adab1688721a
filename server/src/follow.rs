//! Following the repo, for its inventory, its tip and its waves.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
    sync::Arc,
    time::Duration,
};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use trimtab_fleet::{
    Fleet, inventory::Pin, matching::Labels, report::DeviceKey, rollout::Release, text::short_commit,
    trust::Anchor,
};
use trimtab_git::{
    Follower, PullError, Reach, Remote, Snapshot,
    bounds::{Voice, within_bounds},
};

use crate::{
    app::{App, now},
    director,
    mirror::Mirror,
    replica::Change,
    roster::Slot,
};

/// How many of the commits that devices name a rebuild reads.
const WITNESSED: usize = 40;

#[derive(Clone)]
pub struct Repo {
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
}

impl Repo {
    pub fn stored(inventory: Inventory, mirror: Option<&Mirror>) -> Self {
        let tip = inventory.commit.clone();
        let mirrored = tip.is_some() && mirror.and_then(Mirror::tip) == tip;
        Self { inventory: Arc::new(inventory), tip, problem: None, following: false, mirrored }
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Inventory {
    pub name: String,
    pub commit: Option<String>,
    pub subject: String,
    /// The number of its trust policy.
    #[serde(default)]
    pub policy: u32,
    pub devices: BTreeMap<String, Listed>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Listed {
    #[serde(skip)]
    pub slot: Slot,
    pub labels: Arc<Labels>,
    pub key: Option<DeviceKey>,
    pub retired: bool,
    #[serde(default)]
    pub pin: Option<Pin>,
}

pub struct Following {
    app: Arc<App>,
    follower: Follower,
    remote: Remote,
    /// The name under which servers that share a database keep their trust floor there.
    floor_name: String,
    /// The last tip that was dealt with, and why it is invalid.
    known: Option<(String, Option<String>)>,
    /// As it was before the pull. Only a tip that was pulled in the present term cannot be older than the last leader's.
    term: Option<u64>,
}

impl Following {
    pub fn new(app: Arc<App>, data: &Path, branch: String, remote: Remote) -> Self {
        let floor_name = format!("floor {} {branch}", app.fleet);
        let follower = Follower::open(data, Anchor { fleet: app.fleet, branch, min_policy: 0 });
        Self { app, follower, remote, floor_name, known: None, term: None }
    }

    pub fn keep_up(mut self, poll: Duration) {
        self.app.clone().bell.keep_looking(poll, || self.look());
    }

    /// A server that starts without its folder, or takes the lead, goes on from the last leader's floor.
    fn take_term(&mut self) -> Result<()> {
        let term = self.app.database().term();
        let is_new_leader = term.is_some() && term != self.term;
        self.term.take_if(|old| term != Some(*old));
        if self.app.replica.is_shared() && (is_new_leader || self.follower.floor().is_none()) {
            let floor = self.app.database().shared(&self.floor_name)?;
            floor.map(|floor| self.follower.adopt(floor)).transpose()?;
        }
        self.known.take_if(|_| is_new_leader);
        self.term = term;
        Ok(())
    }

    /// Before any device hears of it.
    fn announce(&self, tip: &str) -> Result<()> {
        self.app.write(|database| {
            if let Some(floor) =
                self.follower.floor().filter(|_| self.term.is_some() && database.term() == self.term)
            {
                database.share(&self.floor_name, floor)?;
            }
            database.announce(&Change::Tip(tip.into()), now())
        })
    }

    fn look(&mut self) {
        let (before, unready) = (self.app.board().repo, self.take_term().err());
        let pulled = match unready {
            None => self.follower.pull(&mut self.remote, self.known.as_ref().map(|(tip, _)| tip.as_str())),
            Some(error) => {
                Err(PullError::Unreachable(format!("the server cannot read its trust floor: {error:#}")))
            }
        };
        let mut repo = Repo::clone(&before);
        if let Ok(Some(snapshot)) = &pulled {
            repo.tip = Some(snapshot.commit().into());
        }
        let mirror = self.app.mirror.as_ref().zip(repo.tip.as_deref());
        repo.mirrored = match pulled {
            Ok(_) => {
                mirror.is_some_and(|(mirror, tip)| mirror.catch_up(tip, &self.follower, &mut self.remote))
            }
            Err(_) => repo.mirrored,
        };
        repo.following = pulled.as_ref().map_or_else(|error| error.is_verdict() && repo.mirrored, |_| true);
        let mut invalid = self.known.as_ref().and_then(|(_, invalid)| invalid.clone());
        if let Ok(Some(snapshot)) = &pulled {
            repo.problem = None;
            (self.known, invalid) = match self.take_up(snapshot, &mut repo) {
                Ok(invalid) => (Some((snapshot.commit().into(), invalid.clone())), invalid),
                Err(error) => (None, Some(format!("the server cannot take up the tip: {error:#}"))),
            };
        }
        let rebuilt = if pulled.is_ok() && self.term.is_some() { self.rebuild() } else { Ok(()) };
        repo.problem = (pulled.err().map(|error| error.to_string()).or_else(|| invalid.clone()))
            .or(rebuilt.err().map(|error| format!("the server cannot rebuild the rollout: {error:#}")));
        repo.problem
            .iter()
            .filter(|_| repo.problem != before.problem)
            .for_each(|problem| tracing::warn!("{problem}"));
        self.app.board.send_if_modified(|board| {
            let old = std::mem::replace(&mut board.repo, Arc::new(repo.clone()));
            (&old.tip, old.following, old.mirrored) != (&repo.tip, repo.following, repo.mirrored)
        });
    }

    /// Returns why the commit is invalid, if it is.
    fn take_up(&mut self, snapshot: &Snapshot, repo: &mut Repo) -> Result<Option<String>> {
        if self.app.replica.is_shared() {
            self.announce(snapshot.commit())?;
        }
        // Only the leader needs every device rendered.
        let read = read(snapshot).and_then(|fleet| {
            Ok((
                inventory_of(snapshot, &fleet),
                self.term.map(|_| self.render(snapshot, &fleet)).transpose()?,
            ))
        });
        let (inventory, tip) = match read {
            Ok((inventory, tip)) => (Arc::new(inventory), tip),
            Err(problem) => return Ok(Some(problem)),
        };
        if let Some((tip, term)) = tip.zip(self.term) {
            let free =
                if snapshot.skips_waves() { Some(tip.clone()) } else { self.skipped_over(snapshot, &tip)? };
            self.app.director.push(
                &self.app,
                term,
                Repo { inventory: inventory.clone(), ..repo.clone() },
                tip,
                free,
            )?;
        }
        tracing::info!("the inventory is from commit {}", short_commit(snapshot.commit()));
        repo.inventory = inventory;
        Ok(None)
    }

    fn render(&self, snapshot: &Snapshot, fleet: &Fleet) -> Result<Arc<Release>, String> {
        let release = || Release::of(snapshot.commit(), snapshot.subject(), self.app.fleet, fleet);
        within_bounds(Voice::Silent, release).map(Arc::new).map_err(|problem| invalid(snapshot, &problem))
    }

    /// `None` if no device would take it.
    fn release_of(&mut self, commit: &str) -> Result<Option<Arc<Release>>, PullError> {
        match self.follower.ancestor(&mut self.remote, commit, Reach::Any) {
            Ok(snapshot) => Ok(read(&snapshot).and_then(|fleet| self.render(&snapshot, &fleet)).ok()),
            Err(error) if error.is_verdict() => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// The newest commit that skips the waves, of those that came between the last tip and this one.
    fn skipped_over(
        &mut self,
        snapshot: &Snapshot,
        tip: &Release,
    ) -> Result<Option<Arc<Release>>, PullError> {
        let Some(rollout) =
            self.app.board().rollout.filter(|rollout| rollout.has_waves() || !tip.waves.is_empty())
        else {
            return Ok(None);
        };
        let last = rollout.tip().commit.as_str();
        if snapshot.commit() == last || snapshot.first_parent() == Some(last) {
            return Ok(None);
        }
        let line = self.follower.lineage(&mut self.remote, |commit| commit.id == last)?;
        let Some((_, between)) = line.split_last().filter(|(oldest, _)| oldest.id == last) else {
            return Ok(None);
        };
        between
            .iter()
            .find(|commit| commit.skips_waves())
            .map_or(Ok(None), |commit| self.release_of(&commit.id))
    }

    /// Once every device has had time to say what was open to it.
    fn rebuild(&mut self) -> Result<()> {
        let Some(opened) = director::witnesses(&self.app) else { return Ok(()) };
        let tip = self.app.board().repo.inventory.commit.clone();
        let named: BTreeSet<_> = opened.values().filter(|commit| Some(*commit) != tip.as_ref()).collect();
        let (missing, mut releases) = (std::cell::Cell::new(named.len()), Vec::new());
        if !named.is_empty() {
            let line = self.follower.lineage(&mut self.remote, |commit| {
                missing.set(missing.get().saturating_sub(named.contains(&commit.id).into()));
                missing.get() == 0
            })?;
            let older = line.iter().skip_while(|commit| Some(&commit.id) != tip.as_ref());
            for commit in older.filter(|commit| named.contains(&commit.id)).take(WITNESSED) {
                releases.splice(..0, self.release_of(&commit.id)?);
            }
        }
        let rebuild = |rollout: &mut trimtab_fleet::rollout::Rollout| {
            if rollout.is_rebuilding() {
                rollout.rebuild(&releases, |id| opened.get(id).map(String::as_str));
            }
            Ok(None)
        };
        self.app.director.change(&self.app, rebuild).map(drop)
    }
}

fn invalid(snapshot: &Snapshot, problem: &str) -> String {
    format!("commit {} is invalid: {problem}", short_commit(snapshot.commit()))
}

fn read(snapshot: &Snapshot) -> Result<Fleet, String> {
    Fleet::read(snapshot.tree().clone()).map_err(|problems| invalid(snapshot, &problems.summary()))
}

fn inventory_of(snapshot: &Snapshot, fleet: &Fleet) -> Inventory {
    let devices = fleet.devices().map(|device| {
        let (labels, key, pin) = (device.labels.clone(), device.key.clone(), device.pin.clone());
        (device.id.clone(), Listed { slot: Slot::default(), labels, key, retired: device.retired, pin })
    });
    Inventory {
        name: fleet.name().into(),
        commit: Some(snapshot.commit().into()),
        subject: snapshot.subject().into(),
        policy: snapshot.policy(),
        devices: devices.collect(),
    }
}
