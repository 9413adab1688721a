//! Finding the last commit that devices would have taken, to show a plan against.
//!
//! One signer shapes the history above it, and could hide a change behind a commit that has an older
//! policy, or behind the first parent of a merge. So all parents are searched, and commits rank as on a device.

use std::collections::HashMap;

use anyhow::Result;
use trimtab_fleet::{
    settings,
    trust::{Chain, Floor, Step},
};
use trimtab_git::objects::Part;

use crate::repo::{Repo, or_pass_over};

/// Devices take a commit of a higher rank whatever it descends from.
pub fn rank(floor: &Floor) -> (u32, u64) {
    (floor.policy, floor.epoch)
}

/// Where a device stands that has accepted `commit`.
pub fn floor_at(repo: &Repo, commit: &str, branch: Option<&str>) -> Result<Floor> {
    let vouched = repo.judge(commit, branch, 0)?;
    let (Step::Ahead(floor) | Step::Level(floor)) =
        vouched.step(None, settings::epoch(&repo.committed(commit, Part::FLEET)?.1)?)?;
    Ok(floor)
}

/// Among `tip` and its ancestors, by a policy of `chain`. There are several only where fully signed lines were merged.
pub fn last(repo: &Repo, tip: &str, chain: &Chain, branch: Option<&str>) -> Result<Vec<Floor>> {
    let objects = repo.git.objects()?;
    let newest_policy =
        |id: &str| -> Result<u32> { Ok(Chain::newest(&objects.tree(&objects.commit(id)?, Part::TRUST)?)) };
    let history = repo.git.run(["--no-replace-objects", "rev-list", "--topo-order", "--parents", tip])?;
    // For each commit, the newest policy of a fully signed descendant. Only a newer one can outrank that.
    let (mut found, mut above) = (Vec::<Floor>::new(), HashMap::<&str, u32>::new());
    for line in history.lines() {
        let (id, parents) = line.split_once(' ').unwrap_or((line, ""));
        let best = found.iter().map(|floor| floor.policy).max().unwrap_or(0);
        let mut newest = above.remove(id).unwrap_or(0);
        let lowest = best.max(newest + 1);
        if lowest <= chain.last().0.number
            && or_pass_over(id, newest_policy(id)).is_some_and(|policy| policy >= lowest)
            && let Some(floor) = or_pass_over(id, floor_at(repo, id, branch))
            && chain.hash_of(floor.policy) == Some(floor.policy_hash)
        {
            newest = floor.policy;
            found.push(floor);
        }
        for parent in parents.split_whitespace() {
            above.entry(parent).and_modify(|own| *own = newest.max(*own)).or_insert(newest);
        }
    }
    let highest = found.iter().map(rank).max();
    found.retain(|floor| Some(rank(floor)) == highest);
    Ok(found)
}
