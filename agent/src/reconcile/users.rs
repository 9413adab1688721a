//! Converging a user, and the files that hold its SSH keys.

use std::collections::BTreeSet;

use trimtab_fleet::{
    resource::{Resource, ResourceId},
    spec::{Kind, user::User},
};

use super::{Intent, Pass, Standing, converge::Target};
use crate::{
    host::{
        accounts::{self, Login},
        users::has_home,
    },
    kind::{Plan, path::Want, user},
    store::owned::Holding,
    verb::{Errand, UserVerb, Verb},
};

pub struct UserTarget<'a> {
    pub id: &'a ResourceId,
    pub want: Option<&'a User>,
}

impl Pass<'_> {
    pub(super) fn user(
        &mut self,
        resource: &Resource,
        want: Option<&User>,
        waits_for: Option<(ResourceId, Standing)>,
    ) -> Standing {
        let mut standing = self.own(resource, waits_for, &mut UserTarget { id: &resource.id, want });
        for (path, file) in want.map(|want| self.key_files(&resource.id, want)).unwrap_or_default() {
            let kind = if matches!(file, Want::Dir(_)) { Kind::Dir } else { Kind::File };
            if let (Ok(id), Standing::Ready) = (ResourceId::new(kind, &path), standing) {
                standing =
                    self.path(&Resource { id, ..resource.clone() }, &path, file, &resource.watchers, None);
            }
        }
        standing
    }

    /// Those that no other resource declares.
    pub(super) fn key_files(&self, id: &ResourceId, want: &User) -> Vec<(String, Want)> {
        let home = want.home.as_deref().map_or(format!("/home/{}", id.name()), String::from);
        let foreseen =
            Login { uid: 0, gid: 0, home, shell: String::new(), groups: BTreeSet::new(), password: None };
        let login = accounts::login(id.name())
            .ok()
            .flatten()
            .or((self.intent != Intent::Enforce).then_some(foreseen));
        let mut files = login
            .filter(|_| self.host.root.prefix().is_none())
            .map(|login| user::key_files(want, &login))
            .unwrap_or_default();
        files.retain(|(path, _)| {
            !ResourceId::new(Kind::Dir, path).is_ok_and(|dir| self.declared.contains_key(&dir))
        });
        files
    }

    /// Whether the agent created the user, and the groups that it put it in.
    pub(super) fn user_holding(&self, id: &ResourceId) -> (bool, BTreeSet<String>) {
        match self.ledger.holding(id) {
            Holding::User { created, joined } => (created, joined),
            _ => Default::default(),
        }
    }
}

impl Target for UserTarget<'_> {
    fn assess(&mut self, pass: &mut Pass) -> Result<Plan, String> {
        if pass.host.root.prefix().is_some() {
            return Ok(Plan::unsupported("a user", "users"));
        }
        let (found, (created, joined)) = (accounts::login(self.id.name())?, pass.user_holding(self.id));
        let is_missing = |login: &Login| {
            std::fs::symlink_metadata(&login.home)
                .is_err_and(|error| error.kind() == std::io::ErrorKind::NotFound)
        };
        let lacks_home = self.want.is_some_and(|want| (created && has_home(want)) || want.home.is_some())
            && found.as_ref().is_some_and(is_missing);
        Ok(user::plan(self.want, found.as_ref(), &joined, lacks_home))
    }

    fn act(&mut self, pass: &mut Pass, verb: &Verb) -> Result<(), String> {
        let (Verb::Slow(errand), (mut created, mut joined)) = (verb, pass.user_holding(self.id)) else {
            return Ok(());
        };
        match &**errand {
            Errand::User(UserVerb::Create(_)) => created = true,
            Errand::User(UserVerb::Join(groups)) => joined.extend(groups.iter().cloned()),
            _ => return Ok(()),
        }
        pass.ledger.hold(self.id, Holding::User { created, joined })
    }

    fn ended(&mut self, pass: &mut Pass, errand: &Errand, result: &Result<(), String>) {
        let (created, mut joined) = pass.user_holding(self.id);
        let holding = match (errand, result) {
            (Errand::User(UserVerb::Leave(groups)), Ok(())) => {
                joined.retain(|group| !groups.contains(group));
                Holding::User { created, joined }
            }
            (Errand::User(UserVerb::Remove), Ok(())) => Holding::Nothing,
            (Errand::User(UserVerb::Create(_)), Err(_))
                if accounts::login(self.id.name()).is_ok_and(|login| login.is_none()) =>
            {
                Holding::Nothing
            }
            _ => return,
        };
        pass.ledger.update_resource(self.id, |owned| owned.holding = holding);
    }
}
