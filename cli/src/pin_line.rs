//! Making sure that pins name commits which devices can take with the commit that is endorsed.
//!
//! A pin that names any other lies idle until a merge puts that commit on the first-parent line.
//! The merge need change no file, so its plan would be empty.

use anyhow::Result;
use trimtab_fleet::{
    Fleet,
    inventory::Pin,
    text::short_commit,
    trust::{BRANCH_TRAILER, Commit},
};

use crate::{
    findings::{Findings, Level},
    git::RELEASE_BRANCHES,
    repo::Repo,
};

/// `bases` are the commits that devices may have now.
pub fn check(
    repo: &Repo,
    head: &Commit,
    fleet: &Fleet,
    bases: &[&str],
    findings: &mut Findings,
) -> Result<()> {
    let pinned: Vec<_> = fleet.devices().filter_map(|device| Some((device, device.pin.as_ref()?))).collect();
    if pinned.is_empty() {
        return Ok(());
    }
    let line = |arguments: &[&str]| {
        repo.git.run(["--no-replace-objects", "rev-list", "--first-parent"].iter().chain(arguments))
    };
    let is_on = |line: &str, pin: &Pin| line.lines().any(|commit| pin.names(commit));
    let own = line(&[&head.id])?;
    // The branch that releases are made from has the pins of the release branch.
    let released = match head.trailer(BRANCH_TRAILER) {
        Some(_) => String::new(),
        None => line(&[&["--ignore-missing"][..], &RELEASE_BRANCHES, &["--not", &head.id]].concat())?,
    };
    for (device, _) in pinned.iter().filter(|(_, pin)| !is_on(&own, pin) && !is_on(&released, pin)) {
        let message = "its `pin` names no commit of `git log --first-parent`, so the device cannot take it: move the pin to one of those in a new commit, and have that endorsed (in a shallow clone, run `git fetch --unshallow`)";
        findings.note_for(&device.id, Level::Error, [device.at.problem(message)]);
    }
    for base in bases {
        let (Some(before), old) = (repo.fleet_at(base)?, line(&[base])?) else { continue };
        for (device, pin) in &pinned {
            let is_kept = before.find(&device.id).is_some_and(|was| was.pin == device.pin);
            if is_kept && !is_on(&old, pin) && is_on(&own, pin) {
                let message = format!(
                    "its `pin` had no effect in {0} and has now, which the plan does not show: read `git diff --text --no-ext-diff --no-textconv {0} {1}`",
                    short_commit(base),
                    pin.as_str()
                );
                findings.note_for(&device.id, Level::Warning, [device.at.problem(message)]);
            }
        }
    }
    Ok(())
}
