//! The agent's log: silent when idle, and at the debug level a reason for each decision and never a secret.

use trimtab_tests::{Lab, assert_has, eventually};

const SECRET: &str = "correct-horse-battery";

#[test]
fn the_debug_level_explains_pulls_and_passes_and_shows_no_secret() {
    let lab = Lab::local();
    let mut device = lab.device("d");
    lab.sh(&format!("echo {SECRET} | trimtab -C fleet secret set word"));
    lab.role(
        r#"file."/secret".content = "{{ secrets.word }}"
        file."/later" = { content = "", after = ["run:leak"] }
        service.worker = { command = ["sleep", "600"], env.WORD = "{{ secrets.word }}", restart_on = ["file:/secret"] }
        run.leak = { command = ["sh", "-c", "cat $TRIMTAB_ROOT/secret >&2; false"], unless = ["false"], after = ["file:/secret"] }"#,
    );
    lab.push();
    device.agent = "TRIMTAB_LOG=debug trimtab-agent".into();
    let log = device.once().log;
    for line in [
        "pull: the source is current",
        "the deployment was empty, and is now on trial",
        "resource{id=file:/secret}: wants a file, has absent",
        "resource{id=file:/secret}: applies `write`",
        "file:/secret triggers service:worker",
        "resource{id=file:/later}: waits for run:leak",
        "resource{id=run:leak}: backs off for",
        "cannot run: sh exited with status 1",
    ] {
        assert_has(&log, line);
    }
    assert!(log.contains("DEBUG pass{") && !log.contains(SECRET), "{log}");
}

#[test]
fn a_commit_turns_the_debug_level_on_for_one_device_and_off_again() {
    let lab = Lab::local();
    let (loud, quiet) = (lab.device("loud"), lab.device("quiet"));
    lab.greet("hello");
    let _agents = (loud.run(), quiet.run());
    let inventory = lab.read("fleet/devices/loud.toml");
    loud.declare("agent.log_level = \"debug\"");
    let commit = lab.push();
    quiet.wait_until_well_at(&commit);
    let idle = quiet.log();
    let passes = |log: &String| log.matches("the device is synced and healthy").count();
    let before = passes(&loud.log());
    eventually(|| loud.log(), |log| passes(log) >= before + 3);
    assert!(quiet.log() == idle && !idle.contains("DEBUG"), "{}", quiet.log());

    lab.write("fleet/devices/loud.toml", &inventory);
    loud.wait_until_well_at(&lab.push());
    let before = loud.log().len();
    loud.wait_until_well_at(&lab.greet("again"));
    assert!(!loud.log()[before..].contains("DEBUG"), "{}", loud.log());
}
