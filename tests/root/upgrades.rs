//! Pending updates, and the kind `upgrade`, with real apt.

use serde_json::json;
use trimtab_tests::{Device, Lab, Server, assert_has, eventually};

use crate::packages::{DEB, INSTALLED, lab_with};

/// `release FOLDER LABEL` gives a repo the file by which apt knows its origin.
const RELEASE: &str = r#"release() { (cd $1; printf 'Label: %s\nSuite: stable\nDate: %s\nSHA256:\n %s %s Packages\n' $2 "$(date -Ru)" $(sha256sum Packages | cut -c-64) $(stat -c %s Packages) >Release); }"#;

/// All of `names` are installed in version 1.0. `plain` and `security` add newer ones to two sources.
fn lab_with_updates(names: &str, plain: &str, security: &str) -> Lab {
    lab_with(&format!(
        "{RELEASE}\nfor name in {names}; do deb t-$name 1.0; done; dpkg -i debs/*.deb; {plain}; release debs Plain
        repo=/lab/security; {security}; release security Debian-Security
        echo 'deb [trusted=yes] copy:/lab/security ./' >>/etc/apt/sources.list"
    ))
}

fn versions(lab: &Lab) -> String {
    lab.sh(INSTALLED).replace(":installed", "").replace("t-", "")
}

#[test]
#[ignore = "needs root"]
fn a_marker_upgrades_once_and_leaves_what_is_declared_excluded_or_held() {
    let lab = lab_with_updates(
        "auto bound held kernel overtaken pinned plain",
        "deb t-plain 2.0; deb t-overtaken 3.0",
        "deb t-auto 2.0 'Depends: t-new'; deb t-new 1.0; deb t-bound 2.0 'Depends: t-kernel (>= 2)'; for name in held kernel overtaken pinned; do deb t-$name 2.0; done",
    );
    lab.sh("apt-mark hold t-held; apt-mark auto t-auto");
    let device = Device::new(&lab, "pi");
    let publish = |upgrade: &str| {
        lab.role(&format!(
            "package.t-pinned.version = \"1.0\"\nrun.note = {{ command = [\"sh\", \"-c\", \"echo >>/lab/notes\"], run_on = [\"upgrade:os\"] }}\n[upgrade.os]\nexclude = [\"t-kern*\"]\n{upgrade}"
        ));
        lab.push()
    };
    lab.role("package.t-pinned.version = \"1.0\"");
    let commit = lab.push();
    let server = Server::start(&lab);
    device.set("server", &server.url);
    device.run_as_unit("");
    assert!(
        server.wait_until_well_at("pi", &commit).json["vitals"]["updates"].is_null(),
        "without lists it cannot know"
    );
    let counts = |pending: u32, security: u32| {
        server.wait_for("pi", |seen| {
            let updates = &seen.json["vitals"]["updates"];
            [&updates["pending"], &updates["security"]] == [&json!(pending), &json!(security)]
        })
    };
    lab.sh("apt-get update");
    counts(7, 6);
    assert_has(&server.get("/"), "<strong>1</strong><span>Security updates pending");

    server.wait_until_well_at("pi", &publish("marker = \"first\""));
    assert_eq!(
        versions(&lab),
        "auto=2.0 bound=1.0 held=1.0 kernel=1.0 new=1.0 overtaken=3.0 pinned=1.0 plain=1.0"
    );
    assert_eq!(lab.sh("apt-mark showauto | grep ^t- | xargs"), "t-auto t-new");
    counts(5, 4);
    // Nothing is left to upgrade, so nothing that watches it runs. Neither does a marker that is known.
    server.wait_until_well_at("pi", &publish("marker = \"second\""));
    server.wait_until_well_at("pi", &publish("marker = \"first\"\npackages = \"all\""));
    assert_eq!((lab.read("notes").len(), versions(&lab).contains("plain=1.0")), (1, true));
    let seen = server.wait_until_well_at("pi", &publish("marker = \"third\"\npackages = \"all\""));
    assert_eq!(
        (seen.json["versions"]["upgrade:os"].as_str(), versions(&lab).contains("plain=2.0")),
        (Some("third"), true)
    );
}

#[test]
#[ignore = "needs root"]
fn a_bad_upgrade_is_rolled_back_with_what_follows_it_and_neither_counts_as_done_nor_comes_back_with_a_revert()
{
    let lab = lab_with_updates("app lib", ":", "deb t-app 2.0");
    let device = Device::new(&lab, "pi");
    lab.setting("settle", "\"3s\"");
    let publish = |marker: &str| {
        lab.role(&format!(
            r#"upgrade.os = {{ marker = "{marker}", exclude = {} }}
            service.app = {{ command = ["sh", "-c", "cp /etc/t-app.conf /lab/running; exec sleep 900"], restart_on = ["upgrade:os"] }}
            probe.app.command = ["sh", "-c", "test -e /lab/mended || grep 1.0 /etc/t-app.conf"]"#,
            if marker == "old" { "[\"t-*\"]" } else { "[]" }
        ));
        lab.push()
    };
    let is_back_at = |good: &str| {
        let seen = device.wait_for(|seen| {
            ["commit", "sync", "health"].map(|axis| seen.axis(axis)) == [good, "rolled-back", "healthy"]
        });
        seen.reason("sync").to_owned()
    };
    let has_passed =
        || eventually(|| lab.read("pi/state/course.json"), |course| course.contains("\"trial\":null"));
    let good = publish("old");
    device.converge();
    device.run_as_unit("");
    device.wait_until_well_at(&good);
    has_passed();
    publish("new");
    assert_has(&is_back_at(&good), "probe:app");
    eventually(
        || (versions(&lab), lab.read("running")),
        |now| *now == ("app=1.0 lib=1.0".into(), "t-app 1.0\n".into()),
    );
    device.wait_until_well_at(&publish("old"));
    assert_eq!(versions(&lab), "app=1.0 lib=1.0");
    lab.write("mended", "");
    lab.setting("lock", "\"2d\"");
    let good = publish("new");
    device.wait_until_well_at(&good);
    assert_eq!(versions(&lab), "app=2.0 lib=1.0");

    has_passed();
    lab.sh(&format!("{DEB}\n{RELEASE}\nrepo=/lab/security; deb t-app 3.0; deb t-lib 3.0 '' 'exit 1'; release security Debian-Security"));
    publish("broken");
    assert_has(&is_back_at(&good), "t-lib half-configured");
    eventually(|| versions(&lab), |versions| versions == "app=2.0 lib=1.0");
}

#[test]
#[ignore = "needs root"]
fn a_schedule_waits_for_the_window_unseen_and_a_failing_script_is_not_called_done() {
    let lab = lab_with_updates("app", ":", "deb t-app 2.0");
    let device = Device::new(&lab, "pi");
    device.set("clock", "trusted");
    lab.role("upgrade.os.schedule = \"2s\"");
    let hours = lab.sh("echo $(date -ud '3 hours' +%H):00-$(date -ud '4 hours' +%H):00");
    lab.setting("window", &format!("{{ at = \"{hours}\", for = [\"restart\"] }}"));
    lab.push();
    device.converge_by(&[]);
    lab.unset("window");
    lab.push();
    device.converge();
    assert_eq!(versions(&lab), "app=2.0");
    device.run_as_unit("");
    lab.sh(&format!(
        "{DEB}\n{RELEASE}\nrepo=/lab/security; deb t-app 3.0 '' 'exit 1'; release security Debian-Security"
    ));
    let failing = device.wait_for(|seen| {
        ["drifted", "escalated"].contains(&seen.axis("sync")) && seen.reason("sync").contains("t-app")
    });
    assert_has(failing.reason("sync"), "upgrade:os");
    lab.sh(&format!("{DEB}\n{RELEASE}\nrepo=/lab/security; deb t-app 3.1; release security Debian-Security"));
    eventually(|| versions(&lab), |versions| versions == "app=3.1");
    device.wait_for(trimtab_tests::Report::is_well);

    // A source that is down holds no other's updates, and is not passed over in silence.
    lab.sh(&format!("echo 'deb [trusted=yes] copy:/lab/gone ./' >>/etc/apt/sources.list; {DEB}\n{RELEASE}\nrepo=/lab/security; deb t-app 3.2; release security Debian-Security"));
    eventually(|| versions(&lab), |versions| versions == "app=3.2");
    device.wait_for(|seen| seen.reason("sync").contains("gone"));
}
