//! The releases that a table has named, now and in earlier commits.

use anyhow::Result;
use trimtab_fleet::{
    Digest, Tree, document,
    spec::artifact::{Arch, Artifact, Artifacts},
};

use crate::{git::output, repo::Repo};

const RELEASES: usize = 3;
/// Of those that change the file.
const MOST_COMMITS: usize = 200;

/// Newest first, from the work tree on. A version of a file that cannot be read has no release.
pub fn of(repo: &Repo, tree: &Tree, paths: &[&str], keys: &[&str]) -> Result<Vec<Artifacts>> {
    let read = |path: &str, bytes: &[u8]| {
        let top = document::parse(path, bytes).ok()?;
        Artifacts::read(keys.iter().try_fold(&top, |node, key| node.get(key))?).ok()
    };
    let mut all: Vec<_> = paths.iter().filter_map(|path| read(path, tree.get(path)?.bytes())).collect();
    if !repo.git.is_in_repo() || repo.git.find("HEAD")?.is_none() {
        return Ok(all);
    }
    let most = format!("--max-count={MOST_COMMITS}");
    for commit in
        repo.git.run(["--literal-pathspecs", "rev-list", &most, "HEAD", "--"].iter().chain(paths))?.lines()
    {
        for path in paths {
            let bytes =
                output(&mut repo.git.command(["cat-file", "blob", &format!("{commit}:./{path}")]), b"");
            all.extend(bytes.ok().and_then(|bytes| read(path, &bytes)).filter(|old| !all.contains(old)));
        }
    }
    Ok(all)
}

/// The last few different files that a device of `arch` has had, other than `new`.
pub fn last(history: &[Artifacts], arch: Arch, new: Digest) -> Vec<&Artifact> {
    let mut last: Vec<&Artifact> = Vec::new();
    for old in history.iter().filter_map(|artifacts| artifacts.for_arch(arch).ok()) {
        if last.len() < RELEASES && old.sha256 != new && last.iter().all(|seen| seen.sha256 != old.sha256) {
            last.push(old);
        }
    }
    last
}
