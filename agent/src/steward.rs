//! One turn of the agent: choose the state to follow, pass over it, judge it, and say how it went.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use tokio::runtime::Handle;
use trimtab_fleet::{
    Desired,
    report::{Order, Progress},
    resource::ResourceId,
    secrets::Identity,
    settings::Mode,
    spec::{Spec, container::Engine},
    status::Sync,
    text::short_commit,
    window::Disturbance,
};

use crate::{
    config::Config,
    course::{Advice, Course},
    history::History,
    host::{Machine, clock::time_of_day, explain, uptime},
    last_words::LastWords,
    prober::Waker,
    pull::{Contact, Pulled},
    reconcile::{Evidence, Findings, Intent, Reconciler, Terms},
    reporter::Update,
    store::{in_force::InForce, pauses::Requests},
};

/// How long a new commit waits to learn what was broken before it.
const SURVEY: Duration = Duration::from_secs(15);
/// A device that does not learn the time must still be able to change.
const WAIT_FOR_TIME: Duration = Duration::from_secs(86_400);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Duty {
    Run,
    Once,
    /// Follow what the last agent followed, and write nothing.
    Status,
    /// Follow the newest commit, and write nothing.
    Plan,
}

pub struct Steward {
    config: Config,
    duty: Duty,
    runtime: Handle,
    wake: Waker,
    reconciler: Reconciler,
    /// Looks at the state before, or downloads for the next, with a memory of its own.
    deputy: Option<(Intent, Reconciler)>,
    pulled_early: Vec<(ResourceId, Engine, String)>,
    course: Course,
    history: History,
    last_words: LastWords,
    /// From the last pass.
    evidence: Option<Evidence>,
    surveying_until: Option<Duration>,
    began: Duration,
}

/// What a turn has found, before it is reported.
pub struct Turn {
    pub findings: Findings,
    pub terms: Terms,
    pub advice: Advice,
    state: Option<Arc<InForce>>,
}

impl Steward {
    pub fn new(
        config: &Config,
        identity: &Identity,
        pulled: &Pulled,
        duty: Duty,
        runtime: &Handle,
        wake: Waker,
    ) -> Self {
        let (mut course, reconciler) = (
            Course::open(&config.state_dir, identity, &config.device, pulled.in_force.as_ref()),
            Reconciler::new(config, runtime, wake.clone()),
        );
        let before = course.enforced(None, &reconciler).map(|state| state.commit.clone());
        Self {
            history: History::new(config, before, duty),
            config: config.clone(),
            last_words: LastWords::default(),
            duty,
            runtime: runtime.clone(),
            wake,
            reconciler,
            deputy: None,
            pulled_early: Vec::new(),
            course,
            evidence: None,
            surveying_until: None,
            began: uptime(),
        }
    }

    /// `contact` is `None` until this process has polled.
    pub fn turn(&mut self, pulled: &Pulled, contact: Option<Contact>, orders: Vec<Order>) -> Turn {
        let (latest, mut notes) = (pulled.in_force.as_ref(), Findings::default());
        let mut terms = Terms { orders, ..self.terms(pulled, &mut notes) };
        let is_live = matches!(self.duty, Duty::Run | Duty::Once);
        let (deputy, mut is_stepping) = (self.deputy.take(), false);
        if let Some(latest) = latest.filter(|latest| self.course.is_news(latest, contact)) {
            let closed = terms.window(Disturbance::Update).filter(|_| !self.course.is_harmless(latest));
            if let Some(reason) = closed.filter(|_| self.duty != Duty::Plan) {
                notes.sync.note(Sync::Waiting, format!("commit {} {reason}", short_commit(&latest.commit)));
                if is_live && terms.pause(None).is_none() {
                    self.fetch_early(deputy, &latest.desired, &mut notes);
                }
            } else if let Some(runbook) = self.reconciler.mid_step() {
                notes.sync.note(
                    Sync::Waiting,
                    format!("commit {} waits for a step of {runbook} to end", short_commit(&latest.commit)),
                );
                (notes.busy, is_stepping) = (true, true);
            } else if is_live {
                self.take_up(deputy, latest, contact, &mut notes);
            }
        }
        let state = self.course.enforced(latest.map(|state| &**state), &self.reconciler);
        let state = if self.duty == Duty::Plan { latest.cloned() } else { state.or_else(|| latest.cloned()) };
        (terms.undoing, terms.on_trial) = (self.course.is_undoing(), is_live && self.course.may_roll_back());

        // `once` does not enforce a state that it is about to leave.
        let is_surveying = matches!(self.deputy, Some((Intent::Observe, _)));
        let mut findings = state.as_ref().filter(|_| !is_surveying).map_or_else(Findings::default, |state| {
            self.reconciler.pass(&state.desired, self.intent(&state.desired), &terms)
        });
        if is_stepping && self.reconciler.mid_step().is_none() {
            notes.wake_at(uptime());
        }
        if let Some(state) = state.as_ref().filter(|_| !is_surveying && self.duty != Duty::Plan) {
            let states = self.course.states().chain(latest).chain([state]);
            let keyrings: Vec<_> = states.map(|state| &state.desired.keyring).collect();
            let (host, ill) = (self.reconciler.host(), findings.evidence.ill.keys());
            self.last_words.follow(host, &state.desired, ill, &keyrings, terms.undoing);
        }
        let mut advice = Advice::default();
        if is_live && !is_surveying && state.is_some() && self.reconciler.mid_step().is_none() {
            let excused = state
                .iter()
                .flat_map(|state| &state.desired.resources)
                .filter(|resource| terms.explanation(resource).is_some());
            findings.evidence.waiting.extend(excused.map(|resource| resource.id.clone()));
            advice =
                self.course.review(&findings.evidence, contact, self.duty == Duty::Once && !findings.busy);
            advice.wake.into_iter().for_each(|wake| notes.wake_at(wake));
            // It takes one more pass to see a way back, or that a change has ended well.
            if self.course.is_undoing() != terms.undoing || findings.evidence.changed {
                notes.busy = true;
                notes.wake_at(uptime());
            }
            notes.warnings.extend(self.course.save());
            self.evidence = Some(findings.evidence.clone());
        }
        if let Some((value, sentence)) = self.course.sentence().filter(|_| self.duty != Duty::Plan) {
            findings.sync.lead(value, sentence);
        }
        findings.absorb(notes);
        Turn { findings, terms, advice, state }
    }

    pub fn report(&mut self, pulled: &Pulled, turn: &mut Turn) -> Update {
        turn.findings.warnings.extend(pulled.damage.iter().chain(&self.course.damage).cloned());
        let (mut status, events) = self.history.add(&pulled.outcome, turn.state.as_deref(), &turn.findings);
        status.logs = self.last_words.lines();
        let progress = Progress {
            converged: turn.state.is_some() && turn.findings.sync.value == Sync::Synced,
            settling: self.course.is_settling(),
            rejected: self.course.rejected(),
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

    fn terms(&mut self, pulled: &Pulled, notes: &mut Findings) -> Terms {
        let (state_dir, now) = (&self.config.state_dir, time_of_day(self.config.clock));
        let file = Requests::file(state_dir);
        let mut requests = Requests::read(state_dir, now).unwrap_or_default();
        if matches!(self.duty, Duty::Run | Duty::Once) && file.exists() {
            match Requests::change(state_dir, now, |stored| std::mem::take(&mut stored.resets)) {
                Ok(resets) => resets.iter().for_each(|only| self.reconciler.reset(only.as_ref())),
                Err(error) => notes.warnings.push(explain("`state_dir`", &error)),
            }
        }
        notes.interests.paths.insert(file);
        for pause in &requests.pauses {
            let what = pause.resource.as_ref().map_or("the agent".into(), ToString::to_string);
            notes.warnings.push(format!("{what} is {}", pause.describe()));
            notes.wake_at(pause.until().min(uptime() + Duration::from_secs(300)));
        }

        // The newest commit's window counts, so that a push can open it.
        let window = pulled.in_force.as_ref().and_then(|state| state.desired.settings.window.as_ref());
        let reason = window.and_then(|window| match now {
            Some(now) if window.is_open(now) => None,
            Some(_) => Some(format!("waits for the window {window}")),
            None if uptime() >= self.began + WAIT_FOR_TIME => None,
            None => Some(format!("waits for the window {window}, and the time is unknown: synchronise the clock, or it goes ahead after 24 h")),
        });
        if let Some(now) =
            now.filter(|_| reason.is_some() && pulled.settings().interval.get() > Duration::from_secs(45))
        {
            notes.wake_at(uptime() + Duration::from_secs(60 - now.as_second().unsigned_abs() % 60));
        }
        let covered = [Disturbance::Update, Disturbance::Restart, Disturbance::Reboot]
            .into_iter()
            .filter(|kind| window.is_some_and(|window| window.covers(*kind)));
        let apps = pulled.in_force.iter().flat_map(|state| &state.desired.resources).filter_map(|resource| {
            match &resource.spec {
                Spec::App(app) => {
                    app.artifacts.for_arch(Machine::arch()).ok().map(|artifact| artifact.sha256)
                }
                _ => None,
            }
        });
        Terms {
            pauses: std::mem::take(&mut requests.pauses),
            closed: covered.filter_map(|kind| Some((kind, reason.clone()?))).collect(),
            reserved: apps.collect(),
            ..Terms::default()
        }
    }

    fn deputy_pass(
        &mut self,
        deputy: Option<(Intent, Reconciler)>,
        intent: Intent,
        desired: &Desired,
        notes: &mut Findings,
    ) -> Findings {
        let deputy = deputy.filter(|(was, _)| *was == intent);
        let deputy = deputy
            .unwrap_or_else(|| (intent, Reconciler::new(&self.config, &self.runtime, self.wake.clone())));
        let findings = self.deputy.insert(deputy).1.pass(desired, intent, &Terms::default());
        findings.wake.into_iter().for_each(|wake| notes.wake_at(wake));
        findings
    }

    fn fetch_early(&mut self, deputy: Option<(Intent, Reconciler)>, next: &Desired, notes: &mut Findings) {
        let findings = self.deputy_pass(deputy, Intent::Fetch, next, notes);
        (notes.busy, notes.unfinished) = (findings.unfinished, findings.unfinished);
        notes.actions.extend(findings.actions);
        self.pulled_early.extend(findings.pulled);
    }

    /// Adopts `latest`, once it is known what was broken before it.
    fn take_up(
        &mut self,
        deputy: Option<(Intent, Reconciler)>,
        latest: &Arc<InForce>,
        contact: Option<Contact>,
        notes: &mut Findings,
    ) {
        // A first state is a better way back than none. The arrival of the next shows that its link works.
        if let Some(evidence) =
            self.evidence.clone().filter(|evidence| !evidence.changed && !self.course.has_good())
        {
            self.course.review(
                &evidence,
                contact.map(|contact| Contact { began: Duration::MAX, ..contact }),
                true,
            );
        }
        let mut baseline = BTreeSet::new();
        if let Some(before) =
            self.course.enforced(Some(latest), &self.reconciler).filter(|_| self.course.needs_baseline())
        {
            let until = *self.surveying_until.get_or_insert_with(|| uptime() + SURVEY);
            let evidence = match &self.evidence {
                Some(evidence) => evidence.clone(),
                None => self.deputy_pass(deputy, Intent::Observe, &before.desired, notes).evidence,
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
        (self.deputy, self.surveying_until) = (None, None);
        for (id, engine, image) in self.pulled_early.drain(..) {
            self.reconciler.claim_image(&id, engine, image);
        }
        self.course.adopt(latest, baseline);
    }
}
