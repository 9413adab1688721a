//! What `check` can only tell from the commits.

use trimtab_fleet::{
    Fleet, Place, Problem, settings,
    trust::{BRANCH_TRAILER, Chain},
};
use trimtab_git::objects::Part;

use crate::{
    findings::{Findings, Weight},
    repo::Repo,
};

/// Why devices would not take HEAD, if it were pushed to their branch.
pub fn refusal_of_tip(repo: &Repo) -> Option<Problem> {
    let head = repo.git.find("HEAD")?;
    let (commit, trust) = repo.committed(&head, Part::TRUST).ok()?;
    // Devices see only what `trimtab release` makes of it.
    if Chain::read(&trust).ok()?.last().0.releases_only && commit.trailer(BRANCH_TRAILER).is_none() {
        return None;
    }
    let refusal = match repo.endorse(&head, None, 0) {
        Err(error) => format!("{error:#}"),
        Ok(_) => {
            let upstream = repo.git.find("@{upstream}")?;
            let rank = |commit: &str| {
                let tree = repo.committed(commit, Part::FLEET).ok()?.1;
                Some((Chain::read(&tree).ok()?.last().0.number, settings::epoch(&tree).ok()?))
            };
            // A branch that is only behind has nothing to push, and devices have never taken an unsigned upstream.
            let is_in_line = repo.git.is_ancestor(&upstream, &head) || repo.git.is_ancestor(&head, &upstream);
            if is_in_line || repo.endorse(&upstream, None, 0).is_err() || rank(&head)? > rank(&upstream)? {
                return None;
            }
            "it does not descend from the upstream branch: rebase it, or raise `epoch` if you mean to rewrite history".into()
        }
    };
    Some(Place::file("HEAD").problem(format!("devices would refuse this tip: {refusal}")))
}

pub fn check_pins(repo: &Repo, fleet: &Fleet, findings: &mut Findings) {
    let mut pinned = fleet.devices().filter_map(|device| Some((device, device.pin.as_ref()?))).peekable();
    if pinned.peek().is_none()
        || !repo.git.run(["rev-parse", "--is-shallow-repository"]).is_ok_and(|shallow| shallow == "false")
    {
        return;
    }
    let Ok(commits) = repo.git.run(["rev-list", "--first-parent", "HEAD", "--branches", "--remotes"]) else {
        return;
    };
    for (device, _) in pinned.filter(|(_, pin)| !commits.lines().any(|commit| pin.names(commit))) {
        let message =
            "its `pin` names no commit of a branch here: take one from `git log --first-parent`, or fetch";
        findings.note_for(&device.id, Weight::Error, [device.at.problem(message)]);
    }
}
