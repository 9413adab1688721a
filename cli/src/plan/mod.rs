//! `trimtab plan`

mod action;
mod changes;
mod consequences;
mod cost;
mod groups;
mod hidden;
mod markdown;
mod text;
mod unshown;

use std::{collections::BTreeSet, process::ExitCode, sync::Arc};

use anyhow::Result;
use clap::Args;
use trimtab_fleet::{Fleet, Tree};

use self::changes::{Caveat, History};
pub use self::{groups::Plan, text::print, unshown::files as unshown_files};
use crate::{agent_need, findings::Findings, parallel::bounded, repo::Repo, terminal::say_json};

const CHANGES_FOUND: u8 = 3;
/// How many commits to go through for one that is valid, and how many different pins to read.
const LOOK_BACK: usize = 20;

#[derive(Args)]
pub struct Options {
    /// What to compare with [default: the branch's upstream, or else HEAD]
    #[arg(long, value_name = "REV")]
    from: Option<String>,
    /// Only this device
    #[arg(long, value_name = "ID")]
    device: Option<String>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// Print a comment for a pull request
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
}

pub fn run(repo: &Repo, options: &Options) -> Result<ExitCode> {
    let from = match &options.from {
        Some(revision) => repo.git.resolve(revision)?,
        None => repo.git.upstream()?.map_or_else(|| repo.git.resolve("HEAD"), Ok)?,
    };
    let plan = between(repo, Some(&from), || repo.work_tree(), options.device.as_deref())?;
    if options.json {
        say_json(
            &serde_json::json!({"from": from, "groups": plan.groups, "totals": plan.totals(), "warnings": plan.warnings(), "data": plan.costs.json(), "needs_agent": plan.needs_agent.as_ref().map(agent_need::json)}),
        );
    } else if options.markdown {
        markdown::of(&plan, &from).iter().for_each(|line| say!("{line}"));
    } else {
        print(&plan);
    }
    Ok(if plan.groups.is_empty() { ExitCode::SUCCESS } else { CHANGES_FOUND.into() })
}

/// Shows what is wrong with `after`, and fails, unless that is valid.
pub fn between(
    repo: &Repo,
    from: Option<&str>,
    after: impl FnOnce() -> Result<Tree>,
    only: Option<&str>,
) -> Result<Plan> {
    let history = from
        .map(|from| repo.git.run(["rev-list", "--first-parent", &format!("--max-count={LOOK_BACK}"), from]));
    let history = history.transpose()?.unwrap_or_default();
    let mut commits = history.lines();
    let mut next_valid = || commits.find_map(|commit| repo.fleet_at(commit).transpose()).transpose();
    let (before, after) = std::thread::scope(|scope| {
        let before = scope.spawn(&mut next_valid);
        let after = after().map(Arc::new).map(|tree| (tree.clone(), Fleet::read(tree)));
        (before.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), after)
    });
    let (tree, after) = match after? {
        (tree, Ok(after)) => (tree, after),
        (tree, Err(problems)) => return Findings::from(problems).show(&tree).map(|()| Plan::default()),
    };
    let before = before?;
    if let Some(id) = only.filter(|id| before.as_ref().is_none_or(|before| before.find(id).is_none())) {
        after.device(id)?;
    }
    let mut past = History { line: before.into_iter().collect(), ..History::default() };
    let pin_of = |fleet: &Fleet, id: &str| Some(fleet.find(id)?.pin.as_ref()?.as_str().to_owned());
    let moved = after.devices().map(|device| {
        [past.line.first().and_then(|fleet| pin_of(fleet, &device.id)), pin_of(&after, &device.id)]
    });
    let pins: BTreeSet<_> = moved.filter(|[old, new]| old != new).flatten().flatten().collect();
    for pin in pins.into_iter().take(LOOK_BACK) {
        if let Some(commit) = repo.git.find(&pin)? {
            past.pins.extend(repo.fleet_at(&commit)?.map(|fleet| (pin, fleet)));
        }
    }
    loop {
        let (mut plan, findings) = match bounded(|| Plan::of(&past, &after, only)) {
            // The commit that a runaway template is in must not keep its fix from being planned.
            Err(_) if past.line.pop().is_some() => {
                bounded(|| Plan::of(&History::default(), &after, only).1)?;
                past.line.extend(next_valid()?);
                continue;
            }
            compared => compared?,
        };
        findings.show(&tree)?;
        match plan.caveats.contains_key(&Caveat::NoValidCommit).then(&mut next_valid).transpose()?.flatten() {
            Some(fleet) => past.line.push(fleet),
            None => {
                plan.caveats.retain(|caveat, _| from.is_some() || *caveat != Caveat::NoValidCommit);
                return Ok(plan);
            }
        }
    }
}
