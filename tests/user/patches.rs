//! `trimtab app update`, `trimtab agent update`, and the patches that they write.

use trimtab_tests::{FileHost, Lab, assert_has, binaries};

/// Publishes a release that differs from the last by one line.
fn pack(lab: &Lab, version: u32) {
    lab.sh(&format!(
        "mkdir -p top; [ -e top/tool ] || head -c 100000 /dev/urandom >top/tool; echo {version} >>top/tool; tar czf files/{version}.tgz -C top tool"
    ));
}

fn update(lab: &Lab, host: &FileHost, version: u32) -> String {
    pack(lab, version);
    lab.sh(&format!(
        "trimtab -C fleet app update tool --version {version} --url {}/{version}.tgz --patches $PWD/files",
        host.url
    ));
    lab.push()
}

/// What `work` downloads: "patch" or "tgz" for each request.
fn downloads(host: &FileHost, work: impl FnOnce()) -> Vec<String> {
    let before = host.downloads().len();
    work();
    host.downloads()[before..].iter().map(|line| line.split(['.', ' ']).nth(1).unwrap().into()).collect()
}

#[test]
fn devices_take_a_patch_from_any_recent_release_and_from_one_that_was_patched() {
    let lab = Lab::local();
    let (host, keen, late) = (FileHost::start(&lab), lab.device("keen"), lab.device("late"));
    lab.role("# Ours.\n[app.tool]\nignore = [\"var\"] # kept");
    update(&lab, &host, 1);
    assert_has(&lab.read("fleet/roles/main/role.toml"), "# Ours.\n[app.tool]\nignore = [\"var\"] # kept\n");
    assert_eq!(downloads(&host, || drop([keen.converge(), late.converge()])), ["tgz", "tgz"]);
    for (version, devices) in [(2, vec![&keen]), (3, vec![&keen, &late])] {
        update(&lab, &host, version);
        for device in devices {
            assert_eq!(downloads(&host, || drop(device.converge())), ["patch"]);
            lab.sh(&format!("cmp top/tool {}/root/opt/tool/current/tool", device.id));
        }
    }
    assert_eq!(lab.sh("ls files/*.patch | wc -l; find files -name '*.patch' -size +2k"), "3");
    // What the patch has made repairs the release, with no host.
    drop(host);
    lab.sh("rm keen/root/opt/tool/current/tool");
    keen.converge();
    lab.sh("cmp top/tool keen/root/opt/tool/current/tool");
}

#[test]
fn after_a_revert_the_next_release_still_comes_as_a_patch() {
    let lab = Lab::local();
    let (host, device) = (FileHost::start(&lab), lab.device("d"));
    lab.role("[app.tool]");
    for version in [1, 2] {
        update(&lab, &host, version);
        device.converge();
        device.assert_quiet();
    }
    lab.sh("git -C fleet checkout HEAD~ roles");
    lab.push();
    assert!(downloads(&host, || drop([device.converge(), device.converge()])).is_empty());
    update(&lab, &host, 3);
    assert_eq!(downloads(&host, || drop(device.converge())), ["patch"]);
}

#[test]
fn a_patch_that_comes_late_is_named_and_then_taken_after_any_commit() {
    let lab = Lab::local();
    let (host, device) = (FileHost::start(&lab), lab.device("d"));
    lab.role("[app.tool]");
    update(&lab, &host, 1);
    device.converge();
    lab.setting("data", "{ per_month = \"90kB\" }");
    update(&lab, &host, 2);
    lab.sh("mv files/*.patch .");
    let _agent = device.run();
    device.wait_for(|report| report.reason("sync").contains("its patch is missing"));
    lab.sh("mv *.patch files");
    assert_eq!(downloads(&host, || drop(device.wait_until_well_at(&lab.push()))), ["patch"]);
}

#[test]
fn whatever_is_wrong_with_a_patch_the_whole_file_takes_its_place() {
    let lab = Lab::local();
    let (host, device) = (FileHost::start(&lab), lab.device("d"));
    lab.role("[app.tool]");
    update(&lab, &host, 1);
    device.converge();
    let harms = [
        ("rm files/*.patch", "404"),
        (
            "for patch in files/*.patch; do printf X | dd of=$patch bs=1 seek=2 conv=notrunc status=none; done",
            "has the SHA-256",
        ),
        ("for patch in files/*.patch; do truncate -s 50M $patch; done", "does not have the"),
        ("for old in d/state/downloads/*; do echo rot >$old; done", "cannot be applied"),
    ];
    for (version, (harm, why)) in (2..).zip(harms) {
        lab.sh("rm -f files/*.patch");
        update(&lab, &host, version);
        lab.sh(harm);
        let report = device.converge();
        assert_has(&report.json["actions"].to_string(), "the whole file is downloaded in place of");
        assert_has(&report.json["actions"].to_string(), why);
        lab.sh("cmp top/tool d/root/opt/tool/current/tool");
    }
}

#[test]
fn a_refused_update_names_the_cause_and_changes_no_file() {
    let lab = Lab::local();
    let host = FileHost::start(&lab);
    lab.role("[app.tool]");
    update(&lab, &host, 1);
    let url = format!("{}/1.tgz", host.url);
    lab.write("files/1.tgz.html", "<html>Sign in</html>");
    for (arguments, why) in [
        (format!("tool --version 2 --url {url}.html"), "it is text"),
        (format!("toll --version 2 --url {url}"), "no role has the app toll"),
        (format!("tool --version ../2 --url {url}"), "cannot name a folder"),
        (format!("tool --version 2 --url {url}x"), "404"),
        ("tool --version 2 --url files/1.tgz".into(), "is not a URL"),
        (format!("tool --version 2 --url {url} --url armv7={url}"), "give one --url"),
    ] {
        assert_has(&lab.refused(&format!("trimtab -C fleet app update {arguments}")), why);
        assert_eq!(lab.sh("git -C fleet status --porcelain"), "");
    }
}

#[test]
fn the_agent_updates_itself_by_a_patch() {
    let lab = Lab::local();
    lab.setting("settle", "\"500ms\"");
    let (host, device) = (FileHost::start(&lab), lab.device("d"));
    lab.greet("one");
    let _agent = device.run();
    lab.sh(&format!(
        "(echo '#!/bin/sh'; echo 'exec {}/trimtab-agent \"$@\"'; head -c 50000 /dev/urandom | base64) >trimtab-agent",
        binaries().display()
    ));
    for (version, way) in [(1, "tgz"), (2, "patch")] {
        lab.sh(&format!(
            "echo {version} >>trimtab-agent; tar czf files/{version}.tgz trimtab-agent
            trimtab -C fleet agent update --version {version} --url {}/{version}.tgz --patches $PWD/files",
            host.url
        ));
        assert_eq!(downloads(&host, || device.wait_for_agent(&version.to_string(), &lab.push())), [way]);
    }
}
