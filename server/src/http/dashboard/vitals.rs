//! Vitals: those of one device with their history, and the counts for the fleet.

use maud::{Markup, html};
use trimtab_protocol::{
    api::{Device, VitalSample},
    text::counted,
    vitals::{Builtin, with_unit},
};

use super::{charts::steps, parts::ago};
use crate::{
    clock::{DAY, now},
    devices::{Cohorts, Filter},
    presence::{FULL_DISK_PERCENT, ReportSummary},
    query::VITALS_DAYS,
};

/// A device sends its vitals twice a day at least. After a longer pause, a plot shows a hole.
const HOLDS: i64 = DAY;
/// These say nothing in a plot, or have one for each disk.
const UNPLOTTED: [&str; 5] = ["disk", "inodes", "uptime", "reboot", "updates"];

pub fn of_device(device: &Device, history: &[VitalSample]) -> Markup {
    let Some(vitals) = &device.vitals else { return html! {} };
    let (end, heard) = (now(), device.last_seen.unwrap_or_default());
    let plot = |name: &str, value: f64| {
        let ends = history.iter().skip(1).map(|next| next.time).chain([heard]);
        let segment = |(sample, until): (&VitalSample, i64)| {
            Some((sample.time, until.min(sample.time + HOLDS), *sample.values.get(name)?))
        };
        let segments: Vec<_> = history.iter().zip(ends).filter_map(segment).collect();
        let values = || segments.iter().map(|(.., value)| *value).chain([value]);
        let (least, most) = (values().fold(value, f64::min), values().fold(value, f64::max));
        let is_share = Builtin::named(name).is_some_and(|builtin| builtin.unit == "%");
        let range = format!("{} to {}", with_unit(name, least), with_unit(name, most));
        html! { figure {
            figcaption { a href=(Filter::default().with("sort", name).link("/devices")) { (name) } strong { (with_unit(name, value)) } }
            (steps(&format!("{name}: {range}"), &segments, (end - VITALS_DAYS * DAY, end), if is_share { (0.0, 100.0) } else { (least.min(0.0), most) }))
            p.axis { span { (VITALS_DAYS) " days" } span { (range) } }
        } }
    };
    html! {
        section #vitals { h2 { "Vitals" @if let Some(time) = vitals.time { span.aside { "sent " (ago(time)) } } }
            div.pair {
                dl.card { @for (name, text) in vitals.summary(end) { dt { (name) } dd { (text) } } }
                div.card.plots { @for (name, value) in vitals.values() { @if !UNPLOTTED.contains(&name.as_str()) { (plot(&name, value)) } } }
            }
        }
    }
}

/// Each count leads to those devices. A device counts with what it has last said.
pub fn of_fleet(chosen: &Cohorts, filter: &Filter) -> Markup {
    let active = chosen.such_that(|view| !view.entry.retired);
    let count = |is_counted: fn(&ReportSummary) -> bool| {
        active.count_of(|view| view.summary().is_some_and(is_counted))
    };
    let unknown = active.count() - count(|own| own.lacks_patches.is_some());
    let counts = [
        (count(|own| own.lacks_patches == Some(true)), "Security updates pending".into(), "security", 0),
        (count(|own| own.is_reboot_due), "Reboot due".into(), "reboot", 0),
        (
            count(|own| own.has_full_disk),
            format!("Disk over {FULL_DISK_PERCENT}%"),
            "disk",
            FULL_DISK_PERCENT,
        ),
        (count(|own| own.has_undervoltage), "Undervoltage".into(), "undervoltage", 0),
    ];
    html! {
        section #vitals {
            h2 { "Vitals" @if unknown > 0 { span.aside { "updates are unknown on " (counted(unknown, "device")) } } }
            nav.tiles aria-label="Devices by vitals" { @for (count, label, name, least) in counts {
                @let link = filter.with("vital", &format!("{name}>{least}")).with("sort", name).link("/devices");
                a.card.tile.(if count > 0 { "warn" } else { "none" }) href=(link) { strong { (count) } span { (label) } }
            } }
        }
    }
}
