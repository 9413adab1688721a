//! Undoing what the agent made for resources that are neither paths nor services.

use std::collections::BTreeSet;

use trimtab_fleet::{
    resource::ResourceId,
    spec::{Kind, Spec, user::User},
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
            match self.prune_resource(&id) {
                Standing::Ready => {
                    self.ledger.resources.remove(&id.to_string());
                    self.ledger.due.remove(&id.to_string());
                }
                Standing::Underway => going = Some(id),
                Standing::Failed => {}
            }
        }
        going
    }

    fn prune_resource(&mut self, id: &ResourceId) -> Standing {
        let owned = self.ledger.resources.get(&id.to_string()).cloned().unwrap_or_default();
        let job = Job { watchers: &owned.watchers, ..Job::pruning(id, id.to_string()) };
        match &owned.holding {
            _ if owned.keep => Standing::Ready,
            Holding::Nothing | Holding::Runbook { .. } | Holding::Reboot { .. } => Standing::Ready,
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
            || self.unfinished
            || self.desired.resources.is_empty() && !self.desired.retired
        {
            return;
        }
        let mut needed = BTreeSet::new();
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
