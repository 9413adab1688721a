//! The rules by which a device accepts a branch's tip.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};

use super::{BRANCH_TRAILER, Chain, Commit, FLEET_TRAILER, Fault, Policy, Refusal, Tally, fleet_id};
use crate::{Digest, Tree, text::short_commit};

/// What a device is provisioned with.
#[derive(Clone, Debug)]
pub struct Anchor {
    pub fleet: Digest,
    pub branch: String,
    pub min_policy: u32,
}

/// The furthest that a device has verified. It never accepts less.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Floor {
    pub fleet: Digest,
    pub policy: u32,
    pub policy_hash: Digest,
    pub epoch: u64,
    pub commit: String,
    /// [`Commit::substance`] of `commit`.
    pub substance: Digest,
}

/// Proof that one signer of the fleet's current policy signed a commit. The policy may ask for more.
#[derive(Debug)]
pub struct Signed<'a> {
    commit: &'a Commit,
    policy: Policy,
    /// With the epoch still unknown.
    candidate: Floor,
}

/// Proof that a commit has as many signatures as the fleet's current policy asks for.
#[derive(Debug)]
pub struct Vouched {
    /// With the epoch still unknown.
    candidate: Floor,
}

/// How a signed commit stands to the floor.
#[derive(Debug, PartialEq, Eq)]
pub enum Step {
    /// Its policy or epoch is newer, or there is no floor.
    Ahead(Floor),
    /// It is acceptable only if it is, or descends from, the floor's commit.
    Level(Floor),
}

/// Judges a commit by its `trust/` folder, which is all that `tree` needs to hold.
pub fn judge_tip<'a>(
    anchor: &Anchor,
    floor: Option<&Floor>,
    commit: &'a Commit,
    tree: &Tree,
) -> Result<Signed<'a>, Refusal> {
    let name = short_commit(&commit.id);
    let refuse = |message: String| Err(Refusal::Untrusted(format!("commit {name} {message}")));
    let fleet = fleet_id(tree)?;
    if fleet != anchor.fleet {
        let (theirs, ours) = (fleet.short(), anchor.fleet.short());
        return refuse(format!(
            "belongs to another fleet ({theirs}…, not {ours}…): check `repo` and `fleet`, and that trust/1.toml is unedited"
        ));
    }
    let chain = Chain::read(tree)?;
    let (policy, policy_hash) = chain.last();
    let number = policy.number;
    let known = floor.map_or(0, |floor| floor.policy).max(anchor.min_policy);
    if number < known {
        return Err(Refusal::Older(format!(
            "commit {name} ends its chain at policy {number}, older than the known policy {known}: push a commit that has the whole chain"
        )));
    }
    if floor.is_some_and(|floor| chain.hash_of(floor.policy) != Some(floor.policy_hash)) {
        let forked = floor.map_or(0, |floor| floor.policy);
        return refuse(format!(
            "has a forked chain, with a policy {forked} that is not the one already verified: restore trust/{forked}.toml"
        ));
    }

    check_signer(anchor, &chain, commit, None)?;
    let candidate = Floor {
        fleet,
        policy: number,
        policy_hash,
        epoch: 0,
        commit: commit.id.clone(),
        substance: commit.substance(),
    };
    Ok(Signed { commit, policy: policy.clone(), candidate })
}

/// Judges an ancestor of the verified `tip` by the tip's `chain`: a signer who has been removed since
/// vouches for nothing. Returns where a device stands that takes it.
///
/// `line` leads from the tip to `commit` along first parents. `parent` is as for [`Tally::count`].
pub fn judge_ancestor<E: From<Refusal>>(
    anchor: &Anchor,
    tip: &Floor,
    chain: &Chain,
    commit: &Commit,
    line: &[Commit],
    parent: impl FnMut(&str) -> Result<Option<Commit>, E>,
) -> Result<Floor, E> {
    const MOVE_ON: &str = "promote the wave with `trimtab rollout promote`, or move the pin, to a commit that enough present signers have signed";
    check_signer(anchor, chain, commit, (chain.last().0.signatures > 1).then_some(MOVE_ON))?;
    let (policy, needed) = (chain.last().0, chain.signatures_for(|id| line.iter().any(|own| own.id == id)));
    match Tally::count(anchor.fleet, policy, needed, commit, parent)?.shortfall(policy.number) {
        None => Ok(Floor { commit: commit.id.clone(), substance: commit.substance(), ..tip.clone() }),
        Some(shortfall) => Err(E::from(Refusal::Untrusted(format!(
            "commit {} {shortfall}: {MOVE_ON}",
            short_commit(&commit.id)
        )))),
    }
}

/// `advice` replaces that for a tip, since no push mends an ancestor.
fn check_signer(
    anchor: &Anchor,
    chain: &Chain,
    commit: &Commit,
    advice: Option<&str>,
) -> Result<(), Refusal> {
    let refuse = |fault: &str, for_tip: &str| {
        let (name, fix) = (short_commit(&commit.id), advice.unwrap_or(for_tip));
        Err(Refusal::Untrusted(format!("commit {name} {fault}: {fix}")))
    };
    let (policy, fleet) = (chain.last().0, anchor.fleet);
    let number = policy.number;
    const SIGN: &str = "commit with `git commit -S` and a signer's SSH key, or after a merge on the forge run `trimtab release`";
    let signer = match commit.signer() {
        None => return refuse("is unsigned", SIGN),
        Some(Err(Fault::Unsupported(how))) => {
            return refuse(&format!("is signed with {how}, which devices do not accept"), SIGN);
        }
        Some(Err(Fault::Bad)) => {
            return refuse(
                "has a bad signature, so it was altered after signing",
                "check the Git host, and push again",
            );
        }
        Some(Ok(key)) => key,
    };
    if !policy.signers.contains(&signer) {
        let key = signer.fingerprint();
        return match chain.last_listing(&signer) {
            Some(last) => refuse(
                &format!("is signed by {key}, a signer that policy {} removed", last + 1),
                "push a commit from a current signer",
            ),
            None => refuse(
                &format!("is signed by the untrusted key {key}"),
                &format!("sign with a key of policy {number}, or run `trimtab trust add-signer`"),
            ),
        };
    }
    let is_release = commit.trailer(FLEET_TRAILER) == Some(&fleet.to_string())
        && commit.trailer(BRANCH_TRAILER) == Some(&anchor.branch);
    if policy.releases_only && !is_release {
        let branch = &anchor.branch;
        return refuse(
            &format!("is not a release for branch {branch}, and the policy has `releases_only`"),
            &format!("run `trimtab release --to {branch}`"),
        );
    }
    Ok(())
}

impl Signed<'_> {
    /// How many the policy asks for.
    pub fn signatures(&self) -> u32 {
        self.policy.signatures
    }

    /// `parent` is as for [`Tally::count`].
    pub fn count<E: From<Refusal>>(
        self,
        parent: impl FnMut(&str) -> Result<Option<Commit>, E>,
    ) -> Result<Vouched, E> {
        let Self { commit, policy, candidate } = self;
        let tally = Tally::count(candidate.fleet, &policy, policy.signatures, commit, parent)?;
        let Some(shortfall) = tally.shortfall(policy.number) else { return Ok(Vouched { candidate }) };
        Err(E::from(Refusal::Untrusted(format!(
            "commit {} {shortfall}: another signer must check it out, run `trimtab endorse --key KEY`, and push",
            short_commit(&commit.id)
        ))))
    }

    /// How it will stand once it has all its signatures. This is for its author, and proves nothing to a device.
    pub fn foresee(self, floor: Option<&Floor>, epoch: u64) -> Result<Step, Refusal> {
        Vouched { candidate: self.candidate }.step(floor, epoch)
    }
}

impl Vouched {
    pub fn step(self, floor: Option<&Floor>, epoch: u64) -> Result<Step, Refusal> {
        let next = Floor { epoch, ..self.candidate };
        let Some(floor) = floor else { return Ok(Step::Ahead(next)) };
        match (next.policy, next.epoch).cmp(&(floor.policy, floor.epoch)) {
            Ordering::Greater => Ok(Step::Ahead(next)),
            Ordering::Equal => Ok(Step::Level(next)),
            Ordering::Less => Err(Refusal::Older(format!(
                "commit {} has epoch {epoch}, older than the epoch {} already verified: push a commit with that `epoch` or a higher one",
                short_commit(&next.commit),
                floor.epoch
            ))),
        }
    }
}

impl Floor {
    /// The refusal of a [`Step::Level`] commit whose descent from this floor is not shown.
    pub fn refuse_older(&self, commit: &str) -> Refusal {
        Refusal::Older(format!(
            "commit {} does not descend from {}, already verified, so it is older or history was rewritten: if that was meant, raise `epoch` in fleet.toml to {} and push",
            short_commit(commit),
            short_commit(&self.commit),
            self.epoch.saturating_add(1)
        ))
    }
}
