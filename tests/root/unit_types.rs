//! Timers, sockets, paths, mounts, conditions and generators.

use trimtab_tests::{Device, Lab, assert_has, eventually, suite, warnings};

use crate::{
    containers::{IMAGE, lab_with},
    units::{INSTALL, push, state, unit},
};

/// Once systemd has no job left, a timer that was going to fire has done so.
fn runs(lab: &Lab) -> String {
    eventually(
        || lab.sh("systemctl list-jobs --no-legend; systemctl show -p SubState job.timer"),
        |seen| seen == "SubState=waiting",
    );
    lab.read("runs")
}

#[test]
#[ignore = "needs root"]
fn a_job_whose_schedule_moves_to_a_time_just_past_waits_for_its_time() {
    let lab = Lab::in_test_host();
    let device = Device::new(&lab, "pi");
    let publish = |when: &str| {
        let time = lab.sh(&format!("date -d '{when}' +%H:%M:%S"));
        push(
            &lab,
            &format!(
                "service.job = {{ command = [\"sh\", \"-c\", \"echo ran >>/lab/runs\"], schedule = \"{time}\" }}"
            ),
        );
        device.converge();
    };
    let last_ran_yesterday = "systemctl stop job.timer; touch -d '-23 hours' /var/lib/systemd/timers/stamp-job.timer; systemctl start job.timer";
    publish("+30 min");
    lab.sh(last_ran_yesterday);
    publish("-1 min");
    assert_eq!(runs(&lab), "");

    // Nor does the stamp of a timer that has been pruned count.
    lab.sh("touch -d '-23 hours' /var/lib/systemd/timers/stamp-job.timer");
    push(&lab, "");
    device.converge();
    publish("-2 min");
    assert_eq!(runs(&lab), "");

    // What the device has missed while the timer was off is still made up for.
    lab.sh(last_ran_yesterday);
    eventually(|| lab.read("runs"), |runs| runs == "ran\n");
}

#[test]
#[ignore = "needs root"]
fn a_socket_listens_on_its_new_port_while_its_service_runs() {
    let lab = Lab::in_test_host();
    let device = Device::new(&lab, "pi");
    // The sshd of Debian 11 takes no listening socket.
    unit(&lab, "door.socket", "[Socket]\nListenStream=2200\n[Install]\nWantedBy=sockets.target\n");
    unit(
        &lab,
        "door.service",
        "[Service]\nExecStart=python3 -c 'import socket; s = socket.socket(fileno=3); [s.accept()[0].close() for _ in iter(int, 1)]'\n",
    );
    lab.sh("systemctl unmask ssh.service; systemctl -q disable ssh.service");
    for name in ["door", "ssh"].into_iter().filter(|name| *name == "door" || suite() != "bullseye") {
        let assert_listens = |port: u32| {
            let knock =
                |port| lab.try_sh(&format!("exec 3<>/dev/tcp/127.0.0.1/{port}; head -c1 <&3")).code == 0;
            eventually(|| [knock(port), knock(port - 1)], |open| *open == [true, false]);
            assert_has(&state(&lab, name), "active");
        };
        let text = |port: u32| format!("\"[Socket]\\nListenStream=\\nListenStream={port}\\n\"");
        let first = if name == "ssh" { 2220 } else { 2210 };
        for port in [first, first + 1] {
            push(&lab, &format!("service.\"{name}.socket\".dropin = {}", text(port)));
            device.converge();
            assert_listens(port);
        }
        // With a file alone, and no word of a restart.
        push(
            &lab,
            &format!("file.\"/etc/systemd/system/{name}.socket.d/z.conf\".content = {}", text(first + 2)),
        );
        device.converge();
        assert_listens(first + 2);
    }
}

#[test]
#[ignore = "needs root"]
fn a_service_that_was_put_behind_a_socket_has_its_own_port_again_after_a_rollback() {
    let lab = Lab::in_test_host();
    let device = Device::new(&lab, "pi");
    let listen =
        "socket.socket(fileno=3) if \"LISTEN_FDS\" in os.environ else socket.create_server((\"\", 2200))";
    unit(
        &lab,
        "door.service",
        &format!(
            "[Service]\nExecStart=python3 -c 'import os, signal, socket; s = {listen}; signal.pause()'\n"
        ),
    );
    unit(&lab, "door.socket", "[Socket]\nListenStream=2200\n[Install]\nWantedBy=sockets.target\n");
    lab.sh("systemctl start door.service");
    push(&lab, "");
    device.converge();
    push(
        &lab,
        r#"service."door.socket".dropin = "[Socket]\nListenStream=\nListenStream=2201"
        service.bad = { command = ["false"], after = ["service:door.socket"] }"#,
    );
    assert_eq!(device.once().axis("sync"), "rolled-back");
    eventually(|| lab.sh("ss -Hltn | grep -o ':220.' || :"), |ports| ports == ":2200");
}

#[test]
#[ignore = "needs root"]
fn a_unit_that_its_own_condition_skips_is_healthy_and_runs_once_that_is_met() {
    let lab = Lab::in_test_host();
    let device = Device::new(&lab, "pi");
    let condition = "[Unit]\nConditionPathExists=/lab/wanted\n[Service]\n";
    unit(&lab, "once.service", &format!("{condition}Type=oneshot\nExecStart=touch /lab/ran{INSTALL}"));
    unit(&lab, "lasting.service", &format!("{condition}ExecStart=sleep infinity{INSTALL}"));
    unit(
        &lab,
        "asks.service",
        &format!("[Service]\nType=oneshot\nExecCondition=false\nExecStart=true{INSTALL}"),
    );
    unit(
        &lab,
        "insists.service",
        &format!("[Unit]\nAssertPathExists=/none\n[Service]\nExecStart=sleep infinity{INSTALL}"),
    );
    push(&lab, "");
    device.converge();
    let services = "service.lasting = {}\nservice.asks = {}\n[service.once]\n";
    push(&lab, services);
    let report = device.converge();
    assert_eq!(
        ["once", "lasting", "asks"].map(|name| report.json["versions"][format!("service:{name}")].clone()),
        ["skipped"; 3]
    );
    assert_has(&warnings(&report), "service:lasting does not run: it is skipped");
    device.assert_quiet();

    let both = format!("file.\"/lab/wanted\".content = \"\"\n{services}restart_on = [\"file:/lab/wanted\"]");
    push(&lab, &both);
    let report = device.converge();
    assert_eq!(
        (lab.exists("ran"), state(&lab, "lasting"), warnings(&report)),
        (true, "active enabled".into(), "null".into())
    );

    push(&lab, &format!("service.insists = {{}}\n{both}"));
    assert_has(device.once().reason("sync"), "an assertion in its unit is not met");
}

#[test]
#[ignore = "needs root"]
fn a_path_unit_follows_its_file_and_a_mount_that_is_busy_does_not_pass_for_changed() {
    let lab = Lab::in_test_host();
    let device = Device::new(&lab, "pi");
    unit(
        &lab,
        "seen.service",
        "[Service]\nType=oneshot\nExecStart=sh -c 'rm /lab/flag*; echo seen >>/lab/seen'\n",
    );
    let publish = |number: u32| {
        push(
            &lab,
            &format!(
                r#"file."/etc/systemd/system/seen.path".content = "[Path]\nPathExists=/lab/flag{number}"
            file."/etc/systemd/system/srv.mount".content = "[Mount]\nWhat=tmpfs\nWhere=/srv\nType=tmpfs\nOptions=size={number}m"
            service."seen.path" = {{}}
            service."srv.mount".restart_on = ["file:/etc/systemd/system/srv.mount"]"#
            ),
        );
    };
    for number in [1, 2] {
        publish(number);
        device.converge();
        lab.sh(&format!("touch flag{number}"));
        eventually(|| lab.read("seen").lines().count(), |count| *count == number as usize);
        assert_eq!(lab.sh("findmnt -no SIZE /srv | xargs"), format!("{number}M"));
    }
    lab.sh("systemd-run -q -u holder sh -c 'cd /srv; touch /lab/holds; exec sleep 900'");
    eventually(|| lab.exists("holds"), |holds| *holds);
    publish(3);
    let report = device.once();
    assert!(
        !report.is_well() && format!("{}", report.json["reasons"]).contains("service:srv.mount"),
        "{report:#?}"
    );
}

#[test]
#[ignore = "needs root"]
fn the_input_of_a_generator_counts_as_a_unit_file() {
    let lab = lab_with("podman");
    let device = Device::new(&lab, "pi");
    let mut role = r#"service."srv.mount" = {}
        file."/etc/fstab" = { edit = "line", content = "tmpfs /srv tmpfs size=1m,nofail 0 0" }
        "#
    .to_owned();
    // Quadlet came with podman 4.4.
    let has_quadlet = suite() == "trixie";
    if has_quadlet {
        role += &format!(
            "service.box = {{}}\nfile.\"/etc/containers/systemd/box.container\".content = '''
            [Container]\nImage={IMAGE}:1\nNetwork=none\nCgroupsMode=disabled\nExec=sh -c 'trap exit TERM; sleep 900 & wait'{INSTALL}'''"
        );
    }
    push(&lab, "");
    device.converge();
    push(&lab, &role);
    assert!(device.ask("plan").actions().contains(&"start service:srv.mount".into()));
    device.converge();
    device.assert_quiet();
    let containers = || lab.sh("podman ps -a --format '{{.Names}}'");
    assert_eq!(
        (lab.sh("findmnt -no SIZE /srv | xargs"), containers() == "systemd-box"),
        ("1M".into(), has_quadlet)
    );
    push(&lab, &role.replace("\"srv.mount\" = {}", "\"srv.mount\".enabled = false"));
    assert_has(&warnings(&device.converge()), "service:srv.mount starts at boot all the same");
    push(&lab, "");
    device.converge();
    assert_eq!(
        (containers(), lab.sh("ls /run/systemd/generator | grep -e box -e srv || findmnt /srv || :")),
        Default::default()
    );
}
