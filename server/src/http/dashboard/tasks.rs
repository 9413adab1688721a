//! A device's tasks: a button for each, and what came of its last run.

use maud::{Markup, html};
use trimtab_protocol::{
    Digest,
    api::{Device, TaskRun, TaskSummary, span},
    report::{Outcome, TaskOffer},
    status::Link,
};

use super::{
    controls::Control,
    parts::{pill, sentence, time},
    viewer::Viewer,
};
use crate::{auth::Permission, clock::now, order::Selection};

pub fn section(device: &Device, offered: &[TaskSummary], runs: &[TaskRun], viewer: &Viewer) -> Markup {
    let control = |name: &str, verb: &str, label: &str| Control {
        fields: vec![("device", &device.device)],
        ..Control::new(Permission::RunTasks, format!("/tasks/{name}/{verb}"), label)
    };
    let row = |name: &str, offer: Option<&TaskSummary>| {
        let run = runs.iter().find(|run| run.task == name);
        let is_open = run.is_some_and(|run| run.outcome.is_pending() || run.outcome == Outcome::Started);
        html! { li id={ "task-" (name) } {
            div.head {
                p.grow { strong { (name) } " " span.muted { (offer.map_or(html! { "is not in the device's commit" }, |offer| sentence(&offer.task.does))) } }
                @if let Some(TaskSummary { task, seen, .. }) = offer {
                    @let question = Some(format!("The task {name} {} on {}. Run it?", task.does, device.device));
                    (Control { seen: Some(seen), question, is_enabled: !is_open, choices: choices(task), ..control(name, "run", "Run") }.shown_to(viewer))
                }
            }
            div { @if let Some(run) = run {
                div.head.outcome {
                    p.grow { (outcome(run)) }
                    @if run.outcome.is_pending() {
                        @let seen = Selection(vec![(&device.device, run.request.clone())]).seen();
                        (Control { seen: Some(&seen), ..control(name, "withdraw", "Withdraw") }.shown_to(viewer))
                    }
                }
                @if let Some(output) = &run.output { pre.output tabindex="0" { (output) } }
            } }
        } }
    };
    let waiting = || {
        runs.iter()
            .filter(|run| run.outcome.is_pending() && offered.iter().all(|offer| offer.task.name != run.task))
    };
    html! {
        @if !offered.is_empty() || waiting().next().is_some() { section #tasks { h2 { "Tasks" } ul.card.rows {
            @for offer in offered { (row(&offer.task.name, Some(offer))) }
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
        " asked for " (time(run.time))
        @if let Some(by) = &run.by { " by " (by) }
        @for (name, value) in &run.parameters { " " code { (name) "=" (value) } }
        @if let Some(reason) = &run.reason { ": " (sentence(reason)) }
        @if run.outcome.is_pending() {
            @if run.link != Link::Online { ". It runs when the device is back" }
            ". It expires in " (span(run.expires - now())) "."
        }
    }
}
