//! `user`, and the files that hold its SSH keys.

mod plan;
mod tools;

use std::{collections::BTreeSet, fs};

use serde::{Deserialize, Serialize};
use trimtab_fleet::{
    resource::{Resource, ResourceId},
    spec::{self, Spec, user::User as Wanted},
};

use self::plan::Action;
use super::path::{Path, Want};
use crate::{
    engine::{Blocker, Ended, Job, Kind, Pass, Plan, Readiness, Unobserved, wrong_spec},
    host::{
        accounts::{self, Login},
        explain, if_exists,
        task::Applied,
    },
};

/// `None` if there should be no such user.
pub struct User(Option<Wanted>);

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Details {
    #[default]
    Nothing,
    /// Whether the agent created it, and the groups that the agent has put it in.
    User { created: bool, joined: BTreeSet<String> },
}

pub struct Observed {
    login: Option<Login>,
    joined: BTreeSet<String>,
    lacks_home: bool,
}

fn recorded(pass: &Pass, id: &ResourceId) -> Result<(bool, BTreeSet<String>), String> {
    Ok(match pass.records.details(id)? {
        Details::User { created, joined } => (created, joined),
        Details::Nothing => Default::default(),
    })
}

/// Those that no other resource declares. For a user that is not there yet, where they are going to be.
fn key_files(pass: &Pass, id: &ResourceId, want: Option<&Wanted>) -> Result<Vec<(ResourceId, Want)>, String> {
    let Some(want) = want.filter(|want| !want.ssh_keys.is_empty() && pass.host.root.prefix().is_none())
    else {
        return Ok(Vec::new());
    };
    let (home, uid, gid) = match accounts::login(id.name())? {
        Some(Login { home, uid, gid, .. }) => (home, uid, gid),
        None => (want.home.as_deref().map_or(format!("/home/{}", id.name()), String::from), 0, 0),
    };
    let with_id = |(path, want): (String, Want)| {
        let kind = if matches!(want, Want::Dir(_)) { spec::Kind::Dir } else { spec::Kind::File };
        let id = ResourceId::new(kind, &path).ok()?;
        (kind == spec::Kind::File || !pass.declared.contains_key(&id)).then_some((id, want))
    };
    Ok(plan::key_files(want, &home, uid, gid).into_iter().filter_map(with_id).collect())
}

impl Kind for User {
    /// `None` under a `root`.
    type Observed = Option<Observed>;
    type Action = Action;

    fn declared(_: &Pass, _: &Resource, spec: &Spec) -> Result<Self, String> {
        if let Spec::User(want) = spec { Ok(Self(want.clone())) } else { wrong_spec() }
    }

    /// A user that the device brought only leaves the groups that the agent has put it in.
    fn undeclared(pass: &Pass, id: &ResourceId) -> Result<Option<Self>, String> {
        Ok(match pass.records.details(id)? {
            Details::Nothing => None,
            Details::User { created: true, .. } => Some(Self(None)),
            Details::User { created: false, .. } => {
                accounts::login(id.name())?.map(|_| Self(Some(Wanted::default())))
            }
        })
    }

    fn converge(self, pass: &mut Pass, resource: &Resource, blocker: Option<Blocker>) -> Readiness {
        let mut readiness = pass.converge_owned(resource, blocker, &self);
        let files =
            match key_files(pass, &resource.id, self.0.as_ref().filter(|_| readiness == Readiness::Ready)) {
                Ok(files) => files,
                Err(reason) => return pass.give_up(&resource.id, &reason),
            };
        for (id, want) in files {
            if readiness == Readiness::Ready {
                let part = Resource { id, ..resource.clone() };
                readiness =
                    Path::new(&part, part.id.name(), want, &part.watchers).converge(pass, &part, None);
            }
        }
        readiness
    }

    fn observe(&self, pass: &Pass, job: &mut Job) -> Result<Option<Observed>, Unobserved> {
        if pass.host.root.prefix().is_some() {
            return Ok(None);
        }
        let (login, (created, joined), mut lacks_home) =
            (accounts::login(job.id.name())?, recorded(pass, job.id)?, false);
        if let Some((want, Login { home, password, .. })) = self.0.as_ref().zip(login.as_ref()) {
            want.password.as_ref().map(|_| password.clone()).transpose()?;
            lacks_home = ((created && tools::has_home(want)) || want.home.is_some())
                && if_exists(fs::symlink_metadata(home)).map_err(|error| explain(home, &error))?.is_none();
        }
        Ok(Some(Observed { login, joined, lacks_home }))
    }

    fn plan(&self, observed: &Option<Observed>) -> Plan<Action> {
        let Some(Observed { login, joined, lacks_home }) = observed else {
            return Plan::unsupported("a user", "users");
        };
        plan::plan(self.0.as_ref(), login.as_ref(), joined, *lacks_home)
    }

    fn apply(
        &self,
        pass: &mut Pass,
        job: &mut Job,
        _: &Option<Observed>,
        action: &Action,
    ) -> Result<Applied, String> {
        let (created, joined) = recorded(pass, job.id)?;
        match action {
            Action::Create(_) => {
                pass.records.put_details(job.id, &Details::User { created: true, joined })?
            }
            Action::Join(groups) => pass.records.put_details(
                job.id,
                &Details::User { created, joined: joined.into_iter().chain(groups.clone()).collect() },
            )?,
            _ => {}
        }
        let (root, name, action) = (pass.host.root.clone(), job.id.name().to_owned(), action.clone());
        Ok(pass.host.executor.act(async move { tools::apply(&root, &name, &action).await }))
    }

    fn ended(&self, pass: &mut Pass, job: &mut Job, ended: &Ended<Action>) {
        let details = match (ended.action, ended.result, recorded(pass, job.id)) {
            (Action::Leave(groups), Ok(()), Ok((created, mut joined))) => {
                joined.retain(|group| !groups.contains(group));
                Details::User { created, joined }
            }
            (Action::Remove, Ok(()), _) => Details::Nothing,
            (Action::Create(_), Err(_), _) if matches!(accounts::login(job.id.name()), Ok(None)) => {
                Details::Nothing
            }
            _ => return,
        };
        pass.records.note_details(job.id, &details);
    }

    fn paths(pass: &Pass, resource: &Resource) -> Result<Vec<(String, bool)>, String> {
        let Spec::User(want) = &resource.spec else { return wrong_spec() };
        let files = key_files(pass, &resource.id, want.as_ref())?;
        Ok(files.into_iter().map(|(id, want)| (id.name().into(), matches!(want, Want::Dir(_)))).collect())
    }
}
