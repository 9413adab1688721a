//! `user`

use std::collections::BTreeSet;

use trimtab_fleet::spec::{file::Edit, user::User};

use super::{Plan, access::Wanted, path::Want};
use crate::{
    host::accounts::Login,
    verb::{Errand, UserVerb},
};

/// `joined` is the groups that the agent has put it in.
pub fn plan(want: Option<&User>, found: Option<&Login>, joined: &BTreeSet<String>, lacks_home: bool) -> Plan {
    let mut plan = Plan::default();
    let mut add = |want: String, have: &str, verb| plan.close(want, have, [Errand::User(verb)]);
    let Some(want) = want else {
        found.into_iter().for_each(|_| add("absent".into(), "a user", UserVerb::Remove));
        return plan;
    };
    match found {
        None => add("a user".into(), "absent", UserVerb::Create(want.clone())),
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
                    UserVerb::Modify(User { uid, home, shell, ..User::default() }),
                );
            }
            if lacks_home {
                add("a home directory".into(), "none", UserVerb::CreateHome);
            }
        }
    }
    let is_in = |group: &String| found.is_some_and(|found| found.groups.contains(group));
    let wanted: BTreeSet<_> = want.groups.iter().map(ToString::to_string).collect();
    let join: Vec<_> = wanted.iter().filter(|group| !is_in(group)).cloned().collect();
    if !join.is_empty() {
        add(format!("in {}", join.join(", ")), "not in it", UserVerb::Join(join));
    }
    let leave: Vec<_> = joined.difference(&wanted).filter(|group| is_in(group)).cloned().collect();
    if !leave.is_empty() {
        add(format!("not in {}", leave.join(", ")), "in it", UserVerb::Leave(leave));
    }
    if let Some(hash) =
        want.password.as_ref().filter(|hash| found.and_then(|found| found.password.as_ref()) != Some(hash))
    {
        add("the declared password".into(), "another", UserVerb::SetPassword(hash.clone()));
    }
    plan
}

/// The directory and the file that hold its keys. The keys are a block, so that no other key is shut out.
pub fn key_files(want: &User, login: &Login) -> Vec<(String, Want)> {
    if want.ssh_keys.is_empty() {
        return Vec::new();
    }
    let folder = format!("{}/.ssh", login.home.trim_end_matches('/'));
    let access = |mode| Wanted { mode: Some(mode), uid: Some(login.uid), gid: Some(login.gid) };
    let keys = Want::Edited {
        edit: Edit::Block { comment: "#".into() },
        content: want.ssh_keys.join("\n").into(),
        access: access(0o600),
        secret: false,
    };
    let file = format!("{folder}/authorized_keys");
    vec![(folder, Want::Dir(access(0o700))), (file, keys)]
}
