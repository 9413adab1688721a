//! What a host or a USB stick sends.
#![no_main]

use trimtab_git::{
    bundle,
    wire::{Commits, Packets, Scanner, is_commit_id, read_greeting, read_pack, read_tip},
};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let tips = [
        read_greeting(&mut Packets::new(bytes), "main").ok().and_then(|(_, tip)| tip),
        read_tip(&mut Packets::new(bytes), "main").ok().flatten(),
        bundle::read_header(&mut &*bytes, "main").ok(),
    ];
    assert!(tips.iter().flatten().all(|tip| is_commit_id(tip)));
    let enclosures = bundle::read_enclosures(&mut std::io::Cursor::new(bytes)).unwrap_or_default();
    assert!(enclosures.iter().all(|enclosure| enclosure.offset <= bytes.len() as u64));
    let _ = Scanner::default().feed(&[b"PACK\0\0\0\x02\0\0\0\x09", bytes].concat());
    let mut commits = Commits::default();
    let _ = read_pack(&mut Packets::new(bytes), |bytes| commits.feed(bytes));
    assert!(commits.into_pack().len() <= bytes.len() + 32);
});
