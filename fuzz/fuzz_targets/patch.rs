//! A patch, and the steps inside one.
#![no_main]

use std::io::{Cursor, Write};

use lzma_rust2::{XzOptions, XzWriter};
use trimtab_agent::patch::apply;
use trimtab_fleet::{Digest, spec::download::Unpacked};

/// What bidiff's steps begin with.
const HEADER: [u8; 8] = [0xdf, 0xb1, 0, 0, 0, 0x10, 0, 0];

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (old, new) = ([7; 1000], [8; 300]);
    let mut packer = XzWriter::new(Vec::new(), XzOptions::with_preset(0)).unwrap();
    packer.write_all(&[&HEADER, bytes].concat()).unwrap();
    for patch in [bytes, &packer.finish().unwrap()] {
        let (mut out, wanted) = (Vec::new(), Unpacked { sha256: Digest::of(&new), size: new.len() as u64 });
        let result = apply(patch, Cursor::new(old), wanted, &mut out);
        assert!(out.len() <= new.len() && (result.is_err() || out == new));
    }
});
