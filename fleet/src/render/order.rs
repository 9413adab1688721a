//! Resolving references, and putting each resource after all that it needs.

use std::collections::{BTreeMap, BTreeSet};

use super::expand::{Draft, Expansion, Reference};
use crate::{
    Problem, Problems,
    resource::{Resource, ResourceId, Watcher},
    spec::{
        Kind, Spec, path,
        service::{unit_file_names, unit_name, unit_of_file},
    },
    text::closest,
};

/// Resources by their position in the expansion.
struct Graph<'a> {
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
    problems.or(())?;
    let order = graph.sorted()?;
    let placed = order.into_iter().map(|index| Resource {
        needs: graph.needs[index].iter().map(|&need| graph.resource(need).id.clone()).collect(),
        watchers: graph.watchers[index].clone(),
        ..graph.resource(index).clone()
    });
    Ok(placed.collect())
}

impl<'a> Graph<'a> {
    fn resource(&self, index: usize) -> &'a Resource {
        &self.found.drafts[index].resource
    }

    fn below(&self, folder: &str) -> Vec<usize> {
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

    /// A service needs its unit files, its working directory and its program, where those are managed.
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
            let (dir, program) = (definition.dir.as_deref().unwrap_or("/"), &definition.command.program);
            let program = path::follow(if program.starts_with('/') { "" } else { dir }, program)
                .filter(|_| program.contains('/'));
            needs.extend(program.and_then(|program| self.paths.get(format!("/{program}").as_str()).copied()));
            needs.extend(self.holder(dir).into_iter().flat_map(|holder| self.with_members(holder)));
        }
        self.needs[index].extend(needs);
        Ok(())
    }

    fn with_members(&self, index: usize) -> Vec<usize> {
        let Draft { members, .. } = &self.found.drafts[index];
        members.iter().filter_map(|member| self.found.index.get(member).copied()).chain([index]).collect()
    }

    fn follow(&mut self, index: usize, Reference { target, at, refresh }: &Reference) -> Result<(), Problem> {
        let Some(&first) = self.found.index.get(target) else {
            return if self.found.skips(target) { Ok(()) } else { Err(at.problem(self.undeclared(target))) };
        };
        let Some(refresh) = *refresh else {
            let targets = self.with_members(first);
            // A file of the tree cannot wait for itself, but a resource that names itself is a cycle.
            self.needs[index].extend(targets.into_iter().filter(|&other| other == first || other != index));
            return Ok(());
        };
        let mut targets = vec![first];
        match target.kind() {
            Kind::Dir => targets.extend(self.below(target.name())),
            Kind::Probe => {
                return Err(
                    at.problem(format!("{target} changes nothing to restart for: list it in `after`"))
                );
            }
            Kind::File | Kind::Link | Kind::Service => {}
        }
        let service = &self.resource(index).id;
        for other in targets {
            self.needs[index].insert(other);
            self.watchers[other].push(Watcher { service: service.clone(), refresh });
            self.watchers[other].sort_by(|a, b| (&a.service, b.refresh).cmp(&(&b.service, a.refresh)));
            self.watchers[other].dedup_by(|later, first| later.service == first.service);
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

    /// Depth first, so that what is not constrained keeps the order of the files.
    fn sorted(&self) -> Result<Vec<usize>, Problem> {
        let count = self.needs.len();
        let (mut order, mut done, mut open) =
            (Vec::with_capacity(count), vec![false; count], vec![false; count]);
        for root in 0..count {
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
            "dependency cycle, {}: remove one of these from an `after`, `restart_on` or `reload_on`",
            ids.join(" needs ")
        ))
    }
}
