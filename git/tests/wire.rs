//! Properties of the parsers that read what a host sends.

use flate2::{Compression, read::ZlibEncoder};
use proptest::{
    collection::vec,
    prelude::*,
    test_runner::{Config, RngSeed},
};
use trimtab_git::{
    Address, PullError, bundle,
    wire::{Commits, Incoming, Packets, Scanner, is_commit_id, read_greeting, read_pack},
};

/// Hands bytes out in pieces of one size, as a network may.
struct Pieces<'a>(std::slice::Chunks<'a, u8>);

impl Incoming for Pieces<'_> {
    fn more(&mut self, buffer: &mut Vec<u8>) -> Result<bool, PullError> {
        Ok(self.0.next().map(|piece| buffer.extend(piece)).is_some())
    }
}

fn packet(data: &[u8]) -> Vec<u8> {
    [format!("{:04x}", data.len() + 4).as_bytes(), data].concat()
}

fn pack_in(bytes: &[u8], piece: usize) -> Result<Vec<u8>, PullError> {
    let mut pack = Vec::new();
    let sink = |bytes: &[u8]| {
        pack.extend(bytes);
        Ok(std::ops::ControlFlow::Continue(()))
    };
    read_pack(&mut Packets::new(Pieces(bytes.chunks(piece))), sink).map(|()| pack)
}

/// Lines of the protocol in any order, with noise in between.
fn babble() -> impl Strategy<Value = Vec<u8>> {
    let line = "(version [12]|# service=x|ERR .{0,9}|fetch=shallow filter|[0-9a-fg]{39,41} refs/heads/main(\0side-band-64k)?)\n?";
    let piece = prop_oneof![
        6 => line.prop_map(|line| packet(line.as_bytes())),
        3 => "000[0-4]".prop_map(String::into_bytes),
        1 => vec(any::<u8>(), 0..9),
    ];
    vec(piece, 0..8).prop_map(|pieces| pieces.concat())
}

/// A pack entry of the given type. Only the inflated stream tells its length.
fn entry(kind: u8, data: &[u8]) -> Vec<u8> {
    let mut bytes = vec![0x80 | kind << 4, 1];
    bytes.extend(if kind == 6 { &[0x81, 0][..] } else { &[] });
    std::io::copy(&mut ZlibEncoder::new(data, Compression::fast()), &mut bytes)
        .expect("memory does not fail");
    bytes
}

proptest! {
    #![proptest_config(Config { cases: 512, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_greeting_reads_the_same_in_any_pieces_and_gives_only_a_well_formed_tip(bytes in babble(), piece in 1..40usize) {
        let whole = read_greeting(&mut Packets::new(&bytes[..]), "main");
        prop_assert_eq!(&whole, &read_greeting(&mut Packets::new(Pieces(bytes.chunks(piece))), "main"));
        match whole {
            Ok((_, tip)) => prop_assert!(tip.is_none_or(|tip| is_commit_id(&tip))),
            Err(error) => prop_assert!(!error.to_string().contains(char::is_control)),
        }
    }

    #[test]
    fn a_pack_arrives_exactly_or_not_at_all(parts in vec(vec(any::<u8>(), 0..50), 1..6), piece in 1..40usize, cut in 1..60usize) {
        let data = parts.iter().flat_map(|part| [packet(b"\x02progress"), packet(&[b"\x01", &part[..]].concat())]);
        let answer = [packet(b"shallow x"), b"0000".into(), packet(b"NAK"), data.collect::<Vec<_>>().concat(), b"0000".into()].concat();
        prop_assert_eq!(pack_in(&answer, piece), Ok(parts.concat()));
        prop_assert!(pack_in(&answer[..answer.len().saturating_sub(cut)], piece).is_err());
    }

    #[test]
    fn the_commits_of_a_pack_are_taken_whole_and_nothing_after_them(
        commits in vec((prop_oneof![Just(1u8), Just(6)], vec(any::<u8>(), 0..6000)), 0..5),
        rest in vec(2..4u8, 0..3),
        piece in 1..3000usize,
    ) {
        let front: Vec<u8> = commits.iter().flat_map(|(kind, data)| entry(*kind, &[&[1, 1], &data[..]].concat())).collect();
        let header = |count: usize| [b"PACK\0\0\0\x02\0\0\0", &[count as u8][..]].concat();
        let pack = [header(commits.len() + rest.len()), front.clone(), rest.iter().flat_map(|kind| entry(*kind, b"x")).collect(), vec![0x10; 20]].concat();
        let mut reader = Commits::default();
        prop_assert!(pack.chunks(piece).any(|piece| reader.feed(piece).unwrap().is_break()));
        let taken = reader.into_pack();
        prop_assert_eq!(&taken[..taken.len() - 20], [header(commits.len()), front].concat());
    }

    #[test]
    fn noise_in_a_pack_gives_no_more_than_it_brought(noise in vec(any::<u8>(), 0..200)) {
        let mut reader = Commits::default();
        let _ = reader.feed(&[b"PACK\0\0\0\x02\0\0\0\x09\x91", &noise[..]].concat());
        prop_assert!(reader.into_pack().len() <= 12 + 1 + noise.len() + 20);
    }

    #[test]
    fn a_bundle_header_gives_only_a_well_formed_tip(text in "(# v[234] git bundle\n)?((-|@)?[0-9a-fg]{39,41} refs/heads/(main|x)\n){0,3}\n?") {
        if let Ok(tip) = bundle::read_header(&mut text.as_bytes(), "main") {
            let line = format!("\n{tip} refs/heads/main\n");
            prop_assert!(is_commit_id(&tip) && text.contains(&line) && !text.contains("\n-"));
        }
    }

    #[test]
    fn a_bundles_files_are_found_whatever_they_hold(files in proptest::collection::vec("(# v1 trimtab artifact 0{64} [0-9]{1,25}\n|.|\n){0,5}", 0..4), rest in "[^#]{0,300}") {
        let line = |file: &String| bundle::artifact_line(trimtab_fleet::Digest::of(file.as_bytes()), file.len() as u64);
        let whole = files.iter().map(|file| line(file) + file).collect::<String>() + &rest;
        let mut reader = std::io::Cursor::new(&whole);
        let found = bundle::read_enclosures(&mut reader).unwrap();
        let found: Vec<_> = found.iter().map(|file| &whole[file.offset as usize..][..file.size as usize]).collect();
        prop_assert_eq!(found, files);
        prop_assert_eq!(&whole[reader.position() as usize..], rest);
    }

    #[test]
    fn an_address_never_prints_its_password(scheme in "(https?|ssh|git)://|", rest in "[a-z0-9:/.@\\[\\]-]{0,20}") {
        let printed = match format!("{scheme}me:PASSWORD@{rest}").parse::<Address>() {
            Ok(address) => format!("{address} {address:?}"),
            Err(message) => message.into(),
        };
        prop_assert!(!printed.contains("PASSWORD"), "{printed}");
    }
}

#[test]
fn small_deltas_that_stand_for_gigabytes_are_refused_unread() {
    // A base of one byte, and a result of 31 MiB.
    let delta = entry(6, &[1, 0x80, 0x80, 0xc0, 0x0f]);
    let mut scanner = Scanner::default();
    scanner.feed(b"PACK\0\0\0\x02\0\0\x13\x88").unwrap();
    let (taken, error) = (0..).find_map(|count| Some((count, scanner.feed(&delta).err()?))).unwrap();
    assert_eq!((taken, error.to_string().contains("512 MiB once unpacked")), (16, true));
}
