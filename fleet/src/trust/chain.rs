//! The chain of policies from the one that the fleet ID pins to the one in force.

use super::{Key, POLICY_NAMESPACE, Policy, verify};
use crate::{Digest, Place, Problem, Tree, limits, text::counted};

/// Only [`Chain::read`] makes one, so every link has been checked. It is never empty.
#[derive(Clone, Debug)]
pub struct Chain(Vec<(Policy, Digest)>);

pub fn fleet_id(tree: &Tree) -> Result<Digest, Problem> {
    let path = Policy::path(1);
    let missing = || {
        Place::file(&path).problem("this file is missing, so this is no fleet repo: check the repo and branch, or run `trimtab init`")
    };
    Ok(tree.get(&path).ok_or_else(missing)?.content.digest())
}

impl Chain {
    pub fn read(tree: &Tree) -> Result<Self, Problem> {
        Self::read_up_to(tree, Self::newest(tree))
    }

    /// The highest number among the policy files, approved or not.
    pub fn newest(tree: &Tree) -> u32 {
        tree.under("trust")
            .filter_map(|(_, name, _)| name.strip_suffix(".toml")?.parse().ok())
            .max()
            .unwrap_or(1)
    }

    pub fn read_up_to(tree: &Tree, last: u32) -> Result<Self, Problem> {
        fleet_id(tree)?;
        if last > limits::POLICIES {
            let message = format!("a chain may have {} policies at most: remove this one", limits::POLICIES);
            return Err(Place::file(&Policy::path(last)).problem(message));
        }
        let sizes =
            || tree.under("trust").map(|(path, _, file)| (2 * path.len() + file.bytes().len() + 32) as u64);
        if sizes().count() >= limits::TRUST_ENTRIES || sizes().sum::<u64>() > limits::TRUST_BYTES {
            return Err(Place::file("trust").problem("this folder is over its limit of 8 MiB or 10000 files: remove what is not a policy or a needed approval"));
        }
        let mut links: Vec<(Policy, Digest)> = Vec::new();
        for number in 1..=last.max(1) {
            let at = Place::file(&Policy::path(number));
            let file = tree.get(&at.file).ok_or_else(|| {
                at.problem("this policy is missing from the chain: restore it from Git's history")
            })?;
            let policy = Policy::read(number, file.bytes())?;
            if let Some((before, hash)) = links.last() {
                if policy.previous != Some(*hash) {
                    let message = format!(
                        "`previous` is not the hash of policy {}: restore that policy if it was edited",
                        before.number
                    );
                    return Err(at.problem(message));
                }
                if let Some(shortfall) = missing_approval(tree, before, &policy) {
                    return Err(
                        at.problem(format!("{shortfall}: another admin must run `trimtab trust sign`"))
                    );
                }
            }
            links.push((policy, file.content.digest()));
        }
        Ok(Self(links))
    }

    /// The policy in force, and its hash.
    pub fn last(&self) -> (&Policy, Digest) {
        let (policy, hash) = &self.0[self.0.len() - 1];
        (policy, *hash)
    }

    pub fn hash_of(&self, number: u32) -> Option<Digest> {
        self.0.iter().find(|(policy, _)| policy.number == number).map(|(_, hash)| *hash)
    }

    /// How many signatures an ancestor of the tip needs. `leads_to_it` says whether a commit is that
    /// ancestor, or lies between it and the tip.
    ///
    /// Only admins can say that a commit is older than a rise of `signatures`. Its own `trust/` folder
    /// and its place in history are whatever its one signer made them.
    pub fn signatures_for(&self, leads_to_it: impl Fn(&str) -> bool) -> u32 {
        let steps = self.0.iter().zip(self.0.iter().skip(1));
        steps
            .filter(|(_, (policy, _))| policy.signatures_after.iter().any(|commit| leads_to_it(commit)))
            .map(|((before, _), _)| before.signatures)
            .fold(self.last().0.signatures, u32::min)
    }

    /// The last policy that listed `key` as a signer.
    pub fn last_listing(&self, key: &Key) -> Option<u32> {
        self.0.iter().rev().find(|(policy, _)| policy.signers.contains(key)).map(|(policy, _)| policy.number)
    }
}

/// Which threshold `next` has not reached, if any: that of the admins `before` it, or its own.
pub fn missing_approval(tree: &Tree, before: &Policy, next: &Policy) -> Option<String> {
    let text = tree.get(&Policy::path(next.number)).map_or(&[][..], |file| file.bytes());
    // Each admin has one file, so no admin counts twice and no more signatures are checked than keys are listed.
    let approves = |admin: &&Key| {
        let signature = tree.get(&Policy::signature_path(next.number, admin));
        signature
            .is_some_and(|signature| verify(signature.bytes(), POLICY_NAMESPACE, text).as_ref() == Ok(*admin))
    };
    [before, next].into_iter().find_map(|policy| {
        let (threshold, number) = (policy.threshold as usize, policy.number);
        let count = policy.admins.iter().filter(approves).take(threshold).count();
        let signed = counted(count, "distinct admin");
        (count < threshold).then(|| {
            format!("{signed} of policy {number} signed this policy, short of its threshold of {threshold}")
        })
    })
}
