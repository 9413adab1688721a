//! What the server tells a device in each answer.

use trimtab_protocol::report::Guidance;

use crate::{
    clock::now,
    state::{FleetSnapshot, State},
};

/// `opened` is what the device says was last open to it.
pub fn of_device(state: &State, id: &str, opened: Option<&str>) -> Guidance {
    let FleetSnapshot { repo, rollout } = state.snapshots.get();
    // While it rebuilds, the server does not know this device's wave, and must not overwrite what the device remembers.
    let open = rollout.as_ref().and_then(|rollout| {
        rollout
            .offer(id)
            .filter(|open| !rollout.is_rebuilding() || opened.is_none_or(|opened| opened == *open))
    });
    let key = repo.mirrored.then(|| repo.inventory.key_of(id)).flatten();
    Guidance {
        tip: repo.tip.clone(),
        open: open.map(String::from),
        wave: rollout.as_ref().map(|rollout| rollout.name_of(rollout.wave_of(id)).into()).unwrap_or_default(),
        following: repo.following,
        mirror: key.map(|key| state.nonces.mirror_token(id, key, now())),
        remedies: state.approvals.orders(id, now()),
    }
}
