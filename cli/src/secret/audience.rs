//! Making sure that a signer chose who gets the secrets.
//!
//! Whoever can push could add a device with a recipient of their own, and wait for the next
//! `trimtab secret set`. So what was pulled must be signed. What is uncommitted is the operator's own.

use anyhow::{Context, Result, ensure};
use trimtab_fleet::{Digest, Fleet};
use trimtab_git::objects::Part;

use crate::{
    published::{Published, is_signed},
    repo::Repo,
};

pub fn check_signed(repo: &Repo, signed: Option<&str>) -> Result<()> {
    let head = repo.git.resolve("HEAD")?;
    if is_signed(repo, &head)? {
        return Ok(());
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
