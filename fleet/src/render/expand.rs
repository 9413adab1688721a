//! From declarations to resources: `each`, `when`, templates and secrets.

use std::collections::{BTreeMap, BTreeSet};

use minijinja::{Value as Jinja, value::ValueKind};

use crate::{
    Digest, Place, Problem,
    document::{Node, Value},
    gap::Severity,
    limits,
    path::ancestors,
    resource::{Refresh, Resource, ResourceId, Secrecy},
    role::Declaration,
    secrets::Concealed,
    spec::{
        Kind, Spec,
        format::Input,
        kind_file::Kinds,
        reference::{RELATIONS, Reference, Relation, SHARED_KEYS},
    },
    template::Scope,
};

/// A resource whose references are not resolved yet.
#[derive(Clone, Debug)]
pub struct Draft {
    pub resource: Resource,
    pub references: Vec<Reference>,
    /// What a directory's `source` or a service's `schedule` brought.
    pub members: Vec<ResourceId>,
}

#[derive(Default)]
pub struct Expansion {
    /// In the order of declaration.
    pub drafts: Vec<Draft>,
    pub index: BTreeMap<ResourceId, usize>,
    /// Declared, but left out by `when`. A reference to one of these is dropped.
    skipped: BTreeSet<ResourceId>,
    /// A declaration has failed.
    pub is_partial: bool,
}

/// What one declaration gives one device.
#[derive(Clone, Default)]
pub struct Expanded {
    drafts: Vec<Draft>,
    skipped: Vec<ResourceId>,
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

    pub fn add(&mut self, Expanded { drafts, skipped }: Expanded) -> Result<(), Problem> {
        self.skipped.extend(skipped);
        drafts.into_iter().try_for_each(|draft| self.insert(draft))
    }

    /// For a declaration that has failed, so that references to it are no further problems.
    pub fn pass_over(&mut self, declaration: &Declaration, role: &Scope) {
        self.is_partial = true;
        self.skipped.extend(names(declaration, &role.for_item(None, false)));
    }

    fn insert(&mut self, draft: Draft) -> Result<(), Problem> {
        let Resource { id, at, .. } = &draft.resource;
        let Some(&index) = self.index.get(id) else {
            self.index.insert(id.clone(), self.drafts.len());
            self.drafts.push(draft);
            return Ok(());
        };
        let essence = |draft: &Draft| {
            let references: BTreeSet<_> =
                draft.references.iter().map(|r| (r.target.clone(), r.relation)).collect();
            let Resource { digest, keep, ends_agent, severity, .. } = draft.resource;
            (digest, keep, ends_agent, severity, references, draft.members.clone())
        };
        let first = &self.drafts[index];
        match &first.resource.at {
            _ if essence(first) == essence(&draft) => Ok(()),
            there if there == at => {
                Err(at.problem(format!("`each` gives {id} twice, differently: use `item` in the name")))
            }
            there => Err(at.problem(format!(
                "{id} is declared differently at {there}: make the two alike, or keep one"
            ))),
        }
    }
}

impl Expanded {
    pub fn of(declaration: &Declaration, role: &Scope, kinds: &Kinds) -> Result<Self, Problem> {
        let (Declaration { body, .. }, mut all) = (declaration, Self::default());
        let scope = role.for_item(None, false);
        // A `when` that does without `item` goes first: it may guard a var that `each` needs.
        if let Ok(false) = is_wanted(body, &scope) {
            return Ok(Self { skipped: names(declaration, &scope), ..all });
        }
        for item in items(body, &scope)? {
            let scope = role.for_item(item.as_ref(), false);
            if !is_wanted(body, &scope)? {
                all.skipped.extend(name(declaration, &scope));
                continue;
            }
            let mut draft = draft(declaration, &scope, kinds)?;
            if scope.used_secrets() {
                seal(&mut draft.resource, declaration, &scope, &role.for_item(item.as_ref(), true), kinds)?;
            }
            let members = draft
                .resource
                .spec
                .take_members(&draft.resource.id)
                .map_err(|message| body.at.problem(message))?;
            draft.members = members.keys().cloned().collect();
            let (Resource { keep, ends_agent, severity, .. }, ids) = (&draft.resource, draft.members.clone());
            let (keep, ends_agent, severity) = (*keep, *ends_agent, *severity);
            all.drafts.push(draft);
            for (id, spec) in members {
                // A member that runs restarts for the others, as a timer does for its file.
                let files = ids.iter().filter(|other| id.kind().is_workload() && **other != id);
                let watch = |file: &ResourceId| Reference {
                    target: file.clone(),
                    at: body.at.clone(),
                    relation: Relation::Watches(Refresh::Restart),
                };
                all.drafts.push(Draft {
                    references: files.map(watch).collect(),
                    resource: Resource { keep, ends_agent, severity, ..resource(id, &body.at, spec) },
                    members: Vec::new(),
                });
            }
        }
        Ok(all)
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
    refuse_secrets(scope, "each", &node.at)?;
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
    refuse_secrets(scope, "when", &node.at)?;
    // The label "false" is a string with something in it, which Jinja takes for true.
    match value.kind() {
        ValueKind::Bool => Ok(value.is_true()),
        kind => Err(node.at.problem(format!(
            "when gives a {kind}, not true or false: compare it, as in \"labels.gps == 'yes'\""
        ))),
    }
}

fn refuse_secrets(scope: &Scope, what: &str, at: &Place) -> Result<(), Problem> {
    if scope.used_secrets() {
        return Err(at.problem(format!("{what} cannot use a secret, since reports would show it: use a var")));
    }
    Ok(())
}

fn name(declaration: &Declaration, scope: &Scope) -> Result<ResourceId, Problem> {
    let at = &declaration.body.at;
    let name = scope.text(&declaration.name, at)?;
    refuse_secrets(scope, "a name", at)?;
    ResourceId::new(declaration.kind, name.as_ref().unwrap_or(&declaration.name))
        .map_err(|message| at.problem(message))
}

fn resource(id: ResourceId, at: &Place, spec: Spec) -> Resource {
    let digest = Digest::of_value(&spec);
    Resource {
        id,
        at: at.clone(),
        spec,
        secrecy: Secrecy::Open,
        secrets: BTreeSet::new(),
        needs: BTreeSet::new(),
        watchers: Vec::new(),
        keep: false,
        ends_agent: false,
        severity: Severity::default(),
        remedies: Vec::new(),
        digest,
    }
}

fn draft(declaration: &Declaration, scope: &Scope, kinds: &Kinds) -> Result<Draft, Problem> {
    let id = name(declaration, scope)?;
    let mut body = declaration.body.clone();
    body.take("when");
    body.take("each");
    // Errors name the program that could not be run.
    for node in ["command", "unless"].iter().filter_map(|key| body.get(key)) {
        if let Value::List(words) = &node.value
            && let Some(mut program) = words.first().cloned()
        {
            fill(&mut program, scope)?;
            refuse_secrets(scope, "a program's name", &node.at)?;
        }
    }
    let is_private = declaration.kind.properties().may_hold_secret;
    if let Value::Table(table) = &mut body.value {
        let (private, public): (Vec<_>, Vec<_>) = table.iter_mut().partition(|(key, _)| is_private(key));
        for (key, node) in public {
            fill(node, scope)?;
            refuse_secrets(scope, key, &node.at)?;
        }
        private.into_iter().try_for_each(|(_, node)| fill(node, scope))?;
    }

    let mut references = Vec::new();
    for (key, relation) in RELATIONS {
        let Some(node) = body.take(key) else { continue };
        let targets: Vec<ResourceId> = node.decode(key)?;
        references.extend(targets.into_iter().map(|target| Reference {
            target,
            at: node.at.clone(),
            relation,
        }));
    }
    let flag = |key| body.get(key).map_or(Ok(false), |node| node.decode(key));
    let (keep, ends_agent) = (flag("keep")?, flag("ends_agent")?);
    let severity = body.get("severity").map_or(Ok(Severity::default()), |node| node.decode("severity"))?;
    SHARED_KEYS.iter().for_each(|key| drop(body.take(key)));
    let input =
        Input { id: &id, body: &body, declared: &declaration.body, references: &references, scope, kinds };
    let spec = declaration.kind.read(&input)?;
    let resource = Resource { keep, ends_agent, severity, ..resource(id, &body.at, spec) };
    Ok(Draft { resource, references, members: Vec::new() })
}

/// Expands every string below `node`.
fn fill(node: &mut Node, scope: &Scope) -> Result<(), Problem> {
    match &mut node.value {
        Value::String(source) => {
            if let Some(text) = scope.text(source, &node.at)? {
                node.value = Value::Loose(text);
            }
            Ok(())
        }
        Value::List(items) => items.iter_mut().try_for_each(|item| fill(item, scope)),
        Value::Table(table) => table.values_mut().try_for_each(|item| fill(item, scope)),
        _ => Ok(()),
    }
}

/// Renders a resource that uses secrets once more, with their values if the keyring has them.
fn seal(
    resource: &mut Resource,
    declaration: &Declaration,
    public: &Scope,
    revealed: &Scope,
    kinds: &Kinds,
) -> Result<(), Problem> {
    let keyring = public.keyring();
    resource.secrets = public.secret_names();
    resource.digest = Digest::of_value(&(&resource.spec, public.inputs_digest(&declaration.body)?));

    let unreadable = |scope: &Scope| scope.secret_names().iter().find_map(|name| keyring.get(name).err());
    resource.secrecy = match unreadable(public) {
        Some(reason) => Secrecy::Sealed(reason),
        None => match (draft(declaration, revealed, kinds), unreadable(revealed)) {
            (_, Some(reason)) => Secrecy::Sealed(reason),
            (Ok(Draft { resource: Resource { id, mut spec, .. }, .. }), None) => {
                drop(spec.take_members(&id));
                Secrecy::Revealed(Concealed::new(Box::new(spec)))
            }
            // The message could quote the value, so only the place is passed on.
            (Err(problem), None) => Secrecy::Sealed(format!(
                "{}: this fails with the secret's value: check that value, and set it again",
                problem.at
            )),
        },
    };
    Ok(())
}
