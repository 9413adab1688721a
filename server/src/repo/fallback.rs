//! Finding a commit to go on from, for a server that starts while the tip cannot be used.

use std::time::{Duration, Instant};

use trimtab_git::{Follower, PullError, Reach, Remote, Snapshot};
use trimtab_protocol::text::short_commit;

/// A search may fetch many commits, so one that has failed is not repeated at every poll.
const FIRST_RETRY: Duration = Duration::from_secs(2);
const LAST_RETRY: Duration = Duration::from_secs(300);
/// How many commits behind an invalid one are tried.
const MOST_TRIED: usize = 32;

/// The search behind a tip that is refused.
#[derive(Default)]
pub struct Fallback {
    /// The refusal for which it last found nothing, when that was, and how long to wait.
    failed: Option<(PullError, Instant, Duration)>,
}

impl Fallback {
    /// `in_use` is the inventory's commit.
    pub fn find(
        &mut self,
        follower: &mut Follower,
        remote: &mut Remote,
        refusal: &PullError,
        in_use: Option<&str>,
    ) -> Option<Snapshot> {
        let wait = match self.failed.as_ref().filter(|(earlier, ..)| earlier == refusal) {
            Some((_, at, wait)) if at.elapsed() < *wait => return None,
            Some((.., wait)) => LAST_RETRY.min(*wait * 2),
            None => FIRST_RETRY,
        };
        let found = follower.fall_back(remote, in_use);
        match &found {
            Ok(Some(snapshot)) => tracing::info!(
                "the tip cannot be used, so the server goes on from commit {}",
                short_commit(snapshot.commit())
            ),
            Ok(None) => tracing::warn!(
                "neither the tip nor a commit shortly before it can be trusted: push a fully signed commit"
            ),
            Err(error) => {
                tracing::warn!("cannot look for a commit before the tip, and will try again: {error}")
            }
        }
        let found = found.ok().flatten();
        self.failed = found.is_none().then(|| (refusal.clone(), Instant::now(), wait));
        found
    }
}

/// The commits that are worth trying behind the verified one, newest first.
pub fn earlier_commits(follower: &Follower, remote: &mut Remote) -> Result<Vec<String>, PullError> {
    let signed = std::cell::RefCell::new(Vec::new());
    follower.lineage(remote, |commit| {
        let mut signed = signed.borrow_mut();
        signed.extend(matches!(commit.signer(), Some(Ok(_))).then(|| commit.id.clone()));
        signed.len() > MOST_TRIED
    })?;
    Ok(signed.into_inner().into_iter().skip(1).collect())
}

/// `None` if no device would take it.
pub fn trusted_ancestor(
    follower: &Follower,
    remote: &mut Remote,
    commit: &str,
) -> Result<Option<Snapshot>, PullError> {
    match follower.ancestor(remote, commit, Reach::Any) {
        Err(error) if error.is_verdict() => Ok(None),
        result => result.map(Some),
    }
}
