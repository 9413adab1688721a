//! `trimtab render`

use std::sync::Arc;

use anyhow::Result;
use clap::Args;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use trimtab_fleet::{Digest, Fleet, Problems, document::Node, matching::Labels, resource::Resource};

use crate::{
    findings::Findings,
    outline,
    parallel::bounded,
    repo::Repo,
    terminal::{FAINT, PLAIN, STRONG, say_in, say_json},
};

#[derive(Args)]
pub struct Options {
    #[arg(value_name = "ID")]
    device: String,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

#[derive(Serialize, Deserialize)]
struct Rendering {
    device: String,
    from: String,
    digest: Digest,
    labels: Labels,
    retired: bool,
    pin: Option<String>,
    values: Vec<Setting>,
    /// In the order of a pass.
    resources: Vec<Entry>,
}

#[derive(Serialize, Deserialize)]
struct Setting {
    /// `agent.KEY` or `vars.KEY`
    name: String,
    value: Value,
    /// `FILE:LINE`. `None` for a built-in default.
    from: Option<String>,
    /// The only role that sees this value.
    role: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    id: String,
    from: String,
    after: Vec<String>,
    /// As `NAME = VALUE`.
    attributes: Vec<String>,
    /// Of a file.
    content: Option<String>,
}

pub fn run(repo: &Repo, options: &Options) -> Result<()> {
    let tree = Arc::new(repo.work_tree()?);
    let rendered = bounded(|| render(&Fleet::read(tree.clone())?, &options.device).map_err(Findings::from))?;
    match rendered {
        Ok(rendering) if options.json => say_json(&json!(rendering)),
        Ok(rendering) => print(&rendering),
        Err(findings) => findings.show(&tree)?,
    }
    Ok(())
}

fn render(fleet: &Fleet, id: &str) -> Result<Rendering, Problems> {
    let (device, desired, origins) = (fleet.device(id)?, fleet.render(id)?, fleet.origins(id)?);
    let settings = |table: &Node, name: &str, role: Option<&String>| -> Vec<_> {
        let setting = |(name, node): (String, &Node)| Setting {
            name,
            value: json!(node),
            from: Some(node.at.to_string()),
            role: role.cloned(),
        };
        table.leaves(name).into_iter().map(setting).collect()
    };
    let mut values = settings(&origins.agent, "agent", None);
    let all = json!(desired.settings);
    let defaults = all
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(key, value)| value.is_string() && origins.agent.get(key).is_none());
    values.extend(defaults.map(|(key, value)| Setting {
        name: format!("agent.{key}"),
        value: value.clone(),
        from: None,
        role: None,
    }));
    values.sort_by(|a, b| a.name.cmp(&b.name));
    let (mut shared, mut own) = (settings(&origins.vars, "vars", None), Vec::new());
    origins.roles.iter().for_each(|(role, vars)| own.extend(settings(vars, "vars", Some(role))));
    // A spreadsheet's cell has its true type only where a role gives it a default.
    shared.retain(|var| {
        !own.iter().any(|typed| typed.name.eq_ignore_ascii_case(&var.name) && typed.from == var.from)
    });
    for var in &mut own {
        var.role.take_if(|role| var.from.as_ref().is_some_and(|from| !from.starts_with(&format!("{role}/"))));
    }
    shared.append(&mut own);
    shared.sort_by(|a, b| (&a.role, &a.name).cmp(&(&b.role, &b.name)));
    shared.dedup_by(|a, b| (&a.role, &a.name, &a.value) == (&b.role, &b.name, &b.value));
    values.append(&mut shared);
    Ok(Rendering {
        device: id.into(),
        from: device.at.to_string(),
        digest: desired.digest,
        labels: Labels::clone(&device.labels),
        retired: device.retired,
        pin: device.pin.as_ref().map(|pin| pin.as_str().into()),
        values,
        resources: desired.resources.iter().map(entry).collect(),
    })
}

fn entry(resource: &Resource) -> Entry {
    let [attributes, content] = outline::of(resource);
    Entry {
        id: resource.id.to_string(),
        from: resource.at.to_string(),
        after: resource.needs.iter().map(ToString::to_string).collect(),
        attributes: attributes.lines().map(String::from).collect(),
        content: resource.spec.content().map(|_| content),
    }
}

fn print(rendering: &Rendering) {
    let heading = |text: &str, from: &str| say_in(&[(STRONG, text), (FAINT, &format!("  # {from}"))]);
    heading(&format!("device {}", rendering.device), &rendering.from);
    rendering.labels.iter().for_each(|(name, value)| say!("  labels.{name} = {}", json!(value)));
    for Setting { name, value, from, role } in &rendering.values {
        let scope = if role.is_some() { ", for that role alone" } else { "" };
        let from = format!("  # {}{scope}", from.as_deref().unwrap_or("the default"));
        say_in(&[(PLAIN, &format!("  {name} = {value}")), (FAINT, &from)]);
    }
    if rendering.retired {
        say!("It is retired, and so has no resources.");
    }
    rendering
        .pin
        .iter()
        .for_each(|pin| say!("It is pinned to {pin}, and has this state only once its pin is gone."));
    for Entry { id, from, after, attributes, content } in &rendering.resources {
        say!("");
        heading(id, from);
        attributes.iter().for_each(|line| say!("  {line}"));
        if !after.is_empty() {
            say!("  after {}", after.join(", "));
        }
        content
            .iter()
            .flat_map(|content| content.lines())
            .for_each(|line| say_in(&[(FAINT, "  | "), (PLAIN, line)]));
    }
}
