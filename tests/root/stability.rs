//! Hints from systemd, rollback, and the agent's own unit.

use trimtab_tests::{Device, FileHost, Lab, assert_has, eventually};

use trimtab_tests::hosting::serve_https;

#[test]
#[ignore = "needs root"]
fn systemds_signals_alone_bring_repairs_and_an_idle_agent_does_not_wake_itself() {
    let lab = Lab::in_test_host();
    let device = Device::new(&lab, "pi");
    lab.setting("interval", "\"1d\"");
    lab.sh("printf '[Service]\\nExecStart=/bin/sleep 900\\n' | tee /usr/lib/systemd/system/{2nd-own,idle}.service");
    lab.role("service.2nd-own = {}\nservice.idle.state = \"stopped\"\nservice.missing.state = \"stopped\"");
    let commit = lab.push();
    device.converge();
    device.run_as_unit("");
    device.wait_until_well_at(&commit);
    let switches = || lab.sh("grep ^voluntary /proc/$(systemctl show -P MainPID trimtab-agent)/status");
    for damage in ["systemctl kill -s KILL 2nd-own", "systemctl start idle"] {
        eventually(|| (switches(), lab.sh("sleep 1.2"), switches()), |(before, _, after)| before == after);
        let before = device.ask("status").actions().len();
        lab.sh(damage);
        device.wait_for(|report| report.is_well() && report.actions().len() > before);
        lab.sh("systemctl daemon-reexec");
    }
}

#[test]
#[ignore = "needs root"]
fn the_watchdog_leaves_an_idle_agent_alone_and_restarts_one_whose_loop_hangs() {
    let lab = Lab::in_test_host();
    let device = Device::new(&lab, "pi");
    lab.setting("interval", "\"1d\"");
    lab.role("service.s.command = [\"sleep\", \"900\"]");
    let commit = lab.push();
    device.converge();
    device.run_as_unit("WatchdogSec=10\nRestartSec=0");
    device.wait_until_well_at(&commit);
    let show = |property: &str| lab.sh(&format!("/usr/bin/systemctl show -P {property} trimtab-agent"));
    let fed = || show("WatchdogTimestampMonotonic").parse::<u64>().unwrap();
    let first = fed();
    eventually(fed, |at| *at > first + 11_000_000);
    assert_eq!(show("NRestarts"), "0");
    // The loop hangs in starting the service again. Every other thread of the agent goes on.
    lab.sh("printf '#!/bin/sh\\n[ $3 != show ] || exec /usr/bin/systemctl \"$@\"; rm $0; exec sleep 900' >hang; chmod +x hang; mkdir -p /usr/local/sbin; mv hang /usr/local/sbin/systemctl; /usr/bin/systemctl stop --no-block s");
    eventually(|| show("NRestarts"), |restarts| restarts == "1");
    eventually(|| lab.sh("journalctl -u trimtab-agent"), |log| log.contains("Watchdog timeout"));
    device.wait_until_well_at(&commit);
}

#[test]
#[ignore = "needs root"]
fn a_commit_that_breaks_nginx_and_one_that_firewalls_off_the_repo_roll_back_unaided() {
    let mut lab = Lab::in_test_host();
    let publish = |lab: &Lab, site: &str, rest: &str| {
        lab.role(&format!(
            r#"file."/etc/nginx/conf.d/site.conf".content = "server {{ listen 127.0.0.1:8080; {site}; }}"
            service.nginx.restart_on = ["file:/etc/nginx/conf.d/site.conf"]
            file."/etc/nginx/sites-enabled/default".state = "absent"
            {rest}"#
        ));
        lab.push()
    };
    let site = |lab: &Lab| lab.try_sh("curl -s 127.0.0.1:8080").out;
    let is_back_at = |good: String| {
        move |report: &trimtab_tests::Report| {
            ["commit", "sync", "health"].map(|axis| report.axis(axis)) == [&good, "rolled-back", "healthy"]
        }
    };
    let device = Device::new(&lab, "pi");
    serve_https(&lab, &device);
    lab.setting("settle", "\"5s\"");
    let good = publish(&lab, "return 200 one", "");
    device.converge();
    device.run_as_unit("");
    publish(&lab, "no such directive", "");
    assert_has(device.wait_for(is_back_at(good)).reason("sync"), "service:nginx");
    assert_eq!(site(&lab), "one");
    let good = publish(&lab, "return 200 two", "");
    device.wait_until_well_at(&good);
    eventually(|| lab.read("pi/state/course.json"), |course| course.contains("\"trial\":null"));

    // It lets a connection that is open go on, as most firewalls do.
    let firewall = r#"file."/etc/nftables.conf".content = "table inet f { chain leaving { type filter hook output priority 0; ct state established accept; tcp dport 8443 reject; }\n}\n"
        service.nftables.restart_on = ["file:/etc/nftables.conf"]"#;
    lab.setting("confirm", "\"15s\"");
    publish(&lab, "return 200 three", firewall);
    eventually(|| lab.read("pi/state/course.json"), |course| course.contains("\"since\""));
    lab.sh(&device.command("pause file:/etc/nginx/sites-enabled/default --reason lasting"));

    lab.reboot();
    let device = Device::new(&lab, "pi");
    let report = device.wait_for(is_back_at(good));
    assert_has(report.reason("sync"), "the repo has not answered for 15 s");
    assert_has(&report.json["warnings"].to_string(), "is paused for 60 min: lasting");
    assert_eq!(
        (site(&lab), lab.sh("nft list ruleset; systemctl is-enabled nftables || :")),
        ("two".into(), "disabled".into())
    );
    serve_https(&lab, &device);
    device.wait_until_well_at(&publish(&lab, "return 200 four", ""));
    assert_eq!(site(&lab), "four");
}

#[test]
#[ignore = "needs root"]
fn a_self_update_happens_inside_the_agents_unit() {
    let lab = Lab::in_test_host();
    let (host, device) = (FileHost::start(&lab), Device::new(&lab, "pi"));
    lab.sh("cp /usr/local/bin/trimtab-agent files/next; echo another build >>files/next");
    lab.setting("settle", "\"6s\"");
    lab.setting("update", &format!("{{ version = \"next\", {} }}", host.keys("next").replace('\n', ", ")));
    lab.role("dir.\"/srv\" = {}");
    let commit = lab.push();
    device.run_as_unit("WatchdogSec=20");
    device.wait_for_agent("next", &commit);
    let running = "cmp /proc/$(systemctl show -P MainPID trimtab-agent)/exe files/next; systemctl show -P NRestarts trimtab-agent";
    assert_eq!(lab.sh(&format!("{running}; systemctl restart trimtab-agent; {running}")), "0\n0");
}

#[test]
#[ignore = "needs root"]
fn on_a_full_disk_with_no_reserve_left_the_agent_says_so_and_goes_on_repairing() {
    let lab = Lab::in_test_host();
    let device = Device::new(&lab, "pi");
    lab.sh("mkdir pi/small; mount -t tmpfs -o size=1m tmpfs pi/small; cp -a pi/state/. pi/small");
    device.set("state_dir", "small");
    let publish = |text: &str| {
        lab.role(&format!("file.\"/lab/conf\".content = \"{text}\"\nservice.s = {{ command = [\"sleep\", \"900\"], restart_on = [\"file:/lab/conf\"] }}"));
        lab.push()
    };
    publish("one");
    device.converge();
    lab.sh("rm -r pi/small/reserve; cat /dev/zero >pi/small/filler || :; rm conf");
    let next = publish("two");
    let report = device.once();
    assert_eq!(
        (report.actions(), lab.read("conf")),
        (vec!["write file:/lab/conf".into(), "restart service:s".into()], "one".into())
    );
    assert_has(report.reason("source"), "check the disk");
    lab.sh("rm pi/small/filler");
    assert_eq!(device.converge().axis("commit"), next);
}
