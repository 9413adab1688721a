//! `trimtab release`: one signed commit on the devices' branch, with another branch's tree.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use trimtab_fleet::{
    settings,
    text::short_commit,
    trust::{Anchor, BRANCH_TRAILER, FLEET_TRAILER, Floor, Step, endorse, fleet_id},
    wave,
};
use trimtab_git::{check_branch, objects::Part};

use crate::{
    git::output,
    keys::SigningKey,
    plan,
    published::Published,
    repo::{Repo, or_pass_over},
};

#[derive(Args)]
pub struct Options {
    /// What to release
    #[arg(long, default_value = "main", value_name = "REV")]
    from: String,
    /// The branch that devices follow
    #[arg(long, default_value = "release", value_name = "BRANCH", value_parser = |name: &str| check_branch(name).map(|()| name.to_owned()))]
    to: String,
    /// The SSH key to sign with [default: Git's user.signingKey]
    #[arg(long)]
    key: Option<PathBuf>,
    /// Send it to every device at once
    #[arg(long)]
    skip_waves: bool,
}

pub fn run(repo: &Repo, options: &Options) -> Result<()> {
    let (git, branch) = (&repo.git, options.to.as_str());
    let reference = format!("refs/heads/{branch}");
    ensure!(
        git.branch()?.as_ref() != Some(&reference),
        "{branch} is checked out: switch to another branch first"
    );
    let (source, tree) = repo.committed(&git.resolve(&options.from)?, Part::FLEET)?;
    let (fleet, epoch) = (fleet_id(&tree)?, settings::epoch(&tree)?);
    Published::find(repo)?.chain_of(&tree)?;
    let local = git.find(&reference)?;
    let parent = newest(repo, branch, local.clone())?;
    // Whoever can push could put any tree on the branch. Only a signed one shows what devices have.
    let history = parent
        .as_ref()
        .map(|parent| git.run(["rev-list", "--first-parent", parent]))
        .transpose()?
        .unwrap_or_default();
    let last = history.lines().find_map(|commit| or_pass_over(commit, floor_at(repo, commit, branch)));
    let released = last.as_ref().map(|last| repo.committed(&last.commit, Part::TRUST)).transpose()?;
    if released
        .as_ref()
        .is_some_and(|(commit, _)| commit.tree == source.tree && Some(&commit.id) == parent.as_ref())
    {
        say!("{branch} has this tree already.");
        return Ok(());
    }

    plan::print(&plan::between(
        repo,
        last.as_ref().map(|last| last.commit.as_str()),
        || Ok(tree.clone()),
        None,
    )?);

    let message = format!(
        "Release {}: {}\n\n{FLEET_TRAILER}: {fleet}\n{BRANCH_TRAILER}: {branch}\nTrimtab-Source: {}\n{}",
        short_commit(&source.id),
        source.subject(),
        source.id,
        if options.skip_waves { format!("{}: skip\n", wave::TRAILER) } else { String::new() }
    );
    let key = options
        .key
        .as_deref()
        .map(SigningKey::load)
        .transpose()?
        .map(|key| format!("={}", key.path.display()));
    let mut command = git.command([
        "-c",
        "gpg.format=ssh",
        "commit-tree",
        &format!("--gpg-sign{}", key.unwrap_or_default()),
        &source.tree,
    ]);
    let made = output(command.args(parent.iter().flat_map(|parent| ["-p", parent])), message.as_bytes());
    let made = String::from_utf8(
        made.context("cannot sign the release (give --key, or set Git's user.signingKey)")?,
    )?;

    let (commit, _) = repo.committed(made.trim(), Part::TRUST)?;
    let anchor = Anchor { fleet: fleet_id(&repo.work_tree()?)?, branch: branch.into(), min_policy: 0 };
    let judged = endorse(&anchor, last.as_ref(), &commit, &tree)
        .and_then(|endorsement| endorsement.step(last.as_ref(), epoch));
    let (Step::Ahead(floor) | Step::Level(floor)) =
        judged.context("devices would refuse this release, so it was not made")?;
    if let Some(last) = last.filter(|last| (last.policy, last.epoch) != (floor.policy, floor.epoch)) {
        say!(
            "Trust moves from policy {}, epoch {} to policy {}, epoch {}.",
            last.policy,
            last.epoch,
            floor.policy,
            floor.epoch
        );
    }
    git.run(["update-ref", &reference, &commit.id, local.as_deref().unwrap_or_default()])?;
    say!("Signed {} on {branch}. To send it out: git push origin {branch}", short_commit(&commit.id));
    Ok(())
}

/// The branch's tip here or on `origin`, whichever is further on.
fn newest(repo: &Repo, branch: &str, local: Option<String>) -> Result<Option<String>> {
    match (local, repo.git.find(&format!("refs/remotes/origin/{branch}"))?) {
        (Some(local), Some(remote)) if repo.git.is_ancestor(&local, &remote)? => Ok(Some(remote)),
        (Some(local), Some(remote)) if !repo.git.is_ancestor(&remote, &local)? => {
            bail!(
                "{branch} and origin/{branch} have diverged: keep one with `git branch --force {branch} origin/{branch}`, or force-push yours"
            )
        }
        (local, remote) => Ok(local.or(remote)),
    }
}

/// Where a device stands that has accepted `commit`.
fn floor_at(repo: &Repo, commit: &str, branch: &str) -> Result<Floor> {
    let endorsement = repo.endorse(commit, Some(branch), 0)?;
    let (Step::Ahead(floor) | Step::Level(floor)) =
        endorsement.step(None, settings::epoch(&repo.committed(commit, Part::FLEET)?.1)?)?;
    Ok(floor)
}
