//! Remedies on a real agent, which has the last word.

use serde_json::json;
use trimtab_tests::{Behaviour, Device, GitHost, Lab, Server, assert_has, eventually};

const ROLE: &str = r#"
    service.app.command = ["sleep", "600"]
    run.idle.command = ["sh", "-c", "echo idle >>log"]
    run.fail.command = ["sh", "-c", "echo fail >>log; echo no luck >&2; exit 1"]
    run.cure.command = ["sh", "-c", "echo cure >>log; rm sick"]
    run.other.command = ["sh", "-c", "echo other >>log"]
    probe.other = { command = ["true"], remedies = ["run:other"] }
    probe.app = { command = ["test", "!", "-e", "sick"], remedies = ["service:app", "run:idle", "run:fail", "run:cure"] }"#;

fn sick(lab: &Lab) -> Device<'_> {
    sick_with(lab, ROLE)
}

/// It has been well, and now `probe:app` fails.
fn sick_with<'a>(lab: &'a Lab, role: &str) -> Device<'a> {
    let device = lab.device("d");
    lab.setting("settle", "\"500ms\"");
    lab.role(role);
    lab.push();
    device.converge();
    lab.write("d/root/sick", "");
    device
}

#[test]
fn each_approval_runs_once_within_the_budget_and_its_outcome_is_in_the_timeline() {
    let lab = Lab::local();
    let (device, server) = (sick(&lab), Server::start(&lab));
    device.set("server", &server.url);
    let (agent, pid) = (device.run(), device.pid("app"));
    let gap = server.gap("probe:app", 1);
    let approve = |remedy: &str| server.cli(&format!("gap approve {gap} {remedy} --device d"));
    for (remedy, outcome, why) in [
        ("service:app", "no-effect", "still there"),
        ("run:fail", "failed", "no luck"),
        ("run:idle", "no-effect", ""),
    ] {
        approve(remedy);
        server.wait_for_outcome("d", outcome, why);
    }
    assert_ne!(device.pid("app"), pid);
    assert_eq!(server.wait_for_gaps(|gaps| gaps.len() == 1)[0]["failed_repairs"], 3);

    // The budget outlasts the agent, and a commit that raises it is taken with the gap still open.
    drop(agent);
    approve("run:cure");
    let _agent = device.run();
    server.wait_for_outcome("d", "waiting", "tried a remedy 3 times, which is its budget");
    lab.setting("budget", "{ remedies = 4 }");
    let commit = lab.push();
    let mut timeline = server.wait_for_outcome("d", "helped", "").remedies();
    device.wait_until_well_at(&commit);
    assert_eq!(device.read("log"), "fail\nidle\ncure\n");
    timeline.truncate(4);
    assert_eq!(timeline, ["helped run:cure", "started run:cure", "waiting run:cure", "approved run:cure"]);
    assert_has(&lab.sh(&device.command("history")), "remedy   run:cure for probe:app: helped");
}

#[test]
fn a_remedy_waits_for_a_pause_a_lock_and_a_window_and_is_refused_once_the_gap_has_closed() {
    let lab = Lab::local();
    let (device, server) = (sick(&lab), Server::start(&lab));
    device.set("server", &server.url);
    device.set("clock", "unknown");
    let _agent = device.run();
    let gap = server.gap("probe:app", 1);
    lab.sh(&device.command("pause probe:app --reason looking"));
    server.cli(&format!("gap approve {gap} run:cure --all"));
    server.wait_for_outcome("d", "waiting", "probe:app is paused for 60 min: looking");

    let holder = lab.spawn("bash -c 'mkdir -p d/root/run/lock; exec 9>d/root/run/lock/trimtab.lock; flock -s 9; echo held; exec sleep 600'", "holder.log");
    eventually(|| lab.read("holder.log"), |log| log.contains("held"));
    lab.sh(&device.command("resume"));
    server.wait_for_outcome("d", "waiting", "run:cure waits to run, since an application holds");
    lab.setting("window", "{ at = \"02:00-03:00\", for = [\"restart\"] }");
    lab.push();
    server.wait_for_outcome("d", "waiting", "run:cure waits for the window");
    drop(holder);

    lab.sh("rm d/root/sick");
    server.wait_for_outcome("d", "refused", "the gap has closed");
    lab.unset("window");
    device.wait_until_well_at(&lab.push());
    assert!(!device.has("log"));
}

#[test]
fn a_server_gets_only_what_the_commit_lists_for_that_resource_and_each_approval_once() {
    let lab = Lab::local();
    let (device, server) = (sick(&lab), GitHost::start(&lab));
    device.set("server", &format!("http://{}", server.address));
    let ask = |orders: &[(&str, &str, &str, bool)]| {
        let orders: Vec<_> = orders
            .iter()
            .map(|(approval, resource, remedy, automatic)| json!({"approval": approval, "resource": resource, "remedy": remedy, "automatic": automatic}))
            .collect();
        server.behave(Behaviour::Canned(
            200,
            "application/json",
            json!({"guidance": {"remedies": orders}}).to_string().into(),
        ));
        device.once().log
    };
    let log = ask(&[
        ("1", "probe:app", "run:other", false),
        ("2", "probe:app", "run:cure; reboot", false),
        ("3", "service:app", "run:cure", false),
        ("4", "", "\u{1b}[2J", false),
        ("5", "probe:other", "run:other", false),
        ("6", "probe:app", "run:cure", true),
    ]);
    assert_eq!(
        log.matches("refused: the commit in force does not list that remedy for that resource").count(),
        4,
        "{log}"
    );
    assert_has(&log, "run:other for probe:other: refused: the gap has closed");
    assert_has(&log, "run:cure for probe:app: refused: no person approved it");
    assert!(!device.has("log") && !log.contains('\u{1b}'));

    for _ in 0..2 {
        ask(&[("7", "probe:app", "run:idle", false)]);
        assert_eq!(device.read("log"), "idle\n");
    }
    lab.setting("mode", "\"report\"");
    lab.push();
    assert_has(&ask(&[("8", "probe:app", "run:cure", false)]), "refused: the device has mode = \"report\"");
    assert_eq!(device.read("log"), "idle\n");
}

#[test]
fn a_command_that_is_cut_off_with_the_agent_does_not_run_again() {
    let lab = Lab::local();
    let device = lab.device("d");
    lab.setting("settle", "\"500ms\"");
    lab.role(
        r#"run.long.command = ["sh", "-c", "echo begun >>log; while kill -0 $PPID; do sleep 0.1; done"]
        probe.p = { command = ["false"], remedies = ["run:long"] }"#,
    );
    lab.push();
    let server = Server::start(&lab);
    device.set("server", &server.url);
    let agent = device.run();
    server.cli(&format!("gap approve {} run:long --all", server.gap("probe:p", 1)));
    eventually(|| device.read("log"), |log| !log.is_empty());
    drop(agent);
    let _agent = device.run();
    server.wait_for_outcome("d", "no-effect", "");
    assert_eq!(device.read("log"), "begun\n");
}

#[test]
fn an_escalated_service_is_started_again_after_its_remedy_and_an_ageing_gap_costs_only_heartbeats() {
    let lab = Lab::local();
    let device = lab.device("d");
    lab.setting("budget", "{ repairs = 3 }");
    lab.setting("heartbeat", "\"2s\"");
    lab.role(
        r#"service.app = { command = ["sh", "-c", "test -e mended && exec sleep 600"], remedies = ["run:mend"] }
        run.mend.command = ["touch", "mended"]"#,
    );
    lab.push();
    let server = Server::start(&lab);
    device.set("server", &server.url);
    let _agent = device.run();
    server.wait_for_gaps(|gaps| {
        gaps.first().is_some_and(|gap| gap["escalated"] == true && gap["failed_repairs"] == 3)
    });
    eventually(|| server.metric("heartbeats_total"), |beats| *beats >= 3);
    server.cli(&format!("gap approve {} run:mend --all", server.gap("service:app", 1)));
    server.wait_for_outcome("d", "helped", "");
    server.wait_for("d", |seen| seen.is_well());
}

#[test]
fn check_names_a_wrong_severity_or_remedy_and_plan_shows_that_changing_them_restarts_nothing() {
    let lab = Lab::local();
    let device = lab.device("d");
    let role = |keys: &str| {
        lab.role(&format!("dir.\"/x\" = {{}}\nrun.flush = {{ command = [\"true\"], when = false }}\n[service.app]\ncommand = [\"sleep\", \"600\"]\n{keys}"))
    };
    role("");
    lab.push();
    device.converge();
    for (keys, message) in [
        ("severity = \"hihg\"", "did you mean `high`?"),
        ("remedies = [\"dir:/x\"]", "role.toml:6: dir:/x cannot be a remedy: list a service"),
        ("remedies = [\"service:apq\"]", "did you mean \"service:app\"?"),
    ] {
        role(keys);
        assert_has(&lab.refused("trimtab -C fleet check"), message);
    }
    role("severity = \"high\"\nremedies = [\"run:flush\", \"service:app\", \"service:app\"]");
    let plan = lab.try_sh("trimtab -C fleet plan").out;
    assert!(
        plan.contains("+remedies = [\"service:app\"]")
            && plan.contains("+severity = \"high\"")
            && plan.contains("with no restart"),
        "{plan}"
    );
    lab.setting("auto_approve", "[\"service:apq\", \"run:for-other-devices\"]");
    let warnings = lab.sh("trimtab -C fleet check 2>&1");
    assert_has(
        &warnings,
        "`auto_approve` names service:apq, which is no remedy: did you mean \"service:app\"?",
    );
    assert!(!warnings.contains("names run:"), "{warnings}");
    lab.push();
    device.converge_by(&[]);
}

#[test]
fn a_remedy_is_not_started_on_an_old_reading_of_a_gap_that_has_closed() {
    let lab = Lab::local();
    lab.setting("interval", "\"1h\"");
    let (device, server) = (sick(&lab), Server::start(&lab));
    device.set("server", &server.url);
    let _agent = device.run();
    let gap = server.gap("probe:app", 1);
    lab.sh("rm d/root/sick");
    server.cli(&format!("gap approve {gap} run:idle --all"));
    server.wait_for_outcome("d", "refused", "the gap has closed");
    assert!(!device.has("log"));
}

#[test]
fn neither_a_remedy_nor_a_rung_of_heals_is_tried_while_what_the_probe_checks_is_paused() {
    let lab = Lab::local();
    let role =
        ROLE.replace("probe.app = {", r#"probe.app = { after = ["service:app"], heals = ["run:other"],"#);
    let (device, server) = (sick_with(&lab, &role), Server::start(&lab));
    lab.sh(&device.command("pause service:app --reason screen"));
    device.set("server", &server.url);
    let _agent = device.run();
    server.cli(&format!("gap approve {} run:cure --all", server.gap("probe:app", 1)));
    server.wait_for_outcome("d", "waiting", "service:app is paused for 60 min: screen");
    assert!(!device.has("log"));
    lab.sh(&device.command("resume"));
    eventually(|| device.read("log"), |log| log.contains("cure"));
}

#[test]
fn a_remedy_that_an_agent_has_begun_and_not_carried_out_is_dropped_by_the_next() {
    let lab = Lab::local();
    let (device, server) = (sick_with(&lab, &ROLE.replace("echo idle", "echo $PPID")), Server::start(&lab));
    device.set("server", &server.url);
    let agent = device.run();
    // It nearly always gets in between the note and the command, which are a pass apart.
    let kill = format!(
        "shopt -s nullglob; until set -- d/state/owned/due/*.json d/root/lo[g]; (($#)); do sleep 0.01; done; kill -9 {}",
        agent.id()
    );
    let _killer = lab.spawn(&format!("bash -c '{kill}; echo done'"), "killer.log");
    server.cli(&format!("gap approve {} run:idle --all", server.gap("probe:app", 1)));
    eventually(|| lab.read("killer.log"), |log| log.contains("done"));
    drop(agent);
    let agent = device.run();
    let is_over = |outcome: &serde_json::Value| outcome == "failed" || outcome == "no-effect";
    server.wait_for("d", |seen| is_over(&seen.json["approvals"][0]["outcome"]));
    assert_ne!(device.read("log").trim(), agent.id().to_string());
}
