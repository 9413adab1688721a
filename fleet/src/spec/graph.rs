//! One device's resources while they are put in order: what each needs, and who watches it.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Bound,
};

use super::{
    Kind, ResourceId, Spec,
    reference::{Reference, Refresh, Relation, Watcher},
};
use crate::{Place, Problem, path};

#[derive(Clone, Copy)]
pub struct Vertex<'a> {
    pub id: &'a ResourceId,
    pub at: &'a Place,
    pub spec: &'a Spec,
    pub references: &'a [Reference],
    /// The resources that it stands for besides its own.
    pub members: &'a [ResourceId],
}

/// A resource is known by its index, which is its position among the declarations.
pub struct Graph<'a> {
    vertices: Vec<Vertex<'a>>,
    by_id: &'a BTreeMap<ResourceId, usize>,
    /// What some `heals` or `remedies` lists.
    called: BTreeSet<&'a ResourceId>,
    /// A declaration has failed, so a resource or a reference may be missing.
    is_partial: bool,
    pub by_path: BTreeMap<&'a str, usize>,
    /// By index, what must be in place first.
    pub needs: Vec<BTreeSet<usize>>,
    pub watchers: Vec<Vec<Watcher>>,
}

impl<'a> Graph<'a> {
    pub fn new(vertices: Vec<Vertex<'a>>, by_id: &'a BTreeMap<ResourceId, usize>, is_partial: bool) -> Self {
        let references = vertices.iter().flat_map(|vertex| vertex.references);
        let calls =
            references.filter(|reference| matches!(reference.relation, Relation::Heals | Relation::Remedy));
        let mut called = BTreeSet::new();
        called.extend(calls.map(|reference| &reference.target));
        let (needs, watchers) = (vec![BTreeSet::new(); vertices.len()], vec![Vec::new(); vertices.len()]);
        Self { vertices, by_id, called, is_partial, by_path: BTreeMap::new(), needs, watchers }
    }

    pub fn vertex(&self, index: usize) -> Vertex<'a> {
        self.vertices[index]
    }

    pub fn index(&self, id: &ResourceId) -> Option<usize> {
        self.by_id.get(id).copied()
    }

    pub fn named(&self, kind: Kind, name: &str) -> Option<usize> {
        self.index(&ResourceId::new(kind, name).ok()?)
    }

    pub fn of_kind(&self, kind: Kind) -> impl Iterator<Item = usize> {
        let from_first = self.by_id.range(ResourceId::before_all(kind)..);
        from_first.take_while(move |(id, _)| id.kind() == kind).map(|(_, &index)| index)
    }

    pub fn at_path(&self, path: &str) -> Option<usize> {
        self.by_path.get(path).copied()
    }

    /// The nearest resource at or above `path`.
    pub fn at_or_above(&self, path: &str) -> Option<usize> {
        std::iter::once(path).chain(path::ancestors(path)).find_map(|folder| self.at_path(folder))
    }

    pub fn below(&self, folder: &str) -> Vec<usize> {
        // `0` is the character after `/`.
        let (first, end) = (format!("{folder}/"), format!("{folder}0"));
        let bounds = (Bound::Included(first.as_str()), Bound::Excluded(end.as_str()));
        self.by_path.range::<str, _>(bounds).map(|(_, &index)| index).collect()
    }

    /// The mounts that `path` is, or lies in, with their members.
    pub fn mounts_holding(&self, path: &str) -> Vec<usize> {
        let holds = |index: &usize| {
            let own = self.vertex(*index).id.name();
            own == path || path::is_below(path, own)
        };
        self.of_kind(Kind::Mount).filter(holds).flat_map(|index| self.with_members(index)).collect()
    }

    pub fn with_members(&self, index: usize) -> Vec<usize> {
        self.vertex(index).members.iter().filter_map(|member| self.index(member)).chain([index]).collect()
    }

    /// Puts the members for which `goes_first` holds before the resource, and the others after it.
    pub fn order_members(&mut self, index: usize, goes_first: impl Fn(&ResourceId) -> bool) {
        for id in self.vertex(index).members {
            let Some(member) = self.index(id) else { continue };
            let (later, earlier) = if goes_first(id) { (index, member) } else { (member, index) };
            self.needs[later].insert(earlier);
        }
    }

    /// Makes `index` need each of `others`, unless that would close a cycle.
    pub fn prefer_after(&mut self, index: usize, others: Vec<usize>) {
        for other in others {
            self.need_if_free(index, other);
        }
    }

    /// Makes `index` need `other`, unless that would close a cycle. Returns whether it does.
    pub fn need_if_free(&mut self, index: usize, other: usize) -> bool {
        let (mut seen, mut pending) = (BTreeSet::from([other]), vec![other]);
        while let Some(next) = pending.pop() {
            pending.extend(self.needs[next].iter().filter(|&&need| seen.insert(need)));
        }
        if !seen.contains(&index) {
            self.needs[index].insert(other);
        }
        !seen.contains(&index)
    }

    pub fn watch(&mut self, index: usize, other: usize, refresh: Refresh) {
        let id = self.vertex(index).id.clone();
        self.needs[index].insert(other);
        self.watchers[other].push(Watcher { id, refresh });
        self.watchers[other].sort_by(|a, b| (&a.id, b.refresh).cmp(&(&b.id, a.refresh)));
        self.watchers[other].dedup_by(|later, first| later.id == first.id);
    }

    /// Refuses a resource that acts only when something calls for it, if nothing does. `keys` would mend that.
    pub fn check_is_called_on(&self, index: usize, keys: &str) -> Result<(), Problem> {
        let Vertex { id, at, references, .. } = self.vertex(index);
        let watches = references.iter().any(|reference| matches!(reference.relation, Relation::Watches(_)));
        // The probe that calls on it may be what has failed.
        if watches || self.called.contains(id) || self.is_partial {
            return Ok(());
        }
        Err(at.problem(format!(
            "{id} would never happen: give it {keys}, or list it in a probe's `heals`, or in `remedies`, or as what a task `does`"
        )))
    }
}
