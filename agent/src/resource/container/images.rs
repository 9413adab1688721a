//! The record of the images that the agent has pulled for a workload, and which of them may go.

use serde::{Deserialize, Serialize};
use trimtab_fleet::{
    Desired, Digest,
    resource::ResourceId,
    spec::{Spec, container::Engine},
};

use super::health::Member;
use crate::state::records::Records;

/// Images that a container keeps: the one that it runs, and the one before.
const KEPT: usize = 2;

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Details {
    #[default]
    Nothing,
    Containers(Images),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Images {
    pub engine: Engine,
    /// Oldest first.
    pub pulled: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    before: Option<Before>,
}

/// What the workload had before it first left a good state. Only its file says what a Compose project needs, and a
/// commit replaces that.
#[derive(Clone, Serialize, Deserialize)]
struct Before {
    good: Digest,
    pulled: Vec<String>,
    used: Vec<String>,
}

impl Images {
    pub fn recorded(records: &Records, id: &ResourceId) -> Result<Option<Self>, String> {
        Ok(if let Details::Containers(images) = records.details(id)? { Some(images) } else { None })
    }

    /// The record, for a workload that is on `engine` from now on.
    pub fn on(engine: Engine, recorded: Option<Self>) -> Self {
        Self { engine, ..recorded.unwrap_or(Self { engine, pulled: Vec::new(), before: None }) }
    }

    /// The record with `gone` taken out of its images, and `new` as the newest.
    pub fn with(mut self, gone: &[String], new: &[String]) -> Details {
        self.pulled.retain(|image| !gone.contains(image) && !new.contains(image));
        self.pulled.extend_from_slice(new);
        Details::Containers(self)
    }

    fn before(&self, good: &Desired) -> Option<&Before> {
        self.before.as_ref().filter(|before| before.good == good.digest)
    }

    /// Call it before a change. The first one since `good` notes what there is.
    pub fn leaving(mut self, good: Option<&Desired>, members: &[Member]) -> Self {
        self.before = good.map(|good| {
            self.before(good).cloned().unwrap_or_else(|| Before {
                good: good.digest,
                pulled: self.pulled.clone(),
                used: members.iter().map(|member| member.instance.image.clone()).collect(),
            })
        });
        self
    }

    /// The pulled images that stay while the device may go back to `good`. Another workload may use one of them.
    pub fn held(&self, id: &ResourceId, good: Option<&Desired>) -> &[String] {
        match good.filter(|good| good.resources.iter().any(|old| old.id == *id)) {
            Some(good) => self.before(good).map_or(&self.pulled, |before| &before.pulled),
            None => &[],
        }
    }

    /// The images that `good` runs this workload on, as far as that is known.
    pub fn needed(&self, id: &ResourceId, good: &Desired) -> Vec<String> {
        match good.resources.iter().find(|old| old.id == *id).and_then(|old| old.exposed().ok()) {
            Some(Spec::Container(want)) => vec![want.definition.image.clone()],
            Some(_) => self.before(good).map(|before| before.used.clone()).unwrap_or_default(),
            None => Vec::new(),
        }
    }
}

/// Of `pulled`, those that are neither in use nor the last before those, once `coming` more have been pulled.
/// `members` is `None` for a workload that is being pruned.
pub fn surplus(pulled: &[String], members: Option<&[Member]>, coming: usize) -> Vec<String> {
    let is_used = |image: &String| {
        members.into_iter().flatten().any(|member| {
            let full = format!("/{}", member.instance.image);
            full.ends_with(&format!("/{image}")) || full.ends_with(&format!("/{image}:latest"))
        })
    };
    // After a rollback, the one in use is not the one that was pulled last.
    let (used, mut images): (Vec<_>, Vec<_>) = pulled.iter().cloned().partition(is_used);
    images.extend(used);
    let kept = members.map_or(0, |members| KEPT * members.len().max(1));
    images.truncate((pulled.len() + coming).saturating_sub(kept));
    images
}
