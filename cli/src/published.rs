//! The policies that devices may already hold.
//!
//! A pull can bring any `trust/` at all, valid in itself: another fleet's, or the chain without the
//! policy that removed its author. So this clone keeps a floor of its own, as a device does.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use trimtab_fleet::{
    Digest, Place, Problem, Tree,
    trust::{Chain, Policy},
};
use trimtab_git::objects::Part;

use crate::repo::{Repo, or_pass_over};

/// The Git setting with the number and hash of the newest policy seen, which pins all before it.
const PIN: &str = "trimtab.policy";

#[derive(Default)]
pub struct Published(BTreeMap<u32, Digest>);

/// Whether a signer has signed `commit`. These are not the device's rules: under `releases_only`, it need be no release.
pub fn is_signed(repo: &Repo, commit: &str) -> Result<bool> {
    let (commit, trust) = repo.committed(commit, Part::TRUST)?;
    let chain = Published::find(repo)?.chain_of(&trust)?;
    Ok(commit.signer().is_some_and(|key| key.is_ok_and(|key| chain.last().0.signers.contains(&key))))
}

impl Published {
    /// The pinned policy, and the first approved form that each had on this branch or its upstream.
    pub fn find(repo: &Repo) -> Result<Self> {
        if !repo.git.is_in_repo() {
            return Ok(Self::default());
        }
        Self::read(repo).context("cannot tell which policies are published")
    }

    fn read(repo: &Repo) -> Result<Self> {
        let mut published = Self(pinned(repo)?.into_iter().collect());
        if let Some(upstream) = repo.git.upstream()? {
            published.add_history(repo, &upstream)?;
            // What is only committed here, or pushed to a side branch, may still be made again differently.
            if let Some((&number, &hash)) = published.0.last_key_value().filter(|_| tracks_main(repo)) {
                pin(repo, number, hash);
            }
        }
        if let Some(head) = repo.git.find("HEAD")? {
            published.add_history(repo, &head)?;
        }
        Ok(published)
    }

    fn add_history(&mut self, repo: &Repo, tip: &str) -> Result<()> {
        for commit in repo.git.run(["rev-list", "--first-parent", "--reverse", tip, "--", "trust"])?.lines() {
            let read = or_pass_over(commit, repo.committed(commit, Part::TRUST));
            if let Some(chain) = read.and_then(|(_, tree)| self.chain_of(&tree).ok()) {
                self.0.extend((1..).map_while(|number| Some((number, chain.hash_of(number)?))));
            }
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The chain of `tree`, which must hold every published policy unchanged.
    pub fn chain_of(&self, tree: &Tree) -> Result<Chain, Problem> {
        let changed = self.0.iter().find(|(number, hash)| {
            tree.get(&Policy::path(**number)).map(|file| file.content.digest()) != Some(**hash)
        });
        match changed {
            None => Chain::read(tree),
            Some((&number, _)) => Err(Place::file(&Policy::path(number)).problem(
                "this policy is published, and devices refuse a change to it: merge main if this branch is old; else find out who changed it, and restore it (docs/reference/trust.md says how to start afresh)",
            )),
        }
    }

    /// Whether `chain` is a part of what is published, or continues it.
    pub fn agrees_with(&self, chain: &Chain) -> bool {
        self.0.iter().all(|(&number, &hash)| chain.hash_of(number).is_none_or(|own| own == hash))
    }
}

fn tracks_main(repo: &Repo) -> bool {
    let name = |revision| repo.git.run(["rev-parse", "--abbrev-ref", revision]).ok();
    name("@{upstream}")
        .is_some_and(|upstream| upstream.ends_with("/main") || Some(upstream) == name("origin/HEAD"))
}

fn pinned(repo: &Repo) -> Result<Option<(u32, Digest)>> {
    Ok(repo.git.ask(["config", "--local", PIN])?.and_then(|setting| {
        let (number, hash) = setting.split_once(' ')?;
        Some((number.parse().ok()?, hash.parse().ok()?))
    }))
}

/// In a clone that cannot be written to, history alone has to do.
pub fn pin(repo: &Repo, number: u32, hash: Digest) {
    if pinned(repo).is_ok_and(|pinned| pinned != Some((number, hash))) {
        let _ = repo.git.run(["config", "--local", PIN, &format!("{number} {hash}")]);
    }
}
