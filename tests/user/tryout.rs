//! `try`, on devices that are folders. tests/root/guides.rs has it over SSH, and on the example fleet.

use trimtab_tests::{Lab, Server, assert_has, eventually, warnings};

#[test]
fn a_try_shows_counts_for_no_wave_keeps_commits_out_and_is_undone() {
    let lab = Lab::local();
    let (device, other) = (lab.device("d"), lab.device("e"));
    device.declare("labels.ring = \"canary\"");
    lab.waves(&[("canary", "1s")]);
    lab.setting("settle", "\"500ms\"");
    lab.setting("heartbeat", "\"1s\"");
    let first = lab.greet("one");
    let server = Server::start(&lab);
    [&device, &other].iter().for_each(|device| device.set("server", &server.url));
    let _agents = [device.run(), other.run()];
    other.wait_until_well_at(&first);
    let floor = lab.read("d/state/floor.json");

    // It asks for just what the next commit will.
    lab.role("file.\"/greeting\".content = \"two\"");
    let report = device.ask("try fleet");
    assert_eq!(
        (report.code, device.read("greeting"), lab.read("d/state/floor.json")),
        (0, "two".into(), floor)
    );
    let second = lab.push();
    let seen = eventually(|| server.device("d"), |seen| seen.axis("commit") == "null");
    assert_has(&warnings(&seen), "unsigned work tree");
    other.wait_for(|report| report.axis("sync") == "waiting");
    assert_eq!((&seen.json["digest"], other.read("greeting")), (&serde_json::Value::Null, "one".into()));

    lab.role("file.\"/greeting\".content = \"three\"\nfile.\"/extra\" = { content = \"\", keep = true }");
    assert_eq!(device.ask("try fleet").code, 0);
    assert_eq!((device.ask("try --undo").code, device.has("extra")), (0, false));
    assert_eq!(warnings(&device.wait_until_well_at(&second)), "null");
    other.wait_until_well_at(&second);
    assert_eq!((device.read("greeting"), lab.sh("ls d/state/try")), ("two".into(), String::new()));
}

#[test]
fn a_try_outlives_the_agent_and_ends_when_its_time_is_up() {
    let lab = Lab::local();
    let device = lab.device("d");
    let commit = lab.greet("signed");
    device.converge();
    lab.role("file.\"/greeting\".content = \"{{ secrets.word }}\"");
    assert_has(
        &lab.refused(&device.command("try fleet")),
        "roles/main/role.toml:2: `secrets.word` is undefined",
    );
    assert_eq!(device.ask("try fleet --secret word=made-up").code, 0);
    lab.sh("rm d/root/greeting");
    assert_eq!((device.once().axis("commit"), device.read("greeting")), ("null", "made-up".into()));
    device.ask("try fleet --secret word=brief --for 2s");
    let _agent = device.run();
    device.wait_until_well_at(&commit);
    assert_eq!(device.read("greeting"), "signed");
}

#[test]
fn each_step_of_the_check_can_fail_and_the_machine_is_put_back_all_the_same() {
    let lab = Lab::local();
    let device = lab.device("d");
    lab.setting("settle", "\"1s\"");
    lab.sh("mkdir d/root/etc");
    for (role, failure) in [
        ("reboot.r.on = [\"file:/etc/a\"]", None),
        (
            "file.\"/etc/b\" = { content = \"\", validate = [\"false\", \"%s\"] }",
            Some("FAILS    it converges"),
        ),
        ("probe.p.command = [\"false\"]", Some("FAILS    its services and probes are healthy")),
        (
            "run.once = { command = [\"touch\", \"flag\"], unless = [\"sh\", \"-c\", \"test -e flag && rm flag\"] }",
            Some("FAILS    a second pass does nothing\n         run run:once"),
        ),
        (
            "run.r = { command = [\"touch\", \"etc/left\"], run_on = [\"file:/etc/a\"] }",
            Some("/etc/left is still there"),
        ),
    ] {
        lab.role(&format!("file.\"/etc/a\".content = \"a\"\n{role}"));
        let ran = lab.try_sh("trimtab -C fleet try --check --config ../d/agent.toml");
        assert_eq!((ran.code, device.has("etc/a")), (failure.is_some().into(), false), "{role}: {ran:#?}");
        assert_has(&ran.out, failure.unwrap_or("passes   undoing it leaves no trace"));
    }
}
