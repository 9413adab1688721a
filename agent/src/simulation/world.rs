//! A simulated device with the real agent on it, from the cycle down: its files are real, and its init system, clock and faults are not.

use std::{
    cell::RefCell,
    fs,
    os::unix::fs::PermissionsExt,
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    path::PathBuf,
    rc::Rc,
    sync::Arc,
    task::{Context, Waker},
    time::Duration,
};

use trimtab_fleet::{
    Digest,
    secrets::Identity,
    status::{Source, Status},
};

use super::{
    commits::{Commit, DEVICE, FIREWALL, ORIGINAL, TAKEN, WORKER},
    init::{CONFIG, Shared, Simulated, WEB},
    roll,
};
use crate::{
    config::Config,
    cycle::{Cycle, Duty},
    deployment::Contact,
    host::{
        Host,
        simulated::{self, Killed},
        task::{Executor, Work},
        uptime,
    },
    pull::Pulled,
};

pub const INTERVAL: Duration = Duration::from_secs(30);

pub struct World {
    _folder: tempfile::TempDir,
    config: Config,
    identity: Identity,
    /// The `[agent]` table of every commit.
    settings: String,
    pub machine: Shared,
    pub commits: Vec<Commit>,
    pulled: Pulled,
    agent: Option<Cycle>,
    /// The agent's background work that has not run yet.
    queue: Rc<RefCell<Vec<Work>>>,
    /// Time since the simulation began, which a reboot does not reset.
    pub now: Duration,
    pub next_pass: Duration,
}

impl World {
    pub fn new(settings: String) -> Self {
        // In memory where that can be had, since the agent syncs every write.
        let folder = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
        let text = format!(
            "repo = \"/\"\nfleet = \"{}\"\ndevice = \"{DEVICE}\"\nroot = \"root\"\nstate_dir = \"state\"\nclock = \"unknown\"",
            Digest::of(b"")
        );
        let config = Config::read("agent.toml", text.as_bytes(), &folder.path().join("agent.toml")).unwrap();
        for (path, text) in [(TAKEN, ORIGINAL), ("lib/systemd/system/web.service", "")] {
            fs::create_dir_all(config.root.join(path).parent().unwrap())
                .and_then(|()| fs::write(config.root.join(path), text))
                .unwrap();
        }
        let (identity, machine) = (Identity::generate(), Shared::default());
        machine.get().root.clone_from(&config.root);
        let mut pulled = Pulled::load(&config.state_dir, &identity);
        (pulled.outcome.source, pulled.outcome.reason) = (Source::Current, None);
        let (commits, agent, queue, now, next_pass) = Default::default();
        Self {
            _folder: folder,
            config,
            identity,
            settings,
            machine,
            commits,
            pulled,
            agent,
            queue,
            now,
            next_pass,
        }
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.config.root.join(path)
    }

    pub fn push(&mut self, config: &str, worker: Option<u64>, taken: Option<u64>) {
        let commit =
            Commit { id: format!("{:040}", self.commits.len()), config: config.into(), worker, taken };
        (self.pulled.in_force, self.next_pass) = (Some(commit.render(&self.settings)), self.now);
        self.commits.push(commit);
    }

    /// What a person or another program might do. No hint tells the agent.
    pub fn drift(&self) {
        let (file, mut machine) = (self.path(CONFIG), self.machine.get());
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

    /// The agent's process ends, and its background work with it.
    pub fn kill(&mut self) {
        (self.agent, self.next_pass) = (None, self.now + Duration::from_secs(1));
        self.queue.take();
    }

    pub fn reboot(&mut self) {
        self.kill();
        simulated::with(|simulated| {
            (simulated.boots, simulated.uptime) = (simulated.boots + 1, Duration::ZERO)
        });
        self.machine.get().boot();
    }

    pub fn has_background_work(&self) -> bool {
        !self.queue.borrow().is_empty()
    }

    /// Lets the time pass, and with `run_work` the background work end.
    pub fn advance(&mut self, by: Duration, run_work: bool) {
        self.now += by;
        simulated::with(|simulated| simulated.uptime += by);
        if run_work && !self.machine.get().is_hung {
            for mut work in self.queue.take() {
                assert!(work.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_ready());
                self.next_pass = self.now;
            }
        }
    }

    /// One turn of the agent, which starts first if it is not running. `None` if it is killed in the middle.
    pub fn turn(&mut self) -> Option<Status> {
        let mut agent = self.agent.take().unwrap_or_else(|| self.start());
        let is_cut_off = self
            .machine
            .get()
            .service(WEB)
            .running_on
            .as_ref()
            .is_some_and(|config| config.contains(FIREWALL));
        let contact = Contact { began: uptime(), answered: !is_cut_off };
        match catch_unwind(AssertUnwindSafe(|| agent.turn(&self.pulled, Some(contact), Vec::new()))) {
            Ok(mut turn) => {
                let status = agent.report(&self.pulled, &mut turn).status;
                let wait =
                    turn.findings.wake.map_or(INTERVAL, |wake| wake.saturating_sub(uptime()).min(INTERVAL));
                (self.agent, self.next_pass) = (Some(agent), self.now + wait);
                Some(status)
            }
            Err(cause) if cause.is::<Killed>() => {
                self.kill();
                None
            }
            Err(cause) => resume_unwind(cause),
        }
    }

    fn start(&self) -> Cycle {
        let (queue, config, machine) = (self.queue.clone(), self.config.clone(), self.machine.clone());
        let enqueue = move |work| {
            queue.borrow_mut().push(work);
            None
        };
        let executor = Executor::new(enqueue, Arc::new(|| ()));
        let new_host = move || {
            let init =
                Simulated { machine: machine.clone(), executor: executor.clone(), last: Default::default() };
            Host::new(config.machine(), Box::new(init), executor.clone(), Vec::new())
        };
        Cycle::new(&self.config, &self.identity, &self.pulled, Duty::Run, Box::new(new_host))
    }
}
