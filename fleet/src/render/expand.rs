//! From a role's declarations to a device's resources: `each`, `when`, and what several roles declare.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use minijinja::{Value as Jinja, value::ValueKind};

use super::draft::{self, Draft, name, refuse_hidden};
use crate::{
    Place, Problem,
    document::{Node, Value},
    limits,
    path::ancestors,
    resource::{Resource, ResourceId},
    role::Declaration,
    spec::{Kind, file, format::SECOND, kind_file::Kinds},
    template::Scope,
    version::AgentNeed,
};

#[derive(Default)]
pub struct Expansion {
    /// In the order of declaration.
    pub drafts: Vec<Draft>,
    pub index: BTreeMap<ResourceId, usize>,
    /// By index, the declarations of a resource that has several which differ.
    parts: BTreeMap<usize, Vec<Draft>>,
    /// Declared, but left out by `when`. A reference to one of these is dropped.
    skipped: BTreeSet<ResourceId>,
    /// A declaration has failed.
    pub is_partial: bool,
    pub remarks: Remarks,
}

/// What rendering has shown besides the resources.
#[derive(Clone, Default, PartialEq)]
pub struct Remarks {
    pub warnings: Vec<Problem>,
    pub agent_need: Option<AgentNeed>,
}

impl Remarks {
    fn take_from(&mut self, scope: &Scope, at: &Place) {
        self.warnings.extend(scope.take_warnings());
        scope.notes().novelty.into_iter().for_each(|feature| self.need(feature, at));
    }

    fn need(&mut self, feature: String, at: &Place) {
        self.agent_need.get_or_insert_with(|| AgentNeed {
            version: SECOND,
            feature,
            at: at.clone(),
            is_of_resource: true,
        });
    }
}

/// What one declaration gives one device.
#[derive(Clone, Default)]
pub struct Expanded {
    pub drafts: Vec<Draft>,
    skipped: Vec<ResourceId>,
    remarks: Remarks,
}

#[derive(Clone)]
pub struct Outcome {
    pub expanded: Arc<Expanded>,
    /// An earlier device has had the very same.
    pub is_shared: bool,
}

impl Expansion {
    pub fn len(&self) -> usize {
        self.drafts.len()
    }

    /// Whether `when` left out this resource, or a directory whose `source` might have brought it.
    pub fn skips(&self, id: &ResourceId) -> bool {
        let mut folders = id
            .path()
            .into_iter()
            .flat_map(ancestors)
            .filter_map(|folder| ResourceId::new(Kind::Dir, folder).ok());
        self.skipped.contains(id) || folders.any(|folder| self.skipped.contains(&folder))
    }

    /// Those that are declared more than once.
    pub fn repeated(&self) -> BTreeSet<ResourceId> {
        self.parts.keys().map(|&index| self.drafts[index].resource.id.clone()).collect()
    }

    pub fn add(&mut self, outcome: Outcome) -> Result<(), Problem> {
        let Expanded { drafts, skipped, remarks } = Arc::unwrap_or_clone(outcome.expanded);
        self.remarks.warnings.extend(remarks.warnings);
        self.remarks.agent_need = self.remarks.agent_need.take().or(remarks.agent_need);
        self.skipped.extend(skipped);
        let results: Vec<_> = drafts.into_iter().map(|draft| self.insert(draft)).collect();
        results.into_iter().collect::<Result<(), _>>().inspect_err(|_| self.is_partial = true)
    }

    /// For a declaration that has failed, so that references to it are no further problems.
    pub fn pass_over(&mut self, declaration: &Declaration, role: &Scope) {
        self.is_partial = true;
        self.skipped.extend(names(declaration, &role.for_item(None, false)));
    }

    fn insert(&mut self, draft: Draft) -> Result<(), Problem> {
        let Resource { id, at, spec, .. } = &draft.resource;
        let Some(&index) = self.index.get(id) else {
            self.index.insert(id.clone(), self.drafts.len());
            self.drafts.push(draft);
            return Ok(());
        };
        let whole = &mut self.drafts[index];
        let parts = self.parts.entry(index).or_insert_with(|| vec![whole.clone()]);
        if parts.iter().any(|known| known.is_like(&draft)) {
            return Ok(());
        }
        if parts.len() == limits::PARTS {
            return Err(at.problem(format!(
                "{id} is declared in more than {} ways: loop inside one `content`",
                limits::PARTS
            )));
        }
        let (section, first) =
            (file::inherited_section(&whole.resource.spec, spec), &parts[parts.len() - 1].resource.at);
        self.remarks.warnings.extend(section.map(|section| at.problem(format!(
            "this edit shares its file with {first}, and what has no section of its own falls into the section [{section}]: use a block that starts with one"
        ))));
        self.remarks.need("a resource that several roles share".into(), at);
        whole.absorb(&draft, parts)?;
        parts.push(draft);
        Ok(())
    }
}

impl Expanded {
    pub fn of(declaration: &Declaration, role: &Scope, kinds: &Kinds) -> Result<Self, Problem> {
        let (Declaration { body, .. }, mut all) = (declaration, Self::default());
        let scope = role.for_item(None, false);
        // A `when` that does without `item` goes first: it may guard a var that `each` needs.
        if let Ok(false) = is_wanted(body, &scope) {
            all.remarks.take_from(&scope, &body.at);
            return Ok(Self { skipped: names(declaration, &scope), ..all });
        }
        for item in items(body, &scope)? {
            let scope = role.for_item(item.as_ref(), false);
            if !is_wanted(body, &scope)? {
                all.skipped.extend(name(declaration, &scope));
                all.remarks.take_from(&scope, &body.at);
                continue;
            }
            let revealed = || role.for_item(item.as_ref(), true);
            let drafts = draft::with_members(declaration, &scope, revealed, kinds)?;
            // Mostly there is only one, for which `extend` would make room for four.
            if all.drafts.is_empty() {
                all.drafts = drafts
            } else {
                all.drafts.extend(drafts)
            }
            all.remarks.take_from(&scope, &body.at);
        }
        all.remarks.take_from(&scope, &body.at);
        Ok(all)
    }

    /// Whether the two differ in nothing that bears on another resource.
    pub fn is_ordered_like(&self, other: &Self) -> bool {
        let is_alike = |(a, b): (&Draft, &Draft)| {
            let head =
                |draft: &Draft| (draft.resource.keep, draft.resource.ends_agent, draft.resource.severity);
            (&a.resource.id, head(a), &a.members, &a.references)
                == (&b.resource.id, head(b), &b.members, &b.references)
                && a.resource.spec.is_ordered_like(&b.resource.spec)
        };
        (self.drafts.len(), &self.skipped, &self.remarks)
            == (other.drafts.len(), &other.skipped, &other.remarks)
            && self.drafts.iter().zip(&other.drafts).all(is_alike)
    }

    /// About how many bytes it holds.
    pub fn weight(&self) -> usize {
        let content =
            |draft: &Draft| draft.resource.spec.content().map_or(0, |content| content.size() as usize);
        self.drafts.iter().map(|draft| 512 + content(draft)).sum()
    }
}

/// The ids that a declaration would give, as far as those can be had.
fn names(declaration: &Declaration, scope: &Scope) -> Vec<ResourceId> {
    let items = items(&declaration.body, scope).unwrap_or_default();
    items.iter().filter_map(|item| name(declaration, &scope.for_item(item.as_ref(), false)).ok()).collect()
}

/// One `None` for a declaration without `each`.
fn items(body: &Node, scope: &Scope) -> Result<Vec<Option<Jinja>>, Problem> {
    let Some(node) = body.get("each") else { return Ok(vec![None]) };
    let value = scope.evaluate(node, "each")?;
    refuse_hidden(scope, "each", &node.at)?;
    let pairs = value.as_object().and_then(|object| object.try_iter_pairs());
    let items: Box<dyn Iterator<Item = Jinja>> = match (value.kind(), pairs) {
        (ValueKind::Map, Some(pairs)) => {
            Box::new(pairs.map(|(key, value)| Jinja::from_pairs([("key", key), ("value", value)])))
        }
        (ValueKind::Seq | ValueKind::Iterable, Some(pairs)) => Box::new(pairs.map(|(_, value)| value)),
        (kind, _) => {
            return Err(node.at.problem(format!("each gives a {kind}: make it give a list or a table")));
        }
    };
    let items: Vec<_> = items.take(limits::RESOURCES + 1).map(Some).collect();
    if items.len() > limits::RESOURCES {
        return Err(node
            .at
            .problem(format!("each gives more than {} items: give it fewer", limits::RESOURCES)));
    }
    Ok(items)
}

fn is_wanted(body: &Node, scope: &Scope) -> Result<bool, Problem> {
    let Some(node) = body.get("when") else { return Ok(true) };
    if let Value::Bool(flag) = node.value {
        return Ok(flag);
    }
    let value = scope.evaluate(node, "when")?;
    refuse_hidden(scope, "when", &node.at)?;
    // The label "false" is a string with something in it, which Jinja takes for true.
    match value.kind() {
        ValueKind::Bool => Ok(value.is_true()),
        kind => Err(node.at.problem(format!(
            "when gives a {kind}, not true or false: compare it, as in \"labels.gps == 'yes'\""
        ))),
    }
}
