//! What a release stored must open in every later one. The fixtures are never edited or made again.

use trimtab_tests::{Lab, Server, assert_has, project};

const FIRST: &str = "d639d48bda6cdb45ee8b401184dd7a4817c21eb9";

/// A fleet repo with two policies and a secret, a device that has converged to `main~`, and its server's data.
fn format_1() -> Lab {
    let mut lab = Lab::local();
    lab.sh(&format!("cp -r '{}/tests/fixtures/format-1/.' .; rm -rf origin.git fleet; git clone -q --bare fleet.bundle origin.git; git clone -q origin.git fleet", project().display()));
    lab.fleet_id = lab.sh("trimtab -C fleet id");
    lab
}

#[test]
fn a_format_1_device_enforces_offline_keeps_its_floor_and_prunes_by_its_records() {
    let lab = format_1();
    let device = lab.device("d");
    assert_has(&lab.read("fleet/devices/d.toml"), &lab.sh(&device.command("identity")));
    lab.sh("trimtab -C fleet check; git -C origin.git update-ref refs/heads/main main~2; rm d/root/wifi");
    let report = device.assert_keeps("hello", "refused", "older than the known policy 2");
    assert_eq!((report.axis("commit"), device.read("wifi").as_str()), (FIRST, "psk=fixture-secret"));

    lab.serve("main");
    assert_eq!(device.once().axis("source"), "current");
    assert_eq!(
        (device.read("taken").as_str(), device.has("made/here"), device.has("made")),
        ("original", false, false)
    );
}

#[test]
fn a_format_1_database_still_has_its_inventory_report_and_events() {
    let lab = format_1();
    lab.sh("rm -rf origin.git; echo word >data/token");
    let server = Server::start(&lab);
    let seen = server.device("d");
    assert_eq!(
        (seen.axis("commit"), seen.axis("sync"), seen.json["versions"]["probe:tool"].as_str()),
        (FIRST, "synced", Some("1.2.3"))
    );
    assert_has(&server.get("/devices/d"), "other content");
}
