//! `custom`: a resource of one of the fleet's own kinds.

mod protocol;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use trimtab_fleet::{
    resource::{Resource, ResourceId},
    spec::{Spec, custom},
    tree::File,
};

use self::protocol::{Difference, Subject, place};
use crate::{
    engine::{self, Effect, Ended, Job, Kind, Pass, Plan, PruneStage, Traits, Unobserved, Verb, wrong_spec},
    host::task::{Applied, blocking},
    state::{ownership::OwnershipRecord, records::unrecorded, sweep_digests},
};

pub struct Custom {
    subject: Subject,
    /// Its kind's files. `None` while it is being pruned, since they are in `state_dir` by then.
    files: Option<BTreeMap<String, File>>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Details {
    #[default]
    Nothing,
    /// It has been applied. This is all that `remove` needs.
    Custom(Box<Subject>),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Action {
    Apply,
    Remove,
}

impl engine::Action for Action {
    fn verb(&self) -> Verb {
        Verb::slow(if *self == Self::Apply { "apply" } else { "remove" }, Effect::Change)
    }
}

impl Custom {
    fn details(&self) -> Details {
        Details::Custom(Box::new(self.subject.clone()))
    }
}

impl Kind for Custom {
    type Observed = Vec<Difference>;
    type Action = Action;
    // Its own `remove` may need a service that is going too.
    const TRAITS: Traits = Traits { pruned: PruneStage::First, is_shared_by_slots: true, ..Traits::PLAIN };

    fn declared(_: &Pass, resource: &Resource, spec: &Spec) -> Result<Self, String> {
        let (Spec::Custom(want), (kind, name)) = (spec, custom::parts(&resource.id)) else {
            return wrong_spec();
        };
        let (params, programs) = (want.params.clone(), want.programs.clone());
        let subject = Subject {
            kind: kind.into(),
            name: name.into(),
            params,
            programs,
            discreet: resource.holds_secret(),
        };
        Ok(Self { subject, files: Some(want.files.clone()) })
    }

    fn undeclared(pass: &Pass, id: &ResourceId) -> Result<Option<Self>, String> {
        let Details::Custom(subject) = pass.records.details(id)? else { return Ok(None) };
        Ok(subject.programs.remove.is_some().then_some(Self { subject: *subject, files: None }))
    }

    fn observe(&self, pass: &Pass, job: &mut Job) -> Result<Vec<Difference>, Unobserved> {
        let Some(files) = self.files.clone() else {
            let applied = Difference { want: "removed".into(), have: "applied".into() };
            return Ok(Vec::from_iter(pass.records.has_details(job.id).then_some(applied)));
        };
        let (machine, subject, folder) =
            (pass.host.machine.clone(), self.subject.clone(), self.subject.folder(&pass.work_dir()?));
        let observe = async move {
            // Two resources of one kind share its folder.
            static PLACING: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
            let turn = PLACING.lock().await;
            let folder =
                blocking(move || place(&folder, &files).map(|()| folder).map_err(|error| unrecorded(&error)))
                    .await?;
            drop(turn);
            subject.observe(&machine, &folder).await
        };
        let answer = pass.look(job, observe)?;
        job.version = answer.version;
        Ok(answer.gaps)
    }

    fn plan(&self, differences: &Vec<Difference>) -> Plan<Action> {
        let mut plan = Plan::default();
        differences.iter().for_each(|Difference { want, have }| plan.mismatch(want, have));
        plan.actions.extend(
            differences.first().map(|_| if self.files.is_some() { Action::Apply } else { Action::Remove }),
        );
        plan
    }

    /// A later `remove` should use the newest parameters and programs.
    fn note(&self, pass: &mut Pass, job: &mut Job, differences: &Vec<Difference>, _: &Plan<Action>) {
        if differences.is_empty() && pass.records.has_details(job.id) {
            pass.records.note_details(job.id, &self.details());
        }
    }

    fn apply(
        &self,
        pass: &mut Pass,
        job: &mut Job,
        _: &Vec<Difference>,
        &action: &Action,
    ) -> Result<Applied, String> {
        pass.records.put_details(job.id, &self.details())?;
        let (machine, subject) = (pass.host.machine.clone(), self.subject.clone());
        Ok(pass.host.executor.act(async move {
            let (name, argv) = match (action, &subject.programs.remove) {
                (Action::Apply, _) => ("apply", &subject.programs.apply),
                (Action::Remove, Some(argv)) => ("remove", argv),
                (Action::Remove, None) => return Ok(()),
            };
            subject.call(&machine, &subject.folder(&machine.state_dir), name, argv).await.map(drop)
        }))
    }

    fn ended(&self, pass: &mut Pass, job: &mut Job, ended: &Ended<Action>) {
        if let (Action::Remove, Ok(())) = (ended.action, ended.result) {
            pass.records.note_details(job.id, &Details::Nothing);
        }
    }

    fn tidy(pass: &Pass) {
        let mut needed = BTreeSet::new();
        for resource in &pass.desired.resources {
            needed.extend(if let Spec::Custom(want) = &resource.spec {
                Some(want.programs.files)
            } else {
                None
            });
        }
        let recorded = pass.records.all::<OwnershipRecord>().filter(|(id, _)| id.starts_with("custom:"));
        for id in recorded.filter_map(|(id, _)| id.parse().ok()) {
            needed.extend(if let Ok(Details::Custom(subject)) = pass.records.details(&id) {
                Some(subject.programs.files)
            } else {
                None
            });
        }
        // A record that cannot be read may need any of them.
        if pass.records.are_all_read() {
            sweep_digests(&pass.host.machine.state_dir.join("kinds"), &needed);
        }
    }
}
