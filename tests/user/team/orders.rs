//! An order holds only for what its sender saw, and repeating it is harmless.

use serde_json::{Value, json};
use trimtab_tests::{Impostor, Lab, Server, assert_has};

use super::{audit, operators::start, report, troubled};

fn post(server: &Server, path: &str, seen: &Value) -> (String, String) {
    let join = if path.contains('?') { '&' } else { '?' };
    server.ask(&server.token, "POST", &format!("/api/v1/{path}{join}seen={}", seen.as_str().unwrap()))
}

#[track_caller]
fn assert_refused(server: &Server, path: &str, seen: &Value, change: &str) {
    let (code, answer) = post(server, path, seen);
    assert_eq!(code, "409", "{answer}");
    assert_has(&answer, change);
}

#[test]
fn a_stale_order_lifts_no_later_hold_releases_no_later_commit_and_says_what_has_changed() {
    let lab = Lab::local();
    Impostor::new(&lab, "c", "labels.ring = \"canary\"");
    Impostor::new(&lab, "d", "");
    let server = start(&lab, "");
    let (rollout, bo) = (|| server.json("/api/v1/rollout"), server.add_operator("bo --role operator"));
    let before = rollout()["seen"].take();
    for _ in 0..2 {
        assert_has(&post(&server, "rollout/hold", &before).1, "\"state\":\"held\"");
    }
    assert_eq!(audit(&server)[1..], ["token done hold the rollout"]);

    let held = rollout()["seen"].take();
    for verb in ["resume", "hold"] {
        assert_eq!(server.ask(&bo, "POST", &format!("/api/v1/rollout/{verb}")).0, "200");
    }
    assert_refused(&server, "rollout/resume", &held, "bo has since ordered to hold the rollout");
    let held = rollout()["seen"].take();
    let unseen = lab.greet("unseen");
    server.wait_for_tip(&unseen);
    assert_has(
        &server.refused(&format!("rollout resume --seen {}", held.as_str().unwrap())),
        &format!("the newest commit is now {}", &unseen[..10]),
    );
    assert_eq!(
        (post(&server, "rollout/resume", &json!("odd")).0, rollout()["state"].take()),
        ("400".into(), json!("held"))
    );
    server.cli(&format!("rollout resume --seen {}", rollout()["seen"].as_str().unwrap()));
    assert_ne!(rollout()["state"], "held");
}

#[test]
fn resume_lifts_no_halt_that_its_sender_has_not_seen_and_a_halt_can_be_held() {
    let lab = Lab::local();
    let (canary, rest) = (Impostor::new(&lab, "c", "labels.ring = \"canary\""), Impostor::new(&lab, "d", ""));
    lab.greet("one");
    let server = start(&lab, "");
    [&canary, &rest].iter().for_each(|device| report(device, &server, &json!({})));
    server.wait_for_rollout(|rollout| rollout["state"] == "rolling");
    server.cli("rollout hold");
    let seen = server.json("/api/v1/rollout")["seen"].take();
    report(&canary, &server, &json!({"heartbeat_seconds": 0}));
    server.wait_for_rollout(|rollout| rollout["waves"][0]["halted"] == true);
    assert_refused(&server, "rollout/resume", &seen, "wave canary is halted on");

    server.cli("rollout resume");
    report(&canary, &server, &json!({}));
    let rolling =
        server.wait_for_rollout(|rollout| rollout["waves"][0]["evidence"]["pending"] == 1)["seen"].take();
    report(&canary, &server, &json!({"heartbeat_seconds": 0}));
    server.wait_for_rollout(|rollout| rollout["state"] == "halted");
    // Its device is back, and the halt stays.
    report(&canary, &server, &json!({}));
    assert_has(&super::section(&server, "/?q=c", "attention"), "has stopped in wave canary");
    assert_has(&server.get("/"), "<button class=\"small\">Hold</button>");
    assert_has(&post(&server, "rollout/hold", &rolling).1, "\"state\":\"held\"");
}

#[test]
fn an_approval_and_a_withdrawal_reach_only_the_devices_that_were_shown() {
    let lab = Lab::local();
    let devices = ["a", "b", "c"].map(|id| Impostor::new(&lab, id, ""));
    let server = start(&lab, "");
    let listed = || server.json("/api/v1/gaps")["gaps"][0].take();
    let remedies = || ["a", "b", "c"].map(|id| server.device(id).remedies().join(", "));
    report(&devices[0], &server, &troubled());
    let (gap, one) = (server.gap("probe:p", 1), listed()["seen"].take());
    let path = |rest: &str| format!("gaps/{gap}/{rest}");
    devices[1..].iter().for_each(|device| report(device, &server, &troubled()));
    assert_refused(
        &server,
        &path("approve?all=true&remedy=run:a"),
        &one,
        "it was for 1 device, and would now reach 3 (a, b, c)",
    );
    assert_eq!(remedies(), [""; 3]);

    server.cli(&format!("gap approve {gap} run:b --device c"));
    let two = listed()["seen"].take();
    assert_has(&post(&server, &path("approve?all=true&remedy=run:a"), &two).1, "[\"a\",\"b\"]");
    let row = listed()["approvals"][0].take();
    assert_eq!((&row["remedy"], &row["count"]), (&json!("run:a"), &json!(2)));
    let withdraw = path("withdraw?all=true&remedy=run:a&outcome=approved");
    assert_has(&post(&server, &withdraw, &row["seen"]).1, "[\"a\",\"b\"]");
    // The devices are free again, and neither repeat does anything.
    assert_has(&post(&server, &path("approve?all=true&remedy=run:a"), &two).1, "\"repeated\":true");
    assert_has(&post(&server, &withdraw, &row["seen"]).1, "\"repeated\":true");
    assert_eq!(
        remedies(),
        ["withdrawn run:a, approved run:a", "withdrawn run:a, approved run:a", "approved run:b"]
    );
    assert_refused(
        &server,
        &path("approve?all=true&remedy=run:b"),
        &two,
        "the last order for b was run:a, by an operator at 127.0.0.1",
    );
}

#[test]
fn a_task_that_has_ended_does_not_run_again_for_the_same_click_nor_after_its_command_has_changed() {
    let lab = Lab::local();
    let (device, server, _agent) =
        crate::day_two::online(&lab, r#"task.note.command = ["sh", "-c", "echo once >>log"]"#);
    let seen = || server.json("/api/v1/tasks")["tasks"][0]["seen"].take();
    let first = seen();
    assert_has(&post(&server, "tasks/note/run?device=d", &first).1, "\"count\":1");
    server.wait_for("d", |seen| seen.json["tasks"][0]["outcome"] == "succeeded");
    assert_has(&post(&server, "tasks/note/run?device=d", &first).1, "\"repeated\":true");
    assert_eq!(
        (server.device("d").json["tasks"][0]["outcome"].take(), device.read("log")),
        (json!("succeeded"), "once\n".into())
    );

    let second = seen();
    lab.role("task.note.command = [\"false\"]");
    server.wait_until_well_at("d", &lab.push());
    assert_refused(&server, "tasks/note/run?device=d", &second, "another order or commit");
}

#[test]
fn a_device_refuses_a_waiting_task_whose_command_has_changed_and_runs_a_remedy_that_is_as_shown() {
    let lab = Lab::local();
    lab.setting("interval", "\"1s\"");
    let role = |word: &str| {
        format!(
            "task.note.command = [\"sh\", \"-c\", \"echo {word} >>log\"]
            run.cure = {{ command = [\"sh\", \"-c\", \"rm sick # {}\"] }}
            probe.p = {{ command = [\"test\", \"!\", \"-e\", \"sick\"], watch = true, remedies = [\"run:cure\"] }}",
            "long ".repeat(60)
        )
    };
    let (device, server, _agent) = crate::day_two::online(&lab, &role("shown"));
    lab.sh(&device.command("pause --for 1h"));
    assert_eq!(
        post(&server, "tasks/note/run?device=d", &server.json("/api/v1/tasks")["tasks"][0]["seen"]).0,
        "200"
    );
    server.wait_for("d", |seen| seen.json["tasks"][0]["outcome"] == "waiting");
    lab.role(&role("other"));
    lab.push();
    let run =
        server.wait_for("d", |seen| seen.json["tasks"][0]["outcome"] != "waiting").json["tasks"][0].take();
    assert_has(run["reason"].as_str().unwrap(), "a commit has changed what it does");
    lab.sh(&device.command("resume"));

    lab.write("d/root/sick", "");
    let gap = server.gap("probe:p", 1);
    let seen = server.json("/api/v1/gaps")["gaps"][0]["seen"].take();
    assert_eq!(post(&server, &format!("gaps/{gap}/approve?all=true&remedy=run:cure"), &seen).0, "200");
    server.wait_for_outcome("d", "helped", "");
}

#[test]
fn an_approval_is_refused_once_a_remedy_does_something_else_and_a_difference_between_devices_is_shown() {
    let lab = Lab::local();
    let devices = ["a", "b"].map(|id| Impostor::new(&lab, id, ""));
    let server = start(&lab, "");
    devices.iter().for_each(|device| report(device, &server, &troubled()));
    let (gap, seen) = (server.gap("probe:p", 2), server.json("/api/v1/gaps")["gaps"][0]["seen"].take());
    let mut other = troubled();
    other["gaps"][0]["remedies"][0]["does"] = "runs `wipe`".into();
    report(&devices[1], &server, &other);
    assert_refused(
        &server,
        &format!("gaps/{gap}/approve?all=true&remedy=run:a"),
        &seen,
        "another order or commit",
    );
    assert_has(&server.cli("gap list"), "runs `true` on a, and something else on 1 device, such as b");
}
