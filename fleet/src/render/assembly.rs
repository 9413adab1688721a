//! One device's resources in their order, and their digest.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde_json::value::{RawValue, to_raw_value};

use super::{
    expand::{Expansion, Remarks},
    order,
};
use crate::{
    Digest, Problems,
    document::Node,
    gap::Severity,
    resource::{Resource, ResourceId},
};

#[derive(Clone, Default)]
pub struct Assembly {
    pub resources: Vec<Resource>,
    pub remarks: Remarks,
    /// What the digest takes of each resource, in the order of their ids.
    summaries: Vec<Arc<RawValue>>,
    /// For each that is declared only once, its places in `resources` and in `summaries`.
    places: Arc<BTreeMap<ResourceId, (usize, usize)>>,
}

fn summary(resource: &Resource) -> Arc<RawValue> {
    let Resource { id, digest, needs, watchers, keep, .. } = resource;
    to_raw_value(&(id, digest, needs, watchers, keep)).unwrap_or_default().into()
}

impl Assembly {
    pub fn of(mut found: Expansion) -> Result<Self, Problems> {
        let (remarks, repeated) = (std::mem::take(&mut found.remarks), found.repeated());
        let resources = order::arrange(found)?;
        let mut sorted: Vec<_> = resources.iter().enumerate().collect();
        sorted.sort_by_key(|(_, resource)| &resource.id);
        let places =
            sorted.iter().enumerate().map(|(rank, (index, resource))| (resource.id.clone(), (*index, rank)));
        let places = Arc::new(places.filter(|(id, _)| !repeated.contains(id)).collect());
        let summaries = sorted.iter().map(|(_, resource)| summary(resource)).collect();
        Ok(Self { resources, remarks, summaries, places })
    }

    /// With these in the place of its own, which are ordered like them. `None` if one would have to be merged anew.
    pub fn with<'a>(&self, others: impl Iterator<Item = &'a Resource>) -> Option<Self> {
        let others =
            others.map(|other| Some((*self.places.get(&other.id)?, other))).collect::<Option<Vec<_>>>()?;
        let mut new = self.clone();
        for ((index, rank), other) in others {
            let own = &mut new.resources[index];
            (own.spec, own.secrecy, own.digest) = (other.spec.clone(), other.secrecy.clone(), other.digest);
            (own.secrets, own.facts) = (other.secrets.clone(), other.facts.clone());
            new.summaries[rank] = summary(own);
        }
        Some(new)
    }

    /// `agent` has the settings as they are written, so that an agent with other defaults or more keys gets the same.
    pub fn digest(&self, agent: &Node, is_retired: bool) -> Digest {
        let mut digest = Digest::of_value(&(agent, is_retired, &self.summaries));
        // On their own, so that a fleet that has neither keeps its digest.
        let ranked =
            self.resources.iter().filter(|r| r.severity != Severity::default() || !r.remedies.is_empty());
        let ranked: BTreeMap<_, _> = ranked.map(|r| (&r.id, (r.severity, &r.remedies))).collect();
        if !ranked.is_empty() {
            digest = Digest::of_value(&(digest, ranked));
        }
        let ending: BTreeSet<_> = self.resources.iter().filter(|r| r.ends_agent).map(|r| &r.id).collect();
        if ending.is_empty() { digest } else { Digest::of_value(&(digest, ending)) }
    }
}
