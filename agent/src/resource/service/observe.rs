//! What the init system says about a service, joined with what only the agent's record knows.

use trimtab_fleet::{
    resource::{Refresh, ResourceId},
    spec::{Kind, service::Definition},
};

use super::record::{self, Stale};
use crate::{
    engine::{Pass, Trigger},
    host::init::{
        Answer,
        unit::{Run, Unit},
    },
};

pub fn ask(pass: &Pass, id: &ResourceId, wanted: Option<&Definition>) -> Result<Answer, String> {
    let (boot, mut answer) = (&pass.host.boot, pass.host.init.observe(id.name(), wanted)?);
    if let Answer::Current(unit) | Answer::Old(unit) = &mut answer {
        // systemd forgets a oneshot that has succeeded.
        let has_run =
            || record::of(pass.records, id).is_some_and(|record| record.ran_in.as_ref() == Some(boot));
        if unit.oneshot && unit.run == Run::Stopped && (unit.invocation.is_some() || has_run()) {
            unit.run = Run::Finished;
        }
        if matches!(unit.run, Run::Finished | Run::Skipped) {
            unit.invocation = Some(format!("finished in {boot}"));
        }
    }
    Ok(answer)
}

/// A oneshot that fails stays failed, so having run is enough to note.
pub fn note_run(pass: &mut Pass, id: &ResourceId, unit: &Unit) {
    if unit.oneshot && unit.invocation.is_some() {
        record::update(pass.records, id, |record| record.ran_in = Some(pass.host.boot.clone()));
    }
}

/// Stands for whichever invocation is seen next in this boot, for a trigger at a time when the init system could not answer.
fn unknown_invocation(pass: &Pass) -> String {
    format!("unknown in {}", pass.host.boot)
}

/// A daemon-reload may start a timer or a socket anew, before all that it watches has been written. Its trigger stands.
pub fn outlast_reload(pass: &mut Pass) {
    let (desired, unknown) = (pass.desired, unknown_invocation(pass));
    let is_affected = |id: &&ResourceId| {
        id.kind() == Kind::Service && (id.name().ends_with(".timer") || id.name().ends_with(".socket"))
    };
    for id in desired.resources.iter().map(|resource| &resource.id).filter(is_affected) {
        if record::of(pass.records, id).is_some_and(|record| record.stale.is_some()) {
            record::update(pass.records, id, |record| {
                record.stale.iter_mut().for_each(|stale| stale.invocation.clone_from(&unknown))
            });
        }
    }
}

/// The trigger that the unit's present invocation has yet to answer.
pub fn stale(pass: &Pass, id: &ResourceId, unit: &Unit) -> Option<Stale> {
    let (stale, invocation) = (record::of(pass.records, id)?.stale.as_ref()?, unit.invocation.clone()?);
    (stale.invocation == invocation || stale.invocation == unknown_invocation(pass))
        .then(|| Stale { invocation, ..stale.clone() })
}

/// Notes that the present invocation, if there is one, is out of date.
pub fn outdate(
    pass: &mut Pass,
    id: &ResourceId,
    Trigger { because, cause }: Trigger,
    mut refresh: Refresh,
    replace: bool,
) -> Result<(), String> {
    let answer = ask(pass, id, None)
        .map_err(|error| format!("could not observe {id}, which must restart: {error}"))?;
    let invocation = match answer {
        Answer::Current(unit) if pass.in_background().all(|other| other != id) => {
            note_run(pass, id, &unit);
            let Some(invocation) = unit.invocation else { return Ok(()) };
            invocation
        }
        Answer::Current(_) | Answer::Old(_) | Answer::Pending => unknown_invocation(pass),
    };
    // An earlier note may be about the same invocation, and ask for more.
    let unknown = unknown_invocation(pass);
    let earlier = record::of(pass.records, id).and_then(|record| record.stale.as_ref());
    match earlier.filter(|earlier| {
        earlier.invocation == invocation || [&invocation, &earlier.invocation].contains(&&unknown)
    }) {
        Some(earlier) if !replace && earlier.invocation == invocation && earlier.refresh >= refresh => {
            return Ok(());
        }
        Some(earlier) => refresh = refresh.max(earlier.refresh),
        None => {}
    }
    record::update(pass.records, id, |record| {
        record.stale = Some(Stale { invocation, refresh, because, cause })
    });
    Ok(())
}
