//! Random commits, drift and faults: the status tells the truth, and budgets hold.

use std::{fs, os::unix::fs::PermissionsExt, time::Duration};

use trimtab_fleet::status::{Health, Status, Sync};

use super::{
    commits::Commit,
    machine::{CONFIG, FIREWALL, ORIGINAL, POISON, TAKEN, WEB},
    runs::{pick, roll, run_all, run_one},
    world::World,
};
use crate::host::simulated;

const WORKER: &str = "worker";
const INTERVAL: Duration = Duration::from_secs(30);
/// Longer than an escalation and all the retries of a rolled-back commit take.
const PATIENCE: Duration = Duration::from_secs(4 * 3600);

/// Of a fight. It is more than any budget allows.
const ROUNDS: u32 = 20;

fn maybe(number: u64) -> Option<u64> {
    (roll(3) > 0).then_some(number)
}

/// What a commit asks for.
#[derive(Clone)]
struct Wish {
    config: String,
    /// The argument of a service that the fleet defines, if it has one.
    worker: Option<u64>,
    /// The content of [`TAKEN`], if the fleet declares it.
    taken: Option<u64>,
}

struct Run {
    world: World,
    settings: String,
    /// By the number of their commit.
    wishes: Vec<Wish>,
    last: Status,
    seen: Seen,
}

#[derive(Clone, Copy, Default)]
struct Seen {
    passes: usize,
    escalation: bool,
}

impl Run {
    /// Moves on to the next pass, or else by `at_most`, and checks what the agent then says.
    fn step(&mut self, at_most: Duration) {
        let Some(status) = self.world.step(at_most) else { return };
        assert!(self.seen.passes < 20_000, "the agent does not come to rest: {status:?}");
        if (status.sync, status.health) == (Sync::Synced, Health::Healthy) {
            self.check_device(self.commit_of(&status));
        }
        self.seen = Seen {
            passes: self.seen.passes + 1,
            escalation: self.seen.escalation || status.gaps.iter().any(|gap| gap.escalated),
        };
        self.last = status;
    }

    fn commit_of(&self, status: &Status) -> &Wish {
        &self.wishes[status.commit.as_ref().unwrap().parse::<usize>().unwrap()]
    }

    fn push(&mut self, config: &str, worker: Option<u64>, taken: Option<u64>) {
        let mut commit = Commit::new(&self.settings);
        commit.file(CONFIG, &format!("content = \"{config}\", mode = \"0640\""));
        commit.restart(WEB, CONFIG);
        if let Some(number) = worker {
            commit.service(WORKER, &format!("command = [\"/bin/work\", \"job-{number}\"]"));
        }
        if let Some(number) = taken {
            commit.file(TAKEN, &format!("content = \"{number}\""));
        }
        self.world.push(&commit);
        self.wishes.push(Wish { config: config.into(), worker, taken });
    }

    /// What a person or another program might do. No hint tells the agent.
    fn drift(&self) {
        let (file, mut machine) = (self.world.path(CONFIG), self.world.machine.get());
        match roll(7) {
            0 => drop(fs::remove_file(file)),
            1 => drop(fs::write(file, "edited by hand")),
            2 => drop(fs::set_permissions(file, fs::Permissions::from_mode(0o666))),
            3 => machine.service(WEB).is_enabled = false,
            4 => machine.service(WEB).is_masked = true,
            5 => machine.end(WORKER, true),
            _ => machine.end(WEB, true),
        }
    }

    /// Another program undoes each repair of a file for the time `per`. Returns how often the agent has repaired it.
    fn fight(&mut self, per: Duration) -> u64 {
        let (file, mut repairs) = (self.world.path(CONFIG), 0);
        for _ in 0..ROUNDS {
            fs::write(&file, "another program's").unwrap();
            let end = self.world.now + per / (ROUNDS + 1);
            self.world.next_pass = self.world.now;
            while self.world.now < end {
                self.step(end - self.world.now);
            }
            repairs += u64::from(fs::read_to_string(&file).unwrap() != "another program's");
        }
        repairs
    }

    /// That the device is as `commit` says. What a hung init system hides is not held against the agent.
    fn check_device(&self, commit: &Wish) {
        let read = |path| fs::read_to_string(self.world.path(path)).ok();
        assert_eq!(read(CONFIG).as_ref(), Some(&commit.config), "the configuration is not the commit's");
        assert_eq!(fs::metadata(self.world.path(CONFIG)).unwrap().permissions().mode() & 0o777, 0o640);
        assert_eq!(
            read(TAKEN),
            Some(commit.taken.map_or(ORIGINAL.into(), |number| number.to_string())),
            "a file is not given back"
        );
        let machine = &mut self.world.machine.get();
        let unit_file = machine.unit_file(WORKER);
        match commit.worker {
            Some(number) => {
                assert!(unit_file.as_ref().is_some_and(|text| text.contains(&format!("\"job-{number}\""))))
            }
            None => assert_eq!(unit_file, None, "a unit file is not pruned"),
        }
        for (name, wanted) in [(WEB, Some(commit.config.clone())), (WORKER, unit_file)]
            .into_iter()
            .filter(|_| !machine.is_hung)
            .collect::<Vec<_>>()
        {
            let service = machine.service(name);
            assert_eq!(service.running_on, wanted, "{name} does not run on what the commit says");
            assert_eq!(
                (service.is_enabled, service.is_masked),
                (wanted.is_some(), false),
                "{name} is not enabled as the commit says"
            );
        }
    }

    fn until(&mut self, what: &str, is_reached: impl Fn(&Self) -> bool) {
        let deadline = self.world.now + PATIENCE;
        self.last = Status::default();
        while self.last.commit.is_none() || !is_reached(self) {
            assert!(self.world.now < deadline, "it has not {what}: {:#?}", self.last);
            self.step(PATIENCE);
        }
    }

    /// Until the newest commit is in place, and has had the time to pass its trial.
    fn converge(&mut self) {
        let is_well = |run: &Self| run.last.is_well() && run.world.is_newest(&run.last);
        self.until("converged", is_well);
        let settled = self.world.now + Duration::from_secs(120);
        self.until("stayed converged", |run| is_well(run) && run.world.now > settled);
    }

    /// A trigger that cannot be written is kept in memory, so a full disk and a kill together may lose a restart.
    /// Each run has one of the two.
    fn suffer(&mut self) {
        let (end, calm, is_killed) =
            (self.world.now + Duration::from_secs(60 + roll(400)), 200 + roll(20_000), roll(2) == 0);
        let rate = roll(200);
        simulated::with(|all| *if is_killed { &mut all.killing } else { &mut all.failing } = rate);
        self.world.machine.get().failing = roll(50);
        let mut next_event = self.world.now;
        while self.world.now < end {
            if self.world.now >= next_event {
                next_event = self.world.now + Duration::from_millis(1 + roll(calm));
                self.happen(is_killed);
            }
            self.step(next_event - self.world.now);
        }
        simulated::with(|all| (all.killing, all.failing) = (0, 0));
        let machine = &mut self.world.machine.get();
        (machine.failing, machine.is_hung) = (0, false);
    }

    fn happen(&mut self, is_killed: bool) {
        let world = &mut self.world;
        match roll(20) {
            0..=2 => {
                let flaw = [POISON, FIREWALL].get(roll(8) as usize).unwrap_or(&"fine");
                self.push(&format!("{flaw} {}", roll(3)), maybe(roll(3)), maybe(roll(3)));
            }
            3 | 4 if is_killed => {
                if roll(3) == 0 {
                    world.cut_power()
                } else {
                    world.kill()
                }
            }
            5..=8 => {
                world.machine.get().is_hung = roll(3) == 0;
                world.next_pass = world.now;
            }
            _ => {
                // Half of the hints are lost.
                world.next_pass = pick(&[world.now, world.next_pass]);
                self.drift();
            }
        }
    }
}

fn simulate() -> Seen {
    let (most, per) = (2 + roll(8), 10 + roll(200));
    let settings =
        format!("settle = \"20s\"\nconfirm = \"1m\"\nbudget = {{ repairs = {most}, per = \"{per}s\" }}");
    let mut run = Run {
        world: World::new(),
        settings,
        wishes: Vec::new(),
        last: Status::default(),
        seen: Seen::default(),
    };
    run.push("fine", maybe(0), maybe(0));
    run.converge();

    run.suffer();
    let Wish { config, worker, taken } = run.wishes.last().unwrap().clone();
    if !config.starts_with("fine") {
        run.push("fine", worker, taken);
    }
    run.converge();

    if roll(2) == 0 {
        let repairs = run.fight(Duration::from_secs(per));
        assert!(repairs <= most, "a file was repaired {repairs} times, which is over its budget of {most}");
        run.converge();
    }

    let good = run.wishes.last().unwrap().clone();
    run.push(&format!("{} at last", pick(&[POISON, FIREWALL])), maybe(3), maybe(3));
    run.until("rolled back", |run| {
        (run.last.sync, run.last.health) == (Sync::RolledBack, Health::Healthy)
            && run.world.next_pass >= run.world.now + INTERVAL
    });
    run.check_device(&good);

    run.push("fine at last", None, None);
    run.converge();
    run.seen
}

#[test]
fn every_run_tells_the_truth_keeps_its_budget_converges_and_rolls_back() {
    let all = run_all(20, simulate);
    let (passes, escalated) = (
        all.iter().map(|seen| seen.passes).sum::<usize>(),
        all.iter().filter(|seen| seen.escalation).count(),
    );
    println!("{} runs converged, in {passes} passes; {escalated} had an escalation", all.len());
    assert!(escalated > 0 && escalated < all.len(), "the faults are too mild or too harsh to show anything");
}

#[test]
fn a_commit_is_not_confirmed_while_a_restart_for_it_is_pending() {
    run_one(63, simulate);
}
