//! Following the repo, for its inventory, its tip and its waves.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Condvar, Mutex},
    time::{Duration, Instant},
};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use trimtab_fleet::{
    Fleet, inventory::Pin, matching::Labels, report::DeviceKey, rollout::Release, text::short_commit,
};
use trimtab_git::{
    Follower, PullError, Reach, Remote, Snapshot,
    bounds::{Voice, within_bounds},
};

use crate::{
    app::{App, lock},
    director,
    mirror::Mirror,
};

/// However many reports suggest an early look, or webhooks ask for one, the repo gets one in this time.
const AFTER_SUGGESTION: Duration = Duration::from_secs(2);
const AFTER_HOOK: Duration = Duration::from_millis(200);
/// How many of the commits that devices name a rebuild reads.
const WITNESSED: usize = 40;
const SUGGESTED: usize = 1000;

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

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Inventory {
    pub name: String,
    pub commit: Option<String>,
    pub subject: String,
    /// The number of its trust policy.
    #[serde(default)]
    pub policy: u32,
    pub devices: BTreeMap<String, Listed>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Listed {
    pub labels: Labels,
    pub key: Option<DeviceKey>,
    pub retired: bool,
    #[serde(default)]
    pub pin: Option<Pin>,
}

/// Asks for an early look at the repo.
#[derive(Default)]
pub struct Bell {
    /// The shortest wait that has been asked for.
    asked: Mutex<Option<Duration>>,
    rung: Condvar,
    /// Commits that have had their look.
    suggested: Mutex<BTreeSet<String>>,
}

impl Bell {
    pub fn ring(&self) {
        self.ask(AFTER_HOOK);
    }

    pub fn suggest(&self) {
        self.ask(AFTER_SUGGESTION);
    }

    /// For a sender that is refused, and will name `commit` again at every retry.
    pub fn suggest_once(&self, commit: &str) {
        let mut suggested = lock(&self.suggested);
        if suggested.len() >= SUGGESTED {
            suggested.clear();
        }
        if suggested.insert(commit.into()) {
            self.suggest();
        }
    }

    fn ask(&self, gap: Duration) {
        let mut asked = lock(&self.asked);
        *asked = Some(asked.map_or(gap, |other| other.min(gap)));
        self.rung.notify_one();
    }

    fn wait(&self, poll: Duration) {
        let (started, mut asked) = (Instant::now(), lock(&self.asked));
        while let Some(left) = asked.map_or(poll, |gap| gap.min(poll)).checked_sub(started.elapsed()) {
            asked = self.rung.wait_timeout(asked, left).unwrap_or_else(std::sync::PoisonError::into_inner).0;
        }
        *asked = None;
    }
}

pub struct Following {
    pub app: Arc<App>,
    pub follower: Follower,
    pub remote: Remote,
}

impl Following {
    pub fn keep_up(mut self, poll: Duration) {
        let (mut known, mut invalid) = (None::<String>, None);
        loop {
            let before = self.app.board().repo;
            let pulled = self.follower.pull(&mut self.remote, known.as_deref());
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
            repo.following =
                pulled.as_ref().map_or_else(|error| error.is_verdict() && repo.mirrored, |_| true);
            if let Ok(Some(snapshot)) = &pulled {
                repo.problem = None;
                (known, invalid) = match self.take_up(snapshot, &mut repo) {
                    Ok(invalid) => (repo.tip.clone(), invalid),
                    Err(error) => (None, Some(format!("the server cannot take up the tip: {error:#}"))),
                };
            }
            let rebuilt = if pulled.is_ok() { self.rebuild() } else { Ok(()) };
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
            self.app.bell.wait(poll);
        }
    }

    /// Returns why the commit is invalid, if it is.
    fn take_up(&mut self, snapshot: &Snapshot, repo: &mut Repo) -> Result<Option<String>> {
        let (inventory, tip) = match self.read(snapshot) {
            Ok(read) => read,
            Err(problem) => return Ok(Some(problem)),
        };
        let free =
            if snapshot.skips_waves() { Some(tip.clone()) } else { self.skipped_over(snapshot, &tip)? };
        self.app.database().set_inventory(self.app.fleet, &inventory)?;
        let inventory = Arc::new(inventory);
        self.app.director.push(
            &self.app,
            Repo { inventory: inventory.clone(), ..repo.clone() },
            tip,
            free,
        )?;
        tracing::info!("the inventory is from commit {}", short_commit(snapshot.commit()));
        repo.inventory = inventory;
        crate::pending::drop_accepted(&self.app, &repo.inventory).map(|()| None)
    }

    fn read(&self, snapshot: &Snapshot) -> Result<(Inventory, Arc<Release>), String> {
        let (commit, subject) = (snapshot.commit(), snapshot.subject());
        let invalid = |problem: String| format!("commit {} is invalid: {problem}", short_commit(commit));
        let fleet = Fleet::read(snapshot.tree().clone()).map_err(|problems| invalid(problems.summary()))?;
        let release = within_bounds(Voice::Silent, || Release::of(commit, subject, self.app.fleet, &fleet))
            .map_err(invalid)?;
        let devices = fleet.devices().map(|device| {
            let (labels, key, pin) = (device.labels.clone(), device.key.clone(), device.pin.clone());
            (device.id.clone(), Listed { labels, key, retired: device.retired, pin })
        });
        let inventory = Inventory {
            name: fleet.name().into(),
            commit: Some(commit.into()),
            subject: subject.into(),
            policy: snapshot.policy(),
            devices: devices.collect(),
        };
        Ok((inventory, Arc::new(release)))
    }

    /// `None` if no device would take it.
    fn release_of(&mut self, commit: &str) -> Result<Option<Arc<Release>>, PullError> {
        match self.follower.ancestor(&mut self.remote, commit, Reach::Any) {
            Ok(snapshot) => Ok(self.read(&snapshot).ok().map(|(_, release)| release)),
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
