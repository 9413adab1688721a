//! The commit to go on from while the tip is turned down. Only a server needs one: a device keeps the state that it has.

use trimtab_fleet::{
    Tree,
    trust::{self, Chain, Commit, Floor},
};

use super::{Follower, Snapshot, supply::Supply};
use crate::{Address, PullError, Remote, budget::Budget, objects::Objects, transfer::Target};

/// How far behind the tip it looks, and how many signed commits it fetches to judge them.
const FURTHEST: u32 = 256;
const MOST_TRIED: usize = 32;

/// The branch as the host has it. Nothing in it is vouched for.
struct Search {
    /// The tip and its first parents, no further than the floor.
    line: Vec<Commit>,
    /// The longest sound chain in the commits that have been read.
    chain: Option<Chain>,
}

impl Follower {
    /// For when [`Follower::pull`] has turned the tip down: the newest of its first parents that passes as a tip,
    /// or else the floor's commit. The floor rises to it.
    ///
    /// It passes over a commit that a newer policy further up would not let a wave have, such as a removed signer's.
    /// A caller that has a floor, and the commit `in_use`, only gets one of those two back.
    pub fn fall_back(
        &mut self,
        remote: &mut Remote,
        in_use: Option<&str>,
    ) -> Result<Option<Snapshot>, PullError> {
        self.load_floor()?;
        let floor = self.floor.as_ref().filter(|_| !self.moved).map(|floor| floor.commit.clone());
        let in_use = in_use.filter(|_| floor.is_some());
        let line = unless_verdict(self.unverified_line(remote, floor.as_deref()))?.unwrap_or_default();
        let signed = line.iter().enumerate().filter(|(distance, commit)| {
            // The tip is read for its chain, whoever has made it.
            *distance == 0 || matches!(commit.signer(), Some(Ok(_)))
        });
        let fresh: Vec<_> = signed
            .filter(|(_, commit)| in_use.is_none() && Some(&commit.id) != floor.as_ref())
            .take(MOST_TRIED)
            .map(|(_, commit)| (commit.id.clone(), true))
            .collect();
        let known = in_use.map(String::from).into_iter().chain(floor).map(|id| (id, false));
        let mut search = Search { line, chain: None };
        for (id, is_fresh) in fresh.into_iter().chain(known) {
            let budget = self.budget(remote.access().timeout);
            let tried = self.try_as_tip(remote, &budget, &mut search, &id, is_fresh);
            if let Some(snapshot) = unless_verdict(remote.finish(tried, &budget))? {
                return Ok(Some(snapshot));
            }
        }
        Ok(None)
    }

    fn unverified_line(&self, remote: &mut Remote, floor: Option<&str>) -> Result<Vec<Commit>, PullError> {
        let budget = self.budget(remote.access().timeout);
        let walk = |objects: &Objects, tip: Option<String>| {
            let (mut line, mut next) = (Vec::new(), tip);
            while let Some(id) = next.filter(|_| line.len() <= FURTHEST as usize) {
                let Some(commit) = objects.parent(&id)? else { break };
                next = commit.parents.first().cloned();
                line.push(commit);
                if Some(id.as_str()) == floor {
                    break;
                }
            }
            Ok(line)
        };
        let line = match remote.access().address.clone() {
            Address::Local(path) => {
                Objects::open(&path).and_then(|objects| walk(&objects, objects.tip(&self.anchor.branch)?))
            }
            Address::Http { .. } | Address::Ssh(_) => {
                remote.tip(&self.anchor.branch, &budget).and_then(|tip| {
                    let Some(tip) = tip else { return Ok(Vec::new()) };
                    Supply::with(remote, &self.cache, &budget, false, |supply| {
                        supply.deepen(tip.as_str().into(), FURTHEST + 1)?;
                        walk(&supply.objects, Some(tip.clone()))
                    })
                })
            }
        };
        remote.finish(line, &budget)
    }

    /// A commit `is_fresh` unless it has been verified before.
    fn try_as_tip(
        &mut self,
        remote: &mut Remote,
        budget: &Budget,
        search: &mut Search,
        id: &str,
        is_fresh: bool,
    ) -> Result<Snapshot, PullError> {
        let distance = search.line.iter().position(|commit| commit.id == id);
        let behind =
            distance.filter(|distance| *distance > 0).map(|distance| (search.line[0].id.clone(), distance));
        let target =
            Target { commit: id, behind: behind.as_ref().map(|(tip, distance)| (&**tip, *distance as u32)) };
        Supply::with(remote, &self.cache.clone(), budget, false, |supply| {
            if let Some(distance) = distance.filter(|_| is_fresh) {
                self.check_newer_policy(search, distance, &supply.trust(target)?.1)?;
            }
            self.verify(target, supply)
        })
    }

    /// Admins have approved a sound chain, so what it takes from a signer holds whoever has committed it.
    fn check_newer_policy(
        &self,
        Search { line, chain: newest }: &mut Search,
        distance: usize,
        policies: &Tree,
    ) -> Result<(), PullError> {
        let (commit, fleet) = (&line[distance], self.anchor.fleet);
        let own = sound_part(policies).filter(|own| own.hash_of(1) == Some(fleet));
        let length = |chain: &Option<Chain>| chain.as_ref().map(|chain| chain.last().0.number);
        if length(&own) > length(newest) {
            *newest = own;
        }
        let Some(chain) = newest else { return Ok(()) };
        let ((policy, policy_hash), tip) = (chain.last(), &line[0]);
        let (policy, substance) = (policy.number, tip.substance());
        let tip = Floor { fleet, policy, policy_hash, epoch: 0, commit: tip.id.clone(), substance };
        let parent = |id: &str| Ok(line.iter().find(|commit| commit.id == id).cloned());
        trust::judge_ancestor(&self.anchor, &tip, chain, commit, &line[..=distance], parent).map(drop)
    }
}

/// The chain up to its first fault, such as a policy that still lacks an approval.
fn sound_part(tree: &Tree) -> Option<Chain> {
    let numbers: Vec<_> = (1..=Chain::newest(tree).min(trimtab_fleet::limits::POLICIES)).collect();
    let sound = numbers.partition_point(|last| Chain::read_up_to(tree, *last).is_ok());
    Chain::read_up_to(tree, *numbers[..sound].last()?).ok()
}

fn unless_verdict<T>(result: Result<T, PullError>) -> Result<Option<T>, PullError> {
    match result {
        Err(error) if error.is_verdict() => {
            tracing::debug!("looking further back: {error}");
            Ok(None)
        }
        result => result.map(Some),
    }
}
