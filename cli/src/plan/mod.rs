//! `trimtab plan`

mod changes;
mod groups;
mod markdown;
mod text;

use std::{process::ExitCode, sync::Arc};

use anyhow::Result;
use clap::Args;
use trimtab_fleet::{Fleet, Tree};
use trimtab_git::objects::Part;

use self::groups::Plan;
pub use self::text::print;
use crate::{findings::Findings, repo::Repo, survey::bounded, terminal::say_json};

const CHANGES_FOUND: u8 = 3;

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
        None => repo.git.find("@{upstream}").map_or_else(|| repo.git.resolve("HEAD"), Ok)?,
    };
    let plan =
        between(Some(repo.committed(&from, Part::FLEET)?.1), repo.work_tree()?, options.device.as_deref())?;
    if options.json {
        say_json(&serde_json::json!({"from": from, "groups": plan.groups, "totals": plan.totals()}));
    } else if options.markdown {
        markdown::of(&plan, &from).iter().for_each(|line| say!("{line}"));
    } else {
        print(&plan);
    }
    Ok(if plan.groups.is_empty() { ExitCode::SUCCESS } else { CHANGES_FOUND.into() })
}

/// Shows what is wrong with `after`, and fails, unless that is valid.
pub fn between(before: Option<Tree>, after: Tree, only: Option<&str>) -> Result<Plan> {
    let (tree, had_one) = (Arc::new(after), before.is_some());
    let (before, after) = std::thread::scope(|scope| {
        let before = scope.spawn(|| Fleet::read(before?).ok());
        let after = Fleet::read(tree.clone());
        (before.join().ok().flatten(), after)
    });
    let after = match after {
        Ok(after) => after,
        Err(problems) => return Findings::from(problems).show(&tree).map(|()| Plan::default()),
    };
    if let Some(id) = only.filter(|id| before.as_ref().is_none_or(|before| before.device(id).is_err())) {
        after.device(id)?;
    }
    let compare = |before: Option<&Fleet>| bounded(|| Plan::of(before, &after, only));
    // The commit that a runaway template is in must not keep its fix from being planned.
    let compared = before.as_ref().and_then(|before| compare(Some(before)).ok());
    if compared.is_none() && had_one {
        remark!(
            "warning: the commit to compare with cannot be rendered beside this tree, so everything shows as new"
        );
    }
    let (plan, findings) = compared.map_or_else(|| compare(None), Ok)?;
    findings.show(&tree).map(|()| plan)
}
