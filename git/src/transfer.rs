//! Fetching what a reader lacks of a commit, step by step, in the cheapest way that the host allows.
//!
//! What is lacking always follows from the objects at hand. So a step may bring more or less than it asked for, or be
//! cut off, and the next one is still right. Nothing is read until nothing is lacking.

use std::collections::{BTreeSet, HashMap};

use git2::Oid;
use trimtab_fleet::{
    Digest,
    text::{clipped, short_commit},
};

use crate::{
    PullError, Remote,
    budget::Budget,
    cache::{Cache, Ending},
    listing::{Extent, Item, Listing},
    objects::Objects,
    wire::{self, Capabilities, Omit, Request, Want},
};

/// How many objects one request names. Each costs 50 bytes, again after every cut.
const BATCH: usize = 256;
/// A single object comes whole. If the former versions of those that are lacking are larger than this, a
/// difference between the two commits is tried first, and given up once it has cost as much as they would.
const WORTH_A_DIFFERENCE: u64 = 32 << 10;
/// How often a request for objects is repeated that gets no pack, before the host is taken not to serve them.
const REPEATS: u8 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Method {
    /// Just what is lacking, by id.
    Objects,
    /// The folders that differ from the base.
    FolderChanges,
    /// All that differs from the base. A host of protocol version 0 may serve only what a ref points at, and
    /// then a commit behind the tip comes `from_tip`, with all between.
    Changes {
        from_tip: bool,
    },
    Whole {
        from_tip: bool,
    },
}

/// The commit to fetch.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub commit: &'a str,
    /// The branch's tip and how far behind it the commit lies, if it does.
    pub behind: Option<(&'a str, u32)>,
}

impl<'a> From<&'a str> for Target<'a> {
    fn from(commit: &'a str) -> Self {
        Self { commit, behind: None }
    }
}

pub struct Transfer<'a> {
    pub cache: Cache,
    remote: &'a mut Remote,
    budget: &'a Budget,
    /// The reader wants only a share, so the less of the rest comes, the better.
    is_selective: bool,
    /// What has been tried for a commit, and has nothing more to bring.
    spent: BTreeSet<(String, Method)>,
    has_gained: bool,
    /// How many steps in a row have failed and gained nothing. `None` until one has ended well.
    misses: Option<u8>,
    is_cut_off: bool,
}

impl<'a> Transfer<'a> {
    pub fn new(cache: Cache, remote: &'a mut Remote, budget: &'a Budget, is_selective: bool) -> Self {
        let spent = BTreeSet::new();
        Self {
            cache,
            remote,
            budget,
            is_selective,
            spent,
            has_gained: false,
            misses: None,
            is_cut_off: false,
        }
    }

    /// Whether it has failed for want of the link or the host, and not for what they sent.
    pub fn is_cut_off(&self) -> bool {
        self.is_cut_off
    }

    /// Forgets what has arrived and what was tried.
    pub fn start_over(&mut self) {
        self.cache.arrivals.discard();
        self.spent.clear();
    }

    /// Fetches commits alone, for one proof.
    pub fn history(&mut self, want: Want) -> Result<(), PullError> {
        let (remote, budget) = (&mut *self.remote, self.budget);
        let received = self.cache.arrivals.receive_history(budget, |sink| remote.fetch(want, budget, sink));
        received.map_err(|error| if error.is_verdict() { error } else { self.cut_off(error) })
    }

    /// Fetches until the commit and its `extent` are here, and returns the objects with their listing.
    pub fn complete(&mut self, target: Target, extent: Extent) -> Result<(Objects, Listing), PullError> {
        let mut former = None;
        loop {
            let objects = self.cache.objects()?;
            let lacking = match objects.has(target.commit) {
                false => Vec::new(),
                true => match objects.list(&objects.commit(target.commit)?, extent)? {
                    listing if listing.lacking.is_empty() => return Ok((objects, listing)),
                    listing => listing.lacking,
                },
            };
            let capabilities = self.remote.capabilities(self.budget).map_err(|error| self.cut_off(error))?;
            let former = former.get_or_insert_with(|| self.former_ids(&objects, extent));
            let stake = |of_folders: bool| {
                let ids = lacking
                    .iter()
                    .filter(|item| item.is_folder == of_folders)
                    .filter_map(|item| former.get(&item.path));
                ids.filter_map(|id| objects.size(*id)).sum()
            };
            let Some((method, cap)) = self.choose(target, &capabilities, &lacking, [false, true].map(stake))
            else {
                let path =
                    lacking.first().map_or("itself".into(), |item| clipped(&format!("/{}", item.path), 120));
                return Err(PullError::Unreachable(format!(
                    "the host does not send all of commit {} ({path} is missing): run `git fsck` on the repo",
                    short_commit(target.commit)
                )));
            };
            let mut ids: Vec<_> = lacking.iter().map(|item| item.id.to_string()).collect();
            ids.extend(ids.is_empty().then(|| target.commit.into()));
            ids.sort();
            ids.dedup();
            for batch in ids.chunks(if method == Method::Objects { BATCH } else { ids.len() }) {
                if !self.step(target, method, cap, batch, &capabilities)? {
                    break;
                }
            }
        }
    }

    /// The objects of the base, by path.
    fn former_ids(&self, objects: &Objects, extent: Extent) -> HashMap<String, Oid> {
        let base = self.cache.base().filter(|_| self.is_selective);
        let listing = base.and_then(|base| objects.list(&objects.commit(base).ok()?, extent).ok());
        let items = listing.into_iter().flat_map(|listing| listing.files.into_iter().chain(listing.folders));
        items.map(|item| (item.path, item.id)).collect()
    }

    /// With the most bytes that it is worth. `lacking` is empty while even the commit is, and the two
    /// stakes are the former sizes of its files and of its folders.
    fn choose(
        &self,
        target: Target,
        host: &Capabilities,
        lacking: &[Item],
        [files, folders]: [u64; 2],
    ) -> Option<(Method, u64)> {
        let has_base = self.cache.base().is_some_and(|base| base != target.commit);
        let is_open = |method: &Method| {
            let is_possible = match *method {
                Method::Objects => host.serves_objects(),
                Method::FolderChanges => has_base && host.filters(),
                Method::Changes { from_tip } => has_base && (!from_tip || target.behind.is_some()),
                Method::Whole { from_tip } => !from_tip || target.behind.is_some(),
            };
            is_possible && !self.spent.contains(&(target.commit.into(), *method))
        };
        let changes = Method::Changes { from_tip: false };
        // Without a filter a folder brings all that it holds, changed or not.
        let are_objects_cheap = (self.is_selective && host.filters())
            || (!lacking.is_empty() && (lacking.iter().all(|item| !item.is_folder) || !is_open(&changes)));
        if are_objects_cheap && is_open(&Method::Objects) {
            let differences = [
                // Each step takes files out of the reserve.
                (self.budget.is_disk_full(), changes, WORTH_A_DIFFERENCE.max(files + folders)),
                (files > WORTH_A_DIFFERENCE, changes, files + folders),
                (folders > WORTH_A_DIFFERENCE, Method::FolderChanges, folders),
            ];
            let difference = differences.into_iter().find(|(pays, method, _)| *pays && is_open(method));
            return Some(difference.map_or((Method::Objects, u64::MAX), |(_, method, cap)| (method, cap)));
        }
        let methods = [
            changes,
            Method::Changes { from_tip: true },
            Method::Whole { from_tip: false },
            Method::Whole { from_tip: true },
        ];
        methods.into_iter().find(is_open).map(|method| (method, u64::MAX))
    }

    /// Makes one request for `ids`. Returns whether it went as asked.
    fn step(
        &mut self,
        target: Target,
        method: Method,
        cap: u64,
        ids: &[String],
        host: &Capabilities,
    ) -> Result<bool, PullError> {
        let base = self.cache.base().map(String::from);
        let commit = |from_tip: bool, is_thin: bool, omit| {
            let (tip, distance) = target.behind.filter(|_| from_tip).unwrap_or((target.commit, 0));
            let have = base.as_deref().filter(|_| is_thin);
            Request::Commit(Want { tip, have, depth: distance + 1, commits_only: false }, omit)
        };
        let request = match method {
            Method::Objects if ids == [target.commit] => commit(false, false, Omit::TreesAndFiles),
            Method::Objects => Request::Objects(ids),
            Method::FolderChanges => commit(false, true, Omit::Files),
            Method::Changes { from_tip } => commit(from_tip, true, Omit::Nothing),
            Method::Whole { from_tip } => commit(from_tip, false, Omit::Nothing),
        };
        let (remote, budget) = (&mut *self.remote, self.budget);
        let key =
            Digest::of_value(&(remote.access().address.to_string(), wire::encode(host, request, 0))).short();
        let Ending { failure, received, is_set_aside } =
            self.cache.arrivals.receive(&key, host.resumes(), cap, budget, |skip, sink| {
                remote.request(request, skip, budget, sink)
            })?;
        let objects = self.cache.objects()?;
        let gained = (is_set_aside && received > 0) || ids.iter().any(|id| objects.has(id));
        // After a good step, a cut may only mean that the connection was old.
        let is_worth_repeating = match self.misses {
            misses if method == Method::Objects && received == 0 => misses.unwrap_or(0) < REPEATS,
            misses => misses == Some(0),
        };
        self.misses =
            Some(if failure.is_none() || gained { 0 } else { self.misses.unwrap_or(0).saturating_add(1) });
        self.has_gained |= gained;
        let is_spent = match &failure {
            None => method != Method::Objects || !gained,
            Some(error) if !matches!(error, PullError::Unreachable(_)) || budget.check_time().is_err() => {
                return Err(self.cut_off(error.clone()));
            }
            Some(_) if gained || is_worth_repeating => false,
            // It was only worth a try.
            Some(_) if cap < u64::MAX => true,
            Some(_) if received == 0 && has_alternative(method, target) => true,
            Some(error) if received == 0 || host.resumes() => return Err(self.cut_off(error.clone())),
            Some(error) => {
                return Err(self.cut_off(error.clone().reword(|message| {
                    message + ". A Git host sends each file in one piece: if the link keeps dropping, start the server with --mirror"
                })));
            }
        };
        if is_spent {
            self.spent.insert((target.commit.into(), method));
        }
        Ok(failure.is_none() && !is_spent)
    }

    fn cut_off(&mut self, error: PullError) -> PullError {
        self.is_cut_off = true;
        if !self.has_gained || !matches!(error, PullError::Unreachable(_)) {
            return error;
        }
        self.budget.note_advance();
        error.reword(|message| format!("the pull has got further, and goes on from there, but {message}"))
    }
}

/// Whether a host that answers `method` with nothing may still answer another.
fn has_alternative(method: Method, target: Target) -> bool {
    match method {
        Method::Objects | Method::FolderChanges => true,
        Method::Changes { from_tip } | Method::Whole { from_tip } => !from_tip && target.behind.is_some(),
    }
}
