//! Converging a path, and keeping the record of who owns it.
//!
//! Records go by where a path really is, with the links above it followed: /lib/x and /usr/lib/x
//! are one file, and /opt/current/x is another file after every switch of that link.

use std::{io, time::Duration};

use trimtab_fleet::{
    resource::{Resource, ResourceId, Watcher},
    spec::{Kind, Spec, command::Context, file::File, path::ancestors},
    status::{Cause, Sync},
};

use super::{
    Intent, Pass, Standing,
    converge::Job,
    path_target::{PathTarget, unrecorded},
};
use crate::{
    apply::apply,
    host::{
        entry::{NewMeta, Node},
        explain,
        program::Program,
    },
    kind::path::Want,
    store::owned::{Made, Original, OwnedPath, Share},
    verb::{PathVerb, Verb},
};

const VALIDATE_TIMEOUT: Duration = Duration::from_secs(120);

impl Pass<'_> {
    /// Where `path` really is. A directory may itself be a link to one, as /lib is, unless we made that link.
    pub(super) fn locate(&self, path: &str, is_dir: bool) -> Result<String, String> {
        let (root, failed) = (&self.host.root, |error| explain(path, &error));
        let folder = (ancestors(path).next().unwrap_or("/").to_owned(), self.findings.actions.len());
        let location = if *self.plain_folder.borrow() == folder {
            path.into()
        } else {
            root.locate(path, false).map_err(failed)?
        };
        if location == path {
            self.plain_folder.replace(folder);
        }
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
        // In a dry run, the account may be one that would have been made by now.
        let lenient = self.intent != Intent::Enforce
            && (self.foresees_packages || resource.needs.iter().any(|need| need.kind() == Kind::User));
        match Want::of(resource.id.kind(), spec, resource.holds_secret(), &self.host.root, lenient) {
            Ok(Some(want)) => self.path(resource, resource.id.name(), want, &resource.watchers, waits_for),
            Ok(None) => Standing::Ready,
            Err(reason) => match waits_for.or_else(|| self.installing()) {
                Some((need, standing)) => {
                    self.findings.sync.note(Sync::Waiting, format!("{} waits for {need}", resource.id));
                    standing
                }
                None => self.give_up(&resource.id, &reason),
            },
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
        // Whatever owns a seeded file may write to it all day.
        if !matches!(want, Want::Seeded { .. }) {
            self.findings.interests.paths.insert(self.host.root.outside(&path));
        }

        let cause = if self.ledger.paths.get(&path).is_some_and(|owned| owned.spec == spec) {
            Cause::Local
        } else {
            Cause::Commit
        };
        let made = match &want {
            Want::File { content, .. } | Want::Seeded { content, .. } | Want::Edited { content, .. } => {
                Made::File(content.digest())
            }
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
            share: if matches!(want, Want::Seeded { .. }) { Share::Seed } else { Share::Whole },
        };
        let validate = match &resource.spec {
            Spec::File(File { validate: Some(argv), .. }) => Some(Program {
                argv: argv.clone(),
                context: Context::default(),
                timeout: VALIDATE_TIMEOUT,
                discreet: secret,
            }),
            _ => None,
        };
        // A package may bring the program that validates it.
        let waits_for =
            waits_for.or_else(|| self.installing().filter(|_| validate.is_some() && cause == Cause::Commit));
        // A package may bring the file too, and would not put its own in the place of a stub.

        let is_stub = matches!(want, Want::Edited { .. })
            && id.kind() == Kind::File
            && matches!(self.host.root.observe(&path), Ok(Node::Absent));
        let mut others = self.standings.iter().take_while(|_| is_stub && self.intent == Intent::Enforce);
        let package =
            others.find(|(other, standing)| other.kind() == Kind::Package && **standing != Standing::Ready);
        let waits_for = waits_for.or(package.map(|(id, standing)| (id.clone(), *standing)));
        let job = Job { id, key: path.clone(), spec, cause, watchers, waits_for };
        self.converge(
            &job,
            &mut PathTarget { claim: Some(claim), validate, ..PathTarget::pruning(&path, want, id) },
        )
    }

    /// In a prediction, what would have been removed by now counts as gone.
    pub(super) fn observe_path(&self, path: &str) -> io::Result<Node> {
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
    /// Inside a directory of `owner`, they belong to that user too.
    pub(super) fn make_parents(&mut self, path: &str, owner: Option<u32>) -> Result<(), String> {
        let mut meta = NewMeta { mode: 0o755, uid: None, gid: None };
        self.host.root.create().map_err(|error| explain("`root`", &error))?;
        for parent in ancestors(path).collect::<Vec<_>>().into_iter().rev() {
            match self.host.root.observe(parent).map_err(|error| explain(parent, &error))? {
                Node::Dir { meta: above, .. } => {
                    (meta.uid, meta.gid) =
                        (Some(above.uid) == owner).then_some((above.uid, above.gid)).unzip();
                    continue;
                }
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
                    share: Share::Whole,
                };
                self.ledger.paths.put(parent, implied).map_err(|error| unrecorded(&error))?;
            }
            apply(self.host, parent, &Verb::Path(PathVerb::CreateDir(meta)))?;
        }
        Ok(())
    }
}
