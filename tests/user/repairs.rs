//! Only what has held is repaired, and only a change on the device is local drift.

use trimtab_tests::{Device, Lab, Report, Server, eventually};

/// It ends with status 3 once the file `conf` says so.
const APP: &str = r#"service.app.command = ["sh", "-c", "sleep 0.3; until grep -qs crash conf; do sleep 0.05; done; exit 3"]"#;

fn online<'a>(lab: &'a Lab, role: &str) -> (Device<'a>, Server<'a>) {
    let device = lab.device("d");
    lab.role(role);
    lab.push();
    device.converge();
    let server = Server::start(lab);
    device.set("server", &server.url);
    (device, server)
}

/// Its events of drift, as "RESOURCE CAUSE", and " repaired" if it was.
fn drift_events(seen: &Report) -> Vec<String> {
    let events = seen.json["events"].as_array().unwrap().iter().filter(|event| event["type"] == "drift");
    let line = |event: &serde_json::Value| {
        let repaired = if event["repaired"] == true { " repaired" } else { "" };
        format!("{} {}{repaired}", event["resource"].as_str().unwrap(), event["cause"].as_str().unwrap())
    };
    events.map(line).collect()
}

/// Of the first commit, which `online` has applied before there was a server.
fn without_the_first_commit(seen: &Report) -> Vec<String> {
    let mut events = drift_events(seen);
    while events.pop_if(|oldest| oldest.ends_with(" commit repaired")).is_some() {}
    events
}

#[test]
fn a_start_that_does_not_last_is_drift_once_and_is_never_repaired() {
    let lab = Lab::local();
    lab.setting("budget", "{ repairs = 3 }");
    let (device, server) = online(&lab, APP);
    lab.write("d/root/conf", "crash");
    device.wait_for(|report| report.axis("health") == "degraded");
    let _agent = device.run();
    let seen = server.wait_for("d", |seen| seen.axis("sync") == "escalated");
    assert_eq!(without_the_first_commit(&seen), ["service:app local"]);
    assert!(seen.drift().iter().all(|drift| drift.ends_with("(open)")), "{seen:#?}");
}

#[test]
fn a_start_after_a_crash_is_not_repaired_until_it_has_outlasted_settle() {
    let lab = Lab::local();
    lab.setting("settle", "\"1h\"");
    let (device, server) = online(&lab, APP);
    let _agent = device.run();
    server.wait_for("d", Report::is_well);
    lab.sh(&format!("kill -USR1 {}", device.pid("app")));
    let seen = server.wait_for("d", |seen| seen.is_well() && seen.actions() == ["start service:app"]);
    assert_eq!(seen.drift(), [""; 0]);
    lab.write("d/root/conf", "crash");
    let seen = server.wait_for("d", |seen| !without_the_first_commit(seen).is_empty());
    assert_eq!(without_the_first_commit(&seen), ["service:app local"]);
}

#[test]
fn a_crash_that_follows_a_commit_is_no_local_drift() {
    // With and without a restart, since a service may read its files at any time.
    for watch in ["service.app.restart_on = [\"file:/conf\"]", ""] {
        let lab = Lab::local();
        lab.setting("settle", "\"1m\"");
        let role = |conf: &str| format!("file.\"/conf\".content = \"{conf}\"\n{APP}\n{watch}");
        let (device, server) = online(&lab, &role("work"));
        let _agent = device.run();
        server.wait_for("d", Report::is_well);
        lab.role(&role("crash"));
        lab.push();
        let seen = server.wait_for("d", |seen| seen.axis("sync") == "rolled-back");
        let events = drift_events(&seen);
        assert!(events.iter().all(|event| !event.contains("local")), "{events:#?}");
        assert!(events.contains(&"service:app commit".into()), "{events:#?}");
    }
}

#[test]
fn a_heal_a_remedy_a_task_and_what_they_restart_in_turn_are_no_drift() {
    let lab = Lab::local();
    lab.setting("settle", "\"500ms\"");
    lab.setting("budget", "{ heals = 1 }");
    let (device, server) = online(
        &lab,
        r#"service.app.command = ["sleep", "600"]
        service.side = { command = ["sleep", "600"], restart_on = ["service:app"] }
        run.cure.command = ["rm", "sick"]
        task.restart.does = "service:app"
        probe.app = { command = ["test", "!", "-e", "sick"], heals = ["service:app"], remedies = ["service:app", "run:cure"] }"#,
    );
    lab.write("d/root/sick", "");
    let _agent = device.run();
    server.wait_for("d", |seen| seen.axis("sync") == "escalated");
    let gap = server.gap("probe:app", 1);
    for (remedy, outcome) in [("service:app", "no-effect"), ("run:cure", "helped")] {
        server.cli(&format!("gap approve {gap} {remedy} --device d"));
        server.wait_for_outcome("d", outcome, "");
    }
    server.cli("task run restart --device d");
    let starts =
        |seen: &Report| seen.actions().iter().filter(|action| *action == "start service:side").count();
    let seen = server.wait_for("d", |seen| seen.is_well() && starts(seen) >= 3);
    assert_eq!((without_the_first_commit(&seen), seen.drift()), Default::default());

    // What then happens to the same service by itself is drift again.
    lab.sh(&format!("kill -KILL {}", device.pid("side")));
    eventually(
        || without_the_first_commit(&server.device("d")),
        |events| *events == ["service:side local repaired"],
    );
}
