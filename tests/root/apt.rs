//! Providers, siblings, priorities, holds and signatures.

use trimtab_tests::{Device, Lab, assert_has, eventually, suite, warnings};

use crate::packages::{INSTALLED, lab_with};

fn publish(lab: &Lab, packages: &str) {
    lab.role(&format!("dir.\"/srv\" = {{}}\n[package]\n{packages}"));
    lab.push();
}

#[test]
#[ignore = "needs root"]
fn a_virtual_package_is_met_by_its_provider_and_a_real_one_is_not() {
    let lab = lab_with(
        "deb t-one 1.0 'Provides: t-single (= 3.1), t-many, t-real'; deb t-two 1.0 'Provides: t-many'; deb t-real 1.0; apt-get update",
    );
    let device = Device::new(&lab, "pi");
    publish(&lab, "awk = {}");
    assert_eq!(device.converge_by(&[]).json["versions"]["package:awk"], "provided by mawk");
    publish(&lab, "t-many = {}");
    assert_has(device.once().reason("sync"), "it is a virtual package: declare one of t-one, t-two");
    publish(&lab, "t-single.version = \">=3\"");
    device.converge_by(&["install package:t-single"]);
    publish(&lab, "t-many = {}\nt-real = {}");
    device.converge_by(&["install package:t-real"]);
    assert_eq!(lab.sh(INSTALLED), "t-one=1.0:installed t-real=1.0:installed");
}

#[test]
#[ignore = "needs root"]
fn a_version_comes_with_the_siblings_that_are_locked_to_it() {
    let lab = lab_with(
        r#"for v in 1.0 2.0 3.0; do deb t-app $v "Depends: t-lib (= $v)"; deb t-lib $v "Depends: t-data (>= $v), t-data (<< $v.1)"; deb t-data $v; deb t-plugin $v "Depends: t-app (= $v)"; done"#,
    );
    let device = Device::new(&lab, "pi");
    let all =
        |version: &str| ["app", "data", "lib", "plugin"].map(|name| format!("t-{name}={version}:installed"));
    publish(&lab, "t-app.version = \"2.0\"");
    device.converge_by(&["install package:t-app"]);
    assert_eq!(lab.sh(INSTALLED), all("2.0")[..3].join(" "));
    lab.sh("dpkg -i debs/t-plugin_2.0.deb");
    publish(&lab, "t-app.version = \"1.0\"\nt-lib = {}");
    device.converge();
    assert_eq!(lab.sh(INSTALLED), all("1.0").join(" "));
}

#[test]
#[ignore = "needs root"]
fn priorities_and_holds_are_kept_and_a_declared_package_that_is_in_the_way_is_named() {
    let lab = lab_with(
        r"for v in 1.2 1.5 1.8; do deb t-a $v; done; deb t-lib 1.0; deb t-lib 2.0; deb t-new 1.0 'Depends: t-lib (>= 2)'; deb t-rival 1.0 'Conflicts: t-lib'
        printf 'Package: t-a\nPin: version 1.8\nPin-Priority: -1\n\nPackage: t-a\nPin: version 1.5\nPin-Priority: 100\n' >/etc/apt/preferences",
    );
    let device = Device::new(&lab, "pi");
    for (version, installed) in [(">=1.2, <2", "1.2"), (">=1.3", "1.5")] {
        publish(&lab, &format!("t-a.version = \"{version}\""));
        assert_eq!(device.converge().json["versions"]["package:t-a"], installed);
    }
    publish(&lab, "t-a.version = \"1.8\"");
    assert_has(device.once().reason("sync"), "apt's preferences forbid version 1.8");

    let refuses = |packages: &str, why: &str| {
        publish(&lab, packages);
        assert_has(device.once().reason("sync"), why);
    };
    refuses("t-new = {}\nt-lib.state = \"absent\"", "it needs package:t-lib, which is declared absent");
    lab.sh("dpkg -i debs/t-lib_1.0.deb");
    refuses("t-new = {}\nt-lib.version = \"1.*\"", "version 2.0 of package:t-lib, which is declared as 1.*");
    refuses("t-rival = {}\nt-lib = {}", "package:t-lib, which is declared");
    lab.sh("apt-mark hold t-lib");
    for packages in ["t-new = {}", "t-lib.version = \"2.0\"", "t-lib.state = \"absent\""] {
        refuses(packages, "t-lib, which is held: run `apt-mark unhold t-lib`");
    }
    assert_has(&lab.sh(INSTALLED), "t-lib=1.0:installed");
}

#[test]
#[ignore = "needs root"]
fn a_failing_script_holds_no_other_package_and_what_it_leaves_is_named() {
    let lab = lab_with(
        "deb t-old 1.0; deb t-new 1.0; deb t-bad 1.0; deb t-bad 2.0 '' 'exit 1'; dpkg -i debs/t-bad_1*",
    );
    let device = Device::new(&lab, "pi");
    publish(&lab, "t-old = {}");
    device.converge();
    lab.sh("printf '#!/bin/sh\\nexit 1' | install /dev/stdin /var/lib/dpkg/info/t-old.prerm");
    publish(&lab, "t-new = {}");
    assert_has(device.once().reason("sync"), "package:t-old: cannot remove");
    assert_has(&lab.sh(INSTALLED), "t-new=1.0:installed");

    lab.sh("rm /var/lib/dpkg/info/t-old.prerm");
    publish(&lab, "t-bad.version = \"2.0\"");
    (0..2).for_each(|_| assert_has(device.once().reason("sync"), "error processing package t-bad"));
    publish(&lab, "");
    assert_has(&warnings(&device.once()), "the package t-bad 2.0 is half-configured");
}

/// A test host shares this machine's clock, so the signature moves instead.
#[test]
#[ignore = "needs root"]
fn a_signed_repo_works_and_under_a_slow_clock_works_or_the_clock_is_named() {
    let lab = lab_with(
        "deb t-a 1.0; deb t-b 1.0; gpg -q --batch --passphrase '' --quick-gen-key test@example.com ed25519 sign never; gpg --export >/etc/key.gpg
        echo 'deb [signed-by=/etc/key.gpg] copy:/lab/debs ./' >/etc/apt/sources.list",
    );
    let device = Device::new(&lab, "pi");
    let sign = |when: &str| {
        lab.sh(&format!(
            "rm -f /var/lib/apt/lists/*_*; cd debs; printf 'Date: %s\\nSHA256:\\n %s %s Packages\\n' \"$(date -Ru -d '{when}')\" $(sha256sum <Packages | cut -c-64) $(stat -c %s Packages) |
            gpg -q --faked-system-time $(date -d '{when}' +%s) --clearsign >InRelease"
        ))
    };
    sign("+400 days");
    publish(&lab, "t-a = {}");
    if suite() == "trixie" {
        assert_has(device.once().reason("sync"), "is newer than the device's clock");
        sign("now");
    }
    device.converge();
    assert_eq!(lab.sh(INSTALLED), "t-a=1.0:installed");
}

#[test]
#[ignore = "needs root"]
fn no_file_is_touched_while_a_package_may_be_writing_it() {
    let lab = lab_with(
        "deb t-gen 1.0 '' 'exec 3>/etc/t.gen; echo first >&3; touch /lab/begun; until [ -e /lab/go ]; do sleep 0.1; done; echo last >&3'",
    );
    let device = Device::new(&lab, "pi");
    let role = "file.\"/etc/note\".content = \"here\"\nfile.\"/lab/note\".content = \"here\"";
    lab.role(&format!(
        "package.t-gen = {{}}\nfile.\"/etc/t.gen\" = {{ edit = \"line\", content = \"mine\" }}\n{role}"
    ));
    let commit = lab.push();
    let _agent = device.run();
    eventually(|| lab.exists("begun"), |begun| *begun);
    // The second repair shows that a whole pass has seen the rest.
    for _ in 0..2 {
        lab.sh("rm -f /etc/note note");
        eventually(|| lab.read("note"), |note| note == "here");
    }
    assert_eq!(lab.sh("cat /etc/t.gen; ls /etc/note 2>/dev/null || :"), "first");
    lab.write("go", "");
    device.wait_until_well_at(&commit);
    assert_eq!(lab.sh("cat /etc/t.gen /etc/note"), "first\nlast\nmine\nhere");
}
