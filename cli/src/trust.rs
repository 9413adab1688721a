//! `trimtab trust`: writing and approving the next policy. The operator commits it.

use std::{collections::BTreeSet, path::PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::{Args, Subcommand, ValueEnum};
use trimtab_fleet::{
    Tree, limits,
    text::{counted, short_commit},
    tree::File,
    trust::{Chain, Key, POLICY_NAMESPACE, Policy, missing_approval, verify},
};

use crate::{
    client::OptionalServer,
    endorse,
    git::RELEASE_BRANCHES,
    keys::{self, SigningKey},
    old_agents,
    policy_changes::{self, described},
    repo::Repo,
    unendorsed,
};

#[derive(Subcommand)]
pub enum Command {
    /// Print the newest policy
    Show(OptionalServer),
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
    /// Set how many different signers must sign a commit before devices take it
    Signatures {
        #[arg(value_parser = clap::value_parser!(u32).range(1..=i64::from(limits::SIGNATURES)))]
        count: u32,
        #[command(flatten)]
        admins: Admins,
        #[command(flatten)]
        server: OptionalServer,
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
        Command::Show(server) => show(&tree, server),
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
        Command::Signatures { count, admins, server } => {
            let mut tips = Vec::new();
            amend(repo, tree, admins, |policy| {
                ensure!(policy.signatures != *count, "signatures is {count} already");
                if *count > policy.signatures {
                    tips = branch_tips(repo)?;
                    let distinct: BTreeSet<_> = tips.iter().map(|(_, tip)| tip.clone()).collect();
                    policy.signatures_after = distinct.into_iter().collect();
                }
                policy.signatures = *count;
                Ok(())
            })?;
            for (name, tip) in &tips {
                say!("Waves and pins can still use {name} up to {}.", short_commit(tip));
            }
            if *count > 1 {
                old_agents::report(server);
            }
            Ok(())
        }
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

/// By name, of the branches that devices are likely to follow. A side branch may hold what only one signer has seen.
fn branch_tips(repo: &Repo) -> Result<Vec<(String, String)>> {
    let mut tips = Vec::new();
    if !repo.git.is_in_repo() {
        return Ok(tips);
    }
    let upstream = repo.git.upstream()?.map(|_| "@{upstream}");
    for revision in ["HEAD"].into_iter().chain(upstream).chain(RELEASE_BRANCHES) {
        if let Some(tip) = repo.git.find(revision)? {
            tips.push((repo.git.run(["rev-parse", "--abbrev-ref", revision])?, tip));
        }
    }
    Ok(tips)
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
    let mut next = Policy {
        number: before.number + 1,
        nonce: None,
        previous: Some(hash),
        signatures_after: Vec::new(),
        ..before.clone()
    };
    change(&mut next)?;
    if next.threshold as usize > next.admins.len() {
        bail!(
            "{} could never reach a threshold of {}: add an admin, or lower the threshold first",
            counted(next.admins.len(), "admin"),
            next.threshold
        );
    }
    ensure!(
        next.signatures as usize <= next.signers.len(),
        "{} could never give {} signatures: first add a signer with `trimtab trust add-signer`, or ask for fewer with `trimtab trust signatures`",
        counted(next.signers.len(), "signer"),
        next.signatures
    );
    tree.insert(Policy::path(next.number), File::plain(next.to_toml()));
    approve(repo, tree, before, &next, admins)
}

/// Signs `next` as `tree` has it. Nothing is written unless every key has signed.
fn approve(repo: &Repo, mut tree: Tree, before: &Policy, next: &Policy, admins: &Admins) -> Result<()> {
    let (number, path) = (next.number, Policy::path(next.number));
    let text = String::from_utf8(tree.get(&path).map(|file| file.bytes().to_vec()).unwrap_or_default())?;
    policy_changes::print(before, next);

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
    if next.signatures > 1 {
        say!("{}", endorse::next_step(next.signatures as usize - 1));
    }
    unendorsed::warn(repo);
    if next.signatures > next.threshold {
        remark!(
            "warning: {} can change the policy, and so get round its {} signatures: keep admin keys from the signers, or raise `trimtab trust threshold`",
            counted(next.threshold as usize, "admin"),
            next.signatures
        );
    }
    Ok(())
}

fn show(tree: &Tree, server: &OptionalServer) -> Result<()> {
    let (before, policy) = last_two(tree)?;
    say!("policy         {}", policy.number);
    say!("threshold      {}", policy.threshold);
    say!("signatures     {}", policy.signatures);
    say!("releases_only  {}", policy.releases_only);
    policy.admins.iter().for_each(|key| say!("admin          {}", described(key)));
    policy.signers.iter().for_each(|key| say!("signer         {}", described(key)));
    if let Some(shortfall) = before.and_then(|before| missing_approval(tree, &before, &policy)) {
        say!("It is not approved yet: {shortfall}.");
    }
    if policy.signatures > 1 {
        old_agents::report(server);
    }
    Ok(())
}
