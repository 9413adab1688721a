//! What a running agent does about `[agent.update]`: download the new one, and leave it for the launcher.

use std::{fs, io, time::Duration};

use trimtab_fleet::{
    Digest, data::Need, settings::Mode, spec::artifact::Artifact, status::Sync, update::Update,
    window::Disturbance,
};
use trimtab_sys::record;

use super::{Candidate, Folder, LAUNCHER, PROGRAM, Record, TRIAL, launcher::installed_digest};
use crate::{
    config::Config,
    cycle::Turn,
    deployment::RETRIES,
    engine::{
        Findings,
        backoff::{Backoff, Delay},
    },
    host::{
        Machine, archive,
        data::{self, Verdict},
        download::{Downloads, Fetch, Patched},
        explain,
        random::chance,
        task::{Executor, Failure, FailureClass, LOST, Progress, Task, blocking},
        uptime,
    },
    pull::Pulled,
    state::records::unrecorded,
};

const OWN_VERSION: &str = env!("CARGO_PKG_VERSION");
/// An agent that has run for this long is not in a loop of crashes.
const LASTING: Duration = Duration::from_secs(600);

pub struct Updater {
    folder: Folder,
    /// `None` until it could be read.
    record: Option<Record>,
    machine: Machine,
    executor: Executor,
    began: Duration,
    /// The agent that the rest is about.
    wanted: Option<Digest>,
    download: Option<Task<Result<(), Failure>>>,
    patched: Patched,
    /// What the download has found too much for the data budget, and at which uptime.
    deferred: Option<(Need, Duration)>,
    backoff: Backoff,
}

impl Updater {
    pub fn new(config: &Config, executor: Executor) -> Self {
        let (folder, machine) = (Folder::new(&config.state_dir), config.machine());
        Self {
            folder,
            record: None,
            machine,
            executor,
            began: uptime(),
            wanted: None,
            download: None,
            patched: Patched::default(),
            deferred: None,
            backoff: Backoff::default(),
        }
    }

    /// A record about another installed agent is void.
    fn record(&mut self) -> io::Result<&mut Record> {
        let is_launched = std::env::var_os(LAUNCHER).is_some();
        let is_valid = |record: &Record| {
            is_launched || record.installed.is_none() || record.installed == installed_digest()
        };
        let record = match self.record.take() {
            Some(record) => record,
            None => Some(self.folder.read()?).filter(is_valid).unwrap_or_default(),
        };
        Ok(self.record.insert(record))
    }

    /// Notes that this agent has not crashed.
    pub fn has_lasted(&mut self) {
        if let Some(record) =
            self.record().ok().filter(|record| record.starts.1 > 0 && std::env::var_os(TRIAL).is_none())
        {
            record.starts = Default::default();
            let record = record.clone();
            let _ = self.folder.write(&record);
        }
    }

    /// Returns whether the time has come to [`relaunch`](super::relaunch).
    pub fn tend(&mut self, pulled: &Pulled, turn: &mut Turn) -> bool {
        if uptime() > self.began + LASTING {
            self.has_lasted();
        }
        let Some(update) = &pulled.update else { return false };
        let mut notes = Findings::default();
        self.patched.take().into_iter().for_each(|result| notes.action("patch", &"agent", result));
        let is_ready = self.pursue(update, pulled, turn, &mut notes).unwrap_or_else(|(value, how)| {
            notes.sync.note(value, format!("agent {} {how}", update.version));
            false
        });
        notes.versions.entry("agent".into()).or_insert(OWN_VERSION.into());
        turn.findings.absorb(notes);
        is_ready
    }

    /// The error is why the device does not run that agent, as the rest of a sentence.
    fn pursue(
        &mut self,
        update: &Update,
        pulled: &Pulled,
        turn: &Turn,
        notes: &mut Findings,
    ) -> Result<bool, (Sync, String)> {
        let (settings, waiting) = (pulled.settings(), |how: &str| Err((Sync::Waiting, how.into())));
        let artifact = update
            .artifacts
            .for_arch(Machine::arch())
            .map_err(|reason| (Sync::Drifted, format!("cannot be had: {reason}")))?;
        let sha256 = artifact.sha256;
        if std::env::var_os(TRIAL).is_some() {
            return waiting("is on trial");
        }
        let untried = |error| (Sync::Drifted, format!("cannot be tried: {}", unrecorded(&error)));
        let record = self.record().map_err(untried)?.clone();
        if record.current.map_or(update.version == OWN_VERSION, |current| current == sha256) {
            notes.versions.insert("agent".into(), update.version.clone());
            return Ok(false);
        }
        if let Some(rejected) = record.rejected.as_ref().filter(|rejected| rejected.sha256 == sha256) {
            let wait =
                RETRIES.get(rejected.tries.saturating_sub(1)).map(|wait| settings.confirm.get() * *wait);
            if wait.is_none_or(|wait| uptime() < self.began + wait) {
                return Err((
                    Sync::RolledBack,
                    format!("was replaced by the agent before it, since it {}", rejected.reason),
                ));
            }
        }
        if settings.mode == Mode::Report {
            return Err((Sync::Drifted, "is not the one that runs".into()));
        }
        if let Some(reason) = turn.conditions.pause(None) {
            return waiting(&format!("waits, since the agent {reason}"));
        }
        if !self.folder.program(sha256).exists() {
            return Err(self.fetch(artifact, record.current, pulled, notes));
        }
        if let Some(reason) = turn.conditions.window(Disturbance::Update) {
            return waiting(reason);
        }
        // It could not prove itself without the repo. A state on trial must not be blamed for it, nor it for the state.
        if pulled.outcome.source == trimtab_fleet::status::Source::Unreachable {
            return waiting("waits for the repo to answer");
        }
        if turn.findings.unfinished || turn.conditions.on_trial || turn.advice.ask {
            return waiting("waits for other changes to settle");
        }
        let patience = settings.settle.get() + settings.confirm.get();
        let candidate = Some(Candidate { sha256, patience, source: pulled.outcome.source.to_string() });
        let record =
            Record { installed: installed_digest(), candidate, starts: Default::default(), ..record };
        self.folder.write(&record).map(|()| true).map_err(untried)
    }

    /// `current` is the agent that the installed one starts, if any.
    fn fetch(
        &mut self,
        artifact: &Artifact,
        current: Option<Digest>,
        pulled: &Pulled,
        notes: &mut Findings,
    ) -> (Sync, String) {
        let budget = pulled.settings().budget;
        if self.wanted.replace(artifact.sha256) != Some(artifact.sha256) {
            (self.download, self.backoff, self.deferred) = Default::default();
        }
        let failure = match self.download.as_mut().map(Task::progress) {
            Some(Progress::Ended(result)) => {
                Some(result.err().unwrap_or_else(|| "it has gone from the disk".to_owned().into()))
            }
            Some(Progress::Lost) => Some(LOST.to_owned().into()),
            Some(Progress::Running) | None => None,
        };
        if let Some(Failure { class, message }) = failure {
            self.download = None;
            if class != FailureClass::TryAgain {
                self.backoff = Backoff::default();
            }
            match class {
                FailureClass::Waits(need) => self.deferred = Some((need, uptime())),
                _ => self.backoff.failed(uptime(), message, None),
            }
        }
        let deferred = self.deferred.filter(|(_, at)| data::stands(*at));
        match deferred.map(|(need, _)| data::judge(need, &self.executor)) {
            Some(Verdict::Wait(reason)) => return (Sync::Waiting, reason),
            Some(Verdict::Asking) => return (Sync::Waiting, data::ASKING.into()),
            Some(Verdict::Go) | None => self.deferred = None,
        }
        match self.backoff.delay("download", &[], uptime(), &budget).filter(|_| self.download.is_none()) {
            Some(Delay::BackingOff { failure, until } | Delay::Escalated { failure, until }) => {
                notes.wake_at(until);
                return (Sync::Drifted, format!("cannot be downloaded: {}", failure.unwrap_or_default()));
            }
            _ if self.download.is_some() => {}
            _ => {
                self.backoff.trying("download", uptime(), &budget, chance());
                let bases = current.map(|current| self.folder.program(current)).into_iter();
                let bases =
                    bases.chain(std::env::var_os(LAUNCHER).map(Into::into)).chain(["/proc/self/exe".into()]);
                let fetch = Fetch {
                    is_limited: true,
                    bases: bases.collect(),
                    patched: self.patched.clone(),
                    ..Fetch::default()
                };
                let work =
                    stage(Folder(self.folder.0.clone()), self.machine.clone(), artifact.clone(), fetch);
                self.download = Some(self.executor.spawn(work));
            }
        }
        (Sync::Waiting, "is being downloaded".into())
    }
}

async fn stage(folder: Folder, machine: Machine, artifact: Artifact, fetch: Fetch) -> Result<(), Failure> {
    let (downloads, sha256) = (Downloads(folder.0.join("downloads")), artifact.sha256);
    crate::state::sweep(&downloads.0, |name| name.starts_with(&sha256.to_string()));
    downloads.fetch(&artifact, Fetch { web: machine.network.options()?, ..fetch }).await?;
    blocking(move || {
        let (mut file, program) = (downloads.open(&artifact)?, folder.program(sha256));
        let (place, draft) = (program.with_file_name(""), program.with_extension("new"));
        let _ = fs::remove_file(&draft);
        let placed = record::make_folder(&place)
            .and_then(|()| archive::extract_program(&mut file, PROGRAM, &draft))
            .and_then(|()| fs::rename(&draft, &program))
            .and_then(|()| fs::File::open(&place)?.sync_all());
        placed.map_err(|error| explain("its file", &error))?;
        let _ = fs::remove_dir_all(&downloads.0);
        Ok(())
    })
    .await
    .map_err(Failure::from)
}
