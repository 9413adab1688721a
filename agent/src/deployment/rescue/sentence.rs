//! What the status says about the search for a lost link.

use trimtab_fleet::{status::Sync, text::short_commit};

use super::{
    Rescue,
    search::{Attempt, Base, Stage},
};

/// How many resources a status names.
const NAMED: usize = 3;

impl Rescue {
    /// What the `sync` axis should say about it.
    pub fn sentence(&self) -> Option<(Sync, String)> {
        let describe = |Attempt { base, ids, .. }: &Attempt| {
            let mut names: Vec<_> = ids.iter().take(NAMED).map(ToString::to_string).collect();
            names.extend((ids.len() > NAMED).then(|| format!("{} more", ids.len() - NAMED)));
            let names = names.join(", ");
            match (base, &self.record.value.booted) {
                _ if ids.is_empty() => "a fresh start on the files that it has".into(),
                (Base::Booted, Some((_, commit))) => format!("{names} as in commit {}", short_commit(commit)),
                (Base::Rejected, _) => format!("{names} as in the commit that was rolled back"),
                _ => format!("{names} with another commit's secrets"),
            }
        };
        Some(match self.stage()? {
            Stage::Waiting => return None,
            Stage::Trying(attempt, _) => (
                Sync::Waiting,
                format!("the repo does not answer, so the device tries {}", describe(attempt)),
            ),
            Stage::Keeping(attempt) => (
                Sync::RolledBack,
                format!(
                    "the link was lost, and came back with {}, which the device keeps",
                    describe(attempt)
                ),
            ),
            Stage::Checking(attempt, _) => (
                Sync::Waiting,
                format!("the device checks whether its link still needs {}", describe(attempt)),
            ),
        })
    }
}
