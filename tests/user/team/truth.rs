//! The pages give no false all-clear, and blame no device for the server's own trouble.

use serde_json::json;
use trimtab_tests::{GitHost, Impostor, Lab, Server, assert_has, eventually};

use super::{operators::start, report, section, troubled};

const ALL_CLEAR: &str = "Nothing. No device is failing or silent.";

#[test]
fn there_is_no_all_clear_while_a_filter_hides_a_failure_or_anything_else_needs_a_person() {
    let lab = Lab::local();
    let (well, sick) =
        (Impostor::new(&lab, "well", ""), Impostor::new(&lab, "sick", "labels.ring = \"canary\""));
    let server = start(&lab, "");
    let attention = |path: &str| section(&server, path, "attention");
    report(&well, &server, &json!({}));
    report(&sick, &server, &troubled());
    assert_has(&attention("/?q=well"), "The filter hides 1 device with a problem");
    assert!(!attention("/?q=well").contains(ALL_CLEAR));
    report(&sick, &server, &json!({}));
    assert_has(&attention("/?q=well"), ALL_CLEAR);

    server.cli("rollout hold");
    assert_eq!(attention("/"), "What needs you held The rollout goes on only when someone resumes it.");
    server.cli("rollout resume");
    server.cli("rollout promote");
    report(&sick, &server, &json!({"sync": "rolled-back", "reasons": {"sync": "it broke"}}));
    let rollout = section(&server, "/rollouts", "rollout");
    assert!(
        rollout.contains("open to all, 1 failing")
            && rollout.contains("1 device failing sick")
            && !rollout.contains("done"),
        "{rollout}"
    );

    report(&sick, &server, &json!({}));
    lab.sh("cd fleet; git commit -q --allow-empty --no-gpg-sign -m unsigned; git push -q origin main");
    eventually(|| attention("/"), |text| text.contains("See the notice") && !text.contains(ALL_CLEAR));
    assert_has(&server.try_cli("rollout status").err, "warning: the branch's tip is not in use: commit");
}

#[test]
fn a_wave_whose_only_device_is_pinned_needs_a_person() {
    let lab = Lab::local();
    let first = lab.greet("one");
    let pinned = Impostor::new(&lab, "pinned", &format!("pin = \"{first}\"\nlabels.ring = \"canary\""));
    let rest = Impostor::new(&lab, "rest", "");
    let server = start(&lab, "");
    [&pinned, &rest].iter().for_each(|device| report(device, &server, &json!({})));
    let attention =
        eventually(|| section(&server, "/", "attention"), |text| text.contains("cannot pass wave canary"));
    assert_has(&attention, "pinned is pinned");
}

#[test]
fn a_remedy_that_helped_before_the_gap_came_back_is_not_shown_as_a_success() {
    let lab = Lab::local();
    let device = Impostor::new(&lab, "d", "");
    let server = start(&lab, "");
    report(&device, &server, &troubled());
    server.cli(&format!("gap approve {} run:b --all", server.gap("probe:p", 1)));
    let approval = server.device("d").json["approvals"][0]["approval"].take();
    let helped = json!({"id": "h", "age_seconds": 0, "type": "remedy", "outcome": "helped", "approval": approval, "resource": "probe:p", "remedy": "run:b"});
    report(&device, &server, &json!({"events": [helped]}));
    report(&device, &server, &troubled());
    assert_has(&section(&server, "/", "attention"), "helped last time run:b on 1 device , approved 20");
    assert_has(&server.cli("gap list"), "helped last time");
}

#[test]
fn a_server_that_was_frozen_or_down_blames_only_the_device_that_was_gone_before() {
    let lab = Lab::local();
    let (canary, gone) =
        (Impostor::new(&lab, "canary", "labels.ring = \"canary\""), Impostor::new(&lab, "gone", ""));
    lab.waves(&[("canary", "1h")]);
    lab.greet("one");
    let server = Server::start_on(&lab, "127.0.0.31:0");
    report(&gone, &server, &json!({"heartbeat_seconds": 0}));
    server.wait_for("gone", |seen| seen.axis("link") == "offline");
    report(&canary, &server, &json!({}));
    server.wait_for_rollout(|rollout| rollout["waves"][0]["evidence"]["pending"] == 1);
    let now = || lab.sh("date +%s").parse::<u64>().unwrap();
    let assert_excused = |server: &Server| {
        let (canary, gone) = (server.device("canary"), server.device("gone"));
        assert_has(canary.reason("link"), "the server itself was away");
        assert_has(gone.reason("link"), "check its power");
        assert_eq!(server.json("/api/v1/rollout")["state"], "rolling");
    };

    // It is offline after 5 heartbeats and 2 s. As long is how long it is excused.
    report(&canary, &server, &json!({"heartbeat_seconds": 2}));
    let heard = now();
    lab.sh(&format!("kill -STOP {}", server.process.id()));
    eventually(now, |now| *now > heard + 13);
    lab.sh(&format!("kill -CONT {}", server.process.id()));
    assert_excused(&server);
    let server = Server::start_on(&lab, &server.kill());
    assert_excused(&server);
    assert_has(&section(&server, "/", "attention"), "awaited 1 device");
    report(&canary, &server, &json!({}));
    assert!(!section(&server, "/devices/canary", "timeline").contains("offline"));
}

#[test]
fn a_damaged_database_shows_in_health_metrics_and_pages_with_the_way_to_recover() {
    let lab = Lab::local();
    let device = Impostor::new(&lab, "d", "");
    let server = start(&lab, "");
    let event = |id: &str| json!({"events": [{"id": id, "age_seconds": 0, "type": "commit", "commit": "c"}]});
    report(&device, &server, &event("one"));
    assert_eq!((server.code("/healthz", ""), server.metric("database_ok")), ("200".into(), 1));
    drop(server);
    match lab.postgres() {
        // This is what PostgreSQL says of a page that fails its checksum.
        Some(_) => lab.sql(
            "CREATE FUNCTION rot() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE data_corrupted; END';
            CREATE TRIGGER rot BEFORE INSERT ON events EXECUTE FUNCTION rot()",
        ),
        None => {
            let page = lab.sql("SELECT rootpage - 1 FROM sqlite_schema WHERE name = 'events'");
            lab.sql("PRAGMA wal_checkpoint(TRUNCATE)");
            lab.sh(&format!(
                "dd if=/dev/zero of=data/trimtab.db bs=4096 seek={page} count=1 conv=notrunc 2>&1"
            ))
        }
    };
    let chat = GitHost::start(&lab);
    let server = Server::start_with(
        &lab,
        "127.0.0.1:0",
        &format!("--repo origin.git --alert-url http://{}/", chat.address),
    );
    assert_eq!(device.report(&server, &event("two")), "500");
    assert_has(&server.try_cli("status").err, "warning: the database is damaged");
    eventually(
        || chat.requests().iter().any(|request| request.body.contains("\"event\":\"database\"")),
        |is_sent| *is_sent,
    );
    assert_eq!(
        (
            server.code("/healthz", ""),
            lab.read("page").contains("restore a backup"),
            server.metric("database_ok")
        ),
        ("503".into(), true, 0)
    );
    for path in ["/", "/devices", "/devices/d"] {
        assert_has(&server.get(path), "the database is damaged");
    }
}

#[test]
fn the_overview_names_the_devices_that_do_not_enforce_two_signatures() {
    let lab = Lab::local();
    let devices = ["old", "new"].map(|id| Impostor::new(&lab, id, ""));
    lab.sh("ssh-keygen -q -t ed25519 -N '' -f second; cd fleet; trimtab trust add-signer ../second.pub --key ../key");
    let server = start(&lab, "");
    report(&devices[0], &server, &json!({"agent": "0.1.0"}));
    report(&devices[1], &server, &json!({"agent": "0.2.0"}));
    assert!(!server.get("/").contains("not enforced"));
    lab.sh("cd fleet; trimtab trust signatures 2 --key ../key; git add -A; git commit -qm two; trimtab endorse --key ../second; git push -q origin main");
    let attention = eventually(
        || section(&server, "/", "attention"),
        |text| text.contains("signatures not enforced 1 device"),
    );
    assert_has(&attention, "1 device with agent 0.1.0");
    assert_eq!(
        ["old", "new"].map(|id| server.get(&format!("/devices/{id}")).contains("may not enforce")),
        [true, false]
    );
}
