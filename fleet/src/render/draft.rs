//! From one declaration, for one item of its `each`, to a resource and its members: templates, secrets and facts.

use std::collections::BTreeSet;

use crate::{
    Digest, Place, Problem,
    document::{Node, Value},
    gap::Severity,
    resource::{FactUse, Refresh, Resource, ResourceId, Secrecy},
    role::Declaration,
    secrets::Concealed,
    spec::{
        Kind, Spec,
        format::{Input, Members},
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
    /// What it stands for besides itself, such as the files of a directory's `source`.
    pub members: Vec<ResourceId>,
}

/// The resource, and then its members. `revealed` gives a scope with the values that only the device has.
pub fn with_members<'a>(
    declaration: &Declaration,
    scope: &Scope,
    revealed: impl FnOnce() -> Scope<'a>,
    kinds: &Kinds,
) -> Result<Vec<Draft>, Problem> {
    let mut own = draft(declaration, scope, kinds)?;
    let is_hidden = scope.used_secrets() || scope.used_facts();
    let mut exposed = if is_hidden {
        seal(&mut own.resource, declaration, scope, &revealed(), kinds)?
    } else {
        Members::new()
    };
    let (at, is_composite) = (&declaration.body.at, declaration.kind.properties().is_composite);
    let members = own.resource.spec.take_members(&own.resource.id).map_err(|message| at.problem(message))?;
    own.members = members.keys().cloned().collect();
    let whole = &own.resource;
    let member = |(id, spec): (ResourceId, Spec)| {
        // A member that runs restarts for the others, as a timer does for its file.
        let files = own.members.iter().filter(|other| id.kind().is_workload() && **other != id);
        let relation = Relation::Watches(Refresh::Restart);
        let watched = files.map(|file| Reference { target: file.clone(), at: at.clone(), relation });
        let inherited = own.references.iter().filter(|_| is_composite && id.kind() != Kind::Package).cloned();
        let references = watched.chain(inherited).collect();
        let Resource { keep, ends_agent, severity, .. } = *whole;
        let mut resource = Resource { keep, ends_agent, severity, ..resource(id, at, spec) };
        if is_composite && is_hidden {
            resource.digest = Digest::of_value(&(resource.digest, whole.digest));
            (resource.secrets, resource.facts) = (whole.secrets.clone(), whole.facts.clone());
            resource.secrecy = exposed.remove(&resource.id).map_or_else(|| whole.secrecy.clone(), reveal);
        }
        Draft { resource, references, members: Vec::new() }
    };
    let members: Vec<_> = members.into_iter().map(member).collect();
    Ok([own].into_iter().chain(members).collect())
}

fn reveal(spec: Spec) -> Secrecy {
    Secrecy::Revealed(Concealed::new(Box::new(spec)))
}

/// `what` is something that every party must be able to work out, and that reports show.
pub fn refuse_hidden(scope: &Scope, what: &str, at: &Place) -> Result<(), Problem> {
    refuse_secrets(scope, what, at)?;
    if scope.used_facts() {
        return Err(at.problem(format!(
            "{what} cannot use `facts`, which only the device knows: use a label or a var"
        )));
    }
    Ok(())
}

fn refuse_secrets(scope: &Scope, what: &str, at: &Place) -> Result<(), Problem> {
    if scope.used_secrets() {
        return Err(at.problem(format!("{what} cannot use a secret, since reports would show it: use a var")));
    }
    Ok(())
}

pub fn name(declaration: &Declaration, scope: &Scope) -> Result<ResourceId, Problem> {
    let at = &declaration.body.at;
    let name = scope.text(&declaration.name, at)?;
    refuse_hidden(scope, "a name", at)?;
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
        facts: None,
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
        let mut program = match &node.value {
            Value::List(words) if let Some(first) = words.first() => first.clone(),
            _ if declaration.kind == Kind::Custom => continue,
            _ => node.clone(),
        };
        fill(&mut program, scope)?;
        let what = if matches!(node.value, Value::List(_)) {
            "a program's name"
        } else {
            "a command that is one expression"
        };
        refuse_hidden(scope, what, &node.at)?;
    }
    if let Value::Table(table) = &mut body.value {
        let properties = declaration.kind.properties();
        // A scope knows only what has been used so far, so the keys that may use least come first.
        let freedom = |key: &str| ((properties.may_hold_secret)(key), (properties.may_hold_fact)(key));
        let mut entries: Vec<_> = table.iter_mut().collect();
        entries.sort_by_key(|(key, _)| freedom(key));
        for (key, node) in entries {
            fill(node, scope)?;
            match freedom(key) {
                (false, false) => refuse_hidden(scope, key, &node.at)?,
                (false, true) => refuse_secrets(scope, key, &node.at)?,
                (true, _) => {}
            }
            if matches!(node.value, Value::Printed(..)) && key != "content" {
                scope.note_novelty("an expression that gives a list or a table");
            }
        }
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
    if let Some((key, node)) = declaration.kind.properties().calls.and_then(|key| Some((key, body.get(key)?)))
    {
        references.push(Reference {
            target: node.decode(key)?,
            at: node.at.clone(),
            relation: Relation::Remedy,
        });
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
                node.value = match scope.structure(source, &text, &node.at) {
                    Some(structure) => Value::Printed(text, Box::new(structure)),
                    None => Value::Loose(text),
                };
            }
            Ok(())
        }
        Value::List(items) => items.iter_mut().try_for_each(|item| fill(item, scope)),
        Value::Table(table) => table.values_mut().try_for_each(|item| fill(item, scope)),
        _ => Ok(()),
    }
}

/// Renders a resource that uses secrets or facts once more, with those values that are at hand. Returns the members
/// that it then has.
fn seal(
    resource: &mut Resource,
    declaration: &Declaration,
    public: &Scope,
    revealed: &Scope,
    kinds: &Kinds,
) -> Result<Members, Problem> {
    let (keyring, body) = (public.keyring(), &declaration.body);
    if public.used_secrets() {
        resource.digest = Digest::of_value(&(&resource.spec, public.inputs_digest(body)?));
    }
    if public.used_facts() {
        resource.digest = Digest::of_value(&(resource.digest, public.facts_digest(body)?));
    }

    let unreadable = |scope: &Scope| scope.secret_names().iter().find_map(|name| keyring.get(name).err());
    let drafted = unreadable(public).map_or(Ok(()), Err).and_then(|()| {
        let drafted = draft(declaration, revealed, kinds).and_then(
            |Draft { resource: Resource { id, mut spec, .. }, .. }| {
                Ok((spec.take_members(&id).map_err(|message| body.at.problem(message))?, spec))
            },
        );
        unreadable(revealed).map_or(Ok(()), Err)?;
        drafted.map_err(|problem| match revealed.used_secrets() {
            // The message could quote the value, so only the place is passed on.
            true => format!(
                "{}: this fails with the secret's value: check that value, and set it again",
                problem.at
            ),
            false => problem.to_string(),
        })
    });
    // A value may lead to a branch that the stand-in did not reach.
    resource.secrets = public.secret_names();
    if revealed.has_facts() {
        resource.secrets.extend(revealed.secret_names());
    }
    if public.used_facts() || revealed.used_facts() {
        resource.facts = Some(revealed.digest_of_facts().map_or(FactUse::StandIns, FactUse::Filled));
    }
    let (members, spec) =
        drafted.map_or_else(|reason| (Members::new(), Err(reason)), |(members, spec)| (members, Ok(spec)));
    resource.secrecy = spec.map_or_else(Secrecy::Sealed, reveal);
    Ok(members)
}
