//! Hints, budgets and the `heals` ladder.

use rustix::process::Signal;
use trimtab_tests::{Lab, assert_has, eventually};

const ROLE: &str = "file.\"/a/b/conf\".content = \"right\"\nservice.s.command = [\"sleep\", \"600\"]";

#[test]
fn hints_alone_bring_repairs_and_the_agents_own_writes_bring_no_storm() {
    let lab = Lab::local();
    let device = lab.device("d");
    lab.setting("interval", "\"1d\"");
    lab.setting("poll", "\"1d\"");
    lab.setting("budget", "{ repairs = 100 }");
    lab.role(ROLE);
    let commit = lab.push();
    // The service is then the child of another agent than the one that must notice its end.
    device.converge();
    let agent = device.run();
    device.wait_until_well_at(&commit);
    for damage in [
        "rm a/b/conf",
        "echo wrong >a/b/conf",
        "mv a elsewhere",
        // The agent may put the file back before its folder has gone.
        "rm -r a || test -d a",
        "echo wrong >new; mv new a/b/conf",
    ] {
        lab.sh(&format!("cd d/root; {damage}"));
        eventually(|| device.read("a/b/conf"), |conf| conf == "right");
    }
    let pid = device.pid("s");
    lab.sh(&format!("kill -KILL {pid}"));
    eventually(|| device.pid("s"), |new| !new.is_empty() && *new != pid);
    device.wait_until_well_at(&commit);
    // A loop that woke itself would never be found asleep twice with the same count.
    let switches = || lab.sh(&format!("grep ^voluntary /proc/{}/status", agent.id()));
    eventually(|| (switches(), lab.sh("sleep 1.2"), switches()), |(before, _, after)| before == after);

    let next = lab.greet("hello");
    agent.signal(Signal::HUP);
    device.wait_until_well_at(&next);
}

#[test]
fn with_every_hint_lost_the_periodic_pass_still_converges() {
    let lab = Lab::local();
    let device = lab.device("d");
    lab.sh("echo 'hints = false' >>d/agent.toml");
    lab.role(ROLE);
    let (commit, agent) = (lab.push(), device.run());
    device.wait_until_well_at(&commit);
    assert_eq!(lab.sh(&format!("ls -l /proc/{}/fd | grep -c -e inotify -e pidfd || :", agent.id())), "0");
    let pid = device.pid("s");
    lab.sh(&format!("rm -r d/root/a || test -d d/root/a; kill -KILL {pid}"));
    eventually(|| (device.read("a/b/conf"), device.pid("s")), |(conf, new)| conf == "right" && *new != pid);
}

#[test]
fn a_fight_over_a_file_is_reported_as_that_and_ends_with_the_budget_until_someone_resumes() {
    let lab = Lab::local();
    let device = lab.device("d");
    lab.setting("budget", "{ repairs = 4 }");
    let commit = lab.greet("ours");
    device.converge();
    let _agent = device.run();
    let rival = lab.spawn("sh -c 'while :; do grep -q theirs d/root/greeting || { echo theirs >d/root/new; mv d/root/new d/root/greeting; }; sleep 0.05; done'", "rival.log");
    let report = device.wait_for(|report| report.axis("sync") == "escalated");
    assert_has(
        report.reason("sync"),
        "file:/greeting: it is tried only every 30 min, or on `trimtab-agent resume`: ",
    );
    // The words differ if the rival gets in between the write and the look after it.
    assert_has(report.reason("sync"), "another program");
    drop(rival);
    assert_eq!((report.actions().len(), device.read("greeting")), (4, "theirs\n".into()));
    lab.sh(&device.command("resume file:/greeting"));
    device.wait_until_well_at(&commit);
}

#[test]
fn a_failing_probe_climbs_its_ladder_once_also_across_restarts_of_the_agent() {
    let lab = Lab::local();
    let device = lab.device("d");
    lab.setting("settle", "\"3s\"");
    lab.setting("budget", "{ heals = 2 }");
    lab.role(
        r#"
        service.app.command = ["sh", "-c", "echo start >>log; exec sleep 600"]
        run.flush.command = ["sh", "-c", "echo flush >>log; rm sick"]
        probe.app = { command = ["test", "!", "-e", "sick"], heals = ["service:app", "run:flush"] }"#,
    );
    let commit = lab.push();
    device.converge();
    let agent = device.run();
    lab.write("d/root/sick", "");
    eventually(|| device.read("log"), |log| log.contains("flush"));
    device.wait_until_well_at(&commit);
    assert_eq!(device.read("log"), "start\nstart\nstart\nflush\n");

    // It has not been well for long, so the ladder goes on from where it was.
    drop(agent);
    lab.sh("mkdir d/root/sick");
    let _agent = device.run();
    let report = device.wait_for(|report| report.axis("sync") == "escalated");
    assert_has(report.reason("sync"), "probe:app still fails after all of its `heals`");
    assert_eq!(device.read("log"), "start\nstart\nstart\nflush\nflush\n");
    lab.sh(&device.command("resume"));
    eventually(|| device.read("log"), |log| log.starts_with("start\nstart\nstart\nflush\nflush\nstart\n"));
}
