//! What the server hands to devices and later recognises without having stored it.
//!
//! A nonce is a serial number and its MAC, so a replayed report cannot take a device's nonce away.
//! The MAC's key dies with the process, and every older nonce and ticket with it.

use std::sync::atomic::{AtomicU64, Ordering};

use aws_lc_rs::{hmac, rand::SystemRandom};
use trimtab_fleet::report::DeviceKey;

use crate::tokens::is_same;

const DAY: i64 = 86_400;

pub struct Nonces {
    key: hmac::Key,
    serial: AtomicU64,
}

impl Nonces {
    pub fn new() -> anyhow::Result<Self> {
        Ok(Self {
            key: hmac::Key::generate(hmac::HMAC_SHA256, &SystemRandom::new())?,
            serial: AtomicU64::new(1),
        })
    }

    fn tag(&self, text: &str) -> String {
        hex::encode(&hmac::sign(&self.key, text.as_bytes()).as_ref()[..12])
    }

    fn nonce(&self, serial: u64, device: &str, boot: &str) -> String {
        format!("{serial}.{}", self.tag(&format!("nonce {serial} {device} {boot}")))
    }

    pub fn issue(&self, device: &str, boot: &str) -> String {
        self.nonce(self.serial.fetch_add(1, Ordering::Relaxed), device, boot)
    }

    /// `None` unless this process issued it to that device in that boot.
    pub fn serial_of(&self, nonce: &str, device: &str, boot: &str) -> Option<u64> {
        let serial = nonce.split_once('.')?.0.parse().ok()?;
        is_same(self.nonce(serial, device, boot), nonce).then_some(serial)
    }

    /// `USER:PASSWORD` for the mirror, good until the end of the next day.
    pub fn ticket(&self, device: &str, key: &DeviceKey, now: i64) -> String {
        format!(
            "{device}:{}",
            self.tag(&format!("ticket {} {device} {}", now / DAY, String::from(key.clone())))
        )
    }

    pub fn is_ticket(&self, offered: &str, device: &str, key: &DeviceKey, now: i64) -> bool {
        [now, now - DAY].iter().any(|time| is_same(self.ticket(device, key, *time), offered))
    }
}
