//! One turn of the agent: choose the state to follow, pass over it, judge it, and say how it went.

mod conditions;
pub mod history;
mod log_tails;
mod os;
mod survival;
mod tryout;

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use trimtab_fleet::{
    Desired,
    report::{Offers, Order, Progress},
    secrets::{Identity, Keyring},
    settings::{LogLevel, Mode},
    spec::Kind,
    status::Sync,
    text::short_commit,
    vitals::Vitals,
    window::Disturbance,
};

use self::{history::History, log_tails::LogTails, survival::Survival, tryout::Tryout};
use crate::{
    config::Config,
    deployment::{
        Advice, Contact, Deployment, Start,
        os::{Course, OsDeployment},
    },
    engine::{Conditions, Downloads, Engine, Evidence, Findings, Intent},
    host::{Host, clock::time_of_day, data, uptime},
    pull::Pulled,
    report::Update,
    resource::KINDS,
    state::{card::Card, in_force::InForce, pauses::Pause, starts::Starts},
};

/// How long a new commit waits to learn what was broken before it.
const SURVEY: Duration = Duration::from_secs(15);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Duty {
    Run,
    Once,
    /// Follow what the last agent followed, and write nothing.
    Status,
    /// Follow the newest commit, and write nothing.
    Plan,
}

pub struct Cycle {
    config: Config,
    duty: Duty,
    new_host: Box<dyn Fn() -> Host>,
    engine: Engine,
    /// Looks at the state before, or downloads for the next, with a memory of its own.
    side: Option<(Intent, Engine)>,
    fetched_early: Downloads,
    deployment: Deployment,
    os: OsDeployment,
    history: History,
    log_tails: LogTails,
    pauses: Vec<Pause>,
    card: Card,
    survival: Survival,
    tryout: Tryout,
    /// From the last pass.
    evidence: Option<Evidence>,
    surveying_until: Option<Duration>,
    began: Duration,
}

/// What a turn has found, before it is reported.
pub struct Turn {
    pub findings: Findings,
    pub conditions: Conditions,
    pub advice: Advice,
    state: Option<Arc<InForce>>,
}

impl Cycle {
    pub fn new(
        config: &Config,
        identity: &Identity,
        pulled: &Pulled,
        duty: Duty,
        starts: Starts,
        new_host: Box<dyn Fn() -> Host>,
    ) -> Self {
        let mut deployment =
            Deployment::open(&config.state_dir, identity, &config.device, pulled.in_force.as_ref(), &starts);
        let os = OsDeployment::open(&config.state_dir, matches!(duty, Duty::Run | Duty::Once));
        let engine = Engine::new(new_host(), &KINDS, &os.record().records_folder());
        deployment.started(
            &engine.host().boot,
            Start { is_restart: starts.is_restart, has_new_settings: config.is_untried() },
        );
        if starts.was_interrupted {
            deployment.interrupted();
        }
        let home = || deployment.enforced(pulled.in_force.as_deref(), &engine);
        let before = os.tried_state(pulled.in_force.as_ref()).or_else(home).map(|state| state.commit.clone());
        Self {
            history: History::new(config, before, duty),
            config: config.clone(),
            duty,
            new_host,
            engine,
            side: None,
            fetched_early: Downloads::new(),
            deployment,
            os,
            log_tails: LogTails::default(),
            pauses: Vec::new(),
            card: Card::new(&config.state_dir),
            survival: Survival::new(starts, pulled),
            tryout: Tryout::new(config, identity, matches!(duty, Duty::Run | Duty::Once)),
            evidence: None,
            surveying_until: None,
            began: uptime(),
        }
    }

    /// Call it after the last turn, so that an action that was about to end is in the journal.
    pub fn finish(&mut self, turn: &Turn) {
        if let Some(state) = &turn.state {
            self.history.add_last(&self.engine.finish(&state.desired, &turn.conditions));
        }
        if self.is_live() {
            data::save(&self.config.state_dir, true);
        }
        self.survival.end(turn.state.as_deref(), self.os.expects_reboot());
    }

    pub fn hash_all(&mut self) {
        self.engine.hash_all();
    }

    fn is_live(&self) -> bool {
        matches!(self.duty, Duty::Run | Duty::Once)
    }

    /// `contact` is `None` until this process has polled.
    pub fn turn(&mut self, pulled: &Pulled, contact: Option<Contact>, orders: Vec<Order>) -> Turn {
        let (latest, mut notes, is_live) = (pulled.in_force.as_ref(), Findings::default(), self.is_live());
        let mut conditions = Conditions { orders, ..self.conditions(pulled, contact, &mut notes) };
        // The newest commit's level counts, so that a device that has rolled back can be asked why.
        trimtab_sys::log::set_debug(
            is_live && latest.is_some_and(|latest| latest.desired.settings.log_level == LogLevel::Debug),
        );
        let slot = self.follow_slots(pulled, &mut conditions, &mut notes);
        if matches!(slot, Course::Wait) || self.survival.holds_back(pulled, contact, &mut notes) {
            let home = || self.deployment.enforced(latest.map(|state| &**state), &self.engine);
            let state = self.os.tried_state(latest).or_else(home);
            return Turn { findings: notes, conditions, advice: Advice::default(), state };
        }
        if let Course::Trial(state) = slot {
            return self.try_slot(state, contact, conditions, notes);
        }
        let home = || self.deployment.enforced(latest.map(|state| &**state), &self.engine);
        let tried = (self.duty != Duty::Plan)
            .then(|| self.tryout.follow(home, &self.engine, &mut conditions, &mut notes));
        if let Some(state) = tried.flatten() {
            return self.try_out(state, conditions, notes);
        }
        let (side, mut is_stepping) = (self.side.take(), false);
        if is_live {
            self.deployment.prepare(latest, &mut conditions);
        }
        let awaited = latest.and_then(|latest| self.awaited_os(latest, &conditions));
        if let Some(latest) =
            latest.filter(|latest| self.deployment.is_news(latest, contact) && awaited.is_none())
        {
            let closed =
                conditions.window(Disturbance::Update).filter(|_| !self.deployment.is_harmless(latest));
            if let Some(reason) = closed.filter(|_| self.duty != Duty::Plan) {
                notes.sync.note(Sync::Waiting, format!("commit {} {reason}", short_commit(&latest.commit)));
                if is_live && conditions.pause(None).is_none() {
                    self.fetch_early(side, &latest.desired, &mut notes);
                }
            } else if self.waits_for_step(latest, &mut notes) {
                is_stepping = true;
            } else if is_live {
                self.take_up(side, latest, contact, &mut notes);
            }
        }
        let state = self.deployment.enforced(latest.map(|state| &**state), &self.engine);
        let state = if self.duty == Duty::Plan { latest.cloned() } else { state.or_else(|| latest.cloned()) };
        let state = state.map(|state| latest.iter().fold(state, |state, latest| self.os.over(state, latest)));
        let was_rejected = self.deployment.rejection().is_some();
        (conditions.undoing, conditions.on_trial) =
            (was_rejected || conditions.image_failure.is_some(), is_live && self.deployment.may_roll_back());
        conditions.last_good = self.deployment.fallback();
        conditions.is_unproven = self.deployment.is_unproven();
        conditions.urgent = self.deployment.tried();
        conditions.returning_to = self.deployment.returning_to();
        if self.duty == Duty::Plan && self.deployment.has_good() {
            conditions.last_good = self.deployment.states().last().cloned();
        }

        // `once` does not enforce a state that it is about to leave.
        let is_surveying = matches!(self.side, Some((Intent::Observe, _)));
        let passed = state.as_ref().filter(|_| !is_surveying);
        let mut findings = passed.map_or_else(Findings::default, |state| {
            self.engine.pass(&state.desired, self.intent(&state.desired), &conditions)
        });
        if is_stepping && self.engine.steps().next().is_none() {
            notes.wake_at(uptime());
        }
        let mut advice = Advice::default();
        if let Some(state) = passed.filter(|_| self.duty != Duty::Plan) {
            let states = self.deployment.states().chain(latest).chain([state]);
            let keyrings: Vec<_> = states.map(|state| &state.desired.keyring).collect();
            self.log_tails.follow(self.engine.host(), &state.desired, &mut findings, &keyrings, was_rejected);
            if is_live {
                self.excuse(&state.desired, &conditions, &mut findings.evidence);
                advice = self.judge(latest, &findings, &conditions, contact, &mut notes);
            }
        }
        // The pass may have been over an attempt that has ended since, and then says nothing about the commit.
        let moved = || {
            advice.is_moving.then(|| (Sync::Waiting, "the device returns from its search for a link".into()))
        };
        let sentence = self.deployment.sentence(&findings, was_rejected).or_else(moved);
        if let Some((value, sentence)) = sentence.filter(|_| self.duty != Duty::Plan) {
            findings.sync.lead(value, sentence);
        }
        if let Some(latest) = latest.filter(|_| self.duty != Duty::Plan) {
            self.explain_os(latest, awaited, &mut findings);
        }
        if !is_surveying {
            self.survival.passed(state.as_deref(), &mut findings);
        }
        findings.absorb(notes);
        Turn { findings, conditions, advice, state }
    }

    /// A turn over a work tree, which nothing judges: a person is at hand, and its time runs out.
    fn try_out(&mut self, state: Arc<InForce>, conditions: Conditions, notes: Findings) -> Turn {
        let intent = if self.is_live() { Intent::Enforce } else { Intent::Observe };
        let mut findings = self.engine.pass(&state.desired, intent, &conditions);
        let keyrings: Vec<_> =
            self.deployment.states().chain([&state]).map(|state| &state.desired.keyring).collect();
        self.log_tails.follow(self.engine.host(), &state.desired, &mut findings, &keyrings, false);
        self.tryout.passed(&mut findings);
        self.survival.passed(Some(&state), &mut findings);
        self.evidence = None;
        findings.absorb(notes);
        Turn { findings, conditions, advice: Advice::default(), state: Some(state) }
    }

    /// A step of a procedure has `settle` to end before the next commit comes, and a one-way step all the time it needs.
    fn waits_for_step(&self, latest: &InForce, notes: &mut Findings) -> bool {
        let until = |began: Duration| began.saturating_add(latest.desired.settings.settle.get());
        let mut steps = self.engine.steps().map(|(id, began)| (id, began.map(until)));
        let Some((id, until)) = steps.find(|(_, until)| until.is_none_or(|until| uptime() < until)) else {
            return false;
        };
        let commit = short_commit(&latest.commit);
        notes.sync.note(Sync::Waiting, format!("commit {commit} waits for a step of {id} to end"));
        until.into_iter().for_each(|until| notes.wake_at(until));
        notes.busy = true;
        true
    }

    /// Notes what may be ill on purpose: for a pause, or for a step of a procedure that holds it.
    fn excuse(&self, state: &Desired, conditions: &Conditions, evidence: &mut Evidence) {
        let excused = state.resources.iter().filter(|resource| {
            conditions.explanation(resource, KINDS.of(&resource.id).traits.checks).is_some()
                || self.engine.steps().any(|(id, _)| resource.needs.contains(id))
        });
        evidence.excused.extend(excused.map(|resource| resource.id.clone()));
    }

    /// Has the deployment take in a pass, and does what it asks for.
    fn judge(
        &mut self,
        latest: Option<&Arc<InForce>>,
        findings: &Findings,
        conditions: &Conditions,
        contact: Option<Contact>,
        notes: &mut Findings,
    ) -> Advice {
        let (was_rejected, hurried) =
            (self.deployment.rejection().is_some(), self.duty == Duty::Once && !findings.busy);
        // Whatever a one-way step has come to so far, it must be left to end.
        if self.engine.steps().any(|(_, began)| began.is_none()) {
            return Advice::default();
        }
        let trial = self.deployment.review(&self.engine, &findings.evidence, contact, hurried);
        let link = self.deployment.tend_link(
            latest.map(|state| &**state),
            &self.engine,
            findings,
            conditions,
            contact,
        );
        trial.wake.into_iter().chain(link.wake).for_each(|wake| notes.wake_at(wake));
        // It takes one more pass to see a way back, or that a change has ended well, or to drop what a trial has kept.
        if self.deployment.rejection().is_some() != was_rejected
            || (conditions.last_good.is_some() && self.deployment.fallback().is_none())
            || findings.evidence.changed
            || link.is_moving
        {
            notes.busy = true;
            notes.wake_at(uptime());
        }
        match self.deployment.save() {
            Some(failure) => notes.warnings.push(failure),
            // Only a record on disk keeps this from being a loop of reboots.
            None if link.reboot => {
                notes.action("reboot", &"device", Ok(()));
                self.engine.host().init.reboot().detach();
            }
            None => {}
        }
        self.evidence = Some(findings.evidence.clone());
        Advice { ask: trial.ask || link.ask, is_moving: link.is_moving, ..trial }
    }

    pub fn report(&mut self, pulled: &Pulled, turn: &mut Turn) -> Update {
        turn.findings.warnings.extend(pulled.damage.iter().chain(self.deployment.damage()).cloned());
        let (mut status, events) = self.history.add(
            &pulled.outcome,
            turn.state.as_deref(),
            &turn.findings,
            self.log_tails.incidents(),
        );
        self.log_tails.show(&mut status);
        self.os.show(&mut status, pulled.in_force.as_ref(), self.engine.host());
        // A work tree counts for no wave, even if it asks for just what the commit does.
        let digest =
            turn.state.as_ref().filter(|_| !self.tryout.is_active()).map(|state| state.desired.digest);
        let progress = Progress {
            converged: digest.is_some() && turn.findings.sync.value == Sync::Synced,
            settling: self.deployment.is_settling() || self.os.is_on_trial(),
            rejected: (self.os.rejected(pulled.in_force.as_deref()))
                .or(self.deployment.rejection().map(|rejection| rejection.digest)),
            opened: None,
        };
        let offers = Offers { tasks: turn.findings.tasks.clone(), ..Offers::default() };
        let vitals =
            (self.is_live() && self.config.server.is_some()).then(|| self.vitals(pulled, &turn.findings));
        Update { status, digest, progress, heartbeat: pulled.settings().heartbeat, events, vitals, offers }
    }

    fn vitals(&self, pulled: &Pulled, findings: &Findings) -> Arc<Vitals> {
        let host = self.engine.host();
        let is_free = self.duty == Duty::Run && !findings.unfinished && !self.survival.is_wary();
        if let Some(manager) = host.packages.as_ref().filter(|_| is_free) {
            host.vitals.count_updates(manager, &host.executor);
        }
        let (_, mut vitals) = host.vitals.read(&host.root, pulled.settings().interval.get().mul_f32(0.8));
        if let Some(usage) = data::usage() {
            Arc::make_mut(&mut vitals).data = Some(usage);
        }
        if !findings.vitals.is_empty() {
            Arc::make_mut(&mut vitals).custom.clone_from(&findings.vitals);
        }
        vitals
    }

    /// Of each state that may have left a secret in a log.
    pub fn keyrings(&self, pulled: &Pulled, turn: &Turn) -> Vec<Keyring> {
        let states = self.deployment.states().chain(&pulled.in_force).chain(&turn.state);
        states.map(|state| state.desired.keyring.clone()).collect()
    }

    fn intent(&self, desired: &Desired) -> Intent {
        match (self.duty, desired.settings.mode) {
            (Duty::Plan, _) => Intent::Predict,
            (Duty::Status, _) | (_, Mode::Report) => Intent::Observe,
            (Duty::Run | Duty::Once, Mode::Enforce) => Intent::Enforce,
        }
    }

    fn conditions(&mut self, pulled: &Pulled, contact: Option<Contact>, notes: &mut Findings) -> Conditions {
        let (now, has_answered) =
            (time_of_day(self.config.clock), contact.is_some_and(|contact| contact.answered));
        let mut conditions = Conditions {
            now,
            keeps_counts: self.is_live(),
            is_single_run: self.duty != Duty::Run,
            ..self.survival.conditions(pulled, has_answered)
        };
        conditions::read_pauses(&self.config, now, &mut self.pauses, notes);
        conditions.pauses.clone_from(&self.pauses);
        // The newest commit's budget counts, so that a push can raise it.
        let root = self.engine.host().root.outside("/");
        let commit = pulled.in_force.as_ref().map(|state| state.commit.as_str());
        data::follow(commit, &pulled.settings().data, &self.config.state_dir, root, self.config.clock);
        if self.is_live() {
            data::save(&self.config.state_dir, false);
            notes.warnings.extend(data::warning());
            notes.warnings.extend(self.card.tend());
            notes.warnings.extend(self.config.tend(has_answered));
            for only in conditions::take_resets(&self.config, now, notes) {
                self.engine.reset(only.as_ref(), &conditions);
                self.survival.resume();
                if only.as_ref().is_none_or(|id| id.kind() == Kind::Os) {
                    self.os.resume(notes);
                }
                data::revisit();
            }
        }
        // The newest commit's window counts, so that a push can open it.
        if let Some(InForce { desired, .. }) = pulled.in_force.as_deref() {
            conditions.closed = conditions::closed(&desired.settings, now, self.began, notes);
            conditions.reserved = KINDS.downloads(desired).map(|(_, digest)| digest).collect();
        }
        conditions
    }

    fn side_pass(
        &mut self,
        side: Option<(Intent, Engine)>,
        intent: Intent,
        desired: &Desired,
        notes: &mut Findings,
    ) -> Findings {
        let side = side.filter(|(was, _)| *was == intent);
        let side = side.unwrap_or_else(|| {
            (intent, Engine::new((self.new_host)(), &KINDS, &self.os.record().records_folder()))
        });
        let findings = self.side.insert(side).1.pass(desired, intent, &Conditions::default());
        findings.wake.into_iter().for_each(|wake| notes.wake_at(wake));
        findings
    }

    fn fetch_early(&mut self, side: Option<(Intent, Engine)>, next: &Desired, notes: &mut Findings) {
        let findings = self.side_pass(side, Intent::Fetch, next, notes);
        (notes.busy, notes.unfinished) = (findings.unfinished, findings.unfinished);
        notes.actions.extend(findings.actions);
        self.fetched_early.extend(findings.downloads);
    }

    /// Adopts `latest`, once it is known what was broken before it.
    fn take_up(
        &mut self,
        side: Option<(Intent, Engine)>,
        latest: &Arc<InForce>,
        contact: Option<Contact>,
        notes: &mut Findings,
    ) {
        // A first state is a better way back than none. The arrival of the next shows that its link works.
        if let Some(evidence) =
            self.evidence.clone().filter(|evidence| !evidence.changed && !self.deployment.has_good())
        {
            self.deployment.review(
                &self.engine,
                &evidence,
                contact.map(|contact| Contact { began: Duration::MAX, ..contact }),
                true,
            );
        }
        let mut baseline = BTreeSet::new();
        if let Some(before) =
            self.deployment.enforced(Some(latest), &self.engine).filter(|_| self.deployment.needs_baseline())
        {
            let until = *self.surveying_until.get_or_insert_with(|| uptime() + SURVEY);
            let evidence = match &self.evidence {
                Some(evidence) => evidence.clone(),
                None => self.side_pass(side, Intent::Observe, &before.desired, notes).evidence,
            };
            // An agent that keeps ending might never see the end of that wait.
            if uptime() < until && !evidence.undecided.is_empty() && !self.survival.is_wary() {
                notes.sync.note(
                    Sync::Waiting,
                    format!(
                        "commit {} waits to learn what was broken before it",
                        short_commit(&latest.commit)
                    ),
                );
                notes.busy = true;
                return notes.wake_at(until);
            }

            let stuck = evidence
                .unready
                .difference(&evidence.undecided)
                .filter(|id| !evidence.stalled.contains(id) && !evidence.waiting.contains(id));
            baseline = evidence.ill.keys().chain(stuck).cloned().collect();
        }
        (self.side, self.surveying_until) = (None, None);
        self.engine.claim_downloads(std::mem::take(&mut self.fetched_early));
        self.deployment.adopt(latest, baseline);
    }
}
