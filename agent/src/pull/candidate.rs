//! A verified commit, rendered for this device and not yet taken.

use std::sync::Arc;

use trimtab_fleet::{Fleet, inventory::Pin, secrets::Identity, text::short_commit, update::Update, wave};
use trimtab_git::{Position, PullError, Snapshot};
use trimtab_sys::bounds::{Failure, Stderr, try_within_bounds};

use crate::state::in_force::InForce;

#[derive(Clone)]
pub struct Candidate {
    pub commit: String,
    pub subject: String,
    pub position: Position,
    pub state: Result<Arc<InForce>, PullError>,
    /// Read even if the rest is invalid.
    pub update: Option<Update>,
    pub pin: Option<Pin>,
    pub has_waves: bool,
    /// It passes every gate.
    pub is_free: bool,
}

impl Candidate {
    pub fn new(snapshot: &Snapshot, device: &str, identity: &Identity, bundled: bool) -> Self {
        let (commit, tree, mut pin) = (snapshot.commit(), snapshot.tree(), None);
        let render = |pin: &mut Option<Pin>| {
            let fleet = Fleet::read(tree.clone())?;
            *pin = fleet.device(device)?.pin.clone();
            fleet.render_on_device(device, identity).map(|desired| (fleet.excerpt(&desired), desired))
        };
        let short = short_commit(commit);
        let invalid = |problem: String| PullError::Invalid(format!("commit {short} is invalid: {problem}"));
        let undecided = |cause: String| {
            PullError::Unreachable(format!(
                "the agent could not tell whether commit {short} is valid, and will render it again: {cause}"
            ))
        };
        let rendered = match try_within_bounds(Stderr::Silent, || drop(render(&mut None))) {
            Ok(()) => render(&mut pin).map_err(|problems| invalid(problems.summary())),
            Err(failure @ Failure::Exceeded) => Err(invalid(failure.to_string())),
            Err(Failure::Interrupted(cause)) => Err(undecided(cause)),
        };
        let rendered =
            tree.read_failure().map_or(rendered, |cause| Err(undecided(format!("{cause}: check the card"))));
        let state = rendered.map(|(excerpt, desired)| {
            Arc::new(InForce { commit: commit.into(), desired, excerpt: Arc::new(excerpt), bundled })
        });
        Self {
            commit: commit.into(),
            subject: snapshot.subject().into(),
            position: snapshot.position(),
            update: match &state {
                Ok(state) => state.desired.settings.update.clone(),
                Err(error) if error.is_verdict() => Update::wanted(tree, device),
                Err(_) => None,
            },
            state,
            pin,
            has_waves: wave::are_declared(tree),
            is_free: bundled || snapshot.skips_waves(),
        }
    }

    /// Whether rendering was cut short, so that the commit is neither good nor bad.
    pub fn is_undecided(&self) -> bool {
        self.state.as_ref().is_err_and(|error| !error.is_verdict())
    }

    /// Whether it asks for just what `other` does.
    pub fn equals(&self, other: Option<&InForce>) -> bool {
        self.state
            .as_ref()
            .is_ok_and(|own| other.is_some_and(|other| other.desired.digest == own.desired.digest))
    }
}
