//! A server can ask only for what a signed commit lists. Each line of the threat model has its test here.

use serde_json::{Value, json};
use trimtab_tests::{Behaviour, Device, GitHost, Lab, assert_has, echo, eventually};

use super::online;

fn guide(server: &GitHost, guidance: &Value) {
    server.behave(Behaviour::Canned(
        200,
        "application/json",
        json!({"guidance": guidance}).to_string().into(),
    ));
}

fn task(approval: &str, resource: &str, remedy: &str, parameters: Value) -> Value {
    json!({"approval": approval, "resource": resource, "remedy": remedy, "parameters": parameters})
}

fn log(id: &str, source: &str) -> Value {
    json!({"id": id, "type": "log", "source": source, "lines": 10, "follow": false})
}

fn lied_to<'a>(lab: &'a Lab, role: &str) -> (Device<'a>, GitHost) {
    let (device, server) = (lab.device("d"), GitHost::start(lab));
    lab.setting("heartbeat", "\"200ms\"");
    lab.role(role);
    lab.push();
    device.converge();
    device.set("server", &format!("http://{}", server.address));
    (device, server)
}

/// The ids of the channels that the device has tried to open, once it has heard the guidance twice more.
fn opened(server: &GitHost) -> Vec<String> {
    let beats = || server.requests().iter().filter(|request| request.target.contains("/heartbeats/")).count();
    let before = beats();
    eventually(beats, |beats| *beats >= before + 3);
    let lines = server.requests().into_iter().map(|request| request.target);
    let mut ids: Vec<_> = lines
        .filter_map(|line| Some(line.split_once("/channels/d/")?.1.split(' ').next()?.to_owned()))
        .collect();
    ids.sort();
    ids
}

#[test]
fn a_repo_that_lists_nothing_gives_a_server_nothing() {
    let lab = Lab::local();
    let (device, server) = lied_to(&lab, "service.app.command = [\"sleep\", \"600\"]");
    let (pid, card) = (device.pid("app"), lab.fingerprint("d/root"));
    guide(
        &server,
        &json!({
            "remedies": [task("1", "task:app", "service:app", json!({})), task("2", "service:app", "service:app", json!({}))],
            "channels": [log("a", "agent"), log("b", "service:app"), {"id": "c", "type": "tunnel", "name": "ssh", "port": 22}],
        }),
    );
    let _agent = device.run();
    eventually(|| device.log(), |log| log.matches("refused").count() == 2);
    assert_eq!((opened(&server), device.pid("app"), lab.fingerprint("d/root")), (Vec::new(), pid, card));
}

#[test]
fn a_server_cannot_choose_a_command_an_argument_or_a_second_run_and_stays_within_the_budget() {
    let lab = Lab::local();
    let (device, server) = lied_to(
        &lab,
        r#"task.note = { command = ["sh", "-c", "echo $word >>notes"], parameters.word = ["yes"] }
        run.other.command = ["touch", "other"]
        probe.p = { command = ["true"], remedies = ["run:other"] }"#,
    );
    let ask = |orders: &[Value]| {
        guide(&server, &json!({"remedies": orders}));
        device.once().log
    };
    let yes = || json!({"word": "yes"});
    let log = ask(&[
        task("1", "task:note", "task:note", json!({"word": "yes; touch other"})),
        task("2", "task:note", "task:note", json!({"word": "yes", "BASH_ENV": "x"})),
        task("3", "task:other", "run:other", json!({})),
        task("4", "task:../note", "task:note", yes()),
    ]);
    assert_eq!(log.matches("refused").count(), 4, "{log}");
    for _ in 0..2 {
        ask(&[task("5", "task:note", "run:other", yes())]);
    }
    assert_eq!(device.read("notes"), "yes\n");
    assert_has(
        &ask(&["6", "7", "8", "9"].map(|id| task(id, "task:note", "task:note", yes()))),
        "which is its budget",
    );
    assert_eq!((device.read("notes").lines().count(), device.has("other")), (3, false));
}

#[test]
fn a_server_gets_no_other_log_or_port_no_channel_twice_and_only_so_many() {
    let lab = Lab::local();
    lab.setting("logs", "\"on-request\"");
    let (device, server) = lied_to(
        &lab,
        &format!("log.own.file = \"/own\"\nfile.\"/key\".content = \"x\"\ntunnel.t.port = {}", echo::serve()),
    );
    let tunnel = |id: &str, name: &str| json!({"id": id, "type": "tunnel", "name": name, "port": 22});
    guide(
        &server,
        &json!({"channels": [
            log("listed", "log:own"), log("a", "file:/key"), log("b", "/etc/passwd"), log("c", "service:ssh"), log("d", "log:own/../key"),
            log("../../reports", "log:own"), tunnel("port", "t"), tunnel("e", "22"), {"id": "f", "type": "shell"},
        ]}),
    );
    let _agent = device.run();
    eventually(|| opened(&server), |ids| ids.len() >= 2);
    assert_eq!(opened(&server), ["listed", "port"]);
    for round in 0..3 {
        guide(
            &server,
            &json!({"channels": Vec::from_iter((0..32).map(|count| log(&format!("{round}-{count}"), "log:own")))}),
        );
        opened(&server);
    }
    // It allows 60 at once, and one more each minute.
    assert!(eventually(|| opened(&server).len(), |count| *count > 60) < 70);
}

#[test]
fn ssh_trusts_no_host_key_that_the_repos_key_has_not_signed() {
    let lab = Lab::local();
    let (_device, server, _agent) = online(&lab, "tunnel.shell.port = 22");
    assert_has(&server.refused("ssh d --print-config"), "has no SSH host keys");
    lab.sh("mkdir -p d/root/etc/ssh; cp key.pub d/root/etc/ssh/ssh_host_ed25519_key.pub");
    let config = server.cli("ssh pi@d --print-config");
    ["'tunnel' 'd' 'shell'", "StrictHostKeyChecking yes", "User pi"]
        .iter()
        .for_each(|part| assert_has(&config, part));
    assert!(!config.contains(&server.token));
    assert_has(
        &lab.read("key.pub"),
        lab.read("fleet/.git/trimtab-hosts/d+shell").trim().strip_prefix("d ").unwrap(),
    );

    // To the operator, whoever answers for `d` now has another key than the repo's.
    lab.device("other");
    lab.sh("cd fleet; mv devices/other.toml devices/d.toml; git commit -qam posed --no-gpg-sign");
    assert_has(&server.refused("ssh d"), "no signer has signed HEAD");
    server.cli("ssh d --print-config --signed HEAD~");
    lab.sh("git -C fleet commit -q --amend -S --no-edit");
    assert_has(&server.refused("ssh d"), "the server may be posing as it");
}

#[test]
fn only_the_device_opens_its_end_and_only_an_operator_the_other() {
    let lab = Lab::local();
    lab.setting("logs", "\"on-request\"");
    let (_device, server, _agent) = online(&lab, "tunnel.t.port = 1\ntask.t.command = [\"true\"]");
    let upgrade = "-H 'Connection: Upgrade' -H 'Upgrade: websocket' -H 'Sec-WebSocket-Key: x'";
    assert_eq!(server.code("/api/v1/channels/d/1", upgrade), "403");
    server.code(&format!("/?token={}", server.token), "-L -c jar");
    let reader = format!("-H 'Authorization: Bearer {}'", lab.read("data/read-token").trim());
    for (path, request) in [
        ("devices/d/logs?source=agent", upgrade),
        ("devices/d/tunnels/t", upgrade),
        ("tasks/t/run?device=d", "-X POST"),
    ] {
        let code =
            |credentials: &str| server.code(&format!("/api/v1/{path}"), &format!("{request} {credentials}"));
        assert_eq!([code(""), code("-b jar"), code(&reader)], ["401", "401", "403"], "{path}");
    }
    for (path, form) in [("/devices/d/logs", "source=agent"), ("/tasks/t/run", "device=d")] {
        assert_eq!(server.code(path, &format!("-b jar -d {form}")), "403");
    }
}
