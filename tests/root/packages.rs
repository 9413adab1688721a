use trimtab_tests::{Conformance, Device, Lab, Stage, assert_has, eventually};

/// `deb NAME VERSION [FIELD [POSTINST]]` adds a package to the repo in `$repo`, and indexes that.
pub const DEB: &str = r#"
    deb() {
        mkdir -p p/DEBIAN p/etc ${repo:=/lab/debs}; echo "$1 $2" >p/etc/$1.conf; echo /etc/$1.conf >p/DEBIAN/conffiles
        printf 'Package: %s\nVersion: %s\nArchitecture: all\nMaintainer: Test <test@example.com>\nDescription: test\n%s\n' $1 $2 "${3:-}" >p/DEBIAN/control
        printf '#!/bin/sh\n%s\n' "${4:-}" >p/DEBIAN/postinst; chmod 755 p/DEBIAN/postinst
        dpkg-deb -Znone -b p $repo/$1_${2#*:}.deb >/dev/null; rm -r p
        (cd $repo; for file in *.deb; do dpkg-deb -f $file | grep .; echo "Filename: ./$file"; echo "Size: $(stat -c %s $file)"; echo "SHA256: $(sha256sum $file | cut -c-64)"; echo; done >Packages)
    }
"#;
pub const INSTALLED: &str = "echo $(dpkg-query -W -f '${Package}=${Version}:${db:Status-Status}\\n' 't-*' 2>/dev/null | grep -v -e not-installed -e config-files)";

pub fn lab_with(packages: &str) -> Lab {
    let lab = Lab::in_test_host();
    lab.sh(&format!("{DEB}\nrm -f /etc/apt/sources.list.d/*; echo 'deb [trusted=yes] copy:/lab/debs ./' >/etc/apt/sources.list\n{packages}"));
    lab
}

fn refreshes(log: &str) -> usize {
    log.matches("refreshing apt's indexes").count()
}

#[test]
#[ignore = "needs root"]
fn packages_conform() {
    let lab = lab_with(
        "deb t-a 1.0-1; deb t-a 2.0-1 '' 'if rm /lab/cut 2>/dev/null; then kill -KILL $PPID; fi'; deb t-a 3.0-1; deb t-b 1.0; deb t-own 1.0; deb t-old 1.0
         dpkg -i debs/t-own* debs/t-old*",
    );
    let role = |version: &str| {
        format!(
            "package.t-a.version = \"{version}\"\npackage.t-b = {{}}\npackage.t-own = {{}}\npackage.t-old.state = \"absent\""
        )
    };
    Conformance {
        look: INSTALLED,
        from_absent: Stage {
            role: &role("3.*"),
            verbs: &["install package:t-a", "install package:t-b", "remove package:t-old"],
            seen: "t-a=3.0-1:installed t-b=1.0:installed t-own=1.0:installed",
        },
        from_wrong: Stage {
            role: &role("2.0"),
            verbs: &["install package:t-a"],
            seen: "t-a=2.0-1:installed t-b=1.0:installed t-own=1.0:installed",
        },
        half_done: &[
            (
                "touch cut; ! dpkg -i debs/t-a_2.0-1.deb; test -n \"$(ls /var/lib/dpkg/updates)\"",
                &["repair package:t-a"],
            ),
            ("dpkg --unpack debs/t-b_1.0.deb", &["repair package:t-b"]),
        ],
        drift: &[(
            "dpkg -i debs/t-a_3.0-1.deb debs/t-old*; dpkg -r t-b",
            &["install package:t-a", "install package:t-b", "remove package:t-old"],
        )],
        pruned: Stage {
            role: "",
            verbs: &["remove package:t-a", "remove package:t-b"],
            seen: "t-own=1.0:installed",
        },
    }
    .check(&lab);
    assert_eq!(
        lab.sh("grep -m1 ^Commandline /var/log/apt/history.log | sed 's/.* install //'"),
        "t-a=3.0-1 t-b t-old-"
    );
}

#[test]
#[ignore = "needs root"]
fn observing_runs_no_program_and_indexes_are_fetched_only_when_needed() {
    let lab =
        lab_with("deb t-a 1:2.0-1; deb t-b 1.0; deb t-c 1.0; repo=/lab/more deb t-c 2.0; apt-get update");
    let device = Device::new(&lab, "pi");
    lab.role("package.t-a.version = \"2.0-1\"");
    lab.push();
    let report = device.converge_by(&["install package:t-a"]);
    assert_eq!((refreshes(&report.log), &report.json["versions"]["package:t-a"]), (0, &"1:2.0-1".into()));
    assert_has(
        &lab.sh(&format!("PATH=/nowhere /usr/local/bin/{}", device.command("status"))),
        "sync     synced",
    );

    // The old index has a t-c too, but not the newest.
    lab.role("package.t-c = {}\nfile.\"/etc/apt/sources.list.d/more.list\".content = \"deb [trusted=yes] copy:/lab/more ./\"");
    lab.push();
    assert_eq!((refreshes(&device.converge().log), lab.sh(INSTALLED)), (1, "t-c=2.0:installed".into()));

    // The mirror has dropped the file that the index names.
    lab.sh(&format!(
        "{DEB}\nrm debs/t-b*; deb t-b 1.1; echo 'package.t-b = {{}}' >>fleet/roles/main/role.toml"
    ));
    lab.push();
    assert_eq!(
        (refreshes(&device.converge().log), lab.sh(INSTALLED)),
        (1, "t-b=1.1:installed t-c=2.0:installed".into())
    );
}

#[test]
#[ignore = "needs root"]
fn a_package_that_cannot_be_had_holds_no_other_and_its_fix_applies() {
    let lab = lab_with(
        "deb t-good 1.0; deb t-lib 1.0; deb t-needy 1.0 'Depends: t-none'; deb t-bad 1.0 '' 'exit 3'; deb t-bad 1.1; deb t-user 1.0 'Depends: t-lib'",
    );
    let device = Device::new(&lab, "pi");
    lab.role("package = { t-good = {}, t-typo = {}, t-needy = {}, t-lib.version = \"9.*\", t-bad.version = \"1.0\" }");
    lab.push();
    let agent = device.run();
    let errors = |log: &String| log.matches("failed").count();
    let log = eventually(|| device.log(), |log| errors(log) >= 4 && log.contains("install package:t-good\n"));
    for cause in [
        "package:t-typo failed: no source has a package t-typo",
        "package:t-lib failed: no source has version 9.*, only 1.0",
        "Depends: t-none",
        "post-installation script subprocess returned error exit status 3",
    ] {
        assert_has(&log, cause);
    }
    eventually(|| device.log(), |log| log.contains("repair package:t-bad failed"));
    assert_eq!(refreshes(&device.log()), 1);
    lab.role("package = { t-good = {}, t-lib = {}, t-bad.version = \"1.1\" }");
    device.wait_until_well_at(&lab.push());
    lab.sh("kill $(pidof trimtab-agent); flock -w 90 pi/state/lock true");
    drop(agent);

    // Neither a wish nor pruning takes a package from under one that needs it.
    lab.sh("dpkg -i debs/t-user*");
    lab.role("package.t-lib.state = \"absent\"");
    lab.push();
    assert_has(device.once().reason("sync"), "package:t-lib: cannot remove: it would also remove t-user");
    lab.role("dir.\"/srv\" = {}");
    lab.push();
    device.converge();
    device.assert_quiet();
    assert_eq!(lab.sh(INSTALLED), "t-lib=1.0:installed t-user=1.0:installed");
}

#[test]
#[ignore = "needs root"]
fn a_held_lock_and_a_long_install_are_waited_for_while_files_are_repaired() {
    let lab = lab_with("deb t-slow 1.0 '' 'touch /lab/begun; until [ -e /lab/go ]; do sleep 0.1; done'");
    let device = Device::new(&lab, "pi");
    lab.role("package.t-slow = {}\nfile.\"/etc/t-slow.conf\".content = \"managed\"\nfile.\"/lab/note\".content = \"here\"");
    let commit = lab.push();
    lab.sh("systemd-run -qu holder python3 -c 'import fcntl, time; f = open(\"/var/lib/dpkg/lock-frontend\", \"w\"); fcntl.lockf(f, fcntl.LOCK_EX); open(\"/lab/held\", \"w\"); time.sleep(900)'");
    eventually(|| lab.exists("held"), |held| *held);
    let lock = lab.sh("stat -c %i /var/lib/dpkg/lock-frontend");
    let _agent = device.run();
    device.wait_for(|report| {
        report.reason("sync") == "package:t-slow waits, since python3 holds /var/lib/dpkg/lock-frontend"
    });
    lab.sh("systemctl stop holder");

    eventually(|| lab.exists("begun"), |begun| *begun);
    lab.sh("rm note");
    eventually(|| lab.read("note"), |note| note == "here");
    assert_eq!(device.ask("status").reason("sync"), "package:t-slow has `install` under way");
    lab.write("go", "");
    let report = device.wait_until_well_at(&commit);
    assert_eq!(
        lab.sh("stat -c %i /var/lib/dpkg/lock-frontend; cat /etc/t-slow.conf"),
        format!("{lock}\nmanaged")
    );
    assert_eq!(
        report.actions().iter().filter(|action| action.contains("t-slow.conf")).count(),
        1,
        "dpkg kept the managed conffile"
    );
}

#[test]
#[ignore = "needs root"]
fn the_agents_own_package_restarts_it_and_dpkg_still_ends_clean() {
    let lab = lab_with(
        "deb t-agent 1.0; deb t-agent 2.0 '' 'systemctl restart agent; echo configured >>/lab/log; echo still here'; dpkg -i debs/t-agent_1*",
    );
    let device = Device::new(&lab, "pi");
    lab.role("package.t-agent.version = \"2.0\"");
    let commit = lab.push();
    lab.sh(&format!("printf '[Service]\\nExecStart=/usr/local/bin/%s\\n' '{}' >/etc/systemd/system/agent.service; systemctl start agent", device.command("run")));
    eventually(|| lab.sh("journalctl -u agent"), |log| log.matches("is running as").count() >= 2);
    eventually(|| lab.read("log"), |log| !log.is_empty());
    assert_eq!(device.wait_until_well_at(&commit).json["versions"]["package:t-agent"], "2.0");
    assert_eq!(
        (lab.read("log"), lab.sh("dpkg --audit; journalctl -u agent | grep -c 'is running as'")),
        ("configured\n".into(), "2".into())
    );
}

#[test]
#[ignore = "needs root"]
fn a_package_stays_until_its_replacement_is_there_and_an_edit_waits_for_its_conffile() {
    let lab =
        lab_with("deb t-a 1.0; deb t-meta 1.0 'Depends: t-a'; deb t-x 1.0; deb t-y 1.0 'Conflicts: t-x'");
    let device = Device::new(&lab, "pi");
    let publish = |packages: &str| {
        lab.role(&format!("file.\"/etc/t-a.conf\" = {{ edit = \"line\", content = \"mine\" }}\npackage.\"{{{{ item }}}}\".each = \"{packages}\""));
        lab.push();
    };
    publish("['t-a', 't-x']");
    device.converge();
    assert_eq!(lab.sh("cat /etc/t-a.conf"), "t-a 1.0\nmine");
    publish("['t-typo', 't-x']");
    (0..2).for_each(|_| {
        assert_eq!((device.once().code, lab.sh(INSTALLED)), (1, "t-a=1.0:installed t-x=1.0:installed".into()))
    });
    publish("['t-meta', 't-y']");
    device.converge();
    assert_eq!(lab.sh(INSTALLED), "t-a=1.0:installed t-meta=1.0:installed t-y=1.0:installed");
}

#[test]
#[ignore = "needs root"]
fn outside_its_window_a_package_is_only_downloaded() {
    let lab = lab_with("deb t-a 1.0");
    let device = Device::new(&lab, "pi");
    device.set("clock", "unknown");
    lab.setting("window", "{ at = \"02:00-04:00\" }");
    lab.role("dir.\"/srv\" = {}");
    lab.push();
    device.converge();
    lab.role("package.t-a = {}");
    lab.push();
    let report = device.once();
    assert_eq!(
        (report.axis("sync"), report.actions(), lab.sh(INSTALLED)),
        ("waiting", vec!["download package:t-a".into()], String::new())
    );
    lab.sh("rm debs/*.deb; sed -i /^window/d fleet/fleet.toml");
    lab.push();
    device.converge_by(&["install package:t-a"]);
}
