//! `vital`: a number that is reported, and that opens a gap when it is past a limit. It says nothing about the commit.

use std::{convert::Infallible, time::Duration};

use trimtab_fleet::{
    resource::Resource,
    spec::{self, Spec},
    status::{Cause, Health},
    text::clipped,
    vitals::{Number, with_unit},
};

use crate::{
    engine::{Blocker, Job, Kind, Outcome, Pass, Plan, Readiness, Sampling, Traits, Unobserved, wrong_spec},
    host::{
        program::Program,
        root::Root,
        task::{Applied, Progress, Task},
        uptime,
    },
};

/// The time between two readings while a remedy waits for one.
const SOON: Duration = Duration::from_secs(1);

pub struct Vital {
    want: spec::vital::Vital,
    program: Option<Program>,
}

#[derive(Default)]
struct Memory {
    running: Option<Task<Result<Number, String>>>,
    launched_at: Option<Duration>,
    /// When the last reading was begun.
    read_at: Option<Duration>,
    value: Option<Number>,
    /// As the rest of a sentence.
    fault: Option<String>,
    /// The last reading was sound. It takes two to close a gap, so that a value at its limit does not flap.
    is_recovering: bool,
}

impl Memory {
    fn add(&mut self, at: Option<Duration>, fault: Option<String>) {
        let is_second = std::mem::replace(&mut self.is_recovering, fault.is_none());
        (self.read_at, self.fault) = (at, fault.or(self.fault.take().filter(|_| !is_second)));
    }
}

async fn read_number(program: Program, root: Root) -> Result<Number, String> {
    let printed = program.read(&root).await?;
    printed.trim().parse().ok().and_then(Number::new).ok_or_else(|| {
        format!(
            "{} prints something else than one number, such as 12 or 0.5",
            clipped(&program.argv.program, 80)
        )
    })
}

impl Vital {
    /// The sentence leaves the value out, since each new one would cost a report.
    fn breach(&self, name: &str, value: f64) -> Option<String> {
        let limit = |limit: Number| with_unit(name, limit.get());
        let over = self
            .want
            .max
            .filter(|max| value > max.get())
            .map(|max| format!("is over its limit of {}", limit(max)));
        over.or(self
            .want
            .min
            .filter(|min| value < min.get())
            .map(|min| format!("is under its limit of {}", limit(min))))
    }

    fn measure(&self, pass: &Pass, name: &str, memory: &mut Memory, age: Duration) {
        let (at, vitals) = pass.host.vitals.read(&pass.host.root, age);
        if memory.read_at == Some(at) {
            return;
        }
        let fault = match (name, vitals.value(name)) {
            ("disk", Some(_)) => vitals.disks.iter().find_map(|disk| {
                Some(format!("{} on {}", self.breach(name, disk.used_percent.into())?, disk.mount))
            }),
            (_, Some(value)) => self.breach(name, value),
            (_, None) => name.starts_with("disk:").then(|| "is not a mounted local disk".into()),
        };
        memory.add(Some(at), fault);
    }
}

impl Kind for Vital {
    /// When its command is next due.
    type Observed = Option<Duration>;
    type Action = Infallible;
    const TRAITS: Traits = Traits { checks: true, recovery: Duration::from_secs(5), ..Traits::PLAIN };

    fn declared(_: &Pass, resource: &Resource, spec: &Spec) -> Result<Self, String> {
        let Spec::Vital(want) = spec else { return wrong_spec() };
        let (context, timeout, discreet) =
            (want.context.clone(), want.timeout.get(), resource.holds_secret());
        let program = want.command.clone().map(|argv| Program { argv, context, timeout, discreet });
        Ok(Self { want: want.clone(), program })
    }

    fn converge(self, pass: &mut Pass, resource: &Resource, blocker: Option<Blocker>) -> Readiness {
        pass.findings.watched.insert(resource.id.clone());
        pass.converge(Job::declared(resource, Cause::Local, blocker), &self)
    }

    fn observe(&self, pass: &Pass, job: &mut Job) -> Result<Option<Duration>, Unobserved> {
        let is_held = job.blocker.as_ref().is_some_and(|blocker| blocker.readiness == Readiness::Underway);
        let (id, memory) = (job.id, job.memory::<Memory>());
        let is_awaited = pass.is_being_remedied(id) || pass.awaited_sample(id).is_some();
        let Some(program) = &self.program else {
            self.measure(pass, id.name(), memory, if is_awaited { SOON } else { pass.sampling_period() });
            return Ok(None);
        };
        match memory.running.as_mut().map(Task::progress) {
            Some(Progress::Running) => return Ok(None),
            Some(Progress::Ended(reading)) => {
                memory.value = reading.clone().ok();
                let unread = |error| Some(format!("cannot be read: {error}"));
                memory.add(
                    memory.launched_at,
                    reading.map_or_else(unread, |value| self.breach(id.name(), value.get())),
                );
            }
            Some(Progress::Lost) | None => {}
        }
        let period = if is_awaited { SOON } else { self.want.every.get() };
        let due = memory.launched_at.map_or(Duration::ZERO, |at| at + period);
        memory.running = (uptime() >= due && !is_held).then(|| {
            memory.launched_at = Some(uptime());
            pass.host.executor.spawn(read_number(program.clone(), pass.host.root.clone()))
        });
        Ok(Some(due).filter(|due| uptime() < *due))
    }

    fn plan(&self, _: &Option<Duration>) -> Plan<Infallible> {
        Plan::default()
    }

    fn apply(
        &self,
        _: &mut Pass,
        _: &mut Job,
        _: &Option<Duration>,
        action: &Infallible,
    ) -> Result<Applied, String> {
        match *action {}
    }

    fn health(&self, pass: &mut Pass, job: &mut Job, outcome: &Outcome<Option<Duration>>) -> Readiness {
        let (id, memory) = (job.id, job.memory::<Memory>());
        outcome.observed.copied().flatten().into_iter().for_each(|due| pass.findings.wake_at(due));
        pass.findings.vitals.extend(memory.value.map(|value| (id.name().into(), value)));
        pass.findings.busy |= memory.read_at.is_none() && memory.running.is_some();
        match &memory.fault {
            Some(fault) => pass.findings.judge(id, Health::Degraded, format!("{id} {fault}")),
            None if memory.read_at.is_none() => pass.findings.doubt(id),
            None => {}
        }
        let taken_at = memory.read_at;
        job.set_sampling(Sampling { taken_at, repairs: 0 });
        Readiness::Ready
    }
}
