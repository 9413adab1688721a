//! Making each report count once.
//!
//! A nonce is a serial number and its MAC, so handing one out stores nothing, and a replayed report
//! cannot take a device's nonce away. Only the newest (serial, counter) of each device is kept. The
//! MAC's key dies with the process, and every older nonce with it.

use std::{
    collections::HashMap,
    sync::{
        Mutex, PoisonError,
        atomic::{AtomicU64, Ordering},
    },
};

use aws_lc_rs::{constant_time::verify_slices_are_equal, hmac, rand::SystemRandom};
use trimtab_fleet::report::Report;

pub struct Nonces {
    key: hmac::Key,
    serial: AtomicU64,
    newest: Mutex<HashMap<String, (u64, u64)>>,
}

impl Nonces {
    pub fn new() -> anyhow::Result<Self> {
        let key = hmac::Key::generate(hmac::HMAC_SHA256, &SystemRandom::new())?;
        Ok(Self { key, serial: AtomicU64::new(1), newest: Mutex::default() })
    }

    fn nonce(&self, report: &Report, serial: u64) -> String {
        let tag =
            hmac::sign(&self.key, format!("{serial} {} {}", report.status.device, report.boot).as_bytes());
        format!("{serial}.{}", hex::encode(&tag.as_ref()[..12]))
    }

    /// For a report whose signature is good. If it does not count, returns a nonce with which the next will.
    pub fn admit(&self, report: &Report) -> Result<(), String> {
        let serial = report.nonce.split_once('.').and_then(|(serial, _)| serial.parse().ok());
        let genuine = serial.filter(|&serial| {
            verify_slices_are_equal(self.nonce(report, serial).as_bytes(), report.nonce.as_bytes()).is_ok()
        });
        let mut newest = self.newest.lock().unwrap_or_else(PoisonError::into_inner);
        let newest = newest.entry(report.status.device.clone()).or_default();
        match genuine.map(|serial| (serial, report.counter)).filter(|position| position > newest) {
            Some(position) => {
                *newest = position;
                Ok(())
            }
            None => Err(self.nonce(report, self.serial.fetch_add(1, Ordering::Relaxed))),
        }
    }
}
