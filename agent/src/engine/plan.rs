//! The result of planning: how the device differs from the commit, and the actions that would close the gap.

use std::{any::Any, convert::Infallible, rc::Rc};

use trimtab_fleet::{
    data::Need,
    resource::ResourceId,
    status::{Cause, Drift},
    window::Disturbance,
};

/// One way in which the device differs from the commit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mismatch {
    pub want: String,
    pub have: String,
    /// Mismatches of one topic are one and the same drift in the status, however their wording changes.
    pub topic: Option<&'static str>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Plan<A> {
    pub mismatches: Vec<Mismatch>,
    /// In order. Only the first is applied; then the resource is observed and planned again.
    pub actions: Vec<A>,
    /// No action depends on another, so one that fails holds none of the rest.
    pub is_unordered: bool,
    /// Why no action can close the gap.
    pub obstacle: Option<String>,
    /// Why the actions must wait for something that will pass, as the rest of a sentence.
    pub wait: Option<String>,
    /// What is going on that will end by itself, as the rest of a sentence.
    pub underway: Option<&'static str>,
}

/// Something that a kind can do to the device. It is safe to repeat and to cut off.
pub trait Action: AnyEq {
    fn verb(&self) -> Verb;

    /// The part of this action that only downloads, for an action that is not a [`Effect::Download`] itself.
    fn download(&self) -> Option<Rc<dyn Action>> {
        None
    }

    /// Says, for the status, that the action has failed with `error`.
    fn failure(&self, error: &str) -> String {
        format!("cannot {}: {error}", self.verb().name)
    }
}

/// The part of `action` that may come before its time.
pub fn download_of(action: &Rc<dyn Action>) -> Option<Rc<dyn Action>> {
    if action.verb().effect == Effect::Download { Some(action.clone()) } else { action.download() }
}

/// All that the engine knows about an action.
#[derive(Clone, Copy, Debug)]
pub struct Verb {
    /// As the status shows it.
    pub name: &'static str,
    pub effect: Effect,
    pub pace: Pace,
    /// How it interrupts something that is running, which a window or a lock may forbid.
    pub disturbs: Option<Disturbance>,
    /// It brings or checks something from outside, so its failure says nothing about the commit's effect.
    pub supplies: bool,
    /// Another program downloads for it, so it must ask the data budget beforehand. The agent's own downloads ask by themselves.
    pub data: Option<Need>,
    /// It only starts what is there already.
    pub revives: bool,
    /// If it has no effect, trying again is useless, for this reason.
    pub futile: Option<&'static str>,
    /// It is one step of a procedure. It does not count against the budget, and a new commit gives it time to end.
    pub is_step: bool,
    /// It is the fleet's own command, which may hang, and which the agent may cut off once it is not wanted any more.
    pub may_hang: bool,
    /// What the status says that it acts on, if not the resource.
    pub object: Option<&'static str>,
}

/// What an action means for the device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// It only brings something from the network. It may be cut off, and may come before its time.
    Download,
    /// Nothing that is in use changes.
    Prepare,
    /// It changes the device, but outdates nothing that watches the resource.
    Adjust,
    Change,
    /// As `Change`, and it answers the resource's own trigger: its processes start with everything that is new.
    Refresh,
}

/// How long an action takes. Any of them may run in the background.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pace {
    /// It takes a moment, and then its effect can be observed.
    Instant,
    /// It takes a moment to set something going, whose end a later pass observes.
    Queued,
    Slow,
}

impl Verb {
    pub const fn new(name: &'static str, effect: Effect, pace: Pace) -> Self {
        let supplies = matches!(effect, Effect::Download);
        Self {
            name,
            effect,
            pace,
            supplies,
            data: None,
            disturbs: None,
            revives: false,
            futile: None,
            is_step: false,
            may_hang: false,
            object: None,
        }
    }

    pub const fn slow(name: &'static str, effect: Effect) -> Self {
        Self::new(name, effect, Pace::Slow)
    }

    /// For an action that has another program download something of unknown size.
    pub const fn fetching(self, is_large: bool) -> Self {
        Self { data: Some(Need::Unknown { is_large }), ..self }
    }

    /// Whether all that is in use stays as it is.
    pub fn is_preparation(&self) -> bool {
        matches!(self.effect, Effect::Download | Effect::Prepare)
    }

    pub fn triggers_watchers(&self) -> bool {
        matches!(self.effect, Effect::Change | Effect::Refresh)
    }
}

impl Mismatch {
    pub fn new(want: impl Into<String>, have: impl Into<String>) -> Self {
        Self { want: want.into(), have: have.into(), topic: None }
    }

    pub fn drift(&self, id: &ResourceId, cause: Cause, repaired: bool) -> Drift {
        Drift { resource: id.to_string(), want: self.want.clone(), have: self.have.clone(), repaired, cause }
    }

    pub(super) fn is_same_drift(&self, other: &Self) -> bool {
        self.want == other.want || (self.topic.is_some() && self.topic == other.topic)
    }
}

impl<A> Default for Plan<A> {
    fn default() -> Self {
        Self {
            mismatches: Vec::new(),
            actions: Vec::new(),
            is_unordered: false,
            obstacle: None,
            wait: None,
            underway: None,
        }
    }
}

impl<A> Plan<A> {
    /// A plan with one mismatch, and the actions that close it.
    pub fn closing(
        want: impl Into<String>,
        have: impl Into<String>,
        actions: impl IntoIterator<Item = A>,
    ) -> Self {
        let mut plan = Self::default();
        plan.close(want, have, actions);
        plan
    }

    pub fn blocked(want: impl Into<String>, have: impl Into<String>, obstacle: impl Into<String>) -> Self {
        Self {
            mismatches: vec![Mismatch::new(want, have)],
            obstacle: Some(obstacle.into()),
            ..Self::default()
        }
    }

    /// For what would change the machine outside a `root`.
    pub fn unsupported(want: &str, what: &str) -> Self {
        Self::blocked(
            want,
            "unsupported",
            format!("{what} are unsupported under a `root`: leave this out with `when`"),
        )
    }

    pub fn mismatch(&mut self, want: impl Into<String>, have: impl Into<String>) {
        self.mismatches.push(Mismatch::new(want, have));
    }

    /// Adds one mismatch, and the actions that close it.
    pub fn close(
        &mut self,
        want: impl Into<String>,
        have: impl Into<String>,
        actions: impl IntoIterator<Item = A>,
    ) {
        self.mismatch(want, have);
        self.actions.extend(actions);
    }

    pub fn map<B>(self, convert: impl FnMut(A) -> B) -> Plan<B> {
        let Self { mismatches, actions, is_unordered, obstacle, wait, underway } = self;
        Plan {
            mismatches,
            actions: actions.into_iter().map(convert).collect(),
            is_unordered,
            obstacle,
            wait,
            underway,
        }
    }
}

/// Lets the engine compare two actions without knowing their type.
pub trait AnyEq: Any {
    fn equals(&self, other: &dyn Any) -> bool;
}

impl<T: PartialEq + Any> AnyEq for T {
    fn equals(&self, other: &dyn Any) -> bool {
        other.downcast_ref() == Some(self)
    }
}

/// For a kind that only observes.
impl Action for Infallible {
    fn verb(&self) -> Verb {
        match *self {}
    }
}
