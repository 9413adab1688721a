//! What the server hands to devices and later recognises without having stored it.
//!
//! A nonce is a serial number and its MAC, so a replayed report cannot take a device's nonce away.
//! The serial is the time in microseconds. A server knows nothing of the messages from before its start, so no older
//! nonce begins a session there.

use std::sync::atomic::{AtomicU64, Ordering};

use aws_lc_rs::hmac;
use trimtab_protocol::report::DeviceKey;

use super::mac::is_same;
use crate::clock::{DAY, now_in_micros};

pub struct Nonces {
    key: hmac::Key,
    last: AtomicU64,
    /// No serial up to this begins a session.
    void: AtomicU64,
}

impl Nonces {
    pub fn new(key: &str) -> Self {
        Self {
            key: hmac::Key::new(hmac::HMAC_SHA256, key.as_bytes()),
            last: AtomicU64::new(0),
            void: AtomicU64::new(0),
        }
    }

    fn next(&self) -> u64 {
        self.last.fetch_max(now_in_micros(), Ordering::Relaxed);
        self.last.fetch_add(1, Ordering::Relaxed)
    }

    pub fn void_all(&self) {
        self.void.store(self.next(), Ordering::Relaxed);
    }

    pub fn void(&self) -> u64 {
        self.void.load(Ordering::Relaxed)
    }

    fn tag(&self, text: &str) -> String {
        hex::encode(&hmac::sign(&self.key, text.as_bytes()).as_ref()[..12])
    }

    fn nonce(&self, serial: u64, device: &str, boot: &str) -> String {
        format!("{serial}.{}", self.tag(&format!("nonce {serial} {device} {boot}")))
    }

    pub fn issue(&self, device: &str, boot: &str) -> String {
        self.nonce(self.next(), device, boot)
    }

    /// `None` unless it was issued to that device in that boot.
    pub fn serial_of(&self, nonce: &str, device: &str, boot: &str) -> Option<u64> {
        let serial = nonce.split_once('.')?.0.parse().ok()?;
        is_same(self.nonce(serial, device, boot), nonce).then_some(serial)
    }

    /// `USER:PASSWORD` for the mirror, good until the end of the next day.
    pub fn mirror_token(&self, device: &str, key: &DeviceKey, now: i64) -> String {
        format!(
            "{device}:{}",
            self.tag(&format!("ticket {} {device} {}", now / DAY, String::from(key.clone())))
        )
    }

    pub fn is_mirror_token(&self, offered: &str, device: &str, key: &DeviceKey, now: i64) -> bool {
        [now, now - DAY].iter().any(|time| is_same(self.mirror_token(device, key, *time), offered))
    }
}
