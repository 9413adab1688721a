//! A pass does not wait for systemd.

use trimtab_tests::{Device, Lab, assert_has, eventually};

#[test]
#[ignore = "needs root"]
fn files_are_repaired_and_commits_taken_while_systemctl_hangs() {
    let lab = Lab::in_test_host();
    let device = Device::new(&lab, "pi");
    let role = |text: &str| {
        format!("service.s.command = [\"sleep\", \"900\"]\nfile.\"/lab/motd\".content = \"{text}\"")
    };
    lab.role(&role("one"));
    let commit = lab.push();
    let _agent = device.run();
    device.wait_until_well_at(&commit);

    lab.write("hang", "#!/bin/sh\ntouch /lab/hung\nwhile test -e /lab/hang; do sleep 0.1; done\nexec /usr/bin/systemctl \"$@\"\n");
    lab.sh("install -D hang /usr/local/bin/systemctl; /usr/bin/systemctl stop s");
    eventually(|| lab.exists("hung"), |is_hung| *is_hung);
    lab.write("motd", "by hand");
    eventually(|| lab.read("motd"), |text| text == "one");
    lab.role(&role("two"));
    let commit = lab.push();
    eventually(|| lab.read("motd"), |text| text == "two");
    let report = device.ask("status");
    assert_has(report.reason("sync"), "service:s is changing state");
    assert!(report.actions().iter().all(|action| !action.contains("service:s")), "{report:#?}");

    lab.sh("rm hang");
    device.wait_until_well_at(&commit);
}
