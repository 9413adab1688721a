//! `trimtab device label`

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use trimtab_fleet::{Fleet, matching::check_label_name};

use super::entries::{Entries, Field};
use crate::{repo::Repo, secret, unendorsed};

#[derive(Args)]
pub struct Options {
    #[arg(value_name = "ID")]
    device: String,
    #[arg(value_name = "LABEL=VALUE", value_parser = secret::condition, required_unless_present = "remove")]
    labels: Vec<(String, String)>,
    /// Take this label away. May be repeated
    #[arg(long, value_name = "LABEL", value_parser = |name: &str| check_label_name(name).map(|()| name.to_owned()))]
    remove: Vec<String>,
    /// If HEAD is unsigned, as after a merge on the forge: a signed commit with the same recipients of secrets
    #[arg(long, value_name = "REV")]
    signed: Option<String>,
}

/// Its roles, and the scopes whose secrets it gets.
fn belongings(fleet: &Fleet, id: &str) -> Result<BTreeSet<String>> {
    let device = fleet.device(id)?;
    let scopes =
        fleet.vault().scopes.iter().filter(|scope| scope.covers(device)).map(|scope| scope.folder.clone());
    Ok(fleet.origins(id)?.roles.into_iter().map(|(folder, _)| folder).chain(scopes).collect())
}

/// Writes nothing unless the device renders with its new labels, and can be given their secrets.
pub fn run(repo: &Repo, Options { device: id, labels, remove, signed }: &Options) -> Result<()> {
    let tree = repo.work_tree()?;
    let (old, mut entries, mut named) = (Fleet::read(tree.clone())?, Entries::default(), BTreeSet::new());
    let own = &old.device(id)?.labels;
    for name in labels.iter().map(|(name, _)| name).chain(remove) {
        ensure!(named.insert(name), "the label `{name}` is named twice: keep one");
    }
    labels.iter().for_each(|(name, value)| entries.set(id, Field::Label(name.clone(), value.clone())));
    if let Some((name, value)) =
        labels.iter().find(|(_, value)| value.split_once(',').is_some_and(|(_, rest)| rest.contains('=')))
    {
        bail!("`{name}={value}` looks like several labels: put spaces between them");
    }
    for name in remove {
        ensure!(own.contains_key(name), "{id} has no label `{name}`");
        entries.set(id, Field::NoLabel(name.clone()));
    }
    let (files, new) = entries.apply(tree, &old)?;
    let now = &new.device(id)?.labels;
    let is_set = labels.iter().all(|(name, value)| now.get(name) == Some(value));
    ensure!(
        is_set && remove.iter().all(|name| !now.contains_key(name)),
        "{} would not read back with those labels: edit it by hand",
        new.device(id)?.at.file
    );
    if now == own {
        say!("Nothing to change.");
        return Ok(());
    }
    let desired = new.render(id)?;
    let is_covered = |fleet: &Fleet, name: &str| {
        let mut scopes = fleet.vault().scopes.iter().filter(|scope| scope.values.contains_key(name));
        scopes.any(|scope| fleet.find(id).is_some_and(|device| scope.covers(device)))
    };
    for (resource, name) in
        desired.resources.iter().flat_map(|own| own.secrets.iter().map(move |name| (&own.id, name)))
    {
        let lack =
            format!("with those labels, no scope gives {id} the secret `{name}`, which {resource} uses");
        ensure!(
            is_covered(&new, name) || !is_covered(&old, name),
            "{lack}: check them, or first set it for such devices"
        );
        if !is_covered(&new, name) {
            remark!("warning: {lack}");
        }
    }
    let (before, after) = (belongings(&old, id)?, belongings(&new, id)?);
    let moves_scope = before.symmetric_difference(&after).any(|folder| folder.starts_with("secrets/"));
    let rekeying = moves_scope.then(|| secret::prepare_rekey(repo, &new, signed.as_deref())).transpose();
    let rekeying = rekeying.context("nothing is changed, since its secrets cannot follow")?;
    rekeying.into_iter().try_for_each(|edit| edit.write(repo))?;
    files.iter().try_for_each(|(path, text)| repo.write(path, text))?;
    after.difference(&before).for_each(|folder| say!("{id} gains {folder}"));
    before.difference(&after).for_each(|folder| say!("{id} loses {folder}"));
    if desired.resources.is_empty() && !desired.retired {
        remark!("warning: no role gives {id} anything now: check the labels");
    }
    say!("Labelled {id}. Review it with `trimtab plan`, then `git add -A`, commit and push.");
    unendorsed::warn(repo);
    Ok(())
}
