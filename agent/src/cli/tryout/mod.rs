//! `try`: an unsigned work tree on this device, for a time.

mod survey;
mod work_tree;

use std::{collections::BTreeMap, path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::Args;
use trimtab_fleet::{
    Desired, Fleet, Problems,
    duration::{Span, roughly},
    resource::ResourceId,
    settings::Mode,
    status::{Health, Status, Sync},
};

use self::survey::Survey;
use super::once;
use crate::{
    config::Config,
    daemon::socket,
    host::{clock::time_of_day, random, uptime},
    identity::Identity,
    pull::Pulled,
    state::{
        in_force::InForce,
        pauses::Pause,
        tryout::{COMMIT, Request, Stage, VERSION},
    },
};

const LONGEST: Duration = Duration::from_secs(7 * 86_400);
const TRACES_SHOWN: usize = 20;

/// What `trimtab try` passes on.
#[derive(Args)]
pub struct TryOptions {
    /// Go back to the commit now
    #[arg(long, conflicts_with_all = ["check", "device", "skip", "secret"])]
    pub undo: bool,
    /// Test it and undo it: it must converge, pass its probes, need no second pass and leave no trace
    #[arg(long)]
    pub check: bool,
    /// Go back to the commit after this long
    #[arg(long = "for", default_value = "1h", value_name = "DURATION")]
    pub length: Span,
    /// Take the labels and vars of this device of the inventory [default: this one]
    #[arg(long, value_name = "ID")]
    pub device: Option<String>,
    /// Leave out a resource that this machine cannot have. May be repeated
    #[arg(long, value_name = "KIND:NAME")]
    pub skip: Vec<ResourceId>,
    /// A made-up value for a secret that this machine cannot read. May be repeated
    #[arg(long, value_name = "NAME=VALUE")]
    pub secret: Vec<String>,
}

#[derive(Args)]
pub struct Try {
    /// The folder that has fleet.toml
    #[arg(required_unless_present = "undo", conflicts_with = "undo")]
    dir: Option<PathBuf>,
    #[command(flatten)]
    options: TryOptions,
}

/// The last status, sentences about it, and whether all went well.
pub struct Verdict {
    pub status: Status,
    pub lines: Vec<String>,
    pub is_good: bool,
}

fn is_of_try(warning: &str) -> bool {
    warning.contains("unsigned work tree")
}

fn is_well(status: &Status) -> bool {
    status.sync == Sync::Synced && status.health == Health::Healthy
}

impl Try {
    pub fn run(&self, config: &Config) -> Result<Verdict> {
        let Some(dir) = &self.dir else { return undo(config) };
        let TryOptions { check, length, .. } = self.options;
        ensure!(length.get() <= LONGEST, "--for is longer than 7 days: push a commit for what should last");
        let identity = Identity::load_or_pretend(&config.state_dir)?.age;
        ensure!(
            Pulled::load(&config.state_dir, &identity).settings().mode == Mode::Enforce,
            "this device only reports, so nothing would put it back afterwards: give it mode = \"enforce\" first"
        );
        let fleet = Fleet::read(work_tree::read(dir)?).map_err(refusal)?;
        let pair =
            |given: &String| given.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned()));
        let secrets: BTreeMap<_, _> = self
            .options
            .secret
            .iter()
            .map(pair)
            .collect::<Option<_>>()
            .context("--secret has no `=`: write NAME=VALUE")?;
        let device = self.options.device.as_ref().unwrap_or(&config.device);
        ensure!(
            self.options.device.is_some() || fleet.find(device).is_some(),
            "this machine is no device of that inventory: name the one that it should be like, with --device ID"
        );
        let desired = fleet.render_with_secrets(device, &identity, &secrets).map_err(refusal)?;
        ensure!(
            !desired.resources.is_empty(),
            "no role of that work tree gives {device} anything: check its labels"
        );
        let skipped = self.skipped(&desired)?;
        let state = InForce {
            commit: COMMIT.into(),
            excerpt: Arc::new(fleet.excerpt(&desired)),
            desired,
            bundled: false,
        };
        let timer = Pause::new(None, length.get(), String::new(), time_of_day(config.clock));
        let (id, stage) =
            (hex::encode(random::bytes::<4>()), if check { Stage::Packages } else { Stage::Whole });
        let request = Request { id, stage, timer, skipped, secrets, is_check: check };
        if check && Request::file(&config.state_dir).exists() {
            undo(config)?;
        }
        let before = check.then(|| Survey::of_packages(config, &state.desired)).transpose()?;
        change(config, |_| request.save_tree(&config.state_dir, &state).map(|()| Some(request.clone())))?;
        let status = Status { device: device.clone(), ..settle(config, &request)? };
        if let Some(before) = before {
            return test(config, &request, &state.desired, status, &before);
        }
        let end = match socket::ask(&config.state_dir) {
            Some(_) => {
                format!("It goes back in {}, or with `trimtab-agent try --undo`.", roughly(length.get()))
            }
            None => format!(
                "No agent is running, so go back with `trimtab-agent try --undo`. An agent that starts after {} does it too.",
                roughly(length.get())
            ),
        };
        Ok(Verdict {
            is_good: is_well(&status),
            status,
            lines: vec![format!("The device follows the work tree. {end}")],
        })
    }

    /// With the members of each, which are declared in the same place.
    fn skipped(&self, desired: &Desired) -> Result<Vec<String>> {
        let mut all = Vec::new();
        for id in &self.options.skip {
            let named = desired.resources.iter().find(|resource| resource.id == *id);
            let named = named.with_context(|| {
                format!(
                    "--skip names {id}, which this device does not have: `trimtab render` lists its resources"
                )
            })?;
            all.extend(desired.members_of(named).chain([id]).map(ToString::to_string));
        }
        Ok(all)
    }
}

fn refusal(problems: Problems) -> anyhow::Error {
    anyhow!("{}", problems.summary())
}

fn change(
    config: &Config,
    change: impl FnOnce(Option<Request>) -> std::io::Result<Option<Request>>,
) -> Result<Option<Request>> {
    Request::change(&config.state_dir, time_of_day(config.clock), change).with_context(|| {
        format!("cannot write to {} (run as root, and check the disk)", config.state_dir.display())
    })
}

/// Moves the request on to `stage`, and waits for the device.
fn go_on(config: &Config, request: &Request, stage: Stage) -> Result<Status> {
    let moved = change(config, |stored| {
        Ok(stored.map(|stored| {
            if stored.id == request.id && stored.stage != Stage::Back {
                Request { stage, ..stored }
            } else {
                stored
            }
        }))
    })?;
    let moved = moved.filter(|moved| moved.id == request.id && moved.stage == stage);
    settle(
        config,
        &moved.context("the try has been ended meanwhile, or its time is up: give it longer, with --for")?,
    )
}

/// Has the running agent follow the request, or else does that itself.
fn settle(config: &Config, request: &Request) -> Result<Status> {
    let deadline = uptime() + request.timer.length().max(Duration::from_secs(1800));
    while uptime() < deadline {
        let is_open =
            Request::read(&config.state_dir, None)?.is_some_and(|stored| stored.label() == request.label());
        let Some(status) = socket::ask_to_look(&config.state_dir) else {
            return once::converge(config, deadline.saturating_sub(uptime()));
        };
        match (status.versions.get(VERSION), request.stage) {
            (_, Stage::Back) if !is_open && !status.warnings.iter().any(|own| is_of_try(own)) => {
                return Ok(status);
            }
            (_, Stage::Back) => {}
            (Some(label), _) if *label == request.label() => return Ok(status),
            _ => ensure!(
                is_open,
                "the try has ended before the device had settled: see `trimtab-agent history`, or give it longer, with --for"
            ),
        }
        std::thread::sleep(Duration::from_millis(250));
    }
    bail!(
        "the running agent has not settled: see `trimtab-agent status`, and restart it if it is older than this program"
    )
}

fn undo(config: &Config) -> Result<Verdict> {
    let Some(request) =
        change(config, |stored| Ok(stored.map(|stored| Request { stage: Stage::Back, ..stored })))?
    else {
        return Ok(Verdict {
            status: once::status(config)?,
            lines: vec!["Nothing is being tried.".into()],
            is_good: true,
        });
    };
    let mut status = settle(config, &request)?;
    let is_good = status.drift.iter().all(|drift| drift.repaired);
    status.warnings.retain(|warning| !is_of_try(warning));
    let line = if is_good {
        "The work tree is undone."
    } else {
        "Not all of the work tree could be undone. A running agent goes on trying."
    };
    Ok(Verdict { status, lines: vec![line.into()], is_good })
}

/// `status` is that of the stage `Packages`, and `first` what was installed before it.
fn test(
    config: &Config,
    request: &Request,
    desired: &Desired,
    mut status: Status,
    first: &Survey,
) -> Result<Verdict> {
    let mut steps = Vec::<(&str, Vec<String>)>::new();
    let failures = |status: &Status, axis: &str, is_good: bool| {
        Vec::from_iter((!is_good).then(|| status.reasons.get(axis).cloned().unwrap_or_default()))
    };
    let before = (status.sync == Sync::Synced).then(|| Survey::of(config, desired)).transpose()?;
    if before.is_some() {
        status = Status { device: status.device, ..go_on(config, request, Stage::Whole)? };
    }
    steps.push(("it converges", failures(&status, "sync", status.sync == Sync::Synced)));
    if let Some(before) = before.filter(|_| status.sync == Sync::Synced) {
        steps.push((
            "its services and probes are healthy",
            failures(&status, "health", status.health == Health::Healthy),
        ));
        let second = once::second_pass(config, request.timer.length())?;
        let actions = second.actions.iter().map(|action| format!("{} {}", action.verb, action.resource));
        let drift = second
            .drift
            .iter()
            .filter(|drift| !drift.repaired)
            .map(|drift| format!("{} has {}", drift.resource, drift.have));
        steps.push(("a second pass does nothing", actions.chain(drift).collect()));
        go_on(config, request, Stage::BackToPackages)?;
        let mut traces = Survey::of(config, desired)?.traces_since(&before, desired);
        let last = go_on(config, request, Stage::Back)?;
        traces.extend(
            last.drift
                .iter()
                .filter(|drift| !drift.repaired)
                .map(|drift| format!("{} has {}", drift.resource, drift.have)),
        );
        traces.extend(Survey::of_packages(config, desired)?.traces_since(first, desired));
        steps.push(("undoing it leaves no trace", traces));
    } else {
        undo(config)?;
    }
    status.warnings.retain(|warning| !is_of_try(warning));
    let describe = |(step, faults): &(&str, Vec<String>)| {
        let more = faults
            .len()
            .checked_sub(TRACES_SHOWN)
            .filter(|more| *more > 0)
            .map(|more| format!("and {more} more"));
        let details =
            faults.iter().take(TRACES_SHOWN).cloned().chain(more).map(|fault| format!("         {fault}"));
        [format!("{:8} {step}", if faults.is_empty() { "passes" } else { "FAILS" })]
            .into_iter()
            .chain(details)
            .collect::<Vec<_>>()
    };
    Ok(Verdict {
        status,
        lines: steps.iter().flat_map(describe).collect(),
        is_good: steps.iter().all(|(_, faults)| faults.is_empty()),
    })
}
