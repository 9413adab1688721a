use trimtab_tests::{Device, Lab, assert_has, eventually};

pub const INSTALL: &str = "\n[Install]\nWantedBy=multi-user.target\n";

/// A unit that the device brought along.
pub fn unit(lab: &Lab, name: &str, text: &str) {
    lab.write(&format!("../usr/lib/systemd/system/{name}"), text);
    lab.sh("systemctl daemon-reload");
}

pub fn push(lab: &Lab, role: &str) {
    lab.role(&format!("file.\"/etc/stays\".content = \"\"\n{role}"));
    lab.push();
}

pub fn state(lab: &Lab, unit: &str) -> String {
    lab.sh(&format!("echo $(systemctl is-active {unit}) $(systemctl is-enabled {unit} 2>&1 | sed 's/.*No such file.*/not-found/')"))
}

#[test]
#[ignore = "needs root"]
fn masked_static_aliased_and_template_units_reach_the_right_state_once() {
    let lab = Lab::in_test_host();
    let device = Device::new(&lab, "pi");
    let sleeper = "[Service]\nExecStart=sleep infinity\n";
    for name in ["masked.service", "unwanted.service", "x@.service"] {
        unit(&lab, name, &format!("{sleeper}{INSTALL}"));
    }
    unit(&lab, "static.service", sleeper);
    unit(&lab, "real.service", &format!("{sleeper}{INSTALL}"));
    unit(
        &lab,
        "tick.timer",
        "[Timer]\nOnActiveSec=1d\nUnit=static.service\n[Install]\nWantedBy=timers.target\n",
    );
    lab.sh("ln -s real.service /usr/lib/systemd/system/alias.service; systemctl -q mask masked; systemctl -q enable --now unwanted");
    push(
        &lab,
        r#"
        service = { masked = {}, static = {}, alias = {}, "x@a" = {}, "tick.timer" = {}, unwanted.state = "masked", ssh.state = "masked", absent.state = "stopped" }"#,
    );
    device.converge();
    device.assert_quiet();
    assert_eq!(
        ["masked", "static", "real", "x@a", "tick.timer", "unwanted", "ssh"].map(|name| state(&lab, name)),
        [
            "active enabled",
            "active static",
            "active enabled",
            "active enabled",
            "active enabled",
            "inactive masked",
            "inactive masked"
        ]
    );

    // Undeclared, they run on, and only the agent's own mask is taken back.
    push(&lab, "");
    device.converge_by(&["unmask service:unwanted"]);
    assert_eq!(
        ["masked", "unwanted", "ssh"].map(|name| state(&lab, name)),
        ["active enabled", "inactive enabled", "inactive masked"]
    );
}

#[test]
#[ignore = "needs root"]
fn a_oneshot_that_succeeded_is_healthy_and_runs_again_only_for_a_change() {
    let lab = Lab::in_test_host();
    let device = Device::new(&lab, "pi");
    unit(&lab, "setup.service", "[Service]\nType=oneshot\nExecStart=sh -c 'cat /etc/input >>/lab/runs'\n");
    unit(&lab, "broken.service", "[Service]\nType=oneshot\nExecStart=false\n");
    let role = |input: &str| {
        push(
            &lab,
            &format!(
                "file.\"/etc/input\".content = \"{input}\"\nservice.setup.restart_on = [\"file:/etc/input\"]"
            ),
        )
    };
    role("1");
    device.converge_by(&["write file:/etc/stays", "write file:/etc/input", "start service:setup"]);
    role("2");
    device.converge_by(&["write file:/etc/input", "restart service:setup"]);
    assert_eq!(lab.read("runs"), "12");
    push(&lab, "[service.broken]");
    assert_has(
        device.once().reason("sync"),
        "rolled back: service:broken keeps stopping, and last exited with status 1",
    );
}

#[test]
#[ignore = "needs root"]
fn a_unit_that_hangs_in_activating_is_not_healthy_and_can_be_stopped() {
    let lab = Lab::in_test_host();
    let device = Device::new(&lab, "pi");
    unit(
        &lab,
        "hang.service",
        "[Service]\nType=notify\nTimeoutStartSec=infinity\nExecStart=sleep infinity\n",
    );
    device.declare(r#"agent.settle = "2s""#);
    push(&lab, "[service.hang]");
    assert_has(device.once().reason("health"), "service:hang is stuck starting");
    assert_eq!(state(&lab, "hang"), "activating static");
    lab.sh("sed -i /^agent.settle/d fleet/devices/pi.toml");
    push(&lab, "service.hang.state = \"stopped\"");
    device.converge_by(&["stop service:hang"]);
    assert_eq!(state(&lab, "hang"), "inactive static");
}

#[test]
#[ignore = "needs root"]
fn a_stop_that_waits_in_systemds_queue_is_asked_for_once() {
    let lab = Lab::in_test_host();
    let device = Device::new(&lab, "pi");
    unit(&lab, "up.service", "[Service]\nExecStart=sleep infinity\n");
    unit(
        &lab,
        "hang.service",
        "[Service]\nType=notify\nTimeoutStartSec=infinity\nExecStart=sleep infinity\n",
    );
    // Neither may stop before this has.
    unit(
        &lab,
        "slow.service",
        "[Unit]\nPartOf=up.service hang.service\nAfter=up.service hang.service\n\
         [Service]\nExecStart=sleep infinity\nExecStop=sh -c 'until test -e /lab/go; do sleep 0.1; done'\n",
    );
    lab.sh("systemctl start up slow; systemctl start --no-block hang");
    eventually(|| state(&lab, "hang"), |state| state == "activating static");
    push(&lab, "service.up.state = \"stopped\"\nservice.hang.state = \"stopped\"");
    let _agent = device.run();
    let asked = || device.log().matches("stop service:").count();
    eventually(asked, |count| *count >= 2);
    assert_eq!([state(&lab, "up"), state(&lab, "hang")], ["active static", "activating static"]);
    assert_eq!(device.ask("plan").actions(), [""; 0]);

    lab.sh("touch go");
    device.wait_for(|report| report.is_well());
    assert_eq!(asked(), 2, "{}", device.log());
    assert_eq!([state(&lab, "up"), state(&lab, "hang")], ["inactive static"; 2]);
}

#[test]
#[ignore = "needs root"]
fn a_unit_that_exits_after_a_second_is_not_healthy_whoever_restarts_it() {
    let lab = Lab::in_test_host();
    let device = Device::new(&lab, "pi");
    unit(&lab, "brief.service", "[Service]\nExecStart=sleep 1\n");
    for role in [
        "[service.brief]",
        r#"service.own.command = ["sh", "-c", "sleep 1; exit 3"]"#,
        r#"service.own.command = ["/no/such/program"]"#,
    ] {
        // With no state to go back to, the fault stays in view.
        lab.sh("rm -rf pi/state/last-good");
        push(&lab, role);
        let report = device.once();
        assert_eq!((report.code, report.axis("health")), (1, "degraded"), "{report:#?}");
        // On a busy machine, `once` may end before the second exit.
        let reason = report.reason("health");
        assert!(reason.contains("keeps stopping") || reason.contains("exited with status"), "{reason}");
    }
    push(&lab, r#"service.own.command = ["sleep", "600"]"#);
    device.converge();
    push(&lab, "[service.misspelt]");
    assert_has(
        device.once().reason("sync"),
        "service:misspelt is not running, since the device has no such unit",
    );
}

#[test]
#[ignore = "needs root"]
fn a_defined_service_gets_its_words_exactly_keeps_its_secret_and_is_pruned_whole() {
    let lab = Lab::in_test_host();
    let device = Device::new(&lab, "pi");
    let awkward = r#"a b"c'$HOME ${X} %h \n `x` ü"#;
    lab.write("value", &format!("{awkward}\nline"));
    lab.sh("trimtab -C fleet secret set word <value");
    let role = |value: &str| {
        push(
            &lab,
            &format!(
                r#"
            dir."/srv/a b%" = {{ owner = "www-data" }}
            [service.own]
            command = ["sh", "-c", 'printf "%s|" "$@" "$V" $(id -un) >seen; exec sleep 600', "sh", '''{awkward}''', ";", "", "two\nlines"]
            dir = "/srv/a b%"
            user = "www-data"
            env.V = '''{value}'''"#
            ),
        );
    };
    role(awkward);
    device.converge_by(&[
        "write file:/etc/stays",
        "create-dir dir:/srv/a b%",
        "write service:own",
        "daemon-reload service:own",
        "enable service:own",
        "start service:own",
    ]);
    assert_eq!(lab.read("../srv/a b%/seen"), format!("{awkward}|;||two\nlines|{awkward}|www-data|"));
    role("{{ secrets.word }}");
    device.converge_by(&[
        "write service:own",
        "write service:own",
        "daemon-reload service:own",
        "restart service:own",
    ]);
    assert_eq!(lab.read("../srv/a b%/seen"), format!("{awkward}|;||two\nlines|{awkward}\nline|www-data|"));
    assert_eq!(lab.sh("systemctl show -P Environment own"), "");

    push(&lab, "");
    device.converge();
    device.assert_quiet();
    assert_eq!(lab.sh("systemctl show -P LoadState -P ActiveState own | sort; find /etc/systemd /etc/trimtab -name 'own*' 2>/dev/null || :"), "inactive\nnot-found");
}

#[test]
#[ignore = "needs root"]
fn a_managed_unit_file_is_read_by_systemd_and_a_restart_survives_the_agents_death() {
    let lab = Lab::in_test_host();
    let device = Device::new(&lab, "pi");
    let role = |word: &str| {
        push(
            &lab,
            &format!(
                r#"
            service.app = {{ restart_on = ["file:/etc/systemd/system/app.service"], after = ["probe:gate"] }}
            probe.gate.command = ["test", "!", "-e", "/lab/closed"]
            file."/etc/systemd/system/app.service".content = "[Service]\nExecStart=sh -c 'echo {word} >>/lab/starts; exec sleep 600'\n""#
            ),
        );
    };
    role("one");
    device.converge();
    role("two");
    lab.sh(&format!("touch closed; systemd-run -q -u agent {}", device.command("run")));
    eventually(|| lab.read("../etc/systemd/system/app.service"), |text| text.contains("two"));
    lab.sh("systemctl kill -s KILL agent; flock -w 90 pi/state/lock true; rm closed");
    assert_eq!(lab.read("starts"), "one\n");
    device.converge();
    device.assert_quiet();
    assert_eq!(lab.read("starts"), "one\ntwo\n");

    // With its unit file gone, the service must not run on as an orphan.
    push(&lab, "");
    device.converge();
    assert_eq!(lab.sh("systemctl show -P ActiveState app"), "inactive");
}

#[test]
#[ignore = "needs root"]
fn a_failed_reload_is_not_healthy_and_its_fix_is() {
    let lab = Lab::in_test_host();
    let device = Device::new(&lab, "pi");
    let role = |text: &str| {
        push(
            &lab,
            &format!(
                "file.\"/etc/nginx/conf.d/x.conf\".content = \"{text}\"\nservice.nginx.reload_on = [\"file:/etc/nginx/conf.d/x.conf\"]"
            ),
        )
    };
    lab.sh("rm /etc/nginx/sites-enabled/default");
    role("# fine");
    device.converge();
    role("nonsense");
    let report = device.once();
    assert_has(report.reason("sync"), "rolled back: service:nginx failed to reload");
    assert_eq!(report.axis("health"), "healthy");
    role("# mended");
    device.converge_by(&["write file:/etc/nginx/conf.d/x.conf", "reload service:nginx"]);
}

#[test]
#[ignore = "needs root"]
fn pruning_gives_the_devices_own_units_back_running_and_ends_the_fleets_instances() {
    let lab = Lab::in_test_host();
    let device = Device::new(&lab, "pi");
    let text = format!("[Service]\nExecStart=sleep 601\n{INSTALL}");
    ["overridden.service", "redefined.service"].iter().for_each(|name| unit(&lab, name, &text));
    lab.write("../etc/systemd/system/local.service", &text);
    lab.sh("systemctl -q enable --now overridden redefined local");
    push(
        &lab,
        &format!(
            r#"
        file."/lib/systemd/system/w@.service".content = {text:?}
        file."/etc/systemd/system/overridden.service".content = {text:?}
        service = {{ overridden = {{}}, "w@a" = {{}}, redefined.command = ["sleep", "602"], local.command = ["sleep", "602"] }}"#
        ),
    );
    device.converge();
    push(&lab, "");
    device.converge();
    device.assert_quiet();
    assert_eq!(
        ["overridden", "redefined", "local", "w@a"].map(|name| state(&lab, name)),
        ["active enabled", "active enabled", "active enabled", "inactive not-found"]
    );
    let left = || lab.sh("pgrep -ax sleep | cut -d' ' -f3; find /etc/systemd -name 'w@*'");
    eventually(left, |left| left == "601\n601\n601");
}

#[test]
#[ignore = "needs root"]
fn a_job_that_systemd_takes_but_cannot_do_gets_a_reason() {
    let lab = Lab::in_test_host();
    let device = Device::new(&lab, "pi");
    unit(&lab, "broken.service", "[Service]\nType=oneshot\nExecStart=false\n");
    unit(
        &lab,
        "one.service",
        "[Unit]\nRequires=broken.service\nAfter=broken.service\n[Service]\nType=oneshot\nExecStart=true\n",
    );
    push(&lab, "[service.one]");
    let report = device.once();
    assert_eq!(report.axis("health"), "degraded");
    assert_has(report.reason("health"), "did not run, as a unit that it needs failed");

    lab.sh("mount -t tmpfs tmpfs /mnt; systemd-run -q sh -c 'cd /mnt; touch busy; exec sleep 600'");
    eventually(|| lab.exists("../mnt/busy"), |busy| *busy);
    push(&lab, r#"service."mnt.mount".state = "stopped""#);
    assert_has(device.once().reason("sync"), "service:mnt.mount: stop does not last");
}

#[test]
#[ignore = "needs root"]
fn generated_and_aliased_units_are_the_devices_own_and_a_dropped_command_stops_running() {
    let lab = Lab::in_test_host();
    let device = Device::new(&lab, "pi");
    let text = format!("[Service]\nExecStart=sleep 601\n{INSTALL}");
    unit(&lab, "vendor.service", &text);
    lab.write(
        "../etc/systemd/system-generators/make",
        "#!/bin/sh\ncp /usr/lib/systemd/system/vendor.service \"$1/made.service\"\n",
    );
    lab.sh("chmod +x /etc/systemd/system-generators/make; systemctl -q enable --now vendor; systemctl start made");
    push(
        &lab,
        r#"
        link."/etc/systemd/system/nickname.service".target = "/usr/lib/systemd/system/vendor.service"
        service = { nickname = {}, made.command = ["sleep", "602"], own.command = ["sleep", "602"] }"#,
    );
    device.converge();
    push(&lab, &format!("file.\"/etc/systemd/system/own.service\".content = {text:?}\nservice.own = {{}}"));
    device.converge();
    device.assert_quiet();
    assert_eq!(["vendor", "made"].map(|name| state(&lab, name)), ["active enabled", "active generated"]);
    assert_eq!(lab.sh("pgrep -ax sleep | cut -d' ' -f3"), "601\n601\n601");
}
