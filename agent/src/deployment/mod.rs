//! Which state the device follows: the newest, the one before while a window is closed, or the last good one.

mod completion;
pub mod os;
mod phase;
mod rescue;
mod stopwatch;
mod store;
mod trial;

use std::{collections::BTreeSet, path::Path, sync::Arc, time::Duration};

use trimtab_fleet::{
    Digest, duration::roughly, resource::ResourceId, secrets::Identity, settings::Mode, status::Sync,
    text::short_commit,
};

use self::{
    completion::Return,
    phase::{Event, Failure, Phase, Rejection},
    rescue::{Rescue, SecretSet, Situation},
    store::Store,
    trial::{Case, Times, Trial, Verdict},
};
pub use self::{
    rescue::Start,
    store::GOOD,
    trial::{Advice, Contact, RETRIES},
};
use crate::{
    engine::{Conditions, Engine, Evidence, Findings},
    host::{random::jittered, uptime},
    state::{in_force::InForce, records::unrecorded, starts::Starts},
};

pub struct Deployment {
    identity: Identity,
    phase: Phase,
    store: Store,
    /// The way back from the applied state, and the commit whose secrets it has.
    way_back: Option<(String, Arc<InForce>)>,
    times: Times,
    retry_at: Option<Duration>,
    rescue: Rescue,
}

impl Deployment {
    pub fn open(
        state_dir: &Path,
        identity: &Identity,
        device: &str,
        newest: Option<&Arc<InForce>>,
        starts: &Starts,
    ) -> Self {
        let store = Store::open(state_dir, identity, device, newest, starts);
        let times = Times { changed: uptime(), restless: uptime() };
        Self {
            identity: identity.clone(),
            phase: store.phase(),
            store,
            way_back: None,
            times,
            retry_at: None,
            rescue: Rescue::open(state_dir, identity),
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
    pub fn damage(&self) -> impl Iterator<Item = &String> {
        self.store.damage.iter().chain(&self.rescue.damage)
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

    /// The last good state, while the applied one may yet be rolled back to it.
    pub fn fallback(&self) -> Option<Arc<InForce>> {
        self.store.good.clone().filter(|_| self.phase != Phase::Good)
    }

    /// What the search for a lost link has changed, and so has to change back.
    pub fn tried(&self) -> BTreeSet<ResourceId> {
        self.rescue.tried().clone()
    }

    /// The earlier state whose packages and accounts the device should have again.
    pub fn returning_to(&self) -> Option<Digest> {
        let good = self.store.good.as_ref().filter(|_| self.rejection().is_some());
        self.rescue.returning_to().or(good.map(|good| good.desired.digest))
    }

    /// Whether the link has yet to work after a boot with the applied state.
    pub fn is_unproven(&self) -> bool {
        self.has_good() && self.store.applied.as_ref().is_some_and(|applied| !self.rescue.has_proved(applied))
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
            self.rescue.forget_before(latest);
            self.advance(Event::Observed);
        } else {
            self.advance(Event::Enforced {
                digest: latest.desired.digest,
                baseline,
                bundled: latest.bundled,
            });
        }
        // A retry has to show that the state works as it is.
        if matches!(self.phase, Phase::Retrying(..) | Phase::ReportOnly) {
            self.rescue.end_search();
        }
        self.rescue.note_adoption(latest);
        self.store.set_applied(latest.clone());
        (self.way_back, self.retry_at) = Default::default();
        self.times = Times { changed: uptime(), restless: uptime() };
        tracing::info!("commit {} is in force", short_commit(&latest.commit));
        self.save();
    }

    /// Takes up a state that has had its trial in a new OS slot. Unless that `is_judged`, it has one more.
    pub fn accept(&mut self, state: &Arc<InForce>, is_judged: bool) {
        self.rescue.end_search();
        self.adopt(state, BTreeSet::new());
        if is_judged {
            self.store.set_good(Some(state.clone()));
            self.advance(Event::Passed);
        }
        self.save();
    }

    /// The state to converge to.
    pub fn enforced(&mut self, latest: Option<&InForce>, engine: &Engine) -> Option<Arc<InForce>> {
        let (home, rejected) = (self.home(latest, engine)?, self.cut_off());
        Some(self.rescue.enforced(home, rejected.as_ref(), engine))
    }

    /// The applied state, if it was rolled back for a lost link.
    fn cut_off(&self) -> Option<Arc<InForce>> {
        self.store.applied.clone().filter(|_| self.rejection().is_some_and(|rejection| rejection.cut_off))
    }

    /// The last good state, if the applied one cannot be loaded and nothing rules out going back.
    fn stand_in(&self) -> Option<&Arc<InForce>> {
        let is_past_return = self.phase.trial().is_some_and(|trial| trial.past_return.is_some());
        self.store.good.as_ref().filter(|_| self.store.applied.is_none() && !is_past_return)
    }

    /// The state to converge to while the link works.
    fn home(&mut self, latest: Option<&InForce>, engine: &Engine) -> Option<Arc<InForce>> {
        let (Some(bad), Some(good), Phase::RolledBack(rejection)) =
            (&self.store.applied, &self.store.good, &self.phase)
        else {
            return self.store.applied.as_ref().or(self.stand_in()).cloned();
        };
        let newest = latest.unwrap_or(bad);
        if self.way_back.as_ref().is_none_or(|(commit, _)| *commit != newest.commit) {
            // The good state's own secrets may have been revoked.
            let is_whole =
                |state: &InForce| state.desired.resources.iter().all(|resource| resource.exposed().is_ok());
            let renewed = SecretSet::of(newest).lay_over(good, &self.identity);
            let renewed = renewed.filter(|state| is_whole(state) && !rejection.old_secrets);
            let state = renewed.as_ref().unwrap_or(good);
            let state = InForce {
                commit: good.commit.clone(),
                desired: engine.way_back(state.desired.clone(), &bad.desired),
                excerpt: state.excerpt.clone(),
                bundled: good.bundled,
            };
            self.way_back = Some((newest.commit.clone(), Arc::new(state)));
        }
        self.way_back.as_ref().map(|(_, state)| state.clone())
    }

    /// What an agent that may change the device notes before a pass. It adds what the deployment asks of that pass.
    pub fn prepare(&mut self, latest: Option<&Arc<InForce>>, conditions: &mut Conditions) {
        let is_enforcing = |state: &&Arc<InForce>| state.desired.settings.mode == Mode::Enforce;
        let states = self.store.good.iter().chain(&self.store.applied).chain(latest);
        self.rescue.note_secrets(states.filter(is_enforcing));
        conditions.restarts = self.rescue.take_restarts();
        conditions.suspects = self.rescue.suspects();
    }

    pub fn started(&mut self, boot: &str, start: Start) {
        let followed = if self.rejection().is_some() { &self.store.good } else { &self.store.applied };
        followed.iter().for_each(|followed| self.rescue.note_start(boot, followed, start));
    }

    /// The agent before this one was cut off, or the device has rebooted. That may be the doing of the state on trial.
    pub fn interrupted(&mut self) {
        let reason = self.phase.trial_mut().and_then(Trial::interrupted).filter(|_| self.has_good());
        reason.into_iter().for_each(|reason| self.fail(reason, false));
        self.save();
    }

    fn fail(&mut self, reason: String, cut_off: bool) {
        let Some(InForce { commit, desired, .. }) = self.store.applied.as_deref() else { return };
        let failure = Failure { digest: desired.digest, commit: commit.clone(), reason, cut_off };
        let line = format!("commit {} is rolled back: {}", short_commit(commit), failure.reason);
        self.advance(Event::Failed(failure));
        if self.rejection().is_some() {
            tracing::warn!("{line}");
            self.save();
        }
    }

    /// Judges the state on trial, if there is one, by the pass that has just ended.
    pub fn review(
        &mut self,
        engine: &Engine,
        evidence: &Evidence,
        contact: Option<Contact>,
        hurried: bool,
    ) -> Advice {
        let (Some(applied), false) = (self.store.applied.clone(), self.rescue.is_trying()) else {
            return Advice::default();
        };
        let Some(trial) = self.phase.trial_mut() else { return Advice::default() };
        let (state, kinds, boot) = (&applied.desired, engine.kinds(), &engine.host().boot);
        let good =
            self.store.good.as_ref().map(|good| &good.desired).filter(|good| good.digest != state.digest);
        let (had_return, has_good) = (trial.past_return.is_none(), good.is_some());
        let case = Case { state, good, evidence, kinds, contact, boot, now: uptime(), hurried };
        let verdict = trial.judge(&mut self.times, &case);
        let mut advice = Advice { is_silent: has_good && trial.is_silent(), ..Advice::default() };
        if had_return && trial.past_return.is_some() {
            self.rescue.forget_before(&applied);
        }
        match verdict {
            Verdict::Open { wake, ask } => {
                (advice.wake, advice.ask) = (wake, ask);
                self.advance(Event::Undecided);
                return advice;
            }
            Verdict::Good => {
                self.store.set_good(Some(applied.clone()));
                self.advance(Event::Passed);
            }
            Verdict::Bad(_) | Verdict::CutOff if !has_good => self.advance(Event::Undecided),
            Verdict::Bad(reason) => self.fail(reason, false),
            Verdict::CutOff => self.fail(
                format!("the repo has not answered for {} since", roughly(state.settings.confirm.get())),
                true,
            ),
        }
        Advice { wake: self.rejection().map(|_| uptime()), ..Advice::default() }
    }

    /// Fights for the link, if that is lost and no trial is going to deal with it.
    pub fn tend_link(
        &mut self,
        latest: Option<&InForce>,
        engine: &Engine,
        findings: &Findings,
        conditions: &Conditions,
        contact: Option<Contact>,
    ) -> Advice {
        let Some(home) = self.home(latest, engine).filter(|_| self.phase != Phase::ReportOnly) else {
            return Advice::default();
        };
        let is_judged = self
            .store
            .good
            .as_ref()
            .is_some_and(|good| good.desired.digest != home.desired.digest)
            && self.phase.trial().is_some_and(|trial| trial.is_unconfirmed() && trial.past_return.is_none());
        let (rejected, is_rolled_back, evidence) =
            (self.cut_off(), self.rejection().is_some(), &findings.evidence);
        let review = self.rescue.review(&Situation {
            home: &home,
            good: self.store.good.as_ref().filter(|_| is_rolled_back || self.phase == Phase::Good),
            rejected: rejected.as_ref(),
            is_rolled_back,
            may_search: !is_judged && !latest.unwrap_or(&home).bundled,
            evidence,
            conditions,
            host: engine.host(),
            boot: &engine.host().boot,
            contact,
            is_calm: !evidence.changed && !evidence.is_acting && evidence.undecided.is_empty(),
            is_in_place: rescue::is_in_place(findings),
        });
        if review.reprieves {
            self.advance(Event::Reprieved);
            self.retry_at = None;
        }
        review.advice
    }

    /// What the `sync` axis should say about it, after a pass that has found `findings`. `was_undoing` if that was
    /// a pass over the way back.
    pub fn sentence(&self, findings: &Findings, was_undoing: bool) -> Option<(Sync, String)> {
        let Some(applied) = &self.store.applied else {
            let commit = short_commit(&self.stand_in()?.commit);
            return Some((
                Sync::Escalated,
                format!("the newest state is lost, so the device follows commit {commit}"),
            ));
        };
        let rescue = self.rescue.sentence();
        match &self.phase {
            Phase::RolledBack(Rejection { commit, reason, .. }) if !self.rescue.is_trying() => {
                let commit = short_commit(commit.as_ref().unwrap_or(&applied.commit));
                let way_back = self.way_back.as_ref().filter(|_| was_undoing);
                let reason =
                    rescue.map_or_else(|| reason.clone(), |(_, rescue)| format!("{reason}; {rescue}"));
                Some(
                    match way_back.map(|(_, state)| Return::of(&applied.desired, &state.desired, findings)) {
                        Some(Return::Complete) => {
                            let lasting = self
                                .store
                                .good
                                .as_ref()
                                .and_then(|good| completion::lasting(&applied.desired, &good.desired));
                            (
                                Sync::RolledBack,
                                format!(
                                    "commit {commit} was rolled back: {reason}{}",
                                    lasting.unwrap_or_default()
                                ),
                            )
                        }
                        Some(Return::Underway) | None => {
                            (Sync::Waiting, format!("commit {commit} is being rolled back: {reason}"))
                        }
                        Some(Return::Failed(what)) => (
                            Sync::Escalated,
                            format!(
                                "commit {commit} could not all be undone, as {what}; it failed since {reason}"
                            ),
                        ),
                    },
                )
            }
            Phase::Stuck { trial: Trial { past_return: Some(runbook), .. }, reason, .. } => Some((
                Sync::Escalated,
                format!(
                    "commit {} cannot be rolled back after a one-way step of {runbook}, but {reason}",
                    short_commit(&applied.commit)
                ),
            )),
            _ => rescue,
        }
    }

    /// Writes what has changed, or could not be written before. Returns why not.
    pub fn save(&mut self) -> Option<String> {
        let error = self.store.save(&self.phase).and_then(|()| self.rescue.save()).err()?;
        Some(format!("a rollback would not outlast a reboot, since {}", unrecorded(&error)))
    }
}
