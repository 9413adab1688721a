//! A verified commit, rendered for this device and not yet taken.

use std::sync::Arc;

use trimtab_fleet::{Fleet, inventory::Pin, secrets::Identity, text::short_commit, update::Update, wave};
use trimtab_git::{
    Position, PullError, Snapshot,
    bounds::{Voice, within_bounds},
};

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
        let state = within_bounds(Voice::Silent, || drop(render(&mut None)))
            .and_then(|()| render(&mut pin).map_err(|problems| problems.summary()))
            .map(|(excerpt, desired)| {
                Arc::new(InForce { commit: commit.into(), desired, excerpt: Arc::new(excerpt), bundled })
            })
            .map_err(|problem| {
                PullError::Invalid(format!("commit {} is invalid: {problem}", short_commit(commit)))
            });
        Self {
            commit: commit.into(),
            subject: snapshot.subject().into(),
            position: snapshot.position(),
            update: state
                .as_ref()
                .map_or_else(|_| Update::wanted(tree, device), |state| state.desired.settings.update.clone()),
            state,
            pin,
            has_waves: wave::are_declared(tree),
            is_free: bundled || snapshot.skips_waves(),
        }
    }

    /// Whether it asks for just what `other` does.
    pub fn equals(&self, other: Option<&InForce>) -> bool {
        self.state
            .as_ref()
            .is_ok_and(|own| other.is_some_and(|other| other.desired.digest == own.desired.digest))
    }
}
