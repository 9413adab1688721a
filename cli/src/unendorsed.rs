//! Keeping a signer from signing someone else's change unseen.
//!
//! A commit's signature counts for all its files. So whoever commits on top of a change that lacks
//! signatures gives it one, and its author can give the next.

use anyhow::{Result, bail};
use trimtab_fleet::{
    text::{clipped, short_commit},
    trust::{Chain, Key},
};
use trimtab_git::objects::Part;

use crate::{
    fully_signed,
    keys::{self, SigningKey},
    repo::Repo,
};

/// For a command that signs a commit on top of HEAD without showing a plan.
pub fn refuse(repo: &Repo) -> Result<()> {
    match objection(repo)? {
        Some(objection) => bail!("nothing is changed, since {objection}"),
        None => Ok(()),
    }
}

/// For a command that leaves changes for the operator to commit.
pub fn warn(repo: &Repo) {
    match objection(repo) {
        Ok(None) => {}
        Ok(Some(objection)) => remark!("warning: do not commit yet, since {objection}"),
        Err(error) => remark!(
            "warning: cannot tell whether HEAD is fully signed, so run `trimtab verify HEAD` before you commit: {error:#}"
        ),
    }
}

fn objection(repo: &Repo) -> Result<Option<String>> {
    // Devices refuse what has no valid chain. Under `releases_only`, no commit counts but a release.
    let guarded = head_and_chain(repo)
        .filter(|(_, chain)| chain.last().0.signatures > 1 && !chain.last().0.releases_only);
    let Some((head, chain)) = guarded else { return Ok(None) };
    let bases = fully_signed::last(repo, &head, &chain, None)?;
    let mut arguments = ["--no-replace-objects", "rev-list", &head].map(String::from).to_vec();
    arguments.extend(bases.iter().map(|base| format!("^{}", base.commit)));
    let above = repo.git.run(arguments)?;
    if above.is_empty() {
        return Ok(None);
    }
    let (objects, own) = (repo.git.objects()?, own_key(repo));
    let is_own = |signer: Option<Key>| own.is_some() && signer == own;
    let has_signed_head = is_own(objects.commit(&head)?.signer().and_then(Result::ok));
    for id in above.lines() {
        let commit = objects.commit(id)?;
        let changes_nothing = match commit.parents.as_slice() {
            [parent] => objects.commit(parent)?.tree == commit.tree,
            _ => false,
        };
        if changes_nothing || is_own(commit.signer().and_then(Result::ok)) {
            continue;
        }
        let from = bases.first().map(|base| format!(" --from {}", short_commit(&base.commit)));
        let fix = match has_signed_head {
            true => format!(
                "read `trimtab plan{}`, and have another signer run `trimtab endorse --key KEY`",
                from.unwrap_or_default()
            ),
            false => "first run `trimtab endorse --key KEY`, which shows what it changes".into(),
        };
        return Ok(Some(format!(
            "HEAD holds commit {} (\"{}\"), which you have not signed and which lacks signatures, and your next commit would count as your consent to it: {fix}",
            short_commit(id),
            clipped(commit.subject(), 60)
        )));
    }
    Ok(None)
}

fn head_and_chain(repo: &Repo) -> Option<(String, Chain)> {
    let head = repo.git.find("HEAD").ok()??;
    let chain = Chain::read(&repo.committed(&head, Part::TRUST).ok()?.1).ok()?;
    Some((head, chain))
}

/// The key that Git signs with here. Without one, every commit is someone else's.
fn own_key(repo: &Repo) -> Option<Key> {
    let setting = repo.git.ask(["config", "--type=path", "user.signingKey"]).ok()??;
    let in_file = SigningKey::load(&repo.folder.join(&setting)).map(|key| key.public);
    in_file.or_else(|_| keys::public(setting.trim_start_matches("key::"))).ok()
}
