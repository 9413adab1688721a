//! `trimtab plan`

use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use trimtab_fleet::text::counted;
use trimtab_git::objects::Part;

use crate::{
    changes::{self, Group},
    check::read_bounded,
    repo::Repo,
    say_json,
};

const CHANGES_FOUND: u8 = 3;
const NAMES_SHOWN: usize = 8;

#[derive(Args)]
pub struct Options {
    /// What to compare with [default: the branch's upstream, or else HEAD]
    #[arg(long, value_name = "REV")]
    from: Option<String>,
    /// Only this device
    #[arg(long, value_name = "ID")]
    device: Option<String>,
    #[arg(long)]
    json: bool,
}

pub fn run(repo: &Repo, options: &Options) -> Result<ExitCode> {
    let from = match &options.from {
        Some(revision) => repo.git.resolve(revision)?,
        None => repo.git.find("@{upstream}").map_or_else(|| repo.git.resolve("HEAD"), Ok)?,
    };
    let after = read_bounded(repo.work_tree()?)??;
    let before = read_bounded(repo.committed(&from, Part::FLEET)?.1).ok().and_then(Result::ok);
    if before.is_none() {
        remark!("warning: the commit to compare with is invalid, so everything shows as new");
    }
    if let Some(id) =
        options.device.as_ref().filter(|id| before.as_ref().is_none_or(|before| before.device(id).is_err()))
    {
        after.device(id)?;
    }
    let groups = changes::between(before.as_ref(), &after, options.device.as_deref())?;
    if options.json {
        say_json(&serde_json::json!({"from": from, "groups": groups}));
    } else {
        print(&groups);
    }
    Ok(if groups.is_empty() { ExitCode::SUCCESS } else { CHANGES_FOUND.into() })
}

pub fn print(groups: &[Group]) {
    if groups.is_empty() {
        say!("No device changes.");
    }
    for Group { devices, changes } in groups {
        let more = if devices.len() > NAMES_SHOWN { ", …" } else { "" };
        match devices.len() {
            0 => say!("The fleet:"),
            count => {
                say!("{}: {}{more}", counted(count, "device"), devices[..count.min(NAMES_SHOWN)].join(", "))
            }
        }
        for change in changes {
            say!("  {} {}", change.action, change.resource);
            change.diff.iter().for_each(|line| say!("    {line}"));
        }
        say!("");
    }
}
