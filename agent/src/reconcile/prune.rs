//! Taking away what the agent owns and the commit no longer declares.

use std::collections::BTreeSet;

use trimtab_fleet::{
    resource::{Resource, ResourceId},
    spec::{
        Kind, Spec,
        path::{ancestors, is_below},
        service::{Service, State, unit_name, unit_of_file},
    },
    status::{Cause, Sync},
    text::counted,
};

use super::{
    Intent, Pass, Standing,
    converge::{Job, Target},
    paths::PathTarget,
    services::ServiceTarget,
};
use crate::{
    host::{Init, root::Node, unit::Load},
    kind::{Plan, access::Wanted, path::Want, unit_file},
    store::ledger::{Ledger, Made, Original, OwnedPath},
    verb::{ServiceVerb, Verb},
};

#[derive(Default)]
pub struct Leftovers {
    services: Vec<ResourceId>,
    /// What is inside a directory comes before it.
    paths: Vec<(String, OwnedPath)>,
    /// A pruned service that has not stopped yet.
    stopping: Option<ResourceId>,
}

impl Leftovers {
    pub(super) fn find(pass: &mut Pass) -> Self {
        let (mut paths, mut services) = (BTreeSet::new(), BTreeSet::new());
        for resource in &pass.desired.resources {
            paths.extend(resource.id.path().map(String::from));
            if let Spec::Service(service) = &resource.spec {
                services.insert(resource.id.name());
                if service.definition.is_some() && matches!(pass.host.init, Init::Systemd(_)) {
                    paths.extend(unit_file::paths(resource.id.name(), resource.holds_secret()));
                }
            }
        }
        let parents: BTreeSet<_> = paths.iter().flat_map(|path| ancestors(path)).collect();
        let in_use = |path: &str, owned: &OwnedPath| {
            paths.contains(path) || (owned.made == Made::Dir && parents.contains(path))
        };
        let undeclared = pass.ledger.services.iter().filter(|(name, _)| !services.contains(name));
        let leftovers = Self {
            services: undeclared.filter_map(|(name, _)| ResourceId::new(Kind::Service, name).ok()).collect(),
            paths: pass
                .ledger
                .paths
                .iter()
                .rev()
                .filter(|(path, owned)| !in_use(path, owned))
                .map(|(path, owned)| (path.into(), owned.clone()))
                .collect(),
            stopping: None,
        };

        // One wrong label would do this, so it is taken for a mistake.
        let count = leftovers.services.len()
            + leftovers.paths.iter().filter(|(_, owned)| owned.spec.is_some()).count();
        if pass.desired.resources.is_empty() && !pass.desired.retired && count > 0 {
            let held = counted(count, "resource");
            let reason = format!(
                "the commit declares nothing for this device, so {held} stay unpruned: check its labels, or set `retired = true`"
            );
            pass.findings.sync.note(Sync::Waiting, reason);
            return Self::default();
        }
        leftovers
    }

    /// The stopping service that a service which has never been started must wait for.
    pub(super) fn stands_before(
        &self,
        resource: &Resource,
        ledger: &Ledger,
    ) -> Option<(ResourceId, Standing)> {
        let is_new = resource.id.kind() == Kind::Service
            && ledger.services.get(resource.id.name()).is_none_or(|owned| owned.spec.is_none());
        self.stopping.clone().filter(|_| is_new).map(|id| (id, Standing::Underway))
    }
}

impl Pass<'_> {
    pub(super) fn prune_services(&mut self, leftovers: &mut Leftovers) {
        for id in std::mem::take(&mut leftovers.services) {
            let (name, unit) = (id.name(), unit_name(id.name()));
            let owned = self.ledger.services.get(name).cloned().unwrap_or_default();
            let is_own_unit_file = |(path, file): &(String, OwnedPath)| {
                file.original == Original::Nothing
                    && !file.keep
                    && path.ends_with(&format!("/{unit}"))
                    && unit_of_file(path) == Some(&unit)
            };
            let job = Job {
                id: &id,
                key: id.to_string(),
                spec: None,
                cause: Cause::Commit,
                watchers: &[],
                waits_for: None,
            };
            let gone = Service { definition: None, state: State::Stopped, enabled: false };
            let mut target = ServiceTarget::new(&id, &gone);
            // A unit that the device brought is left as it runs: it may be sshd.
            let standing = if owned.keep {
                Standing::Ready
            } else if owned.defined
                || (leftovers.paths.iter().any(is_own_unit_file)
                    && matches!(self.host.init, Init::Systemd(_)))
            {
                self.converge(&job, &mut target)
            } else if owned.masked_by_us {
                self.converge(&job, &mut Unmask(target))
            } else {
                Standing::Ready
            };
            match standing {
                Standing::Ready => {
                    self.ledger.services.remove(name);
                    if let (Init::Builtin(builtin), false, Intent::Enforce) =
                        (&mut self.host.init, owned.keep, self.intent)
                    {
                        builtin.forget(name);
                    }
                }
                Standing::Underway => {
                    self.look_again(std::time::Duration::from_secs(1));
                    leftovers.stopping = Some(id.clone());
                }
                // Its files stay until it has stopped.
                Standing::Failed => leftovers
                    .paths
                    .retain(|leftover| leftover.1.resource != id && !is_own_unit_file(leftover)),
            }
        }
    }

    /// Prunes what is in the way of a path, and what a service must not find when it starts again.
    pub(super) fn prune_ahead_of(&mut self, resource: &Resource, leftovers: &mut Leftovers) {
        let concerns = |(path, owned): &mut (String, OwnedPath)| match resource.id.path() {
            Some(own) => {
                is_below(own, path) || (is_below(path, own) && !matches!(resource.spec, Spec::Dir(_)))
            }
            None => owned.watchers.iter().any(|watcher| watcher.service == resource.id),
        };
        for (path, owned) in leftovers.paths.extract_if(.., concerns).collect::<Vec<_>>() {
            self.prune_path(&path, &owned, &[]);
        }
    }

    pub(super) fn prune_paths(&mut self, leftovers: &mut Leftovers) {
        if leftovers.stopping.is_some() {
            return;
        }
        let mut gone = Vec::new();
        for (path, owned) in std::mem::take(&mut leftovers.paths) {
            // Its service is held, and may go on needing it. It goes when that service's turn comes.
            if !owned.watchers.iter().any(|watcher| self.standings.contains_key(&watcher.service))
                && self.prune_path(&path, &owned, &gone)
            {
                gone.push(path);
            }
        }
    }

    /// Returns whether the path is no longer the agent's. `gone` is what this pass has pruned so far.
    fn prune_path(&mut self, path: &str, owned: &OwnedPath, gone: &[String]) -> bool {
        let want = match &owned.original {
            _ if owned.keep => None,
            Original::Untouched => None,
            Original::Nothing => Some(Want::Absent { dir: owned.made == Made::Dir }),
            Original::Dir { meta } => Some(Want::Dir(Wanted::exactly(*meta))),
            Original::Link { target } => Some(Want::Link(target.clone())),
            Original::File { sha256, meta } => {
                let content = self.ledger.original(path, *sha256);
                if content.is_none() && self.intent == Intent::Enforce {
                    tracing::warn!("the original of {path} is lost, so the file stays as it is");
                }
                content.map(|content| Want::File { content, access: Wanted::exactly(*meta), secret: false })
            }
        };
        if self.intent == Intent::Enforce {
            self.host.root.entry(path, false).iter().for_each(|entry| entry.discard_draft());
        }
        let is_done = want.is_none_or(|want| {
            let job = Job {
                id: &owned.resource,
                key: path.into(),
                spec: None,
                cause: Cause::Commit,
                watchers: &owned.watchers,
                waits_for: None,
            };
            let mut target = Sparing { inner: PathTarget::pruning(path, want), made: owned.made, gone };
            self.converge(&job, &mut target) == Standing::Ready
        });
        // While something of ours is still inside a directory, its record must stay too.
        let holds_more =
            owned.made == Made::Dir && self.ledger.paths.iter().any(|(other, _)| is_below(other, path));
        if is_done && !holds_more {
            self.ledger.forget_path(path);
        }
        is_done
    }
}

/// Pruning that leaves data alone: a directory with files in it, or whatever has taken a directory's place.
struct Sparing<'a> {
    inner: PathTarget<'a>,
    made: Made,
    gone: &'a [String],
}

impl Target for Sparing<'_> {
    fn assess(&mut self, pass: &mut Pass) -> Result<Plan, String> {
        let (path, plan) = (self.inner.path, self.inner.assess(pass)?);
        let is_dir = matches!(self.inner.found, Node::Dir { .. });
        if self.made == Made::Dir && is_dir && plan.obstacle.is_some() && pass.intent != Intent::Enforce {
            // In a dry run, what would have been pruned from it is still there.
            let mut entries = std::fs::read_dir(pass.host.root.outside(path)).into_iter().flatten().flatten();
            if entries.all(|entry| self.gone.contains(&format!("{path}/{}", entry.file_name().display()))) {
                return Ok(Plan {
                    verbs: vec![Verb::Path(crate::verb::PathVerb::Remove)],
                    obstacle: None,
                    ..plan
                });
            }
        }
        let replaced = self.made == Made::Dir
            && !is_dir
            && matches!(self.inner.want, Want::Absent { .. } | Want::Dir(_));
        Ok(if plan.obstacle.is_some() || replaced { Plan::default() } else { plan })
    }

    fn act(&mut self, pass: &mut Pass, verb: &Verb) -> Result<(), String> {
        self.inner.act(pass, verb)
    }
}

/// Takes back the agent's own mask, and changes nothing else about the unit.
struct Unmask<'a>(ServiceTarget<'a>);

impl Target for Unmask<'_> {
    fn assess(&mut self, pass: &mut Pass) -> Result<Plan, String> {
        self.0.assess(pass)?;
        let mut plan = Plan::default();
        if self.0.unit.as_ref().is_some_and(|unit| unit.load == Load::Masked) {
            plan.gap("unmasked", "masked");
            plan.verbs.push(Verb::Service(ServiceVerb::Unmask));
        }
        Ok(plan)
    }

    fn act(&mut self, pass: &mut Pass, verb: &Verb) -> Result<(), String> {
        self.0.act(pass, verb)
    }
}
