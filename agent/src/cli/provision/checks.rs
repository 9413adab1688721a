//! Whether the repo, trust, the clock, the server, the system and its OS slots work with some settings.

use std::{path::Path, time::Duration};

use anyhow::Result;
use serde::Serialize;
use tokio::runtime::Handle;
use trimtab_fleet::{duration::roughly, report::Introduction, spec::Spec, status::Source};

use super::system;
use crate::{
    config::Config,
    host::{
        clock::time_of_day,
        os::Updater,
        task::{Executor, blocking, runtime},
    },
    identity::Identity,
    pull::Puller,
    report::{Reporter, ServerStatus, inquire},
};

/// In seconds.
const CLOCK_SLACK: u64 = 120;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Verdict {
    Works,
    /// It needs something that is yet to come.
    Waits,
    Fails,
    Unchecked,
    /// It is not supported, and may work all the same.
    Warns,
}

#[derive(Serialize)]
struct Check {
    result: Verdict,
    detail: String,
}

#[derive(Serialize)]
pub struct Checks {
    repo: Check,
    trust: Check,
    clock: Check,
    server: Check,
    system: Check,
    os: Check,
    /// The newest that the repo or the server has.
    #[serde(skip)]
    pub policy: Option<u32>,
}

impl Verdict {
    fn because(self, detail: impl Into<String>) -> Check {
        Check { result: self, detail: detail.into() }
    }
}

impl Checks {
    /// A device makes its keys, and asks to join. An image leaves no trace anywhere.
    pub fn of(config: &Config, is_image: bool, scratch: &Path) -> Result<Self> {
        let (runtime, identity) = (runtime()?, Identity::load_or_create(&config.state_dir)?);
        let asked = config.server.as_ref().map(|server| (server, runtime.block_on(inquire(config, server))));
        let introduction = asked.as_ref().and_then(|(_, answer)| answer.as_ref().ok());
        let mut reporter = Reporter::new(config, &identity).filter(|_| !is_image && introduction.is_some());
        reporter.iter_mut().for_each(|reporter| runtime.block_on(reporter.greet()));
        let server_status = reporter.as_ref().map_or_else(ServerStatus::absent, Reporter::server_status);
        let server = match (&asked, &*server_status.borrow()) {
            (None, _) => Verdict::Unchecked.because("there is none, so the device reports to nobody"),
            (Some((url, Err(error))), _) => Verdict::Fails.because(format!("{url}: {error}")),
            (Some((url, _)), ServerStatus::Silent(error) | ServerStatus::Busy(error)) => {
                let verdict = if reporter.as_ref().is_some_and(Reporter::is_refused) {
                    Verdict::Waits
                } else {
                    Verdict::Fails
                };
                verdict.because(error.trim_start_matches(&format!("cannot report to {url}: ")))
            }
            (Some((url, _)), ServerStatus::Answered { .. }) => {
                Verdict::Works.because(format!("{url} knows this device"))
            }
            (Some((url, _)), _) if config.join_token_file.is_some() => {
                Verdict::Works.because(format!("{url} is this fleet's, and takes the join token"))
            }
            (Some((url, _)), _) => Verdict::Waits.because(format!(
                "{url} is this fleet's, but without --join-token no device can ask to join"
            )),
        };

        let has_ticket = server_status.borrow().guidance().is_some_and(|guidance| guidance.mirror.is_some());
        let mut declared = None;
        let (repo, trust, policy) = if config.pulls_from_mirror() && !has_ticket {
            let repo = match introduction.map(|introduction| introduction.mirror) {
                Some(true) => {
                    Verdict::Waits.because("the server's mirror opens to a device once it is accepted")
                }
                Some(false) => {
                    Verdict::Fails.because("the server has no mirror: start it with --mirror, or give --repo")
                }
                None => Verdict::Unchecked.because("it is the server's mirror"),
            };
            (repo, Verdict::Unchecked.because("the device verifies the first commit that it gets"), None)
        } else {
            let mut puller = Puller::new(config, &identity.age, &runtime, server_status, Some(scratch));
            let checks = pull(&mut puller, is_image);
            let mut resources = puller.pulled().in_force.iter().flat_map(|state| &state.desired.resources);
            declared = resources.find_map(|own| {
                if let Spec::Os(os) = &own.spec { Some(Updater(os.updater.clone())) } else { None }
            });
            checks
        };
        let policy = policy.or(introduction.map(|introduction| introduction.policy));
        let clock = if is_image {
            Verdict::Unchecked.because("each device has its own")
        } else {
            clock(config, introduction)
        };
        let system = match (!is_image).then(|| runtime.block_on(system::survey())) {
            None => Verdict::Unchecked.because("an image's programs may not run here"),
            Some(Ok(found)) => Verdict::Works.because(found),
            Some(Err(old)) => Verdict::Warns.because(old),
        };
        let os = if is_image {
            Verdict::Unchecked.because("an image has no booted slot")
        } else {
            os(config, declared, &runtime)
        };
        Ok(Self { repo, trust, clock, server, system, os, policy })
    }

    fn all(&self) -> [(&'static str, &Check); 6] {
        [
            ("repo", &self.repo),
            ("trust", &self.trust),
            ("clock", &self.clock),
            ("server", &self.server),
            ("system", &self.system),
            ("os", &self.os),
        ]
    }

    pub fn can_pull(&self) -> bool {
        self.repo.result == Verdict::Works
    }

    pub fn have_failed(&self) -> bool {
        self.all().iter().any(|(_, check)| check.result == Verdict::Fails)
    }

    /// The one thing for a person to do now. An image has no `device`.
    pub fn next_step(&self, device: Option<&Config>) -> String {
        let failed = self.all().into_iter().find(|(_, check)| check.result == Verdict::Fails);
        let is_unknown =
            self.server.result == Verdict::Waits || self.repo.detail.contains("not in the inventory");
        match (failed, device) {
            (Some((name, _)), _) => format!("fix what the check `{name}` says, and run `provision` again"),
            (None, None) => "write the image to a card and boot it, and then run `trimtab device pending` on your computer".into(),
            (None, Some(Config { device, join_token_file: Some(_), .. })) if is_unknown => {
                format!("in the fleet repo on your computer, run `trimtab device accept {device}`, and push")
            }
            (None, Some(Config { device, .. })) if is_unknown => {
                format!("put what `trimtab-agent identity` prints into devices/{device}.toml of the fleet repo, and push")
            }
            (None, _) if self.repo.result == Verdict::Waits => "run `trimtab check` in the fleet repo, fix what it finds, and push".into(),
            (None, _) => "see with `trimtab-agent status` how the device is doing".into(),
        }
    }

    pub fn lines(&self) -> [String; 6] {
        self.all().map(|(name, Check { result, detail })| {
            format!(
                "{name:7} {}: {detail}",
                ["works", "waits", "FAILS", "unchecked", "warns"][*result as usize]
            )
        })
    }
}

fn pull(puller: &mut Puller, is_image: bool) -> (Check, Check, Option<u32>) {
    let outcome = puller.poll().outcome.clone();
    let (reason, answers) = (outcome.reason.unwrap_or_default(), Verdict::Works.because("it answers"));
    let signed = "the tip is signed by one of this fleet's signers";
    match outcome.source {
        Source::Unreachable => {
            (Verdict::Fails.because(reason), Verdict::Unchecked.because("there is no commit to verify"), None)
        }
        Source::Refused => (answers, Verdict::Fails.because(reason), None),
        Source::Invalid if !is_image => (
            Verdict::Waits.because(format!("it answers, but {reason}")),
            Verdict::Works.because(signed),
            puller.policy(),
        ),
        Source::Invalid | Source::Current => (answers, Verdict::Works.because(signed), puller.policy()),
    }
}

/// `declared` is the updater of the device's `[os]`, if it has one.
fn os(config: &Config, declared: Option<Updater>, runtime: &Handle) -> Check {
    let is_declared = declared.is_some();
    let updater = declared.unwrap_or_default();
    if let Some(lack) = updater.lack() {
        return match is_declared {
            true => Verdict::Warns.because(lack),
            false => Verdict::Unchecked.because("it has no RAUC, which only an update of the whole OS needs"),
        };
    }
    let lack = config.host(Executor::without_loop(runtime.clone())).lack_in_other_slot(false);
    match (runtime.block_on(blocking(move || updater.table())), lack) {
        (Err(error), _) => Verdict::Warns.because(error),
        (_, Some(lack)) => if is_declared { Verdict::Fails } else { Verdict::Warns }.because(lack),
        (Ok(table), None) => Verdict::Works.because(format!(
            "it has booted slot {}, and the agent's keys and settings outlast an image",
            table.booted
        )),
    }
}

fn clock(config: &Config, server: Option<&Introduction>) -> Check {
    const MATTERS: &str = "signatures need no clock, but maintenance windows do";
    let off = server
        .map(|server| jiff::Timestamp::now().as_second().abs_diff(server.time))
        .filter(|off| *off > CLOCK_SLACK);
    match (off, time_of_day(config.clock)) {
        (Some(off), _) => Verdict::Waits
            .because(format!("it is {} from the server's; {MATTERS}", roughly(Duration::from_secs(off)))),
        (None, None) => Verdict::Waits.because(format!("it is not synchronised; {MATTERS}")),
        (None, Some(_)) => Verdict::Works.because("the time is known"),
    }
}
