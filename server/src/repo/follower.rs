//! Following the repo, for its inventory, its tip and its waves.

use std::{
    collections::BTreeSet,
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Result;
use trimtab_fleet::{
    Digest, Fleet,
    rollout::{Placements, Release},
    trust::Anchor,
};
use trimtab_git::{Follower, PullError, Reach, Remote, Snapshot};
use trimtab_protocol::text::short_commit;
use trimtab_sys::bounds::{self, Failure, Stderr, try_within_bounds};

use super::{
    fallback::{self, Fallback},
    mirror::Mirror,
    plan,
};
use crate::{
    clock::now,
    inventory::{Inventory, InventoryEntry},
    presence::CachedPresence,
    rollout::controller::RolloutController,
    state::{Change, RepoStatus, State},
    store::CommitRecord,
};

/// How many of the commits that devices name a rebuild reads.
const REBUILT_COMMITS: usize = 40;
/// The bounds on rendering hold for this many devices.
const RENDERED_AT_ONCE: usize = 100_000;

pub struct RepoFollower {
    state: Arc<State>,
    rollout: Arc<RolloutController>,
    mirror: Option<Arc<Mirror>>,
    follower: Follower,
    fallback: Fallback,
    remote: Remote,
    branch: String,
    /// The last verified commit that was dealt with, and why it is not in use.
    known: Option<(String, Option<String>)>,
    /// As it was before the pull. Only a tip that was pulled in the present term cannot be older than the last leader's.
    term: Option<u64>,
    /// How many renderings of the tip in a row were cut short, and when to try again.
    interruptions: u32,
    render_again: Option<Instant>,
}

/// Rendering was cut short, so the commit is neither good nor bad.
#[derive(Debug, thiserror::Error)]
#[error("the server could not tell whether commit {commit} is valid, and will render it again: {cause}")]
struct Undecided {
    commit: String,
    cause: String,
}

impl RepoFollower {
    pub fn new(
        state: Arc<State>,
        rollout: Arc<RolloutController>,
        mirror: Option<Arc<Mirror>>,
        data: &Path,
        branch: String,
        remote: Remote,
    ) -> Self {
        let follower =
            Follower::open(data, Anchor { fleet: state.fleet, branch: branch.clone(), min_policy: 0 });
        Self {
            state,
            rollout,
            mirror,
            follower,
            fallback: Fallback::default(),
            remote,
            branch,
            known: None,
            term: None,
            interruptions: 0,
            render_again: None,
        }
    }

    pub fn run(mut self, poll: Duration) {
        self.state
            .clone()
            .refresh
            .keep_pulling(poll, || tracing::debug_span!("pull").in_scope(|| self.pull()));
    }

    /// A server that starts without its folder, or takes the lead, goes on from the last leader's floor.
    fn take_term(&mut self) -> Result<()> {
        let term = self.state.store.term();
        let is_new_leader = term.is_some() && term != self.term;
        self.term.take_if(|old| term != Some(*old));
        if self.state.store.is_shared() && (is_new_leader || self.follower.floor().is_none()) {
            let floor = self.state.store.read(|reader| reader.trust_floor(self.state.fleet, &self.branch))?;
            floor.map(|floor| self.follower.adopt(floor)).transpose()?;
        }
        self.known.take_if(|_| is_new_leader);
        self.term = term;
        Ok(())
    }

    /// Before any device hears of it.
    fn announce(&self, tip: &str) -> crate::store::Result<()> {
        self.state.write(|transaction| {
            if let Some(floor) =
                self.follower.floor().filter(|_| self.term.is_some() && transaction.term() == self.term)
            {
                transaction.set_trust_floor(self.state.fleet, &self.branch, floor)?;
            }
            transaction.announce(&Change::Tip(tip.into()), now())
        })
    }

    fn pull(&mut self) {
        if self.render_again.take_if(|due| Instant::now() >= *due).is_some() {
            self.known = None;
        }
        let (before, unready) = (self.state.snapshots.get().repo, self.take_term().err());
        let pulled = match unready {
            None => self.follower.pull(&mut self.remote, self.known.as_ref().map(|(tip, _)| tip.as_str())),
            Some(error) => {
                Err(PullError::Unreachable(format!("the server cannot read its trust floor: {error:#}")))
            }
        };
        let mut repo = RepoStatus::clone(&before);
        repo.keep_only_fleets_of(self.state.snapshots.get().rollout.as_deref());
        match &pulled {
            Ok(Some(snapshot)) => {
                tracing::debug!("commit {} is the tip, and is verified", short_commit(snapshot.commit()));
            }
            Ok(None) => tracing::debug!("the tip has not moved"),
            Err(error) => tracing::debug!("the last tip stays in use: {error}"),
        }
        let verified = match &pulled {
            Err(refusal) if refusal.is_verdict() && self.known.is_none() => {
                let in_use = repo.inventory.commit.as_deref();
                self.fallback.find(&mut self.follower, &mut self.remote, refusal, in_use)
            }
            pulled => pulled.clone().ok().flatten(),
        };
        repo.tip = verified.as_ref().map(|snapshot| snapshot.commit().into()).or(repo.tip);
        // The host has answered, and the follower's floor is a commit that this server has dealt with, or is about to.
        let can_go_on = pulled
            .as_ref()
            .err()
            .is_none_or(|error| error.is_verdict() && (verified.is_some() || self.known.is_some()));
        if can_go_on {
            let mirror = self.mirror.as_ref().zip(repo.tip.as_deref());
            repo.mirrored =
                mirror.is_some_and(|(mirror, tip)| mirror.catch_up(tip, &self.follower, &mut self.remote));
        }
        repo.following = pulled.as_ref().map_or_else(|error| error.is_verdict() && repo.mirrored, |_| true);
        let mut invalid = self.known.as_ref().and_then(|(_, invalid)| invalid.clone());
        if let Some(snapshot) = &verified {
            repo.problem = pulled.as_ref().err().map(ToString::to_string);
            let taken = self.take_up_or_earlier(snapshot, &mut repo);
            let is_undecided = taken.as_ref().is_err_and(|error| error.is::<Undecided>());
            self.interruptions = if is_undecided { self.interruptions.saturating_add(1) } else { 0 };
            self.render_again =
                is_undecided.then(|| Instant::now() + bounds::retry_after(self.interruptions));
            (self.known, invalid) =
                match taken.or_else(|error| error.downcast::<Undecided>().map(|why| Some(why.to_string()))) {
                    Ok(invalid) => (Some((snapshot.commit().into(), invalid.clone())), invalid),
                    Err(error) => (None, Some(format!("the server cannot take up the tip: {error:#}"))),
                };
        }
        let rebuilt = if can_go_on && self.term.is_some() { self.rebuild() } else { Ok(()) };
        let unbuilt = rebuilt.err().map(|error| format!("the server cannot rebuild the rollout: {error:#}"));
        repo.problem = match (pulled.err(), unbuilt) {
            (Some(refusal), Some(unbuilt)) => Some(format!("{refusal}; and {unbuilt}")),
            (error, unbuilt) => error.map(|error| error.to_string()).or(invalid).or(unbuilt),
        };
        repo.problem
            .iter()
            .filter(|_| repo.problem != before.problem)
            .for_each(|problem| tracing::warn!("{problem}"));
        self.state.snapshots.publish_repo(repo);
    }

    /// Returns why the commit is invalid, if it is. A server that has nothing else then takes the newest valid one before it.
    fn take_up_or_earlier(&mut self, snapshot: &Snapshot, repo: &mut RepoStatus) -> Result<Option<String>> {
        if self.state.store.is_shared() {
            self.announce(snapshot.commit())?;
        }
        let Some(problem) = self.take_up(snapshot, repo)? else { return Ok(None) };
        let lacks_rollout = self.term.is_some() && self.state.snapshots.get().rollout.is_none();
        if repo.inventory.commit.is_none() || lacks_rollout {
            repo.problem.get_or_insert_with(|| problem.clone());
            for commit in fallback::earlier_commits(&self.follower, &mut self.remote)? {
                if let Some(earlier) = fallback::trusted_ancestor(&self.follower, &mut self.remote, &commit)?
                    && self.take_up(&earlier, repo)?.is_none()
                {
                    break;
                }
            }
        }
        Ok(Some(problem))
    }

    /// Returns why the commit is invalid, if it is.
    fn take_up(&mut self, snapshot: &Snapshot, repo: &mut RepoStatus) -> Result<Option<String>> {
        let fleet = match self.read(snapshot) {
            Ok(fleet) => fleet,
            Err(problem) => return Ok(Some(problem)),
        };
        // Only the leader needs every device rendered.
        let tip = match self.term.map(|_| self.render(snapshot, &fleet)).transpose()?.transpose() {
            Ok(tip) => tip,
            Err(problem) => return Ok(Some(problem)),
        };
        let inventory = Arc::new(inventory_of(snapshot, &fleet, &repo.inventory));
        let (fleet, earlier) = (Arc::new(fleet), self.state.snapshots.get().rollout);
        repo.fleets.retain(|(commit, _)| commit != snapshot.commit());
        repo.fleets.insert(0, (snapshot.commit().into(), fleet.clone()));
        if let Some((tip, term)) = tip.zip(self.term) {
            let exempt =
                if snapshot.skips_waves() { Some(tip.clone()) } else { self.skipped_over(snapshot, &tip)? };
            self.rollout.push(
                term,
                RepoStatus { inventory: inventory.clone(), ..repo.clone() },
                tip.clone(),
                exempt,
            )?;
            let before = earlier.as_ref().map(|rollout| &**rollout.tip());
            if before.is_none_or(|before| before.commit != tip.commit) {
                self.record_commit(repo, before, &tip, &fleet);
            }
        }
        tracing::info!("the inventory is from commit {}", short_commit(snapshot.commit()));
        repo.inventory = inventory;
        Ok(None)
    }

    /// Devices have been told of the commit already, so they do not wait for its plan.
    fn record_commit(&mut self, repo: &RepoStatus, before: Option<&Release>, tip: &Release, fleet: &Fleet) {
        let plan = before.and_then(|before| {
            let known = repo
                .fleets
                .iter()
                .find(|(commit, _)| *commit == before.commit)
                .map(|(_, fleet)| fleet.clone());
            let fetch = || {
                let snapshot = self.follower.ancestor(&mut self.remote, &before.commit, Reach::Any).ok()?;
                self.read(&snapshot).ok().map(Arc::new)
            };
            Some(plan::between((before, &*known.or_else(fetch)?), (tip, fleet)))
        });
        let record =
            CommitRecord { commit: tip.commit.clone(), subject: tip.subject.clone(), time: now(), plan };
        if let Err(error) = self.state.write(|transaction| transaction.add_commit(&record)) {
            tracing::error!("cannot store the plan of commit {}: {error}", short_commit(&tip.commit));
        }
    }

    /// The inner error says why the commit is invalid.
    fn render(&self, snapshot: &Snapshot, fleet: &Fleet) -> Result<Result<Arc<Release>, String>, Undecided> {
        let mut parts = Vec::new();
        for start in (0..fleet.devices().len()).step_by(RENDERED_AT_ONCE) {
            let render = || Placements::render(self.state.fleet, fleet, start..start + RENDERED_AT_ONCE);
            match try_within_bounds(Stderr::Silent, render) {
                Ok(part) => parts.push(part),
                Err(failure @ Failure::Exceeded) => return Ok(Err(invalid(snapshot, &failure.to_string()))),
                Err(Failure::Interrupted(cause)) => {
                    return Err(Undecided { commit: short_commit(snapshot.commit()).into(), cause });
                }
            }
        }
        Ok(Ok(Arc::new(Release::from_parts(snapshot.commit(), snapshot.subject(), fleet, &parts))))
    }

    /// The error says why the commit is invalid.
    fn read(&self, snapshot: &Snapshot) -> Result<Fleet, String> {
        let repo = self.state.snapshots.get().repo;
        let earlier = repo.fleets.first().map(|(_, fleet)| &**fleet);
        Fleet::read_after(earlier, snapshot.tree().clone())
            .map_err(|problems| invalid(snapshot, &problems.summary()))
    }

    /// `None` if no device would take it.
    fn release_of(&mut self, commit: &str) -> Result<Option<Arc<Release>>> {
        let Some(snapshot) = fallback::trusted_ancestor(&self.follower, &mut self.remote, commit)? else {
            return Ok(None);
        };
        let Ok(fleet) = self.read(&snapshot) else { return Ok(None) };
        Ok(self.render(&snapshot, &fleet)?.ok())
    }

    /// The newest commit that skips the waves, of those that came between the last tip and this one.
    fn skipped_over(&mut self, snapshot: &Snapshot, tip: &Release) -> Result<Option<Arc<Release>>> {
        let Some(rollout) =
            self.state.snapshots.get().rollout.filter(|rollout| rollout.has_waves() || !tip.waves.is_empty())
        else {
            return Ok(None);
        };
        let last = rollout.tip().commit.as_str();
        if snapshot.commit() == last || snapshot.first_parent() == Some(last) {
            return Ok(None);
        }
        let lineage = self.follower.lineage(&mut self.remote, |commit| commit.id == last)?;
        let Some((_, between)) = lineage.split_last().filter(|(oldest, _)| oldest.id == last) else {
            return Ok(None);
        };
        between
            .iter()
            .find(|commit| commit.skips_waves())
            .map_or(Ok(None), |commit| self.release_of(&commit.id))
    }

    /// Once every device has had time to say what was open to it.
    fn rebuild(&mut self) -> Result<()> {
        let Some(opened) = self.rollout.last_opened() else { return Ok(()) };
        let tip = self.state.snapshots.get().repo.inventory.commit.clone();
        let named: BTreeSet<_> = opened.values().filter(|commit| Some(*commit) != tip.as_ref()).collect();
        let (missing, mut releases) = (std::cell::Cell::new(named.len()), Vec::new());
        if !named.is_empty() {
            let lineage = self.follower.lineage(&mut self.remote, |commit| {
                missing.set(missing.get().saturating_sub(named.contains(&commit.id).into()));
                missing.get() == 0
            })?;
            let older = lineage.iter().skip_while(|commit| Some(&commit.id) != tip.as_ref());
            for commit in older.filter(|commit| named.contains(&commit.id)).take(REBUILT_COMMITS) {
                releases.splice(..0, self.release_of(&commit.id)?);
            }
        }
        Ok(self.rollout.rebuild(&releases, &opened)?)
    }
}

fn invalid(snapshot: &Snapshot, problem: &str) -> String {
    format!("commit {} is invalid: {problem}", short_commit(snapshot.commit()))
}

/// It shares the devices of `last` if the files that list them are the same.
fn inventory_of(snapshot: &Snapshot, fleet: &Fleet, last: &Inventory) -> Inventory {
    let files: Vec<_> =
        fleet.tree().under("devices").map(|(path, _, file)| (path, file.content.digest())).collect();
    let devices_digest = Some(Digest::of_value(&files));
    let devices = fleet.devices().map(|device| {
        let (labels, key, pin) = (device.labels.clone(), device.key.clone(), device.pin.clone());
        (
            device.id.clone(),
            InventoryEntry { presence: CachedPresence::default(), labels, key, retired: device.retired, pin },
        )
    });
    Inventory {
        name: fleet.name().into(),
        commit: Some(snapshot.commit().into()),
        subject: snapshot.subject().into(),
        policy: snapshot.policy(),
        signatures: snapshot.signatures(),
        needs_agent: fleet.needs_agent().cloned(),
        tasks: fleet.task_names().map(String::from).collect(),
        devices: if devices_digest == last.devices_digest {
            last.devices.clone()
        } else {
            Arc::new(devices.collect())
        },
        devices_digest,
    }
}
