use std::collections::{BTreeMap, BTreeSet};

use proptest::{
    collection::{btree_set, vec},
    prelude::*,
    test_runner::{Config, RngSeed},
};
use trimtab_fleet::{
    Digest, Fleet, Tree,
    inventory::{
        reshard::{Changes, plan},
        shard::{FOLDER, range_of, sheet_stem},
    },
    secrets::key_folder,
    update::Update,
};

use crate::{assert_problem, render, tree};

type Files = BTreeMap<String, Vec<u8>>;

const ROLE: &str =
    "match = {}\nvars = { gain = 1.0 }\nfile.\"/f\".content = \"{{ labels | tojson }} {{ vars | tojson }}\"";

fn as_tree(files: &Files) -> Tree {
    let frame = [("fleet.toml", "format = 1\nname = \"test\""), ("roles/r/role.toml", ROLE)];
    frame.map(|(path, text)| (path.to_owned(), text.into())).into_iter().chain(files.clone()).collect()
}

fn digests(files: &Files) -> BTreeMap<String, Digest> {
    let fleet = Fleet::read(as_tree(files)).unwrap();
    fleet.devices().map(|device| (device.id.clone(), fleet.render(&device.id).unwrap().digest)).collect()
}

fn steps(changes: &Changes) -> usize {
    changes.moves.len() + changes.writes.len() + changes.removals.len()
}

/// Makes the changes, but stops after as many as `stop` says. Returns how many there were.
fn shard_until(files: &mut Files, stop: impl FnOnce(usize) -> usize) -> usize {
    let changes = plan(&as_tree(files)).unwrap();
    let mut budget = 0..stop(steps(&changes));
    for ((from, to), _) in changes.moves.iter().zip(&mut budget) {
        let bytes = files.remove(from).expect(from);
        assert!(
            files.insert(to.clone(), bytes.clone()).is_none_or(|old| old == bytes),
            "{to} is overwritten"
        );
    }
    for ((path, text), _) in changes.writes.iter().zip(&mut budget) {
        files.insert(path.clone(), text.clone().into());
    }
    changes.removals.iter().zip(budget).for_each(|(path, _)| drop(files.remove(path).unwrap()));
    steps(&changes)
}

fn shard(files: &mut Files) -> usize {
    shard_until(files, |all| all)
}

/// The one file that a device reads, found from names alone.
fn own_file(files: &Files, id: &str) -> String {
    let inside = || files.keys().filter_map(|path| path.strip_prefix(FOLDER)?[1..].split_once('/'));
    let folder = range_of(id, inside().map(|(folder, _)| folder)).unwrap();
    let toml = format!("{FOLDER}/{folder}/{id}.toml");
    if files.contains_key(&toml) {
        return toml;
    }
    let stems = inside().filter(|(own, _)| *own == folder).filter_map(|(_, name)| sheet_stem(name));
    format!("{FOLDER}/{folder}/{}.csv", range_of(id, stems).unwrap())
}

const NOTE: &str = "see;\"the,\"list";

/// The ways in which the sheets of one fleet differ. The last two have columns that no file can have together.
fn sheet(style: usize, ids: &[&String]) -> Vec<u8> {
    let (head, row) = [
        ("id,site,vars.gain\n", "ID,Köln,2.5\n"),
        ("sep=;\r\nOur devices;;\r\n\r\nSite;ID;VARS.GAIN;\r\n", "\"a;b\";ID;1,5;\r\n"),
        ("id\tnote\tvars.text\n", "ID\t\"Köln\na,b,c,d,e,f,g,h,i\"\t\"say \"\"hi\"\"\n# so\"\n"),
        ("id|vars.a|retired\n", "ID|x|no\n"),
        ("id,vars.A.b,key\n", "ID,y,\n"),
    ][style];
    let rows: String = ids.iter().map(|id| row.replace("ID", id)).collect();
    let text = format!("{head}{rows}{}", if style == 3 { format!("# {NOTE}\n") } else { String::new() });
    match style {
        0 => text.chars().map(|c| c as u8).collect(),
        2 => format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        _ => text.into(),
    }
}

/// Each id goes to a sheet, or to a TOML file if its style is 5 or more.
fn drop_in(files: &mut Files, round: usize, devices: &[(String, usize)]) {
    for style in 0..5 {
        let of_style =
            |(id, own): &&(String, usize)| if id.starts_with("README") { style == 0 } else { *own == style };
        let ids: Vec<_> = devices.iter().rev().filter(of_style).map(|(id, _)| id).collect();
        if !ids.is_empty() {
            files.insert(format!("devices/{round}-{style}.csv"), sheet(style, &ids));
        }
    }
    for (id, _) in devices.iter().filter(|(id, style)| *style >= 5 && !id.starts_with("README")) {
        files.insert(format!("devices/{id}.toml"), format!("# about {id}\nlabels.site = \"x\"").into());
    }
}

proptest! {
    #![proptest_config(Config { cases: 12, rng_seed: RngSeed::Fixed(18), failure_persistence: None, max_shrink_iters: 0, ..Config::default() })]

    #[test]
    fn sharding_changes_no_device_even_if_it_is_interrupted(
        ids in btree_set("(README|[0aAbB])[-.aAbB1]{0,4}", 1..700),
        styles in vec(0..7usize, 1..9),
        first in (0..3usize, 1..12usize),
        stop in any::<prop::sample::Index>(),
    ) {
        let count = ids.len();
        let devices = ids.into_iter().zip(styles.into_iter().cycle()).enumerate();
        let (early, late): (Vec<_>, Vec<_>) = devices.partition(|(at, _)| *at >= first.0 * count / 3 && at % first.1 == 0);
        let (mut files, mut plain) = (Files::new(), Files::new());
        for (round, devices) in [early, late].into_iter().enumerate() {
            let devices: Vec<_> = devices.into_iter().map(|(_, device)| device).collect();
            [&mut files, &mut plain].into_iter().for_each(|files| drop_in(files, round, &devices));
            // Where ids differ only in case, no name may be left for a file between two rows whose columns clash.
            prop_assume!(!plan(&as_tree(&files)).is_err_and(|refusal| refusal.to_string().contains("would not read the same")));
            shard_until(&mut files, |all| stop.index(all + 1));
            shard(&mut files);
        }
        let expected = digests(&plain);
        prop_assert_eq!(&digests(&files), &expected);
        prop_assert_eq!(shard(&mut files), 0);
        for (id, digest) in expected.iter().step_by(23) {
            let path = own_file(&files, id);
            let alone = Fleet::read(as_tree(&Files::from([(path.clone(), files[&path].clone())]))).unwrap();
            let desired = alone.render(id).unwrap();
            let excerpt = alone.excerpt(&desired);
            prop_assert!(excerpt.get(&path).is_some());
            prop_assert_eq!([desired.digest, Fleet::read(excerpt).unwrap().render(id).unwrap().digest], [*digest; 2]);
        }
        let has = |files: &Files, words: &str| files.values().filter(|bytes| String::from_utf8_lossy(bytes).contains(words)).count();
        prop_assert_eq!(has(&files, "# about"), has(&plain, "# about"));
        for words in ["Our devices", "# see"] {
            prop_assert_eq!(has(&files, words) > 0, has(&plain, words) > 0);
        }
        let sheets: Vec<_> = files.keys().filter(|path| path.ends_with(".csv")).collect();
        prop_assert_eq!(sheets.iter().map(|path| path.to_lowercase()).collect::<BTreeSet<_>>().len(), sheets.len());
        prop_assert!(files.keys().all(|path| path.starts_with(FOLDER)));
    }
}

fn numbered(ids: impl Iterator<Item = String>) -> Vec<u8> {
    format!("id,site\n{}", ids.map(|id| id + ",x\n").collect::<String>()).into()
}

#[test]
fn a_second_run_touches_only_the_files_whose_rows_change() {
    let mut files =
        Files::from([("devices/all.csv".into(), numbered((0..20_000).map(|n| format!("d{n:05}"))))]);
    assert!(Fleet::read(as_tree(&files)).unwrap().warnings()[0].message.contains("all 20000 devices"));
    shard(&mut files);
    assert_eq!((files.len(), own_file(&files, "d12345").as_str()), (200, "devices/by-id/d10000/d12300.csv"));
    let before = files.clone();
    let new = (0..150).map(|n| format!("d00250-{n:03}")).chain(["a".into()]);
    files.insert("devices/new.csv".into(), numbered(new));
    files.get_mut("devices/by-id/d10000/d10000.csv").unwrap().extend(b"e,x\n");
    let problems = Fleet::read(as_tree(&files)).err().unwrap().to_string();
    assert_eq!(
        problems,
        "devices/by-id/d10000/d10000.csv:102: device e looks for its entry in devices/by-id/d10000/d19900.csv: move it there, or run `trimtab shard`"
    );
    shard(&mut files);
    let changed = files.iter().filter(|(path, bytes)| before.get(*path) != Some(bytes));
    let changed: Vec<_> = changed.map(|(path, _)| &path[FOLDER.len() + 1..path.len() - 4]).collect();
    assert_eq!(
        changed,
        ["d00000/d00000", "d00000/d00200", "d00000/d00250-033", "d00000/d00250-117", "d10000/d19900"]
    );
    assert_eq!(Fleet::read(as_tree(&files)).unwrap().warnings(), []);
}

#[test]
fn an_entry_where_its_device_does_not_look_is_a_problem() {
    for (path, text, right) in [
        ("a/d.toml", "", "c/d.toml"),
        ("d.toml", "", "c/d.toml"),
        ("a/a.csv", "id\nd", "c/d.csv"),
        ("c/d.CSV", "id\nd", "c/d.csv"),
    ] {
        let files = [(&*format!("{FOLDER}/{path}"), text.as_bytes()), ("devices/by-id/c/README.md", b"")];
        assert_problem(render(&files), &format!("looks for its entry in {FOLDER}/{right}"));
    }
    assert_problem(render(&[("devices/by-id/a/b/d.toml", b"")]), "this is not an inventory file");
}

#[test]
fn two_different_entries_for_one_device_are_refused() {
    let files = [("devices/a.csv", &b"id,site\nd,x"[..]), ("devices/b.csv", b"id,site\nd,y")];
    let problems = plan(&tree(&files)).unwrap_err().to_string();
    assert!(problems.starts_with("devices/b.csv:2: device d is also at devices/a.csv:2"), "{problems}");
}

#[test]
fn the_layout_needs_the_second_agent_and_its_update_is_found_in_an_invalid_commit() {
    let own = format!(
        "agent.update = {{ version = \"9.0.0\", url = \"https://example.com/a\", sha256 = \"{}\" }}",
        "0".repeat(64)
    );
    let with = |more: &str| tree(&[("devices/by-id/a/d.toml", format!("{own}\n{more}").as_bytes())]);
    let need = Fleet::read(with("")).unwrap().needs_agent().unwrap().to_string();
    assert_eq!(need, "agent 0.2.0 or newer, for the sharded layout at devices/by-id/a/d.toml");
    assert!(Update::wanted(&with("unknown = 1"), "d").is_some());
    assert_eq!(key_folder("age1xyz0"), "x/y/z");
}
