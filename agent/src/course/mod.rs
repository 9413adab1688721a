//! Which state the device follows: the newest, the one before while a window is closed, or the last good one.

mod trial;

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use serde::{Deserialize, Serialize};
use trimtab_fleet::{
    Digest, duration::roughly, resource::ResourceId, secrets::Identity, settings::Mode, status::Sync,
    text::short_commit,
};
use trimtab_git::record;

use self::trial::{Case, Times, Trial, Verdict};
use crate::{
    host::{boot_id, explain, jittered, uptime},
    pull::Contact,
    reconcile::{Evidence, Reconciler},
    store::in_force::InForce,
};

const RECORD: &str = "course.json";
const APPLIED: &str = "applied";
pub const GOOD: &str = "last-good";
/// A state that was rolled back is tried again after these multiples of `confirm`, and then never.
pub const RETRIES: [u32; 3] = [3, 12, 48];

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
struct Record {
    /// Open from before a state is applied until it is good or bad.
    trial: Option<Trial>,
    condemned: Option<Condemned>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Condemned {
    digest: Digest,
    reason: String,
    retries: usize,
    /// It is on trial again.
    retrying: bool,
    /// It cut the link, and the repo has not answered since.
    #[serde(default)]
    cut_off: bool,
    /// The way back has the good state's own secrets, since the newest may be what cut the link.
    #[serde(default)]
    old_secrets: bool,
}

pub struct Course {
    state_dir: PathBuf,
    identity: Identity,
    /// The newest state that the device has begun to converge to.
    applied: Option<Arc<InForce>>,
    good: Option<Arc<InForce>>,
    /// The way back from `applied`, and the commit whose secrets it has.
    undo: Option<(String, Arc<InForce>)>,
    record: Record,
    /// As it is on disk.
    stored: Record,
    /// The places whose state could not be written.
    unsaved: BTreeSet<&'static str>,
    times: Times,
    retry_at: Option<Duration>,
    /// When to try the way back with the other secrets, and how long it will have waited.
    swap_at: Option<(Duration, Duration)>,
    /// Why it would roll back, if it could.
    deadlock: Option<String>,
    pub damage: Vec<String>,
}

/// What the loop should do about a trial.
#[derive(Default)]
pub struct Advice {
    pub wake: Option<Duration>,
    /// Poll now, over a new connection.
    pub ask: bool,
    /// The repo has not answered since the last change, and a rollback may follow.
    pub is_silent: bool,
}

impl Course {
    /// `newest` saves reading and rendering the same state again.
    pub fn open(state_dir: &Path, identity: &Identity, device: &str, newest: Option<&Arc<InForce>>) -> Self {
        let mut damage = Vec::new();
        let mut load = |place: &str| {
            let folder = state_dir.join(place);
            let state = match newest.filter(|newest| newest.is_linked_in(state_dir, &folder)) {
                Some(newest) => Ok(Some(newest.clone())),
                None => InForce::load(&folder, identity).map(|state| state.map(Arc::new)),
            };
            let state = state.inspect_err(|error| {
                damage.push(format!("the state in {place}/ is lost ({error}): check the card"))
            });
            state.ok().flatten().filter(|state| state.desired.device == device)
        };
        let (applied, good) = (load(APPLIED), load(GOOD));
        let mut record: Record = record::read(&state_dir.join(RECORD))
            .inspect_err(|error| damage.push(format!("{error}: check the card")))
            .ok()
            .flatten()
            .unwrap_or_default();
        let stored = record.clone();
        // Whatever has been lost, a state that is neither good nor condemned is on trial.
        let is_judged = |state: &InForce| {
            let digests = [
                good.as_ref().map(|good| good.desired.digest),
                record.condemned.as_ref().filter(|_| good.is_some()).map(|bad| bad.digest),
            ];
            digests.contains(&Some(state.desired.digest)) || state.desired.settings.mode == Mode::Report
        };
        if let Some(state) = applied.as_ref().filter(|state| record.trial.is_none() && !is_judged(state)) {
            record.trial.insert(Trial::new(BTreeSet::new(), state.bundled)).arm();
        }
        Self {
            state_dir: state_dir.into(),
            identity: identity.clone(),
            applied,
            good,
            undo: None,
            stored,
            record,
            unsaved: BTreeSet::new(),
            times: Times { changed: uptime(), restless: uptime() },
            retry_at: None,
            swap_at: None,
            deadlock: None,
            damage,
        }
    }

    /// The applied state and the last good one.
    pub fn states(&self) -> impl Iterator<Item = &Arc<InForce>> {
        self.applied.iter().chain(&self.good)
    }

    fn condemnation(&self) -> Option<&Condemned> {
        let applied = self.applied.as_ref().filter(|_| self.good.is_some())?;
        self.record
            .condemned
            .as_ref()
            .filter(|condemned| condemned.digest == applied.desired.digest && !condemned.retrying)
    }

    pub fn is_undoing(&self) -> bool {
        self.condemnation().is_some()
    }

    /// The state that is rolled back.
    pub fn rejected(&self) -> Option<Digest> {
        self.condemnation().map(|condemned| condemned.digest)
    }

    /// Whether the last change is younger than `settle`.
    pub fn is_settling(&self) -> bool {
        self.deadlock.is_none() && self.record.trial.as_ref().is_some_and(Trial::is_watching)
    }

    /// Whether a fault would now bring a rollback.
    pub fn may_roll_back(&self) -> bool {
        self.is_watching() && self.deadlock.is_none()
    }

    fn is_watching(&self) -> bool {
        self.good.is_some() && self.record.trial.as_ref().is_some_and(Trial::is_watching)
    }

    pub fn has_good(&self) -> bool {
        self.good.is_some()
    }

    /// Whether [`Course::adopt`] would want to know what is broken. What breaks under a watch is held against the commits in it.
    pub fn needs_baseline(&self) -> bool {
        self.good.is_some() && !self.is_watching()
    }

    /// Whether `latest` is something to take up. A commit that changes nothing here is in force at once.
    pub fn is_news(&mut self, latest: &Arc<InForce>, contact: Option<Contact>) -> bool {
        for state in [&mut self.applied, &mut self.good].into_iter().flatten() {
            if state.desired.digest == latest.desired.digest {
                *state = latest.clone();
            }
        }
        if self.applied.as_ref().is_none_or(|applied| !Arc::ptr_eq(applied, latest)) {
            return true;
        }
        let Some(wait) = self.condemnation().and_then(|condemned| RETRIES.get(condemned.retries)) else {
            return false;
        };
        let wait = latest.desired.settings.confirm.get() * *wait;
        uptime() >= *self.retry_at.get_or_insert_with(|| uptime() + jittered(wait))
            && contact.is_some_and(|contact| contact.answered)
    }

    /// Whether `latest` needs no window: it is the first, changes nothing, or leads back to what was good.
    pub fn is_harmless(&self, latest: &InForce) -> bool {
        let is_good = self.good.as_ref().is_some_and(|good| good.desired.digest == latest.desired.digest);
        self.applied.is_none() || latest.desired.settings.mode == Mode::Report || is_good
    }

    /// Begins to follow `latest`. The trial is on disk before the first change.
    pub fn adopt(&mut self, latest: &Arc<InForce>, baseline: BTreeSet<ResourceId>) {
        let digest = latest.desired.digest;
        if latest.desired.settings.mode == Mode::Report {
            // Nobody knows what the device will be like by the time that it is enforced again.
            (self.good, self.record) = (None, Record::default());
            self.unsaved.insert(GOOD);
        } else {
            let mut trial = self.record.trial.take().unwrap_or_default().continued(baseline, latest.bundled);
            trial.arm();
            self.record.trial = Some(trial);
            let again = self.record.condemned.take().filter(|condemned| condemned.digest == digest);
            self.record.condemned =
                again.map(|again| Condemned { retries: again.retries + 1, retrying: true, ..again });
        }
        self.applied = Some(latest.clone());
        (self.undo, self.retry_at, self.swap_at, self.deadlock) = Default::default();
        self.times = Times { changed: uptime(), restless: uptime() };
        self.unsaved.insert(APPLIED);
        tracing::info!("commit {} is in force", short_commit(&latest.commit));
        self.save();
    }

    /// The state to converge to.
    pub fn enforced(&mut self, latest: Option<&InForce>, reconciler: &Reconciler) -> Option<Arc<InForce>> {
        let (Some(bad), Some(good), true) = (&self.applied, &self.good, self.is_undoing()) else {
            return self.applied.clone();
        };
        let newest = latest.unwrap_or(bad);
        if self.undo.as_ref().is_none_or(|(commit, _)| *commit != newest.commit) {
            let old_secrets = self.condemnation().is_some_and(|condemned| condemned.old_secrets);
            let desired =
                if old_secrets { good.desired.clone() } else { good.with_secrets_of(newest, &self.identity) };
            let desired = reconciler.undoing(desired, &bad.desired);
            self.undo = Some((
                newest.commit.clone(),
                Arc::new(InForce {
                    commit: good.commit.clone(),
                    desired,
                    excerpt: good.excerpt.clone(),
                    bundled: good.bundled,
                }),
            ));
        }
        self.undo.as_ref().map(|(_, state)| state.clone())
    }

    /// Judges the state on trial, if there is one, by the pass that has just ended.
    pub fn review(&mut self, evidence: &Evidence, contact: Option<Contact>, hurried: bool) -> Advice {
        let Some(state) = self.applied.clone() else { return Advice::default() };
        let Some(trial) = &mut self.record.trial else {
            if evidence.changed || !evidence.undecided.is_empty() {
                self.times.restless = uptime();
            }
            return self.seek_link(&state, contact);
        };
        let good =
            self.good.as_ref().map(|good| &good.desired).filter(|good| good.digest != state.desired.digest);
        let case =
            Case { state: &state.desired, good, evidence, contact, boot: &boot_id(), now: uptime(), hurried };
        let (verdict, commit) = (trial.judge(&mut self.times, &case), short_commit(&state.commit));
        self.deadlock = None;
        let (reason, cut_off) = match verdict {
            Verdict::Open { wake, ask } => {
                return Advice { wake, ask, is_silent: good.is_some() && trial.is_silent() };
            }
            Verdict::Good => {
                (self.good, self.record) = (Some(state), Record::default());
                self.unsaved.insert(GOOD);
                return Advice::default();
            }
            _ if good.is_none() => return Advice::default(),
            Verdict::Bad(reason) => (reason, false),
            Verdict::CutOff => (
                format!(
                    "the repo has not answered for {} since",
                    roughly(state.desired.settings.confirm.get())
                ),
                true,
            ),
        };
        if let Some(runbook) = &trial.past_return {
            self.deadlock = Some(format!(
                "commit {commit} cannot be rolled back after a one-way step of {runbook}, but {reason}"
            ));
            return Advice::default();
        }
        tracing::warn!("commit {commit} is rolled back: {reason}");
        let retries = self.record.condemned.as_ref().map_or(0, |condemned| condemned.retries);
        let condemned = Condemned {
            digest: state.desired.digest,
            reason,
            retries,
            retrying: false,
            cut_off,
            old_secrets: false,
        };
        self.record = Record { trial: None, condemned: Some(condemned) };
        self.save();
        Advice { wake: Some(uptime()), ..Advice::default() }
    }

    /// After a rollback that has not brought the link back. Either the new secrets are wrong or the old
    /// ones are revoked, so it tries both in turn, ever more slowly, until the repo answers.
    fn seek_link(&mut self, bad: &InForce, contact: Option<Contact>) -> Advice {
        let (Some(condemned), Some(contact)) =
            (self.record.condemned.as_mut().filter(|condemned| condemned.cut_off), contact)
        else {
            return Advice::default();
        };
        // An answer to a poll that began before the way back was complete says nothing about that.
        if contact.answered && contact.began < self.times.restless {
            return Advice::default();
        }
        let secrets = |state: &InForce| {
            Digest::of_value(
                &state
                    .excerpt
                    .under("secrets")
                    .map(|(path, _, file)| (path, &file.content))
                    .collect::<Vec<_>>(),
            )
        };
        if contact.answered || self.good.as_ref().is_none_or(|good| secrets(good) == secrets(bad)) {
            condemned.cut_off = false;
            return Advice::default();
        }
        let (now, confirm) = (uptime(), bad.desired.settings.confirm.get());
        let (at, wait) = *self.swap_at.get_or_insert((now + confirm, confirm));
        if now >= at {
            let wait = (wait * 2).min(confirm * 36);
            (condemned.old_secrets, self.undo, self.swap_at) =
                (!condemned.old_secrets, None, Some((now + wait, wait)));
            return Advice { wake: Some(now), ..Advice::default() };
        }
        Advice {
            wake: Some(at.min(now + confirm / 5)),
            ask: now >= contact.began + confirm / 5,
            is_silent: false,
        }
    }

    /// What the `sync` axis should say about it.
    pub fn sentence(&self) -> Option<(Sync, String)> {
        let rolled_back = self.condemnation().zip(self.applied.as_ref()).map(|(condemned, bad)| {
            (
                Sync::RolledBack,
                format!("commit {} was rolled back: {}", short_commit(&bad.commit), condemned.reason),
            )
        });
        rolled_back.or_else(|| self.deadlock.clone().map(|reason| (Sync::Escalated, reason)))
    }

    /// Writes what has changed, or could not be written before. Returns why not.
    ///
    /// The order leaves no instant at which a state is applied without its trial, or a trial has ended without its result.
    pub fn save(&mut self) -> Option<String> {
        let mut write = || -> std::io::Result<()> {
            for (place, state) in [(GOOD, &self.good), (RECORD, &None), (APPLIED, &self.applied)] {
                let path = self.state_dir.join(place);
                match state {
                    _ if place == RECORD && self.record != self.stored => {
                        record::write(&path, &self.record)?;
                        self.stored = self.record.clone();
                    }
                    _ if !self.unsaved.contains(place) => {}
                    // The way back has blocks of its own on the card.
                    Some(state) => state.save(&path, (place == APPLIED).then_some(&self.state_dir))?,
                    None => drop(std::fs::remove_dir_all(&path)),
                }
                self.unsaved.remove(place);
            }
            Ok(())
        };
        write().err().map(|error| {
            format!("a rollback would not outlast a reboot, since {}", explain("`state_dir`", &error))
        })
    }
}
