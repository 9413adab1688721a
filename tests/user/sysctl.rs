//! `sysctl` on plain files below a `root`. The tests that need root have the real kernel.

use trimtab_tests::{Device, Lab, assert_has};

const LIVE: &str = "d/root/proc/sys/vm/swappiness";

fn device(lab: &Lab) -> Device<'_> {
    let device = lab.device("d");
    lab.write(LIVE, "60\n");
    lab.write("d/root/etc/sysctl.d/README", "");
    device
}

#[test]
fn a_value_that_was_right_from_the_start_is_what_pruning_leaves_whatever_has_drifted_since() {
    let lab = Lab::local();
    let device = device(&lab);
    lab.role("sysctl.\"vm.swappiness\".value = 60");
    lab.push();
    device.converge_by(&["write sysctl:vm.swappiness"]);
    lab.write(LIVE, "1\n");
    assert_eq!(
        device.converge_by(&["set sysctl:vm.swappiness"]).drift(),
        ["sysctl:vm.swappiness: \"1\" -> \"60\""]
    );
    lab.role("sysctl.\"vm.swappiness\".value = 10");
    lab.push();
    device.converge();
    lab.greet("");
    device.converge();
    assert_eq!((lab.read(LIVE), lab.sh("ls d/root/etc/sysctl.d")), ("60\n".into(), "README".into()));
}

#[test]
fn a_change_restarts_its_watcher_and_a_rollback_gives_the_value_back() {
    let lab = Lab::local();
    let device = device(&lab);
    let service =
        "service.worker = { command = [\"sleep\", \"600\"], restart_on = [\"sysctl:vm.swappiness\"] }";
    lab.role(&format!("sysctl.\"vm.swappiness\".value = 10\n{service}"));
    lab.push();
    device.converge();
    let pid = device.pid("worker");
    lab.role(&format!("sysctl.\"vm.swappiness\".value = 20\n{service}\nprobe.p.command = [\"false\"]"));
    lab.push();
    assert_eq!(device.once().axis("sync"), "rolled-back");
    assert_eq!(lab.read(LIVE), "10\n");
    assert_has(&device.read("etc/sysctl.d/99-trimtab-vm.swappiness.conf"), "vm.swappiness = 10\n");
    assert_ne!(device.pid("worker"), pid);
}

#[test]
fn an_unknown_key_and_a_root_without_the_files_say_why_and_write_nothing() {
    let lab = Lab::local();
    let device = lab.device("d");
    lab.role("sysctl.\"vm.swapiness\".value = 1");
    lab.push();
    assert_has(device.once().reason("sync"), "unsupported under a `root`");
    lab.write(LIVE, "60\n");
    assert_has(device.once().reason("sync"), "this kernel has no such key: did you mean vm.swappiness?");
    assert!(!device.has("etc"));
}
