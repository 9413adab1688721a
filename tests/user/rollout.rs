//! Waves, with a real server and running agents.

use serde_json::{Value, json};
use trimtab_tests::{Behaviour, Device, GitHost, Lab, Process, Server, assert_has, eventually};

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

/// From here on, `key` commits and `bob` or `carol` endorses.
fn ask_for_two_signatures(lab: &Lab) {
    for name in ["bob", "carol"] {
        lab.key(name);
        lab.sh(&format!("trimtab -C fleet trust add-signer ../{name}.pub --key ../key"));
    }
    lab.push();
    lab.sh("git -C fleet branch -q -u origin/main; trimtab -C fleet trust signatures 2 --key ../key");
}

fn endorse(lab: &Lab, key: &str) -> String {
    lab.sh(&format!(
        "cd fleet; trimtab endorse --key ../{key} >/dev/null; git push -q origin HEAD:main; git rev-parse HEAD"
    ))
}

#[track_caller]
fn wait_for_fallback(server: &Server, commit: &str, problem: &str) {
    server.wait_for_tip(commit);
    eventually(|| server.get("/"), |page| page.contains("tip is not in use") && page.contains(problem));
}

#[test]
fn a_server_that_loses_its_data_under_an_unendorsed_tip_goes_on_from_the_last_endorsed_commit() {
    let lab = Lab::local();
    let (fleet, host) = (devices(&lab, &[("canary", 1), ("main", 1)]), GitHost::start(&lab));
    let flags = format!("--repo {} --poll 200ms --mirror", host.url());
    ask_for_two_signatures(&lab);
    lab.greet("one");
    let first = endorse(&lab, "bob");
    let mut server = Server::start_with(&lab, "127.0.0.61:0", &flags);
    fleet.iter().for_each(|device| device.set("repo", &format!("{}/fleet.git", server.url)));
    let _agents = run(&fleet, &server);
    wait_until_done(&server, &first);
    lab.waves(&[("canary", "1h")]);
    lab.push();
    let old = endorse(&lab, "bob");
    wait_until_done(&server, &old);
    lab.greet("two");
    let new = endorse(&lab, "bob");
    server.wait_until_well_at("canary-0", &new);
    lab.greet("three");

    // On PostgreSQL, the last loses only the folder.
    for (is_database_lost, folder) in [(true, ""), (true, "data"), (false, "data")] {
        let address = server.kill();
        if is_database_lost {
            lab.lose_database();
        }
        lab.sh(&format!("rm -rf {folder}"));
        server = Server::start_with(&lab, &address, &flags);
        wait_for_fallback(&server, &new, "has 1 of the 2 signatures");
        assert_eq!(
            open(&server.wait_for_rollout(|rollout| rollout["state"] == "rolling")),
            json!([new, old])
        );
        server.wait_until_well_at("canary-0", &new);
        assert_eq!(lab.sh("git -C data/mirror.git rev-parse main"), new);
    }
    let last = endorse(&lab, "bob");
    wait_for_greeting(&fleet[..1], "three");
    assert_eq!(open(&server.json("/api/v1/rollout")), json!([last, old]));
}

#[test]
fn a_server_without_an_inventory_looks_behind_unusable_commits_but_not_to_a_removed_signers() {
    for protocol in [None, Some(Behaviour::Honest), Some(Behaviour::Version0)] {
        let lab = Lab::local();
        let (_device, host) = (lab.device("d"), GitHost::start(&lab));
        host.behave(protocol.clone().unwrap_or_default());
        let flags = format!("--repo {} --poll 200ms", protocol.map_or("origin.git".into(), |_| host.url()));
        let start_afresh = |commit: &str, problem: &str| {
            lab.lose_database();
            lab.sh("rm -rf data");
            wait_for_fallback(&Server::start_with(&lab, "127.0.0.1:0", &flags), commit, problem);
        };
        ask_for_two_signatures(&lab);
        lab.greet("one");
        let good = endorse(&lab, "bob");
        lab.greet("two");
        let carols = endorse(&lab, "carol");
        lab.sh("cd fleet; git commit -q --allow-empty --no-gpg-sign -m Unsigned; git push -q origin main");
        start_afresh(&carols, "is unsigned");

        lab.sh("trimtab -C fleet trust remove-signer ../carol.pub --key ../key");
        lab.push();
        start_afresh(&good, "has 1 of the 2 signatures");
    }
}

#[test]
fn a_server_without_an_inventory_looks_behind_an_invalid_tip() {
    let lab = Lab::local();
    let _device = lab.device("d");
    let good = lab.greet("one");
    lab.role("nonsense = [");
    lab.push();
    let server = Server::start(&lab);
    wait_for_fallback(&server, &good, "is invalid");

    // The floor is now the invalid commit, and the branch no longer leads to it.
    server.kill();
    lab.lose_database();
    lab.sh("cd fleet; git commit -q --amend --no-gpg-sign -m Unsigned; git push -qf origin main");
    wait_for_fallback(&Server::start(&lab), &good, "is unsigned");
}

#[test]
fn a_rebuild_waits_for_devices_from_when_the_server_can_take_their_reports() {
    let lab = Lab::local();
    let fleet = devices(&lab, &[("canary", 1), ("main", 1)]);
    lab.setting("heartbeat", "\"1s\"");
    let first = lab.greet("one");
    let server = Server::start_on(&lab, "127.0.0.62:0");
    let _agents = run(&fleet, &server);
    wait_until_done(&server, &first);
    lab.waves(&[("canary", "1h")]);
    let old = lab.push();
    wait_until_done(&server, &old);
    let new = lab.greet("two");
    server.wait_until_well_at("canary-0", &new);

    let address = server.kill();
    lab.lose_database();
    lab.sh("git clone -q --bare origin.git away.git");
    // The repo is away for longer than the server waits for a device with this heartbeat.
    let _outage = lab.spawn("sh -c 'sleep 8; mv away.git late.git'", "outage.log");
    let server = Server::start_with(&lab, &address, "--repo late.git --poll 200ms");
    assert_eq!(open(&server.wait_for_rollout(|rollout| rollout["state"] == "rolling")), json!([new, old]));
}
