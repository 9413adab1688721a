//! Waves, with a real server and running agents.

use serde_json::{Value, json};
use trimtab_tests::{Device, Lab, Process, Server, assert_has, eventually};

const QUICK: [(&str, &str); 2] = [("canary", "1s"), ("early", "1s")];

/// Its agents learn of a push only by a hint.
fn devices<'a>(lab: &'a Lab, rings: &[(&str, usize)]) -> Vec<Device<'a>> {
    ["interval", "poll"].iter().for_each(|key| lab.unset(key));
    lab.setting("heartbeat", "\"3s\"");
    let ids = rings
        .iter()
        .flat_map(|(ring, count)| (0..*count).map(move |number| (ring, format!("{ring}-{number}"))));
    let enrol = |(ring, id): (_, String)| {
        let device = lab.device(&id);
        device.declare(&format!("labels.ring = \"{ring}\""));
        device
    };
    ids.map(enrol).collect()
}

fn run(devices: &[Device], server: &Server) -> Vec<Process> {
    devices.iter().for_each(|device| device.set("server", &server.url));
    devices.iter().map(Device::run).collect()
}

#[track_caller]
fn wait_for_greeting(devices: &[Device], text: &str) {
    eventually(
        || devices.iter().map(|device| device.read("greeting")).collect::<Vec<_>>(),
        |all| all.iter().all(|own| own == text),
    );
}

#[track_caller]
fn wait_until_done(server: &Server, commit: &str) {
    server.wait_for_rollout(|rollout| rollout["tip"] == commit && rollout["state"] == "done");
    let is_there = |device: &Value| {
        device["commit"] == commit && device["standing"] == "well" || device["link"] == "never-seen"
    };
    eventually(
        || server.json("/api/v1/devices"),
        |page| page["devices"].as_array().unwrap().iter().all(is_there),
    );
}

fn open(rollout: &Value) -> Value {
    rollout["waves"].as_array().unwrap().iter().map(|wave| wave["commit"].clone()).collect()
}

#[track_caller]
fn assert_never_took(devices: &[Device], commit: &str) {
    for device in devices {
        assert!(
            !device.log().contains(&format!("commit {} is", &commit[..10])),
            "{}: {}",
            device.id,
            device.log()
        );
    }
}

#[test]
fn thirty_agents_take_good_commits_in_three_waves_and_bad_ones_only_as_canaries() {
    let lab = Lab::local();
    let all = devices(&lab, &[("canary", 3), ("early", 9), ("main", 19)]);
    let (fleet, newcomer) = all.split_at(30);
    let (canaries, early, rest) = (&fleet[..3], &fleet[3..12], &fleet[12..]);
    lab.waves(&QUICK);
    let first = lab.greet("one");
    let server = Server::start_on(&lab, "127.0.0.8:0");
    let mut agents = run(fleet, &server);
    wait_until_done(&server, &first);

    // A good commit: each wave has it only after every device of the wave before.
    let good = lab.greet("two");
    wait_until_done(&server, &good);
    let written = |wave: &[Device]| {
        let times = wave.iter().map(|device| {
            lab.folder.join(&device.id).join("root/greeting").metadata().unwrap().modified().unwrap()
        });
        (times.clone().min().unwrap(), times.max().unwrap())
    };
    let soak = std::time::Duration::from_secs(1);
    assert!(written(canaries).1 + soak <= written(early).0 && written(early).1 + soak <= written(rest).0);

    // A bad one, and its revert.
    lab.role("file.\"/greeting\".content = \"bad\"\nprobe.broken.command = [\"false\"]");
    let bad = lab.push();
    let rollout = server.wait_for_rollout(|rollout| rollout["state"] == "halted");
    assert_eq!(open(&rollout), json!([bad, good, good]));
    assert_has(&server.cli("rollout status"), " rolled back: probe:broken");
    canaries
        .iter()
        .for_each(|canary| drop(server.wait_for(&canary.id, |seen| seen.axis("sync") == "rolled-back")));
    assert_has(server.device("main-0").reason("sync"), "is not open to wave rest yet");
    let revert =
        lab.sh("cd fleet; git revert --no-edit HEAD >/dev/null; git push -q origin main; git rev-parse HEAD");
    wait_until_done(&server, &revert);
    wait_for_greeting(fleet, "two");
    assert_never_took(&fleet[3..], &bad);

    // A second push while the first soaks in the middle wave.
    lab.waves(&[QUICK[0], ("early", "1h")]);
    let third = lab.greet("three");
    wait_for_greeting(early, "three");
    let fourth = lab.greet("four");
    wait_for_greeting(&fleet[..12], "four");
    let midway = json!([fourth, fourth, revert]);
    assert_eq!(open(&server.json("/api/v1/rollout")), midway);

    // The database is lost there. A new device of the last wave then gets that wave's commit.
    let address = server.kill();
    lab.lose_database();
    let server = Server::start_on(&lab, &address);
    assert_eq!(open(&server.wait_for_rollout(|rollout| rollout["state"] == "rolling")), midway);
    let _newcomer = run(newcomer, &server);
    server.wait_for(&newcomer[0].id, |seen| seen.axis("commit") == revert);
    wait_for_greeting(&all[12..], "two");
    assert_never_took(rest, &fourth);
    server.cli("rollout promote early");
    wait_until_done(&server, &fourth);
    assert_never_took(rest, &third);

    // Canaries that go silent halt it, and coming back does not undo that.
    lab.waves(&[("canary", "1h"), QUICK[1]]);
    let fifth = lab.greet("five");
    wait_for_greeting(canaries, "five");
    agents.drain(..3);
    let rollout = server.wait_for_rollout(|rollout| rollout["state"] == "halted");
    assert_has(rollout["waves"][0]["reason"].as_str().unwrap(), "went silent after the offer");
    let _canaries = run(canaries, &server);
    canaries.iter().for_each(|canary| drop(server.wait_for(&canary.id, |seen| seen.is_well())));
    let server = Server::start_on(&lab, &server.kill());
    assert_eq!(server.json("/api/v1/rollout")["state"], "halted");
    assert_has(&server.cli("rollout resume"), "is rolling out");
    assert_never_took(&all[3..], &fifth);
}

#[test]
fn a_hold_outlasts_a_push_and_a_restart_and_a_signed_skip_passes_it() {
    let lab = Lab::local();
    let fleet = devices(&lab, &[("canary", 1), ("main", 1)]);
    let first = lab.greet("one");
    let server = Server::start_on(&lab, "127.0.0.9:0");
    let _agents = run(&fleet, &server);
    wait_until_done(&server, &first);
    assert_has(&server.try_cli("rollout hold").err, "the fleet has no waves");
    lab.waves(&[("canary", "1h")]);
    wait_until_done(&server, &lab.push());

    server.cli("rollout hold");
    let second = lab.greet("two");
    server.wait_for_tip(&second);
    let server = Server::start_on(&lab, &server.kill());
    server.wait_for("canary-0", |seen| seen.reason("sync").contains("is not open to wave canary"));
    assert_has(&server.try_cli("rollout promote").err, "is held");
    assert_never_took(&fleet, &second);

    // The commit that skips is not the tip by the time that anyone looks.
    lab.role("file.\"/greeting\".content = \"urgent\"");
    lab.sh("git -C fleet commit -qam Urgent -m 'Trimtab-Waves: skip'");
    let last = lab.greet("later");
    wait_for_greeting(&fleet, "urgent");
    server.cli("rollout resume");
    wait_for_greeting(&fleet[..1], "later");
    assert_has(
        &server.try_cli(&format!("rollout promote --commit {second}")).err,
        &format!("has commit {}", &last[..10]),
    );
    assert_never_took(&fleet[1..], &last);
    assert_has(
        &server.cli(&format!("rollout promote --json --commit {last}")),
        "an operator passed wave canary",
    );
    wait_until_done(&server, &last);
}

#[test]
fn a_canary_that_is_cut_off_between_its_greeting_and_its_first_report_halts_the_rollout() {
    let lab = Lab::local();
    let fleet = devices(&lab, &[("canary", 1), ("main", 1)]);
    lab.setting("heartbeat", "\"1s\"");
    lab.waves(&QUICK[..1]);
    lab.greet("one");
    let server = Server::start(&lab);
    fleet.iter().for_each(|device| device.set("server", &server.url));
    server.wait_for_rollout(|rollout| rollout["waves"][0]["evidence"]["absent"] == 1);
    // `plan` greets, and never reports.
    assert_eq!(fleet[0].ask("plan").actions(), ["write file:/greeting"]);
    let rollout = server.wait_for_rollout(|rollout| rollout["state"] == "halted");
    assert_has(rollout["waves"][0]["reason"].as_str().unwrap(), "went silent after the offer");
}
