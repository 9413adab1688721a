//! The applied state, the last good one and the phase, on disk.

use std::{
    collections::BTreeSet,
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
};

use serde::{Deserialize, Serialize};
use trimtab_fleet::{secrets::Identity, settings::Mode};
use trimtab_sys::record;

use super::{
    phase::{Phase, Rejection},
    trial::Trial,
};
use crate::{
    host::fault_point,
    state::{in_force::InForce, starts::Starts},
};

const RECORD: &str = "course.json";
const APPLIED: &str = "applied";
pub const GOOD: &str = "last-good";

/// The part of the phase that the two states do not tell.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
struct Record {
    trial: Option<Trial>,
    #[serde(rename = "condemned")]
    rejected: Option<Rejection>,
}

pub struct Store {
    state_dir: PathBuf,
    /// The newest state that the device has begun to converge to.
    pub applied: Option<Arc<InForce>>,
    pub good: Option<Arc<InForce>>,
    /// As it is on disk.
    record: Record,
    /// The places whose state is not written yet.
    unsaved: BTreeSet<&'static str>,
    pub damage: Vec<String>,
}

impl Store {
    /// `newest` saves reading and rendering the same state again.
    pub fn open(
        state_dir: &Path,
        identity: &Identity,
        device: &str,
        newest: Option<&Arc<InForce>>,
        starts: &Starts,
    ) -> Self {
        let mut damage = Vec::new();
        let mut load = |place: &str| {
            let folder = state_dir.join(place);
            let state = match newest.filter(|newest| newest.is_also_in(state_dir, &folder)) {
                Some(newest) => Ok(Some(newest.clone())),
                None => starts.load(&folder, identity).map(|state| state.map(Arc::new)),
            };
            let state = state.inspect_err(|error| {
                damage.push(format!("the state in {place}/ is lost ({error}): check the card"))
            });
            state.ok().flatten().filter(|state| state.desired.device == device)
        };
        let (applied, good) = (load(APPLIED), load(GOOD));
        let record = record::read(&state_dir.join(RECORD))
            .inspect_err(|error| damage.push(format!("{error}: check the card")));
        let record = record.ok().flatten().unwrap_or_default();
        Self { state_dir: state_dir.into(), applied, good, record, unsaved: BTreeSet::new(), damage }
    }

    /// As the last agent left it. Whatever has been lost, a state that is neither good nor rejected is on trial.
    pub fn phase(&self) -> Phase {
        let rejection = self.record.rejected.clone();
        let (state, rejection) = match (self.record.trial.clone(), &self.applied) {
            (Some(trial), _) => return Phase::trying(trial, rejection),
            (None, None) => return Phase::Empty,
            (None, Some(state)) => {
                (state, rejection.filter(|rejection| rejection.digest == state.desired.digest))
            }
        };
        match (&self.good, rejection) {
            _ if state.desired.settings.mode == Mode::Report => Phase::ReportOnly,
            (Some(_), Some(rejection)) => Phase::RolledBack(rejection),
            (Some(good), None) if good.desired.digest == state.desired.digest => Phase::Good,
            (_, earlier) => {
                let mut trial = Trial::new(BTreeSet::new(), state.bundled);
                trial.arm();
                Phase::trying(trial, earlier)
            }
        }
    }

    pub fn set_applied(&mut self, state: Arc<InForce>) {
        self.applied = Some(state);
        self.unsaved.insert(APPLIED);
    }

    pub fn set_good(&mut self, state: Option<Arc<InForce>>) {
        self.good = state;
        self.unsaved.insert(GOOD);
    }

    /// Writes what has changed, or could not be written before.
    ///
    /// The order leaves no instant at which a state is applied without its trial, or a trial has ended without its result.
    pub fn save(&mut self, phase: &Phase) -> io::Result<()> {
        self.save_state(GOOD)?;
        let (trial, rejection) = phase.clone().into_parts();
        let record = Record {
            rejected: rejection.map(|rejection| Rejection { retrying: trial.is_some(), ..rejection }),
            trial,
        };
        if record != self.record {
            fault_point().and_then(|()| record::write(&self.state_dir.join(RECORD), &record))?;
            self.record = record;
        }
        self.save_state(APPLIED)
    }

    fn save_state(&mut self, place: &'static str) -> io::Result<()> {
        if !self.unsaved.contains(place) {
            return Ok(());
        }
        fault_point()?;
        let path = self.state_dir.join(place);
        match if place == GOOD { &self.good } else { &self.applied } {
            // The way back has blocks of its own on the card.
            Some(state) => state.save(&path, (place == APPLIED).then_some(&self.state_dir))?,
            None => drop(fs::remove_dir_all(&path)),
        }
        self.unsaved.remove(place);
        Ok(())
    }
}
