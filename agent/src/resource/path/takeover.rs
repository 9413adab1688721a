//! What is kept and recorded before a path is changed, so that pruning can give it back.

use std::io;

use trimtab_fleet::{
    resource::ResourceId,
    spec::{Kind, path::ancestors},
};

use super::{
    access::Wanted,
    action::Action,
    locate::read,
    record::{Made, Original, PathRecord, Share},
};
use crate::{
    engine::Pass,
    host::{
        entry::{Body, NewMeta, Node},
        explain,
    },
    state::saved::Saved,
};

pub struct Takeover<'a> {
    pub path: &'a str,
    pub found: &'a Node,
    /// The record that it should have. `None` while it is being pruned.
    pub claim: Option<&'a PathRecord>,
}

impl Takeover<'_> {
    /// Carries out `action`, after all that must be on disk before it.
    pub fn carry_out(&self, pass: &mut Pass, action: &Action) -> Result<(), String> {
        let unsaved = if action.replaces() { self.save_hand_edit(pass)? } else { None };
        if *self.found == Node::Absent {
            let owner =
                if let Action::Write(_, meta) | Action::CreateDir(meta) = action { meta.uid } else { None };
            make_parents(pass, self.path, owner)?;
        }
        // An unreadable file cannot be copied until its mode is mended, and mending that loses nothing.
        if action.replaces() || !matches!(self.found, Node::File { body: Body::Forbidden, .. }) {
            self.record(pass, true)?;
        }
        action.carry_out(&pass.host.root, self.path)?;
        if let Some(error) = unsaved {
            pass.records.note_lost_edit(self.path, &error);
        }
        Ok(())
    }

    /// The original on record. What was found as wanted has none until the wish changes: a file that
    /// someone puts where it should be absent is drift, and must not come back when that is pruned.
    fn settled_original(&self, pass: &Pass) -> Option<Original> {
        let record = pass.records.get::<PathRecord>(self.path)?;
        let same_wish = self.claim.is_none_or(|claim| claim.spec == record.spec);
        Some(record.original.clone()).filter(|original| *original != Original::Untouched || same_wish)
    }

    /// Records the claim, and what is there as the original unless that is settled.
    pub fn record(&self, pass: &mut Pass, changing: bool) -> Result<(), String> {
        let Some(mut claim) = self.claim.cloned() else { return Ok(()) };
        let record = pass.records.get::<PathRecord>(self.path);
        // A new seed is not what the file was started with.
        if let (Share::Seed, Some(record), Node::File { body: Body::Hashed(digest), .. }) =
            (&claim.share, record, self.found)
            && claim.made != Made::File(*digest)
        {
            claim.made = record.made;
        }
        let settled = self.settled_original(pass);
        // A seeded file is never copied, so it is settled by its first record.
        let is_known = settled.is_some() || claim.share == Share::Seed;
        claim.declared = claim.declared.or(record.map(|record| record.declared).unwrap_or_default());
        claim.extras = match record.filter(|_| is_known) {
            Some(record) => record.extras.clone(),
            None if *self.found == Node::Absent => None,
            None => pass
                .host
                .root
                .entry(self.path)
                .and_then(|entry| entry.extras())
                .map_err(|error| explain(self.path, &error))?,
        };
        let original = match (settled, self.found) {
            // The rest of the record follows once the change has been seen to work.
            (Some(_), _) if changing => {
                let Some(record) = record.filter(|_| claim.share != Share::Whole) else { return Ok(()) };
                let share = match claim.share {
                    Share::Edit(trace) => Share::Edit(trace.and(record.trace())),
                    Share::Whole | Share::Seed => record.share.clone(),
                };
                return pass
                    .records
                    .put(self.path, PathRecord { share, declared: claim.declared, ..record.clone() });
            }
            (Some(original), _) => original,
            (None, Node::File { .. } | Node::Link { .. }) if claim.share == Share::Seed => {
                Original::Untouched
            }
            (None, Node::File { meta, .. }) => {
                let content = read(pass, self.path)?;
                pass.records.keep_original(self.path, &content)?;
                Original::File { sha256: content.digest(), meta: *meta }
            }
            (None, Node::Link { target }) if target.contains(char::REPLACEMENT_CHARACTER) => {
                return Err(
                    "it is a link whose target is not in UTF-8, and could not be given back: remove it"
                        .into(),
                );
            }
            (None, Node::Link { target }) => Original::Link { target: target.clone() },
            (None, Node::Dir { meta, .. }) if changing => Original::Dir { meta: *meta },
            (None, Node::Absent) if changing => Original::Nothing,
            (None, Node::Dir { .. } | Node::Absent | Node::Special) => Original::Untouched,
        };
        pass.records.put(self.path, PathRecord { original, ..claim })
    }

    /// Keeps a copy of content that is about to go, unless the agent wrote it or keeps it as the original.
    /// Returns why no copy could be kept: on a full or failing disk the repair matters more than the edit.
    fn save_hand_edit(&self, pass: &Pass) -> Result<Option<io::Error>, String> {
        let (Node::File { body, .. }, Some(original)) = (self.found, self.settled_original(pass)) else {
            return Ok(None);
        };
        let record = pass.records.get::<PathRecord>(self.path);
        // An edit leaves what others have written. When a commit changes it, all that goes is the agent's own.
        let is_of_commit = |record: &&PathRecord| {
            self.claim.is_none_or(|claim| claim.spec != record.spec && claim.trace().is_some())
        };
        if record.filter(is_of_commit).is_some_and(|record| record.trace().is_some()) {
            return Ok(None);
        }
        let made = record.map(|record| record.made);
        let is_known = |digest| {
            made == Some(Made::File(digest))
                || matches!(original, Original::File { sha256, .. } if sha256 == digest)
        };
        if matches!(*body, Body::Hashed(digest) if is_known(digest)) {
            return Ok(None);
        }
        let saved = Saved::new(&pass.host.machine.state_dir).keep_content(self.path, &read(pass, self.path)?);
        match &saved {
            Ok(copy) => tracing::info!("the edited {} is saved as {}", self.path, copy.display()),
            Err(error) => tracing::warn!("the edited {} could not be saved: {error}", self.path),
        }
        Ok(saved.err())
    }
}

/// Creates the directories above `path`. Each is recorded, so that pruning takes it away again.
/// Inside a directory of `owner`, they belong to that user too.
fn make_parents(pass: &mut Pass, path: &str, owner: Option<u32>) -> Result<(), String> {
    let (root, mut meta) = (&pass.host.root, NewMeta { mode: 0o755, uid: None, gid: None });
    root.create().map_err(|error| explain("`root`", &error))?;
    for parent in ancestors(path).collect::<Vec<_>>().into_iter().rev() {
        match root.observe(parent).map_err(|error| explain(parent, &error))? {
            Node::Dir { meta: above, .. } => {
                (meta.uid, meta.gid) = (Some(above.uid) == owner).then_some((above.uid, above.gid)).unzip();
                continue;
            }
            Node::Absent => {}
            _ => return Err(format!("{parent} is not a directory: move it, or declare another path")),
        }
        if pass.records.get::<PathRecord>(parent).is_none() {
            let implied = PathRecord {
                resource: ResourceId::new(Kind::Dir, parent)?,
                spec: None,
                original: Original::Nothing,
                made: Made::Dir,
                secret: false,
                keep: false,
                watchers: Vec::new(),
                share: Share::Whole,
                extras: None,
                declared: Wanted::default(),
            };
            pass.records.put(parent, implied)?;
        }
        Action::CreateDir(meta).carry_out(root, parent)?;
    }
    Ok(())
}
