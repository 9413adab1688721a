//! Keeping the rollout moving. What it decides is on disk before any device hears of it.

use std::{
    collections::HashMap,
    sync::{Arc, Condvar, Mutex, PoisonError},
    time::Duration,
};

use anyhow::ensure;
use elsa::FrozenMap;
use trimtab_fleet::rollout::{Hearing, Release, Rollout};
use trimtab_protocol::{
    rollout::Stage,
    text::{one_line, short_commit},
};

use super::steering::{Steer, is_due};
use crate::{
    clock::now,
    enrolment,
    error::{Error, REPO_UNREAD},
    locks::lock,
    order::Order,
    presence::{Liveness, Moment, PresenceTable},
    state::{Change, FleetSnapshot, RepoStatus, State},
    store::{Result, Transaction},
};

pub struct RolloutController {
    state: Arc<State>,
    is_review_requested: Mutex<bool>,
    review_requested: Condvar,
}

/// The devices of the tip. Each is looked at once, when it is first asked for: a gate needs few, and holds the writer meanwhile.
struct Observations<'a> {
    presence: &'a PresenceTable,
    moment: Moment,
    tip: Arc<Release>,
    seen: FrozenMap<String, Box<Liveness>>,
}

impl<'a> Observations<'a> {
    fn new(presence: &'a PresenceTable, rollout: &Rollout) -> Self {
        Self { presence, moment: presence.moment(), tip: rollout.tip().clone(), seen: FrozenMap::new() }
    }

    fn look(&self, id: &str) -> Option<Liveness> {
        let heartbeat = self.tip.devices.get(id)?.heartbeat_seconds;
        Some(self.presence.with(id, |presence| presence.liveness(heartbeat, self.moment)))
    }

    fn get(&self, id: &str) -> Option<&Liveness> {
        self.seen.get(id).or_else(|| Some(self.seen.insert(id.into(), Box::new(self.look(id)?))))
    }
}

impl RolloutController {
    pub fn new(state: Arc<State>) -> Self {
        Self { state, is_review_requested: Mutex::new(false), review_requested: Condvar::new() }
    }

    pub fn request_review(&self) {
        *lock(&self.is_review_requested) = true;
        self.review_requested.notify_one();
    }

    pub fn wait_for_request(&self, longest: Duration) {
        let requested = lock(&self.is_review_requested);
        let waited =
            self.review_requested.wait_timeout_while(requested, longest, |is_requested| !*is_requested);
        *waited.unwrap_or_else(PoisonError::into_inner).0 = false;
    }

    /// If this server leads, judges every gate and opens what it can.
    pub fn review(&self) -> Result<()> {
        if self.state.store.term().is_some() { self.edit(|_| {}) } else { Ok(()) }
    }

    fn begin(&self) -> Result<(Transaction<'_>, Option<Rollout>)> {
        let transaction = self.state.begin()?;
        Ok((transaction, self.state.snapshots.get().rollout.as_deref().cloned()))
    }

    fn edit(&self, edit: impl FnOnce(&mut Rollout)) -> Result<()> {
        let (transaction, Some(mut next)) = self.begin()? else { return Ok(()) };
        edit(&mut next);
        self.commit(transaction, next, None, None)
    }

    /// False for a repeat.
    pub fn steer(&self, order: &Order, steer: &Steer) -> Result<bool, Error> {
        let (mut transaction, next) = self.begin()?;
        let mut next = next.ok_or_else(|| Error::Conflict(REPO_UNREAD.into()))?;
        if !is_due(&mut transaction, order, &next)? {
            return Ok(false);
        }
        let Some(done) = steer.apply(&mut next).map_err(Error::Conflict)? else {
            order.record_without_effect(&mut transaction)?;
            return Ok(transaction.commit().map(|_| true)?);
        };
        let what = match steer {
            Steer::Promote { .. } => done.replacen("passed", "promote", 1),
            Steer::Hold | Steer::Resume => order.what.clone(),
        };
        order.worded(what).record(&mut transaction, Vec::new())?;
        self.commit(transaction, next, Some(format!("{} {done}", order.operator.short_name())), None)?;
        Ok(true)
    }

    /// Takes up a new tip, and shows it together with `repo`. `exempt` is a commit up to it that passes every gate.
    pub fn push(
        &self,
        term: u64,
        repo: RepoStatus,
        tip: Arc<Release>,
        exempt: Option<Arc<Release>>,
    ) -> anyhow::Result<()> {
        let (mut transaction, current) = self.begin()?;
        ensure!(transaction.term() == Some(term), "another server has taken the lead");
        transaction.set_inventory(self.state.fleet, &repo.inventory)?;
        enrolment::drop_accepted(&mut transaction, &repo.inventory)?;
        if current.is_none() {
            // Without an inventory the server has refused every report, so the devices' time to speak starts now.
            self.state.presence.excuse_silence();
        }
        let mut next = current.unwrap_or_else(|| Rollout::new(tip.clone()));
        next.push(tip);
        let note = exempt.filter(|_| next.has_waves()).map(|exempt| {
            let note = format!("commit {} skips the waves", short_commit(&exempt.commit));
            next.open_to_all(exempt);
            note
        });
        Ok(self.commit(transaction, next, note, Some(repo))?)
    }

    /// By device, the commit that it says was last open to it.
    /// `None` unless the rollout is to be rebuilt and every device has had time to say.
    pub fn last_opened(&self) -> Option<HashMap<String, String>> {
        let FleetSnapshot { repo, rollout, .. } = self.state.snapshots.get();
        let rollout = rollout.filter(|rollout| rollout.is_rebuilding())?;
        let (mut opened, observations) = (HashMap::new(), Observations::new(&self.state.presence, &rollout));
        for id in rollout.tip().devices.keys() {
            let Liveness { hearing, last, .. } = observations.look(id)?;
            let can_speak =
                repo.inventory.devices.get(id).is_some_and(|entry| entry.key.is_some() && !entry.retired);
            if can_speak && hearing == Hearing::Awaited {
                return None;
            }
            opened.extend(
                last.as_ref().and_then(|last| Some((id.clone(), last.report.progress.clone()?.opened?))),
            );
        }
        Some(opened)
    }

    /// `releases` are the commits in `opened`, oldest first.
    pub fn rebuild(&self, releases: &[Arc<Release>], opened: &HashMap<String, String>) -> Result<()> {
        self.edit(|rollout| {
            if rollout.is_rebuilding() {
                tracing::debug!(
                    "rebuilding the rollout from what {} devices say was open to them",
                    opened.len()
                );
                rollout.rebuild(releases, |id| opened.get(id).map(String::as_str));
            }
        })
    }

    fn commit(
        &self,
        mut transaction: Transaction,
        mut next: Rollout,
        note: Option<String>,
        repo: Option<RepoStatus>,
    ) -> Result<()> {
        let (state, observations) = (&self.state, Observations::new(&self.state.presence, &next));
        next.advance(|id| observations.get(id).map(Liveness::observation).unwrap_or_default());
        let shown = state.snapshots.get().rollout;
        let (old, new) = (shown.as_ref().map(|shown| shown.stages()), next.stages());
        let transitions = old.iter().filter(|_| next.has_waves()).flat_map(|old| transitions(old, &new));
        let notes: Vec<_> = note.iter().cloned().chain(transitions).collect();
        let is_changed =
            !notes.is_empty() || shown.as_ref().is_none_or(|shown| shown.stored() != next.stored());
        let halts = |stages: &[Stage]| stages.iter().map(|stage| stage.halted).collect::<Vec<_>>();
        // A server that is alone needs to remember only what is halted.
        let is_worth_storing = |shown: &Rollout| match transaction.is_shared() {
            true => shown.verdicts() != next.verdicts(),
            false => old.as_deref().map(halts) != Some(halts(&new)),
        };
        if is_changed || shown.as_deref().is_some_and(is_worth_storing) {
            if is_changed {
                transaction.set_rollout(state.fleet, &next, &notes, now())?;
            }
            transaction.set_verdicts(&next.verdicts())?;
            transaction.announce(&if is_changed { Change::Rollout } else { Change::Verdicts }, now())?;
        }
        let _writer = transaction.commit()?;
        explain(old.as_deref().unwrap_or_default(), &new, note.as_deref());
        notes.iter().for_each(|note| tracing::info!("{}", one_line(note)));
        state.snapshots.publish_rollout(Some(next), repo);
        Ok(())
    }
}

/// Logs the verdict on each wave that has another than before. `cause` is what has overruled the gates, if anything has.
fn explain(old: &[Stage], new: &[Stage], cause: Option<&str>) {
    for (index, stage) in new.iter().enumerate().filter(|(index, stage)| old.get(*index) != Some(stage)) {
        let (name, commit) = (&stage.name, stage.commit.as_deref().map_or("none", short_commit));
        let is_new = old.get(index).is_none_or(|before| before.commit != stage.commit);
        if is_new && stage.commit.is_some() {
            let why = match cause {
                _ if index == 0 => "it is the first wave",
                Some(cause) => cause,
                None => "the waves before it have passed the commit, or have had it before",
            };
            tracing::debug!(%commit, "wave {name} opens: {why}");
        }
        if let Some(reason) = &stage.reason {
            let verdict = if stage.halted { "halts" } else { "waits" };
            tracing::debug!(%commit, evidence = ?stage.evidence, "wave {name} {verdict}: {}", one_line(reason));
        }
    }
}

/// The entries for the rollout's log.
fn transitions(old: &[Stage], new: &[Stage]) -> Vec<String> {
    let mut notes = Vec::new();
    for stage in new {
        let before = old.iter().find(|before| before.name == stage.name);
        let (name, Some(commit)) = (&stage.name, stage.commit.as_deref().map(short_commit)) else { continue };
        let is_new = before.is_none_or(|before| before.commit != stage.commit);
        if is_new {
            notes.push(format!("commit {commit} is open to wave {name}"));
        }
        if stage.halted && (is_new || before.is_some_and(|before| !before.halted)) {
            notes.push(format!(
                "commit {commit} is halted in wave {name}: {}",
                stage.reason.as_deref().unwrap_or_default()
            ));
        }
    }
    notes
}
