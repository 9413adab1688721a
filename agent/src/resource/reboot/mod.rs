//! `reboot`. It comes last in a pass, once for all that call for one.

use std::{any::Any, time::Duration};

use serde::{Deserialize, Serialize};
use trimtab_fleet::{
    Desired, Digest,
    resource::{Resource, ResourceId},
    spec::{self, Spec},
    status::Sync,
    window::Disturbance,
};

use crate::{
    engine::{
        Action, Blocker, Effect, Ended, Job, Kind, Pace, Pass, Plan, Readiness, Traits, Trigger, Unobserved,
        Verb,
    },
    host::{task::Applied, uptime},
    state::records::Records,
};

/// What needs another reboot after each of these will not be helped by more.
const MOST_IN_A_ROW: u32 = 3;
/// A reboot has lasted once the agent has run for this long without needing the next.
const LASTING: Duration = Duration::from_secs(600);
/// A device that is still up after this long is asked again.
const SHUTDOWN: Duration = Duration::from_secs(600);

/// The kind, and its one action.
#[derive(PartialEq)]
pub struct Reboot;

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Details {
    #[default]
    Nothing,
    /// How many reboots in a row one desired state has brought.
    Reboot { state: Digest, count: u32 },
}

/// When the device was last told to reboot.
#[derive(Default)]
struct GoingDown(Option<Duration>);

pub enum Observed {
    UnderRoot,
    NotDue,
    GoingDown,
    Due { because: ResourceId, in_a_row: u32, is_busy: bool },
}

fn is_going_down(pass: &Pass) -> bool {
    pass.shared::<GoingDown>().borrow().0.is_some_and(|at| uptime() < at + SHUTDOWN)
}

fn in_a_row(pass: &Pass, id: &ResourceId) -> Result<u32, String> {
    Ok(match pass.records.details(id)? {
        Details::Reboot { state, count } if state == pass.desired.digest => count,
        _ => 0,
    })
}

impl Action for Reboot {
    fn verb(&self) -> Verb {
        Verb { disturbs: Some(Disturbance::Reboot), ..Verb::new("reboot", Effect::Adjust, Pace::Queued) }
    }
}

impl Kind for Reboot {
    type Observed = Observed;
    type Action = Self;
    const TRAITS: Traits =
        Traits { remedy: (Disturbance::Reboot, "reboot"), is_shared_by_slots: true, ..Traits::PLAIN };

    fn declared(_: &Pass, _: &Resource, _: &Spec) -> Result<Self, String> {
        Ok(Self)
    }

    /// Only says how it stands for what comes after it. The work is done in [`Kind::end_pass`].
    fn converge(self, pass: &mut Pass, Resource { id, .. }: &Resource, _: Option<Blocker>) -> Readiness {
        if pass.records.due(id).is_some_and(|due| due.boot != pass.host.boot) {
            pass.records.clear_due(id);
        }
        match pass.due(id) {
            None => Readiness::Ready,
            Some(_) => pass.last_readiness(id).unwrap_or(Readiness::Ready).max(Readiness::Underway),
        }
    }

    fn end_pass(pass: &mut Pass) {
        let reboots =
            pass.desired.resources.iter().filter(|resource| resource.id.kind() == spec::Kind::Reboot);
        reboots.for_each(|resource| pass.converge_late(resource, &Self));
    }

    fn observe(&self, pass: &Pass, job: &mut Job) -> Result<Observed, Unobserved> {
        Ok(match pass.due(job.id) {
            _ if !pass.host.init.can_reboot() => Observed::UnderRoot,
            None => Observed::NotDue,
            Some(_) if is_going_down(pass) => Observed::GoingDown,
            Some(because) => {
                // What a download waits for may itself need the reboot, so this wait has an end.
                let is_early = job.underway_for() < pass.desired.settings.settle.get() / 2
                    && pass.has_download_ahead(|id| id.kind() == spec::Kind::Reboot);
                let is_busy = is_early || pass.findings.unfinished || pass.in_background().next().is_some();
                Observed::Due { because, in_a_row: in_a_row(pass, job.id)?, is_busy }
            }
        })
    }

    fn plan(&self, observed: &Observed) -> Plan<Self> {
        match observed {
            Observed::UnderRoot => Plan::unsupported("a reboot", "reboots"),
            Observed::NotDue => Plan::default(),
            Observed::GoingDown => Plan { underway: Some("is rebooting the device"), ..Plan::default() },
            Observed::Due { because, in_a_row: MOST_IN_A_ROW.., .. } => Plan::blocked(
                format!("a reboot for {because}"),
                "none since",
                format!(
                    "{because} has called for a reboot after each of the last {MOST_IN_A_ROW}: find what undoes it"
                ),
            ),
            Observed::Due { because, is_busy, .. } => Plan {
                wait: is_busy.then(|| "waits for other work to end".into()),
                ..Plan::closing(format!("a reboot for {because}"), "none since", [Self])
            },
        }
    }

    fn note(&self, pass: &mut Pass, job: &mut Job, observed: &Observed, plan: &Plan<Self>) {
        match (observed, &plan.obstacle) {
            (Observed::NotDue, _) if uptime() > pass.began() + LASTING => {
                pass.records.note_details(job.id, &Details::Nothing)
            }
            (Observed::Due { .. }, Some(reason)) => {
                pass.findings.fault(job.id, Sync::Escalated, format!("{}: {reason}", job.id))
            }
            _ => {}
        }
    }

    fn apply(&self, pass: &mut Pass, job: &mut Job, _: &Observed, _: &Self) -> Result<Applied, String> {
        // Without this record, nothing would end a loop of reboots.
        pass.records.put_details(
            job.id,
            &Details::Reboot { state: pass.desired.digest, count: in_a_row(pass, job.id)? + 1 },
        )?;
        Ok(pass.host.init.reboot())
    }

    fn ended(&self, pass: &mut Pass, job: &mut Job, ended: &Ended<Self>) {
        if ended.result.is_ok() {
            pass.shared::<GoingDown>().borrow_mut().0 = Some(uptime());
        } else if let Ok(count @ 1..) = in_a_row(pass, job.id) {
            pass.records
                .note_details(job.id, &Details::Reboot { state: pass.desired.digest, count: count - 1 });
        }
    }

    fn pending_trigger(pass: &Pass, id: &ResourceId) -> Option<Trigger> {
        let due = pass.records.due(id).filter(|due| due.boot == pass.host.boot && !is_going_down(pass))?;
        Some(Trigger { because: due.because.clone(), cause: due.cause })
    }

    fn as_remedy(_: &Resource) -> String {
        "reboots the device".into()
    }

    /// What needed a reboot on the way there needs one on the way back.
    fn on_the_way_back(_: &Records, resource: &Resource, _: &Desired, _: &Desired) -> Option<Resource> {
        Some(resource.clone())
    }

    fn resume(records: &mut Records, id: &ResourceId, _: Option<&mut dyn Any>) {
        records.note_details(id, &Details::Nothing);
    }
}
