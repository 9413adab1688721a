//! Resolving references, and putting each resource after all that it needs.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    expand::{Draft, Expansion, Reference, Tie},
    remedies,
};
use crate::{
    Problem, Problems,
    resource::{Refresh, Resource, ResourceId, Watcher},
    spec::{
        Kind, Spec, path,
        service::{unit_file_names, unit_name, unit_of_file},
    },
    text::closest,
};

/// Resources by their position in the expansion.
pub(super) struct Graph<'a> {
    found: &'a Expansion,
    paths: BTreeMap<&'a str, usize>,
    needs: Vec<BTreeSet<usize>>,
    watchers: Vec<Vec<Watcher>>,
}

pub fn arrange(found: Expansion) -> Result<Vec<Resource>, Problems> {
    let count = found.len();
    let mut graph = Graph {
        found: &found,
        paths: BTreeMap::new(),
        needs: vec![BTreeSet::new(); count],
        watchers: vec![Vec::new(); count],
    };
    let mut problems = Problems::default();
    for index in 0..count {
        problems.keep(graph.claim_path(index));
    }
    for (index, draft) in found.drafts.iter().enumerate() {
        problems.keep(graph.follow_parent(index));
        problems.keep(graph.follow_service_files(index));
        for reference in &draft.references {
            problems.keep(graph.follow(index, reference));
        }
    }
    for index in 0..count {
        // The probe that calls on it may be what has failed.
        if !found.is_partial {
            problems.keep(graph.check_is_called_on(index));
        }
        graph.imply(index);
    }
    let remedies: Vec<_> =
        found.drafts.iter().filter_map(|draft| problems.keep(remedies::of(draft, &found))).collect();
    problems.or(())?;
    let order = graph.sorted()?;
    let ids = |needs: &BTreeSet<usize>| needs.iter().map(|&need| graph.resource(need).id.clone()).collect();
    let ties: Vec<_> = graph.needs.iter().map(ids).zip(graph.watchers.iter().cloned()).collect();
    let placed = found.drafts.into_iter().zip(ties).zip(remedies);
    let mut placed: Vec<_> = placed
        .map(|((draft, (needs, watchers)), remedies)| {
            Some(Resource { needs, watchers, remedies, ..draft.resource })
        })
        .collect();
    Ok(order.into_iter().filter_map(|index| placed[index].take()).collect())
}

impl<'a> Graph<'a> {
    pub(super) fn resource(&self, index: usize) -> &'a Resource {
        &self.found.drafts[index].resource
    }

    pub(super) fn index(&self, id: &ResourceId) -> Option<usize> {
        self.found.index.get(id).copied()
    }

    pub(super) fn at_path(&self, path: &str) -> Option<usize> {
        self.paths.get(path).copied()
    }

    pub(super) fn of_kind(&self, kind: Kind) -> impl Iterator<Item = usize> {
        let from_first = self.found.index.range(ResourceId::before_all(kind)..);
        from_first.take_while(move |(id, _)| id.kind() == kind).map(|(_, &index)| index)
    }

    /// Makes `index` need `other`, unless that would close a cycle. Returns whether it does.
    pub(super) fn need_if_free(&mut self, index: usize, other: usize) -> bool {
        let (mut seen, mut pending) = (BTreeSet::from([other]), vec![other]);
        while let Some(next) = pending.pop() {
            pending.extend(self.needs[next].iter().filter(|&&need| seen.insert(need)));
        }
        if !seen.contains(&index) {
            self.needs[index].insert(other);
        }
        !seen.contains(&index)
    }

    pub(super) fn watch(&mut self, index: usize, other: usize, refresh: Refresh) {
        let id = self.resource(index).id.clone();
        self.needs[index].insert(other);
        self.watchers[other].push(Watcher { id, refresh });
        self.watchers[other].sort_by(|a, b| (&a.id, b.refresh).cmp(&(&b.id, a.refresh)));
        self.watchers[other].dedup_by(|later, first| later.id == first.id);
    }

    fn check_is_called_on(&self, index: usize) -> Result<(), Problem> {
        let Draft { resource: Resource { id, at, spec, .. }, references, .. } = &self.found.drafts[index];
        let keys = match spec {
            Spec::Run(run) if run.on_call => "`run_on` or `unless`",
            Spec::Reboot => "`on`",
            _ => return Ok(()),
        };
        let callers = self.of_kind(Kind::Probe).chain(self.of_kind(Kind::Service));
        let mut all = callers.flat_map(|caller| &self.found.drafts[caller].references);
        if references.iter().any(|reference| matches!(reference.tie, Tie::Watches(_)))
            || all
                .any(|reference| matches!(reference.tie, Tie::Heals | Tie::Remedy) && reference.target == *id)
        {
            return Ok(());
        }
        Err(at.problem(format!(
            "{id} would never happen: give it {keys}, or list it in a probe's `heals`, or in `remedies`"
        )))
    }

    pub(super) fn below(&self, folder: &str) -> Vec<usize> {
        let (first, end) = (format!("{folder}/"), format!("{folder}0"));
        let bounds = (std::ops::Bound::Included(first.as_str()), std::ops::Bound::Excluded(end.as_str()));
        self.paths.range::<str, _>(bounds).map(|(_, &index)| index).collect()
    }

    fn claim_path(&mut self, index: usize) -> Result<(), Problem> {
        let Resource { id, at, .. } = self.resource(index);
        match id.path().and_then(|path| self.paths.insert(path, index)).map(|other| self.resource(other)) {
            Some(other) => {
                Err(at.problem(format!("{id} has the same path as {} at {}: keep one", other.id, other.at)))
            }
            None => Ok(()),
        }
    }

    /// The nearest resource at or above `path`.
    fn holder(&self, path: &str) -> Option<usize> {
        std::iter::once(path).chain(path::ancestors(path)).find_map(|folder| self.paths.get(folder).copied())
    }

    fn follow_parent(&mut self, index: usize) -> Result<(), Problem> {
        let child = self.resource(index);
        let above = child.id.path().and_then(|path| self.holder(path::ancestors(path).next()?));
        let Some(above) = above else { return Ok(()) };
        let parent = self.resource(above);
        match (&parent.spec, &child.spec) {
            // A directory can only go once it is empty.
            (Spec::Absent, Spec::Absent) => self.needs[above].insert(index),
            (Spec::Dir(_) | Spec::Link(_), _) | (_, Spec::Absent) => self.needs[index].insert(above),
            _ => {
                let (id, other, there) = (&child.id, &parent.id, &parent.at);
                return Err(child.at.problem(format!(
                    "{id} lies inside {other}, which {there} does not make a directory: change one of the two"
                )));
            }
        };
        Ok(())
    }

    /// A service needs its unit files and its working directory, where those are managed.
    fn follow_service_files(&mut self, index: usize) -> Result<(), Problem> {
        let Resource { id, at, spec: Spec::Service(service), .. } = self.resource(index) else {
            return Ok(());
        };
        let unit = unit_name(id.name());
        let mut names = unit_file_names(id.name());
        // A timer, socket or path unit starts the service of the same name.
        names.extend(unit.rsplit_once('.').map(|(stem, _)| format!("{stem}.service")));
        let is_ours = |name: &str| names.iter().any(|ours| ours == name);
        let mut needs: Vec<_> = self
            .paths
            .iter()
            .filter(|(path, _)| unit_of_file(path).is_some_and(is_ours))
            .map(|(_, &i)| i)
            .collect();

        if let Some(definition) = &service.definition {
            if let Some(&clash) = self.paths.get(format!("/etc/systemd/system/{unit}").as_str()) {
                let there = &self.resource(clash).at;
                return Err(at.problem(format!(
                    "{id} has `command`, and {there} manages its unit file too: keep one"
                )));
            }
            let dir = definition.context.dir.as_deref().unwrap_or("/");
            needs.extend(self.holder(dir).into_iter().flat_map(|holder| self.with_members(holder)));
        }
        // A timer that `schedule` stands for needs the service that it starts.
        let scheduled = id
            .name()
            .strip_suffix(".timer")
            .and_then(|stem| self.index(&ResourceId::new(Kind::Service, stem).ok()?));
        needs.extend(scheduled.filter(|&other| self.found.drafts[other].members.contains(id)));
        self.needs[index].extend(needs);
        Ok(())
    }

    pub(super) fn with_members(&self, index: usize) -> Vec<usize> {
        let Draft { members, .. } = &self.found.drafts[index];
        members.iter().filter_map(|member| self.found.index.get(member).copied()).chain([index]).collect()
    }

    fn follow(&mut self, index: usize, Reference { target, at, tie }: &Reference) -> Result<(), Problem> {
        let Some(&first) = self.found.index.get(target) else {
            return if self.found.skips(target) { Ok(()) } else { Err(at.problem(self.undeclared(target))) };
        };
        let refuse = |message: &str| Err(at.problem(format!("{target} {message}")));
        match (*tie, target.kind()) {
            (Tie::After, _) => {
                let targets = self.with_members(first);
                // A file of the tree cannot wait for itself, but a resource that names itself is a cycle.
                self.needs[index]
                    .extend(targets.into_iter().filter(|&other| other == first || other != index));
            }
            (Tie::Holds, _) => {
                for other in self.with_members(first) {
                    self.needs[other].insert(index);
                }
            }
            (Tie::Heals | Tie::Remedy, kind) if kind.can_mend() => {}
            (Tie::Remedy, _) => {
                return refuse("cannot be a remedy: list a service, container, compose, run or reboot");
            }
            (Tie::Heals, _) => {
                return refuse("cannot heal: list a service, container, compose, run or reboot");
            }
            (Tie::Watches(_), Kind::Probe | Kind::Reboot) => {
                return refuse("changes nothing to act on: list it in `after`");
            }
            (Tie::Watches(refresh), kind) => {
                let inside = if kind == Kind::Dir { self.below(target.name()) } else { Vec::new() };
                inside.into_iter().chain([first]).for_each(|other| self.watch(index, other, refresh));
            }
        }
        Ok(())
    }

    fn undeclared(&self, target: &ResourceId) -> String {
        let ids: Vec<_> = self.found.index.keys().map(ResourceId::to_string).collect();
        let fix = match closest(&target.to_string(), ids.iter().map(String::as_str)) {
            Some(other) => format!("did you mean \"{other}\"?"),
            None => "declare it in a role that matches, or remove the reference".into(),
        };
        format!("{target} is not declared for this device: {fix}")
    }

    /// Depth first, so that what is not constrained keeps the order of the files. Packages go first, since they may bring anything.
    fn sorted(&self) -> Result<Vec<usize>, Problem> {
        let count = self.needs.len();
        let (mut order, mut done, mut open) =
            (Vec::with_capacity(count), vec![false; count], vec![false; count]);
        let is_package = |index: &usize| self.resource(*index).id.kind() == Kind::Package;
        for root in (0..count).filter(is_package).chain(0..count) {
            let mut trail = vec![(root, self.needs[root].iter())];
            while let Some((current, rest)) = trail.last_mut().filter(|(current, _)| !done[*current]) {
                open[*current] = true;
                match rest.find(|&&next| !done[next]) {
                    Some(&next) if open[next] => {
                        return Err(self.cycle(
                            trail.iter().map(|(index, _)| *index).skip_while(|&index| index != next),
                        ));
                    }
                    Some(&next) => trail.push((next, self.needs[next].iter())),
                    None => {
                        done[*current] = true;
                        order.push(*current);
                        trail.pop();
                    }
                }
            }
        }
        Ok(order)
    }

    fn cycle(&self, members: impl Iterator<Item = usize>) -> Problem {
        let members: Vec<_> = members.collect();
        let ids: Vec<_> =
            members.iter().chain(members.first()).map(|&index| self.resource(index).id.to_string()).collect();
        let in_cycle = |reference: &&Reference| {
            self.found.index.get(&reference.target).is_some_and(|index| members.contains(index))
        };
        let written =
            members.iter().find_map(|&index| self.found.drafts[index].references.iter().find(in_cycle));
        let at = written.map_or(&self.resource(members[0]).at, |reference| &reference.at);
        at.problem(format!(
            "dependency cycle, {}: remove one of these from an `after`, `holds`, `restart_on` or the like",
            ids.join(" needs ")
        ))
    }
}
