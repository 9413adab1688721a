//! Approving a remedy, withdrawing an approval, and letting one expire.

use std::collections::HashSet;

use trimtab_protocol::{
    api::{Advice, Approval, span},
    report::{Outcome, RemedyStep},
};

use crate::{
    auth::Operator,
    clock::now,
    error::Error,
    gaps::{GapGroup, Member},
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
    Operator(&'a Operator),
    /// The device's own `auto_approve`.
    Setting,
}

/// For an approval, or for another request to a device.
pub fn random_id() -> Result<String, Error> {
    let mut id = [0; 8];
    aws_lc_rs::rand::fill(&mut id)
        .map_err(|_| Error::Unavailable("the server has no random numbers for an id: try again".into()))?;
    Ok(hex::encode(id))
}

/// Stores what `decide` makes of each of `items`, with an entry in the timeline, and tells the devices. Returns those.
///
/// `decide` runs in the transaction, where no other request or server can come in between.
pub fn store_decisions<T>(
    state: &State,
    items: &[T],
    decide: impl Fn(&T) -> Vec<Approval>,
) -> Result<Vec<String>> {
    let mut devices = Vec::new();
    for batch in items.chunks(BATCH) {
        let mut transaction = state.begin()?;
        let changed: Vec<_> = batch.iter().flat_map(&decide).collect();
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
    let last = |Member { view, gap, .. }: &Member| {
        state.approvals.of(view.id).into_iter().find(|last| last.step.resource == gap.resource)
    };
    let is_free = |member: &Member| match approver {
        Approver::Operator(_) => last(member).is_none_or(|last| !is_open(&last, now)),
        Approver::Setting => {
            member.gap.remedies.iter().any(|own| own.automatic && own.id.as_str() == remedy)
                && advice.is_some_and(|advice| {
                    last(member).is_none_or(|last| leaves_room(&last, remedy, advice.time, now))
                })
        }
    };
    let approved_by =
        if let Approver::Operator(operator) = approver { operator.to_string() } else { AUTO_APPROVER.into() };
    let free: Vec<_> = gap.members.iter().copied().filter(is_free).collect();
    let free =
        free.into_iter().map(|member| Ok((member, random_id()?))).collect::<Result<Vec<_>, Error>>()?;
    Ok(store_decisions(state, &free, |(member, id)| {
        if !is_free(member) {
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
            device: member.view.id.into(),
            gap: gap.id.into(),
            time: now,
            step,
            in_vain,
            tried,
            valid: None,
        }]
    })?)
}

/// What waits on `devices` for the gap `id`, or was approved for it while it had another reason.
pub fn withdraw(
    state: &State,
    id: &str,
    gap: Option<&GapGroup>,
    devices: &[&str],
    operator: &Operator,
) -> Result<Vec<String>> {
    let members = gap.iter().flat_map(|gap| &gap.members);
    let places: HashSet<_> = members.map(|member| (member.view.id, member.gap.resource.as_str())).collect();
    let withdrawn = |device: &&str| -> Vec<_> {
        let is_meant = |own: &Approval| {
            is_pending(own, now()) && (own.gap == id || places.contains(&(device, &own.step.resource)))
        };
        let meant = state.approvals.of(device).into_iter().filter(is_meant);
        meant.map(|own| with_outcome(own, Outcome::Withdrawn, Some(format!("by {operator}")))).collect()
    };
    let concerned: Vec<_> = devices.iter().copied().filter(|device| !withdrawn(device).is_empty()).collect();
    store_decisions(state, &concerned, withdrawn)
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
    store_decisions(state, &state.approvals.devices_with(|own| is_overdue(own, now)), expired).map(drop)
}
