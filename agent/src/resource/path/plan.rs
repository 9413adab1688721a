//! `file`, `dir` and `link`. They are planned together, since any of them may be found in another's place.

use trimtab_fleet::{
    spec::{
        Kind, Spec,
        file::{Extent, File, Part},
    },
    tree::Content,
};

use super::{
    access::{Names, Wanted},
    action::Action,
};
use crate::{
    engine::{Plan, wrong_spec},
    host::{
        entry::{Body, Node},
        root::Root,
    },
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Want {
    File {
        content: Content,
        access: Wanted,
        secret: bool,
    },
    /// A file whose content is its own once it exists.
    Seeded {
        content: Content,
        access: Wanted,
        secret: bool,
    },
    /// A file that has `parts` in it. It is planned as the [`Want::File`] that those edits give.
    Edited {
        parts: Vec<Part>,
        access: Wanted,
        secret: bool,
    },
    Dir(Wanted),
    Link(String),
    /// Only with `dir` may a directory be removed, and even then only an empty one.
    Absent {
        dir: bool,
    },
}

impl Want {
    /// With `lenient`, an account that is missing is left out.
    pub fn of(kind: Kind, spec: &Spec, secret: bool, root: &Root, lenient: bool) -> Result<Self, String> {
        let resolve = |access| {
            Wanted::resolve(access, root).or_else(|error| {
                lenient
                    .then(|| Wanted { mode: access.mode.map(|mode| mode.0), ..Wanted::default() })
                    .ok_or(error)
            })
        };
        Ok(match spec {
            Spec::File(file @ File { content, access, extent, .. }) => {
                let (content, access) = (content.clone(), resolve(access)?);
                match extent {
                    Extent::Whole => Self::File { content, access, secret },
                    Extent::Initial => Self::Seeded { content, access, secret },
                    Extent::Edit(_) => Self::Edited { parts: file.parts(), access, secret },
                }
            }
            Spec::Dir(dir) => Self::Dir(resolve(&dir.access)?),
            Spec::Link(link) => Self::Link(link.target.clone()),
            Spec::Absent => Self::Absent { dir: kind == Kind::Dir },
            _ => return wrong_spec(),
        })
    }

    /// All of a file that holds no secret.
    pub fn text(text: String) -> Self {
        Self::File {
            content: text.into(),
            access: Wanted { mode: Some(0o644), ..Wanted::default() },
            secret: false,
        }
    }

    pub(super) fn access(&self) -> Wanted {
        match self {
            Self::File { access, .. }
            | Self::Seeded { access, .. }
            | Self::Edited { access, .. }
            | Self::Dir(access) => *access,
            Self::Link(_) | Self::Absent { .. } => Wanted::default(),
        }
    }

    fn describe(&self) -> String {
        match self {
            Self::File { .. } | Self::Seeded { .. } | Self::Edited { .. } => "a file".into(),
            Self::Dir(_) => "a directory".into(),
            Self::Link(target) => format!("a link to {target}"),
            Self::Absent { .. } => "absent".into(),
        }
    }
}

fn describe(node: &Node) -> String {
    match node {
        Node::Absent => "absent".into(),
        Node::File { .. } => "a file".into(),
        Node::Dir { empty: true, .. } => "an empty directory".into(),
        Node::Dir { empty: false, .. } => "a directory with files in it".into(),
        Node::Link { target } => format!("a link to {target}"),
        Node::Special => "a device, socket or pipe".into(),
    }
}

/// Content is described by its size at most, and with `discreet` not even by that: it is or was a secret.
pub fn plan(want: &Want, found: &Node, discreet: bool, names: &Names) -> Plan<Action> {
    let blocked = |obstacle| Plan::blocked(want.describe(), describe(found), obstacle);
    let create = match (want, found) {
        (Want::Absent { .. }, Node::Absent) => return Plan::default(),
        (Want::Link(wanted), Node::Link { target }) if wanted == target => return Plan::default(),
        (_, Node::File { meta, .. })
            if want.access().would_empower(*meta) && !matches!(want, Want::Dir(_)) =>
        {
            let obstacle = "a user has made it set-user-ID or set-group-ID, and it would get the new owner's rights: declare its `mode`";
            return Plan {
                actions: Vec::new(),
                obstacle: Some(obstacle.into()),
                ..want.access().plan(*meta, names)
            };
        }
        (Want::Dir(access), Node::Dir { meta, .. })
        | (Want::Seeded { access, .. }, Node::File { meta, .. }) => return access.plan(*meta, names),
        (Want::Seeded { .. }, Node::Link { .. }) => return Plan::default(),
        (Want::Edited { .. }, _) => {
            return blocked("only a regular file can be edited: declare the file that this leads to");
        }
        (Want::File { content, access, .. }, Node::File { body, size, meta }) => {
            let mut plan = access.plan(*meta, names);
            match body {
                Body::Hashed(digest) if *digest == content.digest() => {}
                // The right mode may let the next look read it.
                Body::Forbidden if !plan.actions.is_empty() => {}
                Body::Forbidden => {
                    return Plan::blocked(
                        "a readable file",
                        "an unreadable file",
                        "the agent may not read it: run it as root, or declare a `mode`",
                    );
                }
                Body::Hashed(_) | Body::Huge => {
                    let sized = |text: &str, size: u64| {
                        if discreet { text.to_owned() } else { format!("{text} ({size} bytes)") }
                    };
                    plan.mismatch(
                        sized("the declared content", content.size()),
                        sized("other content", *size),
                    );
                    plan.actions = vec![Action::Write(content.clone(), access.over(Some(*meta), 0))];
                }
            }
            return plan;
        }
        (_, Node::Special) => {
            return blocked("the agent never replaces a device, socket or pipe: declare another path");
        }
        (_, Node::Dir { empty: false, .. }) => {
            return blocked(
                "the agent never removes a directory with files in it: declare those absent, or move them",
            );
        }
        (Want::Absent { dir: false }, Node::Dir { .. }) => {
            return blocked("it is a directory: declare it as a `dir`");
        }
        (Want::Absent { .. }, _) => Action::Remove,
        (Want::File { content, access, secret } | Want::Seeded { content, access, secret }, _) => {
            Action::Write(content.clone(), access.over(None, if *secret { 0o600 } else { 0o644 }))
        }
        (Want::Dir(access), _) => Action::CreateDir(access.over(None, 0o755)),
        (Want::Link(target), _) => Action::Link(target.clone()),
    };
    let mut plan = Plan::default();
    plan.mismatch(want.describe(), describe(found));
    // A rename cannot put a directory in a file's place, nor a file in a directory's.
    let swaps_with_dir = matches!(want, Want::Dir(_)) || matches!(found, Node::Dir { .. });
    if swaps_with_dir && *found != Node::Absent && create != Action::Remove {
        plan.actions.push(Action::Remove);
    }
    plan.actions.push(create);
    plan
}
