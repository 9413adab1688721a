//! Converging a path, and keeping the record of who owns it.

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
    apply::{Subject, apply, explain},
    host::{
        Init,
        root::{Body, NewMeta, Node},
    },
    kind::{
        Plan,
        path::{self, Want},
    },
    store::ledger::{DAEMON_RELOAD, Made, Original, OwnedPath},
    verb::{PathVerb, Verb},
};

pub struct PathTarget<'a> {
    pub path: &'a str,
    pub want: Want,
    /// The record that it should have. `None` while it is being pruned.
    claim: Option<OwnedPath>,
    follow: bool,
    pub found: Node,
}

impl<'a> PathTarget<'a> {
    pub fn pruning(path: &'a str, want: Want) -> Self {
        Self { path, want, claim: None, follow: false, found: Node::Absent }
    }
}

impl Pass<'_> {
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

    /// Converges `path` on behalf of `resource`.
    pub(super) fn path(
        &mut self,
        resource: &Resource,
        path: &str,
        want: Want,
        watchers: &[Watcher],
        waits_for: Option<(ResourceId, Standing)>,
    ) -> Standing {
        let spec = Some(resource.digest);
        let cause = if self.ledger.paths.get(path).is_some_and(|owned| owned.spec == spec) {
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
        let (id, keep, secret) = (&resource.id, resource.keep, resource.holds_secret());
        let claim = OwnedPath {
            resource: id.clone(),
            spec,
            original: Original::Untouched,
            made,
            secret,
            keep,
            watchers: watchers.to_vec(),
        };
        let job = Job { id, key: path.into(), spec, cause, watchers, waits_for };
        self.converge(&job, &mut PathTarget { claim: Some(claim), ..PathTarget::pruning(path, want) })
    }

    /// Creates the directories above `path`. Each is recorded, so that pruning takes it away again.
    fn make_parents(&mut self, path: &str) -> Result<(), String> {
        self.host.root.create().map_err(|error| explain("`root`", &error))?;
        for parent in ancestors(path).collect::<Vec<_>>().into_iter().rev() {
            match self.host.root.observe(parent, true).map_err(|error| explain(parent, &error))? {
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
            let create = Verb::Path(PathVerb::CreateDir(NewMeta { mode: 0o755, uid: None, gid: None }));
            apply(self.host, Subject { name: parent, follow: true }, &create)?;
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
            .entry(self.path, self.follow)
            .and_then(|entry| entry.read())
            .map_err(|error| explain(self.path, &error))
    }

    /// Records the claim, and what is there as the original unless one is recorded already.
    fn take_over(&self, pass: &mut Pass, changing: bool) -> Result<(), String> {
        let Some(claim) = self.claim.clone() else { return Ok(()) };
        let recorded = pass.ledger.paths.get(self.path).map(|owned| owned.original.clone());
        let original = match (recorded.filter(|original| *original != Original::Untouched), &self.found) {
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

    /// Keeps a copy of content that is about to go, unless the agent wrote it or has it as the original.
    fn save_hand_edit(&self, pass: &Pass) -> Result<(), String> {
        let (Node::File { body, .. }, Some(owned)) = (&self.found, pass.ledger.paths.get(self.path)) else {
            return Ok(());
        };
        let is_known = |digest| {
            owned.made == Made::File(digest)
                || matches!(owned.original, Original::File { sha256, .. } if sha256 == digest)
        };
        if owned.original == Original::Untouched || matches!(*body, Body::Hashed(digest) if is_known(digest))
        {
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
        let (root, owned) = (pass.host.root.clone(), pass.ledger.paths.get(self.path));
        // A directory may be a link to one, as /lib is. Only a link that we made ourselves is replaced.
        self.follow = matches!(self.want, Want::Dir(_)) && owned.is_none_or(|owned| owned.made != Made::Link);
        self.found = root.observe(self.path, self.follow).map_err(|error| explain(self.path, &error))?;
        let discreet = owned.into_iter().chain(&self.claim).any(|owned| owned.secret);
        let plan = path::plan(&self.want, &self.found, discreet, &|table, id| table.name(&root, id));
        if plan.gaps.is_empty() && pass.intent == Intent::Enforce {
            // Nothing is about to change, so a record that cannot be written now can wait for a later pass.
            let _ = self.take_over(pass, false);
        }
        Ok(plan)
    }

    fn act(&mut self, pass: &mut Pass, verb: &Verb) -> Result<(), String> {
        if !verb.sets_access()
            && unit_of_file(self.path).is_some()
            && matches!(pass.host.init, Init::Systemd(_))
        {
            pass.ledger.pending.put_anyway(DAEMON_RELOAD, ());
        }
        if pass.intent != Intent::Enforce {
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
        apply(pass.host, Subject { name: self.path, follow: self.follow }, verb)
    }
}
