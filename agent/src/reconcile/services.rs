//! Converging a service, and the notes that keep a restart from being lost.

use trimtab_fleet::{
    resource::{Refresh, Resource, ResourceId, Watcher},
    spec::{
        Kind,
        service::{Definition, Service, State, unit_name, unit_of_file},
    },
    status::{Cause, Health, Sync},
};

use super::{
    Intent, Pass, Standing,
    converge::{Job, Target},
};
use crate::{
    apply::apply,
    host::{
        Init,
        unit::{Load, Run, Unit},
        uptime,
    },
    kind::{
        Plan,
        service::{self, STEADY},
        unit_file,
    },
    store::{
        ledger::DAEMON_RELOAD,
        owned::{Found, Stale},
    },
    verb::{ServiceVerb, Verb},
};

pub struct ServiceTarget<'a> {
    id: &'a ResourceId,
    want: &'a Service,
    declared: bool,
    /// From the last assessment.
    pub unit: Option<Unit>,
    /// A verb that takes time was applied after that.
    set_going: bool,
}

impl<'a> ServiceTarget<'a> {
    pub fn pruning(id: &'a ResourceId, want: &'a Service) -> Self {
        Self { id, want, declared: false, unit: None, set_going: false }
    }
}

impl Pass<'_> {
    pub(super) fn service(
        &mut self,
        resource: &Resource,
        want: &Service,
        mut waits_for: Option<(ResourceId, Standing)>,
    ) -> Standing {
        let (id, name, spec) = (&resource.id, resource.id.name(), Some(resource.digest));
        let owned = self.ledger.services.get(name).cloned().unwrap_or_default();

        let cause = if owned.spec == spec {
            owned.stale.map_or(Cause::Local, |stale| stale.cause)
        } else {
            Cause::Commit
        };
        if owned.defined && want.definition.is_none() && matches!(self.host.init, Init::Systemd(_)) {
            // Whatever defines it now, it still runs our `command`.
            let invocation = self.observe_service(name, None).ok().and_then(|unit| unit.invocation);
            let stale = invocation.map(|invocation| Stale {
                invocation,
                refresh: Refresh::Restart,
                because: id.clone(),
                cause,
            });
            self.ledger.update_service(name, |owned| owned.stale = stale);
        }
        // A package may bring its unit or its program.
        waits_for = waits_for.or_else(|| self.installing().filter(|_| owned.spec != spec));
        // Recorded first, so that whatever follows is pruned even if the agent dies in between.
        self.ledger.update_service(name, |owned| {
            (owned.defined, owned.keep) = (want.definition.is_some(), resource.keep);
        });
        match &self.host.init {
            Init::Systemd(_) => {
                let itself = [Watcher { id: id.clone(), refresh: Refresh::Restart }];
                for (path, file) in unit_file::files(name, want, resource.holds_secret()) {
                    let standing = self.path(resource, &path, file, &itself, waits_for.clone());
                    if standing != Standing::Ready && waits_for.is_none() {
                        waits_for = ResourceId::new(Kind::File, &path).ok().map(|file| (file, standing));
                    }
                }
            }
            Init::Builtin(builtin) if self.intent == Intent::Enforce => builtin.rotate_log(name),
            Init::Builtin(_) => {}
        }

        let job = Job { id, key: id.to_string(), spec, cause, watchers: &resource.watchers, waits_for };
        let mut target = ServiceTarget { declared: true, ..ServiceTarget::pruning(id, want) };
        let standing = self.converge(&job, &mut target);
        match &self.host.init {
            Init::Systemd(_) => drop(self.findings.interests.units.insert(unit_name(name))),
            Init::Builtin(builtin) => self.findings.interests.processes.extend(builtin.pid(name)),
        }
        if standing == Standing::Ready || (target.set_going && job.waits_for.is_none()) {
            self.ledger.update_service(name, |owned| owned.spec = spec);
        }
        standing.max(self.judge(&job, &target, standing))
    }

    /// Notes the service's health, and returns how it stands for what needs it.
    fn judge(&mut self, job: &Job, target: &ServiceTarget, standing: Standing) -> Standing {
        let (id, settle) = (job.id, self.desired.settings.settle.get());
        let waited = self.remember(&job.key, job.spec).underway_for();
        let Some(unit) = target.unit.as_ref().map(|unit| Unit {
            since: if target.is_underway() { unit.since.max(waited) } else { unit.since },
            ..unit.clone()
        }) else {
            if target.want.state == State::Running {
                self.findings.judge(id, Health::Degraded, format!("{id} cannot be observed"));
            }
            return standing;
        };
        if let (Some(_), Run::Failed(how)) = (&target.want.schedule, &unit.run) {
            self.findings.judge(
                id,
                Health::Degraded,
                format!("{id} {how} on its last run: see `journalctl -u {}`", unit_name(id.name())),
            );
        }
        if target.want.state != State::Running {
            if target.is_underway() && unit.since < settle {
                self.look_again(unit.since);
            }
            return standing;
        }
        let watch = &self.remember(&job.key, job.spec).watch;
        let (health, how) = match watch.health(&unit, settle) {
            _ if standing == Standing::Underway && !watch.is_looping() && !target.is_underway() => {
                (Health::Progressing, "is starting".into())
            }
            judged => judged,
        };
        let logs = match (&self.host.init, health) {
            (_, Health::Degraded) if unit.load == Load::Missing => {
                ", since the device has no such unit".into()
            }
            (_, Health::Healthy | Health::Progressing) => String::new(),
            (Init::Systemd(_), _) => format!(": see `journalctl -u {}`", unit_name(id.name())),
            (Init::Builtin(builtin), _) => format!(": see {}", builtin.log_path(id.name()).display()),
        };
        self.findings.judge(id, health, format!("{id} {how}{logs}"));
        match (health, &unit.run) {
            (Health::Progressing, Run::Running) if standing == Standing::Ready => {
                self.findings.busy = true;
                self.findings.wake_at(uptime() + STEADY.saturating_sub(unit.since));
                Standing::Ready
            }
            (Health::Progressing, _) => {
                self.look_again(if target.set_going { Default::default() } else { unit.since });
                Standing::Underway
            }
            (Health::Degraded, _) => Standing::Failed,
            (Health::Healthy, _) => Standing::Ready,
        }
    }

    pub(super) fn observe_service(
        &mut self,
        name: &str,
        definition: Option<&Definition>,
    ) -> Result<Unit, String> {
        let mut unit = match &mut self.host.init {
            Init::Systemd(systemd) => systemd.observe(name)?,
            Init::Builtin(builtin) => builtin.observe(name, definition)?,
        };
        // systemd forgets a oneshot that has succeeded. One that fails stays failed, so having run is enough to note.
        if unit.oneshot && (unit.invocation.is_some() || unit.run == Run::Finished) {
            let boot = self.host.boot.clone();
            self.ledger.update_service(name, |owned| owned.ran_in = Some(boot));
        }
        let has_run = self
            .ledger
            .services
            .get(name)
            .is_some_and(|owned| owned.ran_in.as_ref() == Some(&self.host.boot));
        if unit.oneshot && unit.run == Run::Stopped && has_run {
            unit.run = Run::Finished;
        }
        if unit.run == Run::Finished {
            unit.invocation = Some(format!("finished in {}", self.host.boot));
        }
        Ok(unit)
    }

    /// For changed unit files that no declared service has had systemd read.
    pub(super) fn reload_daemon(&mut self) {
        if self.ledger.pending.get(DAEMON_RELOAD).is_none()
            || matches!(self.intent, Intent::Observe | Intent::Fetch)
            || self.terms.pause(None).is_some()
            || !matches!(self.host.init, Init::Systemd(_))
        {
            return;
        }
        let result = self.reload_daemon_now();
        if let Err(error) = &result {
            self.findings.sync.note(Sync::Drifted, format!("cannot daemon-reload: {error}"));
        }
        self.findings.action(Verb::DaemonReload.name(), &"systemd", result);
    }

    fn reload_daemon_now(&mut self) -> Result<(), String> {
        if self.intent == Intent::Enforce {
            apply(self.host, "", &Verb::DaemonReload)?;
        }
        self.ledger.pending.remove(DAEMON_RELOAD);
        Ok(())
    }

    /// Whether a dry run has passed over the file or package that would make this unit exist.
    fn would_define(&self, id: &ResourceId, want: &Service) -> bool {
        let defines = |need: &ResourceId| need.path().and_then(unit_of_file).is_some();
        let needs_unit_file =
            self.declared.get(id).is_some_and(|resource| resource.needs.iter().any(defines));
        self.intent != Intent::Enforce
            && (want.definition.is_some() || needs_unit_file || self.foresees_packages)
    }
}

impl Target for ServiceTarget<'_> {
    fn assess(&mut self, pass: &mut Pass) -> Result<Plan, String> {
        let name = self.id.name();
        let systemd = matches!(pass.host.init, Init::Systemd(_));
        let mut unit = pass.observe_service(name, self.want.definition.as_ref())?;
        if unit.load == Load::Missing && pass.would_define(self.id, self.want) {
            (unit.load, unit.enabled) = (Load::Loaded, Some(false));
        }
        if self.declared
            && pass
                .ledger
                .services
                .get(name)
                .is_some_and(|owned| owned.spec.is_none() && owned.found.is_none())
        {
            let state = match unit.load {
                Load::Masked => Some(State::Masked),
                Load::Loaded if unit.invocation.is_some() => Some(State::Running),
                Load::Loaded => Some(State::Stopped),
                Load::Missing | Load::Broken => None,
            };
            pass.ledger.update_service(name, |owned| {
                owned.found = Some(Found { state, enabled: unit.enabled == Some(true) })
            });
        }
        let unit = self.unit.insert(unit);
        if !systemd && self.declared && self.want.definition.is_none() {
            return Ok(Plan::blocked(
                "a systemd unit",
                "unsupported",
                "existing units are unsupported without systemd: give the service a `command`",
            ));
        }

        if !systemd && (self.want.schedule.is_some() || self.want.dropin.is_some()) {
            return Ok(Plan::blocked(
                "a systemd unit",
                "unsupported",
                "`schedule` and `dropin` are unsupported without systemd: leave this out with `when`",
            ));
        }

        if let Some(memory) =
            pass.memory.get_mut(&self.id.to_string()).filter(|_| self.want.state == State::Running)
            && memory.watch.observed(unit)
        {
            memory.setbacks.failed(uptime(), format!("it {}", memory.watch.fault()), None);
        }
        let stale = pass.ledger.services.get(name).and_then(|owned| owned.stale.clone());
        if stale.as_ref().is_some_and(|stale| Some(&stale.invocation) != unit.invocation.as_ref()) {
            pass.ledger.update_service(name, |owned| owned.stale = None);
        }
        let reload_daemon = systemd && pass.ledger.pending.get(DAEMON_RELOAD).is_some();
        Ok(service::plan(self.want, unit, stale.as_ref(), reload_daemon))
    }

    fn act(&mut self, pass: &mut Pass, verb: &Verb) -> Result<(), String> {
        let Verb::Service(inner) = verb else { return pass.reload_daemon_now() };
        if pass.intent != Intent::Enforce {
            return Ok(());
        }
        let name = self.id.name();
        if *inner == ServiceVerb::Mask {
            pass.ledger.update_service(name, |owned| owned.masked_by_us = true);
        }
        apply(pass.host, name, verb)?;
        self.set_going |= verb.takes_time();
        pass.memory.entry(self.id.to_string()).or_default().watch.applied(inner);
        pass.ledger.update_service(name, |owned| match inner {
            ServiceVerb::Start(_) | ServiceVerb::Restart | ServiceVerb::Stop | ServiceVerb::Kill => {
                (owned.stale, owned.ran_in) = (None, None)
            }
            ServiceVerb::Reload => owned.stale = None,
            ServiceVerb::Unmask => owned.masked_by_us = false,
            ServiceVerb::Mask | ServiceVerb::Enable | ServiceVerb::Disable => {}
        });
        Ok(())
    }

    fn is_underway(&self) -> bool {
        self.unit.as_ref().filter(|_| self.want.schedule.is_none()).is_some_and(|unit| {
            matches!(unit.run, Run::Starting | Run::Reloading | Run::Stopping { .. } | Run::Respawning(_))
        })
    }
}
