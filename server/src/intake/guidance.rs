//! What the server tells a device in each answer.

use trimtab_protocol::report::{Guidance, Offers, TASK};

use crate::{
    clock::now,
    state::{FleetSnapshot, State},
};

/// `opened` is what the device says was last open to it. A greeting has no `offers`.
pub fn of_device(state: &State, id: &str, opened: Option<&str>, offers: Option<&Offers>) -> Guidance {
    let FleetSnapshot { repo, rollout, .. } = state.snapshots.get();
    // While it rebuilds, the server does not know this device's wave, and must not overwrite what the device remembers.
    let open = rollout.as_ref().and_then(|rollout| {
        rollout
            .offer(id)
            .filter(|open| !rollout.is_rebuilding() || opened.is_none_or(|opened| opened == *open))
    });
    let key = repo.mirrored.then(|| repo.inventory.key_of(id)).flatten();
    // A device that lacks a task would refuse it, though it may be about to get it.
    let mut remedies = state.approvals.orders(id, now());
    remedies.retain(|order| {
        order
            .resource
            .strip_prefix(TASK)
            .is_none_or(|name| offers.is_some_and(|offers| offers.task(name).is_some()))
    });
    Guidance {
        tip: repo.tip.clone(),
        open: open.map(String::from),
        wave: rollout.as_ref().map(|rollout| rollout.name_of(rollout.wave_of(id)).into()).unwrap_or_default(),
        following: repo.following,
        mirror: key.map(|key| state.nonces.mirror_token(id, key, now())),
        remedies,
        channels: state.channels.requests(id),
    }
}
