//! Comparing and signing secrets.

use aws_lc_rs::{constant_time::verify_slices_are_equal, hmac};
use trimtab_protocol::Digest;

/// The time that it takes tells nothing about either.
pub fn is_same(one: impl AsRef<[u8]>, other: impl AsRef<[u8]>) -> bool {
    verify_slices_are_equal(Digest::of(one.as_ref()).as_bytes(), Digest::of(other.as_ref()).as_bytes())
        .is_ok()
}

pub fn mac(key: impl AsRef<[u8]>, message: impl AsRef<[u8]>) -> hmac::Tag {
    hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key.as_ref()), message.as_ref())
}
