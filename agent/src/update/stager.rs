//! What a running agent does about `[agent.update]`: download the new one, and leave it for the launcher.

use std::{fs, sync::mpsc, time::Duration};

use tokio::{runtime::Handle, task::JoinHandle};
use trimtab_fleet::{
    Digest, settings::Mode, spec::artifact::Artifact, status::Sync, update::Update, window::Disturbance,
};
use trimtab_git::record;

use super::{Candidate, Folder, LAUNCHER, PROGRAM, Record, TRIAL, launcher::installed_digest};
use crate::{
    config::Config,
    course::RETRIES,
    host::{Machine, archive, blocking, chance, download::Downloads, explain, uptime},
    prober::Waker,
    pull::Pulled,
    reconcile::{
        Findings,
        hold::{Hold, Setbacks},
    },
    steward::Turn,
};

const OWN_VERSION: &str = env!("CARGO_PKG_VERSION");
/// An agent that has run for this long is not in a loop of crashes.
const LASTING: Duration = Duration::from_secs(600);

type Outcome = mpsc::Receiver<Result<(), String>>;

pub struct Stager {
    folder: Folder,
    record: Record,
    machine: Machine,
    runtime: Handle,
    wake: Waker,
    began: Duration,
    /// The agent that the rest is about.
    wanted: Option<Digest>,
    download: Option<(JoinHandle<()>, Outcome)>,
    setbacks: Setbacks,
}

impl Stager {
    pub fn new(config: &Config, runtime: &Handle, wake: Waker) -> Self {
        let folder = Folder::new(&config.state_dir);
        let is_launched = std::env::var_os(LAUNCHER).is_some();
        let record = Some(folder.read()).filter(|record| {
            is_launched || record.installed.is_none() || record.installed == installed_digest()
        });
        let record = record.unwrap_or_default();
        Self {
            folder,
            record,
            machine: Machine::new(config),
            runtime: runtime.clone(),
            wake,
            began: uptime(),
            wanted: None,
            download: None,
            setbacks: Setbacks::default(),
        }
    }

    /// Notes that this agent has not crashed.
    pub fn has_lasted(&mut self) {
        if self.record.starts.1 > 0 && std::env::var_os(TRIAL).is_none() {
            self.record.starts = Default::default();
            let _ = self.folder.write(&self.record);
        }
    }

    /// Returns whether the time has come to [`relaunch`](super::relaunch).
    pub fn tend(&mut self, pulled: &Pulled, turn: &mut Turn) -> bool {
        if uptime() > self.began + LASTING {
            self.has_lasted();
        }
        let Some(update) = &pulled.update else { return false };
        let mut notes = Findings::default();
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
        if self.record.current.map_or(update.version == OWN_VERSION, |current| current == sha256) {
            notes.versions.insert("agent".into(), update.version.clone());
            return Ok(false);
        }
        if let Some(rejected) = self.record.rejected.as_ref().filter(|rejected| rejected.sha256 == sha256) {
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
        if let Some(reason) = turn.terms.pause(None) {
            return waiting(&format!("waits, since the agent {reason}"));
        }
        if !self.folder.program(sha256).exists() {
            return Err(self.fetch(artifact, pulled, notes));
        }
        if let Some(reason) = turn.terms.window(Disturbance::Update) {
            return waiting(reason);
        }
        // It could not prove itself without the repo. A state on trial must not be blamed for it, nor it for the state.
        if pulled.outcome.source == trimtab_fleet::status::Source::Unreachable {
            return waiting("waits for the repo to answer");
        }
        if turn.findings.unfinished || turn.terms.on_trial || turn.advice.ask {
            return waiting("waits for other changes to settle");
        }
        let patience = settings.settle.get() + settings.confirm.get();
        let candidate = Some(Candidate { sha256, patience, source: pulled.outcome.source.to_string() });
        let record = Record {
            installed: installed_digest(),
            candidate,
            starts: Default::default(),
            ..self.record.clone()
        };
        self.folder
            .write(&record)
            .map(|()| true)
            .map_err(|error| (Sync::Drifted, format!("cannot be tried: {}", explain("`state_dir`", &error))))
    }

    fn fetch(&mut self, artifact: &Artifact, pulled: &Pulled, notes: &mut Findings) -> (Sync, String) {
        let budget = pulled.settings().budget;
        if self.wanted.replace(artifact.sha256) != Some(artifact.sha256) {
            self.download.take().into_iter().for_each(|(task, _)| task.abort());
            self.setbacks = Setbacks::default();
        }
        if let Some(result) = self.download.as_ref().and_then(|(_, receiver)| receiver.try_recv().ok()) {
            self.download = None;
            self.setbacks.failed(
                uptime(),
                result.err().unwrap_or_else(|| "it has gone from the disk".into()),
                None,
            );
        }
        match self.setbacks.hold("download", &[], uptime(), &budget).filter(|_| self.download.is_none()) {
            Some(Hold::BackingOff { failure, until } | Hold::Escalated { failure, until }) => {
                notes.wake_at(until);
                return (Sync::Drifted, format!("cannot be downloaded: {}", failure.unwrap_or_default()));
            }
            _ if self.download.is_some() => {}
            _ => {
                self.setbacks.trying("download", uptime(), &budget, chance());
                let ((sender, receiver), wake) = (mpsc::channel(), self.wake.clone());
                let work = stage(Folder(self.folder.0.clone()), self.machine.clone(), artifact.clone());
                let task = self.runtime.spawn(async move {
                    let _ = sender.send(work.await);
                    wake();
                });
                self.download = Some((task, receiver));
            }
        }
        (Sync::Waiting, "is being downloaded".into())
    }
}

async fn stage(folder: Folder, machine: Machine, artifact: Artifact) -> Result<(), String> {
    let (downloads, sha256) = (Downloads(folder.0.join("downloads")), artifact.sha256);
    crate::store::sweep(&downloads.0, |name| name.starts_with(&sha256.to_string()));
    downloads.fetch(&artifact, &machine.web()?).await?;
    blocking(move || {
        let (mut file, program) = (downloads.open(sha256)?, folder.program(sha256));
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
}
