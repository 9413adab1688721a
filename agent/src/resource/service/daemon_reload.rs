//! The note that systemd has to read its unit files again. It is on disk before a file changes.

use trimtab_fleet::{
    resource::ResourceId,
    spec::{
        Kind,
        service::{is_generator_input, unit_of_file},
    },
};

use crate::{engine::Pass, state::records::Flag};

pub const NAME: &str = "daemon-reload";

#[derive(Default)]
struct Changes {
    /// How often unit files have changed since the agent started.
    generation: u64,
    /// The service whose reload has ended well, while other resources changed further unit files.
    overtaken: Option<ResourceId>,
    /// The resources that have changed a unit file since the last reload began.
    owners: Vec<ResourceId>,
}

/// Whether a service waits for systemd's answer in this pass. It will then see to the reload itself.
#[derive(Default)]
pub struct Unanswered(pub bool);

pub fn generation(pass: &Pass) -> u64 {
    pass.shared::<Changes>().borrow().generation
}

pub fn is_due(pass: &Pass) -> bool {
    pass.host.init.has_unit_files() && pass.records.get::<Flag>(NAME).is_some()
}

/// Whether `id` has had its reload, and what has changed since is the concern of another service.
pub fn is_done_for(pass: &Pass, id: &ResourceId) -> bool {
    let is_own = |owner: &ResourceId| {
        owner == id || pass.declared.get(id).is_some_and(|resource| resource.needs.contains(owner))
    };
    let changes = pass.shared::<Changes>();
    let Changes { overtaken, owners, .. } = &*changes.borrow();
    overtaken.as_ref() == Some(id) && !owners.iter().any(is_own)
}

pub fn path_changing(pass: &mut Pass, path: &str, owner: &ResourceId) {
    let is_input = |path| unit_of_file(path).is_some() || is_generator_input(path);
    let is_read = owner.kind() == Kind::Service || owner.path().is_some_and(is_input) || is_input(path);
    if is_read && pass.host.init.has_unit_files() {
        pass.records.put_anyway(NAME, Flag);
        let changes = pass.shared::<Changes>();
        let Changes { generation, owners, .. } = &mut *changes.borrow_mut();
        *generation += 1;
        owners.extend((!owners.contains(owner)).then(|| owner.clone()));
    }
}

pub fn begin(pass: &Pass) {
    pass.shared::<Changes>().replace_with(|old| Changes { generation: old.generation, ..Changes::default() });
}

/// The reload that `id` planned at the generation `planned` has ended well.
pub fn done(pass: &mut Pass, id: &ResourceId, planned: u64) {
    if planned == generation(pass) {
        pass.records.remove::<Flag>(NAME);
    } else {
        pass.shared::<Changes>().borrow_mut().overtaken = Some(id.clone());
    }
}
