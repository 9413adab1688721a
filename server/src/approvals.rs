//! Approving a remedy, withdrawing an approval, and letting one expire.

use std::collections::HashSet;

use trimtab_protocol::{
    api::{Advice, Approval, span},
    report::{Outcome, RemedyStep},
};

use crate::{
    auth::random_id,
    clock::now,
    error::Error,
    gaps::{GapGroup, Member},
    order::{Order, Selection},
    state::{
        Change, State,
        approvals::{
            AUTO_APPROVER, all_in_vain, is_open, is_overdue, is_pending, leaves_room, tried_since, validity,
            with_outcome,
        },
    },
    store::{RETENTION, Result},
};

/// In one transaction, for which reports wait.
const BATCH: usize = 1024;

pub enum Approver<'a> {
    Operator(&'a Order<'a>),
    /// The device's own `auto_approve`.
    Setting,
}

/// Stores what `decide` makes of each of `items`, with an entry in the timeline, and tells the devices. Returns those.
///
/// `decide` runs in the transaction, where no other request or server can come in between.
pub fn store_decisions<T>(
    state: &State,
    order: Option<&Order>,
    items: &[T],
    decide: impl Fn(&T) -> Vec<Approval>,
) -> Result<Vec<String>> {
    let mut devices = Vec::new();
    for batch in items.chunks(BATCH) {
        let mut transaction = state.begin()?;
        let changed: Vec<_> = batch.iter().flat_map(&decide).collect();
        if let Some(order) = order.filter(|_| !changed.is_empty()) {
            order.record(&mut transaction, changed.iter().map(|own| own.device.clone()).collect())?;
        }
        transaction.set_approvals(&changed)?;
        transaction.add_steps(&changed, now())?;
        transaction.announce(&Change::Approvals(changed.clone()), now())?;
        let _writer = transaction.commit()?;
        devices.extend(state.learn_decisions(changed));
    }
    Ok(devices)
}

/// For each device of `gap` that has no other under way. `advice` counts as the proposer only if it names `remedy`.
pub fn approve(
    state: &State,
    gap: &GapGroup,
    remedy: &str,
    advice: Option<&Advice>,
    approver: &Approver,
) -> Result<Vec<String>, Error> {
    let (advice, now) = (advice.filter(|advice| advice.remedy.as_deref() == Some(remedy)), now());
    let last = |Member { id, gap, .. }: &Member| state.approvals.latest(id, &gap.resource);
    let is_free = |member: &Member| match approver {
        Approver::Operator(_) => last(member).is_none_or(|last| !is_open(&last, now)),
        Approver::Setting => {
            member.gap.remedies.iter().any(|own| own.automatic && own.id.as_str() == remedy)
                && advice.is_some_and(|advice| {
                    last(member).is_none_or(|last| leaves_room(&last, remedy, advice.time, now))
                })
        }
    };
    let order = if let Approver::Operator(order) = approver { Some(*order) } else { None };
    let approved_by = order.map_or(AUTO_APPROVER.into(), |order| order.operator.to_string());
    let last_id = |member: &Member| last(member).map(|last| last.step.approval);
    let free: Vec<_> = gap.members().into_iter().filter(is_free).collect();
    let free = free.into_iter().map(|member| Ok((member, last_id(&member), random_id()?)));
    let free = free.collect::<Result<Vec<_>, Error>>()?;
    if let Some(order) = order {
        let selected = free.iter().map(|(member, last, _)| (member.id, member.mark(last.as_deref())));
        order.check_devices(state, &Selection(selected.collect()))?;
    }
    Ok(store_decisions(state, order, &free, |(member, seen, id)| {
        if !is_free(member) || last_id(member) != *seen {
            return Vec::new();
        }
        let step = RemedyStep {
            approval: id.clone(),
            resource: member.gap.resource.clone(),
            remedy: remedy.into(),
            outcome: Outcome::Approved,
            reason: advice.map(|advice| advice.reason.clone()),
            proposed_by: advice.map(|advice| advice.model.clone()),
            approved_by: Some(approved_by.clone()),
            parameters: Default::default(),
            exit_status: None,
            output: None,
        };
        let mut in_vain = last(member).as_ref().map(all_in_vain).unwrap_or_default();
        in_vain.retain(|old| member.gap.remedies.iter().any(|listed| listed.id.as_str() == old));
        let tried = last(member).map(|last| tried_since(&last, member.since)).unwrap_or_default();
        vec![Approval {
            device: member.id.into(),
            gap: gap.id.into(),
            time: now,
            step,
            in_vain,
            tried,
            valid: None,
            shown: order
                .and_then(|order| order.seen.as_ref())
                .and_then(|_| member.does(remedy))
                .map(String::from),
        }]
    })?)
}

/// Which of a gap's approvals to withdraw. Without `remedy` and `outcome`, all that wait.
pub struct Withdrawal {
    pub gap: String,
    pub remedy: Option<String>,
    pub outcome: Option<String>,
}

/// What waits on `devices` for the gap, or was approved for it while it had another reason.
pub fn withdraw(
    state: &State,
    order: &Order,
    which: &Withdrawal,
    gap: Option<&GapGroup>,
    devices: &[&str],
) -> Result<Vec<String>, Error> {
    let members = gap.iter().flat_map(|gap| gap.members());
    let places: HashSet<_> = members.map(|member| (member.id, member.gap.resource.as_str())).collect();
    let is_meant = |own: &Approval| {
        is_pending(own, now())
            && (own.gap == which.gap || places.contains(&(&own.device, &own.step.resource)))
            && which.remedy.as_ref().is_none_or(|remedy| *remedy == own.step.remedy)
            && which.outcome.as_ref().is_none_or(|outcome| outcome == own.step.outcome.as_str())
    };
    let meant = devices.iter().flat_map(|device| {
        state.approvals.of(device).into_iter().filter(&is_meant).map(|own| (*device, own.step.approval))
    });
    withdraw_selected(state, order, &Selection(meant.collect()))
}

/// Each device comes with the id of its approval or request.
pub fn withdraw_selected(state: &State, order: &Order, selection: &Selection) -> Result<Vec<String>, Error> {
    order.check_devices(state, selection)?;
    Ok(store_decisions(state, Some(order), &selection.0, |(device, id)| {
        let meant = state
            .approvals
            .of(device)
            .into_iter()
            .filter(|own| own.step.approval == *id && is_pending(own, now()));
        meant
            .map(|own| with_outcome(own, Outcome::Withdrawn, Some(format!("by {}", order.operator))))
            .collect()
    })?)
}

/// Closes what no device has taken in time, and forgets what the database drops.
pub fn expire(state: &State) -> Result<()> {
    let now = now();
    state.approvals.forget_before(now - RETENTION);
    let expired = |device: &String| {
        let overdue = state.approvals.of(device).into_iter().filter(|own| is_overdue(own, now));
        let reason = |(from, until)| format!("the device has not taken it within {}", span(until - from));
        overdue.map(|own| with_outcome(own.clone(), Outcome::Expired, Some(reason(validity(&own))))).collect()
    };
    store_decisions(state, None, &state.approvals.devices_with(|own| is_overdue(own, now)), expired).map(drop)
}
