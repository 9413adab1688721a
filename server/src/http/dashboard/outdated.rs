//! Devices whose agent is too old to read the inventory's commit, or to enforce its policy.

use std::collections::BTreeMap;

use maud::{Markup, html};
use trimtab_fleet::{
    trust::SIGNATURES_SINCE,
    version::{AgentNeed, AgentVersion},
};
use trimtab_protocol::api::Standing;

use super::parts::sentence;
use crate::{devices::Cohorts, inventory::Inventory};

/// What a device lacks that has last reported the version `agent`. Of a version that cannot be read, nothing is said.
///
/// A pin makes no difference, since an agent has to read the tip to learn of it.
pub fn unmet_need<'a>(
    inventory: &'a Inventory,
    agent: Option<&str>,
    standing: Standing,
) -> Option<&'a AgentNeed> {
    let need = inventory.needs_agent.as_ref().filter(|_| standing != Standing::Retired)?;
    (agent?.parse::<AgentVersion>().ok()? < need.version).then_some(need)
}

/// Whether a device may take what fewer have signed than the policy asks for. An agent that is not known may.
pub fn may_skip_signatures(inventory: &Inventory, agent: Option<&str>, standing: Standing) -> bool {
    let version = || agent.and_then(|agent| agent.parse::<AgentVersion>().ok());
    inventory.signatures > 1
        && standing != Standing::Retired
        && version().is_none_or(|version| version < SIGNATURES_SINCE)
}

/// How many of `chosen` have an agent that `is_meant`, by its version. `None` is for those that have not reported.
pub fn by_agent<'a>(
    chosen: &'a Cohorts,
    is_meant: impl Fn(Option<&str>, Standing) -> bool,
) -> BTreeMap<Option<&'a str>, usize> {
    let mut counts = BTreeMap::new();
    for cohort in chosen.iter() {
        let agent = cohort.report().map(|report| report.agent.as_str());
        if is_meant(agent, cohort.standing) {
            *counts.entry(agent).or_default() += cohort.count();
        }
    }
    counts
}

pub fn signatures_explanation(inventory: &Inventory) -> Markup {
    html! {
        "The policy asks for " (inventory.signatures) " signatures, but an agent older than " (SIGNATURES_SINCE)
        " takes what one signer has signed. Upgrade it with " code { "[agent.update]" } "."
    }
}

pub fn pill() -> Markup {
    html! { span.pill.warn { "needs a newer agent" } }
}

pub fn explanation(need: &AgentNeed) -> Markup {
    html! {
        (sentence(&format!("The newest commit needs {need}.")))
        " An older agent keeps its previous state until " code { "[agent.update]" } " upgrades it."
    }
}
