//! How many wrong secrets one address may send.

use std::{
    collections::HashMap,
    net::{IpAddr, Ipv6Addr},
    sync::Mutex,
};

use crate::{
    error::{Error, Result},
    locks::lock,
    rate::{LeakyBucket, Rate},
};

const RATE: Rate = Rate { burst: 30.0, per_second: 0.5 };
const ADDRESSES: usize = 100_000;
/// In characters. The tokens that the server makes have 40.
const UNGUESSABLE: usize = 32;

/// Each is counted apart, so that a misconfigured device locks no operator out.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Secret {
    SignIn,
    Join,
    Webhook,
}

#[derive(Default)]
pub struct Guesses(Mutex<HashMap<(Secret, IpAddr), LeakyBucket>>);

/// What limits count by. One subscriber has a whole /64.
pub fn subscriber(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        address => address,
    }
}

impl Guesses {
    /// Counts one try, and fails if that address has sent too many wrong ones.
    ///
    /// `matched` is the secret that the try has proved, if any. Many devices and people may share one address, so a
    /// secret that is too long to guess always passes.
    pub fn count(&self, kind: Secret, from: IpAddr, matched: Option<&str>) -> Result<()> {
        if matched.is_some_and(|secret| secret.len() >= UNGUESSABLE) {
            return Ok(());
        }
        let (mut buckets, key) = (lock(&self.0), (kind, subscriber(from)));
        if buckets.get(&key).is_some_and(|bucket| bucket.is_full(RATE)) {
            return Err(Error::OverLimit(
                "too many wrong tokens came from this address: wait a minute".into(),
            ));
        }
        if matched.is_none() && buckets.len() < ADDRESSES {
            buckets.entry(key).or_default().try_add(RATE);
        }
        Ok(())
    }

    pub fn forget_old(&self) {
        lock(&self.0).retain(|_, bucket| bucket.level(RATE) > 0.0);
    }
}
