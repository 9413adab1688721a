//! From the repo's tip to a state in force.

mod admission;
mod candidate;
mod enclosures;
mod sources;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use serde::{Deserialize, Serialize};
use tokio::{runtime::Handle, sync::watch};
use trimtab_fleet::{
    secrets::Identity, settings::AgentSettings, status::Source, text::short_commit, update::Update,
};
use trimtab_git::{Follower, PullError, Snapshot};
use trimtab_sys::{bounds, record};

use self::{candidate::Candidate, sources::Sources};
use crate::{
    config::Config,
    deployment::{self, Contact},
    host::uptime,
    report::ServerStatus,
    state::{card, content, in_force::InForce},
};

const OUTCOME_FILE: &str = "last-pull.json";
/// The first retry after a failure to reach the repo. At boot, the network is often seconds away.
const FIRST_RETRY: Duration = Duration::from_secs(5);

/// Where the device stands with the repo.
#[derive(Clone, Debug)]
pub struct Pulled {
    pub in_force: Option<Arc<InForce>>,
    pub outcome: Outcome,
    /// From the newest commit that the device may take, even if the rest of that is invalid.
    pub update: Option<Update>,
    /// What was found damaged at the start.
    pub damage: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outcome {
    pub source: Source,
    pub reason: Option<String>,
    pub warnings: Vec<String>,
    /// Why the tip, which is verified and valid, is not taken.
    #[serde(default)]
    pub waits: Option<String>,
}

impl Pulled {
    /// As the last agent left it.
    pub fn load(state_dir: &Path, identity: &Identity) -> Self {
        Self::from_stored(state_dir, InForce::load(state_dir, identity).map_err(|error| error.to_string()))
    }

    /// As [`Pulled::load`], with the newest state loaded by the caller.
    pub fn from_stored(state_dir: &Path, stored: Result<Option<InForce>, String>) -> Self {
        let mut damage = Vec::new();
        let in_force = stored.unwrap_or_else(|error| {
            damage.push(format!(
                "the newest stored commit cannot be used until it is pulled again ({error}): check the card"
            ));
            None
        });
        let never = Outcome {
            source: Source::Unreachable,
            reason: Some("the device has not pulled yet".into()),
            warnings: Vec::new(),
            waits: None,
        };
        Self {
            update: in_force.as_ref().and_then(|state| state.desired.settings.update.clone()),
            damage,
            in_force: in_force.map(Arc::new),
            outcome: record::read(&state_dir.join(OUTCOME_FILE)).ok().flatten().unwrap_or(never),
        }
    }

    pub fn settings(&self) -> AgentSettings {
        self.in_force.as_ref().map(|state| state.desired.settings.clone()).unwrap_or_default()
    }
}

pub struct Puller {
    config: Config,
    identity: Identity,
    follower: Follower,
    sources: Sources,
    /// Where to store what is pulled. `None` in a dry run.
    state_dir: Option<PathBuf>,
    pulled: Pulled,
    /// The last tip that was dealt with.
    known: Option<String>,
    /// `None` while that is the commit in force from before this process.
    tip: Option<Candidate>,
    /// The last commit behind this tip that was asked for and cannot be used.
    declined: Option<(String, PullError)>,
    server_status: watch::Receiver<ServerStatus>,
    /// What the server had said at the last poll.
    heeded: ServerStatus,
    failures: u32,
    /// How many renderings in a row were cut short, and the uptime at which to try again.
    interruptions: u32,
    render_again: Option<Duration>,
    /// In the last poll a source answered, whatever became of its tip.
    was_answered: bool,
    logged: bool,
}

impl Puller {
    /// With `scratch`, it is a dry run that writes only there.
    pub fn new(
        config: &Config,
        identity: &Identity,
        runtime: &Handle,
        server_status: watch::Receiver<ServerStatus>,
        scratch: Option<&Path>,
    ) -> Self {
        let pulled = Pulled::load(&config.state_dir, identity);
        Self::resume(config, identity, runtime, server_status, scratch, pulled)
    }

    /// As [`Puller::new`], from a `pulled` that the caller has loaded.
    pub fn resume(
        config: &Config,
        identity: &Identity,
        runtime: &Handle,
        server_status: watch::Receiver<ServerStatus>,
        scratch: Option<&Path>,
        mut pulled: Pulled,
    ) -> Self {
        if scratch.is_none() {
            card::use_reserve(&config.state_dir);
        }
        let twins = ["floor.json", "identity.json", "sources.json"].iter().filter(|_| scratch.is_none());
        pulled.damage.extend(twins.filter_map(|name| record::mend_twice(&config.state_dir.join(name))));
        let follower =
            Follower::open(&config.state_dir, config.anchor.clone()).streaming().for_device(&config.device);
        let in_force = pulled.in_force.as_ref().filter(|state| state.desired.device == config.device);
        Self {
            known: in_force.map(|state| state.commit.clone()),
            tip: None,
            declined: None,
            server_status,
            heeded: ServerStatus::Awaited,
            config: config.clone(),
            identity: identity.clone(),
            follower: match scratch {
                Some(scratch) => follower.dry_run(scratch),
                None => follower,
            },
            sources: Sources::open(config, runtime, scratch.unwrap_or(&config.state_dir)),
            state_dir: scratch.is_none().then(|| config.state_dir.clone()),
            pulled,
            failures: 0,
            interruptions: 0,
            render_again: None,
            was_answered: false,
            logged: false,
        }
    }

    pub fn pulled(&self) -> &Pulled {
        &self.pulled
    }

    pub fn policy(&self) -> Option<u32> {
        self.follower.floor().map(|floor| floor.policy)
    }

    /// Tries again at the next poll even the sources that turned the device away.
    pub fn forgive(&mut self) {
        self.sources.forgive();
        self.follower.forget_verdicts();
        self.declined = None;
        self.render_again = self.render_again.map(|_| Duration::ZERO);
    }

    /// Polls, over new connections if `afresh`, and says whether the repo answered.
    pub fn contact(&mut self, afresh: bool) -> Contact {
        if afresh {
            self.sources.reconnect();
        }
        let began = uptime();
        let answered = self.poll().outcome.source != Source::Unreachable
            || (self.was_answered && self.render_again.is_some());
        Contact { began, answered, is_unsure: !answered && self.sources.is_unsure(&self.heeded) }
    }

    /// Whether this agent can fetch, verify and render the tip from nothing, as well as the last one could, whose `source` was `before`.
    pub fn rehearse(
        config: &Config,
        identity: &Identity,
        runtime: &Handle,
        server_status: watch::Receiver<ServerStatus>,
        before: &str,
    ) -> bool {
        let Ok(scratch) = tempfile::tempdir() else { return false };
        let mut puller = Self::new(config, identity, runtime, server_status, Some(scratch.path()));
        puller.known = None;
        let source = puller.poll().outcome.source;
        // A tip that is refused or invalid may be so for every agent, and the next may be its fix.
        source == Source::Current || (source != Source::Unreachable && before == source.as_str())
    }

    pub fn poll(&mut self) -> &Pulled {
        let _span = tracing::debug_span!("pull").entered();
        self.heeded = self.server_status.borrow().clone();
        if self.render_again.take_if(|due| uptime() >= *due).is_some() {
            self.declined = None;
            self.known.take_if(|_| self.tip.as_ref().is_some_and(Candidate::is_undecided));
        }
        // A file that can no longer be read is had again by taking the commit anew.
        let tip = self.tip.as_ref().and_then(|tip| tip.state.as_ref().ok());
        if content::was_lost() || tip.is_some_and(|state| state.excerpt.read_failure().is_some()) {
            self.known = None;
        }
        let known = self.known.as_deref();
        let desired = self.pulled.in_force.as_ref().map(|state| &state.desired);
        let (result, warnings) =
            self.sources.pull(desired, &self.heeded, |remote| self.follower.pull(remote, known));
        self.was_answered = result.is_ok();
        self.conclude(result, warnings, false)
    }

    pub fn import(&mut self, bundle: &Path) -> &Pulled {
        let _span = tracing::debug_span!("pull", bundle = %bundle.display()).entered();
        let result = self.follower.import(bundle, self.known.as_deref());
        self.conclude(result, Vec::new(), true);
        if let Some(state) = &self.pulled.in_force {
            self.pulled.outcome.warnings = enclosures::import(bundle, &state.desired, &self.config.machine());
        }
        &self.pulled
    }

    pub fn awaits_server(&self) -> bool {
        *self.server_status.borrow() == ServerStatus::Awaited
    }

    /// Whether the server has said something since the last poll that could change its outcome.
    pub fn has_hint(&self) -> bool {
        let heard = self.server_status.borrow().clone();
        let Some(new) = heard.guidance() else { return false };
        let (old, outcome) = (self.heeded.guidance(), &self.pulled.outcome);
        let is_stuck =
            outcome.waits.is_some() || outcome.source != Source::Current || !outcome.warnings.is_empty();
        (new.tip != self.known && old.is_none_or(|old| old.tip != new.tip)) || (is_stuck && old != Some(new))
    }

    pub fn next_poll_in(&self) -> Duration {
        let settings = self.pulled.settings();
        let is_hinted = matches!(&*self.server_status.borrow(),
            ServerStatus::Answered { guidance, on_line: true } if guidance.following && guidance.tip == self.known);
        let may_stretch =
            is_hinted && settings.poll_may_stretch && self.pulled.outcome.source == Source::Current;
        let poll = if may_stretch { settings.stretched_poll() } else { settings.poll.get() };
        let render = self.render_again.map(|due| due.saturating_sub(uptime()));
        let waits = render.into_iter().chain(self.sources.wait_left());
        let poll = waits.map(|left| left.max(Duration::from_secs(1))).fold(poll, Duration::min);
        self.failures.checked_sub(1).map_or(poll, |retries| poll.min(FIRST_RETRY * 2u32.pow(retries.min(16))))
    }

    fn conclude(
        &mut self,
        result: Result<Option<Snapshot>, PullError>,
        warnings: Vec<String>,
        bundled: bool,
    ) -> &Pulled {
        let admitted = result.and_then(|snapshot| {
            snapshot.iter().for_each(|snapshot| self.consider(snapshot, bundled));
            self.admit(&self.heeded.clone())
        });
        let (waits, error) = admitted.map_or_else(|error| (None, Some(error)), |waits| (waits, None));
        self.failures = match error {
            Some(PullError::Unreachable(_)) if self.sources.is_advancing() => 1,
            Some(PullError::Unreachable(_)) => self.failures.saturating_add(1),
            _ => 0,
        };
        let scrub = |text: String| {
            self.pulled.in_force.iter().fold(text, |text, state| state.desired.keyring.scrub(&text))
        };
        let outcome = Outcome {
            source: error.as_ref().map_or(Source::Current, PullError::source_status),
            reason: error.map(|error| scrub(error.to_string())),
            warnings: warnings.into_iter().map(scrub).collect(),
            waits: waits.map(scrub),
        };
        let commit = self.pulled.in_force.as_ref().map_or("none", |state| short_commit(&state.commit));
        let why = outcome
            .reason
            .as_ref()
            .or(outcome.waits.as_ref())
            .map_or("it is the one to follow", String::as_str);
        tracing::debug!("the source is {}, and the newest commit taken is {commit}: {why}", outcome.source);
        let changed = outcome != self.pulled.outcome;
        if changed || !std::mem::replace(&mut self.logged, true) {
            outcome.reason.iter().chain(&outcome.warnings).for_each(|text| tracing::warn!("{text}"));
        }
        if changed {
            // Only `status` reads it, when no agent is running.
            let _ = self.state_dir.as_ref().map(|folder| record::write(&folder.join(OUTCOME_FILE), &outcome));
            self.logged = true;
        }
        self.pulled.outcome = outcome;
        &self.pulled
    }

    fn render(&mut self, snapshot: &Snapshot, bundled: bool) -> Candidate {
        let candidate = Candidate::new(snapshot, &self.config.device, &self.identity, bundled);
        self.interruptions = if candidate.is_undecided() { self.interruptions.saturating_add(1) } else { 0 };
        self.render_again =
            candidate.is_undecided().then(|| uptime() + bounds::retry_after(self.interruptions));
        candidate
    }

    fn consider(&mut self, snapshot: &Snapshot, bundled: bool) {
        let mut tip = self.render(snapshot, bundled);
        let good =
            || InForce::load(&self.config.state_dir.join(deployment::GOOD), &self.identity).ok().flatten();
        tip.is_free |= !self.is_ungated(&tip) && tip.equals(good().as_ref());
        (self.known, self.declined) = (Some(tip.commit.clone()), None);
        self.tip = Some(tip);
    }
}
