//! Devices whose agent is too old to read the inventory's commit.

use std::collections::{BTreeMap, HashMap};

use maud::{Markup, html};
use trimtab_fleet::version::{AgentNeed, AgentVersion};
use trimtab_protocol::api::Standing;

use super::parts::sentence;
use crate::{devices::DeviceView, inventory::Inventory};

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

/// How many of `chosen` they are, by the version of their agent.
pub fn by_agent<'a>(chosen: &[&'a DeviceView], inventory: &Inventory) -> BTreeMap<&'a str, usize> {
    let (mut counts, mut verdicts) = (BTreeMap::new(), HashMap::new());
    if inventory.needs_agent.is_none() {
        return counts;
    }
    for view in chosen {
        // Most devices run the same versions, and reading each one's report would take most of the page's time.
        let key = (view.summary().map(|summary| summary.versions), view.standing == Standing::Retired);
        let outdated = verdicts.entry(key).or_insert_with(|| {
            let agent = view.report().map(|report| report.agent.as_str());
            unmet_need(inventory, agent, view.standing).and(agent)
        });
        outdated.iter().for_each(|agent| *counts.entry(*agent).or_default() += 1);
    }
    counts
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
