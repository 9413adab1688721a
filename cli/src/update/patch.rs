//! Making a patch.

use std::{
    fs,
    io::{self, BufWriter, Cursor},
};

use anyhow::{Context, Result};
use lzma_rust2::{XzOptions, XzWriter};
use trimtab_agent::patch::{WINDOW_BYTES, apply};
use trimtab_fleet::{
    Digest,
    spec::download::{LARGEST_UNPACKED, Patch},
};

use super::files::Release;

/// A patch that is larger than this share of the release is not worth a device's work.
const MOST_PERCENT: u64 = 80;

fn packer(window: u32) -> io::Result<XzWriter<Vec<u8>>> {
    let mut options = XzOptions::with_preset(9);
    (options.lzma_options.dict_size, options.lzma_options.nice_len, options.lzma_options.pb) =
        (window, 273, 0);
    XzWriter::new(Vec::new(), options)
}

fn make(old: &[u8], new: &[u8]) -> io::Result<Vec<u8>> {
    let mut steps = BufWriter::new(packer(WINDOW_BYTES)?);
    bidiff::simple_diff(old, new, &mut steps)?;
    steps.into_inner()?.finish()
}

/// `None`, with a warning, if there is no useful one.
pub fn between(old: &Release, new: &Release) -> Result<Option<(Patch, Vec<u8>)>> {
    let lacking = |why: &str| {
        remark!("warning: there is no patch from the release {}: {why}", old.sha256.short());
        Ok(None)
    };
    if old.unpacked.size.max(new.unpacked.size) > LARGEST_UNPACKED {
        return lacking(&format!(
            "only files that unpack to at most {} GiB are patched",
            LARGEST_UNPACKED >> 30
        ));
    }
    let before = fs::read(&old.unpacked_file)?;
    let bytes = make(&before, &fs::read(&new.unpacked_file)?)?;
    apply(&bytes[..], Cursor::new(before), new.unpacked, io::sink())
        .context("a patch that was just made does not apply")?;
    let size = bytes.len() as u64;
    if size * 100 > new.size * MOST_PERCENT {
        return lacking(
            "it would save little. Too much has changed, or the files inside are compressed one by one, as in a zip",
        );
    }
    Ok(Some((Patch { from: old.base, sha256: Digest::of(&bytes), size }, bytes)))
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use proptest::{collection::vec, prelude::*, sample::Index, test_runner::RngSeed};
    use trimtab_fleet::spec::download::Unpacked;

    use super::*;

    /// What `patch` writes, and whether it is accepted as `new`.
    fn applied(patch: &[u8], old: &[u8], new: &[u8]) -> (Vec<u8>, bool) {
        let (mut out, wanted) = (Vec::new(), Unpacked { sha256: Digest::of(new), size: new.len() as u64 });
        let result = apply(patch, Cursor::new(old), wanted, &mut out);
        (out, result.is_ok())
    }

    fn packed(steps: &[u8], window: u32) -> Vec<u8> {
        let mut packer = packer(window).unwrap();
        packer.write_all(steps).unwrap();
        packer.finish().unwrap()
    }

    fn steps(old: &[u8], new: &[u8]) -> Vec<u8> {
        let mut steps = Vec::new();
        bidiff::simple_diff(old, new, &mut steps).unwrap();
        steps
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 32, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_patch_gives_the_new_file_and_a_damaged_one_gives_that_or_an_error(
            old in vec(any::<u8>(), 1..2000),
            added in vec(any::<u8>(), 1..100),
            cuts in any::<[Index; 2]>(),
            flaws in vec(any::<(Index, u8)>(), 1..8),
        ) {
            let new = [&old[..cuts[0].index(old.len())], &added, &old[cuts[1].index(old.len())..]].concat();
            let (patch, steps) = (make(&old, &new).unwrap(), steps(&old, &new));
            prop_assert_eq!(applied(&patch, &old, &new), (new.clone(), true));
            for (at, byte) in flaws {
                let damaged = |bytes: &[u8]| [&bytes[..at.index(bytes.len())], &[byte], &bytes[at.index(bytes.len()) + 1..]].concat();
                for patch in [damaged(&patch), packed(&damaged(&steps), 4096), patch[..at.index(patch.len())].into()] {
                    let (out, is_accepted) = applied(&patch, &old, &new);
                    prop_assert!(out.len() <= new.len() && (!is_accepted || out == new));
                }
            }
        }
    }

    #[test]
    fn a_patch_that_wants_much_memory_or_gives_nothing_for_long_is_refused() {
        let steps = steps(b"old", b"new");
        let idle = [&steps[..8], &[0; 30_000], &steps[8..]].concat();
        let patches = [packed(&steps, WINDOW_BYTES), packed(&steps, 4 << 20), packed(&idle, 4096)];
        assert_eq!(patches.map(|patch| applied(&patch, b"old", b"new").1), [true, false, false]);
    }
}
