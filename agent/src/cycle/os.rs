//! The part that the OS slots have in a turn.

use std::sync::Arc;

use trimtab_fleet::{resource::ResourceId, settings::Mode, status::Sync, text::short_commit};

use super::{Cycle, Duty, Turn};
use crate::{
    deployment::{
        Contact,
        os::{self, Course},
    },
    engine::{Conditions, Findings},
    pull::Pulled,
    state::in_force::InForce,
};

impl Cycle {
    pub(super) fn follow_slots(
        &mut self,
        pulled: &Pulled,
        conditions: &mut Conditions,
        notes: &mut Findings,
    ) -> Course {
        let mut turn =
            os::Turn { latest: pulled.in_force.as_ref(), settings: &pulled.settings(), conditions, notes };
        match self.os.course(&mut self.engine, &mut turn) {
            Course::Passed { state, is_judged } => {
                self.deployment.accept(&state, is_judged);
                self.os.end_trial(turn.notes);
                self.os.course(&mut self.engine, &mut turn)
            }
            course => course,
        }
    }

    /// A turn in a slot that is on trial.
    pub(super) fn try_slot(
        &mut self,
        state: Arc<InForce>,
        contact: Option<Contact>,
        mut conditions: Conditions,
        notes: Findings,
    ) -> Turn {
        let home = self.deployment.enforced(Some(&state), &self.engine);
        conditions.last_good.clone_from(&home);
        let mut findings = self.engine.pass(&state.desired, self.intent(&state.desired), &conditions);
        let keyrings: Vec<_> =
            self.deployment.states().chain([&state]).map(|state| &state.desired.keyring).collect();
        self.log_tails.follow(self.engine.host(), &state.desired, &mut findings, &keyrings, false);
        self.excuse(&state.desired, &conditions, &mut findings.evidence);
        let (home, hurried) =
            (home.as_ref().map(|home| &home.desired), self.duty == Duty::Once && !findings.busy);
        let advice = self.os.judge(
            home,
            &self.engine,
            &mut findings,
            contact,
            hurried,
            conditions.pause(None).is_some(),
        );
        self.survival.passed(Some(&state), &mut findings);
        self.evidence = None;
        findings.absorb(notes);
        Turn { findings, conditions, advice, state: Some(state) }
    }

    /// A device that enforces nothing yet takes up a commit at once, since that may bring its link.
    pub(super) fn awaited_os<'a>(
        &self,
        latest: &'a Arc<InForce>,
        conditions: &Conditions,
    ) -> Option<&'a ResourceId> {
        let home = &self.deployment.states().next()?.desired;
        let is_enforced = !home.resources.is_empty() && home.settings.mode == Mode::Enforce;
        self.os.awaited(latest, conditions).filter(|_| is_enforced && home.digest != latest.desired.digest)
    }

    pub(super) fn explain_os(&self, latest: &InForce, awaited: Option<&ResourceId>, findings: &mut Findings) {
        if let Some(sentence) = self.os.sentence(latest) {
            findings.sync.lead(Sync::RolledBack, sentence);
        } else if let Some(id) = awaited {
            findings
                .sync
                .add(Sync::Waiting, format!("commit {} waits for {id}", short_commit(&latest.commit)));
        }
    }
}
