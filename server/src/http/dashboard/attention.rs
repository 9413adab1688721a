//! What needs a person. The all-clear is given only if there is no row at all.

use std::{cmp::Reverse, collections::BTreeMap};

use maud::{Markup, html};
use trimtab_protocol::{
    api::{GapSummary, Pending, RolloutStatus, Standing},
    rollout::{Stage, State},
    text::counted,
};

use super::{
    gaps::{self, Reach},
    outdated,
    parts::{commit, names, pill, sentence},
    viewer::Viewer,
};
use crate::{
    devices::{
        Cohorts, DeviceView, Filter,
        cause::{self, CauseGroup},
    },
    error::Result,
    query::Query,
};

const CAUSES: usize = 8;
const NAMED: usize = 4;

/// `chosen` are those of `all` that `filter` selects. What it hides is still counted.
pub fn section(
    query: &Query,
    (all, chosen): (&Cohorts, &Cohorts),
    rollout: Option<&RolloutStatus>,
    filter: &Filter,
    viewer: &Viewer,
) -> Result<Markup> {
    let (snapshot, pending) = (&query.snapshot, query.pending()?);
    let mut rows = Vec::new();
    if query.database_problem().is_some() || snapshot.repo_problem().is_some() || rollout.is_none() {
        let what = if rollout.is_none() {
            "The server has not read the repo yet."
        } else {
            "See the notice at the top of the page."
        };
        rows.push(html! { li #server { p.head { (pill(Some("server"), false)) span.grow { (what) } } } });
    }
    rows.extend(rollout.iter().flat_map(|rollout| rollout_rows(rollout)));
    let inventory = &snapshot.repo.inventory;
    let is_outdated =
        |agent: Option<&str>, standing| outdated::unmet_need(inventory, agent, standing).is_some();
    let is_lax = |agent: Option<&str>, standing| outdated::may_skip_signatures(inventory, agent, standing);
    if let Some(need) = &inventory.needs_agent {
        rows.extend(agents_row(
            "outdated",
            outdated::pill(),
            outdated::explanation(need),
            &outdated::by_agent(chosen, is_outdated),
        ));
    }
    if inventory.signatures > 1 {
        let (pill, why) = (
            html! { span.pill.warn { "signatures not enforced" } },
            outdated::signatures_explanation(inventory),
        );
        rows.extend(agents_row("unenforced", pill, why, &outdated::by_agent(chosen, is_lax)));
    }

    let listing = query.gaps(all, chosen, CAUSES)?;
    let without_gap = chosen.such_that(|view| !cause::is_gap(view));
    let groups = cause::grouped(&without_gap);
    let of_gaps = listing.gaps.iter().map(|gap| (Some(gap.score.total), Ok(gap)));
    let points = |CauseGroup { cause, count, .. }: &CauseGroup| cause.score(*count).map(|score| score.total);
    let mut ranked: Vec<_> = of_gaps.chain(groups.iter().map(|group| (points(group), Err(group)))).collect();
    ranked.sort_by_key(|(points, _)| Reverse(*points));
    rows.extend(ranked.into_iter().take(CAUSES).map(|(_, row)| match row {
        Ok(gap) => gap_row(gap, filter, viewer),
        Err(group) => cause_row(group, filter),
    }));
    if let more @ 1.. = (listing.count + groups.len()).saturating_sub(CAUSES) {
        rows.push(html! { li.muted #more { (counted(more, "more cause")) " in the " a href=(filter.link("/devices")) { "list of devices" } "." } });
    }
    let is_troubled = |view: &DeviceView| {
        let agent = view.report().map(|report| report.agent.as_str());
        view.standing <= Standing::Silent
            || view.open_gaps().next().is_some()
            || is_outdated(agent, view.standing)
            || is_lax(agent, view.standing)
    };
    let hidden = || all.count_of(is_troubled) - chosen.count_of(is_troubled);
    if let Some(hidden @ 1..) = filter.narrows().then(hidden) {
        rows.push(html! { li #hidden { p.head {
            span.pill.warn { "hidden" } span.grow { "The filter hides " (counted(hidden, "device")) " with a problem. " a href="/" { "Show all" } }
        } } });
    }
    rows.extend((!pending.is_empty()).then(|| pending_row(&pending)));
    Ok(html! {
        section #attention {
            h2 { "What needs you" }
            ul.card.rows {
                @for row in &rows { (row) }
                @if let Some(problem) = listing.adviser.as_ref().and_then(|adviser| adviser.problem.as_ref()) {
                    li.muted.names #adviser { "The adviser makes no proposal: " (problem) }
                }
                @if rows.is_empty() { li.calm { "Nothing. No device is failing or silent." } }
            }
        }
    })
}

/// A halt lasts until someone acts, even when its device is well again.
fn rollout_rows(rollout: &RolloutStatus) -> Vec<Markup> {
    let halted = rollout.waves.iter().map(|wave| &wave.stage).filter(|stage| stage.halted).map(|stage| html! {
        li id={ "halt-" (stage.name) } { p.head {
            (pill(Some("halted"), false))
            span.grow { "The " a href="/rollouts" { "rollout" } " of " (commit(stage.commit.as_deref())) " has stopped in wave " (stage.name) "." }
        } }
    });
    let held = (rollout.state == State::Held).then(|| html! { li #held { p.head {
        (pill(Some("held"), false)) span.grow { "The " a href="/rollouts" { "rollout" } " goes on only when someone resumes it." }
    } } });
    // With no device that is on its way, time alone does not end the wait.
    let is_stuck = |stage: &&Stage| {
        let is_idle = stage.evidence.as_ref().is_some_and(|tally| tally.soaking + tally.pending == 0);
        is_idle && stage.reason.is_some() && !stage.halted
    };
    let stuck = rollout.waves.iter().map(|wave| &wave.stage).filter(is_stuck).map(|stage| html! {
        li id={ "stuck-" (stage.name) } { p.head {
            span.pill.warn { "stuck" }
            span.grow { "The " a href="/rollouts" { "rollout" } " cannot pass wave " (stage.name) ": " (sentence(stage.reason.as_deref().unwrap_or_default())) }
        } }
    });
    halted.chain(stuck).chain(held).collect()
}

fn gap_row(gap: &GapSummary, filter: &Filter, viewer: &Viewer) -> Markup {
    let all = filter.with("gap", &gap.id).link("/devices");
    html! {
        li id={ "gap-" (gap.id) } {
            p.head { (gaps::state(gap)) a.count.grow href=(all) { (counted(gap.count, "device")) } (gaps::total(gap.score)) }
            p { (sentence(&gap.reason)) }
            (names(gap.devices.iter().map(String::as_str), gap.count, Some(&all)))
            (gaps::parts(gap))
            (gaps::remedies(gap, Reach::All(filter), viewer))
        }
    }
}

fn cause_row(group: &CauseGroup, filter: &Filter) -> Markup {
    let (cause, count) = (&group.cause, group.count);
    let all = filter.with("cause", &cause.id).link("/devices");
    html! {
        li id={ "cause-" (cause.id) } {
            p.head {
                (pill(Some(&cause.kind), false)) a.count.grow href=(all) { (counted(count, "device")) }
                @if let Some(score) = cause.score(count) { (gaps::total(score)) }
            }
            p { (sentence(&cause.sentence)) }
            (names(group.first_ids(NAMED).into_iter(), count, Some(&all)))
        }
    }
}

fn agents_row(
    id: &str,
    pill: Markup,
    why: Markup,
    by_agent: &BTreeMap<Option<&str>, usize>,
) -> Option<Markup> {
    (!by_agent.is_empty()).then(|| html! {
        li id=(id) {
            p.head { (pill) span.count { (counted(by_agent.values().sum(), "device")) } }
            p { (why) }
            @for (agent, count) in by_agent.iter().take(NAMED) { p.names { @match agent {
                Some(agent) => a href=(Filter::default().with("version", &format!("agent={agent}")).link("/devices")) {
                    (counted(*count, "device")) " with agent " (agent)
                },
                None => a href="/devices?status=never-seen" { (counted(*count, "device")) " whose agent has not reported" },
            } } }
        }
    })
}

fn pending_row(pending: &[Pending]) -> Markup {
    let first: Vec<_> = pending.iter().take(NAMED).map(|pending| pending.enrolment.device.as_str()).collect();
    html! {
        li #pending {
            p.head { (pill(Some("pending"), false)) a.count href="/enrolments" { (counted(pending.len(), "device")) } }
            p.names {
                "Asked to join: " (first.join(", ")) " "
                a href="/enrolments" { @if pending.len() > first.len() { "and " (pending.len() - first.len()) " more" } @else { "Accept or reject" } }
            }
        }
    }
}
