//! Logs from systemd and from containers, ssh and scp through a tunnel, a full disk, and a reboot as a task.

use trimtab_tests::{Device, Lab, Server, assert_has, code_blocks, eventually};

use crate::containers::{IMAGE, compose_engine, lab_with};

fn online<'a>(lab: &'a Lab, address: &str) -> (Device<'a>, Server<'a>) {
    let device = Device::new(lab, "pi-1");
    let commit = lab.push();
    let server = Server::start_on(lab, address);
    device.set("server", &server.url);
    device.run_as_unit("");
    server.wait_until_well_at("pi-1", &commit);
    (device, server)
}

/// The guide's files and commands, as they stand there.
#[test]
#[ignore = "needs root"]
fn the_guide_for_a_device_that_misbehaves_works_with_journald_sshd_and_scp() {
    const GUIDE: &str = "docs/guides/misbehaving.md";
    let lab = Lab::in_test_host();
    let [settings, role] = &code_blocks(GUIDE, "toml")[..] else { panic!("the guide has other files") };
    lab.write("fleet/groups/all.toml", &format!("match = {{}}\n{settings}"));
    lab.write("fleet/roles/app/role.toml", role);
    lab.sh(
        "mkdir -p /run/sshd /root/.ssh /var/cache/app; rm -f /etc/ssh/ssh_host_*; ssh-keygen -A; ssh-keygen -q -t ed25519 -N '' -f /root/.ssh/id_ed25519
        cp /root/.ssh/id_ed25519.pub /root/.ssh/authorized_keys; systemd-run -q -u sshd-own /usr/sbin/sshd -D -o ListenAddress=127.0.0.1
        printf '#!/bin/sh\\necho serving; exec sleep 900\\n' >/usr/local/bin/app; chmod +x /usr/local/bin/app; head -c 5000000 /dev/urandom >/var/log/app.log
        mount -t tmpfs -o size=10m cache /var/cache/app; head -c 10000000 /dev/zero >/var/cache/app/tile",
    );
    let (_device, server) = online(&lab, "127.0.0.1:0");
    server.wait_for_gaps(|gaps| {
        gaps.iter().any(|gap| gap["reason"].as_str().unwrap().contains("over its limit of 90%"))
    });
    let pid = lab.sh("systemctl show -P MainPID app");
    let commands = code_blocks(GUIDE, "sh").concat();
    let commands: Vec<_> =
        commands.lines().filter(|line| !line.contains("--follow") && !line.starts_with("export")).collect();
    let said = server.cli(&format!(
        "--version; export TRIMTAB_SERVER={} TRIMTAB_TOKEN={}; cd fleet\n{}",
        server.url,
        server.token,
        commands.join("\n")
    ));
    ["disk /var/cache/app", "]: serving", "pi-1: succeeded", "load average"]
        .iter()
        .for_each(|part| assert_has(&said, part));
    assert_ne!(
        lab.sh(
            "cmp /var/log/app.log fleet/app.log; test ! -e /var/cache/app/tile; systemctl show -P MainPID app"
        ),
        pid
    );
    assert_has(&server.cli("logs pi-1 agent -n 500"), "the server asks for the tunnel ssh");
    let _follower = server.spawn_cli("logs pi-1 service:app --follow -n 1", "followed");
    eventually(|| lab.read("followed"), |lines| !lines.is_empty());
    lab.sh("systemctl stop app");
    eventually(|| lab.read("followed"), |lines| lines.contains("Stopping"));

    // Whoever answers at the end of the tunnel must have the key that the device has vouched for.
    lab.sh("cd /etc/ssh; rm ssh_host_*.pub; cp /lab/key.pub ssh_host_ed25519_key.pub");
    let posed = server.try_cli("ssh root@pi-1 true");
    assert_eq!(posed.code, 255, "{posed:#?}");
    assert_has(&posed.err, "Host key verification failed");
}

#[test]
#[ignore = "needs root"]
fn a_service_that_fails_for_a_new_reason_and_recovers_leaves_the_dated_lines_of_both_failures() {
    let lab = Lab::in_test_host();
    lab.write("app", "exec sleep 900");
    lab.role(r#"service.app.command = ["sh", "/lab/app"]"#);
    let (_device, server) = online(&lab, "127.0.0.1:0");
    let times = [("first cause", 3), ("second cause", 4)].map(|(line, status)| {
        lab.write("app", &format!("echo {line}; sleep 0.2; exit {status}"));
        lab.try_sh("systemctl kill app");
        let seen = server.wait_for("pi-1", |seen| {
            let lines = seen.json["logs"]["service:app"].to_string();
            seen.reason("health").contains(&format!("status {status}")) && lines.contains(line)
        });
        seen.json["logs_time"]["service:app"].as_i64().unwrap()
    });
    assert!(times[0] < times[1], "{times:?}");

    lab.role(r#"service.app.command = ["sleep", "900"]"#);
    let well = server.wait_until_well_at("pi-1", &lab.push());
    assert!(well.json["logs"]["service:app"].is_null(), "{well:#?}");
    let kept = well.json["events"].as_array().unwrap().iter().filter(|event| event["type"] == "log");
    let kept: Vec<_> = kept.flat_map(|event| event["lines"].as_array().unwrap()).collect();
    for cause in ["first cause", "second cause"] {
        let is_dated = |line: &str| line.starts_with("20") && line.ends_with(cause);
        assert!(kept.iter().any(|line| is_dated(line.as_str().unwrap())), "{cause}: {kept:#?}");
    }
}

#[test]
#[ignore = "needs root"]
fn a_container_and_a_compose_project_give_their_logs() {
    let (engine, command) =
        (compose_engine(), r#"["sh", "-c", "echo out; echo err >&2; trap exit TERM; sleep 900 & wait"]"#);
    let lab = lab_with(engine);
    lab.setting("logs", "\"on-request\"");
    lab.role(&format!(
        r#"container.box = {{ engine = "{engine}", image = "{IMAGE}:1", command = {command}, network = "none" }}
        file."/srv/compose.yml".content = 'services: {{ web: {{ image: "{IMAGE}:1", network_mode: none, command: {command} }} }}'
        compose.stack = {{ engine = "{engine}", file = "/srv/compose.yml" }}"#
    ));
    let (_device, server) = online(&lab, "127.0.0.1:0");
    let own =
        eventually(|| server.cli("logs pi-1 container:box --since 1h"), |lines| lines.lines().count() == 2);
    assert!(own.starts_with("20") && own.contains(" out") && own.contains(" err"), "{own}");
    eventually(
        || server.cli("logs pi-1 compose:stack"),
        |lines| lines.matches("stack-web-1 | ").count() == 2,
    );
}

#[test]
#[ignore = "needs root"]
fn a_task_reboots_once_and_succeeds_when_the_device_is_back() {
    const ADDRESS: &str = "127.0.0.1:8470";
    let mut lab = Lab::in_test_host();
    lab.role("reboot.now = {}\ntask.reboot.does = \"reboot:now\"");
    {
        let (_device, server) = online(&lab, ADDRESS);
        server.try_cli("task run reboot --device pi-1 --no-wait");
        eventually(|| lab.is_up(), |is_up| !is_up);
    }
    lab.reboot();
    let server = Server::start_on(&lab, ADDRESS);
    eventually(|| server.try_cli("task show reboot --device pi-1").out, |shown| shown == "pi-1: succeeded");
    server.wait_until_well_at("pi-1", &lab.push());
}
