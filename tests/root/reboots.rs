use trimtab_tests::{Device, FileHost, Lab, Server, assert_has, eventually};

/// `once` must end with the device on its way down, and the host must really go.
#[track_caller]
fn reboot_by_the_agent(lab: &mut Lab) {
    let _agent = lab.spawn(&Device::new(lab, "pi").command("once"), "log");
    lab.wait_for_reboot();
}

/// The conformance suite's steps, with a real reboot in each.
#[test]
#[ignore = "needs root"]
fn a_reboot_follows_its_change_once_and_a_loop_of_them_is_ended() {
    let mut lab = Lab::in_test_host();
    Device::new(&lab, "pi");
    let role = |path: &str, text: &str| {
        format!(
            "file.\"{path}\".content = \"{text}\"\nreboot.firmware.on = [\"file:{path}\"]\nfile.\"/later\" = {{ content = \"{text}\", after = [\"reboot:firmware\"] }}"
        )
    };
    for (text, damage) in [("one", ""), ("two", ""), ("two", "echo mine >/boot/config.txt")] {
        lab.role(&role("/boot/config.txt", text));
        lab.push();
        lab.sh(&format!("rm -f /later; {damage}"));
        let (boot, plan) =
            (lab.sh("cat /proc/sys/kernel/random/boot_id"), Device::new(&lab, "pi").ask("plan"));
        assert_eq!(
            plan.actions(),
            ["write file:/boot/config.txt", "write file:/later", "reboot reboot:firmware"]
        );
        assert_eq!(lab.sh("cat /proc/sys/kernel/random/boot_id"), boot);
        reboot_by_the_agent(&mut lab);
        assert_eq!(lab.sh("cat /boot/config.txt; ls /later 2>/dev/null || :"), text);
        Device::new(&lab, "pi").converge_by(&["write file:/later"]);
    }

    // The reboot is not lost if it cannot happen at once.
    lab.role(&role("/boot/config.txt", "three"));
    lab.push();
    lab.sh("printf '#!/bin/sh\\ncase $* in *reboot) exit 1;; esac; exec /usr/bin/systemctl \"$@\"' >/usr/local/bin/systemctl; chmod +x /usr/local/bin/systemctl");
    assert_has(Device::new(&lab, "pi").once().reason("sync"), "reboot:firmware: cannot reboot");
    lab.sh("rm /usr/local/bin/systemctl");
    reboot_by_the_agent(&mut lab);

    // /run is empty after each boot, so this calls for reboots without end.
    lab.role(&role("/run/config.txt", "four"));
    lab.push();
    (0..3).for_each(|_| reboot_by_the_agent(&mut lab));
    let report = Device::new(&lab, "pi").once();
    assert_eq!(report.axis("sync"), "escalated");
    assert_has(
        report.reason("sync"),
        "file:/run/config.txt has called for a reboot after each of the last 3",
    );

    lab.role("dir.\"/srv\" = {}");
    lab.push();
    Device::new(&lab, "pi").converge_by(&["remove file:/run/config.txt", "remove file:/later"]);
}

#[test]
#[ignore = "needs root"]
fn a_reboot_waits_for_the_lock_and_is_a_ladders_last_rung_only_once() {
    let mut lab = Lab::in_test_host();
    let device = Device::new(&lab, "pi");
    lab.setting("settle", "\"500ms\"");
    lab.role("reboot.last = {}\nprobe.p = { command = [\"false\"], heals = [\"reboot:last\"] }");
    lab.push();
    lab.sh("systemd-run -qu app flock -s /run/lock/trimtab.lock sh -c 'touch /lab/held; exec sleep 900'");
    trimtab_tests::eventually(|| lab.exists("held"), |held| *held);
    assert_has(device.once().reason("sync"), "reboot:last waits to reboot, since an application holds");
    lab.sh("systemctl stop app");
    reboot_by_the_agent(&mut lab);
    let report = Device::new(&lab, "pi").once();
    assert_eq!((report.axis("sync"), report.actions()), ("escalated", Vec::new()));
}

#[test]
#[ignore = "needs root"]
fn an_approved_reboot_happens_once_and_its_outcome_is_known_after_it() {
    let mut lab = Lab::in_test_host();
    Device::new(&lab, "pi");
    lab.setting("settle", "\"500ms\"");
    lab.role("reboot.cure = {}\nprobe.p = { command = [\"test\", \"!\", \"-e\", \"/run/sick\"], remedies = [\"reboot:cure\"] }");
    lab.push();
    Device::new(&lab, "pi").converge();
    let server = Server::start(&lab);
    Device::new(&lab, "pi").set("server", &server.url);
    lab.sh("touch /run/sick");
    Device::new(&lab, "pi").once();
    server.cli(&format!("gap approve {} reboot:cure --all", server.gap("probe:p", 1)));
    let Server { process: _running, .. } = server;
    reboot_by_the_agent(&mut lab);

    // The server went down with the device, before it could hear that its order was taken.
    let server = Server::start(&lab);
    let device = Device::new(&lab, "pi");
    device.set("server", &server.url);
    assert_eq!(device.converge().actions(), [""; 0]);
    assert_eq!(
        server.device("pi").remedies(),
        ["helped reboot:cure", "started reboot:cure", "approved reboot:cure"]
    );
}

#[test]
#[ignore = "needs root"]
fn a_reboot_waits_for_a_download_that_has_yet_to_begin() {
    let mut lab = Lab::in_test_host();
    let (host, device) = (FileHost::start(&lab), Device::new(&lab, "pi"));
    lab.sh("echo program >files/tool");
    lab.write("../usr/lib/systemd/system/slow.service", "[Service]\nType=oneshot\nExecStart=sleep 1\n");
    lab.role(&format!(
        r#"file."/boot/config.txt".content = ""
        reboot.firmware.on = ["file:/boot/config.txt"]
        service.slow = {{}}
        [app.tool]
        after = ["service:slow"]
        version = "1"
        {}"#,
        host.keys("tool")
    ));
    lab.push();
    let _agent = lab.spawn(&device.command("once"), "log");
    eventually(|| lab.is_up(), |is_up| !is_up);
    drop(host);
    lab.reboot();
    assert_eq!(lab.sh("cat /opt/tool/current/tool"), "program");
}
