//! What `check` can only tell from the commits.

use anyhow::Result;
use trimtab_fleet::{
    Fleet, Place, Problem, settings,
    trust::{BRANCH_TRAILER, Chain},
};
use trimtab_git::objects::Part;

use crate::{
    findings::{Findings, Level},
    repo::{Repo, is_refusal, unless_refused},
};

/// The work tree can be checked without its history, so a failure to read that is one warning.
pub struct History<'a> {
    /// `None` outside Git.
    repo: Option<&'a Repo>,
    pub failure: Option<Problem>,
}

impl<'a> History<'a> {
    pub fn of(repo: &'a Repo) -> Self {
        Self { repo: repo.git.is_in_repo().then_some(repo), failure: None }
    }

    pub fn read<T: Default>(&mut self, read: impl FnOnce(&Repo) -> Result<T>) -> T {
        self.repo.map_or_else(|| Ok(T::default()), read).unwrap_or_else(|error| {
            let message = format!("the history is not checked: {error:#}");
            self.failure.get_or_insert(Place::file("HEAD").problem(message));
            T::default()
        })
    }
}

/// Why devices would not take HEAD, if it were pushed to their branch.
pub fn refusal_of_tip(repo: &Repo) -> Result<Option<Problem>> {
    let Some(head) = repo.git.find("HEAD")? else { return Ok(None) };
    let Some((commit, trust)) = unless_refused(repo.committed(&head, Part::TRUST))? else { return Ok(None) };
    let Ok(chain) = Chain::read(&trust) else { return Ok(None) };
    // Devices see only what `trimtab release` makes of it.
    if chain.last().0.releases_only && commit.trailer(BRANCH_TRAILER).is_none() {
        return Ok(None);
    }
    let refusal = match repo.judge(&head, None, 0) {
        Err(error) if is_refusal(&error) => format!("{error:#}"),
        Err(error) => return Err(error),
        Ok(_) if rewrites_upstream(repo, &head)? => {
            "it does not descend from the upstream branch: rebase it, or raise `epoch` if you mean to rewrite history".into()
        }
        Ok(_) => return Ok(None),
    };
    Ok(Some(Place::file("HEAD").problem(format!("devices would refuse this tip: {refusal}"))))
}

/// Without a newer policy or epoch, which would allow that.
fn rewrites_upstream(repo: &Repo, head: &str) -> Result<bool> {
    let Some(upstream) = repo.git.upstream()? else { return Ok(false) };
    // A branch that is only behind has nothing to push, and devices have never taken an unsigned upstream.
    let is_in_line = repo.git.is_ancestor(&upstream, head)? || repo.git.is_ancestor(head, &upstream)?;
    if is_in_line || unless_refused(repo.judge(&upstream, None, 0))?.is_none() {
        return Ok(false);
    }
    let rank = |commit: &str| {
        let tree = repo.committed(commit, Part::FLEET)?.1;
        Ok((Chain::read(&tree)?.last().0.number, settings::epoch(&tree)?))
    };
    let ranks = unless_refused(rank(head))?.zip(unless_refused(rank(&upstream))?);
    Ok(ranks.is_some_and(|(own, upstream)| own <= upstream))
}

pub fn check_pins(repo: &Repo, fleet: &Fleet, findings: &mut Findings) -> Result<()> {
    let mut pinned = fleet.devices().filter_map(|device| Some((device, device.pin.as_ref()?))).peekable();
    if pinned.peek().is_none()
        || repo.git.find("HEAD")?.is_none()
        || repo.git.run(["rev-parse", "--is-shallow-repository"])? != "false"
    {
        return Ok(());
    }
    let commits = repo.git.run(["rev-list", "--first-parent", "HEAD", "--branches", "--remotes"])?;
    for (device, _) in pinned.filter(|(_, pin)| !commits.lines().any(|commit| pin.names(commit))) {
        let message =
            "its `pin` names no commit of a branch here: take one from `git log --first-parent`, or fetch";
        findings.note_for(&device.id, Level::Error, [device.at.problem(message)]);
    }
    Ok(())
}
