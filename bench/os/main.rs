//! Updates of the OS on a real disk with GRUB and RAUC, under QEMU's emulation: bad images, and power cuts.
//! `ONLY` is `images`, `stream` or `cuts`, and runs that part. `CUTS` and `TRIMTAB_SEED` choose the cuts.

mod machine;

use std::{
    env,
    thread::sleep,
    time::{Duration, Instant, SystemTime},
};

use serde_json::Value;
use trimtab_tests::{Device, Dice, Lab, Report, Server, assert_has};

use self::machine::{HOST, Machine};

const PATIENCE: Duration = Duration::from_secs(900);
const ROLE: &str = r#"file."/etc/motd".content = "managed"
service.app.command = ["sh", "-c", "cat /etc/fault && exit 1; exec sleep infinity"]"#;
/// The image's own timer has to lead back, and does so sooner than it would on a device.
const NO_AGENT: &str = r"cd etc/systemd/system; ln -s /dev/null trimtab-agent.service; mkdir slot-deadline.timer.d
printf '[Timer]\nOnBootSec=90\n' >slot-deadline.timer.d/sooner.conf";
const NGINX: &str = "daemon off; user root; pid /lab/nginx.pid; events {} http { log_format sizes $bytes_sent; access_log /lab/sent sizes; server { listen 8000; root /lab/files; location /slow/ { alias /lab/files/; limit_rate 2m; } } }";

struct Site<'a> {
    lab: &'a Lab,
    server: Server<'a>,
    machine: Machine<'a>,
}

fn number(name: &str, default: u64) -> u64 {
    env::var(name).map_or(default, |text| text.parse().unwrap())
}

fn slot<'r>(report: &'r Report, states: &[&str]) -> Option<&'r Value> {
    report.json["slots"].as_array()?.iter().find(|slot| states.iter().any(|state| slot["state"] == *state))
}

#[track_caller]
fn until<T: std::fmt::Debug>(mut look: impl FnMut() -> T, good: impl Fn(&T) -> bool) -> T {
    let began = Instant::now();
    loop {
        let seen = look();
        if good(&seen) {
            return seen;
        }
        assert!(began.elapsed() < PATIENCE, "the condition never held; last seen: {seen:?}");
        sleep(Duration::from_millis(700));
    }
}

impl Site<'_> {
    /// `place` is the folder on the host. Without `streams`, the device downloads the bundle.
    fn push(&self, version: &str, place: &str, streams: bool) -> String {
        self.lab.role(&format!("{ROLE}\nfile.\"/data/roles\".content = \"{version}\"\n[os.base]"));
        self.lab.sh(&format!(
            "trimtab -C fleet os update base --version {version} --url http://{HOST}:8000/{place}{version}.raucb --file /lab/files/{version}.raucb; : >sent"
        ));
        self.lab.sh(if streams {
            "grep manifest_hash fleet/roles/main/role.toml"
        } else {
            "sed -i /^manifest_hash/d fleet/roles/main/role.toml"
        });
        self.lab.push()
    }

    /// Waits for a report of the system that is running now, and checks it against the console.
    #[track_caller]
    fn hear(&self, good: impl Fn(&Report) -> bool) -> Report {
        until(|| self.machine.started(), |started| !started.is_empty());
        let since = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
        let is_fresh = |report: &Report| {
            report.json["last_seen"].as_u64() > Some(since) && slot(report, &["booted", "on-trial"]).is_some()
        };
        let report = until(|| self.server.device("pi"), |report| is_fresh(report) && good(report));
        let said = slot(&report, &["booted", "on-trial"]).unwrap()["version"].as_str().map(String::from);
        assert_eq!(said, self.machine.started().pop(), "{report:?}");
        report
    }

    #[track_caller]
    fn hear_well(&self, commit: &str, version: &str) -> Report {
        let report = self.hear(|report| report.is_well() && report.axis("commit") == commit);
        assert_eq!(report.json["versions"]["os:base"], version);
        report
    }

    fn update(&self, name: &str, version: &str, streams: bool) -> Report {
        let began = Instant::now();
        let report = self.hear_well(&self.push(version, "", streams), version);
        let events = report.json["events"].as_array().unwrap();
        assert!(events.iter().all(|event| event["cause"] != "local"), "{events:?}");
        assert_eq!(
            events.iter().any(|event| event["verb"] == "stream" && event["ok"] == true),
            streams,
            "{events:?}"
        );
        let bytes: u64 = self.lab.read("sent").lines().map(|line| line.parse::<u64>().unwrap()).sum();
        println!(
            "{name}: synced after {} s, {:.1} MB from the host",
            began.elapsed().as_secs(),
            bytes as f64 / 1e6
        );
        report
    }

    fn stream(&self) {
        self.machine.build("2", "mkdir opt; head -c 1000000 /dev/urandom >opt/news");
        self.update("a new file of 1 MB, streamed", "2", true);
    }

    fn images(&self) {
        self.machine.build("2", ":");
        self.update("a good image", "2", false);
        let good = self.update("a revert", "1", false).axis("commit").to_owned();
        for (name, version, fault, reason) in [
            ("a kernel that panics", "4", "echo >initrd.img", "the image does not boot"),
            (
                "a dead network",
                "5",
                "ln -s /dev/null etc/systemd/system/systemd-networkd.service",
                "the repo has not answered",
            ),
            ("a broken service", "6", "echo libfoo is missing >etc/fault", "service:app"),
            (
                "a file system that does not mount",
                "7",
                "echo '/dev/vda9 /srv ext4 x-systemd.device-timeout=5s' | cat /lab/fstab - >etc/fstab",
                "the image does not boot",
            ),
            ("no agent", "8", NO_AGENT, "the image does not boot"),
        ] {
            self.machine.build(version, fault);
            let began = Instant::now();
            self.push(version, "", false);
            let sentence = format!("the OS image {version} of commit");
            let report = self.hear(|report| {
                report.axis("sync") == "rolled-back" && report.reason("sync").contains(&sentence)
            });
            assert_has(report.reason("sync"), reason);
            assert_eq!((report.axis("commit"), &report.json["versions"]["os:base"]), (&*good, &"1".into()));
            let logs: Vec<_> = report.json["logs"].as_object().unwrap().keys().collect();
            println!(
                "{name}: after {} s, {}; with the logs {logs:?}",
                began.elapsed().as_secs(),
                report.reason("sync")
            );
        }
    }

    /// Three images take turns, so that the other slot never holds the next one.
    fn cuts(&mut self) {
        let (mut dice, mut left) = (Dice::new(number("TRIMTAB_SEED", 0)), number("CUTS", 20));
        let mut versions = ["2", "3", "4"].into_iter().cycle();
        versions
            .clone()
            .take(3)
            .for_each(|version| self.machine.build(version, &format!("echo {version} >etc/news")));
        while left > 0 {
            let booted = self.machine.started().pop().unwrap();
            let version = versions.find(|version| *version != booted).unwrap();
            let commit = self.push(version, "slow/", false);
            for stage in ["downloading", "downloading", "installing", "installing", "first boot"]
                .into_iter()
                .take(left as usize)
            {
                if stage == "first boot" {
                    until(|| self.machine.reboots(), |count| *count > 0);
                } else {
                    self.hear(|report| slot(report, &[stage]).is_some_and(|slot| slot["version"] == version));
                }
                let delay =
                    Duration::from_millis(dice.below(if stage == "first boot" { 50_000 } else { 12_000 }));
                sleep(delay);
                self.machine.power_cycle();
                let report = self.hear(|report| {
                    report.axis("source") == "current" && !report.reason("sync").contains("being observed")
                });
                let has = report.json["versions"]["os:base"].as_str().unwrap_or_default();
                assert!(
                    report.axis("sync") != "synced" || (has, report.axis("commit")) == (version, &commit),
                    "{report:?}"
                );
                println!(
                    "cut {:.0} s into {stage} of {version}: back in {has}, {}: {}",
                    delay.as_secs_f32(),
                    report.axis("sync"),
                    report.reason("sync")
                );
                left -= 1;
            }
        }
        self.machine.build("5", ":");
        self.hear_well(&self.push("5", "", false), "5");
        println!("after the cuts: a good image is synced");
    }
}

fn main() {
    for part in ["images", "stream", "cuts"]
        .into_iter()
        .filter(|part| env::var("ONLY").ok().is_none_or(|only| only == *part))
    {
        let lab = Lab::in_test_host();
        Device::new(&lab, "pi");
        for (key, value) in
            [("interval", "5s"), ("poll", "10s"), ("heartbeat", "10s"), ("settle", "15s"), ("confirm", "90s")]
        {
            lab.setting(key, &format!("\"{value}\""));
        }
        lab.setting("budget", "{ per = \"15s\" }");
        lab.push();
        lab.write("nginx.conf", NGINX);
        lab.write("fstab", include_str!("../../cross/os/root/etc/fstab"));
        let server = Server::start_with(&lab, "127.0.0.1:7000", "--repo origin.git --poll 1s --mirror");
        let machine = Machine::new(&lab, part, &format!("http://{HOST}:7000"));
        let (_nginx, mut site) =
            (lab.spawn("nginx -c /lab/nginx.conf", "nginx.log"), Site { lab: &lab, server, machine });
        let (commit, began) = (site.push("1", "", false), Instant::now());
        site.machine.power_cycle();
        site.hear_well(&commit, "1");
        println!(
            "first boot: synced after {} s; a bundle has {} bytes",
            began.elapsed().as_secs(),
            lab.sh("stat -c %s files/1.raucb")
        );
        match part {
            "images" => site.images(),
            "stream" => site.stream(),
            _ => site.cuts(),
        }
    }
}
