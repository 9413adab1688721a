//! Where the objects of one pull come from: a repo or a bundle that has them all, or a host that is asked as they are needed.

use std::path::Path;

use trimtab_fleet::{Tree, limits::MIB, share::Share, trust::Commit};
use trimtab_sys::bounds::{Failure, Stderr, try_within_bounds};

use crate::{
    Address, PullError, Remote,
    budget::Budget,
    cache::Cache,
    listing::{Extent, Listing, Part},
    objects::{Known, Objects},
    transfer::{Target, Transfer},
    wire::Want,
};

/// How a follower reads the fleet's files.
#[derive(Default)]
pub(super) struct Reading {
    /// Only this device's share.
    pub device: Option<String>,
    /// Whether large files stay on the disk.
    pub is_streaming: bool,
}

pub(super) struct Supply<'a> {
    pub objects: Objects,
    transfer: Option<Transfer<'a>>,
}

impl From<Objects> for Supply<'_> {
    fn from(objects: Objects) -> Self {
        Self { objects, transfer: None }
    }
}

impl<'a> Supply<'a> {
    /// Does `work` with the objects of `remote`. What has arrived stays only if the link or the host cuts the work short.
    pub fn with<T>(
        remote: &'a mut Remote,
        cache: &Path,
        budget: &'a Budget,
        is_selective: bool,
        mut work: impl FnMut(&mut Self) -> Result<T, PullError>,
    ) -> Result<T, PullError> {
        if let Address::Local(path) = &remote.access().address {
            return work(&mut Objects::open(path)?.into());
        }
        let opened = Cache::open(cache, budget)?;
        let objects = opened.objects()?;
        let mut supply =
            Self { objects, transfer: Some(Transfer::new(opened, remote, budget, is_selective)) };
        loop {
            let result = work(&mut supply);
            let Some(transfer) =
                supply.transfer.as_mut().filter(|transfer| result.is_ok() || !transfer.is_cut_off())
            else {
                return result;
            };
            // What an earlier pull has left may have taken the room, or may not fit what came after it.
            let is_in_doubt =
                matches!(result, Err(PullError::Unreachable(_))) && transfer.cache.arrivals.is_inherited();
            transfer.start_over();
            if !is_in_doubt {
                return result;
            }
            tracing::debug!("the fetch is repeated without what earlier pulls have left");
            budget.measure(cache);
        }
    }

    /// Whether it is the commit that the cache holds. A local repo holds all.
    pub fn holds(&self, commit: &str) -> bool {
        self.transfer.as_ref().is_none_or(|transfer| transfer.cache.base() == Some(commit))
    }

    /// Makes a verified commit the base of the next fetch.
    pub fn keep(&mut self, commit: &str, budget: &Budget) -> Result<(), PullError> {
        let Some(transfer) = &mut self.transfer else { return Ok(()) };
        transfer.cache.keep(commit, budget);
        transfer.cache.objects().map(|objects| self.objects = objects)
    }

    /// Brings `depth` commits of history. False if there is no more to get.
    pub fn deepen(&mut self, target: Target, depth: u32) -> Result<bool, PullError> {
        let Some(transfer) = &mut self.transfer else { return Ok(false) };
        let mut ask = |tip: &str, depth| {
            let have = self.objects.has(tip).then_some(tip);
            transfer.history(Want { tip, have, depth, commits_only: true })
        };
        match (ask(target.commit, depth), target.behind) {
            // A host of protocol version 0 may serve only what a ref points at.
            (Err(error), Some((tip, distance))) if !error.is_verdict() => {
                ask(tip, depth.saturating_add(distance))
            }
            (received, _) => received,
        }?;
        self.objects = transfer.cache.objects()?;
        Ok(true)
    }

    fn list(&mut self, target: Target, extent: Extent) -> Result<Listing, PullError> {
        let Some(transfer) = &mut self.transfer else {
            return self.objects.list(&self.objects.commit(target.commit)?, extent);
        };
        let (objects, listing) = transfer.complete(target, extent)?;
        self.objects = objects;
        Ok(listing)
    }

    /// The commit and its `trust/`, which is all that is fetched of it before its signature is checked, where the host filters.
    pub fn trust(&mut self, target: Target) -> Result<(Commit, Tree), PullError> {
        let listing = self.list(target, Extent::whole(Part::TRUST))?;
        Ok((self.objects.commit(target.commit)?, self.objects.read(listing, None, &mut Known::new())?))
    }

    /// `disk` is a folder for passing files.
    pub fn fleet(
        &mut self,
        target: Target,
        reading: &Reading,
        disk: &Path,
        known: &mut Known,
    ) -> Result<Tree, PullError> {
        let scratch = reading.is_streaming.then_some(disk);
        let share = reading.device.as_ref().map(|device| self.share(target, device, scratch)).transpose()?;
        let listing = self.list(target, Extent { part: Part::FLEET, share: share.as_ref() })?;
        self.objects.read(listing, scratch, known)
    }

    fn share(&mut self, target: Target, device: &str, scratch: Option<&Path>) -> Result<Share, PullError> {
        let outline = Share::outline(device);
        let mut listing = self.list(target, Extent { part: Part::FLEET, share: Some(&outline) })?;
        let left_out = std::mem::take(&mut listing.left_out);
        let tree = self.objects.read(listing, scratch, &mut Known::new())?;
        if tree.iter().map(|(_, file)| file.content.size()).sum::<u64>() < MIB {
            return Ok(outline.widen(&tree, &left_out));
        }
        try_within_bounds(Stderr::Silent, || outline.widen(&tree, &left_out)).map_err(|failure| match failure
        {
            Failure::Exceeded => PullError::Invalid(format!("the commit is invalid: {failure}")),
            Failure::Interrupted(cause) => PullError::Unreachable(format!(
                "the agent could not read the commit, and will try again: {cause}"
            )),
        })
    }
}
