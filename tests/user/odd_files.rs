//! Whatever a file was like, the agent alters only what is declared, and pruning gives it back whole.

use std::{
    fs::{self, Permissions},
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::Path,
};

use rustix::fs::{XattrFlags, getxattr, setxattr};
use trimtab_tests::{Dice, Lab, assert_has};

const SEED: u64 = 14;
const FILES: usize = 240;
const LINES: [&[u8]; 12] =
    [b"a=1", b"a=1", b"a=2 ", b"  b=2", b"b=5", b"c=3", b"", b"", b"\t", b"[part]", b"# caf\xe9", b"x\ry"];
const WORDS: [&[u8]; 7] = [b"a=1", b"a=1", b"b=2", b"b=5", b"c=\"3 4\"", b"quiet", b"caf\xe9"];
/// The owner may write, and the group may read by an entry that the mask narrows.
const ACL: [u8; 36] = [
    2, 0, 0, 0, 1, 0, 6, 0, 255, 255, 255, 255, 4, 0, 6, 0, 255, 255, 255, 255, 16, 0, 4, 0, 255, 255, 255,
    255, 32, 0, 0, 0, 255, 255, 255, 255,
];

#[derive(Clone, Debug, PartialEq)]
struct Snapshot {
    bytes: Vec<u8>,
    mode: u32,
    attributes: [Option<Vec<u8>>; 2],
}

fn snapshot(path: &Path) -> Snapshot {
    let attribute = |name| {
        let mut value = [0; 64];
        getxattr(path, name, &mut value[..]).ok().map(|length| value[..length].to_vec())
    };
    Snapshot {
        bytes: fs::read(path).unwrap(),
        mode: fs::symlink_metadata(path).unwrap().mode(),
        attributes: ["user.note", "system.posix_acl_access"].map(attribute),
    }
}

struct Case {
    /// The value of `edit`, or else how the whole file is managed.
    how: &'static str,
    original: Snapshot,
    /// What another program appends in the middle.
    appended: &'static str,
    has_mode: bool,
}

fn create(dice: &mut Dice, path: &Path) -> Case {
    let how =
        dice.pick(&["line", "line", "line", "block", "words", "words", "whole", "absent", "link", "initial"]);
    let mut bytes = dice.pick::<&[u8]>(&[b"", b"", b"\xef\xbb\xbf"]).to_vec();
    for _ in 0..dice.below(8) {
        bytes.extend(match how {
            "words" => [dice.pick::<&[u8]>(&[b" ", b" ", b"  ", b"\t"]), dice.pick(&WORDS)].concat(),
            _ => [dice.pick(&LINES), dice.pick::<&[u8]>(&[b"\n", b"\n", b"\r\n"])].concat(),
        });
    }
    if how == "block" && dice.below(3) == 0 {
        bytes.extend(b"# BEGIN Trimtab\nb=0\r\n# END Trimtab\n");
    }
    let end = if how == "words" { ["", "\n", "\r\n", " \n\n"] } else { ["", "", "a=9", "last"] };
    bytes.extend(dice.pick(&end).as_bytes());
    fs::write(path, &bytes).unwrap();
    for (name, value) in [("user.note", &b"\0odd\n"[..]), ("system.posix_acl_access", &ACL)] {
        if dice.below(3) == 0 {
            setxattr(path, name, value, XattrFlags::empty()).unwrap();
        }
    }
    fs::set_permissions(
        path,
        Permissions::from_mode(dice.pick(&[0o644, 0o640, 0o440, 0o4755, 0o2750, 0o1644])),
    )
    .unwrap();
    let original = snapshot(path);
    let may_grow =
        matches!(how, "line" | "block") && bytes.ends_with(b"\n") && original.mode & 0o6200 == 0o200;
    Case {
        how,
        original,
        appended: if may_grow { dice.pick(&["", "theirs\r\n"]) } else { "" },
        has_mode: dice.below(4) == 0,
    }
}

fn declaration(dice: &mut Dice, index: usize, case: &Case) -> String {
    let content = dice.pick(&["a=7", "a=1", "a=7\\nb=5", "new\\nb=8", "b=2\\na=2"]);
    let replaces = dice.pick(&["[]", "['a=']", "['a=', 'b=']"]);
    let keys = match case.how {
        "absent" => return format!("file.\"/f{index}\".state = \"absent\"\n"),
        "link" => return format!("link.\"/f{index}\".target = \"elsewhere\"\n"),
        "whole" => String::new(),
        "initial" => ", initial = true".into(),
        "block" => ", edit = \"block\"".into(),
        how => format!(", edit = \"{how}\", replaces = {replaces}"),
    };
    format!(
        "file.\"/f{index}\" = {{ content = \"{content}\"{keys}{} }}\n",
        if case.has_mode { ", mode = \"0660\"" } else { "" }
    )
}

/// The lines that no edit is about, each with its own end, or the words.
fn untouched(bytes: &[u8], how: &str) -> Vec<Vec<u8>> {
    let body = bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes);
    let parts = match how {
        "words" => body.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty()).collect::<Vec<_>>(),
        _ => body.split_inclusive(|byte| *byte == b'\n').collect(),
    };
    let is_edited = |part: &[u8]| {
        ["a=", "b=", "new", "last", "# BEGIN", "# END"]
            .iter()
            .any(|start| part.trim_ascii().starts_with(start.as_bytes()))
    };
    parts.into_iter().filter(|part| !is_edited(part)).map(Vec::from).collect()
}

#[test]
fn only_what_is_declared_changes_and_pruning_gives_back_every_byte_bit_and_attribute() {
    let (lab, mut dice) = (Lab::local(), Dice::new(SEED));
    let device = lab.device("d");
    let path = |index| lab.folder.join(format!("d/root/f{index}"));
    let mut cases: Vec<_> = (0..FILES).map(|index| create(&mut dice, &path(index))).collect();
    for round in 0..3 {
        lab.role(
            &cases
                .iter()
                .enumerate()
                .map(|(index, case)| declaration(&mut dice, index, case))
                .collect::<String>(),
        );
        lab.push();
        device.converge();
        for (index, case) in
            cases.iter_mut().enumerate().filter(|(_, case)| !matches!(case.how, "absent" | "link"))
        {
            let (now, was) = (snapshot(&path(index)), &case.original);
            let story = format!(
                "f{index}, {}: {} -> {}",
                case.how,
                was.bytes.escape_ascii(),
                now.bytes.escape_ascii()
            );
            assert_eq!(now.attributes[0], was.attributes[0], "{story}");
            assert!(case.has_mode || (now.mode, &now.attributes) == (was.mode, &was.attributes), "{story}");
            if case.how != "whole" {
                assert_eq!(untouched(&now.bytes, case.how), untouched(&was.bytes, case.how), "{story}");
                assert_eq!(
                    now.bytes.starts_with(b"\xef\xbb\xbf"),
                    was.bytes.starts_with(b"\xef\xbb\xbf"),
                    "{story}"
                );
            }
            if round == 1 && !case.appended.is_empty() {
                fs::write(path(index), [&now.bytes, case.appended.as_bytes()].concat()).unwrap();
                case.original.bytes.extend(case.appended.as_bytes());
            }
        }
        device.assert_quiet();
    }
    lab.greet("");
    device.converge();
    for (index, Case { how, original, .. }) in cases.iter().enumerate() {
        let now = snapshot(&path(index));
        assert_eq!(
            now,
            *original,
            "f{index}, {how}: {} -> {}",
            original.bytes.escape_ascii(),
            now.bytes.escape_ascii()
        );
    }
}

#[test]
fn what_an_edit_would_damage_is_refused_by_name_and_stays_as_it_is() {
    let lab = Lab::local();
    let device = lab.device("d");
    for (make, keys, why) in [
        (r"printf '\xff\xfea\0=\0\n\0' >f", r#"edit = "line", content = "b""#, "is binary or UTF-16"),
        (r"printf 'a\rb\r' >f", r#"edit = "block", content = "c""#, "carriage return alone"),
        (r"printf 'caf\xe9\n' >f", r#"edit = "line", content = "thé""#, "is not in UTF-8"),
        (r#"echo 'a="b' >f"#, r#"edit = "words", content = "c""#, "has a quote that is not closed"),
        ("echo a >f", r#"edit = "words", content = 'c="d'"#, "its content has a quote"),
        (r"echo 'a \' >f", r#"edit = "line", content = "b""#, "ends in a backslash"),
        ("echo a >f; ln f g", r#"edit = "line", content = "b""#, "is a hard link"),
    ] {
        lab.sh(&format!("cd d/root; rm -f f g; {make}"));
        let before = lab.fingerprint("d/root/f");
        lab.role(&format!("file.\"/f\" = {{ {keys} }}"));
        lab.push();
        let report = device.once();
        assert_has(report.reason("sync"), "file:/f: ");
        assert_has(report.reason("sync"), why);
        assert_eq!(lab.fingerprint("d/root/f"), before);
    }
    lab.role("file.\"/f\" = { content = \"a\\n\", mode = \"0600\" }");
    lab.push();
    device.converge_by(&["set-mode file:/f"]);
    assert_eq!(
        (lab.mode("d/root/f"), lab.mode("d/root/g")),
        (0o600, 0o644),
        "its other name is not declared"
    );
}

#[test]
fn a_new_file_inherits_the_acl_of_its_directory_and_a_replaced_one_does_not() {
    let lab = Lab::local();
    let device = lab.device("d");
    lab.write("d/root/old", "theirs");
    setxattr(lab.folder.join("d/root"), "system.posix_acl_default", &ACL, XattrFlags::empty()).unwrap();
    lab.role("file.\"/old\".content = \"ours\"\nfile.\"/new\".content = \"ours\"");
    lab.push();
    device.converge();
    assert_eq!(
        ["old", "new"].map(|name| snapshot(&lab.folder.join("d/root").join(name)).attributes[1].is_some()),
        [false, true]
    );
}
