//! `trimtab release`: one signed commit on the devices' branch, with another branch's tree.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use trimtab_fleet::{
    settings,
    text::short_commit,
    trust::{Anchor, BRANCH_TRAILER, Chain, FLEET_TRAILER, Floor, Step, Tally, fleet_id, judge_tip},
    wave,
};
use trimtab_git::{check_branch, objects::Part};

use crate::{
    beyond_plan, endorse, fully_signed,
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
    let chain = Published::find(repo)?.chain_of(&tree)?;
    let local = git.find(&reference)?;
    let parent = newest(repo, branch, local.clone())?;
    let last = parent.as_ref().map(|tip| last_release(repo, tip, &chain, branch)).transpose()?.flatten();
    let released = last.as_ref().map(|last| repo.committed(&last.commit, Part::TRUST)).transpose()?;
    if released
        .as_ref()
        .is_some_and(|(commit, _)| commit.tree == source.tree && Some(&commit.id) == parent.as_ref())
    {
        say!("{branch} has this tree already.");
        return Ok(());
    }
    let anchor = Anchor { fleet: fleet_id(&repo.work_tree()?)?, branch: branch.into(), min_policy: 0 };
    if let Some(tip) = &parent
        && let Some(missing) = awaited_signatures(repo, tip, &source.tree, &anchor, options.skip_waves)?
    {
        say!("{branch} has this tree already, in {}. {}", short_commit(tip), endorse::next_step(missing));
        return Ok(());
    }

    let from = last.as_ref().map(|last| last.commit.as_str());
    let plan = plan::between(repo, from, || Ok(tree.clone()), None)?;
    plan::print(&plan);
    if chain.last().0.signatures > 1 {
        beyond_plan::print(repo, &plan, last.as_ref(), &source.id, &tree)?;
    }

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
    let judged = judge_tip(&anchor, last.as_ref(), &commit, &tree)
        .and_then(|signed| signed.foresee(last.as_ref(), epoch));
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
    let name = short_commit(&commit.id);
    match chain.last().0.signatures as usize - 1 {
        0 => say!("Signed {name} on {branch}. To send it out: git push origin {branch}"),
        missing => say!(
            "Signed {name} on {branch}. Now run `git push origin {branch}`. {}",
            endorse::next_step(missing)
        ),
    }
    Ok(())
}

/// Whoever can push could put any tree on the branch. Only a fully signed one shows what devices have.
fn last_release(repo: &Repo, tip: &str, chain: &Chain, branch: &str) -> Result<Option<Floor>> {
    if chain.last().0.signatures > 1 {
        return Ok(fully_signed::last(repo, tip, chain, Some(branch))?.into_iter().next());
    }
    let history = repo.git.run(["rev-list", "--first-parent", tip])?;
    Ok(history
        .lines()
        .find_map(|commit| or_pass_over(commit, fully_signed::floor_at(repo, commit, Some(branch)))))
}

/// How many signatures `tip` lacks, if it is this very release and has some. Making it again would void those.
fn awaited_signatures(
    repo: &Repo,
    tip: &str,
    tree: &str,
    anchor: &Anchor,
    skips_waves: bool,
) -> Result<Option<usize>> {
    let Some((commit, trust)) = or_pass_over(tip, repo.committed(tip, Part::TRUST)) else { return Ok(None) };
    if commit.tree != tree
        || commit.skips_waves() != skips_waves
        || judge_tip(anchor, None, &commit, &trust).is_err()
    {
        return Ok(None);
    }
    let (chain, objects) = (Chain::read(&trust)?, repo.git.objects()?);
    let policy = chain.last().0;
    let tally = Tally::count(anchor.fleet, policy, policy.signatures, &commit, |id| objects.parent(id))?;
    Ok(Some(tally.missing()).filter(|missing| *missing > 0))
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
