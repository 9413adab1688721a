//! The rollout with its history, and each commit's plan.

use axum::{
    Extension,
    extract::{Path, Query},
    response::Response,
};
use maud::{Markup, html};
use trimtab_protocol::{
    api::Note,
    text::{clipped, counted, short_commit},
};

use super::{
    activity::Paging,
    layout::Section,
    parts::{commit, names, older_and_newest, sentence, time, time_and_age},
    spread,
    viewer::Viewer,
    waves,
};
use crate::{
    devices::Filter,
    store::{ChangeVerb, CommitRecord, CommitRow, Plan},
};

const COMMITS: usize = 20;
const NOTES: usize = 200;

pub async fn page(Extension(viewer): Extension<Viewer>, Query(Paging { cursor }): Query<Paging>) -> Response {
    let body = move |query: &crate::query::Query, viewer: &Viewer| {
        let all = query.devices();
        let rollout = query.rollout(&all)?;
        let mut commits = query.commits(cursor.unwrap_or(i64::MAX), COMMITS as u32 + 1)?;
        let older = (commits.len() > COMMITS)
            .then(|| format!("/rollouts?cursor={}#commits", commits[COMMITS - 1].number));
        commits.truncate(COMMITS);
        Ok(html! {
            h1 { "Rollouts" }
            div.pair #now {
                (waves::progress(query, &rollout, &all, viewer)?)
                (spread::version_spread(&all, &Filter::default()))
            }
            section #commits {
                h2 { "Commits" }
                ul.card.rows.history {
                    @for CommitRow { number, record } in &commits { li id={ "commit-" (number) } {
                        (time_and_age(record.time))
                        div {
                            a href={ "/rollouts/" (record.commit) } { (commit(Some(&record.commit))) " " (record.subject) }
                            @if let Some(plan) = &record.plan { p.names.muted { (totals(plan)) } }
                        }
                    } }
                    @if commits.is_empty() { li.muted.whole { "The next commit that is pushed will be listed here." } }
                }
                (older_and_newest(older, cursor.map(|_| "/rollouts".into())))
            }
            (log(&rollout.log))
        })
    };
    viewer.page(Section::Rollouts, "Rollouts", body).await
}

pub async fn commit_page(Extension(viewer): Extension<Viewer>, Path(start): Path<String>) -> Response {
    let title = format!("Commit {}", clipped(&start, 10));
    let body = move |query: &crate::query::Query, _: &Viewer| {
        let CommitRecord { commit: hash, subject, time: taken, plan } = query.commit(&start)?;
        let short = short_commit(&hash);
        let mut notes = query.all_notes()?;
        notes.retain(|note| note.text.contains(short));
        notes.truncate(NOTES);
        let has_it = Filter::default().with("version", &format!("commit={short}"));
        let count = has_it.choose(&query.devices()).count();
        Ok(html! {
            p.crumb { a href="/rollouts" { "Rollouts" } " /" }
            h1 { (subject) }
            p.lead {
                code { (hash) } ", taken up " (time(taken)) ". It is in force on "
                a href=(has_it.link("/devices")) { (counted(count, "device")) } "."
            }
            section #plan {
                h2 { "Plan" }
                @match &plan {
                    Some(plan) => (changes(plan)),
                    None if query.snapshot.scope.is_whole_fleet() => p.card.muted { "The server had no earlier commit to compare this one with." },
                    None => p.card.muted { "A plan covers the whole fleet, so it is shown only to those who see all of it." },
                }
            }
            (log(&notes))
        })
    };
    viewer.page(Section::Rollouts, title, body).await
}

fn totals(plan: &Plan) -> String {
    let parts = [
        ("changes", plan.changed),
        ("adds", plan.joined),
        ("drops", plan.left),
        ("is invalid for", plan.invalid),
    ];
    let parts = parts.into_iter().filter(|(_, count)| *count > 0);
    match parts.map(|(verb, count)| format!("{verb} {}", counted(count, "device"))).collect::<Vec<_>>() {
        parts if parts.is_empty() => "It changes no device's resources or settings.".into(),
        parts => format!("It {}.", parts.join(", and ")),
    }
}

fn changes(plan: &Plan) -> Markup {
    html! { ul.card.rows {
        li {
            p { "Compared with " a href={ "/rollouts/" (plan.from) } { (commit(Some(&plan.from))) } ". " (totals(plan)) }
            @if plan.compared < plan.changed { p.names.muted { "The counts below are from " (plan.compared) " of those devices, so a rare change may be missing." } }
            p.names.muted { "For every line that differs, check the commit out and run " code { "trimtab plan --from " (short_commit(&plan.from)) } "." }
        }
        @if plan.invalid > 0 { li {
            p { span.pill.bad { "invalid" } " These keep their state. " code { "trimtab check" } " says why." }
            (names(plan.first_invalid.iter().map(String::as_str), plan.invalid, None))
        } }
        @for change in &plan.changes { li data-key=(change.resource) {
            p.head {
                @match change.verb {
                    ChangeVerb::Adds => span.pill.busy { "adds" },
                    ChangeVerb::Changes => span.pill.none { "changes" },
                    ChangeVerb::Removes => span.pill.warn { "removes" },
                }
                code.grow { (clipped(&change.resource, 200)) } span.muted {
                    @if plan.compared < plan.changed { (change.count) " of the " (plan.compared) " compared" } @else { (counted(change.count, "device")) }
                }
            }
            (names(change.devices.iter().map(String::as_str), change.count, None))
        } }
        @if plan.omitted > 0 { li.muted { "And " (counted(plan.omitted, "more change")) "." } }
    } }
}

fn log(notes: &[Note]) -> Markup {
    html! { @if !notes.is_empty() { section #log {
        h2 { "Log" }
        ul.card.rows.history { @for note in notes { li { (time_and_age(note.time)) div { (sentence(&note.text)) } } } }
    } } }
}
