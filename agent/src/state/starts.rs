//! How the last runs of the agent have ended, so that it notices when something keeps ending it.
//!
//! A run that is cut off cannot say how far it had come, so the next one takes it for a short one. Only a run that
//! follows such an end has to write that it has lasted. After an orderly end there is nothing to write while idle.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use serde::{Deserialize, Serialize};
use trimtab_fleet::secrets::Identity;
use trimtab_sys::{
    bounds::{Stderr, within_bounds},
    record::{self, ReadError},
};

use super::{content, in_force::InForce};
use crate::host::{boot_id, fault_point, uptime};

const FILE: &str = "starts.json";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Record {
    /// Of the agent. What has ended another program says nothing about this one.
    version: String,
    boot: String,
    ending: Ending,
    short: u32,
    before_first_pass: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Ending {
    /// It is still running, or was cut off.
    None,
    /// It was asked to stop before it had lasted.
    Early,
    #[default]
    Late,
}

/// The default is for commands other than `run`, and stores nothing.
#[derive(Default)]
pub struct Starts {
    file: Option<PathBuf>,
    record: Record,
    began: Duration,
    /// The last run was cut off, or there is no telling.
    pub is_unclean: bool,
    /// The last run was cut off, or a reboot ended it before it had lasted.
    pub was_interrupted: bool,
    /// Another run has been before this one in this boot.
    pub is_restart: bool,
    pub damage: Option<String>,
}

impl Starts {
    /// Call it before anything that might end the agent.
    pub fn begin(state_dir: &Path) -> Self {
        let (file, boot, version) = (state_dir.join(FILE), boot_id(), env!("CARGO_PKG_VERSION"));
        let stored = record::read::<Record>(&file);
        let damage = stored.as_ref().err().filter(|error| matches!(error, ReadError::Damaged(_)));
        let damage = damage.map(|error| format!("{error}: check the card"));
        let last = stored.ok().flatten().filter(|last| last.version == version).unwrap_or_default();
        let (was_cut_off, is_restart) = (last.ending == Ending::None, last.boot == boot);
        let was_interrupted = was_cut_off || (last.ending == Ending::Early && !is_restart);
        let record = Record {
            version: version.into(),
            boot,
            ending: Ending::None,
            short: last.short.saturating_add(was_interrupted.into()),
            before_first_pass: last.before_first_pass.saturating_add(was_cut_off.into()),
        };
        let mut this = Self {
            file: Some(file),
            record,
            began: uptime(),
            is_unclean: was_cut_off,
            was_interrupted,
            is_restart,
            damage,
        };
        this.is_unclean |= !this.write();
        this
    }

    fn write(&self) -> bool {
        let write = |file| fault_point().and_then(|()| record::write(file, &self.record));
        self.file.as_deref().is_some_and(|file| write(file).is_ok())
    }

    /// Whether this is `run`.
    pub fn is_counting(&self) -> bool {
        self.file.is_some()
    }

    /// How many runs in a row were interrupted before they had lasted.
    pub fn short_runs(&self) -> u32 {
        self.record.short
    }

    /// How many runs in a row did not get through their first pass.
    pub fn failed_starts(&self) -> u32 {
        self.record.before_first_pass
    }

    /// As [`InForce::load`]. After failed starts it is tried in another process first, since it may be what ends them.
    pub fn load(&self, place: &Path, identity: &Identity) -> Result<Option<InForce>, String> {
        if self.failed_starts() > 1 && InForce::is_stored(place) {
            let mut exclusive = Some(content::exclusive());
            let tried = within_bounds(Stderr::Silent, move || {
                exclusive.take();
                drop(InForce::load(place, identity))
            });
            tried.map_err(|_| "loading it ends the agent, which may be short of memory")?;
        }
        InForce::load(place, identity).map_err(|error| error.to_string())
    }

    /// This run has got through a pass. It has lasted once it is `lasting` old.
    pub fn passed(&mut self, lasting: Duration) {
        let short = if self.has_lasted(lasting) { 0 } else { self.record.short };
        if (short, 0) != (self.record.short, self.record.before_first_pass) {
            (self.record.short, self.record.before_first_pass) = (short, 0);
            self.write();
        }
    }

    fn has_lasted(&self, lasting: Duration) -> bool {
        uptime() >= self.began.saturating_add(lasting)
    }

    /// When [`Starts::passed`] will have something to note.
    pub fn lasts_at(&self, lasting: Duration) -> Option<Duration> {
        (self.record.short > 0).then(|| self.began.saturating_add(lasting))
    }

    pub fn end(&mut self, lasting: Duration) {
        self.record.ending = if self.has_lasted(lasting) { Ending::Late } else { Ending::Early };
        self.write();
    }
}
