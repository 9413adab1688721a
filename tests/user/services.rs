use trimtab_tests::{Device, Lab, assert_has, eventually, is_alive};

/// Notes each start and each SIGHUP, with the configuration that it found.
const WORKER: &str = r#"command = ["sh", "-c", "trap 'echo reload $(cat conf) >>seen' HUP; echo start $(cat conf) >>seen; while :; do sleep 0.05; done"]"#;

/// A check that the agent makes once in each `interval`, and that leaves a line each time.
const CLOCK: &str = "run.clock = { command = [\"true\"], unless = [\"sh\", \"-c\", \"echo >>passes\"] }\n";

/// For showing that something does not happen again. The role must have [`CLOCK`].
fn let_passes_go_by(device: &Device) {
    let before = device.read("passes").len();
    eventually(|| device.read("passes").len(), |count| *count >= before + 10);
}

fn role(lab: &Lab, conf: &str, rest: &str) -> String {
    lab.role(&format!("file.\"/conf\".content = \"{conf}\"\n[service.worker]\n{WORKER}\n{rest}"));
    lab.push()
}

#[test]
fn a_service_outlives_the_agent_and_is_started_again_when_it_dies() {
    let lab = Lab::local();
    let device = lab.device("d");
    role(&lab, "1", "");
    device.converge_by(&["write file:/conf", "start service:worker"]);
    let pid = device.pid("worker");
    lab.sh(&format!("kill -KILL {pid}"));
    device.wait_for(|report| report.axis("health") == "degraded");
    assert_eq!(device.converge_by(&["start service:worker"]).drift(), ["service:worker: stopped -> running"]);
    assert_eq!(device.read("seen"), "start 1\nstart 1\n");
}

#[test]
fn reload_on_reloads_and_a_change_of_mode_does_not() {
    let lab = Lab::local();
    let mut device = lab.device("d");
    // The service must not inherit that SIGHUP is ignored.
    device.agent = "nohup trimtab-agent".into();
    role(&lab, "1", r#"reload_on = ["file:/conf"]"#);
    device.converge();
    role(&lab, "2", r#"reload_on = ["file:/conf"]"#);
    device.converge_by(&["write file:/conf", "reload service:worker"]);
    eventually(|| device.read("seen"), |seen| seen == "start 1\nreload 2\n");
    lab.sh(r#"sed -i '2i file."/conf".mode = "0600"' fleet/roles/main/role.toml"#);
    lab.push();
    device.converge_by(&["set-mode file:/conf"]);
}

#[test]
fn a_restart_survives_the_death_of_the_agent_and_happens_once() {
    let lab = Lab::local();
    let device = lab.device("d");
    let gated = "restart_on = [\"file:/conf\"]\nafter = [\"probe:gate\"]\n[probe.gate]\ncommand = [\"test\", \"!\", \"-e\", \"closed\"]";
    role(&lab, "1", gated);
    device.converge();
    // The closed gate keeps the agent between the write and the restart.
    lab.write("d/root/closed", "");
    role(&lab, "2", gated);
    let agent = device.run();
    eventually(|| device.read("conf"), |conf| conf == "2");
    drop(agent);
    assert_eq!(device.read("seen"), "start 1\n");

    lab.sh("rm d/root/closed");
    assert_eq!(device.converge().actions(), ["restart service:worker", "start service:worker"]);
    device.assert_quiet();
    assert_eq!(device.read("seen"), "start 1\nstart 2\n");
}

#[test]
fn a_new_definition_restarts_and_stopped_stops() {
    let lab = Lab::local();
    let device = lab.device("d");
    role(&lab, "1", "");
    device.converge();
    role(&lab, "1", r#"env = { GREETING = "a b; $HOME" }"#);
    device.converge();
    let pid = device.pid("worker");
    assert_eq!(
        lab.sh(&format!("tr '\\0' '\\n' </proc/{pid}/environ | grep -E '^(GREETING|GIT_)'")),
        "GREETING=a b; $HOME"
    );
    role(&lab, "1", r#"state = "stopped""#);
    device.converge_by(&["stop service:worker"]);
    assert!(!is_alive(&pid));
}

#[test]
fn a_service_that_exits_soon_after_its_start_is_not_healthy_and_its_fix_applies_at_once() {
    let lab = Lab::local();
    let device = lab.device("d");
    lab.setting("budget", "{ repairs = 4 }");
    lab.role(&format!(
        r#"{CLOCK}service.flaky.command = ["sh", "-c", "echo start >>starts; sleep 0.3; exit 3"]"#
    ));
    lab.push();
    let report = device.once();
    assert_eq!((report.code, report.axis("health")), (1, "degraded"));
    assert_has(report.reason("health"), "service:flaky keeps stopping, and last exited with status 3");

    // The next agent has only what is left of the budget.
    let _agent = device.run();
    device.wait_for(|report| report.axis("health") == "degraded" && report.axis("sync") == "escalated");
    let_passes_go_by(&device);
    assert_eq!(device.read("starts").lines().count(), 4);
    lab.role(r#"service.flaky.command = ["sleep", "600"]"#);
    device.wait_until_well_at(&lab.push());
}

#[test]
fn a_service_that_ignores_sigterm_is_killed() {
    let lab = Lab::local();
    let device = lab.device("d");
    let stubborn = r#"service.s.command = ["sh", "-c", "trap '' TERM; sleep 600"]"#;
    lab.role(stubborn);
    lab.push();
    device.converge();
    lab.role(&format!("{stubborn}\nservice.s.state = \"stopped\""));
    lab.push();
    assert_eq!(device.converge().actions(), ["stop service:s", "kill service:s"]);
}

#[test]
fn a_missing_program_and_an_existing_unit_under_a_root_each_get_a_reason() {
    let lab = Lab::local();
    let device = lab.device("d");
    lab.role("service.typo.command = [\"no-such-program\"]\n[service.ssh]");
    lab.push();
    let report = device.once();
    assert_eq!((report.code, report.axis("sync"), report.axis("health")), (1, "drifted", "degraded"));
    assert_has(report.reason("sync"), "service:typo: cannot start: cannot run no-such-program");
    assert_has(&report.drift().join("\n"), "service:ssh: unsupported");
}

#[test]
fn a_service_that_rewrites_its_own_config_is_reported_and_not_restarted_without_end() {
    let lab = Lab::local();
    let device = lab.device("d");
    lab.setting("budget", "{ repairs = 6 }");
    lab.role(&(CLOCK.to_owned() + r#"
        file."/conf".content = ""
        service.s = { command = ["sh", "-c", "echo start >>starts; echo mine >>conf; exec sleep 600"], restart_on = ["file:/conf"] }"#));
    lab.push();
    let _agent = device.run();
    device.wait_for(|report| {
        report.axis("sync") == "drifted"
            && report.reason("sync").contains("file:/conf: another program keeps changing it")
    });
    device.wait_for(|report| report.axis("sync") == "escalated");
    let_passes_go_by(&device);
    let starts = device.read("starts").lines().count();
    assert!((2..=6).contains(&starts), "it was started {starts} times");
}

#[test]
fn a_process_whose_first_thread_has_ended_is_replaced_whole_and_its_end_is_named() {
    let lab = Lab::local();
    let device = lab.device("d");
    lab.write(
        "d/root/lingers.py",
        "import ctypes, os, threading, time\nthreading.Thread(target=time.sleep, args=[600]).start()\nwhile not os.path.exists('end'): time.sleep(0.02)\nos.remove('end')\nctypes.CDLL(None).pthread_exit(None)",
    );
    lab.role("service.s.command = [\"python3\", \"lingers.py\"]");
    let (commit, _agent) = (lab.push(), device.run());
    device.wait_until_well_at(&commit);
    let pid = device.pid("s");
    lab.write("d/root/end", "");
    device.wait_for(|report| {
        report.drift().contains(&"service:s: stopped (was killed by signal 9) -> running".into())
    });
    assert!(!std::path::Path::new(&format!("/proc/{pid}")).exists());
}
