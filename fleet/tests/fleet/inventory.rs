use trimtab_fleet::{Desired, Fleet};

use crate::{assert_problem, outline, render, tree};

const ROLE: (&str, &[u8]) = (
    "roles/r/role.toml",
    b"match = {}\nvars = { port = 80, loud = false, name = \"none\" }\nfile.\"/f\".content = \"{{ labels.site }} {{ vars.port + 1 }} {{ vars.loud }} {{ vars.name }}\"",
);

fn sheet(bytes: &[u8]) -> Result<Desired, String> {
    render(&[("devices/all.csv", bytes), ROLE])
}

#[test]
fn a_sheet_reads_the_same_however_it_was_saved() {
    let clean = "id,site,vars.port,vars.loud,vars.name\nd,Köln,8080,true,007\n";
    let utf16: Vec<u8> =
        format!("\u{feff}{}", clean.replace(',', "\t")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    let windows_1252: Vec<u8> = clean.chars().map(|c| c as u8).collect();
    for bytes in [
        clean.as_bytes(),
        &utf16,
        &windows_1252,
        format!("\u{feff}sep=;\r\n{}", clean.replace(',', ";").replace('\n', "\r\n")).as_bytes(),
        "Our devices,,\n\n ID , Site ,VARS.PORT,vars.loud,vars.name,\n,,,,,\n d ,\"Köln\", 8080 ,TRUE,007,"
            .as_bytes(),
    ] {
        assert_eq!(
            outline(&sheet(bytes).unwrap()),
            ["file:/f Köln 8081 true 007"],
            "{}",
            String::from_utf8_lossy(bytes)
        );
    }
}

#[test]
fn an_empty_cell_is_unset_and_an_id_keeps_its_zeros() {
    assert_eq!(outline(&sheet(b"id,site,vars.port\nd,x,\n").unwrap()), ["file:/f x 81 false none"]);
    assert!(Fleet::read(tree(&[("devices/all.csv", b"id\n007\n")])).unwrap().device("007").is_ok());
}

#[test]
fn what_is_ambiguous_or_damaged_names_its_line() {
    for (text, expected) in [
        (
            "id,site,vars.port\n\nd,x,8.080\n",
            "devices/all.csv:3: vars.port is `8.080`, but its default at roles/r/role.toml:2 is a whole number",
        ),
        ("id,site\nd,x\nd,y\n", "devices/all.csv:3: device d is also at devices/all.csv:2"),
        ("id,site\nd\n", "devices/all.csv:2: this row has 1 of the header's 2 cells"),
        ("id,site\nd,Berlin, Mitte\n", "devices/all.csv:2: `Mitte` is in a column without a name"),
        ("id,site\nd,\"x\ne,y\n", "devices/all.csv:2: a cell in this row runs over several lines"),
        ("id,site\n,x\n", "devices/all.csv:2: this row has no id"),
        ("id,site,Site\n", "devices/all.csv:1: column `Site` repeats an earlier one"),
        ("name,site\nd,x\n", "no header row has a column `id`"),
        ("id,retired\nd,maybe\n", "retired is `maybe`"),
        ("id,key\nd,AAAA\n", "devices/all.csv:2: key is not an ssh-ed25519 public key"),
        ("id\n../d\n", "cannot be a device id"),
        (
            "id\n1.23457E15\n",
            "devices/all.csv:2: the id 1.23457E15 is a long number that a spreadsheet has rounded",
        ),
    ] {
        assert_problem(sheet(text.as_bytes()), expected);
    }
    assert_problem(render(&[("devices/d.yaml", b"")]), "devices/d.yaml: this is not an inventory file");
}

#[test]
fn a_cell_that_looks_typed_but_has_no_default_is_warned_of() {
    let desired = sheet(b"id,site,vars.port,vars.debug,vars.note\nd,x,1,false,hello\n").unwrap();
    assert!(
        matches!(&desired.warnings[..], [only] if only.message.starts_with("vars.debug has no default")),
        "{:?}",
        desired.warnings
    );
}
