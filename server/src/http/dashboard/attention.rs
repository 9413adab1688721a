//! What needs a person: gaps and other troubles by their score, the silent, outdated agents, and those that ask to join.

use std::{cmp::Reverse, collections::BTreeMap};

use maud::{Markup, html};
use trimtab_fleet::version::AgentNeed;
use trimtab_protocol::{
    api::{Cause, GapListing, GapSummary, Pending},
    text::counted,
};

use super::{
    gaps::{self, Scope},
    outdated,
    parts::{device_link, pill, sentence},
    viewer::Viewer,
};
use crate::{
    devices::{
        DeviceView, Filter,
        cause::{self, CauseGroup},
    },
    inventory::Inventory,
};

pub const CAUSES: usize = 8;
const NAMED: usize = 4;

/// `listing` has the first gaps of those that are `chosen`.
pub fn causes(
    chosen: &[&DeviceView],
    inventory: &Inventory,
    listing: &GapListing,
    filter: &Filter,
    pending: &[Pending],
    viewer: &Viewer,
) -> Markup {
    let mut groups = cause::grouped(chosen.iter().copied().filter(|view| !cause::is_gap(view)));
    let count = listing.count + groups.len();
    let points = |CauseGroup { cause, devices, .. }: &CauseGroup| {
        Reverse(cause.score(devices.len()).map(|score| score.total))
    };
    groups.sort_by_key(points);
    let of_gaps =
        listing.gaps.iter().map(|gap| (Reverse(Some(gap.score.total)), gap_row(gap, filter, viewer)));
    let of_causes = groups
        .iter()
        .take(CAUSES)
        .map(|group| (points(group), cause_row(&group.cause, &group.devices, filter)));
    let mut rows: Vec<_> = of_gaps.chain(of_causes).collect();
    rows.sort_by_key(|(points, _)| *points);
    let outdated = outdated::by_agent(chosen, inventory);
    let need = inventory.needs_agent.as_ref().filter(|_| !outdated.is_empty());
    html! {
        section #attention {
            h2 { "What needs you" }
            ul.card.rows {
                @if let Some(need) = need { (outdated_row(need, &outdated, filter)) }
                @for (_, row) in rows.iter().take(CAUSES) { (row) }
                @if count > CAUSES { li.muted { (counted(count - CAUSES, "more cause")) " in the " a href="#devices" { "list of devices" } "." } }
                @if let Some(problem) = listing.adviser.as_ref().and_then(|adviser| adviser.problem.as_ref()) {
                    li.muted.names { "The adviser makes no proposal: " (problem) }
                }
                @if !pending.is_empty() { (pending_row(pending)) }
                @if count == 0 && need.is_none() && pending.is_empty() { li.calm { "Nothing. No device is failing or silent." } }
            }
        }
    }
}

fn names<'a>(devices: impl Iterator<Item = &'a str>, count: usize, all: &str) -> Markup {
    html! {
        p.names {
            @for device in devices.take(NAMED) { (device_link(device)) " " }
            @if count > NAMED { a.muted href=(all) { "and " (count - NAMED) " more" } }
        }
    }
}

fn gap_row(gap: &GapSummary, filter: &Filter, viewer: &Viewer) -> Markup {
    let all = filter.with("gap", &gap.id).link("/") + "#devices";
    html! {
        li id={ "gap-" (gap.id) } {
            p.head { (gaps::state(gap)) a.count.grow href=(all) { (counted(gap.count, "device")) } (gaps::total(gap.score)) }
            p { (sentence(&gap.reason)) }
            (names(gap.devices.iter().map(String::as_str), gap.count, &all))
            (gaps::parts(gap))
            (gaps::remedies(gap, Scope::All(filter), viewer))
        }
    }
}

fn cause_row(cause: &Cause, devices: &[&DeviceView], filter: &Filter) -> Markup {
    let all = filter.with("cause", &cause.id).link("/") + "#devices";
    html! {
        li {
            p.head {
                (pill(Some(&cause.kind), false)) a.count.grow href=(all) { (counted(devices.len(), "device")) }
                @if let Some(score) = cause.score(devices.len()) { (gaps::total(score)) }
            }
            p { (sentence(&cause.sentence)) }
            (names(devices.iter().map(|view| view.id), devices.len(), &all))
        }
    }
}

fn outdated_row(need: &AgentNeed, by_agent: &BTreeMap<&str, usize>, filter: &Filter) -> Markup {
    html! {
        li #outdated {
            p.head { (outdated::pill()) span.count { (counted(by_agent.values().sum(), "device")) } }
            p { (outdated::explanation(need)) }
            @for (agent, count) in by_agent.iter().take(NAMED) {
                @let all = filter.with("version", &format!("agent={agent}")).link("/") + "#devices";
                p.names { a href=(all) { (counted(*count, "device")) " with agent " (agent) } }
            }
        }
    }
}

fn pending_row(pending: &[Pending]) -> Markup {
    html! {
        li {
            p.head { (pill(Some("pending"), false)) span.count { (counted(pending.len(), "device")) } }
            p { "Asked to join. To add them, run " code { "trimtab device accept" } " in the repo, and push." }
            @for Pending { enrolment, replaces, cloned_from, .. } in pending.iter().take(NAMED) {
                p.names {
                    strong { (enrolment.device) } " "
                    span.muted { (enrolment.facts.known().map(|(_, value)| value).collect::<Vec<_>>().join(" · ")) }
                    @if *replaces { " " span.pill.warn { "new key" } }
                    @if let Some(other) = cloned_from { " " span.pill.bad { "has the key of " (other) } }
                }
            }
            @if pending.len() > NAMED { p.names.muted { "and " (pending.len() - NAMED) " more" } }
        }
    }
}
