//! `trimtab endorse`: one more signature for the commit that is checked out.

use std::{
    io::{self, IsTerminal},
    path::PathBuf,
};

use anyhow::{Context, Result, ensure};
use clap::Args;
use trimtab_fleet::{
    Fleet, Tree, settings,
    text::{counted, short_commit},
    trust::{
        Anchor, BRANCH_TRAILER, Chain, Commit, ENDORSEMENT_NAMESPACE, Floor, Tally, endorsement_message,
        endorsement_statement, fleet_id, judge_tip,
    },
};
use trimtab_git::objects::Part;

use crate::{
    beyond_plan, check,
    fully_signed::{self, rank},
    git::output,
    keys::SigningKey,
    pin_line, pin_signatures, plan,
    published::Published,
    repo::Repo,
    terminal::{DOUBTFUL, STRONG, say_in},
};

#[derive(Args)]
pub struct Options {
    /// Your private key, or the .pub file of one that ssh-agent holds
    #[arg(long)]
    key: PathBuf,
    /// Do not ask after the plan. Without a terminal, nothing is asked
    #[arg(long)]
    yes: bool,
}

/// What is left to do for a commit that lacks `missing` signatures.
pub fn next_step(missing: usize) -> String {
    format!(
        "Devices take it once {} checked it out, run `trimtab endorse --key KEY`, and pushed.",
        if missing == 1 { "another signer has".into() } else { format!("{missing} more signers have each") }
    )
}

pub fn run(repo: &Repo, options: &Options) -> Result<()> {
    let (head, tree) = repo.committed(&repo.git.resolve("HEAD")?, Part::FLEET)?;
    let (fleet, chain) = (fleet_id(&tree)?, Published::find(repo)?.chain_of(&tree)?);
    let (policy, name, objects) = (chain.last().0, short_commit(&head.id), repo.git.objects()?);
    let key = SigningKey::load(&options.key)?;
    ensure!(
        policy.signers.contains(&key.public),
        "{} is not a signer's key in commit {name}: `trimtab trust show` lists them",
        key.path.display()
    );
    let branch = head.trailer(BRANCH_TRAILER);
    ensure!(
        branch.is_some() || !policy.releases_only,
        "commit {name} is no release, and the policy has `releases_only`: run `trimtab release`, and have the branch that it signs endorsed"
    );
    let count =
        |commit: &Commit| Tally::count(fleet, policy, policy.signatures, commit, |id| objects.parent(id));
    let tally = count(&head)?;
    if tally.missing() == 0 {
        let asked = counted(policy.signatures as usize, "signature");
        say!("Nothing to endorse: commit {name} has the {asked} that policy {} asks for.", policy.number);
        return Ok(());
    }
    ensure!(
        !tally.signers.contains(&key.public),
        "{} has signed commit {name} already, and a key counts once: another signer must run `trimtab endorse --key KEY`",
        key.path.display()
    );

    review(repo, &head, &tree, &chain)?;
    tally.signers.iter().for_each(|signer| say!("Signed so far by {}.", signer.fingerprint()));
    if !repo.git.run(["status", "--porcelain"])?.is_empty() {
        remark!("warning: the work tree has changes that are not committed, and those are not endorsed");
    }
    ensure!(options.yes || is_confirmed(name)?, "nothing is endorsed");

    let signature = key.sign(ENDORSEMENT_NAMESPACE, &endorsement_statement(fleet, &head.tree, &head.id))?;
    let made = commit_on(repo, &head, &key, &endorsement_message(&head, &tally.subject, &signature))?;
    let anchor = Anchor { fleet, branch: branch.unwrap_or_default().into(), min_policy: 0 };
    judge_tip(&anchor, None, &made, &tree).context("devices would refuse it, so nothing is endorsed")?;
    let missing = count(&made)?.missing();
    ensure!(
        missing < tally.missing(),
        "the signature would not count: check that {} belongs to the .pub file beside it, or make a new commit and endorse that",
        key.path.display()
    );
    repo.git.run(["update-ref", "-m", "trimtab endorse", "HEAD", &made.id, &head.id])?;

    let push = match (repo.git.branch()?, repo.git.upstream()?) {
        (_, Some(_)) => "git push".into(),
        (Some(own), None) => format!("git push origin {}", own.trim_start_matches("refs/heads/")),
        (None, None) => format!("git push origin HEAD:{}", branch.unwrap_or("main")),
    };
    say!("Endorsed {name} in commit {}.", short_commit(&made.id));
    match missing {
        0 => say!("It is fully signed. To send it out: {push}"),
        _ => say!("Now run `{push}`. {}", next_step(missing)),
    }
    Ok(())
}

/// Shows all that devices would do differently with `head`. Fails if they would refuse it however many sign, or if it has an error.
fn review(repo: &Repo, head: &Commit, tree: &Tree, chain: &Chain) -> Result<()> {
    let (name, own) = (short_commit(&head.id), (chain.last().0.number, settings::epoch(tree)?));
    let bases = bases(repo, head, chain, own)?;
    let show = |base: Option<&Floor>| {
        let plan = plan::between(repo, base.map(|base| base.commit.as_str()), || Ok(tree.clone()), None)?;
        plan::print(&plan);
        beyond_plan::print(repo, &plan, base, &head.id, tree)
    };
    if bases.is_empty() {
        say_in(&[(STRONG, "No earlier commit here is fully signed, so this is all that devices get:")]);
        show(None)?;
    }
    for base in &bases {
        let from = short_commit(&base.commit);
        ensure!(
            own >= rank(base),
            "commit {name} has an older policy or `epoch` than {from}, so devices would refuse it: restore that in a new commit"
        );
        say_in(&[(STRONG, &format!("From {from}, the last fully signed commit, to {name}:"))]);
        show(Some(base))?;
        if own != rank(base) {
            let note = format!(
                "Trust moves from policy {}, epoch {} to policy {}, epoch {}.",
                base.policy, base.epoch, own.0, own.1
            );
            say_in(&[(DOUBTFUL, &note)]);
        }
        if !repo.git.is_ancestor(&base.commit, &head.id)? {
            let note = format!(
                "That lets this commit replace history: it does not descend from {from}. Make sure that devices have {from}, and nothing newer."
            );
            say_in(&[(DOUBTFUL, &note)]);
        }
    }
    if head.skips_waves() {
        say_in(&[(DOUBTFUL, "It skips the waves, and goes to every device at once.")]);
    }
    let fleet = Fleet::read(tree.clone())?;
    let mut findings = check::errors(repo, tree, &fleet)?;
    let bases: Vec<_> = bases.iter().map(|base| base.commit.as_str()).collect();
    pin_line::check(repo, head, &fleet, &bases, &mut findings)?;
    pin_signatures::check(repo, tree, &fleet, &mut findings)?;
    findings.show(tree).context("nothing is endorsed until a new commit mends this")
}

/// The commits that devices may have now: below `head`, or on a remote branch that it would replace.
fn bases(repo: &Repo, head: &Commit, chain: &Chain, own: (u32, u64)) -> Result<Vec<Floor>> {
    let (git, branch) = (&repo.git, head.trailer(BRANCH_TRAILER));
    let mut bases = fully_signed::last(repo, &head.id, chain, branch)?;
    let upstream = git.upstream()?;
    let followed = git.find(&format!("refs/remotes/origin/{}", branch.unwrap_or("main")))?;
    for tip in upstream.iter().chain(&followed) {
        if git.is_ancestor(tip, &head.id)? {
            continue;
        }
        for base in fully_signed::last(repo, tip, chain, branch)? {
            if bases.contains(&base) || git.is_ancestor(&base.commit, &head.id)? {
                continue;
            }
            ensure!(
                own > rank(&base) || Some(tip) != upstream.as_ref(),
                "the upstream branch has the fully signed commit {}, and devices refuse what does not descend from that: run `git pull` first",
                short_commit(&base.commit)
            );
            bases.extend((own > rank(&base)).then_some(base));
        }
    }
    Ok(bases)
}

fn is_confirmed(commit: &str) -> Result<bool> {
    if !io::stdin().is_terminal() {
        return Ok(true);
    }
    remark!("Endorse commit {commit}? [y/N]");
    let mut answer = String::new();
    io::stdin().read_line(&mut answer).context("cannot read the answer (give --yes)")?;
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}

/// A signed commit with the files of `parent`. No branch moves.
fn commit_on(repo: &Repo, parent: &Commit, key: &SigningKey, message: &str) -> Result<Commit> {
    let sign = format!("--gpg-sign={}", key.path.display());
    let mut command =
        repo.git.committing(["-c", "gpg.format=ssh", "commit-tree", &sign, "-p", &parent.id, &parent.tree]);
    let id = output(&mut command, message.as_bytes())
        .context("cannot make a signed commit (it needs Git 2.34 or newer, and the private key)")?;
    Ok(repo.git.objects()?.commit(String::from_utf8(id)?.trim())?)
}
