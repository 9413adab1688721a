//! Finding pins whose commit has fewer signatures than the policy asks for.

use std::collections::BTreeMap;

use anyhow::Result;
use trimtab_fleet::{
    Digest, Fleet, Tree,
    trust::{Chain, Tally, fleet_id},
};

use crate::{
    findings::{Findings, Level},
    repo::Repo,
};

/// Only a warning, since a device that already has the commit keeps it.
pub fn check(repo: &Repo, tree: &Tree, fleet: &Fleet, findings: &mut Findings) -> Result<()> {
    let Some(chain) = Chain::read(tree).ok().filter(|chain| chain.last().0.signatures > 1) else {
        return Ok(());
    };
    let mut shortfalls = BTreeMap::new();
    for (device, pin) in fleet.devices().filter_map(|device| Some((device, device.pin.as_ref()?.as_str()))) {
        if !shortfalls.contains_key(pin) {
            shortfalls.insert(pin, shortfall_of(repo, fleet_id(tree)?, &chain, pin)?);
        }
        let problem = shortfalls[pin].as_ref().map(|shortfall| {
            device.at.problem(format!(
                "its `pin` names a commit that {shortfall}: move the pin to a commit that enough present signers have signed, such as the newest endorsement"
            ))
        });
        findings.note_for(&device.id, Level::Warning, problem);
    }
    Ok(())
}

fn shortfall_of(repo: &Repo, fleet: Digest, chain: &Chain, pin: &str) -> Result<Option<String>> {
    let Some(id) = repo.git.find(pin)? else { return Ok(None) };
    // A policy may name the tip of a branch that this clone has never had.
    let needed = chain.signatures_for(|tip| repo.git.is_ancestor(&id, tip).unwrap_or(false));
    let (policy, objects) = (chain.last().0, repo.git.objects()?);
    let tally = Tally::count(fleet, policy, needed, &objects.commit(&id)?, |id| objects.parent(id))?;
    Ok(tally.shortfall(policy.number))
}
