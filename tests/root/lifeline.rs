//! Commits that reboot the device, or that would not survive its next boot.

use trimtab_tests::{Device, Lab, assert_has};

#[test]
#[ignore = "needs root"]
fn a_command_that_reboots_at_every_boot_stops_after_a_few_and_the_fix_arrives() {
    let mut lab = Lab::in_test_host();
    let device = Device::new(&lab, "pi");
    lab.role(r#"run.x = { command = ["sh", "-c", "echo >>/lab/tries; until [ -e /run/go ]; do sleep 0.1; done; sync; systemctl reboot; exec sleep 600"], unless = ["false"] }"#);
    lab.push();
    device.run_as_unit("");
    // The command waits until the harness has seen the boot end.
    for _ in 0..3 {
        std::fs::write(lab.folder.with_file_name("run/go"), "").unwrap();
        lab.wait_for_reboot();
    }
    let device = Device::new(&lab, "pi");
    let report = device.wait_for(|report| report.axis("sync") == "escalated");
    assert_has(
        report.reason("sync"),
        "run:x: the agent has ended or the device has rebooted after each of its last 3",
    );
    device.wait_until_well_at(&lab.greet("fixed"));
    assert_eq!(lab.read("tries").len(), 3);
}

#[test]
#[ignore = "needs root"]
fn a_unit_file_that_systemd_would_refuse_at_the_next_boot_is_rolled_back() {
    let lab = Lab::in_test_host();
    let device = Device::new(&lab, "pi");
    let publish = |key: &str| {
        lab.role(&format!(
            "file.\"/etc/systemd/system/own.service\".content = \"[Service]\\n{key}=/bin/sleep 900\\n[Install]\\nWantedBy=multi-user.target\\n\"\nservice.own = {{}}"
        ));
        lab.push()
    };
    let good = publish("ExecStart");
    device.converge();
    publish("ExecStrat");
    let report = device.once();
    assert_eq!(["commit", "sync", "health"].map(|axis| report.axis(axis)), [&good, "rolled-back", "healthy"]);
    assert_has(report.reason("sync"), "service:own has a unit file that systemd refuses");
    lab.sh("systemctl restart own");
}
