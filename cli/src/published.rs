//! The policies that devices may already hold.
//!
//! A pull can bring any `trust/` at all, valid in itself: another fleet's, or the chain without the
//! policy that removed its author. So this clone keeps a floor of its own, as a device does.

use std::collections::BTreeMap;

use trimtab_fleet::{
    Digest, Place, Problem, Tree,
    trust::{Chain, Policy},
};
use trimtab_git::objects::Part;

use crate::repo::Repo;

/// The Git setting with the number and hash of the newest policy seen, which pins all before it.
const PIN: &str = "trimtab.policy";

pub struct Published(BTreeMap<u32, Digest>);

impl Published {
    /// The pinned policy, and the first approved form that each had on this branch or its upstream.
    pub fn find(repo: &Repo) -> Self {
        let mut published = Self(pinned(repo).into_iter().collect());
        for branch in ["@{upstream}", "HEAD"] {
            let log = repo
                .git
                .run(["rev-list", "--first-parent", "--reverse", branch, "--", "trust"])
                .unwrap_or_default();
            for tree in log.lines().filter_map(|commit| Some(repo.committed(commit, Part::TRUST).ok()?.1)) {
                let Ok(chain) = published.chain_of(&tree) else { continue };
                published.0.extend((1..).map_while(|number| Some((number, chain.hash_of(number)?))));
            }
            // What is only committed here, or pushed to a side branch, may still be made again differently.
            if let Some((&number, &hash)) =
                published.0.last_key_value().filter(|_| branch != "HEAD" && tracks_main(repo))
            {
                pin(repo, number, hash);
            }
        }
        published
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
                "this policy is published, and devices refuse a change to it: merge main if this branch is old; else find out who changed it, and restore it (docs/trust.md says how to start afresh)",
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

fn pinned(repo: &Repo) -> Option<(u32, Digest)> {
    let setting = repo.git.run(["config", "--local", PIN]).ok()?;
    let (number, hash) = setting.split_once(' ')?;
    Some((number.parse().ok()?, hash.parse().ok()?))
}

/// In a clone that cannot be written to, history alone has to do.
pub fn pin(repo: &Repo, number: u32, hash: Digest) {
    if pinned(repo) != Some((number, hash)) {
        let _ = repo.git.run(["config", "--local", PIN, &format!("{number} {hash}")]);
    }
}
