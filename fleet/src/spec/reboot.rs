//! `[reboot.NAME]`, which says nothing but what it follows.

pub(super) const KEYS: &[&str] = &["on"];
