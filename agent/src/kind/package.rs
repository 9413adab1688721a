//! `package`

use trimtab_fleet::spec::package::Package;

use super::Plan;
use crate::{
    host::packages::{Found, Goal},
    verb::Errand,
};

pub fn plan(want: &Package, found: Option<&Found>) -> Plan {
    let mut plan = Plan::default();
    let have = match found {
        None => "absent".into(),
        Some(Found { version, flaw: None }) => format!("version {version}"),
        Some(Found { version, flaw: Some(flaw) }) => format!("version {version}, {flaw}"),
    };
    match want {
        Package::Absent if found.is_none() => {}
        Package::Absent => plan.close("absent", have, [Errand::Package(Goal::Remove)]),
        Package::Present { version } => {
            let fits = |found: &&Found| version.as_ref().is_none_or(|pattern| pattern.allows(&found.version));
            let goal = match found.filter(fits) {
                Some(Found { flaw: None, .. }) => return plan,
                Some(_) => Goal::Repair(version.clone()),
                None => Goal::Install(version.clone()),
            };
            let wanted = version.as_ref().map_or("installed".into(), |pattern| format!("version {pattern}"));
            plan.close(wanted, have, [Errand::Package(goal)]);
        }
    }
    plan
}
