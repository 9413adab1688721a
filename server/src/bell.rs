//! Asking for an early look at the repo.

use std::{
    collections::BTreeSet,
    sync::{Condvar, Mutex, PoisonError},
    time::{Duration, Instant},
};

use tokio::sync::watch;

use crate::app::lock;

/// However many reports suggest an early look, or webhooks ask for one, the repo gets one in this time.
const AFTER_SUGGESTION: Duration = Duration::from_secs(2);
const AFTER_HOOK: Duration = Duration::from_millis(200);
const SUGGESTED: usize = 1000;
const PATIENCE: Duration = Duration::from_secs(20);

#[derive(Default)]
pub struct Bell {
    /// The shortest wait that has been asked for.
    asked: Mutex<Option<Duration>>,
    rung: Condvar,
    /// Commits that have had their look.
    suggested: Mutex<BTreeSet<String>>,
    /// How many commits other servers have announced, and how many of those have had their look.
    announcements: watch::Sender<(u64, u64)>,
}

impl Bell {
    pub fn ring(&self) {
        self.ask(AFTER_HOOK);
    }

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

    /// Until the repo has had a look since the last announcement, or for a while.
    pub async fn answered(&self) {
        let mut counts = self.announcements.subscribe();
        let announced = counts.borrow().0;
        let _ = tokio::time::timeout(PATIENCE, counts.wait_for(|(_, looked)| *looked >= announced)).await;
    }

    fn ask(&self, gap: Duration) {
        let mut asked = lock(&self.asked);
        *asked = Some(asked.map_or(gap, |other| other.min(gap)));
        self.rung.notify_one();
    }

    /// Calls `look` at once, and then whenever that is asked for or `poll` has passed.
    pub fn keep_looking(&self, poll: Duration, mut look: impl FnMut()) {
        loop {
            *lock(&self.asked) = None;
            let announced = self.announcements.borrow().0;
            look();
            self.announcements.send_modify(|(_, looked)| *looked = announced);
            let (started, mut asked) = (Instant::now(), lock(&self.asked));
            while let Some(left) = asked.map_or(poll, |gap| gap.min(poll)).checked_sub(started.elapsed()) {
                asked = self.rung.wait_timeout(asked, left).unwrap_or_else(PoisonError::into_inner).0;
            }
        }
    }
}
