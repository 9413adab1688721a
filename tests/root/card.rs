//! A disk that is full for root too, or that has gone read-only.

use trimtab_tests::{Device, Lab, Server, assert_has, eventually, warnings};

/// A device whose `state_dir` is on the disk that `mount` puts on /srv.
fn device_on<'a>(lab: &'a Lab, mount: &str) -> Device<'a> {
    let device = Device::new(lab, "pi");
    lab.sh(&format!("{mount} /srv; cp -a pi/state /srv/state"));
    device.set("state_dir", "/srv/state");
    device
}

#[test]
#[ignore = "needs root"]
fn a_fix_arrives_is_applied_and_is_reported_while_a_service_keeps_the_disk_full() {
    let lab = Lab::in_test_host();
    let device = device_on(&lab, "mount -t tmpfs -o size=48m tmpfs");
    // It takes every block as soon as that is free, for as long as /srv/app/conf says so.
    let publish = |conf: &str, rest: &str| {
        lab.role(&format!(
            r#"file."/srv/app/conf".content = "{conf}"
            file."/srv/app/large".source = "large"
            service.app.command = ["sh", "-c", "while :; do grep -q fill /srv/app/conf && [ -e /lab/go ] && timeout 1 sh -c 'while :; do echo more; done' >>/srv/log 2>/dev/null || sleep 0.01; done"]
            {rest}"#
        ));
        lab.push()
    };
    lab.sh("mkdir -p fleet/roles/main; head -c 2M /dev/urandom >fleet/roles/main/large");
    lab.setting("settle", "\"1s\"");
    publish("fill", "");
    let server = Server::start_with(&lab, "127.0.0.1:0", "--repo origin.git --poll 200ms");
    trimtab_tests::hosting::serve_https(&lab, &device);
    device.set("server", &server.url);
    device.converge();
    let (_agent, reserve) = (device.run(), || lab.sh("ls /srv/state/reserve | wc -l"));
    let whole = reserve();
    lab.sh("touch go; cat /dev/zero >/srv/earlier-log || :");

    // A commit that is too large, and some that do not help, must leave room for the fix.
    lab.sh("head -c 1M /dev/urandom >fleet/roles/main/more");
    lab.push();
    device.wait_for(|report| report.reason("source").contains("that the disk can spare"));
    lab.sh("rm fleet/roles/main/more");
    for count in 0..3 {
        device.wait_until_well_at(&publish(&format!("fill {count}"), ""));
    }
    let fix = publish("quiet", "file.\"/srv/new/file\".content = \"{{ 'x' * 100000 }}\"");
    let report = server.wait_for("pi", |report| report.is_well() && report.axis("commit") == fix);
    assert_has(&warnings(&report), "the disk is too full for `state_dir`");
    assert_eq!(lab.sh("cat /srv/app/conf; echo; stat -c '%s %a' /srv/new/file"), "quiet\n100000 644");
    eventually(|| lab.read("../srv/state/last-good/in-force.json"), |good| good.contains(&fix));

    lab.sh("rm /srv/*log");
    device.wait_for(|report| warnings(report) == "null");
    assert_eq!(reserve(), whole);
}

#[test]
#[ignore = "needs root"]
fn repairs_on_a_full_disk_leave_enough_of_the_reserve_for_a_commit() {
    let lab = Lab::in_test_host();
    let device = device_on(&lab, "mount -t tmpfs -o size=2m tmpfs");
    let publish = |text: &str| {
        lab.role(&format!("file.\"/srv/conf\".content = \"{text}\""));
        lab.push();
    };
    publish("one");
    device.converge();
    assert!(lab.sh("du -sk /srv/state/reserve | cut -f1").parse::<u32>().unwrap() <= 256);
    let is_repaired = || {
        lab.sh("rm /srv/conf; cat /dev/zero >>/srv/log || :");
        device.once().is_well()
    };
    assert!((1..64).contains(&(0..64).take_while(|_| is_repaired()).count()));
    publish("two");
    device.converge();
    assert_eq!(lab.read("../srv/conf"), "two");
}

#[test]
#[ignore = "needs root"]
fn a_read_only_state_dir_is_a_warning_and_so_is_the_hand_edit_that_it_could_not_keep() {
    let lab = Lab::in_test_host();
    let device = device_on(&lab, "mount -t tmpfs tmpfs");
    lab.role("file.\"/etc/motd\".content = \"ours\"");
    let commit = lab.push();
    device.converge();
    let _agent = device.run();
    device.wait_until_well_at(&commit);
    lab.sh("mount -o remount,ro /srv");
    device.wait_for(|report| warnings(report).contains("`state_dir` is on a read-only file system"));
    lab.sh("echo mine >/etc/motd");
    device.wait_for(|report| warnings(report).contains("a hand edit of /etc/motd is gone with no copy kept"));
    assert_eq!(lab.read("../etc/motd"), "ours");
    lab.sh("mount -o remount,rw /srv");
    device.wait_for(|report| {
        report.is_well() && !warnings(report).contains("no commit or record can be stored")
    });
}
