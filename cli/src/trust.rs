//! `trimtab trust`: writing and approving the next policy. The operator commits it.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use clap::{Args, Subcommand, ValueEnum};
use trimtab_fleet::{
    Tree,
    text::counted,
    tree::File,
    trust::{Chain, Key, POLICY_NAMESPACE, Policy, missing_approval, verify},
};

use crate::{
    keys::{self, SigningKey},
    repo::Repo,
};

#[derive(Subcommand)]
pub enum Command {
    /// Print the newest policy
    Show,
    /// Let a key sign commits
    AddSigner(KeyChange),
    /// Stop a key from signing commits
    RemoveSigner(KeyChange),
    /// Let a key approve policies
    AddAdmin(KeyChange),
    /// Stop a key from approving policies
    RemoveAdmin(KeyChange),
    /// Set how many admins must approve a policy
    Threshold {
        #[arg(value_parser = clap::value_parser!(u32).range(1..))]
        count: u32,
        #[command(flatten)]
        admins: Admins,
    },
    /// Have devices accept only what `trimtab release` made for their branch
    ReleasesOnly {
        state: Switch,
        #[command(flatten)]
        admins: Admins,
    },
    /// Approve a policy that another admin wrote
    Sign(Admins),
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Switch {
    On,
    Off,
}

#[derive(Args)]
pub struct KeyChange {
    /// A .pub file or its line. To remove a key, its SHA256: fingerprint will do
    pubkey: String,
    #[command(flatten)]
    admins: Admins,
}

#[derive(Args)]
pub struct Admins {
    /// An admin's private key, or the .pub file of one that ssh-agent holds. May be repeated
    #[arg(long = "key", value_name = "ADMIN_KEY", required = true)]
    keys: Vec<PathBuf>,
}

pub fn run(repo: &Repo, command: &Command) -> Result<()> {
    let tree = repo.work_tree()?;
    match command {
        Command::Show => show(&tree),
        Command::Sign(admins) => {
            let (before, next) = last_two(&tree)?;
            let before = before.context(
                "policy 1 needs no approval, and there is no other: pull the branch that has the new policy",
            )?;
            approve(repo, tree, &before, &next, admins)
        }
        Command::AddSigner(change) => {
            amend(repo, tree, &change.admins, |policy| add(&mut policy.signers, &change.pubkey, "a signer"))
        }
        Command::AddAdmin(change) => {
            amend(repo, tree, &change.admins, |policy| add(&mut policy.admins, &change.pubkey, "an admin"))
        }
        Command::RemoveSigner(change) => {
            amend(repo, tree, &change.admins, |policy| remove(&mut policy.signers, &change.pubkey, "signer"))
        }
        Command::RemoveAdmin(change) => {
            amend(repo, tree, &change.admins, |policy| remove(&mut policy.admins, &change.pubkey, "admin"))
        }
        Command::Threshold { count, admins } => amend(repo, tree, admins, |policy| {
            ensure!(
                std::mem::replace(&mut policy.threshold, *count) != *count,
                "the threshold is {count} already"
            );
            Ok(())
        }),
        Command::ReleasesOnly { state, admins } => amend(repo, tree, admins, |policy| {
            let on = *state == Switch::On;
            ensure!(std::mem::replace(&mut policy.releases_only, on) != on, "releases_only is {on} already");
            Ok(())
        }),
    }
}

fn add(list: &mut Vec<Key>, argument: &str, role: &str) -> Result<()> {
    let key = keys::public(argument)?;
    ensure!(!list.contains(&key), "{} is {role} already", key.fingerprint());
    list.push(key);
    Ok(())
}

fn remove(list: &mut Vec<Key>, argument: &str, role: &str) -> Result<()> {
    let fingerprint =
        if argument.starts_with("SHA256:") { argument.into() } else { keys::public(argument)?.fingerprint() };
    let index = list.iter().position(|key| key.fingerprint() == fingerprint);
    list.remove(
        index.with_context(|| format!("{fingerprint} is no {role}: `trimtab trust show` lists them"))?,
    );
    ensure!(
        !list.is_empty(),
        "this is the last {role}, and without one the fleet is locked: add another first"
    );
    Ok(())
}

/// The newest policy, approved or not, and the one before it.
fn last_two(tree: &Tree) -> Result<(Option<Policy>, Policy)> {
    let number = Chain::newest(tree);
    let chain = Chain::read_up_to(tree, number.saturating_sub(1))?;
    let (before, hash) = chain.last();
    let Some(file) = tree.get(&Policy::path(number)).filter(|_| number > 1) else {
        return Ok((None, before.clone()));
    };
    // An admin is about to sign these bytes, so they must hold nothing that the summary leaves out.
    Policy::check_strictly(number, file.bytes())?;
    let next = Policy::read(number, file.bytes())?;
    ensure!(
        next.previous == Some(hash),
        "{} does not follow policy {}: delete it, and make the change again",
        Policy::path(number),
        before.number
    );
    Ok((Some(before.clone()), next))
}

fn amend(
    repo: &Repo,
    mut tree: Tree,
    admins: &Admins,
    change: impl FnOnce(&mut Policy) -> Result<()>,
) -> Result<()> {
    let chain = Chain::read(&tree)?;
    let (before, hash) = chain.last();
    if let Some(file) = tree.get(&Policy::path(before.number)) {
        Policy::check_strictly(before.number, file.bytes())
            .context("this build would drop part of the policy (upgrade Trimtab)")?;
    }
    let mut next = Policy { number: before.number + 1, nonce: None, previous: Some(hash), ..before.clone() };
    change(&mut next)?;
    if next.threshold as usize > next.admins.len() {
        bail!(
            "{} could never reach a threshold of {}: add an admin, or lower the threshold first",
            counted(next.admins.len(), "admin"),
            next.threshold
        );
    }
    tree.insert(Policy::path(next.number), File::plain(next.to_toml()));
    approve(repo, tree, before, &next, admins)
}

/// Signs `next` as `tree` has it. Nothing is written unless every key has signed.
fn approve(repo: &Repo, mut tree: Tree, before: &Policy, next: &Policy, admins: &Admins) -> Result<()> {
    let (number, path) = (next.number, Policy::path(next.number));
    let text = String::from_utf8(tree.get(&path).map(|file| file.bytes().to_vec()).unwrap_or_default())?;
    say!("Policy {number}:");
    for (role, old, new) in
        [("admin", &before.admins, &next.admins), ("signer", &before.signers, &next.signers)]
    {
        new.iter().filter(|key| !old.contains(key)).for_each(|key| say!("  adds {role} {}", described(key)));
        old.iter()
            .filter(|key| !new.contains(key))
            .for_each(|key| say!("  removes {role} {}", described(key)));
    }
    if next.threshold != before.threshold {
        say!("  sets the threshold to {}", next.threshold);
    }
    if next.releases_only != before.releases_only {
        say!("  sets releases_only to {}", next.releases_only);
    }

    let mut files = Vec::new();
    for key in &admins.keys {
        let key = SigningKey::load(key)?;
        let is_admin = before.admins.contains(&key.public) || next.admins.contains(&key.public);
        ensure!(is_admin, "{} is not an admin's key: `trimtab trust show` lists them", key.path.display());
        let signature = key.sign(POLICY_NAMESPACE, &text)?;
        let signer = verify(signature.as_bytes(), POLICY_NAMESPACE, text.as_bytes()).ok();
        ensure!(
            signer.as_ref() == Some(&key.public),
            "{} does not belong to the .pub file beside it: replace that file",
            key.path.display()
        );
        files.push((Policy::signature_path(number, &key.public), signature));
    }
    for (name, text) in files.into_iter().chain([(path, text)]) {
        repo.write(&name, &text)?;
        tree.insert(name, File::plain(text));
    }
    match missing_approval(&tree, before, next) {
        None => say!("It is approved. Commit trust/ with the key of one of its signers, and push."),
        Some(shortfall) => say!(
            "It is not approved yet: {shortfall}. Share trust/ on a side branch, for another admin to run `trimtab trust sign --key KEY`."
        ),
    }
    Ok(())
}

fn described(key: &Key) -> String {
    format!("{} {}", key.fingerprint(), key.to_string().splitn(3, ' ').nth(2).unwrap_or_default())
}

fn show(tree: &Tree) -> Result<()> {
    let (before, policy) = last_two(tree)?;
    say!("policy         {}", policy.number);
    say!("threshold      {}", policy.threshold);
    say!("releases_only  {}", policy.releases_only);
    policy.admins.iter().for_each(|key| say!("admin          {}", described(key)));
    policy.signers.iter().for_each(|key| say!("signer         {}", described(key)));
    if let Some(shortfall) = before.and_then(|before| missing_approval(tree, &before, &policy)) {
        say!("It is not approved yet: {shortfall}.");
    }
    Ok(())
}
