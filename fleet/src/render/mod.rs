//! From a fleet and a device id to that device's desired state.

mod expand;
mod implied;
mod order;
mod scope;
mod templates;

pub(crate) use self::{scope::Scope, templates::Templates};
use crate::{
    Digest, Fleet, Problem, Problems,
    document::Node,
    group,
    inventory::Device,
    limits,
    resource::Resource,
    secrets::{Identity, Keyring},
    settings::{AgentSettings, Layer},
    vars::{overlay, untyped},
};

#[derive(Clone, Debug)]
pub struct Desired {
    pub device: String,
    pub retired: bool,
    pub settings: AgentSettings,
    /// Each resource comes after all that it needs.
    pub resources: Vec<Resource>,
    /// The same wherever this state is rendered, with or without the means to read its secrets.
    pub digest: Digest,
    /// The device's secrets. Empty unless rendered on the device.
    pub keyring: Keyring,
    /// What is valid, but probably not meant.
    pub warnings: Vec<Problem>,
}

pub(crate) fn render(
    fleet: &Fleet,
    device: &Device,
    identity: Option<&Identity>,
) -> Result<Desired, Problems> {
    let mut layers = vec![&fleet.file.layer];
    layers.extend(group::layers(&fleet.groups, &device.labels)?);
    layers.push(&device.layer);
    let merged = |base: &Node, name: &str, part: fn(&Layer) -> &Node| -> Result<Node, Problem> {
        let mut merged = base.clone();
        layers.iter().try_for_each(|layer| overlay(&mut merged, part(layer), name)).map(|()| merged)
    };

    let agent = merged(&fleet.file.layer.agent, "agent", |layer| &layer.agent)?;
    let settings = AgentSettings::read(agent.clone())?;
    let keyring = fleet.vault.keyring(device, identity)?;
    let mut problems = Problems::default();
    for name in settings.sources.iter().flat_map(|source| [&source.token, &source.ssh_key]).flatten() {
        problems.keep(keyring.require(&name.0).map_err(|message| agent.place_of("source").problem(message)));
    }

    let roles = || fleet.roles.iter().filter(|role| !device.retired && role.selector.selects(&device.labels));
    let defaults: Vec<_> = roles()
        .map(|role| &role.vars)
        .chain(layers[..layers.len() - 1].iter().map(|layer| &layer.vars))
        .collect();
    let warnings = untyped(&device.layer.vars, &defaults, "vars");

    let mut found = expand::Expansion::default();
    for role in roles() {
        let Some(vars) = problems.keep(merged(&role.vars, "vars", |layer| &layer.vars)) else { continue };
        let scope = Scope::new(fleet, &role.folder, device, &vars, &keyring);
        for declaration in &role.declarations {
            problems.keep(found.add(declaration, &scope));
            if found.len() > limits::RESOURCES {
                let message =
                    format!("this gives one device more than {} resources: declare fewer", limits::RESOURCES);
                return Err(declaration.body.at.problem(message).into());
            }
        }
    }
    // With a resource missing, every reference to it would be reported as well.
    let resources = order::arrange(problems.or(found)?)?;

    let mut parts: Vec<_> =
        resources.iter().map(|r| (&r.id, r.digest, &r.needs, &r.watchers, r.keep)).collect();
    parts.sort_by_key(|(id, ..)| *id);
    let digest = Digest::of_value(&(&settings, device.retired, parts));
    Ok(Desired {
        device: device.id.clone(),
        retired: device.retired,
        settings,
        resources,
        digest,
        keyring,
        warnings,
    })
}
