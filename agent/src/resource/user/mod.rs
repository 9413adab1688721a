//! `user`, and the files that hold its SSH keys.

mod former;
mod ids;
mod plan;
mod tools;

use std::{collections::BTreeSet, fs, time::Duration};

use serde::{Deserialize, Serialize};
use trimtab_fleet::{
    resource::{Resource, ResourceId},
    spec::{self, Spec, user::User as Wanted},
};

use self::{
    former::Former,
    plan::{Action, EXPIRED},
};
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
    state::{
        ownership::OwnershipRecord,
        records::{Record, Schema},
    },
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

    fn has_key_file(&self, pass: &Pass, resource: &Resource) -> bool {
        let is_there = |(id, _): &(ResourceId, Want)| fs::symlink_metadata(id.name()).is_ok();
        key_files(pass, &resource.id, self.want.as_ref())
            .is_ok_and(|files| files.last().is_some_and(is_there))
            && accounts::login(resource.id.name()).is_ok_and(|login| login.is_some())
    }

    fn converge_keys(&self, pass: &mut Pass, resource: &Resource) -> Readiness {
        let files = match key_files(pass, &resource.id, self.want.as_ref()) {
            Ok(files) => files,
            Err(reason) => return pass.give_up(&resource.id, &reason),
        };
        let mut steps = files.into_iter().map(|(id, want)| {
            let part = Resource { id, ..resource.clone() };
            Path::new(&part, part.id.name(), want, &part.watchers).converge(pass, &part, None)
        });
        steps.find(|readiness| *readiness != Readiness::Ready).unwrap_or(Readiness::Ready)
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

/// The expiry that an account had before the agent first tried to remove it.
#[derive(PartialEq, Serialize, Deserialize)]
struct FormerExpiry(String);

impl Record for FormerExpiry {
    const TABLE: &'static str = "user-expiries";
}

/// The expiry to give back, if the account is still shut by a removal that has failed.
fn lost_expiry(pass: &Pass, id: &ResourceId, login: Option<&Login>) -> Option<String> {
    let FormerExpiry(expiry) = pass.records.get(&id.to_string())?;
    (login?.expiry() == EXPIRED && expiry != EXPIRED).then(|| expiry.clone())
}

pub struct Observed {
    lost_expiry: Option<String>,
    login: Option<Login>,
    joined: BTreeSet<String>,
    lacks_home: bool,
    wait: Option<String>,
}

/// The system's tools lock the account files, and each decides by what the last has left. An id that another account
/// is about to give up is worth waiting for too.
fn wait(pass: &Pass, id: &ResourceId, uid: Option<u32>) -> Option<String> {
    let is_leaving = |other: &&Resource| {
        other.spec == Spec::User(None)
            && other.needs.is_empty()
            && pass.readiness(&other.id).or(pass.last_readiness(&other.id)) < Some(Readiness::Held)
            && accounts::login(other.id.name())
                .is_ok_and(|login| login.is_some_and(|login| Some(login.uid) == uid))
    };
    let leaving = || uid.and_then(|_| pass.desired.resources.iter().find(is_leaving)).map(|other| &other.id);
    let other = pass
        .in_background()
        .find(|other| other.kind() == spec::Kind::User && *other != id)
        .or_else(leaving)?;
    Some(format!("waits for {other}"))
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
    const TRAITS: Traits =
        Traits { tables: &[Schema::of::<Former>(), Schema::of::<FormerExpiry>()], ..Traits::PLAIN };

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
            Details::Nothing if pass.records.get::<FormerExpiry>(&id.to_string()).is_none() => None,
            Details::User { created: true, .. } => Some(Self::new(None, None)),
            Details::Nothing | Details::User { created: false, .. } => {
                accounts::login(id.name())?.map(|_| Self::new(Some(Wanted::default()), None))
            }
        })
    }

    fn converge(self, pass: &mut Pass, resource: &Resource, blocker: Option<Blocker>) -> Readiness {
        // Keys that are in place go first, so that no failing step keeps a revoked one there.
        let is_idle = pass.in_background().all(|other| *other != resource.id);
        let early =
            (is_idle && self.has_key_file(pass, resource)).then(|| self.converge_keys(pass, resource));
        let account = pass.converge_owned(resource, blocker, &self);
        let has_home = || {
            accounts::login(resource.id.name())
                .is_ok_and(|login| login.is_some_and(|login| fs::exists(login.home).unwrap_or(false)))
        };
        let may_follow = account == Readiness::Ready || (account == Readiness::Failed && has_home());
        account
            .max(early.or_else(|| may_follow.then(|| self.converge_keys(pass, resource))).unwrap_or(account))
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
        let new_uid = self
            .want
            .as_ref()
            .and_then(|want| want.uid)
            .filter(|uid| login.as_ref().is_none_or(|login| login.uid != *uid));
        Ok(Some(Observed {
            lost_expiry: lost_expiry(pass, job.id, login.as_ref()),
            login,
            joined,
            lacks_home,
            wait: wait(pass, job.id, new_uid),
        }))
    }

    fn plan(&self, observed: &Option<Observed>) -> Plan<Action> {
        let Some(Observed { login, joined, lacks_home, wait, lost_expiry }) = observed else {
            return Plan::unsupported("a user", "users");
        };
        let mut plan = plan::plan(self.want.as_ref(), login.as_ref(), joined, *lacks_home);
        if let Some(expiry) = lost_expiry.clone().filter(|_| self.want.is_some()) {
            plan.close("an account that can be used", "one that has expired", [Action::Readmit(expiry)]);
        }
        Plan { wait: wait.clone(), ..plan }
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
            if *action == Action::Remove && login.expiry() != EXPIRED {
                pass.records.put_anyway(&job.id.to_string(), FormerExpiry(login.expiry().into()));
            }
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
        let (former, ids) = (self.former.clone(), ids::of_new_users(pass.desired, &root)?);
        Ok(pass
            .host
            .executor
            .act(async move { tools::apply(&root, &name, &action, &ids, former.as_ref()).await }))
    }

    fn ended(&self, pass: &mut Pass, job: &mut Job, ended: &Ended<Action>) {
        // A user whose turn came earlier in this pass may have waited for it.
        pass.look_again(Duration::ZERO);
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
        if outcome.is_in_sync {
            pass.records.remove::<FormerExpiry>(&job.id.to_string());
        }
        if outcome.is_in_sync && !former::is_needed(pass, job.id) {
            pass.records.remove::<Former>(&job.id.to_string());
        }
    }

    fn lingers(pass: &Pass, id: &ResourceId) -> bool {
        former::is_needed(pass, id)
    }

    fn forget(pass: &mut Pass, leftover: &Leftover) {
        pass.records.remove::<Former>(&leftover.key);
        pass.records.remove::<FormerExpiry>(&leftover.key);
        pass.records.remove::<OwnershipRecord>(&leftover.key);
        pass.records.clear_due(&leftover.id);
    }

    fn paths(pass: &Pass, resource: &Resource) -> Result<Vec<(String, bool)>, String> {
        let Spec::User(want) = &resource.spec else { return wrong_spec() };
        let files = key_files(pass, &resource.id, want.as_ref())?;
        Ok(files.into_iter().map(|(id, want)| (id.name().into(), matches!(want, Want::Dir(_)))).collect())
    }
}
