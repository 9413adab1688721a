//! `trimtab device label`

use trimtab_tests::{Lab, assert_has};

#[test]
fn a_device_moves_with_its_secrets_or_not_at_all() {
    let lab = Lab::local();
    let device = lab.device("d");
    device.declare("labels = { site = \"north\", old = \"x\" } # by the door");
    lab.role("file.\"/wifi\".content = \"{{ secrets.wifi }}\"");
    lab.write("fleet/roles/south/role.toml", "match.site = \"south\"\nfile.\"/south\".content = \"\"");
    lab.write(
        "fleet/roles/broken/role.toml",
        "match.site = \"west\"\nfile.\"/west\".content = \"{{ vars.none }}\"",
    );
    lab.sh("for site in north south; do echo word-of-$site | trimtab -C fleet secret set wifi --match site=$site; done 2>&1");
    lab.push();
    device.converge();
    for (command, why) in [
        ("trimtab -C fleet device label d site=west", "vars.none"),
        ("trimtab -C fleet device label d site=suoth", "no scope gives d the secret `wifi`"),
        ("trimtab -C fleet device label d site=south,ring=x", "several labels"),
        ("trimtab -C fleet device label e site=south", "not in the inventory"),
        ("trimtab -C fleet device label d --remove ring", "has no label `ring`"),
        ("HOME=$PWD/stranger trimtab -C fleet device label d site=south", "its secrets cannot follow"),
    ] {
        assert_has(&lab.refused(command), why);
        assert_eq!(lab.sh("git -C fleet status --porcelain"), "");
    }
    let said = lab.sh("trimtab -C fleet device label d site=south --remove old 2>&1");
    ["gains roles/south", "loses secrets/site-north", "trimtab secret rotate"]
        .iter()
        .for_each(|part| assert_has(&said, part));
    assert_has(&lab.read("fleet/devices/d.toml"), "labels = { site = \"south\" } # by the door");
    lab.push();
    device.converge();
    assert_eq!((device.read("wifi"), device.has("south")), ("word-of-south".into(), true));
}

#[test]
fn a_row_of_a_sheet_is_changed_where_it_stands() {
    let lab = Lab::local();
    lab.write("fleet/devices/all.csv", "id;site;ring\r\na;north;canary\r\nb;north;canary\r\n");
    lab.sh("trimtab -C fleet device label b 'site=south; east' floor=2 --remove ring");
    assert_eq!(
        lab.read("fleet/devices/all.csv"),
        "id;site;ring;floor\r\na;north;canary;\r\nb;\"south; east\";;2\r\n"
    );
    assert_has(&lab.refused("trimtab -C fleet device label b pin=x"), "pin");
}
