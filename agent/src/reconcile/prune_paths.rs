//! Removing the paths that the agent made, and giving back those that it took over.

use std::time::Duration;

use trimtab_fleet::{
    resource::Resource,
    spec::{Spec, path::is_below},
};

use super::{
    Intent, Pass, Standing,
    converge::{Job, Target},
    leftovers::Leftovers,
    path_target::PathTarget,
};
use crate::{
    host::{
        entry::{Body, Node},
        explain,
    },
    kind::{Plan, access::Wanted, path::Want},
    store::owned::{Made, Original, OwnedPath, Share},
    verb::Verb,
};

impl Pass<'_> {
    /// Prunes what is in the way of a path, and what a service must not find when it starts again.
    pub(super) fn prune_ahead_of(&mut self, resource: &Resource, leftovers: &mut Leftovers) {
        if leftovers.paths.is_empty() {
            return;
        }
        let Some(written) = resource.id.path() else {
            return self.prune_where(leftovers, |_, owned| {
                owned.watchers.iter().any(|watcher| watcher.id == resource.id)
            });
        };
        let located = self.locate(written, false).unwrap_or_else(|_| written.into());
        let is_dir = matches!(resource.spec, Spec::Dir(_));
        self.prune_where(leftovers, |path, _| {
            [written, &located].iter().any(|own| is_below(own, path) || (!is_dir && is_below(path, own)))
        });
    }

    pub(super) fn prune_rest(&mut self, leftovers: &mut Leftovers) {
        // A changed link changes where other paths lead, so the next pass says what is left over.
        if self.relinked {
            return self.look_again(Duration::ZERO);
        }
        if leftovers.stopping.is_none() {
            // A held service may go on needing its file, which goes when that service's turn comes.
            leftovers.paths.retain(|(_, owned)| {
                !owned.watchers.iter().any(|watcher| self.declared.contains_key(&watcher.id))
            });
            self.prune_where(leftovers, |_, _| true);
        }
    }

    pub(super) fn prune_where(
        &mut self,
        leftovers: &mut Leftovers,
        chosen: impl Fn(&str, &OwnedPath) -> bool,
    ) {
        for (path, owned) in
            leftovers.paths.extract_if(.., |(path, owned)| chosen(path, owned)).collect::<Vec<_>>()
        {
            if !self.claimed.contains_key(&path) {
                self.prune_path(&path, &owned);
            }
        }
    }

    /// Whether a seeded file is anything but its seed. In doubt it is.
    fn is_data(&self, path: &str, owned: &OwnedPath) -> bool {
        !matches!(self.host.root.observe(path), Ok(Node::File { body: Body::Hashed(digest), .. }) if owned.made == Made::File(digest))
    }

    fn prune_path(&mut self, path: &str, owned: &OwnedPath) {
        let want = match &owned.original {
            _ if self.host.is_lifeline(path) => None,
            // If a link has taken the place of a directory above it, the record is about something else.
            _ if owned.keep || self.locate(path, false).is_ok_and(|location| location != path) => None,
            _ if let Share::Edit(trace) = &owned.share => Some(Want::Edited {
                edit: trace.edit.clone(),
                content: String::new().into(),
                access: Wanted::default(),
                secret: owned.secret,
            }),
            _ if owned.share == Share::Seed && self.is_data(path, owned) => None,
            Original::Untouched => None,
            Original::Nothing => Some(Want::Absent { dir: owned.made == Made::Dir }),
            Original::Dir { meta } => Some(Want::Dir(Wanted::exactly(*meta))),
            Original::Link { target } => Some(Want::Link(target.clone())),
            Original::File { sha256, meta } => {
                let content = match self.ledger.original(path, *sha256) {
                    Ok(content) => content,
                    Err(error) => {
                        self.give_up(&owned.resource, &explain("its original", &error));
                        return;
                    }
                };
                if content.is_none() && self.intent == Intent::Enforce {
                    tracing::warn!("the original of {path} is lost, so the file stays as it is");
                }
                content.map(|content| Want::File { content, access: Wanted::exactly(*meta), secret: false })
            }
        };
        if self.intent == Intent::Enforce {
            self.host.root.entry(path).iter().for_each(|entry| entry.discard_draft());
        }
        let is_done = want.is_none_or(|want| {
            let job = Job { watchers: &owned.watchers, ..Job::pruning(&owned.resource, path.into()) };
            self.converge(
                &job,
                &mut Sparing { inner: PathTarget::pruning(path, want, &owned.resource), made: owned.made },
            ) == Standing::Ready
        });
        // While something of ours is still inside a directory, its record must stay too.
        let holds_more =
            owned.is_own_dir() && self.ledger.paths.iter().any(|(other, _)| is_below(other, path));
        if is_done && !holds_more {
            self.ledger.forget_path(path);
        }
    }
}

/// Pruning that leaves data alone: a directory with files in it, or whatever has taken a directory's place.
struct Sparing<'a> {
    inner: PathTarget<'a>,
    made: Made,
}

impl Target for Sparing<'_> {
    fn assess(&mut self, pass: &mut Pass) -> Result<Plan, String> {
        let plan = self.inner.assess(pass)?;
        let replaced = self.made == Made::Dir
            && !matches!(self.inner.found, Node::Dir { .. })
            && matches!(self.inner.want, Want::Absent { .. } | Want::Dir(_));
        Ok(if plan.obstacle.is_some() || replaced { Plan::default() } else { plan })
    }

    fn act(&mut self, pass: &mut Pass, verb: &Verb) -> Result<(), String> {
        self.inner.act(pass, verb)
    }
}
