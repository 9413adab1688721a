//! `trimtab trust`: writing and approving the next policy. The operator commits it.

use std::path::PathBuf;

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
    keys::{self, SigningKey},
    old_agents,
    repo::Repo,
};

/// How many branches a policy lists when it raises `signatures`.
const MOST_TIPS: usize = 100;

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
            amend(repo, tree, admins, |policy| {
                ensure!(policy.signatures != *count, "signatures is {count} already");
                if *count > policy.signatures {
                    policy.signatures_after = branch_tips(repo)?;
                }
                policy.signatures = *count;
                Ok(())
            })?;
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

/// Of every branch, since the repo does not say which ones devices follow.
fn branch_tips(repo: &Repo) -> Result<Vec<String>> {
    if !repo.git.is_in_repo() {
        return Ok(Vec::new());
    }
    let newest_first =
        ["for-each-ref", "--sort=-committerdate", "--format=%(objectname)", "refs/heads", "refs/remotes"];
    let (branches, mut tips) = (repo.git.run(newest_first)?, Vec::new());
    let own = repo.git.find("HEAD")?.into_iter().chain(repo.git.upstream()?);
    for tip in own.chain(branches.lines().map(String::from)) {
        if tips.len() < MOST_TIPS && !tips.contains(&tip) {
            tips.push(tip);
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
    if next.signatures != before.signatures {
        say!("  sets signatures to {}", next.signatures);
    }
    if !next.signatures_after.is_empty() {
        let tips: Vec<_> = next.signatures_after.iter().map(|commit| short_commit(commit)).collect();
        let old = counted(before.signatures as usize, "signature");
        say!("  lets waves and pins use commits with {old} up to {}", tips.join(", "));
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
    if next.signatures > 1 {
        say!("{}", endorse::next_step(next.signatures as usize - 1));
    }
    if next.signatures > next.threshold {
        remark!(
            "warning: {} can change the policy, and so get round its {} signatures: keep admin keys from the signers, or raise `trimtab trust threshold`",
            counted(next.threshold as usize, "admin"),
            next.signatures
        );
    }
    Ok(())
}

fn described(key: &Key) -> String {
    format!("{} {}", key.fingerprint(), key.to_string().splitn(3, ' ').nth(2).unwrap_or_default())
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
