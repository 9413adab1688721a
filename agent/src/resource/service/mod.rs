//! `service`: a unit of systemd's, or a process of the builtin runner.

mod action;
mod daemon_reload;
pub mod exits;
mod generated;
mod health;
mod observe;
mod plan;
mod prune;
mod record;
mod skipped;
mod unit_file;

use std::time::Duration;

use trimtab_fleet::{
    Desired,
    resource::{Refresh, Resource, ResourceId, Watcher},
    spec::{
        self, Spec,
        service::{Service as Wanted, State, unit_of_file},
    },
    status::Cause,
};

use self::{
    action::Action,
    daemon_reload::Unanswered,
    exits::{ExitCounter, RECOVERED, STEADY},
    prune::Undoing,
    record::{Found, ServiceRecord, Stale},
};
use super::path::Path;
use crate::{
    engine::{
        self, Blocker, Ended, Job, Kind, Leftover, Outcome, Pass, Plan, PruneStage, Readiness, Traits,
        Trigger, Unobserved, wrong_spec,
    },
    host::{
        init::{
            Answer, Operation,
            unit::{Load, Run, Unit},
        },
        task::Applied,
    },
    state::records::{Flag, Records, Schema},
};

/// One that has not stopped after this long no longer holds up the rest of the pruning.
const STOP_PATIENCE: Duration = Duration::from_secs(300);

pub enum Service {
    Declared(Box<Wanted>),
    Pruned(Undoing),
    /// For changed unit files that no service has had systemd read.
    DaemonReload,
}

pub struct Observed {
    unit: Unit,
    stale: Option<Stale>,
    has_unit_files: bool,
    reload_daemon: bool,
    /// Another service has an operation under way, which may be that very reload.
    is_behind: bool,
    generation: u64,
}

/// The init system gets one operation at a time, so that they come in the order of the plan.
fn turn(pass: &Pass, is_own: impl Fn(&ResourceId) -> bool) -> Option<Blocker> {
    pass.in_background().find(|id| id.kind() == spec::Kind::Service && !is_own(id)).map(Blocker::underway)
}

impl Service {
    /// Its unit files come first. Returns what the service itself has to wait for.
    fn converge_files(
        want: &Wanted,
        pass: &mut Pass,
        resource: &Resource,
        mut blocker: Option<Blocker>,
    ) -> Option<Blocker> {
        let itself = [Watcher { id: resource.id.clone(), refresh: Refresh::Restart }];
        for (path, file) in unit_file::files(resource.id.name(), want, resource.holds_secret()) {
            let first = blocker.clone().or_else(|| turn(pass, |_| false));
            let readiness = Path::new(resource, &path, file, &itself).converge(pass, resource, first);
            if readiness != Readiness::Ready && blocker.is_none() {
                blocker = ResourceId::new(spec::Kind::File, &path).ok().map(|id| Blocker { id, readiness });
            }
        }
        blocker
    }

    /// Whether a dry run has passed over the file or package that would make this unit exist.
    fn would_be_defined(pass: &Pass, id: &ResourceId) -> bool {
        let needs = pass.declared.get(id).into_iter().flat_map(|resource| &resource.needs);
        let files = needs.filter(|need| need.path().and_then(unit_of_file).is_some());
        pass.forecast.provides || files.chain([id]).any(|source| pass.forecast.unapplied.contains(source))
    }

    fn plan_operations(
        &self,
        &Observed { ref unit, ref stale, has_unit_files, reload_daemon, is_behind, .. }: &Observed,
    ) -> Plan<Operation> {
        let unsupported = |reason| Plan::blocked("a systemd unit", "unsupported", reason);
        let want = match self {
            Self::Declared(want) if !has_unit_files && want.definition.is_none() => {
                return unsupported(
                    "existing units are unsupported without systemd: give the service a `command`",
                );
            }
            Self::Declared(want) if !has_unit_files && (want.schedule.is_some() || want.dropin.is_some()) => {
                return unsupported(
                    "`schedule` and `dropin` are unsupported without systemd: leave this out with `when`",
                );
            }
            Self::Declared(want) => &**want,
            Self::Pruned(Undoing::End) => &Wanted::existing(State::Stopped, false),
            Self::Pruned(Undoing::HandBack) => {
                // Between the two halves of a restart it has no invocation.
                let is_up = unit.invocation.is_some() || unit.run == Run::Starting;
                &Wanted::existing(
                    if is_up { State::Running } else { State::Stopped },
                    unit.enabled == Some(true),
                )
            }
            &Self::Pruned(Undoing::Restore { state, enabled }) => &Wanted::existing(state, enabled),
            Self::Pruned(Undoing::Unmask) if unit.load == Load::Masked => {
                return Plan::closing("unmasked", "masked", [Operation::Unmask]);
            }
            Self::Pruned(Undoing::Unmask) => return Plan::default(),
            Self::DaemonReload => {
                return Plan {
                    actions: Vec::from_iter(reload_daemon.then_some(Operation::DaemonReload)),
                    ..Plan::default()
                };
            }
        };
        let underway = plan::is_changing(want, unit).then_some("is changing state");
        let plan = |reload_daemon| plan::plan(want, unit, stale.as_ref(), reload_daemon);
        Plan { underway, ..plan(reload_daemon && !(is_behind && plan(false) == Plan::default())) }
    }
}

impl Kind for Service {
    type Observed = Observed;
    type Action = Action;
    const TRAITS: Traits = Traits {
        tables: &[Schema::of::<ServiceRecord>()],
        pruned: PruneStage::Workloads,
        recovery: RECOVERED.saturating_add(STEADY.saturating_mul(2)),
        ..Traits::PLAIN
    };

    fn declared(_: &Pass, _: &Resource, spec: &Spec) -> Result<Self, String> {
        if let Spec::Service(want) = spec { Ok(Self::Declared(Box::new(want.clone()))) } else { wrong_spec() }
    }

    fn converge(self, pass: &mut Pass, resource: &Resource, blocker: Option<Blocker>) -> Readiness {
        let Self::Declared(want) = &self else { return Readiness::Ready };
        let (id, has_unit_files) = (&resource.id, pass.host.init.has_unit_files());
        let known = record::of(pass.records, id).cloned().unwrap_or_default();
        let is_known = known.spec == Some(resource.digest);
        let cause =
            if is_known { known.stale.map_or(Cause::Local, |stale| stale.cause) } else { Cause::Commit };
        if known.defined && want.definition.is_none() && has_unit_files {
            // Whatever defines it now, it still runs our `command`.
            let _ =
                observe::outdate(pass, id, Trigger { because: id.clone(), cause }, Refresh::Restart, true);
        }
        // Recorded first, so that whatever follows is pruned even if the agent dies in between.
        record::update(pass.records, id, |record| {
            (record.defined, record.keep, record.released_under) =
                (want.definition.is_some(), resource.keep, None)
        });
        // A package may bring its unit or its program.
        let mut blocker = blocker.or_else(|| pass.provider_underway().filter(|_| !is_known));
        if has_unit_files {
            blocker = Self::converge_files(want, pass, resource, blocker);
        }
        let blocker = blocker.or_else(|| turn(pass, |other| other == id));
        let readiness = pass.converge(Job::declared(resource, cause, blocker), &self);
        pass.host.init.watch(id.name(), &mut pass.findings.interests);
        readiness
    }

    fn observe(&self, pass: &Pass, job: &mut Job) -> Result<Observed, Unobserved> {
        let answer = match self {
            Self::Declared(want) => observe::ask(pass, job.id, want.definition.as_ref())?,
            Self::Pruned(_) => observe::ask(pass, job.id, None)?,
            Self::DaemonReload => Answer::Current(Unit::new(Load::Loaded, Run::Stopped)),
        };
        job.is_outdated = matches!(answer, Answer::Old(_));
        pass.shared::<Unanswered>().borrow_mut().0 |= !matches!(answer, Answer::Current(_));
        let (Answer::Current(mut unit) | Answer::Old(mut unit)) = answer else {
            return Err(Unobserved::Pending);
        };
        if unit.load == Load::Missing
            && matches!(self, Self::Declared(_))
            && Self::would_be_defined(pass, job.id)
        {
            (unit.load, unit.enabled) = (Load::Loaded, Some(false));
        }
        if unit.load == Load::Missing
            && matches!(self, Self::Declared(_))
            && let Some(input) = generated::awaited_input(pass, job.id)
        {
            // It is planned as it is going to be, and nothing is done before then.
            (unit.load, unit.enabled) = (Load::Loaded, None);
            job.blocker.get_or_insert(input);
        }
        // Its condition may have come true since, by the very commit that declares it.
        if unit.run == Run::Skipped
            && record::of(pass.records, job.id).is_none_or(|record| record.spec != job.spec)
        {
            (unit.run, unit.invocation) = (Run::Stopped, None);
        }
        Ok(Observed {
            stale: observe::stale(pass, job.id, &unit),
            unit,
            has_unit_files: pass.host.init.has_unit_files(),
            reload_daemon: daemon_reload::is_due(pass)
                && (matches!(self, Self::DaemonReload) || !daemon_reload::is_done_for(pass, job.id)),
            is_behind: turn(pass, |_| false).is_some(),
            generation: daemon_reload::generation(pass),
        })
    }

    fn plan(&self, observed: &Observed) -> Plan<Action> {
        self.plan_operations(observed).map(|operation| Action {
            generation: if operation == Operation::DaemonReload { observed.generation } else { 0 },
            is_general: matches!(self, Self::DaemonReload),
            operation,
        })
    }

    fn note(
        &self,
        pass: &mut Pass,
        job: &mut Job,
        Observed { unit, stale, .. }: &Observed,
        _: &Plan<Action>,
    ) {
        if job.is_outdated || matches!(self, Self::DaemonReload) {
            return;
        }
        observe::note_run(pass, job.id, unit);
        let is_skipped = unit.run == Run::Skipped
            && matches!(self, Self::Declared(want) if want.state == State::Running || want.schedule.is_some());
        job.version = is_skipped.then(|| skipped::VERSION.into());
        record::update(pass.records, job.id, |record| {
            record.stale.clone_from(stale);
            if job.spec.is_some() && record.spec.is_none() {
                record.found.get_or_insert_with(|| Found::of(unit));
            }
        });
        if matches!(self, Self::Declared(want) if want.state == State::Running) {
            let exits = job.memory::<ExitCounter>();
            let (fault, is_looping) = (exits.observed(unit).then(|| exits.fault()), exits.is_looping());
            let has_crashed = exits.has_crashed(pass.host.init.has_unit_files());
            fault.into_iter().for_each(|fault| job.count_failure(format!("it {fault}")));
            job.set_unstable(is_looping);
            job.set_crashed(has_crashed);
        }
    }

    fn apply(
        &self,
        pass: &mut Pass,
        job: &mut Job,
        observed: &Observed,
        action: &Action,
    ) -> Result<Applied, String> {
        match action.operation {
            Operation::Mask
            | Operation::Stop
            | Operation::Disable
            | Operation::Enable
            | Operation::Reload
            | Operation::Restart
                if job.spec.is_some() =>
            {
                record::update(pass.records, job.id, |record| {
                    record.masked_by_us |= action.operation == Operation::Mask;
                    record.is_altered = true;
                })
            }
            Operation::DaemonReload => {
                daemon_reload::begin(pass);
                observe::outlast_reload(pass);
            }
            _ => {}
        }
        pass.host.init.apply(job.id.name(), &observed.unit, &action.operation)
    }

    fn foresee(&self, pass: &mut Pass, _: &Observed, action: &Action) {
        if action.operation == Operation::DaemonReload {
            pass.records.remove::<Flag>(daemon_reload::NAME);
        }
    }

    fn ended(&self, pass: &mut Pass, job: &mut Job, &Ended { action, result, overtaken }: &Ended<Action>) {
        // A service whose turn came earlier in this pass may have waited for it.
        pass.look_again(Duration::ZERO);
        let operation = match (&action.operation, result) {
            (_, Err(_)) => return,
            (Operation::DaemonReload, _) => return daemon_reload::done(pass, job.id, action.generation),
            (operation, _) => operation,
        };
        let ends_run =
            matches!(operation, Operation::Start(_) | Operation::Restart | Operation::Stop | Operation::Kill);
        if ends_run {
            job.memory::<ExitCounter>().expect(matches!(operation, Operation::Start(_)));
        }
        record::update(pass.records, job.id, |record| {
            record.masked_by_us &= *operation != Operation::Unmask;
            record.ran_in.take_if(|_| ends_run);
            if engine::Action::verb(action).pace == engine::Pace::Queued {
                record.stale.take_if(|_| !overtaken);
                record.spec = job.spec.filter(|_| job.blocker.is_none()).or(record.spec);
            }
        });
    }

    fn health(
        &self,
        pass: &mut Pass,
        job: &mut Job,
        &Outcome { observed, readiness, is_busy, .. }: &Outcome<Observed>,
    ) -> Readiness {
        let Self::Declared(want) = self else {
            if readiness == Readiness::Underway {
                pass.look_again(job.underway_for());
            }
            return readiness;
        };
        if readiness == Readiness::Ready {
            record::update(pass.records, job.id, |record| record.spec = job.spec);
        }
        match observed {
            Some(observed) => {
                return readiness.max(health::judge(pass, job, want, &observed.unit, readiness));
            }
            None if want.state == State::Running => health::judge_unseen(pass, job, is_busy),
            None => {}
        }
        readiness
    }

    fn maintain(&self, pass: &mut Pass, job: &mut Job, outcome: &Outcome<Observed>) {
        if let Some(Observed { unit, .. }) = outcome.observed.filter(|_| outcome.is_in_sync)
            && unit.run == Run::Skipped
            && matches!(self, Self::Declared(want) if want.state == State::Running)
        {
            skipped::retry(pass, job, unit);
        }
        pass.host.init.rotate_log(job.id.name());
    }

    fn begin_pass(pass: &mut Pass) {
        pass.shared::<Unanswered>().take();
        let services =
            pass.desired.resources.iter().filter(|resource| resource.id.kind() == spec::Kind::Service);
        pass.host.init.survey(&services.map(|resource| resource.id.name()).collect::<Vec<_>>());
    }

    fn end_pass(pass: &mut Pass) {
        let Ok(id) = ResourceId::new(spec::Kind::Service, "systemd") else { return };
        if daemon_reload::is_due(pass)
            && !pass.shared::<Unanswered>().borrow().0
            && pass.conditions.pause(None).is_none()
            && turn(pass, |other| *other == id).is_none()
        {
            pass.converge(Job::pruning(&id, &[]).part(daemon_reload::NAME.into(), &[]), &Self::DaemonReload);
        }
    }

    fn path_changing(pass: &mut Pass, path: &str, owner: &ResourceId, is_dir: bool) {
        if !is_dir {
            daemon_reload::path_changing(pass, path, owner);
        }
    }

    fn paths(pass: &Pass, resource: &Resource) -> Result<Vec<(String, bool)>, String> {
        let (Spec::Service(want), true) = (&resource.spec, pass.host.init.has_unit_files()) else {
            return Ok(Vec::new());
        };
        let files = unit_file::files(resource.id.name(), want, resource.holds_secret());
        Ok(files.into_iter().map(|(path, _)| (path, false)).collect())
    }

    fn leftovers(pass: &mut Pass) -> Vec<Leftover> {
        let recorded = pass
            .records
            .all::<ServiceRecord>()
            .filter_map(|(name, _)| ResourceId::new(spec::Kind::Service, name).ok());
        recorded.filter(|id| !pass.declared.contains_key(id)).map(Leftover::new).collect()
    }

    fn prune(pass: &mut Pass, Leftover { id, .. }: &Leftover) -> Readiness {
        let (Some(undoing), ours) = prune::undoing(pass, id) else { return Readiness::Ready };
        if undoing == Undoing::HandBack && pass.leftovers().any(|file| file.id == *id) {
            let trigger = Trigger { because: id.clone(), cause: Cause::Commit };
            match observe::outdate(pass, id, trigger, Refresh::Restart, true) {
                Ok(()) => pass.prune_parts(id),
                Err(reason) => {
                    pass.spare(|file| file.id == *id);
                    return pass.give_up(id, &reason);
                }
            }
        }
        // It may still run on a file that was pruned together with it.
        if matches!(undoing, Undoing::Restore { .. })
            && record::of(pass.records, id).is_some_and(|record| record.is_altered)
        {
            let trigger = Trigger { because: id.clone(), cause: Cause::Commit };
            if let Err(reason) = observe::outdate(pass, id, trigger, Refresh::Reload, true) {
                return pass.give_up(id, &reason);
            }
            record::update(pass.records, id, |record| record.is_altered = false);
        }
        let mut job = Job::pruning(id, &[]);
        job.blocker = turn(pass, |other| other == id);
        let readiness = pass.converge(job, &Self::Pruned(undoing));
        // Its files stay until it has stopped.
        if readiness >= Readiness::Held && !matches!(undoing, Undoing::Restore { .. }) {
            pass.spare(|file| file.id == *id || ours.contains(&file.key));
        }
        if pass.underway_for(id) >= STOP_PATIENCE { Readiness::Held } else { readiness }
    }

    fn forget(pass: &mut Pass, Leftover { id, .. }: &Leftover) {
        if prune::release(pass, id) {
            return;
        }
        let is_kept = record::of(pass.records, id).is_some_and(|record| record.keep);
        pass.records.remove::<ServiceRecord>(id.name());
        if !is_kept {
            pass.host.init.forget(id.name());
        }
    }

    fn trigger(
        pass: &mut Pass,
        resource: &Resource,
        trigger: Trigger,
        refresh: Refresh,
        replace: bool,
    ) -> Result<(), String> {
        let Spec::Service(Wanted { state: State::Running, .. }) = resource.spec else { return Ok(()) };
        observe::outdate(
            pass,
            &resource.id,
            trigger,
            if replace { Refresh::Restart } else { refresh },
            replace,
        )
    }

    fn pending_trigger(pass: &Pass, id: &ResourceId) -> Option<Trigger> {
        record::of(pass.records, id)?
            .stale
            .clone()
            .map(|Stale { because, cause, .. }| Trigger { because, cause })
    }

    fn withdraw_trigger(pass: &mut Pass, id: &ResourceId) {
        record::update(pass.records, id, |record| record.stale = None);
    }

    fn is_established(records: &Records, id: &ResourceId) -> bool {
        record::of(records, id).is_some_and(|record| record.spec.is_some())
    }

    fn on_the_way_back(
        records: &Records,
        resource: &Resource,
        good: &Desired,
        bad: &Desired,
    ) -> Option<Resource> {
        prune::as_it_was_found(records, resource, good, bad)
    }
}
