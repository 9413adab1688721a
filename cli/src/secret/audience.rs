//! Making sure that a signer chose who gets the secrets.
//!
//! Whoever can push could add a device with a recipient of their own, and wait for the next
//! `trimtab secret set`. So what was pulled must be signed. What is uncommitted is the operator's own.

use anyhow::{Context, Result, ensure};
use trimtab_fleet::{Digest, Fleet, text::short_commit, trust::Chain};
use trimtab_git::objects::Part;

use crate::{
    fully_signed,
    published::{Published, is_signed},
    repo::Repo,
};

pub fn check_signed(repo: &Repo, signed: Option<&str>) -> Result<()> {
    let head = repo.git.resolve("HEAD")?;
    if is_signed(repo, &head)? {
        return warn_unless_endorsed(repo, &head);
    }
    let chain = Published::find(repo)?.chain_of(&repo.committed(&head, Part::TRUST)?.1)?;
    let (policy, _) = chain.last();
    let signed = signed.context("no signer signed HEAD, so anyone may have added a recipient: review it and commit with -S, or pass --signed with the last release")?;
    let reference = repo.git.resolve(signed)?;
    repo.judge(&reference, None, policy.number)
        .with_context(|| format!("--signed {signed} is not trusted"))?;
    ensure!(
        audience(repo, &head)? == audience(repo, &reference)?,
        "who gets the secrets has changed since {signed}: review that with `trimtab release`, and try again"
    );
    Ok(())
}

/// No refusal, since a signer may well commit a change of recipients and then encrypt for them, before either is endorsed.
fn warn_unless_endorsed(repo: &Repo, head: &str) -> Result<()> {
    let chain = Chain::read(&repo.committed(head, Part::TRUST)?.1)?;
    if chain.last().0.signatures == 1 || chain.last().0.releases_only {
        return Ok(());
    }
    for base in fully_signed::last(repo, head, &chain, None)? {
        if audience(repo, &base.commit).ok() != audience(repo, head).ok() {
            remark!(
                "warning: who gets the secrets has changed since {0}, the last fully signed commit: unless that change is yours, read `trimtab plan --from {0}` before you push",
                short_commit(&base.commit)
            );
        }
    }
    Ok(())
}

/// Covers all that decides who can read what is encrypted next.
fn audience(repo: &Repo, commit: &str) -> Result<Digest> {
    let fleet = Fleet::read(repo.committed(commit, Part::FLEET)?.1)?;
    let devices = fleet
        .devices()
        .filter_map(|device| Some((device.recipient.as_ref()?.as_str(), &device.labels, device.retired)));
    let operators = fleet.vault().operators.iter().map(|recipient| recipient.as_str());
    let scopes = fleet.vault().scopes.iter().map(|scope| (&scope.selector.0, scope.recipient.as_str()));
    Ok(Digest::of_value(&(
        devices.collect::<Vec<_>>(),
        operators.collect::<Vec<_>>(),
        scopes.collect::<Vec<_>>(),
    )))
}
