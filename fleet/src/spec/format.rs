//! What a kind tells the rest of the crate about itself.

use std::collections::BTreeMap;

use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use super::{
    Kind, ResourceId, Spec,
    artifact::Artifacts,
    effect::{Change, Effect},
    graph::Graph,
    kind_file::Kinds,
    merge::Conflict,
    reference::Reference,
};
use crate::{
    Problem,
    document::Node,
    template::Scope,
    text::{PLAIN_NAME, is_plain_name},
    tree::Content,
    version::AgentVersion,
};

/// The release after the first, which is the oldest that has much of the format.
pub const SECOND: AgentVersion = AgentVersion::new(0, 2, 0);

/// A kind's format, implemented by the type that its spec holds. Only the first three items have no default.
pub trait Format: Serialize {
    const PROPERTIES: Properties;

    /// Checks one table of a role.
    fn read(input: &Input) -> Result<Spec, Problem>;

    /// The JSON Schemas of its keys, as objects by key. Keys that list other resources are added for it.
    fn schema() -> Vec<Value>;

    /// The one spelling of `name` that ids use, or what is wrong with it.
    fn canonical_name(kind: Kind, name: &str) -> Result<String, String> {
        let refusal = || format!("`{name}` cannot name this {}: {PLAIN_NAME}", kind.name());
        is_plain_name(name).then(|| name.into()).ok_or_else(refusal)
    }

    /// Takes out the resources that it stands for besides its own.
    fn take_members(&mut self, _id: &ResourceId) -> Result<Members, String> {
        Ok(Members::new())
    }

    /// What two roles ask for together, if they declare it differently.
    fn merged(&self, _other: &Self) -> Result<Self, Conflict>
    where
        Self: Sized,
    {
        Err(Conflict::new())
    }

    /// Whether two that differ do so only in what no `require` and no `imply` looks at. Many devices then share one order.
    fn is_ordered_like(&self, _other: &Self) -> bool {
        false
    }

    /// Checks it against the device's other resources, and adds what it must come after, whatever the roles say.
    fn require(&self, _graph: &mut Graph, _index: usize) -> Result<(), Problem> {
        Ok(())
    }

    /// Adds the order that nobody has to write down, with [`Graph::prefer_after`], which yields to what the roles do say.
    fn imply(&self, _graph: &mut Graph, _index: usize) {}

    /// For a kind that can mend: whether this one has anything to do when it is asked to.
    fn is_useful_as_remedy(&self) -> bool {
        true
    }

    /// See [`Spec::attributes`].
    fn attributes(&self) -> Value {
        serde_json::json!(self)
    }

    /// See [`Spec::content`].
    fn content(&self) -> Option<&Content> {
        None
    }

    /// See [`Spec::artifacts`].
    fn artifacts(&self) -> Option<&Artifacts> {
        None
    }

    /// See [`Spec::is_pruned`].
    fn is_pruned(&self) -> bool {
        true
    }

    /// What a converged device does when a commit brings this spec.
    fn effect(&self, change: &Change) -> Effect {
        Effect::changed_if(change.differs)
    }
}

pub type Members = BTreeMap<ResourceId, Spec>;

/// What holds for every resource of a kind.
pub struct Properties {
    /// Beside the keys that every kind takes.
    pub keys: &'static [&'static str],
    /// Whether a key may hold a secret. Its value must only be passed on, and never show in a report.
    pub may_hold_secret: fn(&str) -> bool,
    /// Whether a key that may hold no secret may hold one of the device's facts all the same.
    pub may_hold_fact: fn(&str) -> bool,
    /// The keys that agent 0.1.0 does not know.
    pub newer_keys: &'static [&'static str],
    /// Its members are what it consists of. They share its secrets, its `after` and its watchers.
    pub is_composite: bool,
    /// The first agent that reads the kind, if 0.1.0 does not.
    pub since: Option<AgentVersion>,
    /// Its name is a path on the device, which no other resource may have.
    pub is_path: bool,
    /// It keeps a process running.
    pub is_workload: bool,
    /// `heals` and `remedies` may list it.
    pub can_mend: bool,
    /// `restart_on` and its like may list it.
    pub can_be_watched: bool,
    /// It comes before every resource that it does not need.
    pub goes_first: bool,
    /// The key that names a resource which it has restart, run or reboot.
    pub calls: Option<&'static str>,
    /// How many of them one device may have.
    pub most: usize,
}

impl Properties {
    pub const PLAIN: Self = Self {
        keys: &[],
        may_hold_secret: |_| false,
        may_hold_fact: |_| false,
        newer_keys: &[],
        is_composite: false,
        since: None,
        is_path: false,
        is_workload: false,
        can_mend: false,
        can_be_watched: true,
        goes_first: false,
        calls: None,
        most: usize::MAX,
    };
    pub const PATH: Self = Self { is_path: true, ..Self::PLAIN };
    pub const COMPOSITE: Self = Self { is_composite: true, since: Some(SECOND), ..Self::PLAIN };
    /// For a kind that changes nothing by being declared.
    pub const PASSIVE: Self = Self { since: Some(SECOND), can_be_watched: false, ..Self::PLAIN };
    pub const WORKLOAD: Self = Self { is_workload: true, can_mend: true, ..Self::PLAIN };
}

/// One resource as a role declares it for one device.
pub struct Input<'a> {
    pub id: &'a ResourceId,
    /// With its templates expanded, and without the keys that every kind takes or that list other resources.
    pub body: &'a Node,
    /// The table as it is written.
    pub declared: &'a Node,
    pub references: &'a [Reference],
    pub scope: &'a Scope<'a>,
    pub kinds: &'a Kinds,
}

impl Input<'_> {
    /// Reads those keys that `T` has. Unknown keys were refused when the role was read.
    pub fn keys<T: DeserializeOwned>(&self) -> Result<T, Problem> {
        self.body.decode(self.id.kind().name())
    }
}
