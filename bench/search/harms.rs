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

/// The kind that one harm uses.
pub const KIND: &str = "observe = [\"sleep\", \"900\"]\napply = [\"true\"]\n";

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
