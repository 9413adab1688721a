//! One run of the search, on any kind of site.

use std::{
    thread::sleep,
    time::{Duration, Instant},
};

use serde_json::Value;
use trimtab_tests::Lab;

const PATIENCE: Duration = Duration::from_secs(600);
/// What the agent's log can show that a run has gone through.
const MILESTONES: [&str; 3] = ["rolled back", "which the device keeps", "the device tries"];

/// How a run deals with one kind of device.
pub struct Site {
    /// Cuts its power, and starts it.
    pub boot: fn(&mut Lab),
    pub state_dir: &'static str,
    /// A script that prints the agent's log.
    pub log: &'static str,
    /// A script that prints what the device has before any commit, and must have again once no commit declares it.
    pub originals: &'static str,
}

pub enum Step {
    Push(String),
    Wait(Duration),
    Script(String),
    PowerCut,
}

pub struct Run {
    pub site: Site,
    pub lab: Lab,
    pub story: Vec<String>,
}

/// How long the good commit took, and the [`MILESTONES`] on the way.
pub type Outcome = (Duration, Vec<&'static str>);

/// Commits the work tree, and makes the commit known to the host under another name than the branch's.
pub fn commit_aside(lab: &Lab) -> String {
    lab.sh("cd fleet; git add -A; git commit -qS --allow-empty -m Change
        git push -q origin HEAD:refs/heads/c$(git rev-parse HEAD); git rev-parse HEAD")
}

impl Run {
    /// The device may reboot at any moment, so the script must be safe to repeat.
    pub fn sh(&mut self, script: &str) -> String {
        let began = Instant::now();
        loop {
            self.keep_up();
            let ran = self.lab.try_sh(script);
            if ran.code == 0 {
                return ran.out;
            }
            assert!(began.elapsed() < PATIENCE, "{}\n{script}: {ran:?}", self.story.join("\n"));
            sleep(Duration::from_millis(200));
        }
    }

    fn keep_up(&mut self) {
        while !self.lab.is_up() {
            (self.site.boot)(&mut self.lab);
        }
    }

    pub fn take(&mut self, step: &Step) {
        match step {
            Step::Push(commit) => {
                drop(self.sh(&format!("echo {commit} >tip; mv tip origin.git/refs/heads/main")))
            }
            Step::Script(script) => drop(self.sh(script)),
            Step::PowerCut => (self.site.boot)(&mut self.lab),
            Step::Wait(time) => {
                let end = Instant::now() + *time;
                while Instant::now() < end {
                    self.keep_up();
                    sleep(Duration::from_millis(100));
                }
            }
        }
    }

    pub fn fail(&mut self, why: &str) -> ! {
        let log = self.sh(self.site.log);
        panic!("{}\n{log}\n{why}", self.story.join("\n"));
    }

    pub fn converge(&mut self, commit: &str) {
        self.take(&Step::Push(commit.into()));
        let state = self.site.state_dir;
        // What a service has written is its data, and is for the operator to remove.
        let look = format!(
            "grep -qs {commit} {state}/applied/in-force.json && rm -f /srv/log
            ! grep -qs {commit} {state}/last-good/in-force.json || trimtab-agent status --json --config pi/agent.toml || :"
        );
        let began = Instant::now();
        loop {
            let status: Value = serde_json::from_str(&self.sh(&look)).unwrap_or_default();
            if ["commit", "source", "sync", "health"].map(|axis| &status[axis])
                == [commit, "current", "synced", "healthy"]
            {
                return;
            }
            if began.elapsed() > PATIENCE {
                let status = self.sh("trimtab-agent status --config pi/agent.toml 2>&1 || :");
                self.fail(&format!("the device is stranded: {status}"));
            }
            sleep(Duration::from_secs(1));
        }
    }

    /// The faults have stopped, and `fix` is a good commit.
    pub fn end(&mut self, fix: &str, originals: &str) -> Outcome {
        let began = Instant::now();
        self.converge(fix);
        if self.sh(self.site.originals) != originals {
            self.fail("an original is lost");
        }
        let log = self.sh(self.site.log);
        (began.elapsed(), MILESTONES.into_iter().filter(|text| log.contains(text)).collect())
    }
}
