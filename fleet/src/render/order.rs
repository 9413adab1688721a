//! Resolving references, and putting each resource after all that it needs.

use std::collections::BTreeSet;

use super::{draft::Draft, expand::Expansion, remedies};
use crate::{
    Problem, Problems, path,
    resource::{Resource, ResourceId},
    spec::{
        Kind, Spec,
        graph::{Graph, Vertex},
        reference::{Reference, Relation},
    },
    text::closest,
};

pub fn arrange(found: Expansion) -> Result<Vec<Resource>, Problems> {
    let count = found.len();
    let vertices =
        found.drafts.iter().map(|Draft { resource: Resource { id, at, spec, .. }, references, members }| {
            Vertex { id, at, spec, references, members }
        });
    let mut graph = Graph::new(vertices.collect(), &found.index, found.is_partial);
    let mut problems = Problems::default();
    for index in 0..count {
        problems.keep(graph.claim_path(index));
    }
    for (index, draft) in found.drafts.iter().enumerate() {
        problems.keep(graph.follow_parent(index));
        problems.keep(draft.resource.spec.require(&mut graph, index));
        for reference in &draft.references {
            problems.keep(match graph.index(&reference.target) {
                Some(target) => graph.follow(index, target, reference),
                None if found.skips(&reference.target) => Ok(()),
                None => Err(reference.at.problem(undeclared(&found, &reference.target))),
            });
        }
    }
    for (kind, most) in Kind::ALL.map(|kind| (kind, kind.properties().most)) {
        if let Some(index) = (count > most).then(|| graph.of_kind(kind).nth(most)).flatten() {
            let message = format!("one device may have {most} of the kind `{}`: declare fewer", kind.name());
            problems.push(graph.vertex(index).at.problem(message));
        }
    }
    for index in 0..count {
        graph.vertex(index).spec.imply(&mut graph, index);
    }
    let remedies: Vec<_> =
        found.drafts.iter().filter_map(|draft| problems.keep(remedies::of(draft, &found))).collect();
    problems.or(())?;
    let order = graph.sorted()?;
    let ids = |needs: &BTreeSet<usize>| needs.iter().map(|&need| graph.vertex(need).id.clone()).collect();
    let edges: Vec<_> = graph.needs.iter().map(ids).zip(graph.watchers.iter().cloned()).collect();
    drop(graph);
    let placed = found.drafts.into_iter().zip(edges).zip(remedies);
    let mut placed: Vec<_> = placed
        .map(|((draft, (needs, watchers)), remedies)| Resource {
            needs,
            watchers,
            remedies,
            ..draft.resource
        })
        .collect();
    permute(&mut placed, order);
    placed.shrink_to_fit();
    Ok(placed)
}

/// Puts the item at `order[n]` into place `n`, without a second copy of them all.
fn permute<T>(items: &mut [T], mut order: Vec<usize>) {
    for start in 0..order.len() {
        let mut place = start;
        while order[place] != start {
            let from = std::mem::replace(&mut order[place], place);
            items.swap(place, from);
            place = from;
        }
        order[place] = place;
    }
}

impl Graph<'_> {
    fn claim_path(&mut self, index: usize) -> Result<(), Problem> {
        let Vertex { id, at, .. } = self.vertex(index);
        match id.path().and_then(|path| self.by_path.insert(path, index)).map(|other| self.vertex(other)) {
            Some(other) => {
                Err(at.problem(format!("{id} has the same path as {} at {}: keep one", other.id, other.at)))
            }
            None => Ok(()),
        }
    }

    fn follow_parent(&mut self, index: usize) -> Result<(), Problem> {
        let child = self.vertex(index);
        let above = child.id.path().and_then(|path| self.at_or_above(path::ancestors(path).next()?));
        let Some(above) = above else { return Ok(()) };
        let parent = self.vertex(above);
        match (parent.spec, child.spec) {
            // A directory can only go once it is empty.
            (Spec::Absent, Spec::Absent) => self.needs[above].insert(index),
            (Spec::Dir(_) | Spec::Link(_), _) | (_, Spec::Absent) => self.needs[index].insert(above),
            _ => {
                let (id, other, there) = (child.id, parent.id, parent.at);
                return Err(child.at.problem(format!(
                    "{id} lies inside {other}, which {there} does not make a directory: change one of the two"
                )));
            }
        };
        Ok(())
    }

    fn follow(
        &mut self,
        index: usize,
        first: usize,
        Reference { target, at, relation }: &Reference,
    ) -> Result<(), Problem> {
        let refuse = |message: &str| Err(at.problem(format!("{target} {message}")));
        match (*relation, target.kind()) {
            (Relation::After, _) => {
                let targets = self.with_members(first);
                // A file of the tree cannot wait for itself, but a resource that names itself is a cycle.
                self.needs[index]
                    .extend(targets.into_iter().filter(|&other| other == first || other != index));
            }
            (Relation::Holds, _) => {
                for other in self.with_members(first) {
                    self.needs[other].insert(index);
                }
            }
            (Relation::Heals | Relation::Remedy, kind) if kind.can_mend() => {}
            (Relation::Remedy, _) => {
                return refuse("cannot be a remedy: list a service, container, compose, run or reboot");
            }
            (Relation::Heals, _) => {
                return refuse("cannot heal: list a service, container, compose, run or reboot");
            }
            (Relation::Watches(_), kind) if !kind.properties().can_be_watched => {
                return refuse("changes nothing to act on: list it in `after`");
            }
            (Relation::Watches(refresh), kind) => {
                let inside = match kind {
                    Kind::Dir => self.below(target.name()),
                    _ if kind.properties().is_composite => self.with_members(first),
                    _ => Vec::new(),
                };
                inside.into_iter().chain([first]).for_each(|other| self.watch(index, other, refresh));
            }
        }
        Ok(())
    }

    /// Depth first, so that what is not constrained keeps the order of the files.
    fn sorted(&self) -> Result<Vec<usize>, Problem> {
        let count = self.needs.len();
        let (mut order, mut done, mut open) =
            (Vec::with_capacity(count), vec![false; count], vec![false; count]);
        let goes_first = |index: &usize| self.vertex(*index).id.kind().properties().goes_first;
        for root in (0..count).filter(goes_first).chain(0..count) {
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
            members.iter().chain(members.first()).map(|&index| self.vertex(index).id.to_string()).collect();
        let in_cycle = |reference: &&Reference| {
            self.index(&reference.target).is_some_and(|index| members.contains(&index))
        };
        let written = members.iter().find_map(|&index| self.vertex(index).references.iter().find(in_cycle));
        let at = written.map_or(self.vertex(members[0]).at, |reference| &reference.at);
        at.problem(format!(
            "dependency cycle, {}: remove one of these from an `after`, `holds`, `restart_on` or the like",
            ids.join(" needs ")
        ))
    }
}

fn undeclared(found: &Expansion, target: &ResourceId) -> String {
    let ids: Vec<_> = found.index.keys().map(ResourceId::to_string).collect();
    let fix = match closest(&target.to_string(), ids.iter().map(String::as_str)) {
        Some(other) => format!("did you mean \"{other}\"?"),
        None => "declare it in a role that matches, or remove the reference".into(),
    };
    format!("{target} is not declared for this device: {fix}")
}
