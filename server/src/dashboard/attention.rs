//! What needs a person: devices by cause, and those that ask to join.

use maud::{Markup, html};
use trimtab_fleet::text::counted;

use super::parts::{device_link, pill, sentence};
use crate::{cause, filter::Filter, glance::Glance, pending::Pending};

const CAUSES: usize = 8;
const NAMED: usize = 4;

pub fn causes(chosen: &[&Glance], filter: &Filter, pending: &[Pending]) -> Markup {
    let groups = cause::grouped(chosen.iter().copied());
    html! {
        section #attention {
            h2 { "What needs you" }
            ul.card.rows {
                @for (cause, devices) in groups.iter().take(CAUSES) {
                    @let all = filter.with("cause", &cause.id).link("/") + "#devices";
                    li {
                        p.head { (pill(Some(&cause.kind), false)) a.count href=(all) { (counted(devices.len(), "device")) } }
                        p { (sentence(&cause.sentence)) }
                        p.names {
                            @for glance in devices.iter().take(NAMED) { (device_link(glance.id)) " " }
                            @if devices.len() > NAMED { a.muted href=(all) { "and " (devices.len() - NAMED) " more" } }
                        }
                    }
                }
                @if groups.len() > CAUSES { li.muted { (counted(groups.len() - CAUSES, "more cause")) " in the " a href="#devices" { "list of devices" } "." } }
                @if !pending.is_empty() { (newcomers(pending)) }
                @if groups.is_empty() && pending.is_empty() { li.calm { "Nothing. No device is failing or silent." } }
            }
        }
    }
}

fn newcomers(pending: &[Pending]) -> Markup {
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
