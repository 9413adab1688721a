//! `trimtab shard`, and the commands that keep its layout.

use trimtab_tests::{Device, Lab, Server, assert_has};

fn add_sheet(lab: &Lab) {
    lab.sh("cd fleet; mkdir -p devices; (echo 'id;site'; seq -f 'k-%03g;rome' 250) >devices/all.csv");
}

/// The files of the inventory and the keys that are not in their sharded place.
fn loose(lab: &Lab) -> String {
    lab.sh("cd fleet; find devices secrets/*/keys -maxdepth 1 -type f")
}

#[test]
fn sharding_changes_nothing_on_a_device_and_commands_keep_the_layout() {
    let lab = Lab::local();
    let pi = lab.device("pi");
    add_sheet(&lab);
    lab.sh("cd fleet; echo '# on the roof' >>devices/pi.toml; echo hunter22 | trimtab secret set word");
    lab.role("file.\"/word\".content = \"{{ secrets.word }}\"");
    lab.push();
    pi.converge();

    let sharded = lab.try_sh("trimtab -C fleet shard");
    assert_has(&sharded.out, "Sharded 251 devices: wrote 3 files, and moved 2 keys");
    assert_has(&sharded.err, "agent 0.1.0 cannot read this layout");
    assert_has(&lab.sh("cat fleet/devices/by-id/k-001/pi.toml"), "# on the roof");
    let plan = lab.try_sh("trimtab -C fleet plan");
    assert_eq!(plan.code, 0, "{}", plan.out);
    assert_has(&plan.out, "agent 0.2.0 or newer, for the sharded layout");
    assert_has(&lab.sh("trimtab -C fleet shard"), "Nothing to change");
    lab.push();
    pi.converge_by(&[]);

    lab.sh("cd fleet; trimtab secret rotate; trimtab device retire k-100");
    lab.push();
    lab.sh("cd fleet; echo near | trimtab secret set word --match site=oslo");
    lab.sh(
        "cd fleet; trimtab device label pi site=oslo; trimtab device label k-200 site=oslo; trimtab check",
    );
    assert_eq!(
        (loose(&lab).as_str(), lab.sh("find fleet/secrets -name 'age1*' | wc -l").as_str()),
        ("", "4")
    );
    lab.push();
    pi.converge_by(&["write file:/word"]);
    // Offline, from the stored excerpt.
    lab.sh("mv origin.git gone.git; rm pi/root/word");
    pi.once();
    assert_eq!(pi.read("word"), "near");
}

#[test]
fn an_accepted_device_gets_a_row_in_its_range_and_its_key_in_its_folder() {
    let lab = Lab::local();
    lab.sh("cd fleet; trimtab shard; echo hunter22 | trimtab secret set word");
    add_sheet(&lab);
    lab.sh("trimtab -C fleet shard");
    lab.role("file.\"/word\".content = \"{{ labels.site }} {{ secrets.word }}\"");
    lab.push();
    let server = Server::start_with(&lab, "127.0.0.1:0", "--repo origin.git --poll 200ms --mirror");
    let (url, fleet) = (&server.url, &lab.fleet_id);
    lab.write(
        "new/agent.toml",
        &format!(
            "repo = \"{url}/fleet.git\"\nserver = \"{url}\"\nfleet = \"{fleet}\"\ndevice = \"k-100a\"\n\
             join_token_file = \"../data/join-token\"\nstate_dir = \"state\"\nroot = \"root\"\n"
        ),
    );
    lab.sh("mkdir new/root");
    let new = Device::new(&lab, "new");
    trimtab_tests::eventually(
        || (new.once(), server.cli("device pending")).1,
        |list| list.contains("1 device"),
    );
    server.cli("device accept k-100a --label site=oslo");
    assert_eq!(lab.sh("git -C fleet status --porcelain devices").trim(), "M devices/by-id/k-001/k-085.csv");
    assert_eq!(loose(&lab), "");
    server.wait_for_tip(&lab.push());
    new.converge();
    assert_eq!(new.read("word"), "oslo hunter22");
}

#[test]
fn a_refusal_changes_nothing_and_a_second_run_finishes_a_failed_one() {
    let lab = Lab::local();
    add_sheet(&lab);
    let before = lab.sh("cat fleet/devices/all.csv");
    for (cause, mend, message) in [
        ("echo k-085.csv >.gitignore", "rm .gitignore", "Git ignores devices/by-id/k-001/k-085.csv"),
        (
            "printf 'id,site\\nk-007\\n' >devices/cut.csv",
            "rm devices/cut.csv",
            "devices/cut.csv:2: this row has",
        ),
        ("mkdir -p devices/by-id/k-001/k-085.csv", "rmdir devices/by-id/k-001/k-085.csv", "nothing is lost"),
    ] {
        assert_eq!(lab.sh("find fleet/devices -type f"), "fleet/devices/all.csv");
        let failed = lab.try_sh(&format!("cd fleet; {cause}; trimtab shard"));
        assert_has(&failed.err, message);
        assert_eq!((failed.code, &lab.sh("cat fleet/devices/all.csv")), (1, &before));
        lab.sh(&format!("cd fleet; {mend}"));
    }
    assert_has(&lab.try_sh("trimtab -C fleet check").err, "run `trimtab shard`");
    assert_has(&lab.sh("cd fleet; trimtab shard; trimtab check"), "valid for 250 devices");
}
