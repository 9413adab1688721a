//! The bytes that this process has pulled and downloaded, for the server's account of data used.

use std::sync::{Mutex, PoisonError};

static BYTES: Mutex<u64> = Mutex::new(0);

pub fn count(bytes: u64) {
    *BYTES.lock().unwrap_or_else(PoisonError::into_inner) += bytes;
}

pub fn total() -> u64 {
    *BYTES.lock().unwrap_or_else(PoisonError::into_inner)
}
