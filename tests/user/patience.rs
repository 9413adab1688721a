//! What says nothing about a commit condemns nothing: a killed child, a busy host, a record from a newer agent.

use std::time::Duration;

use rustix::process::Signal;
use serde_json::Value;
use trimtab_fleet::Digest;
use trimtab_tests::{Behaviour, Device, GitHost, Lab, Process, Server, assert_has, eventually};

/// Pushes a valid commit that takes long enough to render for its child to be found.
fn push_slow_commit(lab: &Lab) -> String {
    lab.role(
        r#"file."/greeting".content = "two"
        [file."/slow{{ item }}"]
        each = "range(12)"
        content = "{% for a in range(400) %}{% for b in range(400) %}{% endfor %}{% endfor %}""#,
    );
    lab.push()
}

fn kill_children(lab: &Lab, parent: &Process) {
    lab.try_sh(&format!("kill -KILL $(pgrep -P {})", parent.id()));
}

fn answering(status: u16, headers: &'static str) -> Behaviour {
    Behaviour::InTurn(vec![(status, headers, String::new())])
}

/// The shortest time between the next three requests.
fn shortest_gap(host: &GitHost) -> Duration {
    let before = host.requests().len();
    let requests = eventually(|| host.requests().split_off(before), |requests| requests.len() >= 3);
    requests.windows(2).map(|pair| pair[1].at - pair[0].at).min().unwrap()
}

/// Starts the agent on a good commit, and returns once a second one is applied and on trial.
fn start_trial(lab: &Lab, device: &Device) -> (Process, String) {
    lab.setting("confirm", "\"1s\"");
    lab.setting("settle", "\"8s\"");
    lab.greet("one");
    device.converge();
    let (agent, commit) = (device.run(), lab.greet("two"));
    eventually(|| device.read("greeting"), |text| text == "two");
    (agent, commit)
}

#[track_caller]
fn assert_passes_its_trial(lab: &Lab, device: &Device, commit: &str) {
    eventually(|| lab.read("d/state/last-good/in-force.json"), |good| good.contains(commit));
    assert!(!device.log().contains("rolled back"), "{}", device.log());
}

#[test]
fn a_commit_whose_rendering_is_killed_is_rendered_again() {
    let lab = Lab::local();
    let device = lab.device("d");
    let first = lab.greet("one");
    let agent = device.run();
    device.wait_until_well_at(&first);
    let commit = push_slow_commit(&lab);
    let report = device.wait_for(|report| {
        kill_children(&lab, &agent);
        report.axis("source") != "current"
    });
    assert_eq!((report.axis("source"), report.axis("commit")), ("unreachable", first.as_str()));
    assert_has(report.reason("source"), "could not tell whether commit");
    assert_has(report.reason("source"), "killed by signal 9");
    device.wait_until_well_at(&commit);
}

#[test]
fn the_server_renders_a_commit_again_whose_rendering_was_killed() {
    let lab = Lab::local();
    lab.device("d");
    let first = lab.greet("one");
    let server = Server::start(&lab);
    server.wait_for_tip(&first);
    let commit = push_slow_commit(&lab);
    let log = || {
        kill_children(&lab, &server.process);
        lab.read("server.log")
    };
    let log = eventually(log, |log| log.contains("could not tell whether commit") || log.contains("invalid"));
    assert!(!log.contains("invalid"), "{log}");
    server.wait_for_tip(&commit);
}

#[test]
fn a_busy_git_host_is_left_alone_as_it_asks_and_the_commit_on_trial_stays() {
    let by_date = "Date: Sun, 06 Nov 1994 08:49:37 GMT\r\nRetry-After: Sun, 06 Nov 1994 08:49:40 GMT\r\n";
    let lab = Lab::local();
    let (device, host) = (lab.device("d"), GitHost::start(&lab));
    device.set("repo", &host.url());
    let (_agent, commit) = start_trial(&lab, &device);
    for (status, headers, seconds) in [(429, "Retry-After: 2\r\n", 2), (503, by_date, 3)] {
        host.behave(answering(status, headers));
        device.wait_for(|report| report.reason("source").contains(&format!("answers {status}")));
        assert!(shortest_gap(&host) >= Duration::from_secs(seconds));
    }
    host.behave(Behaviour::Honest);
    assert_passes_its_trial(&lab, &device, &commit);
}

#[test]
fn a_rejected_token_still_counts_as_a_lost_link() {
    let lab = Lab::local();
    let (device, host) = (lab.device("d"), GitHost::start(&lab));
    device.set("repo", &host.url());
    let _trial = start_trial(&lab, &device);
    host.behave(answering(403, "Retry-After: 2\r\n"));
    device.wait_for(|report| report.axis("sync") == "rolled-back");
}

#[test]
fn sighup_ends_a_long_wait() {
    let lab = Lab::local();
    let (device, host) = (lab.device("d"), GitHost::start(&lab));
    device.set("repo", &host.url());
    let commit = lab.greet("one");
    host.behave(answering(429, "Retry-After: 3000\r\n"));
    let agent = device.run();
    device.wait_for(|report| report.reason("source").contains("answers 429"));
    host.behave(Behaviour::Honest);
    agent.signal(Signal::HUP);
    device.wait_until_well_at(&commit);
}

#[test]
fn the_server_leaves_a_busy_git_host_alone_as_it_asks() {
    let lab = Lab::local();
    let host = GitHost::start(&lab);
    lab.greet("one");
    let server = Server::start_with(&lab, "127.0.0.1:0", &format!("--repo {} --poll 50ms", host.url()));
    host.behave(answering(429, "Retry-After: 2\r\n"));
    eventually(|| lab.read("server.log"), |log| log.contains("answers 429"));
    let commit = lab.greet("two");
    assert!(shortest_gap(&host) >= Duration::from_secs(2));
    host.behave(Behaviour::Honest);
    server.wait_for_tip(&commit);
}

#[test]
fn a_busy_server_gets_no_report_before_the_time_that_it_names() {
    let lab = Lab::local();
    let (device, server) = (lab.device("d"), GitHost::start(&lab));
    device.set("server", &format!("http://{}", server.address));
    server.behave(answering(429, "Retry-After: 3\r\n"));
    lab.greet("one");
    let _agent = device.run();
    assert!(shortest_gap(&server) >= Duration::from_secs(3));
    assert_has(&device.log(), "it answers 429");
}

#[test]
fn a_killed_ssh_is_not_held_against_the_commit_on_trial() {
    let lab = Lab::local();
    let device = lab.device("d");
    lab.write(
        ".programs/ssh",
        "#!/bin/bash\nif [ -e ~/short ]; then echo >>~/killed; kill -KILL $$; fi\nexec sh -c \"${@: -1}\"\n",
    );
    lab.sh("chmod +x .programs/ssh");
    device.set("repo", &format!("git@localhost:{}/origin.git", lab.inside));
    let (_agent, commit) = start_trial(&lab, &device);
    lab.write("short", "");
    device.wait_for(|report| report.reason("source").contains("ssh was killed"));
    // That many polls take several times `confirm`.
    eventually(|| lab.read("killed").len(), |kills| *kills > 20);
    lab.sh("rm short");
    assert_passes_its_trial(&lab, &device, &commit);
}

#[test]
fn a_sound_record_from_a_newer_agent_is_kept_with_the_original_until_it_can_be_read() {
    for (field, newer) in [("share", r#"{"region": 7}"#), ("resource", r#""quadlet:web""#)] {
        let lab = Lab::local();
        let device = lab.device("d");
        lab.write("d/root/greeting", "the original");
        lab.greet("one");
        device.converge();
        let file = lab.sh("ls d/state/owned/paths/*.json");
        let sound = lab.read(&file);
        let mut data = serde_json::from_str::<Value>(&sound).unwrap()["data"].take();
        data["record"][field] = serde_json::from_str(newer).unwrap();
        let sha256 = Digest::of(data.to_string().as_bytes());
        lab.write(&file, &format!(r#"{{"format":1,"sha256":"{sha256}","data":{data}}}"#));
        let kept = || lab.fingerprint(&format!("{file} d/state/owned/originals d/root/greeting"));
        let before = kept();

        for role in ["file.\"/greeting\".content = \"two\"", "file.\"/other\".content = \"\""] {
            lab.role(role);
            lab.push();
            assert_has(&device.once().json["warnings"].to_string(), "is from a newer agent");
            assert_eq!(kept(), before);
        }
        lab.write(&file, &sound);
        device.converge();
        assert_eq!(device.read("greeting"), "the original");
    }
}
