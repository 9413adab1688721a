//! What may have cost the link, and so what is worth an attempt.
//!
//! A state that has passed its trial can cut the link later in two ways: one of its secrets stops being the right
//! one, or something starts anew and only then reads what the state has changed. Without a sign of either, an outage is
//! not the device's own doing, and nothing is tried before the last resort.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use trimtab_fleet::{Digest, resource::ResourceId, window::Disturbance};

use super::{
    Rescue, overlay,
    search::{Activation, Attempt, Base, Search},
    secrets::SecretSet,
};
use crate::{
    deployment::trial::Contact,
    engine::{Conditions, Evidence},
    host::Host,
    state::in_force::InForce,
};

/// How the deployment and the device stand after a pass.
pub struct Situation<'a> {
    pub home: &'a Arc<InForce>,
    /// The last good state, if that is what the device follows.
    pub good: Option<&'a Arc<InForce>>,
    /// The newest state, if it was rolled back for a lost link.
    pub rejected: Option<&'a Arc<InForce>>,
    pub is_rolled_back: bool,
    /// False while a trial will deal with a lost link itself, and on a site that lives on bundles.
    pub may_search: bool,
    pub evidence: &'a Evidence,
    pub conditions: &'a Conditions,
    pub host: &'a Host,
    pub boot: &'a str,
    pub contact: Option<Contact>,
    pub is_calm: bool,
    pub is_in_place: bool,
}

impl Situation<'_> {
    /// A window does not hold the first attempt, nor any while the time is unknown, since only a link brings the time.
    pub(super) fn deferral(&self, is_first: bool) -> Duration {
        let conditions = self.conditions;
        let is_closed =
            [Disturbance::Restart, Disturbance::Reboot].iter().any(|what| conditions.window(*what).is_some());
        let day = Duration::from_secs(86_400);
        match () {
            () if conditions.pause(None).is_some() => day * 365,
            () if self.host.is_locked() => self.home.desired.settings.lock.get(),
            () if is_closed && conditions.now.is_some() && !is_first => day,
            () => Duration::ZERO,
        }
    }
}

impl Rescue {
    /// Whether there may be anything to try. It renders nothing.
    pub(super) fn has_suspects(&self, situation: &Situation) -> bool {
        let has_changed = self.record.value.booted.is_some() && !self.has_proved(situation.home);
        self.secrets.value.has_choice() || has_changed || situation.is_rolled_back
    }

    /// The likeliest come first.
    pub(super) fn attempts(&mut self, search: &Search, situation: &Situation) -> Vec<Attempt> {
        let &Situation { home, rejected, .. } = situation;
        if search.is_at_start() {
            self.record.value.started = self.started_since_link(situation);
        }
        let is_after_boot = self.record.value.doubts_boot || search.is_last_resort();
        let reboots = is_after_boot && situation.host.init.can_reboot();
        let restarts = if reboots { BTreeSet::new() } else { self.record.value.started.clone() };
        let activation = Activation { reboots, restarts };

        let sets: Vec<_> = self.secrets.value.newest_first().map(SecretSet::digest).collect();
        let own = |base| Some((base, SecretSet::of(&*self.base(base, home, rejected)?).digest()));
        let booted = own(Base::Booted).filter(|_| is_after_boot || !activation.restarts.is_empty());
        let count = if search.is_last_resort() { sets.len() } else { 1 };
        let booted_with =
            sets.iter().take(count).filter(|_| booted.is_some()).map(|set| (Base::Booted, *set));
        let sources = sets
            .iter()
            .map(|set| (Base::Home, *set))
            .chain(own(Base::Rejected))
            .chain(booted_with)
            .chain(booted);

        let has_sign = situation.is_rolled_back || activation != Activation::default();
        let older = own(Base::Home).map_or(0, |(_, own)| sets.iter().take_while(|set| **set != own).count());
        let spares_programs =
            |set| !has_sign && !search.may_disturb_programs() && sets[older..].contains(&set);

        let (mut attempts, mut seen) = (Vec::new(), BTreeSet::new());
        for (base, secrets) in sources {
            let Some(other) = self.render(base, secrets, home, rejected) else { continue };
            let is_latent = |id: &_| overlay::is_latent(id, &home.desired, &other);
            let is_of_a_program =
                |id: &_| [&home.desired, &other].iter().any(|state| overlay::is_of_a_program(id, state));
            let mut ids = overlay::differences(&home.desired, &other);
            // What a watcher has taken in without a boot has been through the trial already.
            ids.retain(|id| match base {
                Base::Home if spares_programs(secrets) && is_of_a_program(id) => false,
                Base::Home => {
                    other.resources.iter().any(|resource| resource.id == *id && resource.holds_secret())
                }
                Base::Rejected => true,
                Base::Booted if !search.may_disturb_programs() && is_of_a_program(id) => false,
                Base::Booted => is_after_boot || is_latent(id),
            });
            if base == Base::Booted && is_after_boot {
                ids.extend(situation.evidence.released.iter().cloned());
            }
            if base == Base::Booted && !situation.evidence.replaced.is_empty() {
                let Evidence { replaced, added, .. } = situation.evidence;
                // Without a link, a package that has been removed cannot be had again.
                let changed = replaced.iter().chain(added.iter().filter(|_| search.is_last_resort()));
                ids.extend(overlay::without_applications(&home.desired, changed));
            }
            let is_active = base == Base::Booted || ids.iter().any(is_latent);
            let substance: Vec<_> = ids.iter().map(|id| (id, overlay::substance(&other, id))).collect();
            if !ids.is_empty() && seen.insert(Digest::of_value(&(substance, is_active))) {
                let activation = if is_active { activation.clone() } else { Activation::default() };
                attempts.push(Attempt { base, secrets, ids, activation });
            }
        }
        // The right files may be on the disk, while something still runs on what they have replaced.
        let is_stale =
            ((situation.is_rolled_back || is_after_boot) && search.is_at_start()) || search.is_last_resort();
        if is_stale && self.record.value.changed.0 == situation.boot && activation != Activation::default() {
            let secrets = SecretSet::of(home).digest();
            attempts.insert(0, Attempt { base: Base::Home, secrets, ids: BTreeSet::new(), activation });
        }
        attempts.retain(|attempt| search.may_reboot() || !attempt.activation.reboots);
        attempts
    }

    fn started_since_link(&self, situation: &Situation) -> BTreeSet<ResourceId> {
        let (boot, changed_at) = &self.record.value.changed;
        let confirm = situation.home.desired.settings.confirm.get();
        // The link may have outlived the start that has doomed it by a little.
        let answered_at = self.answered_at.map(|at| at.saturating_sub(confirm));
        // What a commit has started has been through its trial.
        let settled_at = changed_at.saturating_add(situation.home.desired.settings.settle.get());
        let changed_at = (boot == situation.boot && !situation.is_rolled_back).then_some(settled_at);
        let since = answered_at.max(changed_at).filter(|_| !self.record.value.doubts_boot);
        let started = situation.evidence.started.iter().filter(|(_, at)| Some(**at) > since);
        overlay::without_applications(&situation.home.desired, started.map(|(id, _)| id))
            .into_iter()
            .collect()
    }
}
