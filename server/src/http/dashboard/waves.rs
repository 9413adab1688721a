//! The rollout: how far each wave is, why it waits, and an operator's buttons.

use maud::{Markup, html};
use trimtab_protocol::{
    api::{RolloutStatus, Wave},
    rollout::{Stage, State},
    text::short_commit,
};

use super::{
    charts::bar,
    parts::{ago, commit, pill, sentence},
    viewer::Viewer,
};
use crate::{auth::Permission, devices::Filter};

const NOTES: usize = 6;

pub fn progress(status: &RolloutStatus, filter: &Filter, viewer: &Viewer) -> Markup {
    let button = |order: &str, label: &str, stage: Option<&Stage>| {
        let passing = stage.map(|stage| (&stage.name, stage.commit.as_deref().unwrap_or_default()));
        let question = passing.map(|(wave, commit)| {
            format!("Pass commit {} on from wave {wave}, whatever its devices report?", short_commit(commit))
        });
        html! {
            @if viewer.role.may(Permission::SteerRollout) {
                form method="post" action={ "/rollout/" (order) } data-confirm=[question] {
                    input type="hidden" name="csrf" value=(viewer.csrf);
                    @if let Some((wave, commit)) = passing {
                        input type="hidden" name="commit" value=(commit);
                        input type="hidden" name="wave" value=(wave);
                    }
                    button.small { (label) }
                }
            }
        }
    };
    let has_waves = status.waves.len() > 1;
    html! {
        section #rollout {
            h2 { "Rollout" }
            ul.card.rows {
                li {
                    div.head {
                        @if has_waves { (pill(Some(status.state.as_str()), false)) }
                        span.grow { (commit(Some(&status.tip))) " " (status.subject) }
                        @if matches!(status.state, State::Held | State::Halted) { (button("resume", "Resume", None)) }
                        @else if has_waves { (button("hold", "Hold", None)) }
                    }
                    @match status.state {
                        State::Held => p { "An operator holds it. No device is offered anything new." },
                        State::Rebuilding => p { "The server has no record of it, and waits for the devices to say what was open to them." },
                        State::Done | State::Rolling | State::Halted => {},
                    }
                }
                @for wave in status.waves.iter().filter(|wave| wave.devices > 0 || wave.stage.reason.is_some()) {
                    li.wave {
                        div.head {
                            a.count href=(filter.with("wave", &wave.stage.name).link("/")) { @if has_waves { (wave.stage.name) } @else { "every device" } }
                            span.muted.grow { (access(wave, &status.tip)) }
                            span.muted { (wave.up_to_date) " of " (wave.devices) " up to date" }
                        }
                        (shares(wave))
                        @if let Some(reason) = &wave.stage.reason {
                            div.head {
                                p.grow { strong { @if wave.stage.halted { "Halted on " (commit(wave.stage.commit.as_deref())) ": " } @else { "Waits: " } } (sentence(reason)) }
                                @if status.state != State::Held { (button("promote", "Promote", Some(&wave.stage))) }
                            }
                        }
                    }
                }
                @if !status.log.is_empty() {
                    li { details { summary { "Log" } @for note in status.log.iter().take(NOTES) { p.names { span.when { (ago(note.time)) } " " (sentence(&note.text)) } } } }
                }
            }
        }
    }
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

fn shares(wave: &Wave) -> Markup {
    match wave.stage.evidence.as_ref().filter(|_| wave.stage.reason.is_some()) {
        Some(tally) => {
            let judged = tally.passed + tally.soaking + tally.pending + tally.failed + tally.absent;
            let unaffected = wave.devices.saturating_sub(judged);
            bar(
                &[("good", unaffected + tally.passed), ("busy", tally.soaking), ("bad", tally.failed)],
                unaffected + judged,
            )
        }
        None => bar(&[("good", wave.up_to_date)], wave.devices),
    }
}
