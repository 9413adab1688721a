//! The system's own settings, mounts, modules, groups, apt sources and Wi-Fi.

use trimtab_tests::{Conformance, Device, Lab, Stage, assert_has, eventually, warnings};

pub fn start_network_manager(lab: &Lab) {
    lab.sh("systemctl -q unmask NetworkManager; systemctl -q enable --now NetworkManager");
}

#[test]
#[ignore = "needs root"]
fn host_name_time_zone_and_locale_conform() {
    let lab = Lab::in_test_host();
    lab.sh("hostname first; echo first >/etc/hostname; printf '127.0.0.1 localhost\\n127.0.1.1 first\\n' >/etc/hosts
        ln -sfn /usr/share/zoneinfo/Etc/UTC /etc/localtime; echo Etc/UTC >/etc/timezone; printf 'LANG=C\\nLC_ALL=C\\n' >/etc/default/locale");
    let role = |name: &str, zone: &str, locale: &str| {
        format!(
            "system.hostname.value = \"{name}\"\nsystem.timezone.value = \"{zone}\"\nsystem.locale.value = \"{locale}.UTF-8\""
        )
    };
    let changed: &[&str] = &[
        "set system:hostname",
        "write file:/etc/hostname",
        "write file:/etc/hosts",
        "link link:/etc/localtime",
        "write file:/etc/timezone",
        "write file:/etc/locale.gen",
        "generate system:locale",
        "write system:locale",
    ];
    let mut pruned = changed.to_vec();
    pruned.splice(6.., ["write system:locale", "remove system:locale"]);
    Conformance {
        look: "set -a; . /etc/default/locale; echo $(hostname; tail -1 /etc/hosts; date '+%Z %B' -d 2026-03-01; locale -a 2>/dev/null | grep -c _)",
        from_absent: Stage { role: &role("one", "Europe/Berlin", "de_DE"), verbs: changed, seen: "one 127.0.1.1 one CET März 1" },
        from_wrong: Stage { role: &role("two.lan", "Asia/Tokyo", "it_IT"), verbs: changed, seen: "two.lan 127.0.1.1 two.lan two JST marzo 2" },
        half_done: &[("hostname one", &["set system:hostname"])],
        drift: &[
            ("ln -sfn /usr/share/zoneinfo/Europe/Oslo /etc/localtime; echo LC_ALL=C >>/etc/default/locale", &["link link:/etc/localtime", "write system:locale"]),
            ("localedef --delete-from-archive it_IT.utf8", &["generate system:locale"]),
        ],
        pruned: Stage { role: "", verbs: &pruned, seen: "first 127.0.1.1 first UTC March 0" },
    }
    .check(&lab);

    lab.role("system.timezone.value = \"Mars/Olympus\"\nsystem.hostname.value = \"other\"");
    lab.push();
    lab.sh("hostname pi; sed -i '/^device =/d' pi/agent.toml");
    let report = Device::new(&lab, "pi").once();
    ["has no zone Mars/Olympus", "whose id is its host name"]
        .iter()
        .for_each(|part| assert_has(&report.json.to_string(), part));
    assert_eq!(lab.sh("hostname; cat /etc/hostname; date +%Z"), "pi\nfirst\nUTC");
}

#[test]
#[ignore = "needs root"]
fn a_mount_conforms_and_a_missing_disk_holds_up_no_boot() {
    let mut lab = Lab::in_test_host();
    let role = |size: u8| {
        format!(
            "file.\"/srv/a-b/c d/x\".content = \"x\"\nmount.\"/srv/a-b/c d\" = {{ type = \"tmpfs\", options = \"size={size}m,noexec\" }}"
        )
    };
    let (unit, write) = (r"srv-a\x2db-c\x20d.mount", "write file:/srv/a-b/c d/x");
    let [file, removal] = ["write", "remove"].map(|verb| format!("{verb} file:/etc/systemd/system/{unit}"));
    let [enable, start, restart, stop, disable] =
        ["enable", "start", "restart", "stop", "disable"].map(|verb| format!("{verb} service:{unit}"));
    let device = Device::new(&lab, "pi");
    lab.sh("printf '[Unit]\\nRequiresMountsFor=\"/srv/a-b/c d\"\\n[Service]\\nExecStart=/bin/sleep 900\\n' >/usr/lib/systemd/system/own.service; systemctl start own");
    let bystander = || lab.sh("systemctl show -P MainPID own");
    let pid = bystander();
    let look = "echo $(findmnt -no OPTIONS '/srv/a-b/c d' | grep -o -e 'size=[0-9]*' -e noexec; find /srv -mindepth 1 | wc -l)";
    // After such a burst, systemd does not look at the mounts for a second.
    let unseen = "for n in 1 2 3 4 5 6; do mount -t tmpfs none /mnt; sleep .02; umount /mnt; sleep .02; done; umount /srv/a-b/c*";
    for (script, role, verbs, seen) in [
        (":", role(1), vec![&*file, &enable, &start, write], "noexec size=1024 3"),
        (":", role(2), vec![&file, &restart, write], "noexec size=2048 3"),
        (
            "mount -o remount,exec /srv/a-b/c*",
            role(2),
            vec!["remount mount:/srv/a-b/c d"],
            "noexec size=2048 3",
        ),
        (unseen, role(2), vec![&start, write], "noexec size=2048 3"),
        (":", "dir.\"/srv\" = {}".into(), vec![&stop, &disable, &removal], "0"),
    ] {
        lab.role(&role);
        lab.push();
        lab.sh(script);
        let actions = device.converge().actions();
        assert!(
            verbs.iter().all(|verb| actions.contains(&verb.to_string())),
            "{verbs:?} are not all in {actions:?}"
        );
        assert_eq!((&*lab.sh(look), &bystander()), (seen, &pid), "{actions:?}");
        device.assert_quiet();
    }

    for (mount, reason) in [
        ("\"/lab/pi\".type = \"tmpfs\"", "would hide"),
        ("\"/usr/bin\".type = \"tmpfs\"", "would hide a part of the system"),
        ("\"/mnt\".what = \"LABEL=none\"", "has no disk LABEL=none"),
    ] {
        lab.role(&format!("mount.{mount}"));
        lab.push();
        assert_has(device.once().reason("sync"), reason);
        assert_eq!(lab.sh("ls /etc/systemd/system | grep -c mount || :"), "0");
    }

    // It is there when it is declared, and missing at the next boot.
    lab.sh("mkdir /run/disk");
    lab.role("mount.\"/mnt/data\" = { what = \"/run/disk\", type = \"none\", options = [\"bind\"] }");
    lab.push();
    device.converge();
    lab.sh("sed -i 's|^What=.*|What=/dev/disk/by-label/gone|; s/bind,//' /etc/systemd/system/mnt-data.mount");
    lab.reboot();
    assert_eq!(
        lab.sh("systemctl is-active local-fs.target multi-user.target; findmnt /mnt/data || echo missing"),
        "active\nactive\nmissing"
    );
}

/// A test host shares this machine's kernel, and may not load a module. So a script and a folder stand in for both.
const MODPROBE: &str = r#"#!/bin/sh
[ "$1" != --remove ] || exec rm -r /sys/module/$2
[ "$1" = demo_bus ] || [ "$1" = noisy ] || exec /sbin/modprobe "$1"
mkdir -p /sys/module/$1/parameters; cd /sys/module/$1; echo live >initstate; echo 0 >refcnt
sed -n 's/^options demo_bus speed=//p' /etc/modprobe.d/*.conf >parameters/speed 2>/dev/null || :"#;

#[test]
#[ignore = "needs root"]
fn modules_and_groups_conform() {
    let lab = Lab::in_test_host();
    lab.write("modprobe", MODPROBE);
    lab.sh("install -D modprobe /usr/local/bin/modprobe; mount -t tmpfs tmpfs /sys/module; modprobe noisy; mkdir -p /etc/modules-load.d /etc/modprobe.d; groupadd -g 2100 own");
    let role = |speed: u8, gid: u32| {
        format!(
            "module.demo-bus.options = \"speed={speed}\"\nmodule.noisy.state = \"absent\"\nuser.crew.groups = [\"bus\"]\ngroup.bus.gid = {gid}\ngroup.crew = {{}}\ngroup.own.gid = 2200"
        )
    };
    let [written, removed] = ["write", "remove"].map(|verb| {
        ["modprobe.d/trimtab-demo_bus", "modprobe.d/trimtab-noisy", "modules-load.d/trimtab-demo_bus"]
            .map(|name| format!("{verb} file:/etc/{name}.conf"))
    });
    let [written, removed] = [&written, &removed].map(|verbs| verbs.each_ref().map(String::as_str));
    let made = [
        "load module:demo_bus",
        "unload module:noisy",
        "create group:bus",
        "create group:crew",
        "modify group:own",
        "create user:crew",
        "join user:crew",
    ];
    let undone = [
        "unload module:demo_bus",
        "load module:noisy",
        "remove group:bus",
        "modify group:own",
        "remove user:crew",
    ];
    let device = Device::new(&lab, "pi");
    let look = "echo $(ls /sys/module; cat /sys/module/demo_bus/parameters/speed 2>/dev/null; grep -e ^bus: -e ^own: /etc/group | sort; grep -c ^crew: /etc/group || :)";
    for (script, role, verbs, seen) in [
        (":", role(1, 2000), [&written[..], &made].concat(), "demo_bus 1 bus:x:2000:crew own:x:2200: 1"),
        (
            ":",
            role(2, 2001),
            vec![written[0], "modify group:bus"],
            "demo_bus 1 bus:x:2001:crew own:x:2200: 1",
        ),
        (
            "modprobe --remove demo_bus; modprobe noisy; groupdel bus",
            role(2, 2001),
            vec![made[0], made[1], made[2], made[6]],
            "demo_bus 2 bus:x:2001:crew own:x:2200: 1",
        ),
        (":", "dir.\"/srv\" = {}".into(), [&removed[..], &undone].concat(), "noisy own:x:2100: 0"),
    ] {
        lab.sh(script);
        lab.role(&role);
        lab.push();
        let (predicted, report) = (device.ask("plan").actions(), device.converge());
        for actions in [predicted, report.actions()] {
            assert!(
                verbs.iter().all(|verb| actions.contains(&verb.to_string())),
                "{verbs:?} are not all in {actions:?}"
            );
        }
        assert_eq!(
            (&*lab.sh(look), warnings(&report).contains("runs without speed=2")),
            (seen, verbs.len() == 2)
        );
        device.assert_quiet();
    }

    lab.role("module.no_such = {}");
    lab.push();
    assert_has(device.once().reason("sync"), "no_such not found");
    assert_eq!(lab.sh("ls /etc/modules-load.d | grep -c trimtab || :"), "0");
}

#[test]
#[ignore = "needs root"]
fn wifi_conforms_under_real_network_manager_and_tries_each_password_while_the_link_is_down() {
    let lab = Lab::in_test_host();
    start_network_manager(&lab);
    let device = Device::new(&lab, "pi");
    lab.sh(r#"cd fleet; printf %s ' old\pass; word ' | trimtab secret set old; echo 'néw #password' | trimtab secret set new"#);
    let role = |keys: &str| format!("[wifi.site]\nssid = \"Café; 12\"\n{keys}");
    let both = role("password = \"{{ secrets.new }}\"\nold_password = \"{{ secrets.old }}\"");
    let file = |verb: &str, ending: &str| {
        format!("{verb} file:/etc/NetworkManager/system-connections/trimtab-site{ending}.nmconnection")
    };
    let reload = "reload wifi:site";
    Conformance {
        // Under load, nmcli at times prints a connection without its password.
        look: "for name in $(nmcli -g NAME connection | grep trimtab | sort); do for _ in $(seq 20); do line=$(LC_ALL=C.UTF-8 nmcli -e no -s -g connection.autoconnect-priority,802-11-wireless.ssid,802-11-wireless-security.psk connection show $name | tr '\\n' '|'); [[ $line == *'||' ]] || break; done; echo $line; done",
        from_absent: Stage { role: &role("password = \"{{ secrets.old }}\""), verbs: &[&file("write", ""), reload], seen: r"1|Café; 12| old\pass; word |" },
        from_wrong: Stage {
            role: &both,
            verbs: &[&file("write", ""), &file("write", "+old"), reload],
            seen: "1|Café; 12|néw #password|\n0|Café; 12| old\\pass; word |",
        },
        half_done: &[("cd /etc/NetworkManager; mv system-connections/*+old* /tmp; nmcli connection reload; mv /tmp/*+old* system-connections", &[reload])],
        drift: &[("nmcli connection modify --temporary trimtab-site wifi-sec.psk something-else", &[reload]), ("nmcli connection modify trimtab-site wifi-sec.psk something-else", &[&file("write", ""), reload])],
        pruned: Stage { role: "", verbs: &[&file("remove", ""), &file("remove", "+old"), reload], seen: "" },
    }
    .check(&lab);

    // No radio can be had here, so a script says that there is one, and notes what is asked of it.
    lab.role(&both);
    lab.push();
    device.converge();
    lab.write("nmcli", "#!/bin/sh\ncase \"$*\" in *device) echo wifi:disconnected;; *' up '*) echo $6 >>/lab/tried;; *) exec /usr/bin/nmcli \"$@\";; esac");
    lab.sh("install nmcli /usr/local/bin; touch tried; mv origin.git away.git");
    let _agent = device.run();
    let uuids = lab.sh("nmcli -g NAME,UUID connection | grep trimtab | sort -t: -k1,1 | cut -d: -f2");
    eventually(|| lab.sh("cat tried"), |tried| *tried == uuids);
}

#[test]
#[ignore = "needs root"]
fn a_new_address_reaches_a_file_and_a_service_and_a_missing_one_changes_nothing() {
    let lab = Lab::in_test_host();
    let device = Device::new(&lab, "pi");
    lab.role(r#"file."/etc/address".content = "{{ facts.address }} {{ facts.interfaces.lan.address.split('.')[3] }}"
        service.s = { command = ["sleep", "900"], env.ADDRESS = "{{ facts.address }}" }"#);
    lab.push();
    let look =
        "cat /etc/address; tr '\\0' '\\n' </proc/$(systemctl show -P MainPID s)/environ | grep ^ADDRESS";
    lab.sh("ip link add lan type veth peer other; ip address add 192.0.2.7/24 dev lan; ip link set lan up");
    device.converge();
    assert_eq!(lab.sh(look), "192.0.2.7 7ADDRESS=192.0.2.7");
    let _agent = device.run();
    lab.sh("ip address flush lan");
    device.wait_for(|report| report.reason("sync").contains("no such value just now"));
    assert_eq!(lab.sh(look), "192.0.2.7 7ADDRESS=192.0.2.7");
    lab.sh("ip address add 192.0.2.8/24 dev lan");
    eventually(|| lab.try_sh(look).out, |seen| seen.trim() == "192.0.2.8 8ADDRESS=192.0.2.8");
}

/// The example fleet installs from such a source, with a real signature.
#[test]
#[ignore = "needs root"]
fn an_apt_source_conforms_and_never_gives_one_source_two_keys() {
    let lab = Lab::in_test_host();
    lab.sh("mkdir -p /etc/apt/keyrings; echo 'deb [signed-by=/hand.gpg] https://apt.example.com/ one main' >/etc/apt/sources.list.d/hand.list");
    lab.write("fleet/roles/main/key", "-----BEGIN PGP PUBLIC KEY BLOCK-----");
    let role = |suite: &str| {
        format!(
            "apt_source.s = {{ url = \"https://apt.example.com\", suite = \"{suite}\", key = \"key\" }}\n"
        )
    };
    let look = "echo $(apt-get indextargets --no-release-info --format '$(RELEASE)' 'Site: https://apt.example.com' | sort -u; ls /etc/apt/keyrings)";
    let device = Device::new(&lab, "pi");
    lab.role(&role("one"));
    lab.push();
    assert_has(device.once().reason("sync"), "hand.list lists the same source");
    assert_eq!(lab.sh(look), "one");

    let [key, list, hand] =
        ["keyrings/trimtab-s.asc", "sources.list.d/trimtab-s.sources", "sources.list.d/hand.list"];
    let [write, remove] =
        ["write", "remove"].map(|verb| move |file: &str| format!("{verb} file:/etc/apt/{file}"));
    let without = format!("file.\"/etc/apt/{hand}\".state = \"absent\"");
    Conformance {
        look,
        from_absent: Stage {
            role: &(role("one") + &without),
            verbs: &[&remove(hand), &write(key), &write(list)],
            seen: "one trimtab-s.asc",
        },
        from_wrong: Stage {
            role: &role("two"),
            verbs: &[&write(hand), &write(list)],
            seen: "one two trimtab-s.asc",
        },
        half_done: &[("rm /etc/apt/sources.list.d/trimtab-s.sources", &[&write(list)])],
        drift: &[("echo other >/etc/apt/keyrings/trimtab-s.asc", &[&write(key)])],
        pruned: Stage { role: "", verbs: &[&remove(key), &remove(list)], seen: "one" },
    }
    .check(&lab);
}
