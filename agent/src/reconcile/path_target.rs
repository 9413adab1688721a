//! The steps of converging one path: what it should hold, what to keep of it, and what to record.

use std::io;

use trimtab_fleet::{
    Digest,
    resource::ResourceId,
    spec::{Kind, file::Edit, service::unit_of_file},
    tree::Content,
};

use super::{Intent, Pass, converge::Target};
use crate::{
    apply::apply,
    host::{
        Init,
        entry::{Body, Node},
        explain,
        packages::is_source,
        program::Program,
    },
    kind::{
        Plan,
        edit::{self, Trace},
        path::{self, Want},
    },
    store::{
        ledger::{DAEMON_RELOAD, PACKAGE_INDEX},
        owned::{Made, Original, OwnedPath, Share},
    },
    verb::{Errand, PathVerb, Verb},
};

pub struct PathTarget<'a> {
    /// From [`Pass::locate`].
    pub path: &'a str,
    pub want: Want,
    /// The record that it should have. `None` while it is being pruned.
    pub claim: Option<OwnedPath>,
    pub validate: Option<Program>,
    pub read_by_systemd: bool,
    pub found: Node,
}

impl<'a> PathTarget<'a> {
    pub fn pruning(path: &'a str, want: Want, resource: &ResourceId) -> Self {
        let read_by_systemd = resource.kind() == Kind::Service
            || resource.path().and_then(unit_of_file).or(unit_of_file(path)).is_some();
        Self { path, want, claim: None, validate: None, read_by_systemd, found: Node::Absent }
    }
}

pub fn unrecorded(error: &io::Error) -> String {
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
        let Some(mut claim) = self.claim.clone() else { return Ok(()) };
        // A new seed is not what the file was started with.
        if let (Share::Seed, Some(owned), Node::File { body: Body::Hashed(digest), .. }) =
            (&claim.share, pass.ledger.paths.get(self.path), &self.found)
            && claim.made != Made::File(*digest)
        {
            claim.made = owned.made;
        }
        let original = match (self.settled_original(pass), &self.found) {
            // The rest of the record follows once the change has been seen to work.
            (Some(_), _) if changing => {
                let edited =
                    pass.ledger.paths.get(self.path).filter(|_| matches!(claim.share, Share::Edit(_)));
                let Some(owned) = edited.cloned() else { return Ok(()) };
                let share = self.share_while_changing(pass, claim.share);
                return pass
                    .ledger
                    .paths
                    .put(self.path, OwnedPath { share, ..owned })
                    .map_err(|error| unrecorded(&error));
            }
            (Some(original), _) => original,
            (None, Node::File { .. } | Node::Link { .. }) if claim.share == Share::Seed => {
                Original::Untouched
            }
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

    fn trace<'p>(&self, pass: &'p Pass) -> Option<&'p Trace> {
        match &pass.ledger.paths.get(self.path)?.share {
            Share::Edit(trace) => Some(trace),
            Share::Whole | Share::Seed => None,
        }
    }

    fn share_while_changing(&self, pass: &Pass, share: Share) -> Share {
        match share {
            Share::Edit(trace) => Share::Edit(trace.and(self.trace(pass))),
            other => other,
        }
    }

    /// The whole file that an edit, or taking one back, comes to. `None` where that is what [`Self::want`] says already.
    fn edited(&mut self, pass: &Pass) -> Result<Option<Want>, String> {
        let Want::Edited { edit, content, access, secret } = &self.want else { return Ok(None) };
        let owned = pass.ledger.paths.get(self.path);
        let base = match (&self.found, owned) {
            (Node::Absent, _) if self.claim.is_some() && matches!(edit, Edit::Words { .. }) => {
                return Err(
                    "there is no such file, and a few words alone would not make one: check its path".into(),
                );
            }
            (Node::Absent, _) => Vec::new(),
            // While all of it was the agent's, none of the device's own was in it.
            (
                Node::File { body: Body::Hashed(digest), .. },
                Some(owned @ OwnedPath { share: Share::Whole, .. }),
            ) if owned.made == Made::File(*digest) => match owned.original {
                Original::File { sha256, .. } => pass
                    .ledger
                    .original(self.path, sha256)
                    .map_err(|error| unrecorded(&error))?
                    .map_or_else(|| self.read(pass), |original| Ok(original.bytes().into()))?,
                _ => Vec::new(),
            },
            (Node::File { .. }, _) => self.read(pass)?,
            _ => return Ok(None),
        };
        let bytes = match (self.claim.is_some(), self.trace(pass)) {
            (false, Some(trace)) => trace.undo(&base)?,
            (_, earlier) => {
                let (bytes, trace) = edit::apply(&base, edit, content.bytes(), earlier)?;
                self.claim.iter_mut().for_each(|claim| claim.share = Share::Edit(trace.clone()));
                bytes
            }
        };
        let is_ours = self.found == Node::Absent
            || (self.claim.is_none() && owned.is_some_and(|owned| owned.original == Original::Nothing));
        Ok(Some(match bytes.is_empty() && is_ours {
            true => Want::Absent { dir: false },
            false => Want::File { content: Content::new(bytes), access: *access, secret: *secret },
        }))
    }

    /// Puts `validate` before a write, unless it has accepted that content before.
    fn add_validation(&self, pass: &Pass, plan: &mut Plan) {
        let write = plan.verbs.iter().find_map(|verb| {
            if let Verb::Path(PathVerb::Write(content, _)) = verb { Some(content.clone()) } else { None }
        });
        let (Some(program), Some(content)) = (&self.validate, write) else { return };
        let spec = self.claim.as_ref().and_then(|claim| claim.spec);
        let was_in_place = pass.ledger.paths.get(self.path).is_some_and(|owned| {
            owned.spec == spec && owned.share == Share::Whole && owned.made == Made::File(content.digest())
        });
        if !was_in_place
            && pass.memory.get(self.path).and_then(|memory| memory.validated) != Some(content.digest())
        {
            plan.verbs.insert(0, Errand::Validate(program.clone(), content).into());
        }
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
        let edited = match self.edited(pass) {
            Ok(edited) => edited,
            Err(reason) => return Ok(Plan::blocked("an edited file", "one that cannot be edited", reason)),
        };
        let want = edited.as_ref().unwrap_or(&self.want);
        let mut plan = path::plan(want, &self.found, discreet, &|table, id| table.name(&pass.host.root, id));
        self.add_validation(pass, &mut plan);
        if plan.gaps.is_empty() && pass.intent == Intent::Enforce {
            // Nothing is about to change, so a record that cannot be written now can wait for a later pass.
            let _ = self.take_over(pass, false);
        }
        Ok(plan)
    }

    fn ended(&mut self, pass: &mut Pass, errand: &Errand, result: &Result<(), String>) {
        if let (Errand::Validate(_, content), Ok(())) = (errand, result) {
            pass.memory.entry(self.path.into()).or_default().validated = Some(content.digest());
        }
    }

    fn act(&mut self, pass: &mut Pass, verb: &Verb) -> Result<(), String> {
        if verb.is_preparation() {
            return Ok(());
        }
        if is_source(self.path) && !verb.sets_access() {
            pass.ledger.pending.put_anyway(PACKAGE_INDEX, ());
            pass.index.overtaken = true;
        }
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
            pass.foreseen.extend(
                self.claim
                    .iter()
                    .filter(|_| !verb.sets_access())
                    .filter_map(|claim| claim.resource.path().map(String::from)),
            );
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
            let owner = match verb {
                Verb::Path(PathVerb::Write(_, meta) | PathVerb::CreateDir(meta)) => meta.uid,
                _ => None,
            };
            pass.make_parents(self.path, owner)?;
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
