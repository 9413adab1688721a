//! An operator's orders to the rollout, and whether it still stands as they saw it.

use trimtab_fleet::rollout::Rollout;
use trimtab_protocol::{Digest, api::AuditEntry, rollout::State, text::short_commit};

use crate::{
    error::{Error, Result},
    order::{Action, Order, changed},
    store::Transaction,
};

pub enum Steer {
    Hold,
    Resume,
    Promote {
        /// By default, the first that is not through.
        wave: Option<String>,
        /// The commit that the operator means to pass, or its start.
        commit: Option<String>,
    },
}

impl Steer {
    pub fn describe(&self) -> (Action, String) {
        match self {
            Self::Hold => (Action::Hold, "hold the rollout".into()),
            Self::Resume => (Action::Resume, "resume the rollout".into()),
            Self::Promote { wave, .. } => (
                Action::Promote,
                format!("promote wave {}", wave.as_deref().unwrap_or("(the first that waits)")),
            ),
        }
    }

    /// Returns what was done, as the rest of a sentence. `None` if the rollout was like that already.
    pub(super) fn apply(&self, rollout: &mut Rollout) -> Result<Option<String>, String> {
        match (self, rollout.state()) {
            (Self::Hold, State::Held) | (Self::Resume, State::Done | State::Rolling | State::Rebuilding) => {
                Ok(None)
            }
            (Self::Hold, _) => rollout.hold().map(|()| Some("held the rollout".into())),
            (Self::Resume, _) => {
                rollout.resume();
                Ok(Some("resumed the rollout".into()))
            }
            (Self::Promote { wave, commit }, _) => {
                rollout.promote(wave.as_deref(), commit.as_deref()).map(Some)
            }
        }
    }
}

/// The tip, the gates, and the last order. That tells one hold from the next.
pub fn seen(rollout: &Rollout, last_order: Option<&AuditEntry>) -> String {
    let gates: Vec<_> = rollout.stages().into_iter().map(|stage| (stage.commit, stage.halted)).collect();
    let gates = Digest::of_value(&(rollout.state(), gates)).short();
    format!("{}.{gates}.{}", short_commit(&rollout.tip().commit), last_order.map_or(0, |order| order.number))
}

/// False for the repeat of the last order, which is not carried out again.
pub(super) fn is_due(transaction: &mut Transaction, order: &Order, rollout: &Rollout) -> Result<bool> {
    let Some(theirs) = &order.seen else { return Ok(true) };
    let last = transaction.steering(1)?.pop();
    if last.as_ref().is_some_and(|last| last.fingerprint == order.fingerprint) {
        return Ok(false);
    }
    let last = last.map(|row| row.entry);
    let ours = seen(rollout, last.as_ref());
    let (theirs, ours): (Vec<_>, Vec<_>) = (theirs.split('.').collect(), ours.split('.').collect());
    if theirs.len() != ours.len() {
        return Err(Error::Invalid("`seen` is not from this server: send it as it was given".into()));
    }
    let tip = rollout.tip();
    let changes = [
        Some(format!("the newest commit is now {} ({})", short_commit(&tip.commit), tip.subject)),
        // Waves move on by themselves, and that must not keep anyone from stopping them.
        (order.action != Action::Hold).then(|| standing(rollout)),
        Some(last.map_or("the record of orders was lost".into(), |last| {
            format!("{} has since ordered to {}", last.who, last.what)
        })),
    ];
    let differing =
        changes.into_iter().zip(theirs.iter().zip(&ours)).filter(|(_, (theirs, ours))| theirs != ours);
    match differing.filter_map(|(change, _)| change).collect::<Vec<_>>() {
        changes if changes.is_empty() => Ok(true),
        changes => Err(changed(&changes.join(", and "))),
    }
}

fn standing(rollout: &Rollout) -> String {
    let waves = rollout.stages().into_iter().map(|stage| {
        let commit = stage.commit.as_deref().map_or("nothing", short_commit);
        format!("wave {} {} {commit}", stage.name, if stage.halted { "is halted on" } else { "has" })
    });
    format!("the rollout is now {} ({})", rollout.state().as_str(), waves.collect::<Vec<_>>().join(", "))
}
