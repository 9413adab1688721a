//! What a release stored must open in every later one. The fixtures are never edited or made again.

use trimtab_tests::{GitHost, Lab, Server, assert_has, eventually, project};

const FIRST: &str = "d639d48bda6cdb45ee8b401184dd7a4817c21eb9";

/// A fleet repo with two policies and a secret, a device that has converged to `main~`, and its server's data.
fn format_1() -> Lab {
    fixture("format-1")
}

fn fixture(name: &str) -> Lab {
    let mut lab = Lab::local();
    lab.sh(&format!("cp -r '{}/tests/fixtures/{name}/.' .; rm -rf origin.git fleet; git clone -q --bare fleet.bundle origin.git; git clone -q origin.git fleet", project().display()));
    lab.fleet_id = lab.sh("trimtab -C fleet id");
    lab
}

/// A server drops what is old, so the copy's times are set to `NOW`: these tests must pass on any day.
fn rejuvenate(lab: &Lab, statements: &str) {
    lab.change_database(
        &format!("UPDATE events SET time = NOW; {statements}").replace("NOW", &lab.sh("date +%s")),
    );
}

/// With the dump in place of the SQLite file, where the tests run on PostgreSQL.
fn server_fixture(name: &str) -> Lab {
    let lab = fixture(name);
    if let Some(url) = lab.postgres() {
        lab.sh(&format!("rm data/trimtab.db; psql -qX -v ON_ERROR_STOP=1 {url} -f postgres.sql"));
    }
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
    rejuvenate(&lab, "");
    let server = Server::start(&lab);
    let seen = server.device("d");
    assert_eq!(
        (seen.axis("commit"), seen.axis("sync"), seen.json["versions"]["probe:tool"].as_str()),
        (FIRST, "synced", Some("1.2.3"))
    );
    assert_has(&server.get("/devices/d"), "other content");
}

/// Its device has an app, an edit, a kind of its own and a pause, and has rolled `main~` back.
#[test]
fn a_format_1_device_stays_rolled_back_keeps_its_pause_and_history_and_prunes_every_kind() {
    let lab = fixture("format-1-kinds");
    let device = lab.device("d");
    let good = lab.sh("git -C fleet rev-parse main~2");
    lab.sh("git -C origin.git update-ref refs/heads/main main~; echo tampered >d/root/opt/tool/current/tool");
    let report = device.once();
    assert_eq!(["commit", "sync", "health"].map(|axis| report.axis(axis)), [&good, "rolled-back", "healthy"]);
    assert_eq!(
        (report.actions(), device.read("opt/tool/current/tool")),
        (vec!["restore app:tool".into()], "tool\n".into())
    );
    assert_eq!(
        report.json["warnings"],
        serde_json::json!(["run:follow is paused for 8784 h: from the fixture"])
    );
    assert_has(&lab.sh(&device.command("history")), "download app:tool");

    lab.serve("main");
    device.converge();
    assert_eq!(lab.sh("cd d/root; cat config.txt; ls"), "gpu_mem=16\naudio=on\nconf\nconfig.txt\ncopy\nopt");
}

#[test]
fn a_format_1_bundle_still_brings_its_app() {
    let lab = fixture("format-1-kinds");
    lab.sh("rm -r d/state d/root");
    let device = lab.device("d");
    device.set("branch", "good");
    let report = device.ask("once --from stick");
    assert_eq!((report.code, device.read("opt/tool/current/tool")), (0, "tool\n".into()), "{report:#?}");
}

/// `machine/` has the records that only an agent with a whole machine writes.
#[test]
fn the_format_1_records_of_a_whole_machine_all_open() {
    let lab = fixture("format-1-kinds");
    lab.sh("rm -r d/state/{requests,owned}; cp -r machine/. d/state");
    let report = lab.device("d").ask("status");
    assert_eq!(report.json["warnings"].as_array().unwrap().len(), 1, "only that no agent runs: {report:#?}");
    assert_has(&report.drift().join("\n"), "package:t-a: unsupported");
}

/// A rollout that is halted on `main`, a device `p` that asks to join, and the state of `d`, whose wave has `main~`.
#[test]
fn a_format_3_database_keeps_its_halt_and_enrolment_and_its_device_stays_in_its_wave() {
    let lab = server_fixture("format-3-server");
    rejuvenate(&lab, "UPDATE enrolments SET last = NOW; UPDATE usage SET day = NOW / 86400");
    let server = Server::start(&lab);
    let rollout = server.json("/api/v1/rollout");
    assert_eq!(
        (&rollout["state"], &rollout["waves"][1]["commit"]),
        (&"halted".into(), &lab.sh("git -C fleet rev-parse main~").into())
    );
    assert_has(&server.cli("device pending"), "1 device pending");
    assert!(server.device("c").json["usage"].is_array() && server.get("/devices/c").contains("probe:p"));

    let device = lab.device("d");
    device.set("server", &server.url);
    assert_has(device.once().reason("sync"), "is not open to wave rest");
    assert_eq!(device.read("greeting"), "good");
}

/// `d` has run `run:idle`, which a model proposed and an operator approved, and waits to see whether that helps.
#[test]
fn a_format_4_database_keeps_its_advice_and_approval_and_its_device_does_not_repeat_the_remedy() {
    let lab = server_fixture("format-4-remedies");
    rejuvenate(
        &lab,
        "UPDATE advice SET seen = NOW; UPDATE approvals SET time = NOW, body = replace(body, '' || time, 'NOW')",
    );
    let (device, model) = (lab.device("d"), GitHost::start(&lab));
    let flags = format!(
        "--repo origin.git --adviser-url http://{}/v1 --adviser-model tiny --adviser-threshold 0",
        model.address
    );
    let server = Server::start_with(&lab, "127.0.0.1:0", &flags);
    device.set("server", &server.url);
    let _agent = device.run();
    eventually(
        || server.cli("gap list"),
        |list| list.contains("tiny proposes run:idle: \"from the fixture\""),
    );

    lab.sh("rm d/root/sick");
    let seen = server.wait_for_outcome("d", "helped", "");
    assert_eq!(seen.remedies(), ["helped run:idle", "started run:idle", "approved run:idle"]);
    assert_eq!(seen.json["approvals"][0]["proposed_by"], "tiny");
    assert_eq!((device.read("log").as_str(), model.requests().len()), ("idle\n", 0));
}

/// Its device has rolled a new password back, and keeps the old one, with which its link has come back.
#[test]
fn a_format_1_device_goes_on_with_its_search_for_a_link() {
    let lab = fixture("format-1-link");
    lab.sh("cp -r machine/. d/state; ln -s ../../origin.git d/root/repo");
    let device = lab.device("d");
    let report = device.once();
    assert_has(report.reason("sync"), "came back with file:/wifi with another commit's secrets");
    assert_eq!((device.read("wifi"), report.actions()), ("first-word".into(), Vec::new()), "{report:#?}");
    assert!(report.json["warnings"].is_null(), "{report:#?}");

    lab.sh("printf second-word >d/root/accepted; rm d/root/repo");
    let _agent = device.run();
    device.wait_until_well_at(&lab.sh("git -C fleet rev-parse main"));
    assert!(device.ask("status").json["warnings"].is_null());
}

/// `d` has sent vitals and has run a task, and a remedy has helped it. A request for `later` waits for it.
#[test]
fn a_format_5_database_keeps_its_vitals_tasks_and_track_record() {
    let lab = server_fixture("format-5-vitals");
    let stored: i64 = lab.read("time").trim().parse().unwrap();
    let age = lab.sh("date +%s").parse::<i64>().unwrap() - stored;
    let expiry = stored + 86_400;
    rejuvenate(
        &lab,
        &format!(
            "UPDATE vitals SET hour = NOW / 3600; UPDATE remedy_outcomes SET time = NOW;
            UPDATE approvals SET time = NOW, body = replace(replace(body, '{expiry}', '{}'), '\"time\":' || time, '\"time\":NOW')",
            expiry + age
        ),
    );
    let (device, server) = (lab.device("d"), Server::start(&lab));
    assert_eq!(server.json("/api/v1/devices/d/vitals")["samples"][0]["values"]["queue"], 12.0);
    assert_eq!(server.cli("task show say --device d"), "d: succeeded\nfrom the fixture");
    lab.write("d/root/sick", "");
    device.set("server", &server.url);
    let _agent = device.run();
    eventually(
        || server.cli("gap list"),
        |list| list.contains("helped 1 of 1 time") && list.contains("next     run:cure"),
    );
    eventually(|| device.read("log"), |log| log == "later\n");
}

/// `desk` is support for the site of `d`, and is signed in. The rollout of the second commit is held.
#[test]
fn a_format_6_database_keeps_its_operators_sessions_audit_trail_and_plans() {
    let lab = server_fixture("format-6-team");
    rejuvenate(&lab, "UPDATE sessions SET expires = NOW + 3600; UPDATE audit SET time = NOW");
    let server = Server::start(&lab);
    let (_, devices) = server.ask(lab.read("desk-token").trim(), "GET", "/api/v1/devices");
    assert!(devices.contains("north") && !devices.contains("south"), "{devices}");
    assert_eq!(server.code("/devices/d", &format!("-H 'Cookie: {}'", lab.read("desk-cookie").trim())), "200");
    server.cli("rollout resume");
    let entries = server.json("/api/v1/audit")["entries"].take();
    let actions: Vec<_> = entries.as_array().unwrap().iter().map(|entry| &entry["action"]).collect();
    assert_eq!(actions, ["resume", "sign-in", "hold", "add-operator"]);
    assert_has(
        &server.get(&format!("/rollouts/{}", lab.sh("git -C fleet rev-parse main"))),
        "file:/greeting",
    );
}
