//! Which packages a way back restores, and how long their files are kept.

use std::collections::BTreeSet;

use trimtab_fleet::{
    resource::ResourceId,
    spec::{Kind, Spec, package::Package as Wanted},
    status::Sync,
};

use crate::{
    engine::{Evidence, Pass},
    host::packages::{Former, Formers, Keeping, Shelf},
    state::ownership::OwnershipRecord,
};

const UNKNOWN: &str = "the agent cannot tell which packages to put back";

/// The packages that this pass puts back, if it is a way back. It is worked out once, as the pass begins.
#[derive(Default)]
struct Due(Formers);

pub fn shelf(pass: &Pass) -> Shelf {
    let shared = pass.shared::<Option<Shelf>>();
    shared.borrow_mut().get_or_insert_with(|| Shelf::new(&pass.host.machine.state_dir)).clone()
}

fn id_of(name: &str) -> Option<ResourceId> {
    ResourceId::new(Kind::Package, name).ok()
}

/// What the state itself declares counts for more than what the device happened to have under it.
fn is_allowed(pass: &Pass, id: &ResourceId, version: Option<&str>) -> bool {
    match (pass.declared.get(id).map(|resource| &resource.spec), version) {
        (Some(Spec::Package(Wanted::Present { version: pattern })), Some(version)) => {
            pattern.as_ref().is_none_or(|pattern| pattern.allows(version))
        }
        (Some(spec), None) => matches!(spec, Spec::Package(Wanted::Absent)),
        (declared, _) => declared.is_none(),
    }
}

/// Works out what is due. Returns the packages to restore that are not declared.
pub fn find_due(pass: &mut Pass) -> Vec<ResourceId> {
    let Some(earlier) = pass.returning_to().filter(|_| pass.host.packages.is_some()) else {
        return Vec::new();
    };
    let formers = shelf(pass).since(earlier).unwrap_or_else(|error| {
        pass.findings.sync.note(Sync::Escalated, format!("{UNKNOWN}, since {error}"));
        Formers::new()
    });
    let mut undeclared = Vec::new();
    for (name, former) in formers {
        let Some(id) = id_of(&name).filter(|id| is_allowed(pass, id, former.version.as_deref())) else {
            continue;
        };
        if former.version.is_some() || !pass.records.ownership(&id).is_some_and(|record| record.keep) {
            undeclared.extend((former.version.is_some() && !pass.declared.contains_key(&id)).then_some(id));
            pass.scratch::<Due>().borrow_mut().0.insert(name, former);
        }
    }
    undeclared
}

/// Tells the search for a lost link which packages have changed. A state need not name them all.
pub fn note_changes(pass: &mut Pass) {
    if pass.host.packages.is_none() || !pass.conditions.is_unproven {
        return;
    }
    for (name, former) in shelf(pass).all().unwrap_or_default() {
        let Evidence { replaced, added, .. } = &mut pass.findings.evidence;
        if former.version.is_some() { replaced } else { added }.extend(id_of(&name));
    }
}

/// Names what could not be kept, for as long as it may be needed.
pub fn warn(pass: &mut Pass) {
    if pass.host.packages.is_none() || pass.is_going_back() || !pass.conditions.is_unproven {
        return;
    }
    match shelf(pass).lacks() {
        Ok(lacks) => {
            for (id, lack) in lacks.iter().filter_map(|(name, lack)| Some((id_of(name)?, lack))) {
                pass.warn_of_way_back(&id, lack);
            }
        }
        Err(error) => pass.findings.warnings.push(format!("{UNKNOWN}, since {error}")),
    }
}

/// What is due, and is not paused.
pub fn movable(pass: &Pass) -> Formers {
    let mut due = pass.scratch::<Due>().borrow().0.clone();
    due.retain(|name, _| pass.conditions.pause(id_of(name).as_ref()).is_none());
    due
}

/// Whether each package that this way back restores has its old version again.
pub fn is_complete(pass: &Pass) -> bool {
    let due = pass.scratch::<Due>();
    pass.host.packages.as_ref().and_then(|manager| manager.inventory().ok()).is_some_and(|now| {
        let is_back = |(name, former): (&String, &Former)| {
            former.version.is_none() || now.has(name, former.version.as_deref())
        };
        !now.unfinished && due.borrow().0.iter().all(is_back)
    })
}

/// How the package has to be again, if this pass restores it.
pub fn former(pass: &Pass, id: &ResourceId) -> Option<Former> {
    pass.scratch::<Due>().borrow().0.get(id.name()).filter(|former| former.version.is_some()).cloned()
}

/// What the next transaction needs in order to keep what it takes away. `None` if nothing is to be kept.
pub fn keeping(pass: &Pass) -> Option<Keeping> {
    if pass.is_going_back() || !pass.conditions.is_unproven {
        return None;
    }
    let recorded = pass.records.all::<OwnershipRecord>().filter_map(|(id, _)| id.parse::<ResourceId>().ok());
    let owned = recorded.filter(|id| id.kind() == Kind::Package && pass.records.has_details(id));
    let owned: BTreeSet<_> = owned.map(|id| id.name().into()).collect();
    Some(Keeping { good: pass.kept_state().map(|good| good.digest), owned })
}

/// A state that changes no package must be marked too, or a rollback to the one before it would undo too much.
pub fn tend(pass: &Pass) {
    if let Some(good) = pass.kept_state().filter(|_| pass.host.packages.is_some() && !pass.is_going_back()) {
        shelf(pass).mark(good.digest, false);
    }
}

pub fn tidy(pass: &Pass) {
    let Some(manager) = &pass.host.packages else { return };
    if let Some(earlier) = pass.returning_to() {
        let due = movable(pass);
        // An apt that outlived the last agent may be about to make the very change that is noted.
        if !due.is_empty()
            && manager.occupant().is_none()
            && let Some(now) = manager.inventory().ok().filter(|now| !now.unfinished)
        {
            let back = due.into_iter().filter(|(name, former)| now.has(name, former.version.as_deref()));
            shelf(pass).forget(earlier, &back.map(|(name, _)| name).collect::<Vec<_>>());
        }
    } else if pass.conditions.is_unproven || pass.kept_state().is_some() {
        shelf(pass).sweep();
    } else {
        shelf(pass).clear();
    }
}
