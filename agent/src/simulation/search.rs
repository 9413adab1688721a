//! Harmful commits crossed with faults. Once the faults stop, a good commit must arrive and the device must converge,
//! with no original lost.

use std::{collections::BTreeSet, time::Duration};

use trimtab_fleet::status::Status;

use super::{
    commits::Commit,
    harms,
    machine::{CONFIG, IMAGE, WEB, WIFI, password},
    runs::{pick, roll, run_all, run_one},
    world::World,
};
use crate::host::simulated;

const SETTINGS: &str = "settle = \"20s\"\nconfirm = \"1m\"\npoll = \"5m\"\ninterval = \"1h\"\n";
/// Many times what the rarest attempt at a lost link takes with these settings.
const PATIENCE: Duration = Duration::from_secs(30 * 86_400);
const MOST_PASSES: u32 = 60_000;
/// What a status can show that a run has gone through, by a part of its reason.
const MILESTONES: [&str; 5] =
    ["was rolled back", "which the device keeps", "has rebooted", "ends_agent", "waits for the window"];

struct Run {
    world: World,
    /// The supplicant restarts when its file changes.
    is_watched: bool,
    /// Without secrets the password never changes, and a run takes less time.
    has_secrets: bool,
    /// The number of the newest password.
    password: u64,
    last: Status,
    passes: u32,
    seen: BTreeSet<&'static str>,
    /// For the message of a failure.
    story: Vec<String>,
}

impl Run {
    fn tell(&mut self, what: String) {
        self.story.push(format!("{:>10.1?} {what}", self.world.now));
    }

    fn check(&self, holds: bool, complaint: &str) {
        let (start, rest) = self.story.split_at(self.story.len().min(40));
        let story = || {
            start
                .iter()
                .chain(&rest[rest.len().saturating_sub(30)..])
                .map(|line| format!("{line}\n"))
                .collect::<String>()
        };
        assert!(holds, "{}{complaint} after {:?}: {:?}", story(), self.world.now, self.last);
    }

    fn step(&mut self, at_most: Duration) {
        let Some(status) = self.world.step(at_most) else { return };
        self.passes += 1;
        self.check(self.passes < MOST_PASSES, "the agent does not come to rest");
        if (status.sync, status.reasons.get("sync")) != (self.last.sync, self.last.reasons.get("sync")) {
            let reason = status.reasons.get("sync").map_or("", String::as_str);
            self.seen.extend(MILESTONES.iter().filter(|part| reason.contains(*part)));
            let line = format!(
                "    [{}] {}: {}",
                self.world.machine.get().link_fault().unwrap_or("linked"),
                status.sync,
                reason.split(" (and ").next().unwrap()
            );
            if !self.story.iter().rev().take(4).any(|told| told.ends_with(&line)) {
                self.tell(line);
            }
        }
        self.last = status;
    }

    fn wait(&mut self, time: Duration) {
        let end = self.world.now + time;
        while self.world.now < end {
            self.step(end - self.world.now);
        }
    }

    fn good_commit(&self, password: String) -> Commit {
        let mut commit = Commit::new(SETTINGS);
        commit.file(CONFIG, "content = \"fine\"");
        commit.restart(WEB, CONFIG);
        if self.has_secrets {
            commit.password = Some(password);
            commit.file(WIFI, "content = \"{{ secrets.wifi }}\"");
        } else {
            commit.file(WIFI, &format!("content = \"{password}\""));
        }
        if self.is_watched {
            commit.restart("wifi", WIFI);
        }
        commit
    }

    fn push(&mut self, commit: &Commit) {
        self.tell(format!("{commit:?}"));
        self.world.push(commit);
    }

    fn push_harm(&mut self) {
        if self.has_secrets && roll(2) == 0 {
            self.password += 1;
            // The access point takes it beside the old one, or later, or never.
            self.world.machine.get().accepted.extend((roll(2) == 0).then(|| password(self.password)));
        }
        let mut commit = self.good_commit(password(self.password));
        (0..roll(3)).for_each(|_| harms::add_to(&mut commit));
        self.push(&commit);
    }

    fn fault(&mut self) {
        let world = &mut self.world;
        let what = match roll(12) {
            0..=2 => {
                world.cut_power();
                "a power cut"
            }
            3 | 4 => {
                world.kill();
                "a kill"
            }
            5 | 6 => {
                world.machine.get().is_offline ^= true;
                "an outage begins or ends"
            }
            7 => {
                simulated::with(|all| all.booted_at = Some(all.below(4_000_000_000) as i64));
                "the clock jumps"
            }
            8 => {
                world.machine.get().restart_if_running(pick(&["net", "filter", "wifi", WEB]));
                "a service starts anew"
            }
            9 => {
                let rate = pick(&[0, 20, 100]);
                simulated::with(|all| all.killing = rate);
                "kills in the middle of a write begin or end"
            }
            _ => {
                // A password that the device has never had would strand it, whatever the agent does.
                let pulled = world.pulled_password();
                pulled.into_iter().for_each(|word| world.machine.get().accepted = [word].into());
                "the access point takes only the newest password"
            }
        };
        self.tell(what.into());
    }

    fn suffer(&mut self) {
        for _ in 0..1 + roll(2) {
            // A burst has no time between its commits.
            for _ in 0..pick(&[1, 1, 1, 3]) {
                self.push_harm();
                self.wait(Duration::from_millis(roll(3000)));
            }
            for _ in 0..roll(4) {
                self.wait(Duration::from_millis(roll(pick(&[2_000, 40_000, 300_000]))));
                self.fault();
            }
            self.wait(Duration::from_secs(roll(pick(&[10, 200]))));
        }
        simulated::with(|all| all.killing = 0);
        self.world.machine.get().is_offline = false;
        self.tell("the faults stop".into());
    }

    /// Until the device has been well on `commit` for longer than a trial takes.
    fn converge(&mut self, commit: &Commit) {
        self.push(commit);
        let (deadline, mut well_since) = (self.world.now + PATIENCE, None);
        while well_since.is_none_or(|since| self.world.now < since + Duration::from_secs(30)) {
            self.check(self.world.now < deadline, "the device is stranded");
            self.step(if well_since.is_some() { Duration::from_secs(30) } else { PATIENCE });
            let is_well = self.last.is_well() && self.world.is_newest(&self.last);
            well_since = is_well.then(|| well_since.unwrap_or(self.world.now));
        }
    }
}

fn simulate() -> BTreeSet<&'static str> {
    let (last, passes, seen, story) = Default::default();
    let mut run = Run {
        world: World::new(),
        is_watched: roll(4) > 0,
        has_secrets: roll(3) == 0,
        password: 0,
        last,
        passes,
        seen,
        story,
    };
    run.converge(&run.good_commit(password(0)));
    run.suffer();

    let accepted = run.world.machine.get().accepted.last().unwrap().clone();
    let mut good = run.good_commit(accepted);
    good.declare("dir", "/mended", "");
    // Pruning leaves a unit of the device as it is, so the fix has to say how these should be.
    good.service("net", "");
    good.restart("wifi", WIFI);
    run.converge(&good);
    for (path, text) in IMAGE {
        let found = run.world.machine.get().read(path);
        run.check(found.as_deref() == Some(text), &format!("{path} is lost"));
    }
    run.seen
}

#[test]
fn after_any_harm_and_any_faults_a_good_commit_arrives_and_no_original_is_lost() {
    let all = run_all(200, simulate);
    println!("{} runs converged", all.len());
    for milestone in MILESTONES {
        let count = all.iter().filter(|seen| seen.contains(milestone)).count();
        println!("{count} had a status with \"{milestone}\"");
        assert!(count > 0 || all.len() < 200, "the search is too mild to show anything");
    }
}

#[test]
fn a_reboot_does_not_restart_the_search_while_a_newer_commit_waits_for_its_window() {
    run_one(37351, simulate);
}

#[test]
fn an_agent_that_is_killed_sooner_than_its_waits_are_over_still_gets_to_make_a_pass() {
    run_one(43238, simulate);
}
