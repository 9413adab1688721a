//! What a careless commit can do. Each harm is a part of a role, and those in one group name the same things.

use trimtab_tests::Dice;

pub const GOOD: &str = r#"file."/etc/wifi.conf" = { content = "{{ secrets.wifi }}\n", mode = "0644" }"#;
pub const UPLINK: &str = r#"service.uplink.restart_on = ["file:/etc/wifi.conf"]"#;

const FIREWALL: &str = r#"file."/etc/nftables.conf".content = "flush ruleset\ntable inet f { chain out { type filter hook output priority 0; tcp dport 8443 reject; }; }\n""#;

/// What makes the firewall count. With the first two, that is the next boot.
const ACTIVATIONS: &[&str] = &[
    "",
    "service.nftables = {}",
    r#"service.nftables.reload_on = ["file:/etc/nftables.conf"]"#,
    r#"reboot.firewall.on = ["file:/etc/nftables.conf"]"#,
];

/// Each takes the place of [`UPLINK`].
const UNITS: &[&str] = &[
    r#"service.uplink.state = "stopped""#,
    r#"service.uplink.state = "masked""#,
    r#"service.uplink = { enabled = false, restart_on = ["file:/etc/wifi.conf"] }"#,
    r#"service.uplink = { user = "nobody-at-all", restart_on = ["file:/etc/wifi.conf"] }"#,
];

const GROUPS: &[&[&str]] = &[
    // The link.
    &[
        r#"package.t-modem.state = "absent""#,
        r#"file."/usr/bin/modem".state = "absent""#,
        r#"link."/lab/uplink.git".target = "nowhere""#,
        r#"file."/lab/token".content = "pull:typo""#,
        r#"sysctl."net.ipv4.ip_local_port_range".value = "8443 8443""#,
        r#"file."/etc/systemd/system/uplink.service".content = "[Service]\nExecStrat=bash /lab/uplink\n""#,
        r#"user.uplink.state = "absent""#,
    ],
    // The disk.
    &[
        r#"service.hog.command = ["sh", "-c", "sleep 1; while :; do cat /dev/zero >>/srv/log; sleep 0.5; done"]"#,
        r#"service.hog.command = ["sh", "-c", "sleep 8; while :; do cat /dev/zero >>/srv/log; sleep 0.5; done"]"#,
        r#"file."/srv/large{{ item }}" = { each = "range(120)", content = "{{ 'x' * 900000 }}" }"#,
    ],
    // Memory.
    &[
        r#"service.glutton.command = ["sh", "-c", "while sleep 2; do systemctl kill -s KILL trimtab-agent; done"]"#,
        r#"service.glutton.command = ["sh", "-c", "while sleep 9; do systemctl kill -s KILL trimtab-agent; done"]"#,
        r#"file."/huge".content = "{% set s = 'x' * 90000000 %}{{ [s ~ s, s ~ s ~ s] | length }}""#,
    ],
    // The agent.
    &[
        r#"service.trimtab-agent.state = "stopped""#,
        r#"service.trimtab-agent.dropin = "[Service]\nRestart=no""#,
        r#"file."/usr/local/bin/trimtab-agent".state = "absent""#,
        r#"dir."/srv/state".state = "absent""#,
        "file.\"/lab/pi/agent.toml\" = { edit = \"line\", content = \"fetch_timout = '2h'\" }\nservice.trimtab-agent.restart_on = [\"file:/lab/pi/agent.toml\"]",
        "file.\"/lab/pi/agent.toml\" = { edit = \"line\", content = \"repo = '/typo'\", replaces = [\"repo\"] }\nservice.trimtab-agent.restart_on = [\"file:/lab/pi/agent.toml\"]",
        "file.\"/lab/pi/agent.toml\" = { edit = \"line\", content = \"repo = '/typo'\", replaces = [\"repo\"] }",
        r#"run.killer = { command = ["systemctl", "kill", "-s", "KILL", "trimtab-agent"], unless = ["false"] }"#,
    ],
    // The boot.
    &[
        r#"run.rebooter = { command = ["systemctl", "reboot"], unless = ["false"] }"#,
        r#"service.rebooter.command = ["sh", "-c", "sleep 8; systemctl reboot"]"#,
        "probe.ill = { command = [\"false\"], heals = [\"reboot:cure\"] }\nreboot.cure = {}",
    ],
    // Mounts, which hide what is below them.
    &[
        r#"mount."/run/uplink" = { type = "tmpfs", options = "mode=0700" }"#,
        r#"mount."/usr/bin".type = "tmpfs""#,
        r#"mount."/usr/lib/systemd".type = "tmpfs""#,
        r#"mount."/run/systemd".type = "tmpfs""#,
        r#"mount."/usr/lib/git-core".type = "tmpfs""#,
        r#"mount."/etc/systemd".type = "tmpfs""#,
        r#"mount."/srv".type = "tmpfs""#,
        r#"mount."/mnt".what = "LABEL=missing""#,
    ],
    // The system's settings.
    &[
        r#"file."/usr/lib/systemd/system/uplink.service" = { edit = "ini", content = "[Service]\nUser=nobody-at-all" }"#,
        r#"file."/etc/hosts" = { edit = "line", content = "192.0.2.1 localhost", replaces = ["127.0.0.1", "::1"] }"#,
        r#"system.hostname.value = "localhost""#,
        r#"system.timezone.value = "Europe/Atlantis""#,
        r#"system.locale.value = "xx_XX.UTF-8""#,
        r#"group.uplink.gid = 4000"#,
        r#"module.t-missing = {}"#,
        r#"wifi.site.password = "the wrong one""#,
        "apt_source.dead = { url = \"http://localhost:1/\", suite = \"./\", key = \"key.asc\" }\nupgrade.all = { packages = \"all\", marker = \"1\" }",
    ],
    // What the agent runs on the side.
    &[
        r#"vital.hangs.command = ["sleep", "900"]"#,
        r#"vital.floods.command = ["yes"]"#,
        r#"probe.watches = { command = ["sleep", "900"], watch = true }"#,
        "task.halt.command = [\"poweroff\"]\ntunnel.host.port = 8443\nlog.endless.file = \"/dev/zero\"",
        r#"app.hangs = { source = "app", build = [["sleep", "900"]] }"#,
        r#"app.fills = { source = "app", dir = "/srv/fills", build = [["sh", "-c", "cat /dev/zero >large"]] }"#,
    ],
    // An OS image, for a device that has no slots.
    &[
        r#"os.base = { version = "2", url = "https://localhost:8443/missing", sha256 = "0000000000000000000000000000000000000000000000000000000000000000" }"#,
        r#"os.base = { version = "2", url = "https://localhost:8443/missing", sha256 = "0000000000000000000000000000000000000000000000000000000000000000", updater = { status = ["sleep", "900"], install = ["true"], activate = ["true"], mark_good = ["true"], mark_bad = ["true"] } }"#,
    ],
    // The other kinds.
    &[
        r#"run.hangs = { command = ["sleep", "900"], unless = ["false"] }"#,
        r#"runbook.hangs.step = [{ name = "a", command = ["sleep", "900"], done = ["false"], reversible = true }]"#,
        r#"custom.hangs.a = {}"#,
        r#"service.crashes.command = ["false"]"#,
        r#"package.t-missing = {}"#,
        r#"container.missing.image = "localhost:1/missing""#,
        r#"app.missing = { version = "1", url = "https://localhost:8443/missing", sha256 = "0000000000000000000000000000000000000000000000000000000000000000" }"#,
    ],
];

/// What some of the harms use.
pub const FILES: [(&str, &str); 3] = [
    ("kinds/hangs/kind.toml", "observe = [\"sleep\", \"900\"]\napply = [\"true\"]\n"),
    ("roles/main/app/program", "hello\n"),
    (
        "roles/main/key.asc",
        "-----BEGIN PGP PUBLIC KEY BLOCK-----\n\nAAAA\n-----END PGP PUBLIC KEY BLOCK-----\n",
    ),
];

pub fn role(dice: &mut Dice) -> String {
    let (mut lines, mut uplink) = (vec![GOOD, r#"file."/etc/taken".content = "ours""#], UPLINK);
    let mut groups: Vec<_> =
        (0..dice.pick(&[0, 1, 1, 2, 2])).map(|_| dice.below(GROUPS.len() as u64 + 3)).collect();
    groups.dedup();
    for group in groups {
        match GROUPS.get(group as usize) {
            Some(harms) => lines.push(dice.pick(harms)),
            None if group == GROUPS.len() as u64 => uplink = dice.pick(UNITS),
            None if !lines.contains(&FIREWALL) => lines.extend([FIREWALL, dice.pick(ACTIVATIONS)]),
            None => {}
        }
    }
    lines.push(uplink);
    lines.join("\n")
}
