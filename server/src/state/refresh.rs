//! Asking for an early pull of the repo.

use std::{
    collections::BTreeSet,
    sync::{Condvar, Mutex, PoisonError},
    time::{Duration, Instant},
};

use tokio::sync::watch;

use crate::locks::lock;

/// However many reports suggest an early pull, or webhooks ask for one, the repo gets one in this time.
const AFTER_SUGGESTION: Duration = Duration::from_secs(2);
const AFTER_REQUEST: Duration = Duration::from_millis(200);
const SUGGESTED: usize = 1000;
const LONGEST_WAIT: Duration = Duration::from_secs(20);

#[derive(Default)]
pub struct RefreshSignal {
    /// The shortest wait that has been asked for.
    asked: Mutex<Option<Duration>>,
    changed: Condvar,
    /// Commits that have had their pull.
    suggested: Mutex<BTreeSet<String>>,
    /// How many commits other servers have announced, and how many of those have had their pull.
    announcements: watch::Sender<(u64, u64)>,
}

impl RefreshSignal {
    /// For when there is a push, or the server may have missed one.
    pub fn request(&self) {
        self.ask(AFTER_REQUEST);
    }

    /// For when there may be a push.
    pub fn suggest(&self) {
        self.ask(AFTER_SUGGESTION);
    }

    /// For a sender that is refused, and will name `commit` again at every retry.
    pub fn suggest_once(&self, commit: &str) {
        let mut suggested = lock(&self.suggested);
        if suggested.len() >= SUGGESTED {
            suggested.clear();
        }
        if suggested.insert(commit.into()) {
            self.suggest();
        }
    }

    /// Another server has found a commit.
    pub fn announce(&self) {
        self.announcements.send_modify(|(announced, _)| *announced += 1);
        self.ask(Duration::ZERO);
    }

    /// Until the repo has had a pull since the last announcement, or for a while.
    pub async fn wait_for_announced(&self) {
        let mut counts = self.announcements.subscribe();
        let announced = counts.borrow().0;
        let _ = tokio::time::timeout(LONGEST_WAIT, counts.wait_for(|(_, pulled)| *pulled >= announced)).await;
    }

    fn ask(&self, gap: Duration) {
        let mut asked = lock(&self.asked);
        *asked = Some(asked.map_or(gap, |other| other.min(gap)));
        self.changed.notify_one();
    }

    /// Calls `pull` at once, and then whenever that is asked for or `poll` has passed.
    pub fn keep_pulling(&self, poll: Duration, mut pull: impl FnMut()) {
        loop {
            *lock(&self.asked) = None;
            let announced = self.announcements.borrow().0;
            pull();
            self.announcements.send_modify(|(_, pulled)| *pulled = announced);
            let (started, mut asked) = (Instant::now(), lock(&self.asked));
            while let Some(left) = asked.map_or(poll, |gap| gap.min(poll)).checked_sub(started.elapsed()) {
                asked = self.changed.wait_timeout(asked, left).unwrap_or_else(PoisonError::into_inner).0;
            }
        }
    }
}
