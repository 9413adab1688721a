//! What a user needs.

use std::collections::BTreeSet;

use trimtab_fleet::spec::{file::Edit, user::User};

use crate::{
    engine::{self, Effect, Plan, Verb},
    host::accounts::Login,
    resource::path::{Want, Wanted},
};

#[derive(Clone, PartialEq, Eq)]
pub enum Action {
    Create(User),
    /// Sets the id, home and shell, where they are given.
    Modify(User),
    CreateHome,
    Join(Vec<String>),
    Leave(Vec<String>),
    SetPassword(String),
    Remove,
}

impl engine::Action for Action {
    fn verb(&self) -> Verb {
        let name = match self {
            Self::Create(_) => "create",
            Self::Modify(_) => "modify",
            Self::CreateHome => "create-home",
            Self::Join(_) => "join",
            Self::Leave(_) => "leave",
            Self::SetPassword(_) => "set-password",
            Self::Remove => "remove",
        };
        Verb::slow(name, Effect::Change)
    }
}

/// `joined` is the groups that the agent has put it in.
pub fn plan(
    want: Option<&User>,
    found: Option<&Login>,
    joined: &BTreeSet<String>,
    lacks_home: bool,
) -> Plan<Action> {
    let mut plan = Plan::default();
    let mut add = |want: String, have: &str, action| plan.close(want, have, [action]);
    let Some(want) = want else {
        found.into_iter().for_each(|_| add("absent".into(), "a user", Action::Remove));
        return plan;
    };
    match found {
        None => add("a user".into(), "absent", Action::Create(want.clone())),
        Some(found) => {
            let uid = want.uid.filter(|uid| *uid != found.uid);
            let home = want.home.clone().filter(|home| **home != found.home);
            let shell = want.shell.clone().filter(|shell| **shell != found.shell);
            let differences = [
                uid.map(|uid| (format!("uid {uid}"), format!("uid {}", found.uid))),
                home.as_deref().map(|home| (format!("home {home}"), format!("home {}", found.home))),
                shell.as_deref().map(|shell| (format!("shell {shell}"), format!("shell {}", found.shell))),
            ];
            let (wants, haves): (Vec<_>, Vec<_>) = differences.into_iter().flatten().unzip();
            if !wants.is_empty() {
                add(
                    wants.join(", "),
                    &haves.join(", "),
                    Action::Modify(User { uid, home, shell, ..User::default() }),
                );
            }
            if lacks_home {
                add("a home directory".into(), "none", Action::CreateHome);
            }
        }
    }
    let is_in = |group: &String| found.is_some_and(|found| found.groups.contains(group));
    let wanted: BTreeSet<_> = want.groups.iter().map(ToString::to_string).collect();
    let join: Vec<_> = wanted.iter().filter(|group| !is_in(group)).cloned().collect();
    if !join.is_empty() {
        add(format!("in {}", join.join(", ")), "not in it", Action::Join(join));
    }
    let leave: Vec<_> = joined.difference(&wanted).filter(|group| is_in(group)).cloned().collect();
    if !leave.is_empty() {
        add(format!("not in {}", leave.join(", ")), "in it", Action::Leave(leave));
    }
    if let Some(hash) = want
        .password
        .as_ref()
        .filter(|hash| found.and_then(|found| found.password.as_ref().ok()?.as_ref()) != Some(hash))
    {
        add("the declared password".into(), "another", Action::SetPassword(hash.clone()));
    }
    plan
}

/// The directory and the file that hold its keys. The keys are a block, so that no other key is shut out.
pub fn key_files(want: &User, home: &str, uid: u32, gid: u32) -> [(String, Want); 2] {
    let folder = format!("{}/.ssh", home.trim_end_matches('/'));
    let access = |mode| Wanted { mode: Some(mode), uid: Some(uid), gid: Some(gid) };
    let keys = Want::Edited {
        edit: Edit::Block { comment: "#".into() },
        content: want.ssh_keys.join("\n").into(),
        access: access(0o600),
        secret: false,
    };
    let file = format!("{folder}/authorized_keys");
    [(folder, Want::Dir(access(0o700))), (file, keys)]
}
