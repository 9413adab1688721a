//! What one package needs.

use std::rc::Rc;

use trimtab_fleet::{spec::package::Package, window::Disturbance};

use crate::{
    engine::{Action, Effect, Plan, Verb},
    host::packages::{Found, Goal},
};

impl Action for Goal {
    fn verb(&self) -> Verb {
        let (name, effect) = match self {
            Self::Install(_) | Self::Restore(_) => ("install", Effect::Change),
            Self::Repair(_) => ("repair", Effect::Change),
            Self::Recover => ("recover", Effect::Prepare),
            Self::Fetch(_) => ("download", Effect::Download),
            Self::Remove | Self::Prune => ("remove", Effect::Change),
            Self::Refresh => ("refresh", Effect::Download),
            Self::Upgrade(_) => ("upgrade", Effect::Change),
        };
        // The packages' own scripts restart their services.
        let disturbs = matches!(self, Self::Upgrade(_)).then_some(Disturbance::Restart);
        let verb = Verb { supplies: true, disturbs, ..Verb::slow(name, effect) };
        match self {
            Self::Install(_) | Self::Fetch(_) => verb.fetching(false),
            Self::Refresh | Self::Upgrade(_) => verb.fetching(true),
            Self::Restore(_) | Self::Repair(_) | Self::Recover | Self::Remove | Self::Prune => verb,
        }
    }

    fn download(&self) -> Option<Rc<dyn Action>> {
        if let Self::Install(pattern) = self { Some(Rc::new(Self::Fetch(pattern.clone()))) } else { None }
    }
}

/// Without `want`, it is being pruned. A `former` version, which a way back restores, goes before either.
pub fn plan(want: Option<&Package>, former: Option<&str>, found: Option<&Found>) -> Plan<Goal> {
    let have = match found {
        None => "absent".into(),
        Some(Found { version, flaw: None, .. }) => format!("version {version}"),
        Some(Found { version, flaw: Some(flaw), .. }) => format!("version {version}, {flaw}"),
    };
    if let Some(version) = former {
        return match found {
            Some(found) if found.version == version && found.flaw.is_none() => Plan::default(),
            _ => Plan::closing(format!("version {version}"), have, [Goal::Restore(version.into())]),
        };
    }
    match want {
        None | Some(Package::Absent) if found.is_none() => Plan::default(),
        None => Plan::closing("absent", have, [Goal::Prune]),
        Some(Package::Absent) => Plan::closing("absent", have, [Goal::Remove]),
        Some(Package::Present { version }) => {
            let fits = |found: &&Found| version.as_ref().is_none_or(|pattern| pattern.allows(&found.version));
            let goal = match found.filter(fits) {
                Some(Found { flaw: None, .. }) => return Plan::default(),
                Some(_) => Goal::Repair(version.clone()),
                None => Goal::Install(version.clone()),
            };
            Plan::closing(
                version.as_ref().map_or("installed".into(), |pattern| format!("version {pattern}")),
                have,
                [goal],
            )
        }
    }
}
