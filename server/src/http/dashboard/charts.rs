//! Small charts, as SVG: the page's policy allows no inline style.

use maud::{Markup, html};

/// Shares of `total`, side by side, each with its style class.
pub fn bar(parts: &[(&str, usize)], total: usize) -> Markup {
    let starts = parts.iter().scan(0, |start, (_, count)| Some(std::mem::replace(start, *start + count)));
    html! {
        svg.bar viewBox={ "0 0 " (total.max(1)) " 1" } preserveAspectRatio="none" aria-hidden="true" {
            @for ((class, count), start) in parts.iter().zip(starts) { rect class=(class) x=(start) width=(count) height="1" {} }
        }
    }
}

/// A column for each value, with its caption as a tooltip. `ends` name the two ends of the axis.
pub fn columns(label: &str, values: &[(u64, String)], ends: [&str; 2]) -> Markup {
    let highest = values.iter().map(|(value, _)| *value).max().unwrap_or(0).max(1) as f64;
    html! {
        svg.columns viewBox={ "0 0 " (values.len() * 10) " 100" } preserveAspectRatio="none" role="img" aria-label=(label) {
            @for (index, (value, caption)) in values.iter().enumerate() {
                @let height = (*value as f64 / highest * 100.0).round().max(if *value > 0 { 5.0 } else { 2.0 });
                rect.empty[*value == 0] x=(index * 10 + 1) y=(100.0 - height) width="8" height=(height) { title { (caption) } }
            }
        }
        p.axis { span { (ends[0]) } span { (ends[1]) } }
    }
}

/// A value that holds from one time until another, for each of `segments`. The pairs are the ends of the two axes.
pub fn steps(
    label: &str,
    segments: &[(i64, i64, f64)],
    (start, end): (i64, i64),
    (least, most): (f64, f64),
) -> Markup {
    let x = |time: i64| (time - start).max(0) as f64 / (end - start) as f64 * 1000.0;
    let y = |value: f64| 95.0 - (value - least) / (most - least).max(f64::MIN_POSITIVE) * 90.0;
    let befores = [None].into_iter().chain(segments.iter().map(|(_, until, _)| Some(*until)));
    let step = |(&(from, until, value), before): (&(i64, i64, f64), Option<i64>)| {
        format!(
            "{}{:.1} {:.1}H{:.1}",
            if before == Some(from) { "L" } else { "M" },
            x(from),
            y(value),
            x(until)
        )
    };
    let path: String = segments.iter().zip(befores).map(step).collect();
    html! { svg.steps viewBox="0 0 1005 100" preserveAspectRatio="none" role="img" aria-label=(label) { path d=(path) {} } }
}
