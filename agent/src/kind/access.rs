//! Mode, owner and group, which `file` and `dir` share.

use trimtab_fleet::spec::access::{Access, Mode};

use super::Plan;
use crate::{
    host::{
        accounts::Table,
        entry::{Meta, NewMeta},
        root::Root,
    },
    verb::{PathVerb, Verb},
};

/// [`Access`] with its names looked up. What is unset stays as the device has it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Wanted {
    pub mode: Option<u32>,
    pub uid: Option<u32>,
    pub gid: Option<u32>,
}

/// Turns a user or group number into what a person would call it.
pub type Names<'a> = &'a dyn Fn(Table, u32) -> String;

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

    /// For what takes the place of `old`, or is new.
    pub fn over(self, old: Option<Meta>, default_mode: u32) -> NewMeta {
        NewMeta {
            mode: self.mode.or(old.map(|old| old.mode)).unwrap_or(default_mode),
            uid: self.uid.or(old.map(|old| old.uid)),
            gid: self.gid.or(old.map(|old| old.gid)),
        }
    }

    pub fn plan(self, found: Meta, names: Names) -> Plan {
        let mut plan = Plan::default();
        let (uid, gid) = (self.uid.filter(|&uid| uid != found.uid), self.gid.filter(|&gid| gid != found.gid));
        for (word, table, want, have) in
            [("owner", Table::Users, uid, found.uid), ("group", Table::Groups, gid, found.gid)]
        {
            if let Some(want) = want {
                plan.gap(format!("{word} {}", names(table, want)), format!("{word} {}", names(table, have)));
            }
        }
        if !plan.gaps.is_empty() {
            plan.verbs.push(Verb::Path(PathVerb::SetOwner { uid, gid }));
        }
        if let Some(mode) = self.mode.filter(|&mode| mode != found.mode) {
            plan.gap(format!("mode {}", Mode(mode)), format!("mode {}", Mode(found.mode)));
            plan.verbs.push(Verb::Path(PathVerb::SetMode(mode)));
        }
        plan
    }
}
