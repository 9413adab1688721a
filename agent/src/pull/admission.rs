//! Which commit the device may take, once the tip is verified: the tip, its pin, or its wave's.

use trimtab_fleet::{text::short_commit, wave};
use trimtab_git::{PullError, Reach};

use super::{Puller, candidate::Candidate};
use crate::report::ServerStatus;

impl Puller {
    /// Takes what it may. Returns why that is not the tip, if the tip waits.
    pub(super) fn admit(&mut self, heard: &ServerStatus) -> Result<Option<String>, PullError> {
        let Some(tip) = self.tip.clone() else { return Ok(None) };
        // Not even its pin is known.
        if tip.is_undecided() {
            return tip.state.map(|_| None);
        }
        if let Some(pin) = &tip.pin {
            let explain = |error: PullError| match error.is_verdict() {
                true => PullError::Invalid(format!("the device's `pin` cannot be used: {error}")),
                false => error,
            };
            return self.take_ancestor(pin.as_str(), Reach::Any, heard).map(|()| None).map_err(explain);
        }
        let open = heard.guidance().and_then(|guidance| guidance.open.as_deref());
        if open == Some(&tip.commit) || self.is_ungated(&tip) {
            return self.take(&tip).map(|()| None);
        }
        let declined = match open.map(|open| self.take_ancestor(open, Reach::NotOlder, heard)) {
            None | Some(Ok(()) | Err(PullError::Older(_))) => String::new(),
            Some(Err(error)) if error.is_verdict() => format!(", and what is open cannot be used: {error}"),
            Some(Err(error)) => return Err(error),
        };
        if self.is_ungated(&tip) {
            return self.take(&tip).map(|()| None);
        }
        let commit = short_commit(&tip.commit);
        tip.state?;
        Ok(Some(match heard {
            ServerStatus::Answered { guidance, .. } => {
                format!("commit {commit} is not open to wave {} yet{declined}", guidance.wave)
            }
            ServerStatus::Absent => format!(
                "commit {commit} waits for its wave, and only a status server can open that: set `server`"
            ),
            ServerStatus::Awaited => {
                format!("commit {commit} waits for its wave, and the status server has not answered yet")
            }
            ServerStatus::Silent(error) | ServerStatus::Busy(error) => {
                format!("commit {commit} waits for its wave, and the agent {error}")
            }
        }))
    }

    /// A commit that removes the waves still goes out in them.
    pub(super) fn is_ungated(&self, tip: &Candidate) -> bool {
        let own = self.pulled.in_force.as_deref();
        let has_waves = || tip.has_waves || own.is_some_and(|own| wave::are_declared(&own.excerpt));
        tip.is_free || self.state_dir.is_none() || tip.equals(own) || !has_waves()
    }

    fn take_ancestor(&mut self, name: &str, reach: Reach, heard: &ServerStatus) -> Result<(), PullError> {
        let own = self.pulled.in_force.clone().filter(|own| own.desired.device == self.config.device);
        if own.as_ref().is_some_and(|own| own.commit.starts_with(name)) {
            return Ok(());
        }
        if let Some((_, verdict)) = self.declined.as_ref().filter(|(declined, _)| declined == name) {
            return Err(verdict.clone());
        }
        let desired = own.as_ref().map(|own| &own.desired);
        let (fetched, _) =
            self.sources.pull(desired, heard, |remote| match self.follower.ancestor(remote, name, reach) {
                // That follows from signed commits alone, so no other source need be asked.
                Err(error) if error.is_verdict() => Ok(Some(Err(error))),
                result => result.map(|snapshot| Some(Ok(snapshot))),
            });
        let mut is_undecided = false;
        let taken = fetched?.map_or(Ok(()), |snapshot| {
            let candidate = self.render(&snapshot?, false);
            is_undecided = candidate.is_undecided();
            self.take(&candidate)
        });
        let stands = |error: &PullError| error.is_verdict() || is_undecided;
        self.declined = taken.clone().err().filter(stands).map(|error| (name.into(), error));
        taken
    }

    fn take(&mut self, candidate: &Candidate) -> Result<(), PullError> {
        let state = candidate.state.clone().inspect_err(|_| {
            self.pulled.update = candidate.update.clone().or(self.pulled.update.take());
        })?;
        self.pulled.update.clone_from(&candidate.update);
        if self.pulled.in_force.as_ref().is_some_and(|own| std::sync::Arc::ptr_eq(own, &state)) {
            return Ok(());
        }
        if let Some(folder) = &self.state_dir {
            self.follower.take(candidate.position.clone())?;
            state.save(folder, None).map_err(|error| PullError::disk(folder, error))?;
            tracing::info!("commit {} is verified: {}", short_commit(&candidate.commit), candidate.subject);
        }
        self.pulled.in_force = Some(state);
        Ok(())
    }
}
