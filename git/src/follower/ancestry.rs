//! Commits behind the verified tip: for a wave that is not open to the tip, a pin, and a mirror.

use git2::Oid;
use trimtab_fleet::{
    settings,
    text::short_commit,
    trust::{self, Chain, Commit, Floor, Refusal},
};

use super::{Follower, Snapshot, supply::Supply};
use crate::{
    Address, PullError, Remote,
    objects::{Descent, Known, Objects},
    transfer::Target,
    wire::Want,
};

/// How far behind the tip a commit may lie.
const FURTHEST: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// No further back than the commit that the device has taken.
    NotOlder,
    /// For a commit that the tip itself names.
    Any,
}

/// The tip's history, as far as it has been needed.
struct History<'a, 's> {
    tip: &'a str,
    supply: &'a mut Supply<'s>,
    depth: u32,
}

impl History<'_, '_> {
    /// False if there is no more to ask for.
    fn deepen(&mut self) -> Result<bool, PullError> {
        if self.depth as usize > FURTHEST {
            return Ok(false);
        }
        self.depth *= 4;
        self.supply.deepen(self.tip.into(), self.depth)
    }

    /// The commit `id`, which lies `distance` behind the tip.
    fn find(&mut self, id: &str, distance: usize) -> Result<Option<Commit>, PullError> {
        loop {
            match self.supply.objects.parent(id)? {
                None if self.depth as usize <= distance && self.deepen()? => {}
                found => return Ok(found),
            }
        }
    }

    /// From the tip along first parents, up to and with the first that is `last`, or as far as it goes.
    fn line(&mut self, last: impl Fn(&Commit) -> bool) -> Result<Vec<Commit>, PullError> {
        let mut line = vec![self.supply.objects.commit(self.tip)?];
        while let Some(parent) =
            line.last().filter(|commit| !last(commit)).and_then(|commit| commit.parents.first())
        {
            match self.find(parent, line.len())? {
                Some(parent) if line.len() <= FURTHEST => line.push(parent),
                _ => break,
            }
        }
        Ok(line)
    }

    fn descends(&mut self, commit: &Commit, from: &Floor) -> Result<bool, PullError> {
        loop {
            match self.supply.objects.descent(commit, from)? {
                Descent::Open(_) if self.deepen()? => {}
                descent => return Ok(descent == Descent::Proven),
            }
        }
    }
}

impl Follower {
    fn with_history<T>(
        &self,
        remote: &mut Remote,
        work: impl Fn(&Floor, &mut History) -> Result<T, PullError>,
    ) -> Result<T, PullError> {
        let budget = self.budget(remote.access().timeout);
        let result = self.verified().and_then(|floor| {
            let tip = floor.commit.as_str();
            Supply::with(remote, &self.cache, &budget, self.reading.device.is_some(), |supply| {
                if !supply.holds(tip) {
                    supply.fleet(tip.into(), &self.reading, self.disk(), &mut self.known.clone())?;
                    supply.keep(tip, &budget)?;
                }
                work(floor, &mut History { tip, supply, depth: 1 })
            })
        });
        remote.finish(result, &budget)
    }

    fn verified(&self) -> Result<&Floor, PullError> {
        self.floor.as_ref().ok_or_else(|| PullError::Unreachable("no tip has been verified yet".into()))
    }

    /// The verified tip and its first parents, up to and with the first that is `last`. Only the tip is vouched for.
    pub fn lineage(
        &self,
        remote: &mut Remote,
        last: impl Fn(&Commit) -> bool,
    ) -> Result<Vec<Commit>, PullError> {
        self.with_history(remote, |_, history| history.line(&last))
    }

    /// The first-parent ancestor of the verified tip whose hash starts with `name`, if enough present
    /// signers signed it and it is of the tip's epoch.
    pub fn ancestor(&self, remote: &mut Remote, name: &str, reach: Reach) -> Result<Snapshot, PullError> {
        self.with_history(remote, |floor, history| {
            let own = self.taken.as_ref().filter(|own| reach == Reach::NotOlder && own.epoch >= floor.epoch);
            let is_own = |commit: &Commit| own.is_some_and(|own| own.substance == commit.substance());
            let line = history.line(|commit| commit.id.starts_with(name) || is_own(commit))?;
            let (short, tip) = (short_commit(name), short_commit(&floor.commit));
            let older =
                || PullError::Older(format!("commit {short} is not newer than the one that the device has"));
            let commit = match line.last() {
                Some(commit) if commit.id.starts_with(name) => commit,
                Some(commit) if is_own(commit) => return Err(older()),
                _ => {
                    return Err(PullError::Refused(format!(
                        "commit {short} is not among the last {FURTHEST} of `git log --first-parent {tip}`"
                    )));
                }
            };
            let chain = Chain::read(&history.supply.trust(history.tip.into())?.1).map_err(Refusal::from)?;
            let mut distance = line.len() - 1;
            let position = trust::judge_ancestor(&self.anchor, floor, &chain, commit, &line, |id| {
                distance += 1;
                history.find(id, distance)
            })?;
            if let Some(own) = own
                && !history.descends(commit, own)?
            {
                return Err(older());
            }
            let behind = Some((history.tip, line.len() as u32 - 1)).filter(|(_, distance)| *distance > 0);
            let (target, mut known): (_, Known) = (Target { commit: &commit.id, behind }, self.known.clone());
            let tree = history.supply.fleet(target, &self.reading, self.disk(), &mut known)?;
            if settings::epoch(&tree)? != floor.epoch {
                return Err(PullError::Refused(format!(
                    "commit {short} is from another `epoch` than the tip {tip}"
                )));
            }
            Ok(Snapshot::new(position, chain.last().0.signatures, commit, tree))
        })
    }

    /// Writes a pack with the verified tip and its whole history, less that of `have`.
    pub fn copy(
        &self,
        remote: &mut Remote,
        have: Option<&str>,
        mut sink: impl FnMut(&[u8]) -> Result<(), PullError>,
    ) -> Result<(), PullError> {
        let (budget, tip) = (self.budget(remote.access().timeout), self.verified()?.commit.as_str());
        let result = match remote.access().address.clone() {
            Address::Http { .. } | Address::Ssh(_) => {
                remote.fetch(Want { tip, have, depth: 0, commits_only: false }, &budget, sink)
            }
            Address::Local(path) => Objects::open(&path).and_then(|Objects { repo, .. }| {
                let mut written = Ok(());
                let packed = repo.revwalk().and_then(|mut walk| {
                    walk.push(Oid::from_str(tip)?)?;
                    // It is gone if history was rewritten.
                    let _ = have.map(|have| walk.hide(Oid::from_str(have)?));
                    let mut builder = repo.packbuilder()?;
                    builder.insert_walk(&mut walk)?;
                    builder.foreach(|bytes| {
                        written = sink(bytes);
                        written.is_ok()
                    })
                });
                written.and(packed.map_err(|error| PullError::Unreachable(error.message().into())))
            }),
        };
        remote.finish(result, &budget)
    }
}
