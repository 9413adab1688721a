//! One run of the search.

use std::{
    thread::sleep,
    time::{Duration, Instant},
};

use serde_json::Value;
use trimtab_tests::{Device, Dice, Lab};

use crate::{harms, site};

const PATIENCE: Duration = Duration::from_secs(600);
/// What the agent's journal can show that a run has gone through.
const MILESTONES: [&str; 3] = ["is rolled back", "which the device keeps", "the device tries"];

enum Step {
    Push(String),
    Wait(Duration),
    Script(String),
    PowerCut,
}

struct Run {
    lab: Lab,
    story: Vec<String>,
}

impl Run {
    /// The device may reboot at any moment, so the script must be safe to repeat.
    fn sh(&mut self, script: &str) -> String {
        let began = Instant::now();
        loop {
            self.keep_up();
            let ran = self.lab.try_sh(script);
            if ran.code == 0 {
                return ran.out;
            }
            assert!(began.elapsed() < PATIENCE, "{script}: {ran:?}");
            sleep(Duration::from_millis(200));
        }
    }

    fn keep_up(&mut self) {
        while !self.lab.is_up() {
            self.lab.try_reboot();
        }
    }

    fn take(&mut self, step: &Step) {
        match step {
            Step::Push(commit) => {
                drop(self.sh(&format!("echo {commit} >tip; mv tip origin.git/refs/heads/main")))
            }
            Step::Script(script) => drop(self.sh(script)),
            Step::PowerCut => self.lab.try_reboot(),
            Step::Wait(time) => {
                let end = Instant::now() + *time;
                while Instant::now() < end {
                    self.keep_up();
                    sleep(Duration::from_millis(100));
                }
            }
        }
    }

    fn journal(&mut self) -> String {
        self.sh("journalctl -q -o short-monotonic --no-hostname -u trimtab-agent")
    }

    fn converge(&mut self, commit: &str) {
        self.take(&Step::Push(commit.into()));
        // What a service has written is its data, and is for the operator to remove.
        let look = format!(
            "grep -qs {commit} /srv/state/applied/in-force.json && rm -f /srv/log
            trimtab-agent status --json --config pi/agent.toml || :"
        );
        let began = Instant::now();
        loop {
            let status: Value = serde_json::from_str(&self.sh(&look)).unwrap_or_default();
            let is_well = ["commit", "source", "sync", "health"].map(|axis| &status[axis])
                == [commit, "current", "synced", "healthy"];
            if is_well && self.lab.read("../srv/state/last-good/in-force.json").contains(commit) {
                return;
            }
            if began.elapsed() > PATIENCE {
                let journal = self.journal();
                panic!("{}\n{journal}\nthe device is stranded: {status}", self.story.join("\n"));
            }
            sleep(Duration::from_secs(1));
        }
    }
}

/// Commits with that password, and makes the commit known to the host under another name than the branch's.
fn commit(lab: &Lab, role: &str, password: u64) -> String {
    lab.role(role);
    lab.sh(&format!(
        "cd fleet; grep -qsx {password} ../password || echo word-{password} | trimtab secret set wifi >&2; echo {password} >../password
        git add -A; git commit -qS --allow-empty -m Change; git push -q origin HEAD:refs/heads/c$(git rev-parse HEAD); git rev-parse HEAD"
    ))
}

fn fault(dice: &mut Dice, password: u64, since: &[String]) -> (&'static str, Step) {
    let script = |text: &str| Step::Script(text.into());
    match dice.below(8) {
        0..=2 => ("a power cut", Step::PowerCut),
        3 | 4 => ("a kill", script("systemctl kill -s KILL trimtab-agent || :")),
        5 => ("an outage", script("touch outage")),
        // A password that the device has never had would strand it, whatever the agent does.
        _ => {
            let has_it = format!("grep -qsE '{}' /srv/state/applied/in-force.json", since.join("|"));
            (
                "the access point takes only the newest password",
                script(&format!("! {has_it} || echo word-{password} >accepted")),
            )
        }
    }
}

/// Returns how long the good commit took, and the [`MILESTONES`] on the way.
pub fn run(seed: u64) -> (Duration, Vec<&'static str>) {
    let (mut dice, lab) = (Dice::new(seed), site::set_up());
    let (mut story, mut steps, mut password) = (vec![format!("seed {seed}")], Vec::new(), 0);
    lab.write("fleet/kinds/hangs/kind.toml", harms::KIND);
    lab.push();
    let good = format!("{}\n{}", harms::GOOD, harms::UPLINK);
    let first = commit(&lab, &good, 0);
    // The commits that have the newest password.
    let mut since = vec![first.clone()];
    for _ in 0..1 + dice.below(2) {
        for _ in 0..dice.pick(&[1, 1, 1, 3]) {
            if dice.below(4) == 0 {
                (password, since) = (password + 1, Vec::new());
                let accept = Step::Script(format!("sed -i 's/$/ word-{password}/' accepted"));
                steps.extend((dice.below(2) == 0).then_some(accept));
            }
            let role = harms::role(&mut dice);
            let id = commit(&lab, &role, password);
            story.push(format!("{id} has word-{password}:\n{role}"));
            since.push(id.clone());
            steps.extend([Step::Push(id), Step::Wait(Duration::from_millis(dice.below(1500)))]);
        }
        for _ in 0..dice.below(3) {
            let longest = dice.pick(&[2_000, 12_000]);
            let (name, fault) = fault(&mut dice, password, &since);
            story.push(name.into());
            steps.extend([Step::Wait(Duration::from_millis(dice.below(longest))), fault]);
        }
        steps.extend([
            Step::Wait(Duration::from_millis(dice.below(10_000))),
            Step::Script("rm -f outage".into()),
        ]);
    }
    let fixes: Vec<_> =
        (0..=password).map(|word| commit(&lab, &format!("{good}\ndir.\"/mended\" = {{}}"), word)).collect();

    let originals = lab.sh(site::ORIGINALS);
    lab.serve(&first);
    Device::new(&lab, "pi").run_as_unit("RestartSec=1\n[Unit]\nAfter=card.service");
    let mut run = Run { lab, story };
    run.converge(&first);
    steps.iter().for_each(|step| run.take(step));

    let (began, accepted) = (Instant::now(), run.sh("grep -o '[0-9]*$' accepted"));
    run.converge(&fixes[accepted.parse::<usize>().unwrap()]);
    let journal = run.journal();
    assert_eq!(
        run.sh(site::ORIGINALS),
        originals,
        "{}\n{journal}\nan original is lost",
        run.story.join("\n")
    );
    (began.elapsed(), MILESTONES.into_iter().filter(|text| journal.contains(text)).collect())
}
