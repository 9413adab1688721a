//! What one pass found and did.

use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
    time::Duration,
};

use trimtab_fleet::{
    gap::Gap,
    report::{Step, TaskOffer},
    resource::ResourceId,
    secrets::Keyring,
    status::{Action, Drift, Health, Sync},
    text::clipped,
    vitals::Number,
};

use super::plan::{self, Verb};
use crate::host::Interests;

const SENTENCE: usize = 400;
const COMMAND: usize = 200;

pub type Downloads = Vec<(ResourceId, Rc<dyn plan::Action>)>;

#[derive(Default)]
pub struct Findings {
    pub sync: Axis<Sync>,
    pub health: Axis<Health>,
    /// Drift that is still open.
    pub open: Vec<Drift>,
    /// The resources that still lack something that the commit asks for.
    pub outstanding: BTreeSet<ResourceId>,
    /// Drift whose repair has held, or that was first found to resist.
    pub news: Vec<Drift>,
    /// What was done, or in a prediction what would be.
    pub actions: Vec<Action>,
    pub versions: BTreeMap<String, String>,
    /// What this pass has found wrong, and has not put right.
    pub faults: BTreeMap<ResourceId, Fault>,
    /// What is only watched. Its faults open gaps, and count neither for an axis nor as evidence.
    pub watched: BTreeSet<ResourceId>,
    /// The part of that which may yet turn out either way.
    pub(super) doubted: BTreeSet<ResourceId>,
    pub gaps: Vec<Gap>,
    /// The fleet's own numbers.
    pub vitals: BTreeMap<String, Number>,
    /// What an operator may ask the device to do.
    pub tasks: Vec<TaskOffer>,
    /// What has become of approved remedies.
    pub steps: Vec<Step>,
    /// Something is under way whose end is worth waiting for.
    pub busy: bool,
    /// The uptime at which to look again, if that is before the next regular pass.
    pub wake: Option<Duration>,
    pub warnings: Vec<String>,
    pub interests: Interests,
    /// An action or an observation is running in the background.
    pub unfinished: bool,
    /// Downloads that were begun ahead of their commit.
    pub downloads: Downloads,
    pub evidence: Evidence,
}

#[derive(Clone, Debug, Default)]
pub struct Fault {
    pub sentence: String,
    pub escalated: bool,
}

/// What speaks for and against the state itself.
#[derive(Clone, Debug, Default)]
pub struct Evidence {
    /// What is degraded, with the sentence that says so.
    pub ill: BTreeMap<ResourceId, String>,
    /// What may yet turn out either way.
    pub undecided: BTreeSet<ResourceId>,
    /// What is not as declared, or not well.
    pub unready: BTreeSet<ResourceId>,
    /// What waits for another resource.
    pub waiting: BTreeSet<ResourceId>,
    /// What lacks a download, a secret or leave to go on, through no fault of what the state does.
    pub stalled: BTreeSet<ResourceId>,
    /// The part of that which a pause, a window or a lock holds.
    pub held: BTreeSet<ResourceId>,
    /// What a pause or a step of a procedure may have made ill, or pruning may have cured since.
    pub excused: BTreeSet<ResourceId>,
    /// What is no longer declared, and is still as an earlier commit has left it.
    pub released: BTreeSet<ResourceId>,
    /// What a commit has replaced or removed since the link last worked after a boot, whether it named it or not.
    pub replaced: BTreeSet<ResourceId>,
    /// What came in that time, and may stand in the way of putting those back.
    pub added: BTreeSet<ResourceId>,
    /// What keeps ending the agent, with the sentence that says so.
    pub fatal: BTreeMap<ResourceId, String>,
    /// The uptime at which each running service was started.
    pub started: BTreeMap<ResourceId, Duration>,
    /// An action is changing the device in the background.
    pub is_acting: bool,
    /// What is about to be changed for the commit's sake, or has yet to be seen as changed.
    pub pending: BTreeSet<ResourceId>,
    /// An action has changed the device for the commit's sake.
    pub changed: bool,
    /// Procedures that have begun a step that is not reversible.
    pub past_return: Vec<ResourceId>,
}

/// The worst value seen, with the first reason for it.
#[derive(Debug, Default)]
pub struct Axis<T> {
    pub value: T,
    reason: String,
    others: usize,
}

impl<T: Copy + Ord + Default> Axis<T> {
    pub fn note(&mut self, value: T, reason: String) {
        if value > self.value {
            *self = Self { value, reason, others: 0 };
        } else if value == self.value {
            self.others += 1;
        }
    }

    /// As `note`, and among equals its reason is the one that is given.
    pub fn lead(&mut self, value: T, reason: String) {
        if value == self.value {
            (self.reason, self.others) = (reason, self.others + 1);
        } else {
            self.note(value, reason);
        }
    }

    /// As `note`. Where there is a reason already, this one follows it.
    pub fn add(&mut self, value: T, reason: String) {
        if value > self.value {
            self.note(value, reason)
        } else {
            self.reason = format!("{}; {reason}", self.reason)
        }
    }

    pub fn reason(&self) -> Option<String> {
        (self.value != T::default()).then(|| match self.others {
            0 => self.reason.clone(),
            others => format!("{} (and {others} more)", self.reason),
        })
    }
}

impl Findings {
    pub fn action(&mut self, verb: &str, resource: &impl ToString, result: Result<(), String>) {
        let (verb, resource) = (verb.into(), resource.to_string());
        self.actions.push(Action { verb, resource, ok: result.is_ok(), error: result.err() });
    }

    pub(super) fn ended(&mut self, verb: &Verb, id: &ResourceId, result: Result<(), String>) {
        self.action(verb.name, &verb.object.map_or_else(|| id.to_string(), String::from), result);
    }

    /// `value` is `Drifted` or `Escalated`.
    pub fn fault(&mut self, id: &ResourceId, value: Sync, sentence: String) {
        let first = || Fault { sentence: sentence.clone(), escalated: false };
        self.faults.entry(id.clone()).or_insert_with(first).escalated |= value == Sync::Escalated;
        if !self.watched.contains(id) {
            self.sync.note(value, sentence);
        }
    }

    /// Notes that it may yet turn out either way.
    pub fn doubt(&mut self, id: &ResourceId) {
        if self.watched.contains(id) { &mut self.doubted } else { &mut self.evidence.undecided }
            .insert(id.clone());
    }

    /// Takes in what was found outside the pass.
    pub fn absorb(&mut self, notes: Self) {
        if let Some(reason) = notes.sync.reason() {
            self.sync.lead(notes.sync.value, reason);
        }
        notes.wake.into_iter().for_each(|wake| self.wake_at(wake));
        (self.busy, self.unfinished) = (self.busy || notes.busy, self.unfinished || notes.unfinished);
        self.actions.extend(notes.actions);
        self.warnings.extend(notes.warnings);
        self.versions.extend(notes.versions);
        self.interests.paths.extend(notes.interests.paths);
    }

    pub fn judge(&mut self, id: &ResourceId, health: Health, sentence: String) {
        let counts = !self.watched.contains(id);
        match health {
            Health::Healthy => {}
            Health::Progressing => self.doubt(id),
            Health::Degraded => {
                self.evidence.ill.extend(counts.then(|| (id.clone(), sentence.clone())));
                // The symptom stays the same while what the loop does about it changes.
                self.faults.entry(id.clone()).or_default().sentence.clone_from(&sentence);
            }
        }
        if counts {
            self.health.note(health, sentence);
        }
    }

    pub fn wake_at(&mut self, uptime: Duration) {
        self.wake = Some(self.wake.map_or(uptime, |earlier| earlier.min(uptime)));
    }

    /// Every text that leaves a pass goes through here, since some of it came from other programs.
    pub fn scrubbed(mut self, keyring: &Keyring) -> Self {
        let drift =
            self.open.iter_mut().chain(&mut self.news).flat_map(|drift| [&mut drift.want, &mut drift.have]);
        let errors = self.actions.iter_mut().filter_map(|action| action.error.as_mut());
        for text in [&mut self.sync.reason, &mut self.health.reason]
            .into_iter()
            .chain(drift)
            .chain(errors)
            .chain(self.versions.values_mut())
            .chain(self.evidence.ill.values_mut())
            .chain(self.gaps.iter_mut().map(|gap| &mut gap.reason))
            .chain(self.steps.iter_mut().filter_map(|step| step.reason.as_mut()))
        {
            *text = clipped(&keyring.scrub(text), SENTENCE);
        }
        // No axis shows these, so a warning has to.
        let is_watched = |gap: &&Gap| self.watched.iter().any(|id| id.to_string() == gap.resource);
        self.warnings.extend(self.gaps.iter().filter(is_watched).map(|gap| gap.reason.clone()));
        for remedy in self.gaps.iter_mut().flat_map(|gap| &mut gap.remedies) {
            remedy.does = clipped(&remedy.does, COMMAND);
        }
        self
    }
}
