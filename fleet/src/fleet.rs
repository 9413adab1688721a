//! A whole fleet repo, read and checked as far as that is possible without choosing a device.

use std::{collections::BTreeMap, sync::Arc};

use crate::{
    Desired, Origins, Place, Problem, Problems, Tree, group,
    group::Group,
    inventory::{self, Device},
    render::{self, Templates},
    role::{self, Role},
    secrets::{Identity, Vault},
    settings::FleetFile,
    spec::{
        Kind,
        custom::{self, Kinds},
    },
    text::closest,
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
    devices: BTreeMap<String, Device>,
}

impl Fleet {
    pub fn read(tree: impl Into<Arc<Tree>>) -> Result<Self, Problems> {
        let mut problems = Problems::default();
        let fleet = Self::read_what_it_can(tree.into(), &mut problems);
        match (fleet, problems.or(())) {
            (Some(fleet), Ok(())) => Ok(fleet),
            (_, problems) => Err(problems.err().unwrap_or_default()),
        }
    }

    /// Every problem of the files, and of each device as far as rendering it would find true ones.
    ///
    /// With problems, the fleet is only a part, and good for nothing but finding more.
    pub fn read_what_it_can(tree: Arc<Tree>, problems: &mut Problems) -> Option<Self> {
        if let Err(problem) = FleetFile::check_format(&tree) {
            problems.push(tree.problems().find(|odd| odd.at.file == problem.at.file).unwrap_or(problem));
            return None;
        }
        tree.problems().for_each(|problem| problems.push(problem));
        let file = problems.keep(FleetFile::read(&tree));
        let devices = inventory::read_all(&tree, problems);
        let kinds = Kinds::read(&tree, problems);
        let roles = role::read_all(&tree, &kinds, problems);
        // Without one of these, a var or a secret would seem undefined.
        let mut of_values = Problems::default();
        let groups = group::read_all(&tree, &mut of_values);
        let vault = Arc::new(Vault::read(&tree, &mut of_values));
        problems.keep(of_values.or(()))?;
        let (templates, lacks_role) = (
            Templates::new(tree.clone()),
            roles.iter().any(|role| role.as_ref().is_none_or(|role| role.is_partial)),
        );
        let roles = roles.into_iter().flatten().collect();
        Some(Self { tree, file: file?, groups, roles, kinds, vault, templates, lacks_role, devices })
    }

    /// What is valid, but probably not meant, whichever device one looks at.
    pub fn warnings(&self) -> Vec<Problem> {
        crate::lint::all(self)
    }

    pub fn name(&self) -> &str {
        &self.file.name
    }

    pub fn waves(&self) -> &[Wave] {
        &self.file.waves
    }

    pub fn devices(&self) -> impl ExactSizeIterator<Item = &Device> {
        self.devices.values()
    }

    pub fn find(&self, id: &str) -> Option<&Device> {
        self.devices.get(id)
    }

    /// As [`Fleet::find`], with advice that takes a look at every id.
    pub fn device(&self, id: &str) -> Result<&Device, Problem> {
        self.devices.get(id).ok_or_else(|| {
            let hint = closest(id, self.devices.keys().map(String::as_str));
            let hint = hint.map(|other| format!(" (the nearest id is {other})")).unwrap_or_default();
            Place::file("devices")
                .problem(format!("device {id} is not in the inventory{hint}: add devices/{id}.toml"))
        })
    }

    pub fn vault(&self) -> &Vault {
        &self.vault
    }

    /// One device's desired state. Its secrets stay sealed.
    pub fn render(&self, id: &str) -> Result<Desired, Problems> {
        render::render(self, self.device(id)?, None, None)
    }

    /// Where one device's vars and settings come from.
    pub fn origins(&self, id: &str) -> Result<Origins, Problem> {
        render::origins(self, self.device(id)?)
    }

    /// The same state as [`Fleet::render`], with the secrets that `identity` can read expanded.
    pub fn render_on_device(&self, id: &str, identity: &Identity) -> Result<Desired, Problems> {
        render::render(self, self.device(id)?, Some(identity), None)
    }

    /// The part of the repo from which `desired` renders again: a small fleet of that one device.
    pub fn excerpt(&self, desired: &Desired) -> Tree {
        let mut tree = Tree::default();
        let Some(device) = self.devices.get(&desired.device) else { return tree };
        tree.insert(&*device.at.file, device.excerpt.clone());
        let groups = self.groups.iter().filter(|group| group.selector.selects(&device.labels));
        let mut paths = vec!["fleet.toml".to_owned()];
        paths.extend(groups.map(|group| group.file.clone()));
        paths.extend(self.vault.files_for(device));
        // Whole roles: a template may include a file only for some values of a secret.
        for role in self.roles.iter().filter(|role| role.selector.selects(&device.labels)) {
            let own = role.declarations.iter().filter(|declaration| declaration.kind == Kind::Custom);
            let kinds = own.map(|declaration| custom::folder(&declaration.name));
            for folder in kinds.chain([role.folder.clone()]) {
                paths.extend(self.tree.under(&folder).map(|(path, ..)| path.to_owned()));
            }
        }
        for path in paths {
            if let Some(file) = self.tree.get(&path) {
                tree.insert(path, file.clone());
            }
        }
        tree
    }
}
