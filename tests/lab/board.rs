//! A test host with two slots in files, real updaters, and a script for a bootloader.

use std::process::Command;

use crate::{Device, Lab, Report, eventually, project};

pub struct Board {
    pub lab: Lab,
    has_swupdate: bool,
}

impl Board {
    /// It runs version 1 from slot A, with `role`, and the agent has never installed an image.
    pub fn with(role: &str) -> Self {
        Self::boot(role, false)
    }

    pub fn with_swupdate(role: &str) -> Self {
        Self::boot(role, true)
    }

    /// For the commits from now on.
    pub fn use_swupdate(&mut self, has_swupdate: bool) {
        self.has_swupdate = has_swupdate;
    }

    fn boot(role: &str, has_swupdate: bool) -> Self {
        let lab = Lab::in_test_host();
        Device::new(&lab, "pi").set("repo", "/run/repo");
        Device::new(&lab, "pi").set("clock", "unknown");
        lab.write("make-slots", include_str!("../tools/make-slots"));
        lab.write("swupdate-slots", include_str!("../../cross/os/swupdate-slots"));
        lab.write("grub-editenv", include_str!("../../cross/os/root/usr/local/bin/grub-editenv"));
        lab.setting("settle", "\"1s\"");
        lab.setting("budget", "{ per = \"1s\", repairs = 1000 }");
        lab.sh("chmod +x make-slots swupdate-slots grub-editenv; ./make-slots disk");
        let mut board = Self { lab, has_swupdate };
        board.power_cycle();
        board.bundle("1", ":");
        let commit = board.push("1", role);
        board.wait_until_well_at(&commit);
        eventually(|| board.lab.exists("pi/state/last-good"), |is_good| *is_good);
        board
    }

    /// `script` changes the image's files.
    pub fn bundle(&self, version: &str, script: &str) {
        self.lab.write("change", script);
        self.lab.sh(&format!("./make-slots bundle {version} '. /lab/change'"));
    }

    /// The lines of an `[os]` that has SWUpdate for its updater.
    pub fn swupdate_keys() -> String {
        let line =
            |verb: &str| format!("updater.{} = [\"swupdate-slots\", \"{verb}\"]\n", verb.replace('-', "_"));
        ["status", "install", "activate", "mark-good", "mark-bad"].map(line).concat()
    }

    pub fn declare(&self, version: &str, role: &str) {
        let (ending, updater) = match self.has_swupdate {
            true => ("swu", Self::swupdate_keys()),
            false => ("raucb", String::new()),
        };
        let sha256 = self.lab.sh(&format!("sha256sum files/{version}.{ending} | cut -c-64"));
        self.lab.role(&format!(
            "{role}\n[os.base]\nversion = \"{version}\"\nurl = \"http://127.0.0.1:8000/{version}.{ending}\"\nsha256 = \"{sha256}\"\n{updater}"
        ));
    }

    pub fn push(&self, version: &str, role: &str) -> String {
        self.declare(version, role);
        self.publish()
    }

    /// The host may go down before `git push` has ended.
    pub fn publish(&self) -> String {
        let commit =
            self.lab.sh("cd fleet; git add -A; git commit -qS --allow-empty -m Change; git rev-parse HEAD");
        self.lab.try_sh("git -C fleet push -q origin HEAD:main");
        commit
    }

    pub fn power_cycle(&mut self) {
        Self::run_bootloader(&mut self.lab);
    }

    /// Cuts the power of a board's lab, and boots the slot that the bootloader chooses.
    pub fn run_bootloader(lab: &mut Lab) {
        let status = Command::new(project().join("tests/tools/bootloader")).arg(lab.cut_power()).status();
        assert!(status.unwrap().success(), "no slot can boot");
        lab.try_reboot();
    }

    /// Boots the host whenever it has gone down, until its running agent has a status that is `good`.
    #[track_caller]
    pub fn wait_for(&mut self, good: impl Fn(&Report) -> bool) -> Report {
        let look = || {
            if !self.lab.is_up() {
                self.power_cycle();
            }
            let ran = self.lab.try_sh("trimtab-agent status --json --config pi/agent.toml");
            let json =
                serde_json::from_str(&ran.out).ok().filter(|_| !ran.out.contains("no agent is running"));
            Some(Report { code: ran.code, json: json?, log: self.lab.read("pi/agent.log") })
        };
        eventually(look, |report| report.as_ref().is_some_and(&good)).unwrap()
    }

    #[track_caller]
    pub fn wait_until_well_at(&mut self, commit: &str) -> Report {
        let report = self.wait_for(|report| report.is_well() && report.axis("commit") == commit);
        let mark = format!("{}_TRY=0", self.lab.read("booted").trim());
        eventually(|| self.lab.read("grubenv"), |environment| environment.contains(&mark));
        report
    }

    #[track_caller]
    pub fn wait_for_reason(&mut self, sync: &str, part: &str) -> Report {
        self.wait_for(|report| report.axis("sync") == sync && report.reason("sync").contains(part))
    }

    /// The slots that the bootloader has chosen so far, as in "ABA".
    pub fn boots(&self) -> String {
        self.lab.read("boots").replace('\n', "")
    }

    /// Until the bootloader would choose these slots, in this order.
    #[track_caller]
    pub fn wait_for_bootable(&self, slots: &str) {
        let bootable = || {
            let text = self.lab.read("grubenv");
            let order = text.lines().find_map(|line| line.strip_prefix("ORDER=")).unwrap_or_default();
            let is_good = |slot: &&str| {
                text.contains(&format!("{slot}_OK=1")) && text.contains(&format!("{slot}_TRY=0"))
            };
            order.split(' ').filter(is_good).collect::<String>()
        };
        eventually(bootable, |found| found == slots);
    }

    /// How often the host has been asked for an image.
    pub fn requests(&self) -> usize {
        self.lab.read("files.log").matches("url:").count()
    }
}

/// As "VERSION STATE", by the slot's name.
pub fn slots(report: &Report) -> Vec<String> {
    let all = report.json["slots"].as_array().into_iter().flatten();
    all.map(|slot| format!("{} {}", slot["version"].as_str().unwrap_or("-"), slot["state"].as_str().unwrap()))
        .collect()
}
