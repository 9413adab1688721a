//! What every kind of resource has to do, whichever it is.

use crate::{Device, Lab};

/// One state of the role, the verbs that lead to it, and what `look` prints afterwards.
pub struct Stage<'a> {
    pub role: &'a str,
    pub verbs: &'a [&'a str],
    pub seen: &'a str,
}

/// A script that changes the device behind the agent's back, and the verbs that undo it.
pub type Damage<'a> = (&'a str, &'a [&'a str]);

pub struct Conformance<'a> {
    /// A script that prints what the real system has, without asking the agent.
    pub look: &'a str,
    pub from_absent: Stage<'a>,
    pub from_wrong: Stage<'a>,
    /// The rest happens under the role of `from_wrong`.
    pub half_done: &'a [Damage<'a>],
    pub drift: &'a [Damage<'a>],
    /// Its role is what stays declared.
    pub pruned: Stage<'a>,
}

/// Where a `plan` must write nothing.
const WATCHED: &str = "/etc /opt /home /srv /var/lib/dpkg /var/lib/apt /lab/pi/state";

impl Conformance<'_> {
    /// Runs in a test host, on its device `pi`.
    #[track_caller]
    pub fn check(&self, lab: &Lab) {
        let device = Device::new(lab, "pi");
        let step = |verbs: &[&str], seen: &str| {
            let state = || lab.fingerprint(WATCHED) + "\n" + &lab.try_sh(self.look).out;
            let before = state();
            device.ask("plan");
            let after = state();
            let changed = || Vec::from_iter(after.lines().filter(|line| !before.contains(line)));
            assert!(after == before, "plan has changed the device, before {verbs:?}: {:#?}", changed());
            let report = device.converge_by_any_order(verbs);
            assert_eq!(lab.sh(self.look), seen, "after {verbs:?}");
            report
        };
        let stage = |stage: &Stage| {
            lab.role(&format!("dir.\"/srv\" = {{}}\n{}", stage.role));
            lab.push();
            step(stage.verbs, stage.seen);
        };
        stage(&self.from_absent);
        stage(&self.from_wrong);
        for (script, verbs) in self.half_done.iter().chain(self.drift) {
            lab.sh(script);
            let report = step(verbs, self.from_wrong.seen);
            assert_eq!(report.drift().is_empty(), verbs.is_empty(), "{script}: {report:#?}");
        }
        stage(&self.pruned);
    }
}
