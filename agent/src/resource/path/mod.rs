//! `file`, `dir` and `link`, and the files that other kinds keep.

mod access;
mod action;
mod edit;
mod keyed;
mod locate;
mod observe;
mod parts;
mod plan;
mod prune;
mod record;
mod takeover;
mod text;

use std::time::Duration;

use trimtab_fleet::{
    Digest,
    resource::{Resource, ResourceId, Watcher},
    spec::{self, Spec, command::Context, file::File},
    status::Cause,
};

pub use self::{
    access::Wanted,
    plan::Want,
    record::{Original, PathRecord},
};
use self::{
    action::Action,
    locate::{Paths, locate},
    observe::Observed,
    record::{Made, Share},
    takeover::Takeover,
};
use crate::{
    engine::{
        Blocker, Ended, Job, Kind, Leftover, Outcome, Pass, Plan, PruneStage, Readiness, Selection, Traits,
        Unobserved,
    },
    host::{entry::Node, packages, program::Program, task::Applied},
    state::records::Schema,
};

const VALIDATE_TIMEOUT: Duration = Duration::from_secs(120);

pub struct Path {
    /// As it is written, until [`Kind::converge`] has located it.
    path: String,
    want: Want,
    /// The record that it should have, or while it is being pruned the one that it has.
    record: PathRecord,
    is_pruned: bool,
    validate: Option<Program>,
}

/// The content that `validate` has last accepted.
#[derive(Default)]
struct Validated(Option<Digest>);

impl Path {
    /// `path` on behalf of `resource`. A change to it triggers `watchers`.
    pub fn new(resource: &Resource, path: &str, want: Want, watchers: &[Watcher]) -> Self {
        let made = match &want {
            Want::File { content, .. } | Want::Seeded { content, .. } => Made::File(content.digest()),
            Want::Edited { parts, .. } => {
                parts.first().map_or(Made::Nothing, |first| Made::File(first.content.digest()))
            }
            Want::Dir(_) => Made::Dir,
            Want::Link(_) => Made::Link,
            Want::Absent { .. } => Made::Nothing,
        };
        let record = PathRecord {
            resource: resource.id.clone(),
            spec: Some(resource.digest),
            original: Original::Untouched,
            made,
            secret: resource.holds_secret(),
            keep: resource.keep,
            watchers: watchers.to_vec(),
            share: if matches!(want, Want::Seeded { .. }) { Share::Seed } else { Share::Whole },
            extras: None,
            declared: want.access(),
        };
        Self { path: path.into(), want, record, is_pruned: false, validate: None }
    }

    /// A package may bring the program that validates a file, or write the file that is to be edited. It would not
    /// put its own in the place of a stub.
    fn awaited_package(&self, pass: &Pass, cause: Cause) -> Option<Blocker> {
        let is_edit =
            matches!(self.want, Want::Edited { .. }) && self.record.resource.kind() == spec::Kind::File;
        let is_stub = is_edit && matches!(pass.host.root.observe(&self.path), Ok(Node::Absent));
        let goes_after = self.validate.is_some() || (is_edit && self.may_be_packaged(pass));
        let underway = pass.provider_underway().filter(|_| goes_after && cause == Cause::Commit);
        underway.or_else(|| is_stub.then(|| pass.provider_unready()).flatten())
    }

    /// Whether a package's scripts might write it. A way back waits for no package, since a script may hang.
    fn may_be_packaged(&self, pass: &Pass) -> bool {
        let is_way_back = pass.conditions.undoing || pass.conditions.urgent.contains(&self.record.resource);
        !is_way_back && packages::may_write(&self.path)
    }

    fn announce(&self, pass: &mut Pass, found: &Node, action: &Action) {
        if action.replaces() {
            let is_dir = matches!(action, Action::CreateDir(_)) || matches!(found, Node::Dir { .. });
            pass.path_changing(&self.path, &self.record.resource, is_dir);
        }
    }
}

/// Whether a prediction has passed over writing the declared `path`.
pub fn would_be_written(pass: &Pass, path: &str) -> bool {
    pass.scratch::<Paths>().borrow().written.contains(path)
}

impl Kind for Path {
    type Observed = Observed;
    type Action = Action;
    const TRAITS: Traits = Traits {
        tables: &[Schema::of::<PathRecord>()],
        pruned: PruneStage::Paths,
        is_editable: true,
        ..Traits::PLAIN
    };

    fn declared(pass: &Pass, resource: &Resource, spec: &Spec) -> Result<Self, String> {
        // The account may be one that a dry run has passed over.
        let is_unmade =
            |need: &ResourceId| need.kind() == spec::Kind::User && pass.forecast.unapplied.contains(need);
        let (lenient, secret) =
            (pass.forecast.provides || resource.needs.iter().any(is_unmade), resource.holds_secret());
        let want = Want::of(resource.id.kind(), spec, secret, &pass.host.root, lenient)?;
        let validate = match &resource.spec {
            Spec::File(File { validate: Some(argv), .. }) => Some(Program {
                argv: argv.clone(),
                context: Context::default(),
                timeout: VALIDATE_TIMEOUT,
                discreet: secret,
            }),
            _ => None,
        };
        Ok(Self { validate, ..Self::new(resource, resource.id.name(), want, &resource.watchers) })
    }

    fn converge(mut self, pass: &mut Pass, resource: &Resource, blocker: Option<Blocker>) -> Readiness {
        let (id, paths) = (&resource.id, pass.scratch::<Paths>());
        self.path = match locate(pass, &self.path, matches!(self.want, Want::Dir(_))) {
            Ok(location) => location,
            Err(reason) => return pass.give_up(id, &reason),
        };
        let edited = || match observe::observe(pass, &self.path, &self.want, Some(self.record.clone())) {
            Ok(Observed { want: Ok(Want::File { content, .. }), .. }) => Some(content),
            _ => None,
        };
        if let Some(reason) = pass.host.objection_at(resource, &self.path, edited) {
            return pass.give_up(id, &reason);
        }
        if let Some((first, digest)) = paths.borrow().claimed.get(&self.path) {
            let shared = pass.readiness(first).filter(|_| *digest == resource.digest);
            return shared.unwrap_or_else(|| {
                pass.give_up(
                    id,
                    &format!("a link makes it the same path as {first}: declare only one of the two"),
                )
            });
        }
        paths.borrow_mut().claimed.insert(self.path.clone(), (id.clone(), resource.digest));
        // Whatever owns a seeded file may write to it all day.
        if self.record.share != Share::Seed {
            pass.findings.interests.paths.push(pass.host.root.outside(&self.path));
        }
        let is_known =
            pass.records.get::<PathRecord>(&self.path).is_some_and(|record| record.spec == self.record.spec);
        let cause = if is_known { Cause::Local } else { Cause::Commit };
        let blocker = blocker.or_else(|| self.awaited_package(pass, cause));
        pass.converge(
            Job::declared(resource, cause, blocker).part(self.path.clone(), &self.record.watchers),
            &self,
        )
    }

    fn observe(&self, pass: &Pass, job: &mut Job) -> Result<Observed, Unobserved> {
        let mut observed =
            observe::observe(pass, &self.path, &self.want, (!self.is_pruned).then(|| self.record.clone()))?;
        observed.accepted.extend(self.validate.as_ref().and_then(|_| job.memory::<Validated>().0));
        if let Some(manager) = pass.host.packages.as_ref().filter(|_| self.may_be_packaged(pass)) {
            let is_installing = *pass
                .scratch::<Paths>()
                .borrow_mut()
                .is_installing
                .get_or_insert_with(|| manager.is_installing());
            observed.wait =
                is_installing.then(|| "waits for a package that is being installed, and may write it".into());
        }
        Ok(observed)
    }

    fn plan(
        &self,
        Observed { found, want, names, discreet, accepted, lost_extras, wait, .. }: &Observed,
    ) -> Plan<Action> {
        let mut plan = match want {
            Ok(want) => plan::plan(want, found, *discreet, names),
            Err(reason) => Plan::blocked("an edited file", "one that cannot be edited", reason),
        };
        let written = plan
            .actions
            .iter()
            .find_map(|action| if let Action::Write(content, _) = action { Some(content) } else { None });
        if let Some(content) =
            written.filter(|content| self.validate.is_some() && !accepted.contains(&content.digest()))
        {
            plan.actions.insert(0, Action::Validate(content.clone()));
        }
        if let Some(extras) = lost_extras.clone().filter(|_| plan == Plan::default()) {
            plan.close("its original's attributes", "others", [Action::SetAttributes(extras)]);
        }
        plan.wait.clone_from(wait);
        // Pruning leaves data alone: a directory with files in it, or whatever has taken a directory's place.
        let is_replaced = self.record.made == Made::Dir
            && !matches!(found, Node::Dir { .. })
            && matches!(self.want, Want::Absent { .. } | Want::Dir(_));
        if self.is_pruned && (plan.obstacle.is_some() || is_replaced) { Plan::default() } else { plan }
    }

    fn apply(
        &self,
        pass: &mut Pass,
        _: &mut Job,
        Observed { found, claim, .. }: &Observed,
        action: &Action,
    ) -> Result<Applied, String> {
        if let (Action::Validate(content), Some(program)) = (action, self.validate.clone()) {
            let (machine, path, content) = (pass.host.machine.clone(), self.path.clone(), content.clone());
            return Ok(pass
                .host
                .executor
                .act(async move { program.validate(&machine, &path, &content).await }));
        }
        self.announce(pass, found, action);
        Takeover { path: &self.path, found, claim: claim.as_ref() }.carry_out(pass, action)?;
        // At once, so that no watcher starts on an original that lacks its capabilities.
        if self.is_pruned && action.replaces() {
            let lost =
                observe::observe(pass, &self.path, &self.want, None).ok().and_then(|now| now.lost_extras);
            let _ = lost.map(|extras| Action::SetAttributes(extras).carry_out(&pass.host.root, &self.path));
        }
        // A changed link changes where other paths lead.
        if matches!(found, Node::Link { .. }) {
            pass.outdate_leftovers();
        }
        Ok(Applied::Done)
    }

    fn foresee(&self, pass: &mut Pass, observed: &Observed, action: &Action) {
        self.announce(pass, &observed.found, action);
        let paths = pass.scratch::<Paths>();
        let Paths { removed, written, .. } = &mut *paths.borrow_mut();
        written.extend(
            self.record.resource.path().filter(|_| !self.is_pruned && action.replaces()).map(String::from),
        );
        if *action == Action::Remove {
            removed.insert(self.path.clone())
        } else {
            removed.remove(&self.path)
        };
    }

    fn ended(&self, _: &mut Pass, job: &mut Job, ended: &Ended<Action>) {
        if let (Action::Validate(content), Ok(())) = (ended.action, ended.result) {
            job.memory::<Validated>().0 = Some(content.digest());
        }
    }

    /// Nothing is about to change, so a record that cannot be written now can wait for a later pass.
    fn maintain(&self, pass: &mut Pass, _: &mut Job, outcome: &Outcome<Observed>) {
        if let Some(Observed { found, claim, .. }) = outcome.observed.filter(|_| outcome.is_in_sync) {
            let _ = Takeover { path: &self.path, found, claim: claim.as_ref() }.record(pass, false);
        }
    }

    fn paths(_: &Pass, resource: &Resource) -> Result<Vec<(String, bool)>, String> {
        Ok(vec![(resource.id.name().into(), matches!(resource.spec, Spec::Dir(_)))])
    }

    fn leftovers(pass: &mut Pass) -> Vec<Leftover> {
        prune::leftovers(pass)
    }

    fn in_the_way(pass: &Pass, resource: &Resource) -> Option<Selection> {
        Some(prune::in_the_way(pass, resource))
    }

    fn prune(pass: &mut Pass, Leftover { id, key: path, .. }: &Leftover) -> Readiness {
        let is_claimed = pass.scratch::<Paths>().borrow().claimed.contains_key(path);
        let Some(record) = pass.records.get::<PathRecord>(path).filter(|_| !is_claimed).cloned() else {
            return Readiness::Held;
        };
        match prune::undoing(pass, path, &record) {
            Ok(Some(want)) => {
                let undoing = Self { path: path.clone(), want, record, is_pruned: true, validate: None };
                pass.converge(Job::pruning(id, &[]).part(path.clone(), &undoing.record.watchers), &undoing)
            }
            Ok(None) => Readiness::Ready,
            Err(reason) => pass.give_up(id, &reason),
        }
    }

    fn forget(pass: &mut Pass, leftover: &Leftover) {
        prune::forget(pass, &leftover.key);
    }

    fn has_usable_old_form(_: &Pass, need: &Blocker, _: &Job, is_revival: bool) -> bool {
        is_revival && need.readiness != Readiness::Underway
    }
}
