//! `user`, and the files that hold its SSH keys.

mod former;
mod plan;
mod tools;

use std::{collections::BTreeSet, fs};

use serde::{Deserialize, Serialize};
use trimtab_fleet::{
    resource::{Resource, ResourceId},
    spec::{self, Spec, user::User as Wanted},
};

use self::{former::Former, plan::Action};
use super::path::{Path, Want};
use crate::{
    engine::{
        Blocker, Ended, Job, Kind, Leftover, Outcome, Pass, Plan, Readiness, Traits, Unobserved, wrong_spec,
    },
    host::{
        accounts::{self, Login},
        explain, if_exists,
        task::Applied,
    },
    state::{ownership::OwnershipRecord, records::Schema},
};

pub struct User {
    /// `None` if there should be no such user.
    want: Option<Wanted>,
    /// On a way back: the account as it was, which `want` has taken in.
    former: Option<Former>,
    /// Its role names a home.
    names_home: bool,
}

impl User {
    fn new(want: Option<Wanted>, former: Option<Former>) -> Self {
        let (names_home, former) =
            (want.as_ref().is_some_and(|want| want.home.is_some()), former.filter(|_| want.is_some()));
        let want = want.map(|want| former.as_ref().map(|former| former.beneath(&want)).unwrap_or(want));
        Self { want, former, names_home }
    }
}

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
    const TRAITS: Traits = Traits { tables: &[Schema::of::<Former>()], ..Traits::PLAIN };

    fn declared(pass: &Pass, resource: &Resource, spec: &Spec) -> Result<Self, String> {
        let Spec::User(want) = spec else { return wrong_spec() };
        Ok(Self::new(want.clone(), former::due(pass, &resource.id)))
    }

    /// A user that the device brought only leaves the groups that the agent has put it in.
    fn undeclared(pass: &Pass, id: &ResourceId) -> Result<Option<Self>, String> {
        // One that the agent had created, and that the good state does not declare, came with the bad one.
        if let Some(former) = former::due(pass, id).filter(|former| !former.created) {
            return Ok(Some(Self::new(Some(Wanted::default()), Some(former))));
        }
        Ok(match pass.records.details(id)? {
            Details::Nothing => None,
            Details::User { created: true, .. } => Some(Self::new(None, None)),
            Details::User { created: false, .. } => {
                accounts::login(id.name())?.map(|_| Self::new(Some(Wanted::default()), None))
            }
        })
    }

    fn converge(self, pass: &mut Pass, resource: &Resource, blocker: Option<Blocker>) -> Readiness {
        let mut readiness = pass.converge_owned(resource, blocker, &self);
        let files =
            match key_files(pass, &resource.id, self.want.as_ref().filter(|_| readiness == Readiness::Ready))
            {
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
        if let Some((want, Login { home, password, .. })) = self.want.as_ref().zip(login.as_ref()) {
            want.password.as_ref().map(|_| password.clone()).transpose()?;
            lacks_home = ((created && self.former.is_none() && tools::has_home(want)) || self.names_home)
                && if_exists(fs::symlink_metadata(home)).map_err(|error| explain(home, &error))?.is_none();
        }
        Ok(Some(Observed { login, joined, lacks_home }))
    }

    fn plan(&self, observed: &Option<Observed>) -> Plan<Action> {
        let Some(Observed { login, joined, lacks_home }) = observed else {
            return Plan::unsupported("a user", "users");
        };
        plan::plan(self.want.as_ref(), login.as_ref(), joined, *lacks_home)
    }

    fn apply(
        &self,
        pass: &mut Pass,
        job: &mut Job,
        observed: &Option<Observed>,
        action: &Action,
    ) -> Result<Applied, String> {
        let (created, mut joined) = recorded(pass, job.id)?;
        if let Some(login) = observed.as_ref().and_then(|observed| observed.login.as_ref()) {
            former::note(pass, job.id, login, (created, joined.clone()))?;
        }
        // Putting back what the device had brought must not make it the agent's to take away.
        match (action, &self.former) {
            (Action::Create(_), former) => {
                let created = former.as_ref().is_none_or(|former| former.created);
                pass.records.put_details(job.id, &Details::User { created, joined })?
            }
            (Action::Join(groups), former) => {
                joined.extend(
                    former
                        .as_ref()
                        .map_or_else(|| groups.iter().cloned().collect(), |former| former.joined.clone()),
                );
                pass.records.put_details(job.id, &Details::User { created, joined })?
            }
            _ => {}
        }
        let (root, name, action) = (pass.host.root.clone(), job.id.name().to_owned(), action.clone());
        let gid = self.former.as_ref().map(|former| former.gid);
        Ok(pass.host.executor.act(async move { tools::apply(&root, &name, &action, gid).await }))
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

    /// Once the account is back, or there is no way back, people may change it as before.
    fn maintain(&self, pass: &mut Pass, job: &mut Job, outcome: &Outcome<Option<Observed>>) {
        if outcome.is_in_sync && !former::is_needed(pass, job.id) {
            pass.records.remove::<Former>(&job.id.to_string());
        }
    }

    fn lingers(pass: &Pass, id: &ResourceId) -> bool {
        former::is_needed(pass, id)
    }

    fn forget(pass: &mut Pass, leftover: &Leftover) {
        pass.records.remove::<Former>(&leftover.key);
        pass.records.remove::<OwnershipRecord>(&leftover.key);
        pass.records.clear_due(&leftover.id);
    }

    fn paths(pass: &Pass, resource: &Resource) -> Result<Vec<(String, bool)>, String> {
        let Spec::User(want) = &resource.spec else { return wrong_spec() };
        let files = key_files(pass, &resource.id, want.as_ref())?;
        Ok(files.into_iter().map(|(id, want)| (id.name().into(), matches!(want, Want::Dir(_)))).collect())
    }
}
