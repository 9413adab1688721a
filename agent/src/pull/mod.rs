//! From the repo's tip to a state in force.

mod enclosures;
mod sources;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;
use trimtab_fleet::{
    Fleet, secrets::Identity, settings::AgentSettings, status::Source, text::short_commit, update::Update,
};
use trimtab_git::{Follower, PullError, Snapshot, record};

use self::sources::Sources;
use crate::{
    config::Config,
    host::{Machine, trial::within_bounds, uptime},
    store::in_force::InForce,
};

const OUTCOME_FILE: &str = "last-pull.json";
/// The first retry after a failure to reach the repo. At boot, the network is often seconds away.
const FIRST_RETRY: Duration = Duration::from_secs(5);

/// Where the device stands with the repo.
#[derive(Clone, Debug)]
pub struct Pulled {
    pub in_force: Option<Arc<InForce>>,
    pub outcome: Outcome,
    /// From the newest verified commit, even if the rest of that is invalid.
    pub update: Option<Update>,
    /// What was found damaged at the start.
    pub damage: Vec<String>,
}

/// The last poll.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Contact {
    /// As an uptime.
    pub began: Duration,
    pub answered: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outcome {
    pub source: Source,
    pub reason: Option<String>,
    pub warnings: Vec<String>,
}

impl Pulled {
    /// As the last agent left it.
    pub fn load(state_dir: &Path, identity: &Identity) -> Self {
        let mut damage = Vec::new();
        let in_force = InForce::load(state_dir, identity).unwrap_or_else(|error| {
            damage.push(format!(
                "the newest stored commit cannot be used until it is pulled again ({error}): check the card"
            ));
            None
        });
        let never = Outcome {
            source: Source::Unreachable,
            reason: Some("the device has not pulled yet".into()),
            warnings: Vec::new(),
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
    /// The last commit that was rendered, and why it could not be used, if so.
    rendered: Option<(String, Option<PullError>)>,
    failures: u32,
    logged: bool,
}

impl Puller {
    /// With `scratch`, it is a dry run that writes only there.
    pub fn new(config: &Config, identity: &Identity, runtime: &Handle, scratch: Option<&Path>) -> Self {
        let mut pulled = Pulled::load(&config.state_dir, identity);
        let twins = ["floor.json", "identity.json", "sources.json"].iter().filter(|_| scratch.is_none());
        pulled.damage.extend(twins.filter_map(|name| record::mend_twice(&config.state_dir.join(name))));
        let follower = Follower::open(&config.state_dir, config.anchor.clone());
        let in_force = pulled.in_force.as_ref().filter(|state| state.desired.device == config.device);
        Self {
            rendered: in_force.map(|state| (state.commit.clone(), None)),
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
            logged: false,
        }
    }

    pub fn pulled(&self) -> &Pulled {
        &self.pulled
    }

    /// Tries again at the next poll even the sources that turned the device away.
    pub fn forgive(&mut self) {
        self.sources.forgive();
        self.follower.forget_verdicts();
    }

    /// Polls, over new connections if `afresh`, and says whether the repo answered.
    pub fn contact(&mut self, afresh: bool) -> Contact {
        if afresh {
            self.sources.reconnect();
        }
        Contact { began: uptime(), answered: self.poll().outcome.source != Source::Unreachable }
    }

    /// Whether this agent can fetch, verify and render the tip from nothing, as well as the last one could.
    pub fn rehearse(config: &Config, identity: &Identity, runtime: &Handle) -> bool {
        let Ok(scratch) = tempfile::tempdir() else { return false };
        let mut puller = Self::new(config, identity, runtime, Some(scratch.path()));
        puller.rendered = None;
        let source = puller.poll().outcome.source;
        // A tip that is refused or invalid may be so for every agent, and the next may be its fix.
        source == Source::Current
            || (source != Source::Unreachable
                && std::env::var(crate::update::TRIAL).is_ok_and(|before| before == source.as_str()))
    }

    pub fn poll(&mut self) -> &Pulled {
        let known = self.rendered.as_ref().map(|(commit, _)| commit.as_str());
        let desired = self.pulled.in_force.as_ref().map(|state| &state.desired);
        let (result, warnings) = self.sources.pull(desired, |remote| self.follower.pull(remote, known));
        self.conclude(result, warnings, false)
    }

    pub fn import(&mut self, bundle: &Path) -> &Pulled {
        let result = self.follower.import(bundle, self.rendered.as_ref().map(|(commit, _)| commit.as_str()));
        self.conclude(result, Vec::new(), true);
        if let Some(state) = &self.pulled.in_force {
            self.pulled.outcome.warnings =
                enclosures::import(bundle, &state.desired, &Machine::new(&self.config));
        }
        &self.pulled
    }

    pub fn next_poll_in(&self) -> Duration {
        let poll = self.pulled.settings().poll.get();
        self.failures.checked_sub(1).map_or(poll, |retries| poll.min(FIRST_RETRY * 2u32.pow(retries.min(16))))
    }

    fn conclude(
        &mut self,
        result: Result<Option<Snapshot>, PullError>,
        warnings: Vec<String>,
        bundled: bool,
    ) -> &Pulled {
        let error = result
            .and_then(|snapshot| snapshot.map_or(Ok(()), |snapshot| self.adopt(&snapshot, bundled)))
            .err();
        let error = error.or_else(|| self.rendered.as_ref().and_then(|(_, error)| error.clone()));
        self.failures = if matches!(error, Some(PullError::Unreachable(_))) {
            self.failures.saturating_add(1)
        } else {
            0
        };
        let scrub = |text: String| {
            self.pulled.in_force.iter().fold(text, |text, state| state.desired.keyring.scrub(&text))
        };
        let outcome = Outcome {
            source: error.as_ref().map_or(Source::Current, PullError::source_status),
            reason: error.map(|error| scrub(error.to_string())),
            warnings: warnings.into_iter().map(scrub).collect(),
        };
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

    fn adopt(&mut self, snapshot: &Snapshot, bundled: bool) -> Result<(), PullError> {
        let (commit, device) = (snapshot.commit(), &self.config.device);
        let render = || {
            let fleet = Fleet::read(snapshot.tree().clone())?;
            fleet.render_on_device(device, &self.identity).map(|desired| (fleet.excerpt(&desired), desired))
        };
        let rendered =
            within_bounds(|| drop(render())).and_then(|()| render().map_err(|problems| problems.summary()));
        let (excerpt, desired) = match rendered {
            Ok(rendered) => rendered,
            Err(problem) => {
                let error =
                    PullError::Invalid(format!("commit {} is invalid: {problem}", short_commit(commit)));
                self.pulled.update = Update::wanted(snapshot.tree(), device).or(self.pulled.update.take());
                self.rendered = Some((commit.into(), Some(error.clone())));
                return Err(error);
            }
        };
        self.pulled.update.clone_from(&desired.settings.update);
        let state = InForce { commit: commit.into(), desired, excerpt: Arc::new(excerpt), bundled };
        if let Some(folder) = &self.state_dir {
            state.save(folder, None).map_err(|error| PullError::disk(folder, error))?;
            tracing::info!("commit {} is verified: {}", short_commit(commit), snapshot.subject());
        }
        self.rendered = Some((commit.into(), None));
        self.pulled.in_force = Some(Arc::new(state));
        Ok(())
    }
}
