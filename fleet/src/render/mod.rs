//! From a fleet and a device id to that device's desired state.

mod assembly;
mod cache;
mod draft;
mod expand;
mod merge;
mod order;
mod refill;
mod remedies;

use std::{cell::LazyCell, collections::BTreeMap, hash::Hash, sync::Arc};

use self::{
    assembly::Assembly,
    cache::Cache,
    expand::{Expanded, Outcome},
};
use crate::{
    Digest, Fleet, Problem, Problems,
    document::{Node, Value},
    facts::Facts,
    group,
    inventory::Device,
    layers::SharedVars,
    limits,
    resource::{Resource, ResourceId},
    role::Role,
    secrets::{Identity, Keyring},
    settings::{AgentSettings, Layer},
    spec::Kind,
    template::Scope,
    vars::{overlay, untyped},
    version::AgentNeed,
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
    agent_need: Option<Arc<AgentNeed>>,
}

impl Desired {
    /// The oldest agent that can read this state from its commit. `None` if every release can.
    ///
    /// The cause may lie in a file that does not apply to this device: see [`Fleet::needs_agent`]. Or it may show
    /// only in rendering, as a newer filter does, and then concerns only the devices that get that resource.
    pub fn needs_agent(&self) -> Option<&AgentNeed> {
        self.agent_need.as_deref()
    }

    /// The resources that `resource` consists of, such as the unit of a mount, and that nothing else declares first.
    pub fn members_of<'a>(&'a self, resource: &'a Resource) -> impl Iterator<Item = &'a ResourceId> {
        let is_member = move |other: &&Resource| {
            let is_linked = resource.needs.contains(&other.id) || other.needs.contains(&resource.id);
            other.at == resource.at && other.id.kind() != resource.id.kind() && is_linked
        };
        self.resources.iter().filter(is_member).map(|member| &member.id)
    }
}

impl Fleet {
    /// One device's desired state. Its secrets stay sealed.
    pub fn render(&self, id: &str) -> Result<Desired, Problems> {
        let device = self.device(id)?;
        render(self, device, Sight::of(self, device)?, None)
    }

    /// Where one device's vars and settings come from.
    pub fn origins(&self, id: &str) -> Result<Origins, Problem> {
        origins(self, self.device(id)?)
    }

    /// The same state as [`Fleet::render`], with the secrets that `identity` can read expanded.
    ///
    /// Facts are still stand-ins in it: act on [`Desired::with_facts`].
    pub fn render_on_device(&self, id: &str, identity: &Identity) -> Result<Desired, Problems> {
        self.render_with_secrets(id, identity, &BTreeMap::new())
    }

    /// As [`Fleet::render_on_device`], where the secrets that are `given` have those values.
    pub fn render_with_secrets(
        &self,
        id: &str,
        identity: &Identity,
        given: &BTreeMap<String, String>,
    ) -> Result<Desired, Problems> {
        let device = self.device(id)?;
        let keyring = self.vault.keyring(device, Some(identity))?.with(given);
        let mut desired = render(self, device, Sight { keyring, facts: None }, None)?;
        refill::attach(self, &mut desired);
        Ok(desired)
    }
}

/// Gives what [`Fleet::render`] does, and is faster for many devices.
pub struct Renderer<'a> {
    fleet: &'a Fleet,
    cache: Cache,
    /// Those with a declaration that may read which device it is for.
    personal_roles: Vec<&'a Role>,
}

impl<'a> Renderer<'a> {
    pub fn new(fleet: &'a Fleet) -> Self {
        let is_personal = |role: &&Role| role.declarations.iter().any(|own| own.inputs.is_personal);
        Self {
            fleet,
            cache: Cache::default(),
            personal_roles: fleet.roles.iter().filter(is_personal).collect(),
        }
    }

    /// Equal for two devices only if their states are. `None` if the device may have a state of its own.
    pub(crate) fn likeness(&self, device: &'a Device) -> Option<impl Eq + Hash + use<'a>> {
        let is_empty = |node: &Node| matches!(&node.value, Value::Table(table) if table.is_empty());
        let is_plain = is_empty(&device.layer.vars)
            && is_empty(&device.layer.agent)
            && !self.personal_roles.iter().any(|role| role.selector.selects(&device.labels));
        is_plain.then(|| (Arc::as_ptr(&device.labels), device.retired, self.fleet.vault.grants(device)))
    }

    pub fn render(&mut self, id: &str) -> Result<Desired, Problems> {
        let device = self.fleet.device(id)?;
        render(self.fleet, device, Sight::of(self.fleet, device)?, Some(&mut self.cache))
    }
}

/// What the one who renders can see of the values that only the device has.
struct Sight<'a> {
    keyring: Keyring,
    facts: Option<&'a Facts>,
}

impl Sight<'_> {
    fn of(fleet: &Fleet, device: &Device) -> Result<Self, Problem> {
        Ok(Self { keyring: fleet.vault.keyring(device, None)?, facts: None })
    }
}

/// One device's layers, merged. Each value has the place that set it.
pub struct Origins {
    pub agent: Node,
    pub vars: Node,
    /// By the folder of each role that matches, the vars for which it has defaults.
    pub roles: Vec<(String, Node)>,
}

/// Weakest first.
struct Layers<'a>(Vec<&'a Layer>);

impl<'a> Layers<'a> {
    fn of(fleet: &'a Fleet, device: &'a Device) -> Result<Self, Problem> {
        let groups = group::layers(&fleet.groups, &device.labels)?;
        Ok(Self([&fleet.file.layer].into_iter().chain(groups).chain([&device.layer]).collect()))
    }

    fn agent(&self) -> Result<Node, Problem> {
        let mut merged = self.0[0].agent.clone();
        self.0[1..].iter().try_for_each(|layer| overlay(&mut merged, &layer.agent, "agent")).map(|()| merged)
    }

    fn vars(&self) -> SharedVars<'a> {
        let (shared, own) = self.0.split_at(self.0.len() - 1);
        SharedVars::new(shared.iter().map(|layer| &layer.vars), &own[0].vars)
    }
}

fn roles_of<'a>(fleet: &'a Fleet, device: &'a Device) -> impl Iterator<Item = &'a Role> + Clone {
    fleet.roles.iter().filter(|role| !device.retired && role.selector.selects(&device.labels))
}

fn origins(fleet: &Fleet, device: &Device) -> Result<Origins, Problem> {
    let (layers, mut roles) = (Layers::of(fleet, device)?, Vec::new());
    let shared = layers.vars();
    for role in roles_of(fleet, device) {
        let mut vars = shared.over(&role.vars)?.into_own();
        if let Value::Table(table) = &mut vars.value {
            table.retain(|name, _| role.vars.get(name).is_some());
        }
        roles.push((role.folder.clone(), vars));
    }
    Ok(Origins { agent: layers.agent()?, vars: shared.whole()?, roles })
}

fn render(
    fleet: &Fleet,
    device: &Device,
    Sight { keyring, facts }: Sight,
    mut cache: Option<&mut Cache>,
) -> Result<Desired, Problems> {
    let layers = Layers::of(fleet, device)?;
    let agent = layers.agent()?;
    let settings = AgentSettings::read(agent.clone())?;
    let mut problems = Problems::default();
    for name in settings.sources.iter().flat_map(|source| [&source.token, &source.ssh_key]).flatten() {
        problems.keep(keyring.require(&name.0).map_err(|message| agent.place_of("source").problem(message)));
    }

    let roles = roles_of(fleet, device);
    let shared = layers.0[..layers.0.len() - 1].iter().map(|layer| &layer.vars);
    let defaults: Vec<_> = roles.clone().map(|role| &role.vars).chain(shared).collect();
    let mut warnings = untyped(&device.layer.vars, &defaults, "vars");

    let (mut found, mut lacks_role) = (expand::Expansion::default(), fleet.lacks_role);
    let (mut outcomes, mut drafts) = (Vec::new(), 0);
    let shared = layers.vars();
    for role in roles {
        let Some(vars) = problems.keep(shared.over(&role.vars)) else {
            lacks_role = true;
            continue;
        };
        let scope = LazyCell::new(|| {
            Scope::new(&fleet.templates, &role.folder, &device.id, &device.labels, &vars, &keyring, facts)
        });
        role.broken.iter().for_each(|declaration| found.pass_over(declaration, &scope));
        for declaration in &role.declarations {
            let expand = || {
                Expanded::of(declaration, &scope, &fleet.kinds)
                    .map(|own| Outcome { expanded: own.into(), is_shared: false })
            };
            let key = cache.as_ref().and_then(|_| declaration.inputs.key(&vars, &device.labels));
            let outcome = match cache.as_deref_mut().zip(key) {
                Some((cache, key)) => cache.get_or_expand(declaration, key, expand),
                None => expand(),
            };
            match problems.keep(outcome) {
                Some(outcome) => {
                    drafts += outcome.expanded.drafts.len();
                    outcomes.push(outcome);
                }
                None => found.pass_over(declaration, &scope),
            }
            // Some may be one resource, which only adding them shows. Only a cache has a use for them apart.
            if drafts > limits::RESOURCES || cache.is_none() {
                outcomes.drain(..).for_each(|outcome| _ = problems.keep(found.add(outcome)));
            }
            if found.len() > limits::RESOURCES {
                let message =
                    format!("this gives one device more than {} resources: declare fewer", limits::RESOURCES);
                return Err(declaration.body.at.problem(message).into());
            }
        }
    }
    let cache = cache
        .filter(|_| problems.is_empty() && !lacks_role && !found.is_partial && drafts <= limits::RESOURCES);
    let assembly = cache.as_ref().and_then(|cache| cache.assembly(&outcomes)).or_else(|| {
        let kept = cache.map(|cache| (cache, outcomes.clone()));
        outcomes.into_iter().for_each(|outcome| _ = problems.keep(found.add(outcome)));
        // With a role missing, every reference into it would be reported as well.
        let assembly = if lacks_role { None } else { problems.keep(Assembly::of(found)) }?;
        kept.into_iter()
            .filter(|_| problems.is_empty())
            .for_each(|(cache, outcomes)| cache.keep(outcomes, &assembly));
        Some(assembly)
    });
    let assembly = problems.or(assembly.unwrap_or_default())?;
    let digest = assembly.digest(&agent, device.retired);
    let Assembly { resources, remarks, .. } = assembly;
    warnings.extend(remarks.warnings);
    let unread = resources.iter().find(|own| !settings.logs_on_request && own.id.kind() == Kind::Log);
    warnings.extend(unread.map(|Resource { id, at, .. }| {
        at.problem(format!("nobody can ask for {id}: set `logs = \"on-request\"` under [agent]"))
    }));

    if let Some(node) = agent.get("auto_approve") {
        warnings.extend(remedies::auto_approve_warnings(&settings.auto_approve, &resources, &node.at));
    }

    Ok(Desired {
        device: device.id.clone(),
        retired: device.retired,
        settings,
        resources,
        digest,
        keyring,
        warnings,
        agent_need: fleet.agent_need.clone().or(remarks.agent_need.map(Arc::new)),
    })
}
