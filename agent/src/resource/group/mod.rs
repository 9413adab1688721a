//! `group`

use std::time::Duration;

use serde::{Deserialize, Serialize};
use trimtab_fleet::{
    resource::{Resource, ResourceId},
    spec::{self, Spec},
};

use crate::{
    engine::{self, Effect, Job, Kind, Outcome, Pass, Plan, Unobserved, Verb, wrong_spec},
    host::{
        accounts::{self, Table},
        child,
        task::Applied,
    },
};

pub enum Group {
    Present {
        gid: Option<u32>,
    },
    /// It is being pruned, and has the gid back that it was found with.
    Restored(u32),
    Absent,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Details {
    #[default]
    Nothing,
    Created,
    /// With the gid that it had.
    Found(u32),
}

pub struct Observed {
    gid: Option<u32>,
    /// The account whose own group it is, and whether that account is being pruned.
    holder: Option<(String, bool)>,
}

#[derive(PartialEq)]
pub enum Action {
    Create(Option<u32>),
    SetId(u32),
    Remove,
}

impl engine::Action for Action {
    fn verb(&self) -> Verb {
        let name = match self {
            Self::Create(_) => "create",
            Self::SetId(_) => "modify",
            Self::Remove => "remove",
        };
        Verb::slow(name, Effect::Change)
    }
}

fn record_original(pass: &mut Pass, id: &ResourceId, observed: Option<&Observed>) -> Result<(), String> {
    match observed.filter(|_| !pass.records.has_details(id)) {
        Some(found) => pass.records.put_details(id, &found.gid.map_or(Details::Created, Details::Found)),
        None => Ok(()),
    }
}

impl Kind for Group {
    /// `None` under a `root`.
    type Observed = Option<Observed>;
    type Action = Action;

    fn declared(_: &Pass, _: &Resource, spec: &Spec) -> Result<Self, String> {
        if let Spec::Group(want) = spec { Ok(Self::Present { gid: want.gid }) } else { wrong_spec() }
    }

    fn undeclared(pass: &Pass, id: &ResourceId) -> Result<Option<Self>, String> {
        let is_listed = |resource: &Resource| matches!(&resource.spec, Spec::User(Some(user)) if user.groups.iter().any(|group| group.as_str() == id.name()));
        Ok(match pass.records.details(id)? {
            // Its user would only have it made again.
            Details::Created if pass.desired.resources.iter().any(is_listed) => None,
            Details::Created => Some(Self::Absent),
            Details::Found(gid) => Some(Self::Restored(gid)),
            Details::Nothing => None,
        })
    }

    fn observe(&self, pass: &Pass, job: &mut Job) -> Result<Option<Observed>, Unobserved> {
        let root = &pass.host.root;
        if root.prefix().is_some() {
            return Ok(None);
        }
        let gid = Table::Groups.find(root, job.id.name())?;
        let holder = gid
            .filter(|_| matches!(self, Self::Absent))
            .map(|gid| accounts::with_own_group(root, gid))
            .transpose()?;
        let is_pruned = |name: &str| {
            ResourceId::new(spec::Kind::User, name)
                .is_ok_and(|id| pass.records.has_details(&id) && !pass.declared.contains_key(&id))
        };
        Ok(Some(Observed { gid, holder: holder.flatten().map(|name| (name.clone(), is_pruned(&name))) }))
    }

    fn plan(&self, observed: &Option<Observed>) -> Plan<Action> {
        let Some(Observed { gid: have, holder }) = observed else {
            return Plan::unsupported("a group", "groups");
        };
        match (self, *have) {
            (Self::Present { gid }, None) => Plan::closing("a group", "absent", [Action::Create(*gid)]),
            (&Self::Present { gid: Some(want) } | &Self::Restored(want), Some(have)) if want != have => {
                Plan::closing(format!("gid {want}"), format!("gid {have}"), [Action::SetId(want)])
            }
            (Self::Absent, Some(_)) if holder.as_ref().is_none_or(|(_, is_pruned)| *is_pruned) => Plan {
                wait: holder.as_ref().map(|(name, _)| format!("waits for user:{name}")),
                ..Plan::closing("absent", "a group", [Action::Remove])
            },
            _ => Plan::default(),
        }
    }

    fn apply(
        &self,
        pass: &mut Pass,
        job: &mut Job,
        observed: &Option<Observed>,
        action: &Action,
    ) -> Result<Applied, String> {
        record_original(pass, job.id, observed.as_ref())?;
        let (program, flag) = match action {
            // The ids from 1000 up stay free for the own groups of users.
            Action::Create(gid) => ("groupadd", gid.map_or("--system".into(), |gid| format!("--gid={gid}"))),
            Action::SetId(gid) => ("groupmod", format!("--gid={gid}")),
            Action::Remove => ("groupdel", "--".into()),
        };
        let name = job.id.name().to_owned();
        Ok(pass.host.executor.act(async move {
            child::tool(program, &[&flag, &name], Duration::from_secs(300)).await.map(drop)
        }))
    }

    fn maintain(&self, pass: &mut Pass, job: &mut Job, outcome: &Outcome<Option<Observed>>) {
        if let Some(observed) =
            outcome.observed.filter(|_| outcome.is_in_sync && matches!(self, Self::Present { .. }))
        {
            let _ = record_original(pass, job.id, observed.as_ref());
        }
    }
}
