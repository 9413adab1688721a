//! What the agent can do to a path.

use std::io;

use trimtab_fleet::tree::Content;

use crate::{
    engine::{self, Effect, Pace, Verb},
    host::{
        entry::{Extras, NewMeta},
        explain, fault_point,
        root::Root,
    },
};

const FUTILE: &str =
    "its file system ignores modes and owners, as FAT does, or the agent is not root: remove that key";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    /// Has the file's own `validate` look at what is about to be written.
    Validate(Content),
    Write(Content, NewMeta),
    CreateDir(NewMeta),
    Link(String),
    Remove,
    /// With the mode that it has afterwards.
    SetOwner(NewMeta),
    SetMode(u32),
    SetAttributes(Extras),
}

impl engine::Action for Action {
    fn verb(&self) -> Verb {
        let change = |name| Verb::new(name, Effect::Change, Pace::Instant);
        let adjust = |name| Verb { futile: Some(FUTILE), ..Verb::new(name, Effect::Adjust, Pace::Instant) };
        match self {
            Self::Validate(_) => Verb { supplies: true, ..Verb::slow("validate", Effect::Prepare) },
            Self::Write(..) => change("write"),
            Self::CreateDir(_) => change("create-dir"),
            Self::Link(_) => change("link"),
            Self::Remove => change("remove"),
            Self::SetOwner(_) => adjust("set-owner"),
            Self::SetAttributes(_) => adjust("set-attributes"),
            Self::SetMode(_) => adjust("set-mode"),
        }
    }

    fn failure(&self, error: &str) -> String {
        match self {
            Self::Validate(_) => format!("the new content is not valid: {error}"),
            _ => format!("cannot {}: {error}", self.verb().name),
        }
    }
}

impl Action {
    /// Whether the path holds something else afterwards.
    pub fn replaces(&self) -> bool {
        matches!(self, Self::Write(..) | Self::CreateDir(_) | Self::Link(_) | Self::Remove)
    }

    pub fn carry_out(&self, root: &Root, path: &str) -> Result<(), String> {
        let carry_out = || -> io::Result<()> {
            let entry = fault_point().and_then(|()| root.entry(path))?;
            let result = match self {
                Self::Validate(_) => Ok(()),
                Self::Write(content, meta) => entry.write(content, *meta),
                Self::CreateDir(meta) => entry.make_dir(*meta),
                Self::Link(target) => entry.make_link(target),
                Self::Remove => entry.remove(),
                Self::SetOwner(meta) => entry.change_owner(*meta),
                Self::SetMode(mode) => entry.set_mode(*mode),
                Self::SetAttributes(extras) => entry.set_extras(extras),
            };
            // A mode or an owner that is not kept is no error of its own.
            match (result.is_err() || !self.replaces()) && entry.is_immutable() {
                true => Err(io::Error::other(
                    "it or its directory is immutable or append-only: see `lsattr`, and run `chattr -ia`",
                )),
                false => result,
            }
        };
        carry_out().map_err(|error| explain(path, &error))
    }
}
