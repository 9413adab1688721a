//! The programs of 0.1.0 beside today's. An old agent reports to a new server, the new programs open what the old
//! ones stored, and the old agent can take over again, as it does after a failed update.

use rustix::process::Signal;
use serde_json::Value;
use trimtab_tests::{Device, FileHost, Lab, Server, assert_has, binaries, eventually, first_release};

const OLD: &str = "0.1.0";
const NEW: &str = env!("CARGO_PKG_VERSION");
const AGENT: &str = "trimtab-agent";
const SERVER: &str = "trimtab-server";

/// A key or a kind that 0.1.0 does not know. The scripts run in the device's `root`.
struct Addition {
    /// A file of the fleet that uses it, and that file's text.
    file: (&'static str, &'static str),
    /// Sets the device up as it is before.
    prepare: &'static str,
    /// Succeeds if the device has it.
    is_applied: &'static str,
    /// Succeeds if the device is as it was before.
    is_undone: &'static str,
}

/// Add a row for each new key or kind.
const ADDITIONS: &[Addition] = &[
    Addition {
        file: (
            "roles/afar/role.toml",
            r#"match = {}
            task.t.command = ["true"]
            log.l.file = "/log"
            tunnel.t.port = 22
            vital.disk.min = 0
            probe.w = { command = ["true"], watch = true }
            os.o = { version = "1", url = "http://host/", sha256 = "{{ '0' * 64 }}", when = "false" }
            upgrade.u = { marker = "1", when = "false" }"#,
        ),
        prepare: ":",
        is_applied: ":",
        is_undone: ":",
    },
    Addition {
        file: ("groups/verbose.toml", "match = {}\nagent.log_level = \"debug\""),
        prepare: ":",
        is_applied: ":",
        is_undone: ":",
    },
    Addition {
        file: ("groups/thrifty.toml", "match = {}\nagent.data.per_month = \"1GB\""),
        prepare: ":",
        is_applied: ":",
        is_undone: ":",
    },
    Addition {
        file: ("roles/kernel/role.toml", "match = {}\nsysctl.\"vm.swappiness\".value = 10"),
        prepare: "mkdir -p proc/sys/vm; echo 60 >proc/sys/vm/swappiness",
        is_applied: "grep -qx 10 proc/sys/vm/swappiness && grep -rq 'vm.swappiness = 10' etc/sysctl.d",
        is_undone: "grep -qx 60 proc/sys/vm/swappiness && test ! -e etc/sysctl.d",
    },
    Addition {
        file: ("roles/last/role.toml", "match = {}\nfile.\"/last\" = { content = \"x\", ends_agent = true }"),
        prepare: ":",
        is_applied: "test -e last",
        is_undone: "test ! -e last",
    },
    Addition {
        file: (
            "roles/whole/role.toml",
            r#"match = {}
            system.hostname.value = "on-{{ facts.arch | replace('_', '') }}"
            module.i2c-dev = {}
            wifi.site.password = "{{ secrets.word }}"
            app.built = { source = "tool", build = [["touch", "made"]] }
            file."/keys" = { edit = "ini", content = "[s]\na=2" }"#,
        ),
        prepare: "printf '[s]\\na=1\\n' >keys",
        is_applied: "grep -q on- etc/hostname && grep -rq psk=hush etc && test -e opt/built/current/made && grep -q a=2 keys",
        // The old agent cannot take back an edit by key, and must leave the file whole.
        is_undone: "test -z \"$(find . -path './etc/*' -type f)\" && test ! -e opt/built && grep -q a=2 keys",
    },
];

/// Every kind that works without root, and a secret.
const ROLE: &str = r#"
    dir."/made".mode = "0750"
    file."/made/conf".content = "{{ vars.edition }} {{ secrets.word }}"
    file."/taken".content = "ours"
    file."/shared" = { edit = "block", content = "ours" }
    link."/link".target = "made/conf"
    service.worker = { command = ["sleep", "600"], restart_on = ["file:/made/conf"] }
    run.follow = { command = ["sh", "-c", "echo ran >>runs"], run_on = ["file:/made/conf"] }
    run.cure.command = ["rm", "sick"]
    probe.well = { command = ["test", "!", "-e", "sick"], remedies = ["run:cure"] }
    runbook.move = { done = ["test", "-e", "moved"], step = [{ name = "only", command = ["touch", "moved"], done = ["test", "-e", "moved"] }] }
    custom.mark.m = {}
    [app.tool]
    version = "1"
"#;
const KIND: &str = r#"
    observe = ["sh", "-c", '''test -e ROOT/mark && echo '{"gaps": []}' || echo '{"gaps": [{"want": "a", "have": "none"}]}' ''']
    apply = ["touch", "ROOT/mark"]
    remove = ["rm", "ROOT/mark"]
"#;

/// A fleet that the old tool has made, with one device that the old agent has enrolled.
fn old_fleet(lab: &Lab) -> (Device<'_>, FileHost<'_>) {
    ["trimtab", AGENT, SERVER].into_iter().for_each(|program| use_old(lab, program));
    let (device, host) = (lab.device("d"), FileHost::start(lab));
    lab.unset("trim_blocks");
    lab.setting("settle", "\"500ms\"");
    lab.setting("heartbeat", "\"1s\"");
    lab.sh("echo original | tee d/root/taken d/root/shared; echo tool >files/tool; echo hush-hush | trimtab -C fleet secret set word");
    lab.write("fleet/kinds/mark/kind.toml", &KIND.replace("ROOT", &format!("{}/d/root", lab.inside)));
    (device, host)
}

fn use_old(lab: &Lab, program: &str) {
    lab.use_program(&first_release().join(program));
    assert_has(&lab.sh(&format!("{program} --version")), OLD);
}

fn use_new(lab: &Lab, program: &str) {
    lab.use_program(&binaries().join(program));
    assert_has(&lab.sh(&format!("{program} --version")), NEW);
}

/// Each edition changes one file, which restarts the service and calls for `run:follow`.
fn publish(lab: &Lab, host: &FileHost, edition: u8) -> String {
    lab.role(&format!("vars.edition = {edition}\n{ROLE}{}", host.keys("tool")));
    lab.push()
}

/// The agent must find nothing to do, repair with no repo in reach, refuse an older commit, and then prune
/// everything by the records that the other agent wrote.
#[track_caller]
fn assert_takes_over(lab: &Lab, device: &Device, older: &str) {
    let (pid, runs, conf) = (device.pid("worker"), device.read("runs"), device.read("made/conf"));
    let report = device.converge_by(&[]);
    assert_eq!(report.json["warnings"].as_array().map_or(0, Vec::len), 0, "{report:#?}");
    assert_eq!((device.pid("worker"), device.read("runs")), (pid, runs));
    assert_has(&lab.sh(&device.command("history")), "download app:tool");

    lab.sh("mv origin.git away.git; rm d/root/made/conf d/root/opt/tool/current/tool");
    let report = device.once();
    assert_eq!((report.axis("source"), report.axis("sync")), ("unreachable", "synced"), "{report:#?}");
    assert_eq!((device.read("made/conf"), device.read("opt/tool/current/tool")), (conf, "tool\n".into()));

    lab.sh("mv away.git origin.git");
    lab.serve(older);
    assert_eq!(device.once().axis("source"), "refused");

    let pid = device.pid("worker");
    lab.greet("");
    device.converge();
    assert!(!trimtab_tests::is_alive(&pid));
    assert_eq!(
        lab.sh("cd d/root; cat taken shared; ls | grep -vx opt | xargs"),
        "original\noriginal\ngreeting moved runs shared taken"
    );
    assert!(!device.has("opt/tool"));
}

#[track_caller]
fn wait_until_reported(server: &Server, commit: &str, version: &str) {
    server.wait_for("d", |seen| {
        seen.is_well() && seen.axis("commit") == commit && seen.axis("agent") == version
    });
}

/// Makes the probe fail, and approves the remedy that mends it.
#[track_caller]
fn cure(lab: &Lab, server: &Server) {
    lab.write("d/root/sick", "");
    server.cli(&format!("gap approve {} run:cure --device d", server.gap("probe:well", 1)));
    server.wait_for_outcome("d", "helped", "");
}

#[test]
#[ignore = "builds the programs of 0.1.0 from Git's history"]
fn an_old_agent_reports_to_the_new_server_and_follows_its_waves_and_approvals() {
    let lab = Lab::local();
    let (device, host) = old_fleet(&lab);
    use_new(&lab, SERVER);
    lab.waves(&[("canary", "1s")]);
    device.declare("labels.ring = \"canary\"");
    let first = publish(&lab, &host, 1);
    let server = Server::start(&lab);
    device.set("server", &server.url);
    let _agent = device.run();
    wait_until_reported(&server, &first, OLD);

    server.cli("rollout hold");
    let second = publish(&lab, &host, 2);
    server.wait_for_tip(&second);
    device.wait_for(|report| report.axis("sync") == "waiting" && report.axis("commit") == first);
    server.cli("rollout resume");
    wait_until_reported(&server, &second, OLD);
    server.wait_for_rollout(|rollout| rollout["state"] == "done");

    cure(&lab, &server);
    assert_has(&server.cli("status"), "1 device");
}

#[test]
#[ignore = "builds the programs of 0.1.0 from Git's history"]
fn the_new_agent_and_server_go_on_from_the_state_of_the_old_ones() {
    let lab = Lab::local();
    let (device, host) = old_fleet(&lab);
    lab.waves(&[("canary", "1s")]);
    device.declare("labels.ring = \"canary\"");
    let older = publish(&lab, &host, 1);
    let server = Server::start_on(&lab, "127.0.12.1:0");
    device.set("server", &server.url);
    let agent = device.run();
    wait_until_reported(&server, &older, OLD);
    let commit = publish(&lab, &host, 2);
    wait_until_reported(&server, &commit, OLD);
    cure(&lab, &server);
    wait_until_reported(&server, &commit, OLD);
    server.cli("rollout hold");
    drop(agent);
    let (token, timeline) = (server.token.clone(), server.device("d").remedies());
    let address = server.kill();

    ["trimtab", AGENT, SERVER].into_iter().for_each(|program| use_new(&lab, program));
    let server = Server::start_on(&lab, &address);
    assert_eq!((&server.token, server.device("d").remedies()), (&token, timeline.clone()));
    assert_eq!(server.wait_for_rollout(|rollout| rollout["tip"] == *commit)["state"], "held");
    server.cli("rollout resume");
    let (pid, agent) = (device.pid("worker"), device.run());
    wait_until_reported(&server, &commit, NEW);
    assert_eq!((device.pid("worker"), server.device("d").remedies()), (pid, timeline));

    lab.unset("wave");
    wait_until_reported(&server, &lab.push(), NEW);
    drop(agent);
    assert_takes_over(&lab, &device, &older);
}

#[test]
#[ignore = "builds the programs of 0.1.0 from Git's history"]
fn the_old_agent_goes_on_from_the_state_of_the_new_one() {
    let lab = Lab::local();
    let (device, host) = old_fleet(&lab);
    use_new(&lab, AGENT);
    let older = publish(&lab, &host, 1);
    device.converge();
    publish(&lab, &host, 2);
    device.converge();
    use_old(&lab, AGENT);
    assert_takes_over(&lab, &device, &older);
}

#[test]
#[ignore = "builds the programs of 0.1.0 from Git's history"]
fn each_agent_keeps_the_rollback_and_the_pause_of_the_other() {
    for (first, second) in [(use_old as fn(&Lab, &str), use_new as fn(&Lab, &str)), (use_new, use_old)] {
        let lab = Lab::local();
        let (device, _host) = old_fleet(&lab);
        first(&lab, AGENT);
        let good = lab.greet("good");
        device.converge();
        lab.role("file.\"/greeting\".content = \"bad\"\nprobe.p.command = [\"false\"]");
        lab.push();
        assert_eq!(device.once().axis("sync"), "rolled-back");
        lab.sh(&device.command("pause file:/greeting --reason testing"));
        lab.write("d/root/greeting", "by hand");

        second(&lab, AGENT);
        let report = device.once();
        assert_eq!((report.axis("commit"), report.actions()), (good.as_str(), Vec::new()), "{report:#?}");
        assert_has(&report.json["warnings"].to_string(), "file:/greeting is paused");
        lab.sh(&device.command("resume file:/greeting"));
        assert_eq!((device.once().axis("sync"), device.read("greeting").as_str()), ("rolled-back", "good"));
    }
}

#[test]
#[ignore = "builds the programs of 0.1.0 from Git's history"]
fn the_old_agent_updates_itself_and_takes_over_again_when_the_new_one_keeps_crashing() {
    let lab = Lab::local();
    let (device, host) = old_fleet(&lab);
    let commit = publish(&lab, &host, 1);
    let agent = device.run();
    device.wait_until_well_at(&commit);
    let (broken, new) = (format!("{}/broken", lab.inside), binaries().join(AGENT));
    lab.write(
        "files/next",
        &format!("#!/bin/sh\ntest ! -e {broken} || exit 9\nexec {} \"$@\"\n", new.display()),
    );
    lab.setting("update", &format!("{{ version = \"next\", {} }}", host.keys("next").replace('\n', ", ")));
    device.wait_for_agent("next", &lab.push());
    assert_has(&device.log(), &format!("{AGENT} {NEW} is running"));
    device.wait_for_agent("next", &publish(&lab, &host, 2));
    let pid = device.pid("worker");

    assert!(agent.stop(Signal::TERM).success());
    lab.write("broken", "");
    (0..5).for_each(|_| assert_eq!(lab.try_sh(&device.command("run")).code, 9));
    let _agent = device.run();
    assert_has(&device.log(), &format!("{AGENT} {OLD} is running"));
    device.wait_for(|report| {
        report.reason("sync").starts_with("agent next was replaced by the agent before it")
    });
    lab.sh("rm d/root/taken");
    eventually(|| device.read("taken"), |text| text == "ours");
    assert_eq!(
        (device.read("made/conf").as_str(), device.read("runs").as_str()),
        ("2 hush-hush", "ran\nran\n")
    );
    assert_eq!(device.pid("worker"), pid);
}

#[test]
#[ignore = "builds the programs of 0.1.0 from Git's history"]
fn what_the_old_agent_does_not_know_survives_its_turn_and_is_undone_by_the_new_one() {
    for Addition { file: (path, text), prepare, is_applied, is_undone } in ADDITIONS {
        let lab = Lab::local();
        let (device, _host) = old_fleet(&lab);
        let in_root = |script: &str| lab.sh(&format!("cd d/root; {script}"));
        in_root(prepare);
        lab.greet("before");
        device.converge();
        lab.write(&format!("fleet/{path}"), text);
        let role =
            path.strip_suffix("/role.toml").inspect(|role| lab.write(&format!("fleet/{role}/tool/file"), ""));
        lab.greet("with it");
        device.assert_keeps("before", "invalid", "unknown key");
        use_new(&lab, "trimtab");
        let plan: Value = serde_json::from_str(&lab.try_sh("trimtab -C fleet plan --json").out).unwrap();
        assert_has(plan["needs_agent"]["at"].as_str().unwrap_or_default(), path);

        use_new(&lab, AGENT);
        device.converge();
        in_root(is_applied);

        // It cannot read the state in force. It must undo nothing for that, and must take the next commit that it can read.
        use_old(&lab, AGENT);
        assert_eq!(device.once().axis("source"), "invalid");
        assert!(device.has("greeting"));
        in_root(is_applied);
        lab.sh(&format!("rm -r fleet/{}", role.unwrap_or(path)));
        lab.greet("without it");
        device.converge();
        assert_eq!(device.read("greeting"), "without it");

        use_new(&lab, AGENT);
        device.converge();
        in_root(is_undone);
    }
}

#[test]
#[ignore = "builds the programs of 0.1.0 from Git's history"]
fn the_stream_opens_whichever_side_is_too_old_for_a_websocket() {
    for old in [AGENT, SERVER] {
        let lab = Lab::local();
        use_old(&lab, old);
        let device = lab.device("d");
        lab.unset("trim_blocks");
        lab.setting("poll", "\"1h\"");
        lab.greet("one");
        let server = Server::start(&lab);
        device.set("server", &server.url);
        let _agent = device.run();
        eventually(|| server.metric("lines"), |lines| *lines == 1);
        device.wait_until_well_at(&lab.greet("two"));
    }
}
