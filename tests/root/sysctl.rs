//! The real kernel. A test host has a network of its own, so the keys below `net` change nothing outside it.

use trimtab_tests::{Conformance, Device, Lab, Stage, assert_has};

const SET: &str = "set sysctl:net.ipv4.ip_local_port_range";
const WRITE: &str = "write sysctl:net.ipv4.ip_local_port_range";
const LIVE: &str = "/proc/sys/net/ipv4/ip_local_port_range";

fn role(value: &str) -> String {
    format!("sysctl.\"net.ipv4.ip_local_port_range\".value = \"{value}\"")
}

#[test]
#[ignore = "needs root"]
fn a_sysctl_conforms() {
    let lab = Lab::in_test_host();
    lab.sh(&format!("mkdir -p /etc/sysctl.d; echo 30000 50000 >{LIVE}"));
    Conformance {
        look: &format!("xargs <{LIVE}; grep -hv '^#' /etc/sysctl.d/*trimtab* 2>/dev/null || :"),
        from_absent: Stage {
            role: &role("2000 3000"),
            verbs: &[SET, WRITE],
            seen: "2000 3000\nnet.ipv4.ip_local_port_range = 2000 3000",
        },
        from_wrong: Stage {
            role: &role("4000 5000"),
            verbs: &[SET, WRITE],
            seen: "4000 5000\nnet.ipv4.ip_local_port_range = 4000 5000",
        },
        half_done: &[("rm /etc/sysctl.d/*trimtab*", &[WRITE])],
        drift: &[(&format!("echo 6000 7000 >{LIVE}"), &[SET])],
        pruned: Stage {
            role: "",
            verbs: &["remove sysctl:net.ipv4.ip_local_port_range", SET],
            seen: "30000 50000",
        },
    }
    .check(&lab);
}

#[test]
#[ignore = "needs root"]
fn a_value_is_set_at_boot_without_the_agent_and_one_that_the_kernel_refuses_never_is() {
    let mut lab = Lab::in_test_host();
    Device::new(&lab, "pi");
    lab.sh("mkdir -p /etc/sysctl.d; echo 'net.ipv4.ip_local_port_range = 8000 9000' >/etc/sysctl.d/99-sysctl.conf");
    lab.role(&role("2000 3000"));
    lab.push();
    Device::new(&lab, "pi").converge();

    for (resources, reason) in [
        (role("many"), "the kernel refuses the value \"many\""),
        (
            role("2000 3000") + "\nsysctl.\"net.ipv4.ip_foward\".value = 1",
            "did you mean net.ipv4.ip_forward?",
        ),
        (role("2000 3000") + "\nsysctl.\"net.ipv4\".value = 1", "it is a group of keys"),
    ] {
        lab.role(&resources);
        lab.push();
        assert_has(Device::new(&lab, "pi").once().reason("sync"), reason);
    }

    lab.reboot();
    assert_ne!(lab.sh(&format!("xargs <{LIVE}")), "2000 3000");
    // A test host masks the unit that would run this, since most keys are the machine's.
    lab.sh("/usr/lib/systemd/systemd-sysctl --prefix=net.ipv4.ip_local_port_range");
    assert_eq!(lab.sh(&format!("xargs <{LIVE}; ls /etc/sysctl.d | grep -c trimtab")), "2000 3000\n1");
}
