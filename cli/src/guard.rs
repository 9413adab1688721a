//! What a packaged agent would hold, because it takes away something that the agent needs.

use trimtab_fleet::{
    Desired, Digest, Fleet, Problem,
    means::Means,
    trust::{Chain, fleet_id},
};

pub struct Guard {
    /// `None` while the repo has no policy.
    fleet: Option<Digest>,
    newest_policy: u32,
}

impl Guard {
    pub fn of(fleet: &Fleet) -> Self {
        Self { fleet: fleet_id(fleet.tree()).ok(), newest_policy: Chain::newest(fleet.tree()) }
    }

    pub fn means(&self, device: &str) -> Means {
        Means::packaged(trimtab_agent::vet_agent_toml(device, self.fleet, self.newest_policy))
    }

    pub fn objections(&self, desired: &Desired) -> Vec<Problem> {
        let means = self.means(&desired.device);
        let held = desired.resources.iter().filter_map(|resource| {
            let reason = means.objection(resource)?;
            Some(resource.at.problem(format!("the agent will hold {}: {reason}", resource.id)))
        });
        held.collect()
    }
}
