//! Converging a resource of one of the fleet's own kinds.

use trimtab_fleet::{
    resource::{Resource, ResourceId},
    spec::custom::{self, Custom},
};

use super::{Intent, Pass, converge::Target};
use crate::{
    host::{
        blocking,
        custom::{Subject, place},
        explain,
    },
    kind::Plan,
    store::owned::Holding,
    verb::{Errand, Verb},
};

pub struct CustomTarget<'a> {
    id: &'a ResourceId,
    want: &'a Custom,
    subject: Subject,
}

impl<'a> CustomTarget<'a> {
    pub fn new(resource: &'a Resource, want: &'a Custom) -> Self {
        let (kind, name) = custom::parts(&resource.id);
        let subject = Subject {
            kind: kind.into(),
            name: name.into(),
            params: want.params.clone(),
            programs: want.programs.clone(),
            discreet: resource.holds_secret(),
        };
        Self { id: &resource.id, want, subject }
    }
}

impl Target for CustomTarget<'_> {
    fn assess(&mut self, pass: &mut Pass) -> Result<Plan, String> {
        let (machine, subject, files) =
            (pass.host.machine.clone(), self.subject.clone(), self.want.files.clone());
        let top =
            if pass.intent == Intent::Enforce { machine.state_dir.clone() } else { pass.host.scratch()? };
        let observe = async move {
            // Two resources of one kind share its folder.
            static PLACING: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
            let (folder, turn) = (subject.folder(&top), PLACING.lock().await);
            let folder = blocking(move || {
                place(&folder, &files).map(|()| folder).map_err(|error| explain("`state_dir`", &error))
            })
            .await?;
            drop(turn);
            subject.observe(&machine, &folder).await
        };
        let Some(answer) = pass.look(self.id, observe)? else { return Ok(Plan::unobserved()) };
        pass.memory.entry(self.id.to_string()).or_default().version = answer.version;
        let mut plan = Plan::default();
        answer.gaps.into_iter().for_each(|gap| plan.gap(gap.want, gap.have));
        if !plan.gaps.is_empty() {
            plan.verbs.push(Errand::CustomApply(self.subject.clone()).into());
        } else if pass.ledger.holding(self.id) != Holding::Nothing {
            pass.ledger.update_resource(self.id, |owned| {
                owned.holding = Holding::Custom(Box::new(self.subject.clone()))
            });
        }
        Ok(plan)
    }

    fn act(&mut self, pass: &mut Pass, _: &Verb) -> Result<(), String> {
        pass.ledger.hold(self.id, Holding::Custom(Box::new(self.subject.clone())))
    }
}

/// One that is being pruned. Its record says all that `remove` needs.
pub struct FormerCustom<'a>(pub &'a ResourceId);

impl Target for FormerCustom<'_> {
    fn assess(&mut self, pass: &mut Pass) -> Result<Plan, String> {
        let mut plan = Plan::default();
        if let Holding::Custom(subject) = pass.ledger.holding(self.0)
            && subject.programs.remove.is_some()
        {
            plan.close("removed", "applied", [Errand::CustomRemove(*subject)]);
        }
        Ok(plan)
    }

    fn ended(&mut self, pass: &mut Pass, _: &Errand, result: &Result<(), String>) {
        if result.is_ok() {
            pass.ledger.update_resource(self.0, |owned| owned.holding = Holding::Nothing);
        }
    }
}
