//! The memory that the bodies of all requests take together.
//!
//! A body counts as its bytes arrive, so claiming a length reserves nothing. When the memory is used up, a slow
//! sender loses its share, so nobody waits for one.

use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering},
    },
    time::{Duration, Instant},
};

use axum::body::Body;
use futures_util::{StreamExt, stream};
use tokio::sync::Notify;

use crate::locks::lock;

/// Of each body. The limit on connections bounds these.
const FREE: usize = 32 << 10;
/// A body is passed on in pieces of this size. Each tiny chunk that was kept would cost far more than its length.
const BLOCK: usize = 16 << 10;
/// A sender is slow if its body is still arriving after this.
const SLOW: Duration = Duration::from_secs(2);
/// Senders become slow without any event, so a request that waits for room looks again this often.
const LOOK_AGAIN: Duration = Duration::from_millis(100);

pub struct Budget {
    capacity: usize,
    next_id: AtomicU64,
    accounts: Mutex<Accounts>,
    freed: Notify,
}

#[derive(Default)]
struct Accounts {
    used: usize,
    /// The part of `used` whose requests are being ended.
    revoked: usize,
    by_id: HashMap<u64, Account>,
}

struct Account {
    bytes: usize,
    stage: Stage,
    began: Instant,
    revocation: Arc<Notify>,
}

#[derive(PartialEq)]
enum Stage {
    Arriving,
    Complete,
    Revoked,
}

/// One request's part of the budget. It is given back when this is dropped.
pub struct Share {
    budget: &'static Budget,
    id: u64,
    began: Instant,
    revocation: Arc<Notify>,
}

impl Budget {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, next_id: AtomicU64::new(0), accounts: Mutex::default(), freed: Notify::new() }
    }

    pub fn share(&'static self) -> Arc<Share> {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        Arc::new(Share { budget: self, id, began: Instant::now(), revocation: Arc::default() })
    }
}

impl Accounts {
    /// Ends the slow request that has held the most for the longest, which spares a small report on a poor link.
    fn revoke_one(&mut self, but: u64, now: Instant) {
        let slow = self.by_id.iter_mut().filter(|(id, account)| {
            **id != but && account.stage == Stage::Arriving && now >= account.began + SLOW
        });
        let worst = slow.max_by_key(|(_, account)| account.bytes as u128 * (now - account.began).as_millis());
        if let Some((_, account)) = worst {
            account.stage = Stage::Revoked;
            account.revocation.notify_one();
            self.revoked += account.bytes;
        }
    }
}

impl Share {
    /// Returns once the request must be dropped.
    pub async fn revoked(&self) {
        self.revocation.notified().await;
    }

    /// The same body, which is read no faster than the budget has room for it.
    pub fn meter(self: &Arc<Self>, body: Body) -> Body {
        let start = Some((self.clone(), body.into_data_stream(), 0));
        Body::from_stream(stream::try_unfold(start, async |rest| {
            let Some((share, mut chunks, before)) = rest else { return Ok::<_, axum::Error>(None) };
            let (mut block, mut is_last) = (Vec::new(), false);
            while block.len() < BLOCK && !is_last {
                match chunks.next().await {
                    Some(chunk) => block.extend_from_slice(&chunk?),
                    None => is_last = true,
                }
            }
            block.shrink_to_fit();
            let length = before + block.len();
            if length > FREE {
                share.take(length - before.max(FREE)).await;
                if is_last {
                    share.complete();
                }
            }
            Ok(Some((block, (!is_last).then_some((share, chunks, length)))))
        }))
    }

    async fn take(&self, bytes: usize) {
        loop {
            let freed = self.budget.freed.notified();
            if self.try_take(bytes, Instant::now()) {
                return;
            }
            let _ = tokio::time::timeout(LOOK_AGAIN, freed).await;
        }
    }

    /// If there is no room, it sees to it that some is made.
    fn try_take(&self, bytes: usize, now: Instant) -> bool {
        let accounts = &mut *lock(&self.budget.accounts);
        if accounts.used + bytes > self.budget.capacity {
            if accounts.used - accounts.revoked + bytes > self.budget.capacity {
                accounts.revoke_one(self.id, now);
            }
            return false;
        }
        let account = accounts.by_id.entry(self.id).or_insert_with(|| Account {
            bytes: 0,
            stage: Stage::Arriving,
            began: self.began,
            revocation: self.revocation.clone(),
        });
        if account.stage == Stage::Revoked {
            return false;
        }
        account.bytes += bytes;
        accounts.used += bytes;
        true
    }

    fn complete(&self) {
        let mut accounts = lock(&self.budget.accounts);
        if let Some(account) = accounts.by_id.get_mut(&self.id).filter(|own| own.stage == Stage::Arriving) {
            account.stage = Stage::Complete;
        }
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        let mut accounts = lock(&self.budget.accounts);
        let Some(account) = accounts.by_id.remove(&self.id) else { return };
        accounts.used -= account.bytes;
        if account.stage == Stage::Revoked {
            accounts.revoked -= account.bytes;
        }
        self.budget.freed.notify_waiters();
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn room_is_taken_from_the_largest_slow_sender_and_never_from_a_body_that_has_arrived() {
        let budget = Box::leak(Box::new(Budget::new(100)));
        let [arrived, large, small, new] = [(); 4].map(|()| budget.share());
        let (now, is_revoked) = (Instant::now(), |share: &Share| share.revoked().now_or_never().is_some());
        assert!(arrived.try_take(60, now) && large.try_take(35, now) && small.try_take(5, now));
        arrived.complete();
        assert!(!new.try_take(10, arrived.began) && !is_revoked(&large), "nobody is slow yet");

        let later = now + SLOW * 100;
        assert!(!new.try_take(10, later) && !new.try_take(10, later), "the memory is still in use");
        assert_eq!([&arrived, &large, &small].map(|share| is_revoked(share)), [false, true, false]);
        drop(large);
        assert!(new.try_take(10, later));
        drop((arrived, small, new));
        let accounts = lock(&budget.accounts);
        assert_eq!((accounts.used, accounts.revoked), (0, 0));
    }
}
