//! What a device should have, rendered from the commit that it is meant to follow.

use std::{collections::BTreeMap, sync::Arc};

use trimtab_fleet::Fleet;
use trimtab_protocol::{Digest, report::Report};

use super::Query;
use crate::{devices::find, error::Result};

pub struct Wanted {
    /// The commit that it is pinned to, or else the newest that is open to it.
    pub commit: Option<String>,
    /// `None` if the server has not read that commit since it started, or the commit does not render for the device.
    pub state: Option<WantedState>,
    /// By its last report, it has all of the state that it follows.
    pub is_converged: bool,
}

pub struct WantedState {
    pub digest: Digest,
    /// By the file that declares them, the ids of its resources.
    pub resources: BTreeMap<String, Vec<String>>,
}

impl Query<'_> {
    pub fn wanted(&self, id: &str) -> Result<Wanted> {
        let (view, repo) = (find(&self.source.state.presence, &self.snapshot, id)?, &self.snapshot.repo);
        let rollout = self.snapshot.rollout.as_ref();
        let own = view.report().and_then(|report| report.status.commit.as_deref());
        let commit = match (&view.entry.pin, rollout.filter(|rollout| rollout.has_waves())) {
            (Some(pin), _) => Some(pin.as_str()),
            (None, None) => repo.inventory.commit.as_deref(),
            // A hold or a halt offers an older commit, and takes no device back to it.
            (None, Some(rollout)) => {
                let in_play = rollout.releases().into_iter().map(|release| release.commit.as_str());
                in_play.into_iter().find(|commit| [own, rollout.offer(id)].contains(&Some(commit))).or(own)
            }
        };
        let render = |(known, fleet): &(String, Arc<Fleet>)| {
            // Only what the leader or the device has rendered within bounds is safe to render here.
            let release = rollout?.releases().into_iter().find(|release| release.commit == *known);
            if own != Some(known) && release.and_then(|release| release.devices.get(id)?.digest).is_none() {
                return None;
            }
            let desired = fleet.render(id).ok()?;
            let is_same_state = commit.zip(own).is_some_and(|(commit, own)| own.starts_with(commit))
                && view.report().and_then(|report| report.digest) == Some(desired.digest);
            (known.starts_with(commit?) || is_same_state).then_some(desired)
        };
        let state = repo.fleets.iter().find_map(render).map(|desired| {
            let mut resources = BTreeMap::<_, Vec<_>>::new();
            for resource in &desired.resources {
                resources.entry(resource.at.file.to_string()).or_default().push(resource.id.to_string());
            }
            WantedState { digest: desired.digest, resources }
        });
        Ok(Wanted {
            commit: commit.map(String::from),
            state,
            is_converged: view.report().is_some_and(Report::is_converged),
        })
    }
}
