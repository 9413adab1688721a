//! Which state the device follows: the newest, the one before while a window is closed, or the last good one.

mod phase;
mod store;
mod trial;

use std::{collections::BTreeSet, path::Path, sync::Arc, time::Duration};

use trimtab_fleet::{
    Digest, duration::roughly, resource::ResourceId, secrets::Identity, settings::Mode, status::Sync,
    text::short_commit,
};

use self::{
    phase::{Event, Phase, Rejection},
    store::Store,
    trial::{Case, Times, Trial, Verdict},
};
pub use self::{store::GOOD, trial::Contact};
use crate::{
    engine::{Engine, Evidence},
    host::{random::jittered, uptime},
    state::{in_force::InForce, records::unrecorded},
};

/// A state that was rolled back is tried again after these multiples of `confirm`, and then never.
pub const RETRIES: [u32; 3] = [3, 12, 48];

pub struct Deployment {
    identity: Identity,
    phase: Phase,
    store: Store,
    /// The way back from the applied state, and the commit whose secrets it has.
    way_back: Option<(String, Arc<InForce>)>,
    times: Times,
    retry_at: Option<Duration>,
    /// When to try the way back with the other secrets, and how long it will have waited.
    swap_at: Option<(Duration, Duration)>,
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

impl Deployment {
    pub fn open(state_dir: &Path, identity: &Identity, device: &str, newest: Option<&Arc<InForce>>) -> Self {
        let store = Store::open(state_dir, identity, device, newest);
        let times = Times { changed: uptime(), restless: uptime() };
        Self {
            identity: identity.clone(),
            phase: store.phase(),
            store,
            way_back: None,
            times,
            retry_at: None,
            swap_at: None,
        }
    }

    fn advance(&mut self, event: Event) {
        let before = self.phase.name();
        self.phase = std::mem::take(&mut self.phase).next(event);
        if self.phase.name() != before {
            tracing::debug!("the deployment was {before}, and is now {}", self.phase.name());
        }
    }

    /// The applied state and the last good one.
    pub fn states(&self) -> impl Iterator<Item = &Arc<InForce>> {
        self.store.applied.iter().chain(&self.store.good)
    }

    /// What was found damaged at the start.
    pub fn damage(&self) -> &[String] {
        &self.store.damage
    }

    pub fn rejection(&self) -> Option<&Rejection> {
        if let Phase::RolledBack(rejection) = &self.phase { Some(rejection) } else { None }
    }

    /// Whether the last change is younger than `settle`.
    pub fn is_settling(&self) -> bool {
        matches!(&self.phase, Phase::OnTrial(trial) | Phase::Retrying(trial, _) if trial.is_watching())
    }

    /// Whether a fault would now bring a rollback.
    pub fn may_roll_back(&self) -> bool {
        self.has_good() && self.is_settling()
    }

    pub fn has_good(&self) -> bool {
        self.store.good.is_some()
    }

    /// Whether [`Deployment::adopt`] would want to know what is broken. What breaks under a watch is held against the commits in it.
    pub fn needs_baseline(&self) -> bool {
        self.has_good() && !self.phase.trial().is_some_and(Trial::is_watching)
    }

    /// Whether `latest` is something to take up. A commit that changes nothing here is in force at once.
    pub fn is_news(&mut self, latest: &Arc<InForce>, contact: Option<Contact>) -> bool {
        for state in [&mut self.store.applied, &mut self.store.good].into_iter().flatten() {
            if state.desired.digest == latest.desired.digest {
                *state = latest.clone();
            }
        }
        if self.store.applied.as_ref().is_none_or(|applied| !Arc::ptr_eq(applied, latest)) {
            return true;
        }
        let Some(wait) = self.rejection().and_then(|rejection| RETRIES.get(rejection.retries)) else {
            return false;
        };
        let wait = latest.desired.settings.confirm.get() * *wait;
        uptime() >= *self.retry_at.get_or_insert_with(|| uptime() + jittered(wait))
            && contact.is_some_and(|contact| contact.answered)
    }

    /// Whether `latest` needs no window: it is the first, changes nothing, or leads back to what was good.
    pub fn is_harmless(&self, latest: &InForce) -> bool {
        let is_good =
            self.store.good.as_ref().is_some_and(|good| good.desired.digest == latest.desired.digest);
        self.store.applied.is_none() || latest.desired.settings.mode == Mode::Report || is_good
    }

    /// Begins to follow `latest`. The trial is on disk before the first change.
    pub fn adopt(&mut self, latest: &Arc<InForce>, baseline: BTreeSet<ResourceId>) {
        if latest.desired.settings.mode == Mode::Report {
            // Nobody knows what the device will be like by the time that it is enforced again.
            self.store.set_good(None);
            self.advance(Event::Observed);
        } else {
            self.advance(Event::Enforced {
                digest: latest.desired.digest,
                baseline,
                bundled: latest.bundled,
            });
        }
        self.store.set_applied(latest.clone());
        (self.way_back, self.retry_at, self.swap_at) = Default::default();
        self.times = Times { changed: uptime(), restless: uptime() };
        tracing::info!("commit {} is in force", short_commit(&latest.commit));
        self.save();
    }

    /// The state to converge to.
    pub fn enforced(&mut self, latest: Option<&InForce>, engine: &Engine) -> Option<Arc<InForce>> {
        let (Some(bad), Some(good), Phase::RolledBack(rejection)) =
            (&self.store.applied, &self.store.good, &self.phase)
        else {
            return self.store.applied.clone();
        };
        let newest = latest.unwrap_or(bad);
        if self.way_back.as_ref().is_none_or(|(commit, _)| *commit != newest.commit) {
            let desired = if rejection.old_secrets {
                good.desired.clone()
            } else {
                good.with_secrets_of(newest, &self.identity)
            };
            let desired = engine.way_back(desired, &bad.desired);
            let state = InForce {
                commit: good.commit.clone(),
                desired,
                excerpt: good.excerpt.clone(),
                bundled: good.bundled,
            };
            self.way_back = Some((newest.commit.clone(), Arc::new(state)));
        }
        self.way_back.as_ref().map(|(_, state)| state.clone())
    }

    /// Judges the state on trial, if there is one, by the pass that has just ended.
    pub fn review(
        &mut self,
        engine: &Engine,
        evidence: &Evidence,
        contact: Option<Contact>,
        hurried: bool,
    ) -> Advice {
        let Some(applied) = self.store.applied.clone() else { return Advice::default() };
        let Some(trial) = self.phase.trial_mut() else {
            if evidence.changed || !evidence.undecided.is_empty() {
                self.times.restless = uptime();
            }
            return self.seek_link(&applied, contact);
        };
        let (state, kinds, boot) = (&applied.desired, engine.kinds(), &engine.host().boot);
        let good =
            self.store.good.as_ref().map(|good| &good.desired).filter(|good| good.digest != state.digest);
        let failed = |reason, cut_off| Event::Failed { digest: state.digest, reason, cut_off };
        let mut advice = Advice::default();
        let event = match trial.judge(
            &mut self.times,
            &Case { state, good, evidence, kinds, contact, boot, now: uptime(), hurried },
        ) {
            Verdict::Open { wake, ask } => {
                advice = Advice { wake, ask, is_silent: good.is_some() && trial.is_silent() };
                Event::Undecided
            }
            Verdict::Good => {
                self.store.set_good(Some(applied.clone()));
                Event::Passed
            }
            Verdict::Bad(_) | Verdict::CutOff if good.is_none() => Event::Undecided,
            Verdict::Bad(reason) => failed(reason, false),
            Verdict::CutOff => failed(
                format!("the repo has not answered for {} since", roughly(state.settings.confirm.get())),
                true,
            ),
        };
        self.advance(event);
        if let Some(Rejection { reason, .. }) = self.rejection() {
            tracing::warn!("commit {} is rolled back: {reason}", short_commit(&applied.commit));
            self.save();
            advice.wake = Some(uptime());
        }
        advice
    }

    /// After a rollback that has not brought the link back. Either the new secrets are wrong or the old
    /// ones are revoked, so it tries both in turn, ever more slowly, until the repo answers.
    fn seek_link(&mut self, bad: &InForce, contact: Option<Contact>) -> Advice {
        let Some(contact) = contact.filter(|_| self.rejection().is_some_and(|rejection| rejection.cut_off))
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
        if contact.answered || self.store.good.as_ref().is_none_or(|good| secrets(good) == secrets(bad)) {
            self.advance(Event::LinkSettled);
            return Advice::default();
        }
        let (now, confirm) = (uptime(), bad.desired.settings.confirm.get());
        let (at, wait) = *self.swap_at.get_or_insert((now + confirm, confirm));
        if now >= at {
            let wait = (wait * 2).min(confirm * 36);
            self.advance(Event::SecretsSwapped);
            (self.way_back, self.swap_at) = (None, Some((now + wait, wait)));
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
        let commit = short_commit(&self.store.applied.as_ref()?.commit);
        match &self.phase {
            Phase::RolledBack(Rejection { reason, .. }) => {
                Some((Sync::RolledBack, format!("commit {commit} was rolled back: {reason}")))
            }
            Phase::Stuck { trial: Trial { past_return: Some(runbook), .. }, reason, .. } => Some((
                Sync::Escalated,
                format!(
                    "commit {commit} cannot be rolled back after a one-way step of {runbook}, but {reason}"
                ),
            )),
            _ => None,
        }
    }

    /// Writes what has changed, or could not be written before. Returns why not.
    pub fn save(&mut self) -> Option<String> {
        let error = self.store.save(&self.phase).err()?;
        Some(format!("a rollback would not outlast a reboot, since {}", unrecorded(&error)))
    }
}
