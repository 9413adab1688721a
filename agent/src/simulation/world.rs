//! A simulated device with the real agent on it, from the cycle down. Its files are real, and its init system, clock,
//! polls and faults are not.

use std::{
    cell::RefCell,
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    path::PathBuf,
    rc::Rc,
    sync::Arc,
    task::{Context, Waker},
    time::Duration,
};

use trimtab_fleet::{
    Digest,
    means::Means,
    status::{Source, Status},
};

use super::{
    commits::{Commit, DEVICE, Repo},
    init::Simulated,
    machine::{Machine, Shared},
    runs::roll,
};
use crate::{
    config::{Config, vet_packaged},
    cycle::{Cycle, Duty, Turn},
    deployment::Contact,
    host::{
        Host, fault_point,
        simulated::{self, Killed},
        task::{Executor, Work},
        uptime,
    },
    pull::Pulled,
    state::starts::Starts,
};

/// In the command of a service, and followed by a number: after that many seconds it reboots the device, or has the
/// agent killed for want of memory; or it makes that many of 1,000 writes fail.
pub const REBOOTS: &str = "reboot-after-";
pub const STARVES: &str = "starve-after-";
pub const FILLS: &str = "fill-";

struct Agent {
    cycle: Cycle,
    pulled: Pulled,
    contact: Option<Contact>,
    last: Option<Turn>,
    /// How many turns in a row have asked for the next at once.
    restless_turns: u32,
    /// As an uptime.
    began: Duration,
}

pub struct World {
    _folder: tempfile::TempDir,
    config: Config,
    repo: Repo,
    pub machine: Shared,
    agent: Option<Agent>,
    /// The agent's background work that has not run yet.
    queue: Rc<RefCell<Vec<Work>>>,
    /// Time since the simulation began, which a reboot does not reset.
    pub now: Duration,
    pub next_pass: Duration,
    next_poll: Duration,
    /// The agent has asked for the next poll, and gets a turn after it.
    is_asked: bool,
}

impl World {
    pub fn new() -> Self {
        // In memory where that can be had, since the agent syncs every write.
        let folder = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
        let text = format!(
            "repo = \"/\"\nfleet = \"{}\"\ndevice = \"{DEVICE}\"\nroot = \"root\"\nstate_dir = \"state\"",
            Digest::of(b"")
        );
        let config = Config::read("agent.toml", text.as_bytes(), &folder.path().join("agent.toml")).unwrap();
        let machine = Machine::install(config.root.clone());
        let (agent, queue, now, next_pass, next_poll, is_asked) = Default::default();
        Self {
            _folder: folder,
            config,
            repo: Repo::new(),
            machine,
            agent,
            queue,
            now,
            next_pass,
            next_poll,
            is_asked,
        }
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.config.root.join(path)
    }

    /// A hint makes the agent poll at once.
    pub fn push(&mut self, commit: &Commit) {
        self.repo.push(commit);
        self.next_poll = self.now;
    }

    pub fn is_newest(&self, status: &Status) -> bool {
        status.commit.as_ref() == self.repo.tip.as_ref().map(|tip| &tip.commit)
    }

    /// The password in the newest commit that the agent has pulled and had a turn with.
    pub fn pulled_password(&self) -> Option<String> {
        let agent = self.agent.as_ref().filter(|_| self.next_pass > self.now)?;
        Some(agent.pulled.in_force.as_ref()?.desired.keyring.get("wifi").ok()?.expose().clone())
    }

    /// The agent's process ends, and its background work with it.
    pub fn kill(&mut self) {
        (self.agent, self.next_pass, self.is_asked) = (None, self.now + Duration::from_secs(1), false);
        self.queue.take();
    }

    /// The device has no battery for its clock.
    pub fn cut_power(&mut self) {
        self.kill();
        simulated::with(|all| (all.boots, all.uptime, all.booted_at) = (all.boots + 1, Duration::ZERO, None));
        self.machine.get().boot();
    }

    /// A hung init system stops nothing in order.
    fn reboot(&mut self) {
        if self.run_work() {
            self.in_agent(|world| {
                if let Some(Agent { cycle, last: Some(turn), .. }) = &mut world.agent {
                    cycle.finish(turn);
                }
            });
        }
        self.cut_power();
    }

    /// Moves on to whatever happens next, or else by `at_most`. Returns the status, if that was a turn of the agent.
    pub fn step(&mut self, at_most: Duration) -> Option<Status> {
        let machine = self.machine.get();
        let after = |word, earliest| {
            let (seconds, since) = machine.running(word)?;
            Some((since.max(earliest) + Duration::from_secs(seconds)).saturating_sub(uptime()))
        };
        let reboot =
            if machine.is_going_down { Some(Duration::ZERO) } else { after(REBOOTS, Duration::ZERO) };
        let kill = self.agent.as_ref().and_then(|agent| after(STARVES, agent.began));
        let work = (!self.queue.borrow().is_empty() && !machine.is_hung)
            .then(|| Duration::from_millis(1 + roll(400)));
        let poll = self.agent.as_ref().map(|_| self.next_poll.saturating_sub(self.now));
        let pass = Some(self.next_pass.saturating_sub(self.now));
        drop(machine);

        let wait = [reboot, kill, work, poll, pass].into_iter().flatten().fold(at_most, Duration::min);
        self.now += wait;
        simulated::with(|simulated| simulated.uptime += wait);
        match Some(wait) {
            due if due == reboot => self.reboot(),
            due if due == kill => self.kill(),
            due if due == work => drop(self.run_work()),
            due if due == pass => return self.in_agent(Self::turn).flatten(),
            due if due == poll => drop(self.in_agent(Self::poll)),
            _ => {}
        }
        None
    }

    /// Lets the background work end, unless the init system hangs.
    fn run_work(&mut self) -> bool {
        let is_alive = !self.machine.get().is_hung;
        for mut work in if is_alive { self.queue.take() } else { Vec::new() } {
            assert!(work.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_ready());
            self.next_pass = self.now;
        }
        is_alive
    }

    /// Runs the agent's own code. `None` if the agent is killed in the middle.
    fn in_agent<T>(&mut self, act: impl FnOnce(&mut Self) -> T) -> Option<T> {
        let filled = self.machine.get().running(FILLS).map_or(0, |(rate, _)| rate);
        simulated::with(|all| all.failing += filled);
        let result = catch_unwind(AssertUnwindSafe(|| act(self)));
        simulated::with(|all| all.failing -= filled);
        result.map_err(|cause| if cause.is::<Killed>() { self.kill() } else { resume_unwind(cause) }).ok()
    }

    fn poll(&mut self) {
        let Some(Agent { pulled, contact, .. }) = &mut self.agent else { return };
        let news = self
            .repo
            .tip
            .as_ref()
            .filter(|tip| pulled.in_force.as_ref().is_none_or(|own| own.commit != tip.commit));
        let answered = self.machine.get().link_fault().is_none() && (news.is_none() || fault_point().is_ok());
        if let Some(tip) = news.filter(|_| answered) {
            tip.save(&self.config.state_dir, None).unwrap();
            pulled.in_force = Some(tip.clone());
        }
        if (answered && news.is_some())
            || self.is_asked
            || contact.is_none_or(|last| last.answered != answered)
        {
            self.next_pass = self.now;
        }
        *contact = Some(Contact { began: uptime(), answered, is_unsure: false });
        (pulled.outcome.source, pulled.outcome.reason) =
            (if answered { Source::Current } else { Source::Unreachable }, None);
        (self.next_poll, self.is_asked) = (self.now + pulled.settings().poll.get(), false);
    }

    /// The agent starts first if it is not running. `None` if it cannot.
    fn turn(&mut self) -> Option<Status> {
        let can_start = || self.machine.get().can_run_agent();
        let Some(mut agent) =
            self.agent.take().filter(|_| can_start()).or_else(|| can_start().then(|| self.start()))
        else {
            self.next_pass = self.now + Duration::from_secs(3600);
            return None;
        };
        let mut turn = agent.cycle.turn(&agent.pulled, agent.contact, Vec::new());
        let status = agent.cycle.report(&agent.pulled, &mut turn).status;
        if (turn.advice.ask || agent.last.is_none()) && !std::mem::replace(&mut self.is_asked, true) {
            self.next_poll = self.now + Duration::from_millis(1 + roll(500));
        }
        let interval = agent.pulled.settings().interval.get();
        let wait = turn.findings.wake.map_or(interval, |wake| wake.saturating_sub(uptime()).min(interval));
        agent.restless_turns = if wait.is_zero() { agent.restless_turns + 1 } else { 0 };
        assert!(agent.restless_turns < 30, "the agent spins: {status:?}");
        // A pass takes time.
        self.next_pass = self.now + wait.max(Duration::from_millis(1));
        self.agent = Some(Agent { last: Some(turn), ..agent });
        Some(status)
    }

    fn start(&self) -> Agent {
        let (queue, config, machine) = (self.queue.clone(), self.config.clone(), self.machine.clone());
        let enqueue = move |work| {
            queue.borrow_mut().push(work);
            None
        };
        let executor = Executor::new(enqueue, Arc::new(|| ()));
        let new_host = move || {
            let init =
                Simulated { machine: machine.clone(), executor: executor.clone(), last: Default::default() };
            let Means(means) = Means::packaged(vet_packaged(DEVICE, None, 1));
            Host::new(config.machine(), Box::new(init), executor.clone(), means)
        };
        let (state_dir, identity) = (&self.config.state_dir, &self.repo.device);
        let starts = Starts::begin(state_dir);
        let pulled = Pulled::from_stored(state_dir, starts.load(state_dir, identity));
        let cycle = Cycle::new(&self.config, identity, &pulled, Duty::Run, starts, Box::new(new_host));
        Agent { cycle, pulled, contact: None, last: None, restless_turns: 0, began: uptime() }
    }
}
