//! One turn of the agent: choose the state to follow, pass over it, judge it, and say how it went.

mod conditions;
pub mod history;
mod log_tails;

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use trimtab_fleet::{
    Desired,
    report::{Order, Progress},
    secrets::Identity,
    settings::{LogLevel, Mode},
    status::Sync,
    text::short_commit,
    window::Disturbance,
};

use self::{history::History, log_tails::LogTails};
use crate::{
    config::Config,
    deployment::{Advice, Contact, Deployment},
    engine::{Conditions, Downloads, Engine, Evidence, Findings, Intent},
    host::{Host, clock::time_of_day, uptime},
    pull::Pulled,
    report::Update,
    resource::KINDS,
    state::{in_force::InForce, pauses::Pause},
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
    history: History,
    log_tails: LogTails,
    pauses: Vec<Pause>,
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
        new_host: Box<dyn Fn() -> Host>,
    ) -> Self {
        let mut deployment =
            Deployment::open(&config.state_dir, identity, &config.device, pulled.in_force.as_ref());
        let engine = Engine::new(new_host(), &KINDS);
        let before = deployment.enforced(None, &engine).map(|state| state.commit.clone());
        Self {
            history: History::new(config, before, duty),
            config: config.clone(),
            duty,
            new_host,
            engine,
            side: None,
            fetched_early: Downloads::new(),
            deployment,
            log_tails: LogTails::default(),
            pauses: Vec::new(),
            evidence: None,
            surveying_until: None,
            began: uptime(),
        }
    }

    /// Call it after the last turn, so that an action that was about to end is in the journal.
    pub fn finish(&mut self, turn: &Turn) {
        if let Some(state) = &turn.state {
            self.history.add_last(&self.engine.finish(&state.desired));
        }
    }

    /// `contact` is `None` until this process has polled.
    pub fn turn(&mut self, pulled: &Pulled, contact: Option<Contact>, orders: Vec<Order>) -> Turn {
        let (latest, mut notes) = (pulled.in_force.as_ref(), Findings::default());
        let mut conditions = Conditions { orders, ..self.conditions(pulled, &mut notes) };
        let is_live = matches!(self.duty, Duty::Run | Duty::Once);
        // The newest commit's level counts, so that a device that has rolled back can be asked why.
        trimtab_sys::log::set_debug(
            is_live && latest.is_some_and(|latest| latest.desired.settings.log_level == LogLevel::Debug),
        );
        let (side, mut is_stepping) = (self.side.take(), false);
        if let Some(latest) = latest.filter(|latest| self.deployment.is_news(latest, contact)) {
            let closed =
                conditions.window(Disturbance::Update).filter(|_| !self.deployment.is_harmless(latest));
            if let Some(reason) = closed.filter(|_| self.duty != Duty::Plan) {
                notes.sync.note(Sync::Waiting, format!("commit {} {reason}", short_commit(&latest.commit)));
                if is_live && conditions.pause(None).is_none() {
                    self.fetch_early(side, &latest.desired, &mut notes);
                }
            } else if let Some(runbook) = self.engine.mid_step() {
                notes.sync.note(
                    Sync::Waiting,
                    format!("commit {} waits for a step of {runbook} to end", short_commit(&latest.commit)),
                );
                (notes.busy, is_stepping) = (true, true);
            } else if is_live {
                self.take_up(side, latest, contact, &mut notes);
            }
        }
        let state = self.deployment.enforced(latest.map(|state| &**state), &self.engine);
        let state = if self.duty == Duty::Plan { latest.cloned() } else { state.or_else(|| latest.cloned()) };
        (conditions.undoing, conditions.on_trial) =
            (self.deployment.rejection().is_some(), is_live && self.deployment.may_roll_back());

        // `once` does not enforce a state that it is about to leave.
        let is_surveying = matches!(self.side, Some((Intent::Observe, _)));
        let mut findings = state.as_ref().filter(|_| !is_surveying).map_or_else(Findings::default, |state| {
            self.engine.pass(&state.desired, self.intent(&state.desired), &conditions)
        });
        if is_stepping && self.engine.mid_step().is_none() {
            notes.wake_at(uptime());
        }
        if let Some(state) = state.as_ref().filter(|_| !is_surveying && self.duty != Duty::Plan) {
            let states = self.deployment.states().chain(latest).chain([state]);
            let keyrings: Vec<_> = states.map(|state| &state.desired.keyring).collect();
            self.log_tails.follow(
                self.engine.host(),
                &state.desired,
                &mut findings,
                &keyrings,
                conditions.undoing,
            );
        }
        let mut advice = Advice::default();
        if is_live && !is_surveying && state.is_some() && self.engine.mid_step().is_none() {
            let excused = state.iter().flat_map(|state| &state.desired.resources).filter(|resource| {
                conditions.explanation(resource, KINDS.of(&resource.id).traits.checks).is_some()
            });
            findings.evidence.waiting.extend(excused.map(|resource| resource.id.clone()));
            advice = self.deployment.review(
                &self.engine,
                &findings.evidence,
                contact,
                self.duty == Duty::Once && !findings.busy,
            );
            advice.wake.into_iter().for_each(|wake| notes.wake_at(wake));
            // It takes one more pass to see a way back, or that a change has ended well.
            if self.deployment.rejection().is_some() != conditions.undoing || findings.evidence.changed {
                notes.busy = true;
                notes.wake_at(uptime());
            }
            notes.warnings.extend(self.deployment.save());
            self.evidence = Some(findings.evidence.clone());
        }
        if let Some((value, sentence)) = self.deployment.sentence().filter(|_| self.duty != Duty::Plan) {
            findings.sync.lead(value, sentence);
        }
        findings.absorb(notes);
        Turn { findings, conditions, advice, state }
    }

    pub fn report(&mut self, pulled: &Pulled, turn: &mut Turn) -> Update {
        turn.findings.warnings.extend(pulled.damage.iter().chain(self.deployment.damage()).cloned());
        let (mut status, events) = self.history.add(&pulled.outcome, turn.state.as_deref(), &turn.findings);
        status.logs = self.log_tails.lines();
        let progress = Progress {
            converged: turn.state.is_some() && turn.findings.sync.value == Sync::Synced,
            settling: self.deployment.is_settling(),
            rejected: self.deployment.rejection().map(|rejection| rejection.digest),
            opened: None,
        };
        let digest = turn.state.as_ref().map(|state| state.desired.digest);
        Update { status, digest, progress, heartbeat: pulled.settings().heartbeat, events }
    }

    fn intent(&self, desired: &Desired) -> Intent {
        match (self.duty, desired.settings.mode) {
            (Duty::Plan, _) => Intent::Predict,
            (Duty::Status, _) | (_, Mode::Report) => Intent::Observe,
            (Duty::Run | Duty::Once, Mode::Enforce) => Intent::Enforce,
        }
    }

    fn conditions(&mut self, pulled: &Pulled, notes: &mut Findings) -> Conditions {
        let now = time_of_day(self.config.clock);
        conditions::read_pauses(&self.config, now, &mut self.pauses, notes);
        if matches!(self.duty, Duty::Run | Duty::Once) {
            conditions::take_resets(&self.config, now, &mut self.engine, notes);
        }
        let mut conditions = Conditions { pauses: self.pauses.clone(), ..Conditions::default() };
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
        let side = side.unwrap_or_else(|| (intent, Engine::new((self.new_host)(), &KINDS)));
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
            if uptime() < until && !evidence.undecided.is_empty() {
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
