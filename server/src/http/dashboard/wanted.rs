//! What a device should have: its roles and resources, each with its state.

use maud::{Markup, html};
use trimtab_protocol::{
    api::{Cause, Device},
    status::{Health, Link, Sync},
    text::{clipped, counted},
};

use super::parts::{commit, difference, sentence};
use crate::query::{Wanted, WantedState};

/// Of the resources without a fault. Those with one are all listed.
const MOST: usize = 500;
/// A role with more than this starts folded, unless one of them has a fault.
const OPEN: usize = 12;

pub fn section(device: &Device, wanted: &Wanted) -> Markup {
    let (wants, has) = (wanted.commit.as_deref(), device.commit.as_deref());
    let is_met = wants.zip(has).is_some_and(|(wants, has)| has.starts_with(wants));
    if wants.is_none() {
        return html! { section #wanted { h2 { "Should have" } p.card.muted { "No commit is open to it yet." } } };
    }
    let rollback = device.reasons.get("sync").filter(|_| device.sync == Some(Sync::RolledBack));
    html! { section #wanted {
        h2 { "Should have" }
        ul.card.rows {
            li { p.head {
                span.grow { (if device.pin.is_some() { "The pinned commit " } else { "Commit " }) (commit(wants)) @if !is_met { ". It has " (commit(has)) "." } }
                @if is_met { span.pill.good[device.link == Link::Online].none[device.link != Link::Online] { "in force" } } @else { span.pill.none { "differs" } }
            } }
            @if let Some(reason) = rollback { li { p { span.pill.bad { "rolled-back" } " " (sentence(reason)) } } }
            @match &wanted.state {
                Some(state) => (roles(device, state, wanted.is_converged)),
                None => {
                    li.muted { "The server cannot list that commit's resources for this device. To see them, check it out and run " code { "trimtab render " (device.device) } "." }
                    @for drift in device.drift.iter().filter(|drift| !drift.repaired).take(100) {
                        li { code { (clipped(&drift.resource, 200)) } ": " (difference(drift)) }
                    }
                },
            }
        }
    } }
}

/// What the device's last report has against that resource.
fn fault(device: &Device, id: &str) -> Option<Markup> {
    let gap = device.gaps.iter().map(|own| &own.gap).find(|gap| gap.resource == id);
    let drift = device.drift.iter().find(|drift| drift.resource == id && !drift.repaired);
    let reason = device.reasons.values().find(|reason| Cause::is_about(reason, id));
    Some(match (gap, drift, reason) {
        (Some(gap), ..) => {
            html! { span.pill.bad { (if gap.escalated { "escalated" } else { "failing" }) } p.why { (sentence(&gap.reason)) } }
        }
        (None, Some(drift), _) => {
            html! { span.pill.warn { "differs" } p.why { (difference(drift)) @if let Some(reason) = reason { "; " (sentence(reason)) } } }
        }
        (None, None, Some(reason)) => html! { span.pill.warn { "not ready" } p.why { (sentence(reason)) } },
        (None, None, None) => return None,
    })
}

fn roles(device: &Device, state: &WantedState, is_converged: bool) -> Markup {
    // A report names only the first faults, so a resource is known to be well only if all are.
    let usual = match device.health {
        _ if device.digest != Some(state.digest) => html! { span.pill.none { "not taken" } },
        None => html! { span.pill.none { "unknown" } },
        Some(Health::Healthy) if is_converged => html! { span.pill.good { "in place" } },
        Some(_) => html! { span.pill.none { "no fault reported" } },
    };
    let mut room = MOST;
    let mut role = |(file, ids): (&String, &Vec<String>)| {
        let (faulty, rest): (Vec<_>, Vec<_>) =
            ids.iter().map(|id| (id, fault(device, id))).partition(|(_, fault)| fault.is_some());
        let shown = rest.len().min(room);
        room -= shown;
        let name = file
            .strip_prefix("roles/")
            .map(|rest| rest.split('/').next().unwrap_or(rest).trim_end_matches(".toml"));
        html! { li data-key=(file) { details open[ids.len() <= OPEN || !faulty.is_empty()] {
            summary {
                @match name { Some(name) => { "Role " strong { (name) } }, None => strong { (file) } }
                ": " (counted(ids.len(), "resource")) @if !faulty.is_empty() { ", " (faulty.len()) " with a fault" }
            }
            @for (id, fault) in faulty.iter().chain(&rest[..shown]) {
                div.resource { code.grow { (clipped(id, 200)) } (fault.as_ref().unwrap_or(&usual)) }
            }
            @if shown < rest.len() { p.names.muted { "And " (rest.len() - shown) " more, with no fault reported." } }
        } } }
    };
    html! {
        @for entry in &state.resources { (role(entry)) }
        @if state.resources.is_empty() { li.muted { "No role gives it anything." } }
    }
}
