//! The ids of users that do not exist yet. They are worked out for all at once, so that they do not depend on which is
//! created first.

use std::{collections::BTreeMap, os::unix::fs::MetadataExt, path::Path};

use trimtab_fleet::{
    Desired,
    spec::{Spec, user::User},
};

use crate::host::{accounts::Table, explain, list, root::Root};

/// The ranges that Debian has, and most other systems.
const FIRST_SYSTEM: u32 = 100;
const FIRST_PERSON: u32 = 1000;
const END: u32 = 60_000;

/// By name, for each declared user that is missing.
pub type Ids = BTreeMap<String, u32>;

pub fn of_new_users(desired: &Desired, root: &Root) -> Result<Ids, String> {
    let declared: BTreeMap<&str, &User> = desired
        .resources
        .iter()
        .filter_map(|resource| {
            if let Spec::User(Some(user)) = &resource.spec { Some((resource.id.name(), user)) } else { None }
        })
        .collect();
    let (users, groups) = (Table::Users.ids(root)?, Table::Groups.ids(root)?);
    // A home outlives its account. So a user that comes back gets its old id, and no other user gets that id.
    let orphaned = |home: &Path| {
        let owner = home.metadata().ok()?.uid();
        ((FIRST_SYSTEM..END).contains(&owner) && users.values().all(|uid| *uid != owner)).then_some(owner)
    };
    let homes = list(Path::new("/home")).map_err(|error| explain("/home", &error))?;
    let owners = homes.iter().filter_map(|home| Some(home.metadata().ok()?.uid()));
    let is_of_declared = |uid: &u32| declared.keys().any(|name| users.get(*name) == Some(uid));
    let mut taken: Vec<_> = owners.filter(|uid| !is_of_declared(uid)).collect();
    // One that is declared absent may have gone already.
    let is_named = |name: &str| {
        desired
            .resources
            .iter()
            .any(|resource| matches!(resource.spec, Spec::User(_)) && resource.id.name() == name)
    };
    taken.extend(users.iter().filter(|(name, _)| !is_named(name)).map(|(_, uid)| *uid));
    // As `useradd` does, it counts on from the last, since a gap may be an account whose files remain.
    let first = taken
        .iter()
        .filter(|uid| (FIRST_PERSON..END).contains(*uid))
        .max()
        .map_or(FIRST_PERSON, |last| last + 1);
    taken.extend(users.values().copied().chain(declared.values().filter_map(|user| user.uid)));

    let mut ids = Ids::new();
    for (&name, user) in declared.iter().filter(|(name, _)| !users.contains_key(**name)) {
        // Its own group gets the same number, and may have been made ahead of it.
        let is_free =
            |id: &u32| !taken.contains(id) && groups.iter().all(|(group, gid)| gid != id || group == name);
        let home = user.home.as_deref().map_or(format!("/home/{name}"), String::from);
        let next = match user.system {
            true => (FIRST_SYSTEM..FIRST_PERSON).rev().find(is_free),
            false => (first..END).find(is_free),
        };
        if let Some(id) = user.uid.or_else(|| orphaned(Path::new(&home))).or(next) {
            taken.push(id);
            ids.insert(name.into(), id);
        }
    }
    Ok(ids)
}
