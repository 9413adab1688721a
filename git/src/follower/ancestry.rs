//! Commits behind the verified tip: for a wave that is not open to the tip, a pin, and a mirror.

use git2::Oid;
use trimtab_fleet::{
    settings,
    text::short_commit,
    trust::{self, Chain, Commit, Floor, Refusal},
};

use super::{Follower, Snapshot};
use crate::{
    Address, PullError, Remote,
    budget::Budget,
    cache::Cache,
    objects::{Descent, Objects, Part},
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
struct History<'a> {
    tip: &'a str,
    objects: Objects,
    /// `None` for a local repo, which has all that there is.
    source: Option<(Cache, &'a mut Remote)>,
    budget: &'a Budget,
    depth: u32,
}

impl History<'_> {
    fn receive(&mut self, want: Want) -> Result<(), PullError> {
        let Some((cache, remote)) = &mut self.source else { return Ok(()) };
        cache.receive(want.commits_only, self.budget, |sink| remote.fetch(want, self.budget, sink))?;
        self.objects = cache.objects()?;
        Ok(())
    }

    /// False if there is no more to ask for.
    fn deepen(&mut self) -> Result<bool, PullError> {
        if self.source.is_none() || self.depth as usize > FURTHEST {
            return Ok(false);
        }
        self.depth *= 4;
        let tip = self.tip;
        self.receive(Want { tip, have: Some(tip), depth: self.depth, commits_only: true }).map(|()| true)
    }

    /// The commit `id`, which lies `distance` behind the tip.
    fn find(&mut self, id: &str, distance: usize) -> Result<Option<Commit>, PullError> {
        loop {
            match self.objects.parent(id)? {
                None if self.depth as usize <= distance && self.deepen()? => {}
                found => return Ok(found),
            }
        }
    }

    /// From the tip along first parents, up to and with the first that is `last`, or as far as it goes.
    fn line(&mut self, last: impl Fn(&Commit) -> bool) -> Result<Vec<Commit>, PullError> {
        let mut line = vec![self.objects.commit(self.tip)?];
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
            match self.objects.descent(commit, from)? {
                Descent::Open(_) if self.deepen()? => {}
                descent => return Ok(descent == Descent::Proven),
            }
        }
    }

    /// Brings the files of the commit that lies `distance` behind the tip.
    fn fill(&mut self, commit: &str, distance: usize) -> Result<(), PullError> {
        let (tip, have) = (self.tip, Some(self.tip));
        // A host of protocol version 0 may serve only what a ref points at.
        self.receive(Want { tip: commit, have, depth: 1, commits_only: false })
            .or_else(|_| self.receive(Want { tip, have, depth: distance as u32 + 1, commits_only: false }))
    }
}

impl Follower {
    fn with_history<T>(
        &self,
        remote: &mut Remote,
        work: impl FnOnce(&Floor, &mut History) -> Result<T, PullError>,
    ) -> Result<T, PullError> {
        let budget = self.budget(remote.access().timeout);
        let attempt = |remote: &mut Remote| {
            let floor = self.verified()?;
            let tip = floor.commit.as_str();
            let (objects, source) = match remote.access().address.clone() {
                Address::Local(path) => (Objects::open(&path)?, None),
                Address::Http { .. } | Address::Ssh(_) => {
                    let mut cache = Cache::open(&self.cache)?;
                    if cache.base() != Some(tip) {
                        let want = Want { tip, have: cache.base(), depth: 1, commits_only: false };
                        cache.receive(false, &budget, |sink| remote.fetch(want, &budget, sink))?;
                        cache.keep(tip, &budget);
                    }
                    (cache.objects()?, Some((cache, remote)))
                }
            };
            work(floor, &mut History { tip, objects, source, budget: &budget, depth: 1 })
        };
        let result = attempt(remote);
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
        self.with_history(remote, |_, history| history.line(last))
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
            let chain = Chain::read(&history.objects.tree(&line[0], Part::TRUST)?).map_err(Refusal::from)?;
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
            history.fill(&commit.id, line.len() - 1)?;
            let tree = self.fleet_tree(&history.objects, commit)?;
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
