//! The rollout: how far each wave is, why it waits, and an operator's buttons.

use maud::{Markup, html};
use trimtab_protocol::{
    api::{RolloutStatus, Standing, Wave},
    rollout::{Stage, State},
    status::Sync,
    text::{counted, short_commit},
};

use super::{
    charts::bar,
    controls::Control,
    parts::{commit, names, pill, sentence, time},
    viewer::Viewer,
};
use crate::{
    auth::Permission,
    devices::{Cohorts, DeviceView, Filter},
    error::Result,
    query::Query,
};

pub fn progress(query: &Query, status: &RolloutStatus, all: &Cohorts, viewer: &Viewer) -> Result<Markup> {
    let control = |verb: &str, label: &str| Control {
        seen: Some(&status.seen),
        ..Control::new(Permission::SteerRollout, format!("/rollout/{verb}"), label)
    };
    let promote = |Stage { name, commit, .. }: &Stage| {
        let commit = commit.as_deref().unwrap_or_default();
        let question =
            format!("Pass commit {} on from wave {name}, whatever its devices report?", short_commit(commit));
        let (fields, is_enabled) =
            (vec![("wave", name.as_str()), ("commit", commit)], status.state != State::Held);
        Control { fields, question: Some(question), is_enabled, ..control("promote", "Promote") }
            .shown_to(viewer)
    };
    let has_failed = |view: &DeviceView| {
        let is_rolled_back = view.summary().is_some_and(|summary| summary.sync == Sync::RolledBack);
        (view.standing == Standing::Failing || is_rolled_back)
            && !view.entry.retired
            && view.entry.pin.is_none()
    };
    let failing = all.such_that(has_failed);
    let (has_waves, behind) =
        (status.waves.len() > 1, status.waves.iter().any(|wave| wave.up_to_date < wave.devices));
    let holder = if status.state == State::Held { query.steering(1)?.pop() } else { None };
    Ok(html! {
        section #rollout {
            h2 { "Rollout" }
            ul.card.rows {
                li #steering {
                    div.head {
                        @match status.state {
                            State::Done if !failing.is_empty() => span.pill.bad { "open to all, " (failing.count()) " failing" },
                            State::Done if behind => span.pill.busy { "open to all" },
                            state => (pill(Some(state.as_str()), false)),
                        }
                        span.grow { a href={ "/rollouts/" (status.tip) } { (commit(Some(&status.tip))) } " " (status.subject) }
                        @if has_waves { div.buttons {
                            (Control { is_enabled: status.state != State::Held, ..control("hold", "Hold") }.shown_to(viewer))
                            (Control { is_enabled: matches!(status.state, State::Held | State::Halted), ..control("resume", "Resume") }.shown_to(viewer))
                        } }
                    }
                    @match status.state {
                        State::Held => p {
                            "An operator holds it" @if let Some(order) = holder { ": " (order.who) ", since " (time(order.when)) } ". No device is offered anything new."
                        },
                        State::Rebuilding => p { "The server has no record of it, and waits for the devices to say what was open to them." },
                        State::Done | State::Rolling | State::Halted => {},
                    }
                }
                @for (index, wave) in status.waves.iter().enumerate().filter(|(_, wave)| wave.devices > 0 || wave.stage.reason.is_some()) {
                    @let own = if has_waves { Filter::default().with("wave", &wave.stage.name) } else { Filter::default() };
                    @let failing = failing.such_that(|view| view.wave == index);
                    li.wave id={ "wave-" (wave.stage.name) } {
                        div.head {
                            a.count href=(own.link("/devices")) { @if has_waves { (wave.stage.name) } @else { "every device" } }
                            span.muted.grow { (access(wave, &status.tip)) }
                            span.muted { (wave.up_to_date) " of " (wave.devices) " up to date" }
                        }
                        (shares(wave, &failing))
                        @if let Some(reason) = &wave.stage.reason {
                            div.head data-key="reason" {
                                p.grow { strong { @if wave.stage.halted { "Halted on " (commit(wave.stage.commit.as_deref())) ": " } @else { "Waits: " } } (sentence(reason)) }
                                (promote(&wave.stage))
                            }
                        } @else if !failing.is_empty() {
                            p { strong { (counted(failing.count(), "device")) " failing" } }
                            (names(failing.ids(), failing.count(), Some(&own.link("/devices"))))
                        }
                    }
                }
            }
        }
    })
}

fn access(wave: &Wave, tip: &str) -> Markup {
    html! {
        @match wave.stage.commit.as_deref() {
            None => "closed",
            Some(open) if open == tip => "open",
            open => { "stays on " (commit(open)) },
        }
    }
}

fn shares(wave: &Wave, failing: &Cohorts) -> Markup {
    match wave.stage.evidence.as_ref().filter(|_| wave.stage.reason.is_some()) {
        Some(tally) => {
            let judged = tally.passed + tally.soaking + tally.pending + tally.failed + tally.absent;
            let unaffected = wave.devices.saturating_sub(judged);
            bar(
                &[("good", unaffected + tally.passed), ("busy", tally.soaking), ("bad", tally.failed)],
                unaffected + judged,
            )
        }
        None => {
            let well = wave.up_to_date.saturating_sub(failing.count_of(|view| view.has_caught_up()));
            bar(&[("good", well), ("bad", failing.count())], wave.devices)
        }
    }
}
