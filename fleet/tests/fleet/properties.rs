use base64::{Engine, engine::general_purpose::STANDARD};
use proptest::{
    collection::vec,
    prelude::*,
    sample::Index,
    test_runner::{Config, RngSeed},
};
use trimtab_fleet::{
    Fleet, Renderer,
    trust::{AllowedSigners, Commit, Fault, verify},
};

use crate::{render, tree};

/// From stock `git commit -S`.
const SIGNED: &[u8] = include_bytes!("signed.commit");
const ROLE: &[u8] = include_bytes!("../../../fleet-repo-example/roles/sensor/role.toml");
const SHEET: &[u8] = b"id;kind;vars.port;vars.sensors.x;retired\r\nd;gateway;80;\"a;b\";no\r\n";

/// `bytes` with a few bytes changed, added or removed.
fn mutated(bytes: &'static [u8]) -> impl Strategy<Value = Vec<u8>> {
    let byte = prop_oneof![any::<u8>(), proptest::sample::select(&b"\n\r \"',;.=[]{}%/0"[..])];
    vec((any::<Index>(), byte, 0..3), 1..4).prop_map(|edits| {
        let mut bytes = bytes.to_vec();
        for (index, byte, how) in edits {
            let index = index.index(bytes.len());
            match how {
                0 => bytes[index] = byte,
                1 => bytes.insert(index, byte),
                _ => drop(bytes.remove(index)),
            }
        }
        bytes
    })
}

proptest! {
    #![proptest_config(Config { cases: 256, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_changed_commit_verifies_only_if_it_still_says_the_same(bytes in mutated(SIGNED)) {
        let original = Commit::parse("", SIGNED).unwrap();
        prop_assert!(matches!(original.signer(), Some(Ok(_))));
        if let Some(commit) = Commit::parse("", &bytes).filter(|commit| matches!(commit.signer(), Some(Ok(_)))) {
            prop_assert_eq!((commit.substance(), commit.tree, commit.parents, commit.message), (original.substance(), original.tree, original.parents, original.message));
        }
    }

    #[test]
    fn noise_is_never_a_signature(noise in vec(any::<u8>(), 0..300)) {
        let armored = format!("-----BEGIN SSH SIGNATURE-----\n{}\n-----END SSH SIGNATURE-----", STANDARD.encode([b"SSHSIG\0\0\0\x01", &noise[..]].concat()));
        prop_assert!(verify(armored.as_bytes(), "git", b"").is_err());
    }

    #[test]
    fn a_damaged_role_or_sheet_renders_or_names_its_file(role in mutated(ROLE), sheet in mutated(SHEET)) {
        for (role, sheet) in [(&role[..], SHEET), (ROLE, &sheet[..])] {
            if let Err(message) = render(&[("roles/r/role.toml", role), ("roles/r/collect", b""), ("devices/all.csv", sheet)]) {
                prop_assert!(message.lines().all(|line| line.starts_with("roles/r/role.toml:") || line.starts_with("devices")), "{message}");
            }
        }
    }

    #[test]
    fn rendering_many_devices_gives_what_rendering_each_does(
        picks in vec(any::<Index>(), 1..4),
        rows in vec((0..2, 0..2, 0..2, 0..2), 2..9),
    ) {
        const USES: [&str; 17] = [
            r#"content = "{{ vars.a }}""#,
            r#"content = "{{ device.id }}", owner = "u{{ labels.x }}""#,
            r#"content = "{{ device.id }}", after = ["user:u{{ labels.y }}"]"#,
            r#"content = "{{ device.id }} {{ facts.os }}", edit = "line""#,
            r#"content = "{{ vars['b'] }}{{ labels.x }}""#,
            r#"content = "{{ vars . a }}""#,
            r#"content = "{{ vars | tojson }}""#,
            r#"content = "{% set all = labels %}{{ all.y }}""#,
            r#"content = "{{ '}}' ~ vars.b }}""#,
            r#"content = "{{ device.id }}""#,
            r#"content = "{%- include 'b.j2' %}""#,
            r#"content = "{{ vars.t.c }}""#,
            r#"template = "outer.j2""#,
            r#"template = "{{ 'b' if true }}.j2""#,
            r#"content = "", when = "labels.x == '1'""#,
            r#"content = "{{ item }}", each = "[labels.y]""#,
            r#"content = "{{ vars.a if labels.x == '1' else vars.nope }}""#,
        ];
        let files = picks.iter().enumerate().map(|(number, pick)| format!("file.\"/{number}\" = {{ {} }}\n", pick.get(&USES)));
        let role = files.fold("match = {}\nvars = { a = 0, b = 0, t.c = 0 }\nuser = { u0 = {}, u1 = {} }\n".to_owned(), |role, file| role + &file);
        let rows = rows.iter().enumerate().map(|(id, (a, b, x, y))| format!("d{id},{a},{b},{b},{x},{y}\n"));
        let sheet = rows.fold("id,vars.A,vars.b,vars.t.c,x,y\n".to_owned(), |sheet, row| sheet + &row);
        let fleet = Fleet::read(tree(&[
            ("roles/r/role.toml", role.as_bytes()),
            ("roles/s/role.toml", b"match.y = '1'\nfile.'/2' = { content = 'more', edit = 'line' }"),
            ("roles/r/outer.j2", b"{% extends 'b.j2' %}"),
            ("roles/r/b.j2", b"{{ vars.b }}"),
            ("devices/all.csv", sheet.as_bytes()),
        ])).unwrap();
        let mut renderer = Renderer::new(&fleet);
        for device in fleet.devices() {
            prop_assert_eq!(renderer.render(&device.id).map(|desired| desired.digest), fleet.render(&device.id).map(|desired| desired.digest));
        }
    }

    #[test]
    fn an_allowed_signers_file_without_the_key_allows_nothing(text in "([a*,!\"= \n]|cert-authority|namespaces|valid-after|ssh-ed25519|AAAA){0,30}") {
        let key = Commit::parse("", SIGNED).unwrap().signer().unwrap().unwrap();
        prop_assert!(!AllowedSigners::parse("file", &text, |_| Some(0)).0.allow(&key, 0));
    }
}

/// The key and R are the curve's neutral point, which lax Ed25519 accepts for every message.
#[test]
fn a_signature_that_only_lax_ed25519_accepts_is_bad() {
    let field = |bytes: &[u8]| [&u32::try_from(bytes.len()).unwrap().to_be_bytes()[..], bytes].concat();
    let neutral: [u8; 32] = std::array::from_fn(|index| u8::from(index == 0));
    let tagged = |bytes: &[u8]| field(&[field(b"ssh-ed25519"), field(bytes)].concat());
    let blob = [
        b"SSHSIG\0\0\0\x01".to_vec(),
        tagged(&neutral),
        field(b"git"),
        field(b""),
        field(b"sha512"),
        tagged(&[neutral, [0; 32]].concat()),
    ];
    let armored = format!(
        "-----BEGIN SSH SIGNATURE-----\n{}\n-----END SSH SIGNATURE-----",
        STANDARD.encode(blob.concat())
    );
    assert_eq!(verify(armored.as_bytes(), "git", b"anything"), Err(Fault::Bad));
}
