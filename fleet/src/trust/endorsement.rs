//! Several signatures on one commit.
//!
//! A Git commit holds one signature, so each further signer adds an *endorsement*: a commit with the
//! same files on top of the one that it endorses. History only grows, and an agent that knows nothing
//! of this sees ordinary signed commits.

use super::{BRANCH_TRAILER, Commit, FLEET_TRAILER, Key, Policy, signature, verify};
use crate::{Digest, limits, text::short_commit, version::AgentVersion, wave};

/// The first agent that enforces a policy's `signatures`. An older one takes what one signer has signed.
pub const SIGNATURES_SINCE: AgentVersion = AgentVersion::new(0, 2, 0);
/// Git never signs in this namespace, so no commit, rebase or amendment can make an endorsement.
pub const ENDORSEMENT_NAMESPACE: &str = "trimtab-endorsement";
const TRAILER: &str = "Trimtab-Endorsement";
/// Those that a device acts on. An endorsement repeats them, so that every signer has signed the same.
const REPEATED_TRAILERS: [&str; 3] = [FLEET_TRAILER, BRANCH_TRAILER, wave::TRAILER];

/// What an endorser signs. It names the commit, so it holds at one place in history and cannot bring an old tree back.
pub fn endorsement_statement(fleet: Digest, tree: &str, commit: &str) -> String {
    format!("trimtab endorsement 1\nfleet {fleet}\ntree {tree}\ncommit {commit}\n")
}

/// The message of a commit that endorses `commit`, with the `armored` signature of its statement.
pub fn endorsement_message(commit: &Commit, subject: &str, armored: &str) -> String {
    let repeated =
        REPEATED_TRAILERS.iter().filter_map(|name| Some(format!("{name}: {}\n", commit.trailer(name)?)));
    format!(
        "Endorse {}: {subject}\n\n{}{TRAILER}: {}\n",
        short_commit(&commit.id),
        repeated.collect::<String>(),
        signature::to_line(armored)
    )
}

/// Who has signed a commit's files, counted until there are enough.
#[derive(Clone, Debug)]
pub struct Tally {
    /// Distinct signers of the policy.
    pub signers: Vec<Key>,
    pub needed: u32,
    /// The subject of the oldest commit that was counted.
    pub subject: String,
    /// Why the count ended at a commit that claims to be an endorsement.
    flaw: Option<String>,
}

impl Tally {
    /// `parent` finds a commit by its id, and is asked for each next ancestor in turn.
    pub fn count<E>(
        fleet: Digest,
        policy: &Policy,
        needed: u32,
        commit: &Commit,
        mut parent: impl FnMut(&str) -> Result<Option<Commit>, E>,
    ) -> Result<Self, E> {
        let mut tally = Self { signers: Vec::new(), needed, subject: String::new(), flaw: None };
        let mut commit = commit.clone();
        for _ in 0..limits::COUNTED_COMMITS {
            let signer = commit.signer().and_then(Result::ok);
            let is_new = |key: &Key| policy.signers.contains(key) && !tally.signers.contains(key);
            tally.signers.extend(signer.clone().filter(is_new));
            tally.subject = commit.subject().into();
            if tally.missing() == 0 || commit.trailer(TRAILER).is_none() {
                break;
            }
            let name = short_commit(&commit.id);
            let void = format!("the endorsement in {name} is void, as after a rebase or an amendment");
            let Some(id) = signer.and_then(|signer| endorsed_id(fleet, &commit, &signer)) else {
                tally.flaw = Some(void);
                break;
            };
            match parent(id)? {
                Some(endorsed) if says_the_same(&commit, &endorsed) => commit = endorsed,
                found => {
                    let absent = || format!("the commit that {name} endorses is missing: use a full clone");
                    tally.flaw = Some(found.map_or_else(absent, |_| void));
                    break;
                }
            }
        }
        Ok(tally)
    }

    pub fn missing(&self) -> usize {
        (self.needed as usize).saturating_sub(self.signers.len())
    }

    /// As in "has 1 of the 2 signatures that policy 3 asks for". `None` if there are enough.
    pub fn shortfall(&self, policy: u32) -> Option<String> {
        let (count, needed) = (self.signers.len(), self.needed);
        let flaw = self.flaw.as_ref().map(|flaw| format!(" ({flaw})")).unwrap_or_default();
        (self.missing() > 0)
            .then(|| format!("has {count} of the {needed} signatures that policy {policy} asks for{flaw}"))
    }
}

/// The only parent of `commit`, if the commit's own `signer` has endorsed that.
fn endorsed_id<'a>(fleet: Digest, commit: &'a Commit, signer: &Key) -> Option<&'a str> {
    let [parent] = commit.parents.as_slice() else { return None };
    let (armored, statement) =
        (signature::from_line(commit.trailer(TRAILER)?), endorsement_statement(fleet, &commit.tree, parent));
    let endorser = verify(armored.as_bytes(), ENDORSEMENT_NAMESPACE, statement.as_bytes()).ok()?;
    (endorser == *signer).then_some(parent)
}

fn says_the_same(endorsement: &Commit, endorsed: &Commit) -> bool {
    endorsement.tree == endorsed.tree
        && REPEATED_TRAILERS.iter().all(|name| endorsement.trailer(name) == endorsed.trailer(name))
}
