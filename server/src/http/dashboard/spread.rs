//! The fleet as a whole: its map, the versions that it runs, and its drift over time.

use std::{cmp::Reverse, collections::BTreeMap};

use maud::{Markup, html};
use roaring::{MultiOps, RoaringBitmap};
use trimtab_protocol::{
    api::Standing,
    text::{clipped, counted},
};

use super::{
    charts::{bar, columns},
    parts::look,
};
use crate::{
    devices::{Cohorts, Filter},
    state::FleetSnapshot,
};

/// Beyond this, a cell stands for several devices, and shows the worst of them.
const CELLS: usize = 1000;
const COMPONENTS: usize = 6;
const VERSIONS: [&str; 4] = ["v0", "v1", "v2", "v3"];

pub fn map(chosen: &Cohorts, snapshot: &FleetSnapshot) -> Markup {
    let rollout = snapshot.rollout.as_ref().filter(|rollout| rollout.has_waves());
    let mut waves = BTreeMap::<_, BTreeMap<_, RoaringBitmap>>::new();
    for cohort in chosen.iter() {
        *waves.entry(cohort.wave).or_default().entry(cohort.standing).or_default() |= cohort.members();
    }
    let each = chosen.count().div_ceil(CELLS).max(1);
    html! {
        section #map {
            h2 { "Map" @if each > 1 { span.aside { "Each cell is " (each) " devices, and shows the worst" } } }
            // The list has the same links, in a form that suits a keyboard and a screen reader.
            div.card.map.dense[chosen.count() > 200] aria-hidden="true" {
                @for (wave, devices) in &waves {
                    @if let Some(rollout) = rollout { span.muted { (rollout.name_of(*wave)) } }
                    div.cells { @for (standing, position) in cells(devices, each) {
                        @let (id, _) = chosen.inventory().at(position);
                        a.(look(standing).0) href={ "/devices/" (id) } title=(id) tabindex="-1" {}
                    } }
                }
            }
        }
    }
}

/// The worst of every `each` devices.
fn cells(by_standing: &BTreeMap<Standing, RoaringBitmap>, each: usize) -> Vec<(Standing, u32)> {
    let all = by_standing.values().union();
    let starts: Vec<_> = all.iter().step_by(each).collect();
    let ends = starts.iter().copied().skip(1).chain([u32::MAX]);
    let worst = |(start, end): (&u32, u32)| {
        by_standing
            .iter()
            .find_map(|(standing, members)| Some((*standing, members.range(*start..end).next()?)))
    };
    starts.iter().zip(ends).filter_map(worst).collect()
}

pub fn version_spread(chosen: &Cohorts, filter: &Filter) -> Markup {
    let mut counts = BTreeMap::<_, BTreeMap<_, usize>>::new();
    for cohort in chosen.iter().filter(|cohort| !cohort.entry.retired) {
        for (name, version) in cohort.versions() {
            *counts.entry(name).or_default().entry(version).or_default() += cohort.count();
        }
    }
    let mut components: Vec<(_, Vec<_>)> =
        counts.into_iter().map(|(name, counts)| (name, counts.into_iter().collect())).collect();
    components.sort_by_key(|(name, counts)| {
        let devices = counts.iter().map(|(_, count)| count).sum::<usize>();
        (*name != "commit", !name.starts_with("os:"), counts.len() == 1, Reverse(devices))
    });
    components.iter_mut().for_each(|(_, counts)| counts.sort_by_key(|(_, count)| Reverse(*count)));
    let row = |(name, counts): &(&str, Vec<(&str, usize)>)| {
        let shown: Vec<_> = VERSIONS.into_iter().zip(counts).collect();
        html! {
            li {
                p.head {
                    code.grow { (clipped(name, 60)) }
                    @for (class, (version, count)) in &shown {
                        a.key.(class) href=(filter.with("version", &format!("{name}={version}")).link("/devices")) { (clipped(version, 24)) " " span.muted { "(" (count) ")" } }
                    }
                    @if counts.len() > shown.len() { span.muted { "+" (counts.len() - shown.len()) } }
                }
                (bar(&shown.iter().map(|(class, (_, count))| (*class, *count)).collect::<Vec<_>>(), counts.iter().map(|(_, count)| count).sum()))
            }
        }
    };
    html! {
        section #versions {
            h2 { "Versions" }
            ul.card.rows.tight {
                @for component in components.iter().take(COMPONENTS) { (row(component)) }
                @if components.len() > COMPONENTS {
                    li { details { summary { "More" } ul.rows.tight { @for component in components.iter().skip(COMPONENTS).take(100) { (row(component)) } } } }
                }
                @if components.is_empty() { li.muted { "No device has reported." } }
            }
        }
    }
}

/// `hours` has the count for each, oldest first.
pub fn drift_over_time(hours: &[u64]) -> Markup {
    let total = counted(hours.iter().sum::<u64>() as usize, "local change");
    let captioned = hours
        .iter()
        .zip((0..hours.len()).rev())
        .map(|(count, age)| (*count, format!("{count}, {age} h ago")));
    html! {
        section #drift {
            h2 { "Drift over time" span.aside { "Whole fleet" } }
            div.card {
                p.figure { strong { (total) } " in " (hours.len()) " hours" }
                (columns(&total, &captioned.collect::<Vec<_>>(), [&format!("{} h ago", hours.len()), "now"]))
            }
        }
    }
}
