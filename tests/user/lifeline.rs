//! The agent outlives any commit, and a commit is on trial until all of it is in place.

use rustix::process::Signal;
use trimtab_tests::{Device, Lab, Process, Report, assert_has, eventually, is_alive, warnings};

/// Starts the agent whenever it has ended, as systemd does, until it says something `good`.
#[track_caller]
fn supervise(lab: &Lab, device: &Device, good: impl Fn(&Report) -> bool) -> (Process, Report) {
    let start = || lab.spawn(&device.command("run"), "d/agent.log");
    let mut agent = start();
    let look = || {
        if !is_alive(&agent.id().to_string()) {
            agent = start();
        }
        device.ask("status")
    };
    let report = eventually(look, |report| good(report) && !warnings(report).contains("no agent is running"));
    (agent, report)
}

/// Counts its tries in `/tries`, and kills the agent.
const KILLER: &str =
    r#"run.x = { command = ["sh", "-c", "echo >>tries; kill -KILL $PPID"], unless = ["false"] }"#;

#[test]
fn a_command_that_keeps_ending_the_agent_is_escalated_after_three_tries_and_the_fix_arrives() {
    let lab = Lab::local();
    let device = lab.device("d");
    lab.role(&format!("{KILLER}\nfile.\"/greeting\".content = \"hello\""));
    lab.push();
    // Its many starts escalate the device too, while the command may still run and end the agent.
    let is_stopped = |report: &Report| {
        let why = "run:x: the agent has ended or the device has rebooted after each of its last 3";
        report.axis("sync") == "escalated" && report.reason("sync").contains(why)
    };
    let (agent, _) = supervise(&lab, &device, is_stopped);
    assert_eq!((device.read("tries").len(), device.read("greeting")), (3, "hello".into()));

    // Neither a restart nor `once` starts the count afresh, and `resume` does.
    agent.stop(Signal::TERM);
    assert_eq!((device.once().axis("sync"), device.read("tries").len()), ("escalated", 3));
    lab.sh(&device.command("resume run:x"));
    let (_agent, _) = supervise(&lab, &device, is_stopped);
    assert_eq!(device.read("tries").len(), 6);
    let fix = lab.greet("fixed");
    device.wait_for(|report| report.axis("commit") == fix && device.read("greeting") == "fixed");
}

#[test]
fn a_commit_on_trial_that_keeps_ending_the_agent_is_rolled_back() {
    let lab = Lab::local();
    let device = lab.device("d");
    let good = lab.greet("good");
    device.converge();
    lab.role(&format!("{KILLER}\nfile.\"/greeting\".content = \"bad\""));
    lab.push();
    let (_agent, report) = supervise(&lab, &device, |report| report.axis("sync") == "rolled-back");
    assert_has(report.reason("sync"), "run:x: the agent has ended");
    assert_has(report.reason("sync"), "any effect of run:x may remain");
    assert_eq!(
        (report.axis("commit"), device.read("greeting"), device.read("tries").len()),
        (&*good, "good".into(), 3)
    );
}

#[test]
fn ends_that_no_action_explains_roll_a_trial_back_and_are_reported() {
    let lab = Lab::local();
    let device = lab.device("d");
    lab.setting("settle", "\"10m\"");
    let good = lab.greet("good");
    device.converge();
    let bad = lab.greet("bad");
    for _ in 0..5 {
        let _agent = device.run();
        device.wait_for(|report| report.axis("commit") == bad);
    }
    let _agent = device.run();
    let report = device.wait_for(|report| report.axis("sync") == "rolled-back");
    assert_has(report.reason("sync"), "has rebooted 5 times before it had settled");
    assert_has(&warnings(&report), "5 times in a row");
    assert_eq!((report.axis("commit"), device.read("greeting")), (&*good, "good".into()));

    // The alarm ends once a run has lasted.
    lab.setting("budget", "{ per = \"1s\" }");
    assert_eq!(warnings(&device.wait_until_well_at(&lab.greet("next"))), "null");
}

#[test]
fn after_an_unclean_end_the_repo_is_asked_before_an_action_is_repeated() {
    let lab = Lab::local();
    let device = lab.device("d");
    lab.role(r#"run.x = { command = ["sh", "-c", "echo >>tries; exec sleep 600"], unless = ["false"] }"#);
    lab.push();
    let agent = device.run();
    eventually(|| device.read("tries"), |tries| !tries.is_empty());
    drop(agent);
    let fix = lab.greet("fixed");
    lab.sh("mv origin.git away.git");
    let _agent = device.run();
    device
        .wait_for(|report| report.reason("sync").contains("run:x waits for the repo, since the agent ended"));
    lab.sh("mv away.git origin.git");
    device.wait_until_well_at(&fix);
    assert_eq!(device.read("tries").len(), 1);
}

#[test]
fn a_budget_and_the_age_of_a_gap_outlast_a_restart() {
    let lab = Lab::local();
    let device = lab.device("d");
    lab.setting("budget", "{ repairs = 2 }");
    lab.role(r#"run.x = { command = ["sh", "-c", "echo >>tries; false"], unless = ["false"] }"#);
    lab.push();
    let age = |report: &Report| report.json["gaps"][0]["age_seconds"].as_u64().unwrap_or(0);
    let agent = device.run();
    let before = device.wait_for(|report| report.axis("sync") == "escalated" && age(report) >= 4);
    drop(agent);
    let _agent = device.run();
    let after = device.wait_for(|report| report.axis("sync") != "waiting");
    assert_eq!((after.axis("sync"), device.read("tries").len()), ("escalated", 2), "{after:#?}");
    assert!(age(&after) >= age(&before) && after.json["gaps"][0]["failed_repairs"] == 2, "{after:#?}");
}

#[test]
fn an_agent_that_never_gets_through_a_pass_only_pulls_and_reports_until_the_next_commit() {
    let lab = Lab::local();
    let device = lab.device("d");
    lab.greet("hello");
    device.converge();
    // Reading a pipe that nobody writes to holds each start before its first pass.
    lab.sh("mv d/state/course.json course; mkfifo d/state/course.json; rm d/root/greeting");
    for starts in 0..7 {
        let _agent = lab.spawn(&device.command("run"), "d/agent.log");
        eventually(
            || lab.read("d/state/starts.json"),
            |text| text.contains(&format!("first_pass\":{starts}")),
        );
    }
    lab.sh("mv course d/state/course.json");
    let _agent = device.run();
    let report = device.wait_for(|report| report.axis("sync") == "escalated");
    assert_has(report.reason("sync"), "has ended 7 times before its first pass was over");
    assert!(!device.has("greeting") && report.axis("health") != "healthy", "{report:#?}");
    lab.setting("budget", "{ per = \"1s\" }");
    device.wait_until_well_at(&lab.greet("fixed"));
}

#[test]
fn a_device_whose_newest_state_is_lost_follows_the_last_good_one_and_says_so() {
    let lab = Lab::local();
    let device = lab.device("d");
    let commit = lab.greet("hello");
    device.converge();
    lab.sh("mv origin.git away.git; rm -r d/root/greeting d/state/content d/state/applied/content");
    let report = device.once();
    assert_has(report.reason("sync"), "the newest state is lost");
    assert_eq!((report.axis("sync"), device.read("greeting")), ("escalated", "hello".into()));
    lab.sh("mv away.git origin.git");
    assert_eq!(device.once().axis("commit"), commit);
    device.assert_quiet();
}

fn hanging_step(reversible: bool, first: &str) -> String {
    format!(
        r#"runbook.m.step = [{{ name = "m", command = ["sh", "-c", "{first}; echo $$ >step; exec sleep 600"], done = ["false"], reversible = {reversible} }}]"#
    )
}

#[test]
fn a_hung_step_does_not_keep_a_commit_that_cuts_the_link_from_being_rolled_back() {
    let lab = Lab::local();
    let device = lab.device("d");
    device.set("repo", "root/repo");
    lab.sh("ln -s ../../origin.git d/root/repo");
    lab.setting("confirm", "\"2s\"");
    let good = lab.greet("good");
    device.converge();
    let _agent = device.run();
    lab.role(&format!("link.\"/repo\".target = \"nowhere\"\n{}", hanging_step(true, ":")));
    lab.push();
    let report = device.wait_for(|report| report.axis("sync") == "rolled-back");
    assert_eq!((report.axis("commit"), device.read("greeting")), (&*good, "good".into()));
    assert!(device.has("step"));
}

#[test]
fn a_hung_command_gives_way_to_the_next_commit_unless_it_is_a_one_way_step() {
    let lab = Lab::local();
    let device = lab.device("d");
    lab.setting("settle", "\"1s\"");
    let _agent = device.run();
    let hang = |role: &str| {
        lab.sh("rm -f d/root/step");
        lab.role(role);
        lab.push();
        eventually(|| device.read("step"), |pid| pid.ends_with('\n'))
    };
    let run = r#"run.x = { command = ["sh", "-c", "echo $$ >step; exec sleep 600"], unless = ["false"] }"#;
    for role in [&hanging_step(true, ":"), run] {
        let pid = hang(role);
        device.wait_until_well_at(&lab.greet("fixed"));
        assert!(!is_alive(&pid));
    }
    let pid = hang(&hanging_step(false, ":"));
    let next = lab.greet("next");
    let began = std::time::Instant::now();
    device.wait_for(|report| {
        assert_ne!(report.axis("commit"), next);
        report.reason("sync").contains("waits for a step of runbook:m") && began.elapsed().as_secs() >= 3
    });
    lab.sh(&format!("kill {pid}"));
    device.wait_until_well_at(&next);
}

#[test]
fn a_service_that_dies_on_half_a_release_after_the_watch_brings_the_old_files_back() {
    for order in ["", "after = [\"run:requirements\"]\nrestart_on = [\"file:/main\"]"] {
        let lab = Lab::local();
        let device = lab.device("d");
        lab.setting("settle", "\"1s\"");
        let publish = |main: &str| {
            lab.role(&format!(
                r#"file."/main".content = "{main}"
                run.requirements = {{ command = ["grep", "-q", "old", "main"], run_on = ["file:/main"] }}
                [service.s]
                command = ["sh", "-c", "grep -q old main && exec sleep 600"]
                {order}"#
            ));
            lab.push()
        };
        let good = publish("old");
        device.converge();
        let _agent = device.run();
        publish("new");
        device.wait_for(|report| report.reason("sync").contains("run:requirements"));
        eventually(|| lab.read("d/state/course.json"), |course| course.contains("\"watched\":true"));
        lab.sh(&format!("kill {}", device.pid("s")));
        let report = device
            .wait_for(|report| report.axis("sync") == "rolled-back" && report.axis("health") == "healthy");
        assert_eq!((report.axis("commit"), device.read("main")), (&*good, "old".into()));
    }
}

const SERVICE: &str = r#"service.s = { command = ["sh", "-c", "grep -q good conf && exec sleep 600"], restart_on = ["file:/conf"] }"#;

#[test]
fn a_rollback_names_the_commit_that_failed_and_not_a_later_one() {
    let lab = Lab::local();
    let device = lab.device("d");
    lab.role(&format!("file.\"/conf\".content = \"good\"\n{SERVICE}"));
    lab.push();
    device.converge();
    lab.role(&format!("file.\"/conf\".content = \"bad\"\n{SERVICE}"));
    let bad = lab.push();
    assert_eq!(device.once().axis("sync"), "rolled-back");
    lab.device("another");
    lab.push();
    for command in ["once", "status"] {
        assert_has(device.ask(command).reason("sync"), &format!("commit {} was rolled back", &bad[..10]));
    }
}

#[test]
fn what_a_rollback_cannot_bring_back_is_escalated_by_name() {
    let lab = Lab::local();
    let device = lab.device("d");
    lab.role(&format!("file.\"/conf\".content = \"good\"\nfile.\"/page\".content = \"\"\n{SERVICE}"));
    lab.push();
    device.converge();
    // The agent never removes a directory with files in it.
    let fill = r#"dir."/page" = {}
        run.fill = { command = ["touch", "page/data"], unless = ["test", "-e", "page/data"], after = ["dir:/page"] }"#;
    lab.role(&format!("{fill}\nfile.\"/conf\" = {{ content = \"bad\", after = [\"run:fill\"] }}\n{SERVICE}"));
    lab.push();
    let report = device.once();
    assert_eq!((report.axis("sync"), device.read("conf")), ("escalated", "good".into()));
    assert_has(report.reason("sync"), "file:/page is not back");
    lab.sh("rm -r d/root/page");
    assert_eq!(device.once().axis("sync"), "rolled-back");
}
