use trimtab_tests::{Device, FileHost, Lab, Report, assert_has, eventually};

/// The service stays up only while `/conf` starts with "good".
fn publish(lab: &Lab, conf: &str, rest: &str) -> String {
    lab.role(&format!(
        r#"file."/conf".content = "{conf}"
        service.s = {{ command = ["sh", "-c", "echo $(cat conf) >>seen; grep -q ^good conf && exec sleep 600"], restart_on = ["file:/conf"] }}
        {rest}"#
    ));
    lab.push()
}

#[track_caller]
fn assert_rolled_back(device: &Device, report: &Report, to: &str, why: &str) {
    assert_eq!(
        ["commit", "source", "sync", "health"].map(|axis| report.axis(axis)),
        [to, "current", "rolled-back", "healthy"],
        "{report:#?}"
    );
    assert_has(report.reason("sync"), why);
    assert_has(&device.read("conf"), "good");
}

#[test]
fn a_commit_that_breaks_a_service_is_rolled_back_is_not_retried_at_start_and_yields_to_the_next() {
    let lab = Lab::local();
    let device = lab.device("d");
    lab.sh("cd fleet; echo old-word | trimtab secret set word");
    let secret = "file.\"/secret\".content = \"{{ secrets.word }}\"";
    let good = publish(&lab, "good", secret);
    device.converge();
    lab.sh("cd fleet; echo new-word | trimtab secret set word");
    let bad = publish(&lab, "bad", &format!("{secret}\nfile.\"/new\".content = \"\""));
    assert_rolled_back(
        &device,
        &device.once(),
        &good,
        &format!("commit {} was rolled back: service:s keeps stopping", &bad[..10]),
    );
    assert_eq!((device.has("new"), device.read("secret")), (false, "new-word".into()));

    let seen = device.read("seen");
    lab.push();
    for command in ["once", "status"] {
        assert_rolled_back(&device, &device.ask(command), &good, "keeps stopping");
    }
    assert_eq!(device.read("seen"), seen);
    let _agent = device.run();
    device.wait_until_well_at(&publish(&lab, "good again", ""));
}

#[test]
fn a_probe_that_fails_after_a_while_rolls_back_and_the_state_gets_three_more_tries() {
    let lab = Lab::local();
    let device = lab.device("d");
    lab.setting("confirm", "\"20ms\"");
    lab.setting("settle", "\"1s\"");
    let publish = |conf: &str| {
        lab.role(&format!("file.\"/conf\".content = \"{conf}\"\nprobe.p = {{ command = [\"grep\", \"-q\", \"good\", \"conf\"], after = [\"file:/conf\"] }}"));
        lab.push()
    };
    let good = publish("good");
    device.converge();
    let _agent = device.run();
    publish("bad");
    eventually(
        || device.log(),
        |log| log.matches("is rolled back: probe:p exited with status 1").count() == 4,
    );
    assert_rolled_back(
        &device,
        &device.wait_for(|report| report.axis("health") == "healthy"),
        &good,
        "probe:p",
    );
    assert_has(&lab.read("d/state/course.json"), "\"retries\":3,\"retrying\":false");
}

#[test]
fn what_was_already_broken_blocks_no_commit_and_its_fix_applies_at_once() {
    let lab = Lab::local();
    let device = lab.device("d");
    let probe = "probe.p.command = [\"test\", \"!\", \"-e\", \"sick\"]";
    publish(&lab, "good", probe);
    device.converge();
    lab.write("d/root/sick", "");
    lab.setting("settle", "\"1s\"");
    let next = publish(&lab, "good too", probe);
    let report = device.once();
    assert_eq!(["commit", "sync", "health"].map(|axis| report.axis(axis)), [&next, "synced", "degraded"]);

    // It has become the last good state, although the probe still fails.
    publish(&lab, "bad", probe);
    let report = device.once();
    assert_eq!(["commit", "sync"].map(|axis| report.axis(axis)), [&next, "rolled-back"]);
    publish(&lab, "good", "");
    device.converge();
}

#[test]
fn a_failed_download_condemns_nothing() {
    let lab = Lab::local();
    let (host, device) = (FileHost::start(&lab), lab.device("d"));
    lab.setting("settle", "\"1s\"");
    publish(&lab, "good", "");
    device.converge();
    lab.write("files/tool", "#!/bin/sh\ntouch up; exec sleep 600\n");
    let app = format!(
        "service.tool.command = [\"/opt/tool/current/tool\"]\nprobe.up.command = [\"test\", \"-e\", \"up\"]\n[app.tool]\nversion = \"1\"\n{}",
        host.keys("tool")
    );
    lab.sh("mv files/tool .");
    let commit = publish(&lab, "good", &app);
    let report = device.once();
    assert_eq!(["commit", "sync", "health"].map(|axis| report.axis(axis)), [&commit, "drifted", "degraded"]);
    lab.sh("mv tool files");
    device.converge();
}

#[test]
fn after_a_one_way_step_a_bad_commit_escalates_and_stays() {
    let lab = Lab::local();
    let device = lab.device("d");
    let good = publish(&lab, "good", "");
    device.converge();
    let runbook = |name: &str, reversible| {
        format!(
            "runbook.m = {{ holds = [\"service:s\"], step = [{{ name = \"m\", command = [\"touch\", \"{name}\"], done = [\"test\", \"-e\", \"{name}\"], reversible = {reversible} }}] }}"
        )
    };
    publish(&lab, "bad", &runbook("backup", true));
    assert_rolled_back(&device, &device.once(), &good, "keeps stopping");
    publish(&lab, "bad", &runbook("migrated", false));
    assert_has(device.once().reason("sync"), "cannot be rolled back after a one-way step of runbook:m");
    let last = publish(&lab, "bad still", "");
    let report = device.once();
    assert_eq!(["commit", "sync"].map(|axis| report.axis(axis)), [&last, "escalated"]);
}

#[test]
fn a_commit_that_cuts_the_link_is_rolled_back_and_a_later_outage_rolls_back_nothing() {
    let lab = Lab::local();
    let device = lab.device("d");
    device.set("repo", "root/repo");
    lab.sh("ln -s ../../origin.git d/root/repo");
    lab.setting("confirm", "\"1s\"");
    let good = publish(&lab, "good", "");
    device.converge();
    publish(&lab, "good", "link.\"/repo\".target = \"nowhere\"");
    let report = device.once();
    assert_eq!(["commit", "sync"].map(|axis| report.axis(axis)), [&good, "rolled-back"], "{report:#?}");
    assert_has(report.reason("sync"), "the repo has not answered for 1 s");

    let next = publish(&lab, "good too", "");
    device.converge();
    lab.sh("mv origin.git gone.git");
    let _agent = device.run();
    let report = device
        .wait_for(|report| report.axis("source") == "unreachable" && report.axis("health") == "healthy");
    assert_eq!(["commit", "sync"].map(|axis| report.axis(axis)), [&next, "synced"]);
    assert_has(&lab.read("d/state/course.json"), "\"trial\":null");
}
