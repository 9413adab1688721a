//! Undoing what the agent made for resources that are neither paths nor services.

use trimtab_fleet::{
    resource::ResourceId,
    spec::{Kind, Spec, user::User},
    status::Sync,
};

use super::{
    Intent, Pass, Standing,
    apps::FormerApp,
    containers::{ContainerTarget, Wanted},
    converge::Job,
    customs::FormerCustom,
    leftovers::Leftovers,
    packages::PackageTarget,
    users::UserTarget,
};
use crate::{
    host::Machine,
    store::{owned::Holding, sweep},
};

impl Pass<'_> {
    /// Prunes the leftovers of these kinds. Returns one that is still on its way out.
    pub(super) fn prune_kinds(&mut self, leftovers: &mut Leftovers, kinds: &[Kind]) -> Option<ResourceId> {
        let mut going = None;
        for id in leftovers.resources.extract_if(.., |id| kinds.contains(&id.kind())).collect::<Vec<_>>() {
            if let Some(heir) = self.unsupplied_heir(&id) {
                self.findings.sync.note(
                    Sync::Waiting,
                    format!("{id} is not pruned until {heir}, which may be its replacement, can be had"),
                );
                going = going.or(id.kind().is_workload().then_some(id));
                continue;
            }
            match self.prune_resource(&id) {
                Standing::Ready => {
                    self.ledger.resources.remove(&id.to_string());
                    self.ledger.due.remove(&id.to_string());
                }
                Standing::Underway => going = Some(id),
                Standing::Held | Standing::Failed => {}
            }
        }
        going
    }

    /// A new resource of the same sort that the device does not have yet. A typo must not cost it the old one.
    fn unsupplied_heir(&self, id: &ResourceId) -> Option<ResourceId> {
        let is_alike = |kind: Kind| match id.kind() {
            Kind::Container | Kind::Compose => matches!(kind, Kind::Container | Kind::Compose),
            Kind::Package | Kind::App => kind == id.kind(),
            _ => false,
        };
        let is_unsupplied = |heir: &&&ResourceId| {
            let key = heir.to_string();
            self.ledger.resources.get(&key).is_none_or(|owned| owned.spec.is_none())
                && match heir.kind() {
                    // One package may have to make room for another, in one transaction.
                    Kind::Package => {
                        !self.basket.iter().any(|(name, ..)| name == heir.name())
                            && self.standings.get(heir) >= Some(&Standing::Held)
                    }
                    Kind::App => true,
                    _ => !self.memory.get(&key).is_some_and(|memory| memory.supplied),
                }
        };
        let heir = self.declared.keys().filter(|other| is_alike(other.kind())).find(is_unsupplied);
        heir.filter(|_| self.intent == Intent::Enforce && self.ledger.holding(id) != Holding::Nothing)
            .map(|heir| (*heir).clone())
    }

    fn prune_resource(&mut self, id: &ResourceId) -> Standing {
        let owned = self.ledger.resources.get(&id.to_string()).cloned().unwrap_or_default();
        let job = Job { watchers: &owned.watchers, ..Job::pruning(id, id.to_string()) };
        match &owned.holding {
            _ if owned.keep => Standing::Ready,
            Holding::Nothing | Holding::Runbook { .. } | Holding::Reboot { .. } | Holding::Ladder { .. } => {
                Standing::Ready
            }
            Holding::Package => self.converge(&job, &mut PackageTarget::new(id, None)),
            Holding::User { created: true, .. } => self.converge(&job, &mut UserTarget { id, want: None }),
            Holding::User { created: false, .. }
                if crate::host::accounts::login(id.name()).is_ok_and(|login| login.is_none()) =>
            {
                Standing::Ready
            }
            Holding::User { created: false, .. } => {
                self.converge(&job, &mut UserTarget { id, want: Some(&User::default()) })
            }
            Holding::App { dir } => self.converge(&job, &mut FormerApp(id, dir)),
            Holding::Containers { .. } => self.converge(&job, &mut ContainerTarget::new(id, Wanted::Gone)),
            Holding::Custom(_) => self.converge(&job, &mut FormerCustom(id)),
        }
    }

    /// Removes the downloads and the kinds' files that nothing needs any more.
    pub(super) fn sweep(&mut self) {
        if self.intent != Intent::Enforce
            || self.findings.unfinished
            || self.desired.resources.is_empty() && !self.desired.retired
        {
            return;
        }
        let mut needed = self.terms.reserved.clone();
        for resource in &self.desired.resources {
            needed.extend(match &resource.spec {
                Spec::App(app) => {
                    app.artifacts.for_arch(Machine::arch()).ok().map(|artifact| artifact.sha256)
                }
                Spec::Custom(custom) => Some(custom.programs.files),
                _ => None,
            });
        }
        needed.extend(self.ledger.resources.iter().filter_map(|(_, owned)| match &owned.holding {
            Holding::Custom(subject) => Some(subject.programs.files),
            _ => None,
        }));
        let is_needed = |name: &str| {
            name.split('.')
                .next()
                .and_then(|stem| stem.parse().ok())
                .is_some_and(|digest| needed.contains(&digest))
        };
        sweep(&self.host.machine.downloads.0, is_needed);
        sweep(&self.host.machine.state_dir.join("kinds"), is_needed);
    }
}
