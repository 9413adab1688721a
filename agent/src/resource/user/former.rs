//! An account as it was before a state on trial changed or removed it. A role says only part of that, or nothing.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use trimtab_fleet::{Digest, resource::ResourceId, spec::user::User};

use crate::{
    engine::Pass,
    host::accounts::{self, Login},
    state::records::Record,
};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Former {
    /// The state under which it was so.
    good: Digest,
    account: User,
    pub gid: u32,
    /// The flags of `useradd` and of `chage` for what no role can declare.
    #[serde(default)]
    pub flags: [Vec<String>; 2],
    /// As the account's record of ownership had them.
    pub created: bool,
    pub joined: BTreeSet<String>,
}

impl Record for Former {
    const TABLE: &'static str = "former-users";
}

/// By the id of its resource, the account as `good` had it.
fn under<'p>(pass: &'p Pass, id: &ResourceId, good: Digest) -> Option<&'p Former> {
    pass.records.get::<Former>(&id.to_string()).filter(|former| former.good == good)
}

/// Call it before a change. The first one of a trial notes what there is.
pub fn note(
    pass: &mut Pass,
    id: &ResourceId,
    login: &Login,
    (created, joined): (bool, BTreeSet<String>),
) -> Result<(), String> {
    let good = pass.rollback_target().map(|good| good.digest);
    let Some(good) = good.filter(|good| under(pass, id, *good).is_none()) else { return Ok(()) };
    let account = User {
        uid: Some(login.uid),
        system: login.uid < 1000,
        home: login.home.clone().try_into().ok(),
        shell: login.shell.clone().try_into().ok(),
        groups: login.groups.iter().filter_map(|group| group.clone().try_into().ok()).collect(),
        password: login.password.clone().ok().flatten(),
        ssh_keys: Vec::new(),
    };
    let ranges = [("UID", "/etc/subuid"), ("GID", "/etc/subgid")].into_iter().filter_map(|(kind, file)| {
        Some(format!("--key=SUB_{kind}_MIN={}", accounts::first_subordinate(file, id.name())?))
    });
    let periods =
        ["lastday", "mindays", "maxdays", "warndays", "inactive", "expiredate"].iter().zip(&login.ageing);
    let flags = [
        ranges.chain([format!("--comment={}", login.comment)]).collect(),
        periods
            .map(|(name, days)| format!("--{name}={}", if days.is_empty() { "-1" } else { days }))
            .collect(),
    ];
    pass.records.put(&id.to_string(), Former { good, account, gid: login.gid, flags, created, joined })
}

/// The account that this pass restores, if it is a way back.
pub fn due(pass: &Pass, id: &ResourceId) -> Option<Former> {
    under(pass, id, pass.returning_to()?).cloned()
}

/// Whether a rollback may yet need the record.
pub fn is_needed(pass: &Pass, id: &ResourceId) -> bool {
    pass.rollback_target().is_some_and(|good| under(pass, id, good.digest).is_some())
}

impl Former {
    /// The account as it was, but for what `want` declares.
    pub fn beneath(&self, want: &User) -> User {
        let (was, want) = (self.account.clone(), want.clone());
        User {
            uid: want.uid.or(was.uid),
            system: was.system,
            home: want.home.or(was.home),
            shell: want.shell.or(was.shell),
            groups: want.groups.into_iter().chain(was.groups).collect(),
            password: want.password.or(was.password),
            ssh_keys: want.ssh_keys,
        }
    }
}
