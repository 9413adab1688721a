//! A whole fleet repo, read and checked as far as that is possible without choosing a device.

use std::sync::Arc;

use crate::{
    Place, Problem, Problems, Tree,
    fleet_file::FleetFile,
    group::{self, Group},
    inventory::{self, Device, shard},
    role::{self, Role},
    secrets::Vault,
    spec::{Kind, format::SECOND, kind_file::Kinds},
    template::{SHARED, Templates},
    text::closest,
    tree::is_aside,
    version::AgentNeed,
    wave::Wave,
};

pub struct Fleet {
    pub(crate) tree: Arc<Tree>,
    pub(crate) file: FleetFile,
    pub(crate) groups: Vec<Group>,
    pub(crate) roles: Vec<Role>,
    pub(crate) kinds: Kinds,
    pub(crate) vault: Arc<Vault>,
    pub(crate) templates: Templates,
    /// A role could not be read, so a reference may be to one of its resources.
    pub(crate) lacks_role: bool,
    pub(crate) agent_need: Option<Arc<AgentNeed>>,
    /// By id.
    devices: Vec<Arc<Device>>,
}

impl Fleet {
    pub fn read(tree: impl Into<Arc<Tree>>) -> Result<Self, Problems> {
        Self::read_after(None, tree)
    }

    /// As [`Fleet::read`]. The devices of each file that has not changed since `earlier` are shared with that.
    pub fn read_after(earlier: Option<&Self>, tree: impl Into<Arc<Tree>>) -> Result<Self, Problems> {
        let mut problems = Problems::default();
        let fleet = Self::read_with(earlier, tree.into(), &mut problems);
        match (fleet, problems.or(())) {
            (Some(fleet), Ok(())) => Ok(fleet),
            (_, problems) => Err(problems.err().unwrap_or_default()),
        }
    }

    /// Every problem of the files, and of each device as far as rendering it would find true ones.
    ///
    /// With problems, the fleet is only a part, and good for nothing but finding more.
    pub fn read_what_it_can(tree: Arc<Tree>, problems: &mut Problems) -> Option<Self> {
        Self::read_with(None, tree, problems)
    }

    fn read_with(earlier: Option<&Self>, tree: Arc<Tree>, problems: &mut Problems) -> Option<Self> {
        if let Err(problem) = FleetFile::check_format(&tree) {
            problems.push(tree.problems().find(|odd| odd.at.file == problem.at.file).unwrap_or(problem));
            return None;
        }
        tree.problems().for_each(|problem| problems.push(problem));
        let file = problems.keep(FleetFile::read(&tree));
        let devices =
            inventory::read_all(&tree, earlier.map(|fleet| (&*fleet.tree, &*fleet.devices)), problems);
        let kinds = Kinds::read(&tree, problems);
        let roles = role::read_all(&tree, &kinds, problems);
        // Without one of these, a var or a secret would seem undefined.
        let mut of_values = Problems::default();
        let groups = group::read_all(&tree, &mut of_values);
        let vault = Arc::new(Vault::read(&tree, &mut of_values));
        problems.keep(of_values.or(()))?;
        let lacks_role = roles.iter().any(|role| role.as_ref().is_none_or(|role| role.is_partial));
        let (file, roles): (_, Vec<_>) = (file?, roles.into_iter().flatten().collect());
        let templates = Templates::new(tree.clone(), matches!(file.trim_blocks, Some((_, true))));
        let layers =
            groups.iter().map(|group| &group.layer).chain(devices.iter().map(|device| &device.layer));
        let of_settings = layers.chain([&file.layer]).flat_map(|layer| layer.agent_needs());
        let of_kinds = roles.iter().filter_map(|role| role.agent_need.clone());
        let others = newer_features(&tree, &file, &groups, &roles, &vault);
        // Every new fleet has `trim_blocks`, so any other cause says more.
        let of_trimming = file.trim_blocks.clone().map(|(at, _)| second("the key `trim_blocks`", at));
        let agent_need =
            AgentNeed::greatest(of_settings.chain(of_kinds).chain(others)).or(of_trimming).map(Arc::new);
        Some(Self { tree, file, groups, roles, kinds, vault, templates, lacks_role, agent_need, devices })
    }

    /// The oldest agent that can read this commit. `None` if every release can.
    ///
    /// It is the same for every device. An agent reads all files of the fleet before it picks out its own, and
    /// finds the commit invalid if any of them has a kind or a key that it does not know.
    pub fn needs_agent(&self) -> Option<&AgentNeed> {
        self.agent_need.as_deref()
    }

    /// The files that it was read from.
    pub fn tree(&self) -> &Tree {
        &self.tree
    }

    pub fn name(&self) -> &str {
        &self.file.name
    }

    /// The names of the tasks that any role declares, as they are written.
    pub fn task_names(&self) -> impl Iterator<Item = &str> {
        let declarations = self.roles.iter().flat_map(|role| &role.declarations);
        declarations.filter(|own| own.kind == Kind::Task).map(|own| own.name.as_str())
    }

    pub fn waves(&self) -> &[Wave] {
        &self.file.waves
    }

    pub fn devices(&self) -> impl ExactSizeIterator<Item = &Device> {
        self.devices.iter().map(|device| &**device)
    }

    pub fn find(&self, id: &str) -> Option<&Device> {
        Some(&self.devices[self.devices.binary_search_by_key(&id, |device| &device.id).ok()?])
    }

    /// As [`Fleet::find`], with advice that takes a look at every id.
    pub fn device(&self, id: &str) -> Result<&Device, Problem> {
        self.find(id).ok_or_else(|| {
            let hint = closest(id, self.devices().map(|device| device.id.as_str()));
            let hint = hint.map(|other| format!(" (the nearest id is {other})")).unwrap_or_default();
            let fix = match self.tree.under(inventory::shard::FOLDER).next() {
                Some(_) => format!(
                    "run `trimtab check` in case its row is in the wrong file, or add devices/{id}.toml"
                ),
                None => format!("add devices/{id}.toml"),
            };
            Place::file("devices").problem(format!("device {id} is not in the inventory{hint}: {fix}"))
        })
    }

    pub fn vault(&self) -> &Vault {
        &self.vault
    }
}

/// What agent 0.1.0 cannot read, outside the settings and the resources.
fn newer_features(
    tree: &Tree,
    file: &FleetFile,
    groups: &[Group],
    roles: &[Role],
    vault: &Vault,
) -> Vec<AgentNeed> {
    let of_waves =
        file.waves.iter().filter_map(|wave| Some((crate::settings::FILE.into(), wave.selector()?)));
    let selectors = of_waves
        .chain(groups.iter().map(|group| (group.file.clone(), &group.selector)))
        .chain(roles.iter().map(|role| (format!("{}/role.toml", role.folder), &role.selector)))
        .chain(vault.scopes.iter().map(|scope| (scope.file(), &scope.selector)));
    let excluding =
        selectors.filter(|(_, selector)| selector.conditions().any(|(_, is_excluded, _)| is_excluded));
    let shared = tree.under(SHARED).next().filter(|_| roles.iter().all(|role| role.folder != SHARED));
    let keys = vault.scopes.iter().flat_map(|scope| tree.under(&format!("{}/keys", scope.folder)));
    let sharded_key = keys.filter(|(path, inside, _)| inside.contains('/') && !is_aside(path)).take(1);
    let sharded = tree.under(shard::FOLDER).find(|(path, ..)| !is_aside(path));
    let features = excluding
        .map(|(file, _)| ("a `match` that excludes", Place::file(&file)))
        .chain(sharded.map(|(path, ..)| (shard::FEATURE, Place::file(path))))
        .chain(sharded_key.map(|(path, ..)| ("keys in folders", Place::file(path))))
        .chain(shared.map(|_| ("the shared folder", Place::file(SHARED))));
    features.map(|(feature, at)| second(feature, at)).collect()
}

fn second(feature: &str, at: Place) -> AgentNeed {
    AgentNeed { version: SECOND, feature: feature.into(), at, is_of_resource: false }
}
