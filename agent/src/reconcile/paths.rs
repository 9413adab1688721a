//! Converging a path, and keeping the record of who owns it.
//!
//! Records go by where a path really is, with the links above it followed: /lib/x and /usr/lib/x
//! are one file, and /opt/current/x is another file after every switch of that link.

use std::io;

use trimtab_fleet::{
    Digest,
    resource::{Resource, ResourceId, Watcher},
    spec::{Kind, Spec, path::ancestors, service::unit_of_file},
    status::Cause,
};

use super::{
    Intent, Pass, Standing,
    converge::{Job, Target},
};
use crate::{
    apply::{apply, explain},
    host::{
        Init,
        entry::{Body, NewMeta, Node},
    },
    kind::{
        Plan,
        path::{self, Want},
    },
    store::ledger::{DAEMON_RELOAD, Made, Original, OwnedPath},
    verb::{PathVerb, Verb},
};

pub struct PathTarget<'a> {
    /// From [`Pass::locate`].
    path: &'a str,
    pub want: Want,
    /// The record that it should have. `None` while it is being pruned.
    claim: Option<OwnedPath>,
    read_by_systemd: bool,
    pub found: Node,
}

impl<'a> PathTarget<'a> {
    pub fn pruning(path: &'a str, want: Want, resource: &ResourceId) -> Self {
        let read_by_systemd =
            resource.path().is_none_or(|written| unit_of_file(written).or(unit_of_file(path)).is_some());
        Self { path, want, claim: None, read_by_systemd, found: Node::Absent }
    }
}

impl Pass<'_> {
    /// Where `path` really is. A directory may itself be a link to one, as /lib is, unless we made that link.
    pub(super) fn locate(&self, path: &str, is_dir: bool) -> Result<String, String> {
        let (root, failed) = (&self.host.root, |error| explain(path, &error));
        let location = root.locate(path, false).map_err(failed)?;
        let is_foreign_link = is_dir
            && self.ledger.paths.get(&location).is_none_or(|owned| owned.made != Made::Link)
            && matches!(root.observe(&location).map_err(failed)?, Node::Link { .. });
        if !is_foreign_link {
            return Ok(location);
        }
        let target = root.locate(path, true).map_err(failed)?;
        match root.observe(&target).map_err(failed)? {
            Node::Dir { .. } => Ok(target),
            _ => Err(format!(
                "it is a link to {target}, which is no directory: create or mount that, or remove the link"
            )),
        }
    }

    pub(super) fn declared_path(
        &mut self,
        resource: &Resource,
        spec: &Spec,
        waits_for: Option<(ResourceId, Standing)>,
    ) -> Standing {
        match Want::of(resource.id.kind(), spec, resource.holds_secret(), &self.host.root) {
            Ok(Some(want)) => self.path(resource, resource.id.name(), want, &resource.watchers, waits_for),
            Ok(None) => Standing::Ready,
            Err(reason) => self.give_up(&resource.id, &reason),
        }
    }

    /// Converges `written` on behalf of `resource`.
    pub(super) fn path(
        &mut self,
        resource: &Resource,
        written: &str,
        want: Want,
        watchers: &[Watcher],
        waits_for: Option<(ResourceId, Standing)>,
    ) -> Standing {
        let (id, spec, keep, secret) =
            (&resource.id, Some(resource.digest), resource.keep, resource.holds_secret());
        let path = match self.locate(written, matches!(want, Want::Dir(_))) {
            Ok(path) => path,
            Err(reason) => return self.give_up(id, &reason),
        };
        if let Some((first, digest)) = self.claimed.get(&path).cloned() {
            return match self.standings.get(&first).filter(|_| digest == resource.digest) {
                Some(standing) => *standing,
                None => self.give_up(
                    id,
                    &format!("a link makes it the same path as {first}: declare only one of the two"),
                ),
            };
        }
        self.claimed.insert(path.clone(), (id.clone(), resource.digest));

        let cause = if self.ledger.paths.get(&path).is_some_and(|owned| owned.spec == spec) {
            Cause::Local
        } else {
            Cause::Commit
        };
        let made = match &want {
            Want::File { content, .. } => Made::File(content.digest()),
            Want::Dir(_) => Made::Dir,
            Want::Link(_) => Made::Link,
            Want::Absent { .. } => Made::Nothing,
        };
        let claim = OwnedPath {
            resource: id.clone(),
            spec,
            original: Original::Untouched,
            made,
            secret,
            keep,
            watchers: watchers.to_vec(),
        };
        let job = Job { id, key: path.clone(), spec, cause, watchers, waits_for };
        self.converge(&job, &mut PathTarget { claim: Some(claim), ..PathTarget::pruning(&path, want, id) })
    }

    /// In a prediction, what would have been removed by now counts as gone.
    fn observe_path(&self, path: &str) -> io::Result<Node> {
        let is_gone = |entry: io::Result<std::fs::DirEntry>| {
            entry.is_ok_and(|entry| self.removed.contains(&format!("{path}/{}", entry.file_name().display())))
        };
        Ok(match self.host.root.observe(path)? {
            _ if self.removed.contains(path) => Node::Absent,
            Node::Dir { empty: false, meta } if !self.removed.is_empty() => {
                Node::Dir { empty: std::fs::read_dir(self.host.root.outside(path))?.all(is_gone), meta }
            }
            node => node,
        })
    }

    /// Creates the directories above `path`. Each is recorded, so that pruning takes it away again.
    fn make_parents(&mut self, path: &str) -> Result<(), String> {
        self.host.root.create().map_err(|error| explain("`root`", &error))?;
        for parent in ancestors(path).collect::<Vec<_>>().into_iter().rev() {
            match self.host.root.observe(parent).map_err(|error| explain(parent, &error))? {
                Node::Dir { .. } => continue,
                Node::Absent => {}
                _ => return Err(format!("{parent} is not a directory: move it, or declare another path")),
            }
            if self.ledger.paths.get(parent).is_none() {
                let resource = ResourceId::new(Kind::Dir, parent)?;
                let implied = OwnedPath {
                    resource,
                    spec: None,
                    original: Original::Nothing,
                    made: Made::Dir,
                    secret: false,
                    keep: false,
                    watchers: Vec::new(),
                };
                self.ledger.paths.put(parent, implied).map_err(|error| unrecorded(&error))?;
            }
            apply(
                self.host,
                parent,
                &Verb::Path(PathVerb::CreateDir(NewMeta { mode: 0o755, uid: None, gid: None })),
            )?;
        }
        Ok(())
    }
}

fn unrecorded(error: &io::Error) -> String {
    explain("`state_dir`", error)
}

impl PathTarget<'_> {
    fn read(&self, pass: &Pass) -> Result<Vec<u8>, String> {
        pass.host
            .root
            .entry(self.path)
            .and_then(|entry| entry.read())
            .map_err(|error| explain(self.path, &error))
    }

    /// The original on record. What was found as wanted has none until the wish changes: a file that
    /// someone puts where it should be absent is drift, and must not come back when that is pruned.
    fn settled_original(&self, pass: &Pass) -> Option<Original> {
        let owned = pass.ledger.paths.get(self.path)?;
        let same_wish = self.claim.as_ref().is_none_or(|claim| claim.spec == owned.spec);
        Some(owned.original.clone()).filter(|original| *original != Original::Untouched || same_wish)
    }

    /// Records the claim, and what is there as the original unless that is settled.
    fn take_over(&self, pass: &mut Pass, changing: bool) -> Result<(), String> {
        let Some(claim) = self.claim.clone() else { return Ok(()) };
        let original = match (self.settled_original(pass), &self.found) {
            // The rest of the record follows once the change has been seen to work.
            (Some(_), _) if changing => return Ok(()),
            (Some(original), _) => original,
            (None, Node::File { meta, .. }) => {
                let bytes = self.read(pass)?;
                pass.ledger.keep_original(self.path, &bytes).map_err(|error| unrecorded(&error))?;
                Original::File { sha256: Digest::of(&bytes), meta: *meta }
            }
            (None, Node::Link { target }) => Original::Link { target: target.clone() },
            (None, Node::Dir { meta, .. }) if changing => Original::Dir { meta: *meta },
            (None, Node::Absent) if changing => Original::Nothing,
            (None, Node::Dir { .. } | Node::Absent | Node::Special) => Original::Untouched,
        };
        pass.ledger.paths.put(self.path, OwnedPath { original, ..claim }).map_err(|error| unrecorded(&error))
    }

    /// Keeps a copy of content that is about to go, unless the agent wrote it or keeps it as the original.
    fn save_hand_edit(&self, pass: &Pass) -> Result<(), String> {
        let (Node::File { body, .. }, Some(original)) = (&self.found, self.settled_original(pass)) else {
            return Ok(());
        };
        let made = pass.ledger.paths.get(self.path).map(|owned| owned.made);
        let is_known = |digest| {
            made == Some(Made::File(digest))
                || matches!(original, Original::File { sha256, .. } if sha256 == digest)
        };
        if matches!(*body, Body::Hashed(digest) if is_known(digest)) {
            return Ok(());
        }
        match pass.saved.keep(self.path, &self.read(pass)?) {
            Ok(copy) => tracing::info!("the edited {} is saved as {}", self.path, copy.display()),
            // On a full disk the repair matters more than the edit.
            Err(error) => tracing::warn!("the edited {} could not be saved: {error}", self.path),
        }
        Ok(())
    }
}

impl Target for PathTarget<'_> {
    fn assess(&mut self, pass: &mut Pass) -> Result<Plan, String> {
        self.found = pass.observe_path(self.path).map_err(|error| explain(self.path, &error))?;
        let discreet =
            pass.ledger.paths.get(self.path).into_iter().chain(&self.claim).any(|owned| owned.secret);
        let plan =
            path::plan(&self.want, &self.found, discreet, &|table, id| table.name(&pass.host.root, id));
        if plan.gaps.is_empty() && pass.intent == Intent::Enforce {
            // Nothing is about to change, so a record that cannot be written now can wait for a later pass.
            let _ = self.take_over(pass, false);
        }
        Ok(plan)
    }

    fn act(&mut self, pass: &mut Pass, verb: &Verb) -> Result<(), String> {
        let on_dir =
            matches!(verb, Verb::Path(PathVerb::CreateDir(_))) || matches!(self.found, Node::Dir { .. });
        if self.read_by_systemd
            && !on_dir
            && !verb.sets_access()
            && matches!(pass.host.init, Init::Systemd(_))
        {
            pass.ledger.pending.put_anyway(DAEMON_RELOAD, ());
        }
        if pass.intent != Intent::Enforce {
            match verb {
                Verb::Path(PathVerb::Remove) => pass.removed.insert(self.path.into()),
                _ => pass.removed.remove(self.path),
            };
            return Ok(());
        }
        if !verb.sets_access() {
            self.save_hand_edit(pass)?;
        }
        if self.found == Node::Absent {
            pass.make_parents(self.path)?;
        }
        // An unreadable file cannot be copied until its mode is mended, and mending that loses nothing.
        if !matches!(self.found, Node::File { body: Body::Forbidden, .. }) || !verb.sets_access() {
            self.take_over(pass, true)?;
        }
        apply(pass.host, self.path, verb)?;
        pass.relinked |= matches!(self.found, Node::Link { .. });
        Ok(())
    }
}
