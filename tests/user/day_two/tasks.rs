//! `trimtab task`

use serde_json::{Value, json};
use trimtab_tests::{Impostor, Lab, Server, assert_has, eventually};

use super::online;

const COUNT: &str = r#"task.count.command = ["sh", "-c", "echo once >>runs"]"#;

#[test]
fn a_task_brings_back_its_status_and_output_and_leaves_the_device_well() {
    let lab = Lab::local();
    lab.setting("budget", "{ remedies = 20 }");
    lab.device("d");
    lab.sh("echo hush-hush | trimtab -C fleet secret set word");
    let (_device, server, _agent) = online(
        &lab,
        r#"task.fail.command = ["sh", "-c", "echo one; echo two >&2; printf 'a\\tb \\033[2J\\n'; exit 7"]
        task.say = { command = ["sh", "-c", "echo $size $1 $WORD", "sh", "$size"], parameters.size = ["small", "x; y"], env.WORD = "{{ secrets.word }}" }
        task.long.command = ["seq", "100000"]
        task.endless.command = ["yes"]
        task.slow = { command = ["sh", "-c", "echo begun; sleep 600"], timeout = "500ms" }
        task.missing.command = ["no-such-program"]
        service.off = { command = ["true"], state = "stopped" }
        task.off.does = "service:off""#,
    );
    let failed = server.try_cli("task run fail --device d");
    assert_eq!(
        (failed.code, &*failed.out),
        (1, "d: failed: it exited with status 7\none\ntwo\na\tb \u{fffd}[2J")
    );
    assert_eq!(server.cli("task run say --device d --param 'size=x; y'"), "d: succeeded\nx; y x; y <secret>");
    let long: Value = serde_json::from_str(&server.cli("task run long --device d --json")).unwrap();
    let output = long["runs"][0]["output"].as_str().unwrap();
    assert!(output.len() <= 8192 && output.starts_with("1\n2\n") && output.ends_with("\n100000"), "{output}");
    assert_eq!((output.contains("output left out"), &long["runs"][0]["exit_status"]), (true, &json!(0)));
    for (task, why) in [
        ("endless", "more than 64 MiB"),
        ("slow", "raise its `timeout`\nbegun"),
        ("missing", "cannot run no-such-program"),
        ("off", "has service:off stopped"),
    ] {
        let ran = server.try_cli(&format!("task run {task} --device d"));
        assert_eq!(ran.code, 1);
        assert_has(&ran.out, why);
    }
    assert_has(&server.try_cli("task show fail --device d").out, "one\ntwo");
    assert_eq!(server.device("d").axis("standing"), "well");
    assert_has(&server.cli("task list"), "--param size=small|x; y");

    for (arguments, why) in [
        ("sya --device d", "did you mean `say`?"),
        ("say --device d", "needs `size` to be one of small, x; y"),
        ("say --device d --param size=huge", "needs `size` to be one of"),
        ("say --device d --param size=small --param PATH=/tmp", "has no parameter `PATH`"),
        ("say --device e", "no such device: did you mean d?"),
        ("long --match site=none", "no device matches"),
        ("long --all --rate fast", "is no rate"),
    ] {
        assert_has(&server.refused(&format!("task run {arguments}")), why);
    }
    let bearer = format!("-X POST -H 'Authorization: Bearer {}'", server.token);
    assert_eq!(server.code("/api/v1/tasks/long/run?all=true&lable=site=none", &bearer), "400");
}

#[test]
fn a_restart_waits_for_the_lock_and_the_budget_and_is_no_drift() {
    let lab = Lab::local();
    lab.setting("budget", "{ remedies = 1 }");
    let (device, server, _agent) =
        online(&lab, "service.app.command = [\"sleep\", \"600\"]\ntask.restart.does = \"service:app\"");
    let pid = device.pid("app");
    lab.sh("mkdir -p d/root/run/lock");
    let lock = std::fs::File::create(lab.folder.join("d/root/run/lock/trimtab.lock")).unwrap();
    lock.lock_shared().unwrap();
    let held = server.try_cli("task run restart --device d --wait 1ms");
    assert_eq!(held.code, 3, "{held:#?}");
    let show = || server.try_cli("task show restart --device d").out;
    eventually(show, |shown| {
        shown.contains("waiting: service:app waits to restart, since an application holds")
    });
    assert_has(&server.refused("task run restart --device d"), "already");
    assert_eq!(device.pid("app"), pid);
    lock.unlock().unwrap();
    eventually(show, |shown| shown == "d: succeeded");
    assert_ne!(device.pid("app"), pid);
    assert!(!server.get("/").contains("task:restart"));

    server.cli("task run restart --device d --no-wait");
    eventually(show, |shown| shown.contains("which is its budget"));
    server.cli("task withdraw restart --device d");
    assert_has(&show(), "withdrawn");
}

#[test]
fn a_restart_that_does_not_help_fails_and_a_task_that_was_rolled_back_is_refused() {
    let lab = Lab::local();
    lab.setting("settle", "\"1s\"");
    let role = r#"service.app.command = ["sh", "-c", "test -e sick || exec sleep 600; exit 1"]
        task.restart.does = "service:app""#;
    let (_device, server, _agent) = online(&lab, role);
    eventually(|| lab.read("d/state/course.json"), |course| course.contains("\"trial\":null"));
    lab.role(&format!("{role}\n{COUNT}\nprobe.p.command = [\"false\"]"));
    lab.push();
    server.wait_for("d", |seen| seen.axis("sync") == "rolled-back");
    assert_has(&server.refused("task run count --device d"), "it has rolled back the commit that does");
    lab.write("d/root/sick", "");
    let ran = server.try_cli("task run restart --device d");
    assert!(ran.code == 1 && ran.out.contains("failed") && ran.out.contains("service:app"), "{ran:#?}");
}

#[test]
fn a_request_waits_for_an_offline_device_and_for_its_commit_and_runs_once_unless_it_has_ended() {
    let lab = Lab::local();
    lab.setting("heartbeat", "\"1s\"");
    let others = r#"task.taken-back.command = ["touch", "taken-back"]
        task.expired.command = ["touch", "expired"]
        task.cut.command = ["sh", "-c", "echo once >>cuts; sleep 600"]"#;
    let (device, server, agent) = online(&lab, others);
    server.cli("task run cut --device d --no-wait");
    eventually(|| device.read("cuts"), |cuts| !cuts.is_empty());
    drop(agent);
    lab.role(&format!("{others}\n{COUNT}"));
    server.wait_for_tip(&lab.push());
    server.wait_for("d", |seen| seen.axis("link") != "online");
    let queued = server.try_cli("task run count --device d --wait 1ms");
    assert_eq!(queued.code, 3);
    assert_has(&queued.out, "runs it when it is back");
    server.cli("task run taken-back --device d --no-wait");
    server.cli("task withdraw taken-back --device d");
    server.cli("task run expired --device d --no-wait --expires 1s");
    let show = |task: &str| server.try_cli(&format!("task show {task} --device d")).out;
    eventually(|| show("expired"), |shown| shown.contains("expired: the device has not taken it within 1 s"));

    for _ in 0..2 {
        let _agent = device.run();
        eventually(|| show("count"), |shown| shown == "d: succeeded");
        server.wait_until_well_at("d", &lab.push());
    }
    assert_has(&show("cut"), "failed: the agent or the device stopped while it ran");
    assert_eq!((device.read("runs"), device.read("cuts")), ("once\n".into(), "once\n".into()));
    assert!(!device.has("taken-back") && !device.has("expired"));
}

#[test]
fn a_rate_gives_the_devices_of_a_label_their_turns_and_an_old_agent_is_passed_over() {
    let lab = Lab::local();
    let (old, devices) =
        (Impostor::new(&lab, "old", "labels.site = \"x\""), ["a", "b", "c"].map(|id| lab.device(id)));
    devices[..2].iter().for_each(|device| device.declare("labels.site = \"x\""));
    lab.role(COUNT);
    let commit = lab.push();
    let server = Server::start(&lab);
    old.report(&server, &json!({"agent": "0.1.0"}));
    let _agents = devices.each_ref().map(|device| {
        device.set("server", &server.url);
        let agent = device.run();
        server.wait_until_well_at(&device.id, &commit);
        agent
    });
    assert_has(&server.refused("task run count --device old"), "old runs agent 0.1.0");
    assert_has(&server.refused("logs old agent"), "old runs agent 0.1.0");

    let slow = server.try_cli("task run count --match site=x --rate 1/h --no-wait");
    assert_has(&slow.err, "passed over: old runs agent 0.1.0");
    let shown =
        eventually(|| server.try_cli("task show count --all").out, |shown| shown.contains("a: succeeded"));
    assert_has(&shown, "b: pending: its turn comes in");
    server.cli("task withdraw count --all");
    assert_has(
        &server.cli("task run count --match site=x --rate 1/s"),
        "3 devices: 2 succeeded, 0 did not, 0 to come, 1 passed over",
    );
    assert_eq!(devices.each_ref().map(|device| device.read("runs").lines().count()), [2, 1, 0]);
}

#[test]
fn check_names_what_is_wrong_with_each_of_the_new_kinds() {
    let lab = Lab::local();
    lab.device("d");
    for (role, why) in [
        ("task.t = {}", "exactly one of `command` and `does`"),
        ("task.t.does = \"service:none\"", "service:none is not declared"),
        ("dir.\"/d\" = {}\ntask.t.does = \"dir:/d\"", "cannot do dir:/d"),
        (
            "task.t = { does = \"reboot:now\", user = \"pi\" }\nreboot.now = {}",
            "`user` is for a task with a `command`",
        ),
        ("task.t = { command = [\"true\"], parameters.a = [] }", "1 to 32 choices"),
        (
            "task.\"t{{ item }}\" = { each = \"range(65)\", command = [\"true\"] }",
            "may have 64 of the kind `task`",
        ),
        ("tunnel.t.port = 0", "port"),
        ("tunnel.t = { port = 22, host = \"example.com\" }", "unknown key `host`"),
        ("log.l = {}", "exactly one of `file` and `unit`"),
        ("log.l.unit = \"*\"", "*"),
        ("vital.disc.max = 90", "did you mean `disk`?"),
        ("vital.disk.max = 0.9", "is in percent"),
        ("vital.load = { min = 2, max = 1 }", "swap them"),
        ("vital.wifi.min = 80", "below zero"),
        ("vital.load.max = nan", "max"),
        ("upgrade.u = {}", "would never happen"),
        ("upgrade.u.schedule = \"Sun 03:00\"", "`[agent] window`"),
        ("upgrade.u = { marker = \"1\", exclude = [\"a b\"] }", "matches no package"),
    ] {
        lab.role(role);
        assert_has(&lab.refused("trimtab -C fleet check"), why);
    }
    lab.role("log.l.file = \"/log\"");
    assert_has(&lab.sh("trimtab -C fleet check 2>&1"), "nobody can ask for log:l");
    lab.setting("logs", "\"on_request\"");
    assert_has(&lab.refused("trimtab -C fleet check"), "true, false or \"on-request\"");
}
