//! What a change to a resource makes a converged device do, as far as the repo can tell.

use super::{Spec, reference::Refresh};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Nothing,
    /// The device creates, changes or starts it, and disturbs nothing that runs.
    Changed,
    Restart,
    Reload,
    Run,
    Reboot,
}

impl Effect {
    pub(crate) fn changed_if(is_changed: bool) -> Self {
        if is_changed { Self::Changed } else { Self::Nothing }
    }

    /// Whether the resources that watch it hear of this.
    pub fn reaches_watchers(self) -> bool {
        !matches!(self, Self::Nothing | Self::Reload)
    }
}

/// One resource, compared with what the device had.
pub struct Change<'a> {
    /// `None` for a new resource.
    pub old: Option<&'a Spec>,
    /// It is new, or its digest is another.
    pub differs: bool,
    /// Specs show secrets as stand-ins, so a new value shows only in the digest.
    pub may_have_new_secret: bool,
    /// What the resources that it watches call for.
    pub refresh: Option<Refresh>,
    /// The paths that change before it.
    pub written: &'a [&'a str],
}

impl Change<'_> {
    /// For a workload that is to run. `is_redefined` is `None` if it was not running before.
    pub fn of_running(&self, is_redefined: Option<bool>) -> Effect {
        match (is_redefined.map(|is_redefined| is_redefined || self.may_have_new_secret), self.refresh) {
            (None, _) => Effect::Changed,
            (Some(true), _) | (_, Some(Refresh::Restart)) => Effect::Restart,
            (_, Some(Refresh::Reload)) => Effect::Reload,
            (_, None) => Effect::Nothing,
        }
    }
}
