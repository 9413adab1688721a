//! The conformance suite, for the kinds that need nothing but systemd. Packages and containers have it in their own files.

use trimtab_tests::{Conformance, Device, FileHost, Lab, Stage, eventually, project};

#[test]
#[ignore = "needs root"]
fn files_dirs_and_links_conform() {
    let lab = Lab::in_test_host();
    lab.write("fleet/roles/main/site/index.html", "home");
    lab.sh("echo 'console=tty1 rootwait' >/etc/cmdline");
    let role = |word: &str| {
        format!(
            r#"dir."/srv/site".source = "site"
            link."/srv/now".target = "{word}"
            file."/etc/checked" = {{ content = "{word}\n", validate = ["grep", "-q", "e", "%s"] }}
            file."/etc/cmdline" = {{ content = "{word} console=tty3", edit = "words", replaces = ["console="] }}"#
        )
    };
    Conformance {
        look: "cat /etc/cmdline /etc/checked /srv/site/* 2>/dev/null || :; readlink /srv/now || :",
        from_absent: Stage {
            role: &role("one"),
            verbs: &[
                "create-dir dir:/srv/site",
                "write file:/srv/site/index.html",
                "link link:/srv/now",
                "write file:/etc/cmdline",
                "validate file:/etc/checked",
                "write file:/etc/checked",
            ],
            seen: "console=tty3 rootwait one\none\nhomeone",
        },
        from_wrong: Stage {
            role: &role("three"),
            verbs: &[
                "link link:/srv/now",
                "write file:/etc/cmdline",
                "validate file:/etc/checked",
                "write file:/etc/checked",
            ],
            seen: "console=tty3 rootwait three\nthree\nhomethree",
        },
        half_done: &[("rm /srv/site/index.html", &["write file:/srv/site/index.html"])],
        drift: &[
            ("echo bad >/etc/checked", &["write file:/etc/checked"]),
            ("sed -i s/tty3/tty9/ /etc/cmdline", &["write file:/etc/cmdline"]),
        ],
        pruned: Stage {
            role: "",
            verbs: &[
                "remove file:/srv/site/index.html",
                "remove dir:/srv/site",
                "remove link:/srv/now",
                "write file:/etc/cmdline",
                "remove file:/etc/checked",
            ],
            seen: "console=tty1 rootwait",
        },
    }
    .check(&lab);
}

#[test]
#[ignore = "needs root"]
fn a_drop_in_conforms() {
    let lab = Lab::in_test_host();
    lab.sh("printf '[Service]\\nExecStart=/bin/sleep 900\\n[Install]\\nWantedBy=multi-user.target\\n' >/usr/lib/systemd/system/own.service; systemctl -q enable --now own");
    let role = |word: &str| {
        format!("[service.own]\nuser = \"nobody\"\nenv.WORD = \"{word}\"\ndropin = \"[Service]\\nNice=5\"")
    };
    let changed: &[&str] = &["write service:own", "daemon-reload service:own", "restart service:own"];
    Conformance {
        look: "pid=$(systemctl show -P MainPID own); echo $(ps -o user=,ni= $pid) $(tr '\\0' '\\n' </proc/$pid/environ | grep ^WORD)",
        from_absent: Stage { role: &role("one"), verbs: changed, seen: "nobody 5 WORD=one" },
        from_wrong: Stage { role: &role("two"), verbs: changed, seen: "nobody 5 WORD=two" },
        half_done: &[("rm /etc/systemd/system/own.service.d/trimtab.conf", changed)],
        drift: &[("systemctl stop own", &["start service:own"])],
        pruned: Stage {
            role: "[service.own]",
            verbs: &["remove service:own", "daemon-reload service:own", "restart service:own", "remove dir:/etc/systemd/system/own.service.d"],
            seen: "root 0",
        },
    }
    .check(&lab);
}

#[test]
#[ignore = "needs root"]
fn a_scheduled_service_conforms_and_its_timer_runs_it() {
    let lab = Lab::in_test_host();
    let role = |schedule: &str| {
        format!(
            "service.job = {{ command = [\"sh\", \"-c\", \"echo ran >>/lab/ran; test ! -e /lab/fail\"], schedule = \"{schedule}\" }}"
        )
    };
    const TIMER: &str = "write file:/etc/systemd/system/job.timer";
    Conformance {
        look: "systemctl show -P ActiveState job.timer; systemctl show -P TimersCalendar job.timer | cut -d' ' -f2-4; ls /lab/ran 2>/dev/null || :",
        from_absent: Stage {
            role: &role("2099-01-01 03:00"),
            verbs: &["write service:job", "daemon-reload service:job", TIMER, "daemon-reload service:job.timer", "enable service:job.timer", "start service:job.timer"],
            seen: "active\nOnCalendar=2099-01-01 03:00:00 ;",
        },
        from_wrong: Stage {
            role: &role("2099-02-02 04:00"),
            verbs: &[TIMER, "daemon-reload service:job.timer", "restart service:job.timer"],
            seen: "active\nOnCalendar=2099-02-02 04:00:00 ;",
        },
        half_done: &[("systemctl -q disable job.timer", &["enable service:job.timer"])],
        drift: &[("systemctl stop job.timer", &["start service:job.timer"])],
        pruned: Stage {
            role: "",
            verbs: &["disable service:job.timer", "stop service:job.timer", "remove file:/etc/systemd/system/job.timer", "remove service:job", "daemon-reload systemd"],
            seen: "inactive",
        },
    }
    .check(&lab);

    let device = Device::new(&lab, "pi");
    lab.role("service.job.command = [\"sleep\", \"900\"]");
    lab.push();
    device.converge();
    lab.role(&role("2099-01-01 03:00"));
    lab.push();
    device.converge();
    eventually(|| lab.sh("systemctl show -P ActiveState job"), |state| state == "inactive");
    lab.role(&role("1s"));
    lab.push();
    device.converge();
    eventually(|| lab.read("ran"), |ran| ran.lines().count() >= 2);
    lab.write("fail", "");
    device.wait_for(|report| {
        report.reason("health").contains("service:job exited with status 1 on its last run")
    });
}

#[test]
#[ignore = "needs root"]
fn a_user_conforms() {
    let lab = Lab::in_test_host();
    let key = lab.read("key.pub");
    let role = |groups: &str, shell: &str| {
        format!(
            r#"file."/srv/notes" = {{ content = "", owner = "kiosk" }}
            user.www-data.groups = ["video"]
            user.kiosk = {{ groups = {groups}, shell = "{shell}", password = "$6$salt$hash", ssh_keys = ["{}"] }}"#,
            key.trim()
        )
    };
    const KEYS: [&str; 2] =
        ["create-dir dir:/home/kiosk/.ssh", "write file:/home/kiosk/.ssh/authorized_keys"];
    let lab_look = "echo $(getent passwd kiosk | cut -d: -f7; getent shadow kiosk | cut -d: -f2; id -nG kiosk 2>/dev/null; \
        grep -sc ssh-ed25519 /home/kiosk/.ssh/authorized_keys; stat -c %U:%a /home/kiosk/.ssh/* 2>/dev/null; ls /home; id -nG www-data)";
    let device = Device::new(&lab, "pi");
    lab.role("user.www-data.groups = [\"video\"]");
    lab.push();
    device.converge_by(&["join user:www-data"]);
    Conformance {
        look: lab_look,
        from_absent: Stage {
            role: &role("[\"video\", \"gpio\"]", "/bin/sh"),
            verbs: &[
                "create user:kiosk",
                "join user:kiosk",
                "set-password user:kiosk",
                KEYS[0],
                KEYS[1],
                "write file:/srv/notes",
            ],
            seen: "/bin/sh $6$salt$hash kiosk video gpio 1 kiosk:600 kiosk www-data video",
        },
        from_wrong: Stage {
            role: &role("[\"audio\"]", "/bin/bash"),
            verbs: &["leave user:kiosk", "modify user:kiosk", "join user:kiosk"],
            seen: "/bin/bash $6$salt$hash kiosk audio 1 kiosk:600 kiosk www-data video",
        },
        half_done: &[("rm -r /home/kiosk", &["create-home user:kiosk", KEYS[0], KEYS[1]])],
        drift: &[
            ("gpasswd -d kiosk audio; passwd -ql kiosk", &["join user:kiosk", "set-password user:kiosk"]),
            ("sed -i /ssh-ed25519/d /home/kiosk/.ssh/authorized_keys", &[KEYS[1]]),
        ],
        pruned: Stage {
            role: "user.www-data.groups = [\"video\"]",
            verbs: &[
                "remove file:/srv/notes",
                "remove file:/home/kiosk/.ssh/authorized_keys",
                "remove dir:/home/kiosk/.ssh",
                "remove user:kiosk",
            ],
            seen: "kiosk www-data video",
        },
    }
    .check(&lab);
    lab.role("dir.\"/srv\" = {}");
    lab.push();
    device.converge_by(&["leave user:www-data"]);
    assert_eq!(lab.sh("id -nG www-data"), "www-data");

    // The home has stayed, and must not fall to the next user.
    lab.role("user.first = {}\nuser.kiosk.after = [\"user:first\"]\nfile.\"/home/kiosk/.config/app/conf\" = { content = \"\", owner = \"kiosk\" }");
    lab.push();
    device.converge();
    assert_eq!(lab.sh("echo $(stat -c %U /home/* /home/kiosk/.config)"), "first kiosk kiosk");
}

#[test]
#[ignore = "needs root"]
fn an_app_conforms() {
    let lab = Lab::in_test_host();
    let host = FileHost::start(&lab);
    lab.sh("for v in 1 2; do mkdir -p p/bin; printf '#!/bin/sh\\necho %s >/run/played; exec sleep 900\\n' $v >p/bin/play; chmod +x p/bin/play; tar czf files/$v.tgz p; done");
    let role = |version: &str| {
        format!(
            "service.player.command = [\"/opt/player/current/bin/play\"]\n[app.player]\nversion = \"{version}\"\nstrip = 1\n{}",
            host.keys(&format!("{version}.tgz"))
        )
    };
    let [download, unpack, switch] = ["download app:player", "unpack app:player", "switch app:player"];
    let restored: &[&str] = &["restore app:player", "restart service:player"];
    Conformance {
        look: "echo $(systemctl is-active player; cat /run/played; cd /opt/player/current 2>/dev/null && find . -type f; ls /opt/player/releases 2>/dev/null | cut -c1)",
        from_absent: Stage {
            role: &role("1"),
            verbs: &[download, unpack, switch, "write service:player", "daemon-reload service:player", "enable service:player", "start service:player"],
            seen: "active 1 ./bin/play 1",
        },
        from_wrong: Stage { role: &role("2"), verbs: &[download, unpack, switch, "restart service:player"], seen: "active 2 ./bin/play 1 2" },
        half_done: &[
            ("rm /opt/player/current", &[switch, "restart service:player"]),
            ("cd /opt/player; mv releases/2-* releases/.trimtab-draft~; rm current", &[unpack, switch, "restart service:player"]),
        ],
        drift: &[
            ("cd /opt/player/current/bin; cp -p play /tmp; sed s/900/901/ /tmp/play >play; touch -r /tmp/play play", restored),
            ("cd /opt/player/current; rm -r bin; ln -s /etc bin; touch planted", restored),
        ],
        pruned: Stage {
            role: "",
            verbs: &["disable service:player", "stop service:player", "remove service:player", "daemon-reload systemd", "remove app:player"],
            seen: "inactive 2",
        },
    }
    .check(&lab);
    assert_eq!(host.downloads(), ["1.tgz 0", "2.tgz 0"]);
    assert_eq!(lab.sh("find /opt pi/state/downloads -mindepth 1; find /etc -name play"), "");
}

#[test]
#[ignore = "needs root"]
fn a_run_conforms() {
    let lab = Lab::in_test_host();
    lab.sh("mkdir -m 777 /srv/work");
    let role = |word: &str| {
        format!(
            r#"[run.note]
            command = ["sh", "-c", "echo $WORD $(id -un) >note"]
            unless = ["grep", "-qx", "{word} nobody", "note"]
            env.WORD = "{word}"
            dir = "/srv/work"
            user = "nobody""#
        )
    };
    let run: &[&str] = &["run run:note"];
    Conformance {
        look: "cat /srv/work/note",
        from_absent: Stage { role: &role("one"), verbs: run, seen: "one nobody" },
        from_wrong: Stage { role: &role("two"), verbs: run, seen: "two nobody" },
        half_done: &[(": >/srv/work/note", run)],
        drift: &[("rm /srv/work/note", run)],
        pruned: Stage { role: "", verbs: &[], seen: "two nobody" },
    }
    .check(&lab);
}

#[test]
#[ignore = "needs root"]
fn a_runbook_conforms() {
    let lab = Lab::in_test_host();
    let role = |version: &str| {
        format!(
            r#"[runbook.migrate]
            dir = "/srv"
            step = [
                {{ name = "back up", command = ["sh", "-c", "echo {version} >backup"], done = ["sh", "-c", "grep -sqx {version} backup || exit 1"] }},
                {{ name = "convert", command = ["cp", "backup", "data"], done = ["sh", "-c", "grep -sqx {version} data || exit 1"] }},
            ]"#
        )
    };
    let step = "step runbook:migrate";
    Conformance {
        look: "cat /srv/data",
        from_absent: Stage { role: &role("1"), verbs: &[step, step], seen: "1" },
        from_wrong: Stage { role: &role("2"), verbs: &[step, step], seen: "2" },
        half_done: &[("echo 1 >/srv/data", &[step])],
        drift: &[("rm /srv/backup", &[]), ("rm /srv/data", &[step, step])],
        pruned: Stage { role: "", verbs: &[], seen: "2" },
    }
    .check(&lab);
}

/// With the example fleet's own kind and service.
#[test]
#[ignore = "needs root"]
fn a_custom_kind_conforms() {
    let lab = Lab::in_test_host();
    let example = project().join("fleet-repo-example");
    for file in ["kinds/intake/kind.toml", "kinds/intake/intake.py", "roles/sensor/app/sensor.py"] {
        lab.write(&format!("fleet/{file}"), &std::fs::read_to_string(example.join(file)).unwrap());
    }
    lab.sh(r#"mv fleet/roles/sensor/app/sensor.py .; echo '{"sensors": {}, "seconds": 9}' >/etc/sensor.json; systemd-run -q python3 /lab/sensor.py 9100"#);
    eventually(|| lab.try_sh("curl -s localhost:9100/intake").code, |code| *code == 0);
    let role = |limit: u32| {
        format!("custom.intake.main = {{ url = \"http://127.0.0.1:9100/intake\", limit = {limit} }}")
    };
    let apply: &[&str] = &["apply custom:intake.main"];
    Conformance {
        look: "curl -s 127.0.0.1:9100/intake",
        from_absent: Stage { role: &role(5), verbs: apply, seen: r#"{"open": true, "limit": 5}"# },
        from_wrong: Stage { role: &role(7), verbs: apply, seen: r#"{"open": true, "limit": 7}"# },
        half_done: &[
            (r#"curl -sX PUT -d '{"limit": 1}' 127.0.0.1:9100/intake"#, apply),
            ("rm -r pi/state/kinds", &[]),
        ],
        drift: &[(r#"curl -sX PUT -d '{"open": false}' 127.0.0.1:9100/intake"#, apply)],
        pruned: Stage {
            role: "",
            verbs: &["remove custom:intake.main"],
            seen: r#"{"open": false, "limit": 7}"#,
        },
    }
    .check(&lab);
}
