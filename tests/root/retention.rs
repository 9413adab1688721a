//! A rollback brings back packages, images and accounts when every source has gone.

use trimtab_tests::{Device, Lab, Report, assert_has, eventually, warnings};

use crate::{
    containers::{self, IDLE, IMAGE},
    packages::{self, INSTALLED},
};

const BREAK: &str = "service.broken.command = [\"false\"]";

/// It pulls through `/lab/link`, and neither a trial nor the wait for a retry ends by itself under `run`.
fn device(lab: &Lab) -> Device<'_> {
    let device = Device::new(lab, "pi");
    device.set("repo", "/lab/link");
    lab.sh("ln -sfn origin.git link");
    lab.setting("settle", "\"10m\"");
    lab.setting("interval", "\"2s\"");
    device
}

fn publish(lab: &Lab, resources: &str) -> String {
    lab.role(&format!("dir.\"/srv\" = {{}}\n{resources}"));
    lab.push()
}

/// Until nothing but the rollback is left to say.
#[track_caller]
fn wait_until_back(device: &Device, good: &str) -> Report {
    device.wait_for(|report| {
        ["commit", "sync", "source", "health"].map(|axis| report.axis(axis))
            == [good, "rolled-back", "current", "healthy"]
            && report.drift().iter().all(|drift| !drift.ends_with("(open)"))
    })
}

fn stop(lab: &Lab) {
    lab.sh("kill $(pidof trimtab-agent); flock -w 90 pi/state/lock true");
}

#[test]
#[ignore = "needs root"]
fn a_package_of_the_image_that_carries_the_link_is_rebuilt_and_comes_back_as_it_was() {
    let lab = packages::lab_with("deb t-other 1.0");
    let device = device(&lab);
    lab.setting("confirm", "\"10s\"");
    lab.sh(r#"mkdir -p m/DEBIAN m/etc m/lib/modem m/usr/bin m/usr/share/doc/t-modem; cd m
        printf 'Package: t-modem\nVersion: 1:1.0-1\nArchitecture: all\nMaintainer: T <t@example.com>\nDescription: one\n two\n' >DEBIAN/control
        printf '#!/bin/sh\nln -sfn origin.git /lab/link\n' >DEBIAN/postinst; printf '#!/bin/sh\nrm /lab/link\n' >DEBIAN/prerm; chmod 755 DEBIAN/p*
        echo apn >etc/modem.conf; echo /etc/modem.conf >DEBIAN/conffiles; echo text >usr/share/doc/t-modem/README
        echo dial >usr/bin/dial; chgrp dialout usr/bin/dial; chmod 2750 usr/bin/dial; ln -s dial usr/bin/redial; echo own >lib/modem/firmware
        cd ..; dpkg-deb -b m modem.deb; dpkg -i modem.deb; rm modem.deb; rm -f /usr/share/doc/t-modem/README; echo mine >/etc/modem.conf
        dpkg-divert --local --rename /lib/modem/firmware; echo patched >/lib/modem/firmware"#);
    let look = || {
        lab.sh("stat -c '%N %a %G' /usr/bin/dial /usr/bin/redial /lib; cat /etc/modem.conf /lib/modem/*; dpkg -s t-modem | grep -v modem.conf; dpkg-query -W -f '${Conffiles}' t-modem | cut -d' ' -f2")
    };
    let (before, good) = (look(), publish(&lab, ""));
    device.converge();
    publish(&lab, "package.t-modem.state = \"absent\"");
    assert_eq!(warnings(&device.ask("plan")), "null");
    let report = device.once();
    assert_eq!(report.actions(), ["remove package:t-modem", "install package:t-modem"], "{report:#?}");
    assert_eq!(["commit", "sync"].map(|axis| report.axis(axis)), [&good, "rolled-back"]);
    assert_eq!(look(), before);

    // It is still the image's, and not the agent's to prune.
    publish(&lab, "package.t-other = {}");
    device.converge_by(&["install package:t-other"]);
    assert_eq!(lab.sh(INSTALLED), "t-modem=1:1.0-1:installed t-other=1.0:installed");
}

#[test]
#[ignore = "needs root"]
fn replaced_and_pruned_packages_come_back_with_their_dependencies_and_only_as_far_as_the_good_state() {
    let lab = packages::lab_with(
        "deb t-lib 1.0; deb t-a 1.0 'Depends: t-lib (= 1.0)'; deb t-pruned 1.0; deb t-early 1.0; deb t-cached 1.0; apt-get update
         dpkg -i debs/t-early* debs/t-cached*; mv debs/t-cached* /var/cache/apt/archives/t-cached_1.0_all.deb; rm /var/lib/dpkg/info/t-cached.list",
    );
    let device = device(&lab);
    let usual = "package.t-a = {}\npackage.t-pruned = {}";
    publish(&lab, usual);
    device.converge();
    let good = publish(&lab, &format!("{usual}\npackage.t-early.state = \"absent\""));
    device.converge();
    let before = lab.sh(INSTALLED);
    lab.sh(&format!(
        "{}\ndeb t-new 1.0 'Breaks: t-a (<< 2)'; deb t-rival 1.0 'Conflicts: t-pruned'; deb t-lib 2.0
         for version in 2.0 3.0; do deb t-a $version 'Depends: t-lib (= 2.0), t-new'; done; apt-get update",
        packages::DEB
    ));
    let agent = device.run();
    let bad = |version| {
        format!("package = {{ t-a.version = \"{version}\", t-rival = {{}}, t-cached.state = \"absent\" }}")
    };
    for version in ["2.0", "3.0"] {
        assert_eq!(warnings(&device.wait_until_well_at(&publish(&lab, &bad(version)))), "null");
    }
    assert_eq!(
        lab.sh(INSTALLED),
        "t-a=3.0:installed t-lib=2.0:installed t-new=1.0:installed t-rival=1.0:installed"
    );
    stop(&lab);
    drop(agent);

    lab.sh("rm -r debs; apt-get clean");
    publish(&lab, &format!("{}\n{BREAK}", bad("3.0")));
    let report = device.once();
    assert_eq!(["commit", "sync"].map(|axis| report.axis(axis)), [&good, "rolled-back"], "{report:#?}");
    assert_eq!(lab.sh(INSTALLED), before, "{report:#?}");
    assert!(!report.log.contains("refreshing") && !report.log.contains(" failed:"), "{report:#?}");

    // What is back is left alone again, and what the agent had installed is still its own.
    lab.sh("dpkg -r t-cached");
    assert_eq!(device.once().actions(), Vec::<String>::new());
    publish(&lab, "package.t-a = {}");
    device.converge_by(&["remove package:t-pruned"]);
}

#[test]
#[ignore = "needs root"]
fn a_package_that_cannot_be_kept_is_named_beforehand_and_stays_open_drift_until_a_source_has_it() {
    let lab = packages::lab_with(
        "deb t-kept 1.0; repo=/lab/lost deb t-listless 1.0; repo=/lab/lost deb t-huge 1.0 'Installed-Size: 900000000000'
         dpkg -i debs/*.deb lost/*.deb; rm /var/lib/dpkg/info/t-listless.list",
    );
    let device = device(&lab);
    let good = publish(&lab, "");
    device.converge();
    let bad =
        "package.\"{{ item }}\" = { each = \"['t-kept', 't-listless', 't-huge']\", state = \"absent\" }";
    let commit = publish(&lab, bad);
    let plan = device.ask("plan");
    let _agent = device.run();
    for warnings in [warnings(&plan), warnings(&device.wait_until_well_at(&commit))] {
        assert_has(&warnings, "could not bring back package:t-huge: a copy of it needs at least");
        assert_has(&warnings, "could not bring back package:t-listless: ");
        assert!(warnings.contains("dpkg has no list of its files") && !warnings.contains("t-kept"));
    }
    publish(&lab, &format!("{bad}\n{BREAK}"));
    let open = ["t-huge", "t-listless"].map(|name| format!("package:{name}: absent -> version 1.0 (open)"));
    device.wait_for(|report| {
        report.axis("commit") == good
            && report.actions().contains(&"install package:t-huge failed".into())
            && report.drift().iter().filter(|drift| drift.ends_with("(open)")).eq(&open)
    });
    assert_eq!(lab.sh(INSTALLED), "t-kept=1.0:installed");
    assert_has(&device.log(), "version 1.0 is neither kept on the disk nor in a source");

    lab.sh("cp lost/* debs");
    eventually(|| lab.try_sh("apt-get update").code, |code| *code == 0);
    wait_until_back(&device, &good);
    assert_eq!(lab.sh(INSTALLED), "t-huge=1.0:installed t-kept=1.0:installed t-listless=1.0:installed");
}

fn images_outlast_the_trial(engine: &str) {
    let lab = containers::lab_with(engine);
    let device = device(&lab);
    lab.sh(&format!(
        "for tag in 4 5 6; do echo $tag >box/tag; tar -C box -c . | podman import -q -c 'ENV PATH=/bin' - {IMAGE}:$tag; podman push -q {IMAGE}:$tag; done; podman rmi -a"
    ));
    let container = |name: &str, tag: u32| {
        format!(
            "container.{name} = {{ engine = \"{engine}\", image = \"{IMAGE}:{tag}\", command = {IDLE}, network = \"none\" }}\n"
        )
    };
    let project = |tag: u32| {
        format!(
            r#"compose.one = {{ engine = "{engine}", file = "/srv/compose.yaml" }}
            file."/srv/compose.yaml".content = 'services: {{ a: {{ image: "{IMAGE}:{tag}", command: {IDLE}, network_mode: none, restart: always }} }}'
            "#
        )
    };
    let tags = || lab.sh(&format!("echo $({engine} images --format '{{{{.Tag}}}}' | sort)"));
    let good = publish(&lab, &(container("box", 1) + &container("gone", 2) + &project(3)));
    device.converge();
    let agent = device.run();
    let bad = |tag| container("box", tag) + &project(tag);
    for tag in [4, 5] {
        device.wait_until_well_at(&publish(&lab, &bad(tag)));
    }
    let last = container("box", 6);
    assert_eq!(warnings(&device.wait_until_well_at(&publish(&lab, &last))), "null");
    assert!(tags().starts_with("1 2 3 "), "{}", tags());

    lab.sh(&format!("{engine} tag {IMAGE}:3 aside; {engine} rmi {IMAGE}:3"));
    let lack = format!("could not bring back compose:one: the device lacks {IMAGE}:3");
    device.wait_for(|report| warnings(report).contains(&lack));
    lab.sh(&format!("{engine} tag aside {IMAGE}:3; {engine} rmi aside; rm -r registry/*"));
    publish(&lab, &format!("{last}{BREAK}"));
    wait_until_back(&device, &good);
    let running = format!("for name in box gone one-a-1; do {engine} exec $name cat /tag || true; done");
    eventually(|| lab.sh(&running), |tags| tags == "1\n2\n3");
    assert!(!device.log().contains(" failed:"), "{}", device.log());
    stop(&lab);
    drop(agent);

    publish(&lab, "");
    device.converge();
    assert_eq!(tags(), "");
}

#[test]
#[ignore = "needs root"]
fn images_outlast_the_trial_on_podman() {
    images_outlast_the_trial("podman");
}

#[test]
#[ignore = "needs root"]
fn images_outlast_the_trial_on_docker() {
    images_outlast_the_trial("docker");
}

#[test]
#[ignore = "needs root"]
fn accounts_and_kernel_parameters_come_back_as_the_good_state_had_them() {
    let lab = Lab::in_test_host();
    let device = device(&lab);
    lab.sh("groupadd -g 1717 admin; useradd -m -u 1500 -g admin -G video -s /bin/sh -p '$6$admin' admin
        useradd -r -d /nonexistent -g nogroup -s /usr/sbin/nologin daemon2; useradd -m -s /bin/bash -p '$6$pi' pi; useradd -m -s /bin/sh known");
    let good = publish(
        &lab,
        "user.known = {}\nuser.made.groups = [\"audio\"]\nsysctl.\"net.ipv4.ip_default_ttl\".value = 70",
    );
    device.converge();
    let look = || {
        lab.sh("for name in admin daemon2 pi known made new; do getent passwd $name && id $name && getent shadow $name | cut -d: -f2; done
            ls /; cat /proc/sys/net/ipv4/ip_default_ttl /proc/sys/net/ipv4/tcp_syn_retries; ls /etc/sysctl.d")
    };
    let before = look();
    let agent = device.run();
    device.wait_until_well_at(&publish(
        &lab,
        r#"user.admin.state = "absent"
        user.daemon2.state = "absent"
        user.pi = { shell = "/bin/false", password = "$6$other", groups = ["sudo"] }
        user.known = { uid = 1600, shell = "/bin/false" }
        user.new = { system = true }
        sysctl."net.ipv4.tcp_syn_retries".value = 2"#,
    ));
    assert_ne!(look(), before);
    publish(&lab, BREAK);
    wait_until_back(&device, &good);
    eventually(look, |now| *now == before);
    stop(&lab);
    drop(agent);

    // Only the account that the agent had made is its own to remove.
    publish(&lab, "");
    device.converge();
    assert_eq!(
        lab.sh("echo $(getent passwd admin daemon2 pi known made | cut -d: -f1)"),
        "admin daemon2 pi known"
    );
    assert_eq!(lab.sh("id -nG admin; find pi/state/owned -path '*former-users/*'"), "admin video");
}
