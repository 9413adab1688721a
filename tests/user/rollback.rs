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
    // The probe has been failing for a while when what it checks arrives.
    lab.setting("settle", "\"5s\"");
    lab.setting("budget", "{ repairs = 100 }");
    let commit = lab.push();
    let _agent = device.run();
    device.wait_for(|report| report.json["gaps"].to_string().contains("probe:up exited"));
    lab.sh("mv tool files");
    device.wait_until_well_at(&commit);
    assert!(!device.log().contains("rolled back"), "{}", device.log());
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

/// A device whose link is up only while `/conf` had "open" in it when its service last started, as with a firewall.
fn behind_a_firewall(lab: &Lab) -> Device<'_> {
    let device = lab.device("d");
    device.set("repo", "root/repo");
    lab.sh("ln -s ../../origin.git d/root/repo");
    lab.setting("confirm", "\"1s\"");
    lab.setting("settle", "\"1s\"");
    device
}

fn firewall(lab: &Lab, conf: &str, rest: &str) -> String {
    lab.role(&format!(
        r#"file."/conf".content = "{conf}"
        [service.fw]
        command = ["sh", "-c", "if grep -q open conf; then ln -sfn ../../origin.git repo; else rm -f repo; fi; exec sleep 600"]
        {rest}"#
    ));
    lab.push()
}

const FOLLOWS: &str = "restart_on = [\"file:/conf\"]";

#[track_caller]
fn wait_until_reachable_again(device: &Device) {
    device.wait_for(|report| report.axis("sync") == "rolled-back" && report.axis("source") == "current");
}

#[test]
fn the_way_back_works_from_a_first_state_with_a_fault_after_damage_and_with_a_watch_that_the_bad_commit_brought()
 {
    let lab = Lab::local();
    let device = behind_a_firewall(&lab);
    let unplugged = "[probe.printer]\ncommand = [\"false\"]";
    firewall(&lab, "open", unplugged);
    assert_eq!(device.once().axis("health"), "degraded");
    lab.sh("truncate -s 9 d/state/last-good/in-force.json");
    device.once();
    firewall(&lab, "drop", &format!("{FOLLOWS}\n{unplugged}"));
    assert_eq!(device.once().axis("sync"), "rolled-back");
    assert!(device.has("repo"));

    lab.sh("truncate -s 9 d/state/course.json");
    let _agent = device.run();
    eventually(|| device.log(), |log| log.contains("is rolled back"));
    wait_until_reachable_again(&device);
}

#[test]
fn a_held_restart_that_happens_behind_the_agents_back_is_still_on_trial() {
    let lab = Lab::local();
    let device = behind_a_firewall(&lab);
    device.set("clock", "unknown");
    lab.setting("window", "{ at = \"02:00-04:00\", for = [\"restart\"] }");
    firewall(&lab, "open", FOLLOWS);
    device.converge();
    let agent = device.run();
    firewall(&lab, "drop", FOLLOWS);
    eventually(
        || lab.read("d/state/course.json"),
        |course| course.contains("\"watched\":true,\"unconfirmed\":false"),
    );
    drop(agent);
    // What a boot does where systemd starts the service: another run, on the new file.
    lab.sh("rm d/root/repo; rm -r d/state/owned/services");
    let _agent = device.run();
    wait_until_reachable_again(&device);
}

#[test]
fn a_commit_that_is_applied_while_the_link_is_down_must_still_be_confirmed() {
    let lab = Lab::local();
    let device = behind_a_firewall(&lab);
    device.set("clock", "unknown");
    lab.setting("window", "{ at = \"00:00-24:00\" }");
    firewall(&lab, "open", FOLLOWS);
    device.converge();
    firewall(&lab, "drop", FOLLOWS);
    assert_eq!(device.once().axis("sync"), "waiting");
    device.set("clock", "trusted");
    lab.sh("rm d/root/repo");
    assert_eq!(device.once().axis("source"), "unreachable");
    let _agent = device.run();
    wait_until_reachable_again(&device);
}

#[test]
fn a_new_secret_that_cuts_the_link_gives_way_to_the_old_one() {
    let lab = Lab::local();
    let device = behind_a_firewall(&lab);
    let publish = |word: &str| {
        lab.sh(&format!("cd fleet; echo {word} | trimtab secret set wifi"));
        firewall(&lab, "{{ secrets.wifi }}", FOLLOWS)
    };
    publish("open-sesame");
    device.converge();
    let _agent = device.run();
    publish("mistyped");
    wait_until_reachable_again(&device);
}

#[test]
fn a_push_within_settle_shares_the_trial_and_a_pause_elsewhere_excuses_nothing() {
    let lab = Lab::local();
    let device = lab.device("d");
    lab.setting("settle", "\"10m\"");
    let good = publish(&lab, "good", "file.\"/motd\".content = \"\"");
    device.converge();
    lab.sh(&device.command("pause file:/motd"));
    let _agent = device.run();
    let late = "file.\"/motd\".content = \"\"\nprobe.late.command = [\"test\", \"!\", \"-e\", \"sick\"]";
    device.wait_until_well_at(&publish(&lab, "good", late));
    device.wait_until_well_at(&publish(&lab, "good", &format!("{late}\ndir.\"/harmless\" = {{}}")));
    lab.write("d/root/sick", "");
    assert_rolled_back(
        &device,
        &device.wait_for(|report| report.axis("commit") == good),
        &good,
        "probe:late",
    );
}

#[test]
fn a_download_that_keeps_failing_neither_excuses_a_new_service_nor_gets_an_old_fault_blamed_on_its_fix() {
    let lab = Lab::local();
    let (host, device) = (FileHost::start(&lab), lab.device("d"));
    lab.setting("settle", "\"500ms\"");
    let probe = "probe.p.command = [\"test\", \"!\", \"-e\", \"sick\"]";
    publish(&lab, "good", probe);
    device.converge();
    let _agent = device.run();
    let app = format!(
        "app.gone = {{ version = \"1\", url = \"{}/gone\", sha256 = \"{}\" }}",
        host.url,
        "0".repeat(64)
    );
    publish(&lab, "good", &format!("{probe}\n{app}\nservice.new.command = [\"false\"]"));
    device.wait_for(|report| report.reason("sync").contains("rolled back: service:new"));

    publish(&lab, "good", &format!("{probe}\n{app}"));
    eventually(|| lab.read("d/state/course.json"), |course| course.contains("\"watched\":true"));
    lab.write("d/root/sick", "");
    device.wait_for(|report| report.axis("health") == "degraded");
    let fix = publish(&lab, "good too", probe);
    eventually(|| lab.read("d/state/last-good/in-force.json"), |good| good.contains(&fix));
}

#[test]
fn an_agent_that_starts_in_the_middle_of_a_trial_does_not_poll_without_pause() {
    let lab = Lab::local();
    let device = behind_a_firewall(&lab);
    firewall(&lab, "open", FOLLOWS);
    device.converge();
    let agent = device.run();
    ["confirm", "poll", "interval"].iter().for_each(|key| lab.setting(key, "\"1d\""));
    lab.setting("settle", "\"5s\"");
    firewall(&lab, "drop", FOLLOWS);
    eventually(
        || lab.read("d/state/course.json"),
        |course| course.contains("\"watched\":true,\"unconfirmed\":true"),
    );
    drop(agent);
    let agent = device.run();
    let switches = || {
        lab.sh(&format!("awk '/^voluntary/ {{ print $2 }}' /proc/{}/status", agent.id()))
            .parse::<u32>()
            .unwrap()
    };
    eventually(|| (switches(), lab.sh("sleep 1.2"), switches()), |(before, _, after)| before == after);
    assert!(switches() < 200, "the loop has woken {} times", switches());
}
