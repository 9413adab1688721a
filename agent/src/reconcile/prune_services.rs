//! Ending the services that exist only because of the fleet. A unit that the device brought runs
//! on, whatever the fleet had laid over it: it may be sshd.

use std::time::Duration;

use trimtab_fleet::{
    resource::Refresh,
    spec::service::{Service, State, UNIT_FOLDERS, unit_file_names},
    status::Cause,
};

use super::{
    Intent, Pass, Standing,
    converge::{Job, Target},
    leftovers::Leftovers,
    services::ServiceTarget,
};
use crate::{
    host::{
        Init,
        entry::Node,
        unit::{Load, Run},
    },
    kind::Plan,
    store::owned::{Original, Stale},
    verb::{ServiceVerb, Verb},
};

const GENERATED: [&str; 3] =
    ["/run/systemd/generator", "/run/systemd/generator.early", "/run/systemd/generator.late"];
const GONE: Service = Service::existing(State::Stopped, false);

impl Pass<'_> {
    pub(super) fn prune_services(&mut self, leftovers: &mut Leftovers) {
        for id in std::mem::take(&mut leftovers.services) {
            let (name, job) = (id.name(), Job::pruning(&id, id.to_string()));
            let owned = self.ledger.services.get(name).cloned().unwrap_or_default();
            let (ours, brought) = self.unit_files(name);
            let is_builtin = matches!(self.host.init, Init::Builtin(_));
            let standing = if owned.keep {
                Standing::Ready
            } else if is_builtin || (!brought && (owned.defined || !ours.is_empty())) {
                self.converge(&job, &mut ServiceTarget::pruning(&id, &GONE))
            } else if owned.defined {
                self.hand_back(&job, leftovers)
            } else if owned.masked_by_us {
                self.converge(&job, &mut Unmask(ServiceTarget::pruning(&id, &GONE)))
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
                    let waited = self.remember(&job.key, None).underway_for();
                    self.look_again(waited);
                    if waited < Duration::from_secs(300) {
                        leftovers.stopping = Some(id.clone());
                    }
                }
                // Its files stay until it has stopped.
                Standing::Held | Standing::Failed => {
                    leftovers.paths.retain(|(path, file)| file.resource != id && !ours.contains(path))
                }
            }
        }
    }

    /// The unit's files that the agent created, and whether the device has one of its own.
    fn unit_files(&self, service: &str) -> (Vec<String>, bool) {
        let names = unit_file_names(service);
        let units = UNIT_FOLDERS
            .iter()
            .chain(&GENERATED)
            .flat_map(|folder| names.iter().map(move |name| format!("{folder}/{name}")));
        let (mut ours, mut brought) = (Vec::new(), false);
        // An alias counts as the file that it leads to.
        for path in units
            .chain([format!("/etc/init.d/{service}")])
            .filter_map(|path| self.host.root.locate(&path, true).ok())
        {
            match self.ledger.paths.get(&path) {
                Some(owned) if owned.original == Original::Nothing && !owned.keep => ours.push(path),
                // A special file is /dev/null, where a mask leads.
                _ => brought |= !matches!(self.host.root.observe(&path), Ok(Node::Absent | Node::Special)),
            }
        }
        (ours, brought)
    }

    /// Takes our definition off a unit of the device's, and restarts it on its own if it runs.
    fn hand_back(&mut self, job: &Job, leftovers: &mut Leftovers) -> Standing {
        let (id, name) = (job.id, job.id.name());
        let unit = match self.observe_service(name, None) {
            Ok(unit) => unit,
            Err(error) => return self.give_up(id, &format!("could not observe it: {error}")),
        };
        if let Some(invocation) =
            unit.invocation.clone().filter(|_| leftovers.paths.iter().any(|(_, file)| file.resource == *id))
        {
            let stale =
                Stale { invocation, refresh: Refresh::Restart, because: id.clone(), cause: Cause::Commit };
            self.ledger.update_service(name, |owned| owned.stale = Some(stale));
        }
        self.prune_where(leftovers, |_, file| file.resource == *id);
        // Between the two halves of a restart it has no invocation.
        let is_up = unit.invocation.is_some() || unit.run == Run::Starting;
        let state = if is_up { State::Running } else { State::Stopped };
        let as_it_is = Service::existing(state, unit.enabled == Some(true));
        self.converge(job, &mut ServiceTarget::pruning(id, &as_it_is))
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
