//! What a user needs.

use std::collections::BTreeSet;

use trimtab_fleet::spec::{
    file::{Edit, Part},
    user::User,
};

use crate::{
    engine::{self, Effect, Plan, Verb},
    host::accounts::Login,
    resource::path::{Want, Wanted},
};

/// The expiry of an account that waits to be removed, in days since 1970.
pub const EXPIRED: &str = "1";

#[derive(Clone, PartialEq, Eq)]
pub enum Action {
    Create(User),
    /// Sets one of the id, home and shell. A process of the user keeps `usermod` from changing the first two.
    Modify(User),
    CreateHome,
    Join(Vec<String>),
    Leave(Vec<String>),
    SetPassword(String),
    /// Gives this expiry back to an account whose removal has failed, and is called off.
    Readmit(String),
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
            Self::Readmit(_) => "readmit",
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
    let Some(want) = want else {
        return found.map(|_| Plan::closing("absent", "a user", [Action::Remove])).unwrap_or_default();
    };
    let mut plan = Plan { is_unordered: found.is_some(), ..Plan::default() };
    let mut add = |want: String, have: &str, action| plan.close(want, have, [action]);
    if found.is_none() {
        add("a user".into(), "absent", Action::Create(want.clone()));
    }
    let is_in = |group: &String| found.is_some_and(|found| found.groups.contains(group));
    let wanted: BTreeSet<_> = want.groups.iter().map(ToString::to_string).collect();
    let leave: Vec<_> = joined.difference(&wanted).filter(|group| is_in(group)).cloned().collect();
    if !leave.is_empty() {
        add(format!("not in {}", leave.join(", ")), "in it", Action::Leave(leave));
    }
    if let Some(found) = found {
        let differences = [
            want.shell.clone().filter(|shell| **shell != found.shell).map(|shell| {
                (
                    format!("shell {}", &*shell),
                    format!("shell {}", found.shell),
                    User { shell: Some(shell), ..User::default() },
                )
            }),
            want.home.clone().filter(|home| **home != found.home).map(|home| {
                (
                    format!("home {}", &*home),
                    format!("home {}", found.home),
                    User { home: Some(home), ..User::default() },
                )
            }),
            want.uid.filter(|uid| *uid != found.uid).map(|uid| {
                (
                    format!("uid {uid}"),
                    format!("uid {}", found.uid),
                    User { uid: Some(uid), ..User::default() },
                )
            }),
        ];
        differences
            .into_iter()
            .flatten()
            .for_each(|(want, have, user)| add(want, &have, Action::Modify(user)));
        // The old home is not worth making.
        if lacks_home && want.home.as_deref().is_none_or(|home| home == found.home) {
            add("a home directory".into(), "none", Action::CreateHome);
        }
    }
    let join: Vec<_> = wanted.iter().filter(|group| !is_in(group)).cloned().collect();
    if !join.is_empty() {
        add(format!("in {}", join.join(", ")), "not in it", Action::Join(join));
    }
    let have = found.and_then(|found| found.password.as_ref().ok()?.as_ref());
    if let Some(hash) = want.password.as_ref().filter(|hash| have != Some(hash)) {
        add("the declared password".into(), "another", Action::SetPassword(hash.clone()));
    }
    // What may shut someone out goes first.
    let replaces_password = have.is_some_and(|have| !have.starts_with(['*', '!']));
    plan.actions.sort_by_key(|action| match action {
        Action::Leave(_) => false,
        Action::SetPassword(_) => !replaces_password,
        _ => true,
    });
    plan
}

/// The directory and the file that hold its keys. The keys are a block, so that no other key is shut out.
pub fn key_files(want: &User, home: &str, uid: u32, gid: u32) -> [(String, Want); 2] {
    let folder = format!("{}/.ssh", home.trim_end_matches('/'));
    let access = |mode| Wanted { mode: Some(mode), uid: Some(uid), gid: Some(gid) };
    let keys = Want::Edited {
        parts: vec![Part {
            edit: Edit::Block { comment: "#".into() },
            content: want.ssh_keys.join("\n").into(),
        }],
        access: access(0o600),
        secret: false,
    };
    let file = format!("{folder}/authorized_keys");
    [(folder, Want::Dir(access(0o700))), (file, keys)]
}
