//! systemd. Questions go to its own socket, and everything that takes `systemctl` runs in the background.

use std::{
    cell::RefCell,
    collections::BTreeMap,
    os::unix::process::ExitStatusExt,
    sync::{Arc, OnceLock},
    time::Duration,
};

use trimtab_fleet::spec::service::{Definition, unit_name};

use super::{
    Answer, Init, LOG_LINES, LogTail, Operation, bus,
    properties::{self, PROPERTIES, Properties},
    systemctl::{TIMEOUT, change, command, reset_failed, systemctl},
    unit::{Run, Unit},
};
use crate::host::{
    Interests, child,
    clock::monotonic,
    notify,
    task::{Applied, Executor, LOST, Progress, Task},
};

/// A oneshot may work for this long before its result is given up on.
const ONESHOT_TIMEOUT: Duration = Duration::from_secs(7 * 86_400);
/// A shutdown reaches the agent within this time.
const SHUTDOWN: Duration = Duration::from_secs(60);

/// By service.
type Units = BTreeMap<String, Result<Unit, String>>;
/// By service, whether a oneshot's job has succeeded. `None` while it lasts.
type Outcomes = BTreeMap<String, Option<bool>>;

pub struct Systemd {
    executor: Executor,
    /// Each `systemctl` that changes something holds a clone. systemd may answer nothing until that has ended.
    commands: Arc<()>,
    state: RefCell<State>,
}

#[derive(Default)]
struct State {
    /// What systemd has said since the pass began, and since the device was last changed.
    current: Units,
    /// Every service that has been asked about, with the last answer that its own change has not outdated.
    last: BTreeMap<String, Option<Unit>>,
    /// `systemctl show` for all of those, since the socket gave no answer.
    query: Option<Task<Units>>,
    /// The oneshots that we have started. One whose dependency fails looks afterwards just like one
    /// that succeeded, so a `systemctl` waits for each, and says which it was.
    oneshots: BTreeMap<String, (Task<()>, Arc<OnceLock<bool>>)>,
}

impl Systemd {
    pub fn new(executor: Executor) -> Self {
        Self { executor, commands: Arc::default(), state: RefCell::default() }
    }

    /// For commands that have no loop, and can wait for the answer.
    pub fn observe_now(&self, service: &str) -> Result<Unit, String> {
        let service = service.to_owned();
        self.executor.spawn(async move { show(&service).await }).wait().ok_or(LOST)?
    }

    /// Fills in `current` for `services`, or else has a query under way that will.
    fn ask(&self, state: &mut State, services: &[&str]) {
        for service in services {
            if !state.last.contains_key(*service) {
                state.last.insert((*service).into(), None);
            }
        }
        if state.query.is_some() || Arc::strong_count(&self.commands) > 1 {
            return;
        }
        // Read first: a result that comes in after the answer would be about a later state.
        let outcomes: Outcomes = state
            .oneshots
            .iter()
            .map(|(service, (_, outcome))| (service.clone(), outcome.get().copied()))
            .collect();
        let (units, now): (Vec<_>, _) =
            (services.iter().map(|service| unit_name(service)).collect(), monotonic());
        match bus::show(&units) {
            Ok(shown) => {
                let parsed = shown.iter().map(|shown| properties::parse(shown, now));
                state.take_in(with_outcomes(
                    services.iter().map(|&service| service.into()).zip(parsed),
                    &outcomes,
                ));
            }
            Err(error) => {
                tracing::debug!("systemd's socket gives no answer ({error}), so systemctl is asked");
                state.query =
                    Some(self.executor.spawn(query(state.last.keys().cloned().collect(), outcomes)));
            }
        }
    }

    fn run(&self, work: impl Future<Output = Result<(), String>> + Send + 'static) -> Applied {
        let command = (self.commands.clone(), notify::must_end());
        self.executor.act(async move {
            let _held = command;
            work.await
        })
    }

    /// The action ends once systemd has the job, so that the caller may forget that it was due.
    fn start_oneshot(&self, job: &'static str, service: String) -> Applied {
        let (outcome, name) = (Arc::<OnceLock<bool>>::default(), service.clone());
        let (seen, told) = (outcome.clone(), outcome.clone());
        let waiter = self.executor.spawn(async move {
            let unit = unit_name(&name);
            reset_failed(&unit).await;
            let output = child::run(command(&[job, "--", &unit]), ONESHOT_TIMEOUT).await;
            let _ = told.set(output.is_ok_and(|output| output.status.success()));
        });
        self.state.borrow_mut().oneshots.insert(service.clone(), (waiter, outcome));
        self.run(async move {
            let deadline = monotonic() + TIMEOUT;
            while seen.get().is_none()
                && !matches!(show(&service).await?.run, Run::Starting | Run::Reloading | Run::Stopping { .. })
            {
                if monotonic() > deadline {
                    return Err("systemd does not take the job".into());
                }
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
            Ok(())
        })
    }
}

impl State {
    fn take_in(&mut self, units: Units) {
        for (service, unit) in units {
            if let Some(last) = self.last.get_mut(&service) {
                *last = unit.as_ref().ok().cloned();
            }
            self.current.insert(service, unit);
        }
    }
}

impl Init for Systemd {
    fn has_unit_files(&self) -> bool {
        true
    }

    fn survey(&self, services: &[&str]) {
        let state = &mut *self.state.borrow_mut();
        state.current.clear();
        match state.query.as_mut().map(Task::progress) {
            Some(Progress::Running) => {}
            Some(Progress::Ended(units)) => {
                state.query = None;
                state.take_in(units);
            }
            Some(Progress::Lost) | None => {
                state.query = None;
                if !services.is_empty() {
                    self.ask(state, services);
                }
            }
        }
    }

    fn invalidate(&self) {
        let state = &mut *self.state.borrow_mut();
        (state.current, state.query) = Default::default();
    }

    fn observe(&self, service: &str, _: Option<&Definition>) -> Result<Answer, String> {
        let state = &mut *self.state.borrow_mut();
        if !state.current.contains_key(service) {
            self.ask(state, &[service]);
        }
        match state.current.get(service) {
            Some(unit) => unit.clone().map(Answer::Current),
            None => Ok(state.last.get(service).cloned().flatten().map_or(Answer::Pending, Answer::Old)),
        }
    }

    fn apply(&self, service: &str, unit: &Unit, operation: &Operation) -> Result<Applied, String> {
        let is_start = matches!(operation, Operation::Start(_) | Operation::Restart);
        let mut state = self.state.borrow_mut();
        state.last.remove(service);
        if is_start || matches!(operation, Operation::Stop | Operation::Kill | Operation::Reload) {
            state.oneshots.remove(service);
        }
        drop(state);
        Ok(match is_start && unit.oneshot {
            true => self.start_oneshot(operation.name(), service.into()),
            false => self.run(change(unit_name(service), operation.clone())),
        })
    }

    fn reboot(&self) -> Applied {
        let mut command = child::clean("systemctl");
        command.args(["--no-block", "reboot"]);
        let held = self.commands.clone();
        self.executor.act(async {
            let output = child::run(command, TIMEOUT).await?;
            // The shutdown may reach it before it has ended.
            if !output.status.success() && output.status.signal() != Some(libc::SIGTERM) {
                return Err(format!("systemctl {}", output.failure()));
            }
            // The services that systemd now stops have not failed, so it is not asked about them.
            tokio::spawn(async move {
                let _held = held;
                tokio::time::sleep(SHUTDOWN).await;
            });
            Ok(())
        })
    }

    fn watch(&self, service: &str, interests: &mut Interests) {
        interests.units.insert(unit_name(service));
    }

    fn log_location(&self, service: &str) -> String {
        format!("`journalctl -u {}`", unit_name(service))
    }

    fn log_tail(&self, service: &str) -> LogTail {
        let mut command = journalctl(service);
        command.args(["--boot", &format!("--lines={LOG_LINES}")]);
        let read = async { child::succeed(command, b"", Duration::from_secs(5)).await.unwrap_or_default() };
        LogTail::Reading(self.executor.spawn(read))
    }

    fn forget(&self, service: &str) {
        let state = &mut *self.state.borrow_mut();
        state.last.remove(service);
        state.oneshots.remove(service);
    }
}

/// Prints the log of a service, with the device's own time before each line.
pub fn journalctl(service: &str) -> std::process::Command {
    let mut command = child::clean("journalctl");
    command.args(["--quiet", "--no-pager", "--no-hostname", "--output=short-iso"]);
    command.arg(format!("--unit={}", unit_name(service)));
    command
}

/// Adds what only the `systemctl` that waits for a oneshot knows.
fn with_outcomes(units: impl Iterator<Item = (String, Result<Unit, String>)>, outcomes: &Outcomes) -> Units {
    let mut all = Units::new();
    for (service, mut unit) in units {
        if let Some(unit) = unit.as_mut().ok().filter(|unit| unit.oneshot) {
            match (outcomes.get(&service), &unit.run) {
                (Some(None), Run::Stopped | Run::Finished | Run::Skipped | Run::Failed(_) | Run::Active) => {
                    (unit.run, unit.invocation, unit.since) = (Run::Starting, None, Duration::ZERO)
                }
                (Some(Some(true)), Run::Stopped) => unit.run = Run::Finished,
                (Some(Some(false)), Run::Stopped | Run::Finished) => {
                    unit.run = Run::Failed(
                        "did not run, as a unit that it needs failed or its job was cancelled".into(),
                    )
                }
                _ => {}
            }
        }
        all.insert(service, unit);
    }
    all
}

/// One set for each unit.
async fn properties_of(units: &[String]) -> Result<Vec<Properties>, String> {
    if let Ok(shown) = bus::show(units) {
        return Ok(shown);
    }
    let shown = shown_by_systemctl(units).await?;
    if shown.iter().all(|unit| properties::job(unit).is_none()) {
        return Ok(shown);
    }
    let types = properties::job_types(&systemctl(&["list-jobs", "--no-legend", "--full"]).await?);
    Ok(properties::with_job_types(shown_by_systemctl(units).await?, &types))
}

async fn shown_by_systemctl(units: &[String]) -> Result<Vec<Properties>, String> {
    let wanted = format!("--property={}", PROPERTIES.join(","));
    let arguments: Vec<_> =
        ["show", &wanted, "--"].into_iter().chain(units.iter().map(String::as_str)).collect();
    Some(properties::from_text(&systemctl(&arguments).await?))
        .filter(|shown| shown.len() == units.len())
        .ok_or_else(|| "systemctl shows other units than it was asked for".into())
}

async fn show(service: &str) -> Result<Unit, String> {
    let now = monotonic();
    properties::parse(&properties_of(&[unit_name(service)]).await?.pop().unwrap_or_default(), now)
}

async fn query(services: Vec<String>, outcomes: Outcomes) -> Units {
    let (units, now): (Vec<_>, _) =
        (services.iter().map(|service| unit_name(service)).collect(), monotonic());
    let (together, mut answers) = (properties_of(&units).await, Vec::new());
    for (index, service) in services.iter().enumerate() {
        answers.push(match &together {
            Ok(shown) => properties::parse(&shown[index], now),
            // One name that systemd refuses must not hide the others.
            Err(_) if services.len() > 1 && monotonic() < now + TIMEOUT => show(service).await,
            Err(error) => Err(error.clone()),
        });
    }
    with_outcomes(services.into_iter().zip(answers), &outcomes)
}
