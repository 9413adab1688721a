//! Asking devices for a task. A request is stored, offered, withdrawn and expired as the approval of a remedy is.

use std::{cell::Cell, collections::BTreeMap, str::FromStr};

use trimtab_fleet::duration::Span;
use trimtab_protocol::{
    Digest,
    api::{Approval, ApprovalResult, Skipped, TaskListing, TaskRun, TaskSummary},
    report::{LONGEST_CHOICE, MOST_PARAMETERS, Outcome, Parameters, RemedyRequest, RemedyStep, TASK},
    status::{Link, Sync},
    text::{clipped, is_plain_name, suggestion},
};

use crate::{
    approvals::{store_decisions, withdraw_selected},
    auth::random_id,
    clock::{DAY, now},
    devices::DeviceView,
    error::{Error, Result},
    inventory::Inventory,
    order::{Order, Selection},
    state::{
        State,
        approvals::{is_open, is_overdue, is_pending, validity},
    },
};

pub const DEFAULT_EXPIRY: Span = Span::seconds(DAY as u64);
const LONGEST_EXPIRY: Span = Span::seconds(30 * DAY as u64);
const MOST_LISTED: usize = 200;

pub struct TaskRequest {
    pub name: String,
    pub parameters: Parameters,
    pub rate: Rate,
    /// From each device's turn.
    pub expiry: Span,
}

/// How many devices get their turn in how many seconds.
#[derive(Clone, Copy)]
pub struct Rate(u32, i64);

impl Default for Rate {
    fn default() -> Self {
        Self(10, 60)
    }
}

impl FromStr for Rate {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (count, unit) = text.trim().split_once('/').unwrap_or((text.trim(), "m"));
        let seconds = match unit {
            "s" => Some(1),
            "m" | "min" => Some(60),
            "h" => Some(3600),
            _ => None,
        };
        let rate = count
            .parse()
            .ok()
            .filter(|count| *count > 0)
            .zip(seconds)
            .map(|(count, seconds)| Self(count, seconds));
        rate.ok_or_else(|| {
            Error::Invalid(format!("`{}` is no rate: write 5/s, 10/m or 100/h", clipped(text, 40)))
        })
    }
}

fn latest(state: &State, device: &str, name: &str) -> Option<Approval> {
    state.approvals.of(device).into_iter().find(|own| own.step.task() == Some(name))
}

/// A device that is behind may get the task with its next commit. Its request then waits until it offers the task.
fn check(state: &State, inventory: &Inventory, view: &DeviceView, task: &TaskRequest) -> Result<()> {
    let (TaskRequest { name, parameters, .. }, id) = (task, view.id);
    let is_rolled_back = view.summary().is_some_and(|summary| summary.sync == Sync::RolledBack);
    let may_get_it = !view.is_up_to_date && !is_rolled_back && inventory.tasks.contains(name);
    match view.offers().map(|offers| (offers, offers.task(name))) {
        Ok((_, Some(task))) => task.check(parameters).map_err(Error::Invalid)?,
        Ok((_, None)) if may_get_it => {}
        Err(_) if may_get_it && view.report().is_none() => {}
        Err(reason) => return Err(Error::Conflict(reason)),
        Ok((offers, None)) => {
            let fix = match offers.tasks.iter().map(|task| task.name.as_str()).collect::<Vec<_>>() {
                _ if is_rolled_back && inventory.tasks.contains(name) => {
                    "it has rolled back the commit that does".into()
                }
                listed if listed.is_empty() => {
                    "give one of its roles [task.NAME], push, and wait until the server has the commit".into()
                }
                listed => suggestion(name, &listed),
            };
            return Err(Error::NotFound(format!("the commit of {id} lists no task `{name}`: {fix}")));
        }
    }
    match latest(state, id, name).filter(|last| is_open(last, now())) {
        Some(_) => Err(Error::Conflict(format!(
            "{id} has been asked for the task {name} already: wait for its outcome, or withdraw it if it has not started"
        ))),
        None => Ok(()),
    }
}

pub fn run(
    state: &State,
    inventory: &Inventory,
    views: &[DeviceView],
    task: &TaskRequest,
    order: &Order,
) -> Result<ApprovalResult> {
    let mut texts = task.parameters.iter().flat_map(|(name, value)| [name, value]);
    if !is_plain_name(&task.name) {
        return Err(Error::NotFound(format!(
            "`{}` cannot name a task: give its name without `task:`",
            clipped(&task.name, 80)
        )));
    } else if task.parameters.len() > MOST_PARAMETERS || texts.any(|text| text.len() > LONGEST_CHOICE) {
        return Err(Error::Invalid("no task has such parameters: see `trimtab task list`".into()));
    } else if task.expiry > LONGEST_EXPIRY {
        return Err(Error::Invalid(format!(
            "a request may wait for {LONGEST_EXPIRY} at most: give a shorter `expires`"
        )));
    }
    let last_id = |view: &DeviceView| latest(state, view.id, &task.name).map(|last| last.step.approval);
    let is_shown = |view: &&DeviceView| view.offers().is_ok_and(|offers| offers.task(&task.name).is_some());
    let meant = views.iter().filter(|view| order.seen.is_none() || is_shown(view));
    let meant: Vec<_> = meant.map(|view| (view, last_id(view))).collect();
    if order.seen.is_some() {
        order.check_devices(state, &offering(state, views, &task.name))?;
    }
    let (mut chosen, mut refusals) = (Vec::new(), Vec::new());
    for (view, last) in meant {
        match check(state, inventory, view, task) {
            Ok(()) => chosen.push((view, last)),
            Err(error) => refusals.push((view.id, error)),
        }
    }
    chosen.sort_by_key(|(view, _)| view.link != Link::Online);
    let (id, now, Rate(count, seconds), turns) = (random_id()?, now(), task.rate, Cell::new(0));
    let resource = format!("{TASK}{}", task.name);
    let request = RemedyRequest {
        approval: id.clone(),
        remedy: resource.clone(),
        resource,
        automatic: false,
        parameters: task.parameters.clone(),
        shown: None,
    };
    let devices = store_decisions(state, Some(order), &chosen, |(view, last)| {
        if check(state, inventory, view, task).is_err() || last_id(view) != *last {
            return Vec::new();
        }
        let start = now + turns.replace(turns.get() + 1) * seconds / i64::from(count);
        vec![Approval {
            device: view.id.into(),
            gap: String::new(),
            time: now,
            step: RemedyStep {
                approved_by: Some(order.operator.to_string()),
                ..request.step(Outcome::Approved, None)
            },
            in_vain: Default::default(),
            tried: Default::default(),
            valid: Some((start, start + i64::from(task.expiry.whole_seconds()))),
            shown: order.seen.as_ref().and_then(|_| Some(view.offers().ok()?.task(&task.name)?.does.clone())),
        }]
    })?;
    if devices.is_empty() {
        // That a device lacks the task says least, where others have it.
        let first = refusals
            .into_iter()
            .map(|(_, error)| error)
            .min_by_key(|error| matches!(error, Error::NotFound(_)));
        return Err(first.unwrap_or_else(|| match chosen.is_empty() {
            true => Error::NotFound("no device matches: check the labels".into()),
            false => Error::Conflict("another request for that task came first: wait for its outcome".into()),
        }));
    }
    let skipped =
        refusals.into_iter().map(|(id, error)| Skipped { device: id.into(), reason: error.to_string() });
    Ok(ApprovalResult {
        count: devices.len(),
        devices,
        request: Some(id),
        skipped: skipped.collect(),
        ..ApprovalResult::default()
    })
}

/// Those of `views` that offer the task, each with what it does there and with the last request for it.
pub fn offering<'v>(state: &State, views: &[DeviceView<'v>], name: &str) -> Selection<'v> {
    let selected = views.iter().filter_map(|view| {
        let offer = view.report()?.offers.as_ref()?.task(name)?;
        let last = latest(state, view.id, name).map(|last| last.step.approval);
        Some((view.id, Digest::of_value(&(offer, last)).short()))
    });
    Selection(selected.collect())
}

pub fn withdraw(state: &State, views: &[DeviceView], name: &str, order: &Order) -> Result<Vec<String>> {
    let pending = views.iter().filter_map(|view| {
        latest(state, view.id, name)
            .filter(|own| is_pending(own, now()))
            .map(|own| (view.id, own.step.approval))
    });
    withdraw_selected(state, order, &Selection(pending.collect()))
}

/// Tasks of one name that differ between devices are listed apart.
pub fn listing(state: &State, views: &[DeviceView]) -> TaskListing {
    let (mut counts, mut seen) = (BTreeMap::<_, usize>::new(), BTreeMap::new());
    views
        .iter()
        .filter_map(|view| view.report()?.offers.as_ref())
        .flat_map(|offers| &offers.tasks)
        .for_each(|task| *counts.entry(task).or_default() += 1);
    let tasks = counts.into_iter().take(MOST_LISTED).map(|(task, count)| {
        let seen = seen.entry(&task.name).or_insert_with(|| offering(state, views, &task.name).seen());
        TaskSummary { task: task.clone(), count, seen: seen.clone() }
    });
    TaskListing { tasks: tasks.collect() }
}

/// `None` for the approval of a remedy.
pub fn describe(approval: &Approval, view: &DeviceView) -> Option<TaskRun> {
    let (Approval { device, time, step, .. }, (start, expires)) = (approval, validity(approval));
    let is_lacking = step.outcome == Outcome::Approved
        && view.offers().is_ok_and(|offers| step.task().and_then(|name| offers.task(name)).is_none());
    let lack = is_lacking.then(|| "it waits until the device has a commit that lists the task".into());
    Some(TaskRun {
        device: device.clone(),
        link: view.link,
        task: step.task()?.into(),
        request: step.approval.clone(),
        parameters: step.parameters.clone(),
        by: step.approved_by.clone(),
        time: *time,
        delay_seconds: (start - now()).max(0),
        expires,
        outcome: if is_overdue(approval, now()) { Outcome::Expired } else { step.outcome },
        reason: step.reason.clone().or(lack),
        exit_status: step.exit_status,
        output: None,
    })
}
