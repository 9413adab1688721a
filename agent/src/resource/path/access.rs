//! Mode, owner and group, which `file` and `dir` share.

use serde::{Deserialize, Serialize};
use trimtab_fleet::spec::access::{Access, Mode};

use super::action::Action;
use crate::{
    engine::Plan,
    host::{
        accounts::Table,
        entry::{Meta, NewMeta},
        root::Root,
    },
};

/// [`Access`] with its names looked up. What is unset stays as the device has it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Wanted {
    pub mode: Option<u32>,
    pub uid: Option<u32>,
    pub gid: Option<u32>,
}

/// What a person would call the owner and the group, where they are not as wanted: as wanted, and as found.
pub type Names = Vec<(&'static str, String, String)>;

impl Wanted {
    pub fn resolve(access: &Access, root: &Root) -> Result<Self, String> {
        Ok(Self {
            mode: access.mode.map(|mode| mode.0),
            uid: access.owner.as_ref().map(|owner| Table::Users.id(root, owner)).transpose()?,
            gid: access.group.as_ref().map(|group| Table::Groups.id(root, group)).transpose()?,
        })
    }

    pub fn exactly(Meta { mode, uid, gid }: Meta) -> Self {
        Self { mode: Some(mode), uid: Some(uid), gid: Some(gid) }
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn or(self, other: Self) -> Self {
        Self { mode: self.mode.or(other.mode), uid: self.uid.or(other.uid), gid: self.gid.or(other.gid) }
    }

    /// What `found` has for the keys that are set here.
    pub fn as_in(self, found: Meta) -> Self {
        Self {
            mode: self.mode.and(Some(found.mode)),
            uid: self.uid.and(Some(found.uid)),
            gid: self.gid.and(Some(found.gid)),
        }
    }

    /// Whether a user's own set-ID file would come to run with another account's rights, without a `mode` that says so.
    pub fn would_empower(self, found: Meta) -> bool {
        let is_changed =
            |wanted: Option<u32>, id, bit| found.mode & bit != 0 && wanted.is_some_and(|wanted| wanted != id);
        self.mode.is_none()
            && found.uid != 0
            && (is_changed(self.uid, found.uid, 0o4000) || is_changed(self.gid, found.gid, 0o2000))
    }

    /// For what takes the place of `old`, or is new.
    pub fn over(self, old: Option<Meta>, default_mode: u32) -> NewMeta {
        NewMeta {
            mode: self.mode.or(old.map(|old| old.mode)).unwrap_or(default_mode),
            uid: self.uid.or(old.map(|old| old.uid)),
            gid: self.gid.or(old.map(|old| old.gid)),
        }
    }

    pub fn names(self, found: Meta, root: &Root) -> Names {
        let name = |(word, table, want, have): (_, Table, Option<u32>, u32)| {
            want.filter(|want| *want != have)
                .map(|want| (word, table.name(root, want), table.name(root, have)))
        };
        let accounts =
            [("owner", Table::Users, self.uid, found.uid), ("group", Table::Groups, self.gid, found.gid)];
        accounts.into_iter().filter_map(name).collect()
    }

    pub fn plan(self, found: Meta, names: &Names) -> Plan<Action> {
        let mut plan = Plan::default();
        names
            .iter()
            .for_each(|(word, want, have)| plan.mismatch(format!("{word} {want}"), format!("{word} {have}")));
        let (uid, gid) = (self.uid.filter(|&uid| uid != found.uid), self.gid.filter(|&gid| gid != found.gid));
        plan.actions.extend(
            uid.or(gid)
                .map(|_| Action::SetOwner(NewMeta { mode: self.mode.unwrap_or(found.mode), uid, gid })),
        );
        if let Some(mode) = self.mode.filter(|&mode| mode != found.mode) {
            plan.close(
                format!("mode {}", Mode(mode)),
                format!("mode {}", Mode(found.mode)),
                [Action::SetMode(mode)],
            );
        }
        plan
    }
}
