//! `trimtab task`

use std::{
    collections::{BTreeMap, BTreeSet},
    process::ExitCode,
    time::{Duration, Instant},
};

use anyhow::Result;
use clap::{ArgGroup, Args, Subcommand};
use reqwest::Method;
use serde_json::json;
use trimtab_fleet::{
    duration::Span,
    report::Outcome,
    status::Link,
    text::{counted, span},
};
use trimtab_protocol::api::{ApprovalResult, Skipped, TaskListing, TaskRun, TaskSummary};

use crate::{
    client::{self, Client, ServerOptions},
    secret::condition,
    terminal::{say_json, say_text},
};

/// A device that is online answers far sooner. One that waits for a moment gets this long before the command returns.
const STANDSTILL: Duration = Duration::from_secs(5);
/// A task that takes longer gets a line that says so.
const PROGRESS: Duration = Duration::from_secs(3);
/// The exit status if nothing has failed, and something is still to come.
const PENDING: u8 = 3;

#[derive(Subcommand)]
pub enum Command {
    /// Show the tasks that devices offer
    List(ServerOptions),
    /// Have devices run a task once, and show what comes of it: 1 if it fails, 3 if some device has yet to run it
    Run {
        #[command(flatten)]
        target: Target,
        /// One of the task's choices for a parameter. May be repeated
        #[arg(long = "param", value_name = "NAME=VALUE", value_parser = parameter)]
        parameters: Vec<(String, String)>,
        /// How many devices get their turn in a second, a minute or an hour
        #[arg(long, default_value = "10/m", value_name = "N/s|m|h")]
        rate: String,
        /// How long the request waits for a device that is offline or held
        #[arg(long, default_value = "1d", value_name = "DURATION")]
        expires: Span,
        /// Wait this long at most, also for a device that is offline or held [default: while any device is getting on]
        #[arg(long, value_name = "DURATION")]
        wait: Option<Span>,
        /// Return as soon as the server has the request
        #[arg(long, conflicts_with = "wait")]
        no_wait: bool,
    },
    /// Show the latest run of a task, with its output
    Show(Target),
    /// Take back a request that devices have not taken yet
    Withdraw(Target),
}

#[derive(Args)]
#[command(group = ArgGroup::new("whom").required(true))]
pub struct Target {
    /// As in [task.NAME]
    name: String,
    /// For this device alone
    #[arg(long, value_name = "ID", group = "whom")]
    device: Option<String>,
    /// For the devices with this label. May be repeated
    #[arg(long = "match", visible_alias = "label", value_name = "LABEL=VALUE", value_parser = condition, group = "whom")]
    labels: Vec<(String, String)>,
    /// For every device that has the task
    #[arg(long, group = "whom")]
    all: bool,
    /// Your name, for the timeline
    #[arg(long, env = "USER", hide_env_values = true, value_name = "NAME")]
    by: Option<String>,
    #[command(flatten)]
    common: ServerOptions,
}

fn parameter(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=')
        .map(|(name, value)| (format!("param.{name}"), value.into()))
        .ok_or("write NAME=VALUE")
}

fn borrowed(terms: &[(String, String)]) -> Vec<(&str, &str)> {
    terms.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect()
}

impl Target {
    fn name(&self) -> &str {
        self.name.strip_prefix("task:").unwrap_or(&self.name)
    }

    fn labels(&self) -> Vec<(String, String)> {
        self.labels.iter().map(|(label, value)| ("label".into(), format!("{label}={value}"))).collect()
    }

    fn order(&self, client: &Client, verb: &str, mut terms: Vec<(String, String)>) -> Result<ApprovalResult> {
        terms.push(self.device.clone().map_or(("all".into(), "true".into()), |id| ("device".into(), id)));
        terms.extend(self.by.clone().map(|name| ("by".into(), name)).into_iter().chain(self.labels()));
        client::read(client.ask(Method::POST, &["tasks", self.name(), verb], &borrowed(&terms))?)
    }

    /// With its output.
    fn run_on(&self, client: &Client, device: &str) -> Result<Option<TaskRun>> {
        let runs: Vec<TaskRun> =
            client::read(client.ask(Method::GET, &["devices", device], &[])?["tasks"].take())?;
        Ok(runs.into_iter().find(|run| run.task == self.name()))
    }

    fn runs(&self, client: &Client) -> Result<Vec<TaskRun>> {
        match &self.device {
            Some(device) => Ok(Vec::from_iter(self.run_on(client, device)?)),
            None => client::read(
                client.ask_all(&["tasks", self.name()], &borrowed(&self.labels()), "runs")?.into(),
            ),
        }
    }

    /// Prints it, unless JSON is wanted, and returns it with its output.
    fn show(&self, client: &Client, run: TaskRun) -> Result<TaskRun> {
        let may_have_output =
            self.device.is_none() && matches!(run.outcome, Outcome::Succeeded | Outcome::Failed);
        let whole = if may_have_output { self.run_on(client, &run.device)? } else { None };
        let run = whole.filter(|whole| whole.request == run.request).unwrap_or(run);
        if !self.common.json {
            say!("{}: {}", run.device, describe(&run));
            run.output.iter().for_each(|output| say_text(output));
        }
        Ok(run)
    }
}

fn is_over(run: &TaskRun) -> bool {
    !run.outcome.is_pending() && run.outcome != Outcome::Started
}

/// Where it stands, in a few words.
pub fn describe(run: &TaskRun) -> String {
    let (now, link) = (jiff::Timestamp::now().as_second(), run.link);
    let state = match (run.outcome, &run.reason) {
        (Outcome::Approved, _) if run.delay_seconds > 0 => {
            format!("pending: its turn comes in {}", span(run.delay_seconds))
        }
        (Outcome::Approved, Some(reason)) if link == Link::Online => format!("pending: {reason}"),
        (Outcome::Approved, _) if link == Link::Online => "pending: the device has not taken it yet".into(),
        (Outcome::Approved, _) => format!("pending: the device is {link}, and runs it when it is back"),
        (Outcome::Started, _) if link != Link::Online => format!("started, and the device is {link} since"),
        (outcome, Some(reason)) => format!("{}: {reason}", outcome.as_str()),
        (outcome, None) => outcome.as_str().into(),
    };
    if run.outcome.is_pending() {
        format!("{state} (it expires in {})", span(run.expires.saturating_sub(now)))
    } else {
        state
    }
}

fn conclude(target: &Target, runs: &[TaskRun], skipped: &[Skipped]) -> ExitCode {
    let count = |is_counted: fn(&TaskRun) -> bool| runs.iter().filter(|run| is_counted(run)).count();
    let (succeeded, open) = (count(|run| run.outcome == Outcome::Succeeded), count(|run| !is_over(run)));
    let failed = runs.len() - succeeded - open;
    if target.common.json {
        say_json(&json!({"runs": runs, "skipped": skipped}));
    } else if runs.len() + skipped.len() != 1 {
        let devices = counted(runs.len() + skipped.len(), "device");
        say!(
            "{devices}: {succeeded} succeeded, {failed} did not, {open} to come, {} passed over",
            skipped.len()
        );
    }
    if runs.iter().any(|run| run.outcome.is_pending()) {
        remark!("The request stands. `trimtab task withdraw` takes it back.");
    }
    ExitCode::from(if failed > 0 {
        1
    } else if open > 0 {
        PENDING
    } else {
        0
    })
}

/// Returns the runs of `request` as they were last seen, each shown once.
fn follow(client: &Client, target: &Target, request: &str, wait: Option<Duration>) -> Result<Vec<TaskRun>> {
    let (began, mut moved, mut over, mut open) =
        (Instant::now(), Instant::now(), BTreeMap::new(), BTreeMap::new());
    let mut told = BTreeSet::new();
    loop {
        let (asked, mut is_moving) = (Instant::now(), false);
        for run in target.runs(client)?.into_iter().filter(|run| run.request == request) {
            if !is_over(&run) {
                is_moving |=
                    run.link == Link::Online && (run.outcome == Outcome::Started || run.delay_seconds > 0);
                if run.outcome == Outcome::Started
                    && began.elapsed() > PROGRESS
                    && told.insert(run.device.clone())
                {
                    remark!("{}: started, and waiting for its end", run.device);
                }
                open.insert(run.device.clone(), run);
            } else if !over.contains_key(&run.device) {
                open.remove(&run.device);
                over.insert(run.device.clone(), target.show(client, run)?);
            }
        }
        moved = if is_moving { Instant::now() } else { moved };
        if open.is_empty() || wait.map_or(moved.elapsed() > STANDSTILL, |wait| began.elapsed() >= wait) {
            let open = open.into_values().map(|run| target.show(client, run));
            return over.into_values().map(Ok).chain(open).collect();
        }
        let pause = (began.elapsed() / 10).clamp(Duration::from_millis(50), Duration::from_secs(1));
        std::thread::sleep(pause.max(asked.elapsed()));
    }
}

/// Devices with the same reason share a line.
fn tell_skipped(skipped: &[Skipped]) {
    let mut by_reason = BTreeMap::<_, (&str, usize)>::new();
    for Skipped { device, reason } in skipped {
        by_reason.entry(reason.replace(device, "")).or_insert((reason, 0)).1 += 1;
    }
    for (reason, count) in by_reason.into_values() {
        remark!(
            "passed over: {reason}{}",
            if count > 1 { format!(" (and {} more)", count - 1) } else { String::new() }
        );
    }
}

fn list(common: &ServerOptions) -> Result<()> {
    let answer = common.server.connect()?.ask(Method::GET, &["tasks"], &[])?;
    if common.json {
        say_json(&answer);
        return Ok(());
    }
    let TaskListing { tasks } = client::read(answer)?;
    if tasks.is_empty() {
        say!("No device offers a task. Give a role [task.NAME], and push.");
    }
    for TaskSummary { task, count, .. } in tasks {
        say!("{}  {}, on {}", task.name, task.does, counted(count, "device"));
        task.parameters.iter().for_each(|(name, choices)| say!("  --param {name}={}", choices.join("|")));
    }
    Ok(())
}

pub fn run(command: &Command) -> Result<ExitCode> {
    match command {
        Command::List(common) => list(common).map(|()| ExitCode::SUCCESS),
        Command::Run { target, parameters, rate, expires, wait, no_wait } => {
            let mut named = BTreeSet::new();
            anyhow::ensure!(
                parameters.iter().all(|(name, _)| named.insert(name)),
                "a --param is given twice: keep one"
            );
            let client = target.common.server.connect()?;
            let terms = [("rate".into(), rate.clone()), ("expires".into(), expires.to_string())];
            let result = target.order(&client, "run", [&terms[..], parameters].concat())?;
            tell_skipped(&result.skipped);
            match (no_wait, target.common.json) {
                (true, true) => say_json(&json!(result)),
                (true, false) => say!(
                    "Asked {}. `trimtab task show` tells what comes of it.",
                    counted(result.count, "device")
                ),
                (false, _) => {
                    let runs = match follow(
                        &client,
                        target,
                        &result.request.unwrap_or_default(),
                        wait.map(Span::get),
                    ) {
                        Ok(runs) => runs,
                        Err(error) => {
                            remark!(
                                "trimtab: {error:#}. The request stands, so do not repeat it: `trimtab task show` tells what comes of it."
                            );
                            return Ok(PENDING.into());
                        }
                    };
                    anyhow::ensure!(
                        runs.len() == result.count,
                        "a newer request has taken its place: see the device's timeline"
                    );
                    return Ok(conclude(target, &runs, &result.skipped));
                }
            }
            Ok(ExitCode::SUCCESS)
        }
        Command::Show(target) => {
            let client = target.common.server.connect()?;
            let runs = target
                .runs(&client)?
                .into_iter()
                .map(|run| target.show(&client, run))
                .collect::<Result<Vec<_>>>()?;
            anyhow::ensure!(!runs.is_empty(), "the task {} has not been asked for there", target.name());
            Ok(conclude(target, &runs, &[]))
        }
        Command::Withdraw(target) => {
            let result = target.order(&target.common.server.connect()?, "withdraw", Vec::new())?;
            match target.common.json {
                true => say_json(&json!(result)),
                false => say!(
                    "Withdrawn for {}. One that is taking it at this very moment still runs it, as `trimtab task show` will tell.",
                    counted(result.count, "device")
                ),
            }
            Ok(ExitCode::SUCCESS)
        }
    }
}
