//! A device's tasks: a button for each, and what came of its last run.

use maud::{Markup, html};
use trimtab_protocol::{
    Digest,
    api::{Device, TaskRun, span},
    report::{Outcome, TaskOffer},
    status::Link,
};

use super::{
    parts::{ago, pill, sentence},
    viewer::Viewer,
};
use crate::{auth::Permission, clock::now};

pub fn section(device: &Device, runs: &[TaskRun], viewer: &Viewer) -> Markup {
    let offered = device.offers.iter().flat_map(|offers| &offers.tasks);
    let form = |name: &str, verb: &str, question: Option<String>, fields: Markup| {
        html! {
            @if viewer.role.may(Permission::RunTasks) {
                form.inline method="post" action={ "/tasks/" (name) "/" (verb) } data-confirm=[question] {
                    input type="hidden" name="csrf" value=(viewer.csrf);
                    input type="hidden" name="device" value=(device.device);
                    (fields)
                }
            }
        }
    };
    let row = |name: &str, offer: Option<&TaskOffer>| {
        let run = runs.iter().find(|run| run.task == name);
        let is_open = run.is_some_and(|run| run.outcome.is_pending() || run.outcome == Outcome::Started);
        html! { li id={ "task-" (name) } {
            div.head {
                p.grow { strong { (name) } " " span.muted { (offer.map_or(html! { "is not in the device's commit" }, |offer| sentence(&offer.does))) } }
                @if let Some(offer) = offer {
                    @let question = format!("The task {name} {} on {}. Run it?", offer.does, device.device);
                    (form(name, "run", Some(question), html! { (choices(offer)) button.small disabled[is_open] { "Run" } }))
                }
            }
            div { @if let Some(run) = run {
                div.head.outcome {
                    p.grow { (outcome(run)) }
                    @if run.outcome.is_pending() { (form(name, "withdraw", None, html! { button.small { "Withdraw" } })) }
                }
                @if let Some(output) = &run.output { pre.output tabindex="0" { (output) } }
            } }
        } }
    };
    let waiting = || {
        runs.iter()
            .filter(|run| run.outcome.is_pending() && offered.clone().all(|offer| offer.name != run.task))
    };
    html! {
        @if offered.clone().next().is_some() || waiting().next().is_some() { section #tasks { h2 { "Tasks" } ul.card.rows {
            @for offer in offered.clone() { (row(&offer.name, Some(offer))) }
            @for run in waiting() { (row(&run.task, None)) }
        } } }
    }
}

/// A list keeps what the user has picked for as long as its id stays.
fn choices(task: &TaskOffer) -> Markup {
    html! { @for (name, choices) in &task.parameters {
        select id={ "choice-" (Digest::of_value(&(&task.name, name, choices)).short()) } name={ "param." (name) } aria-label=(name) title=(name) {
            @for choice in choices { option value=(choice) { (choice) } }
        }
    } }
}

fn outcome(run: &TaskRun) -> Markup {
    html! {
        (pill(Some(if run.outcome == Outcome::Approved { "pending" } else { run.outcome.as_str() }), false))
        " asked for " (ago(run.time))
        @if let Some(by) = &run.by { " by " (by) }
        @for (name, value) in &run.parameters { " " code { (name) "=" (value) } }
        @if let Some(reason) = &run.reason { ": " (sentence(reason)) }
        @if run.outcome.is_pending() {
            @if run.link != Link::Online { ". It runs when the device is back" }
            ". It expires in " (span(run.expires - now())) "."
        }
    }
}
