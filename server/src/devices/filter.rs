//! Choosing devices by a URL's query, the same way for the pages, the API and the export.

use std::borrow::Borrow;

use trimtab_protocol::{
    text::{clipped, suggestion},
    vitals::folded,
};

use super::{
    cause,
    comparison::{Comparison, compact},
    view::DeviceView,
};
use crate::{
    error::{Error, Result},
    state::FleetSnapshot,
};

const KEYS: [&str; 10] =
    ["q", "status", "label", "wave", "cause", "gap", "version", "vital", "sort", "order"];
const MOST_TERMS: usize = 32;

/// By group: how a device stands, and the values of each axis.
pub const STATUSES: [(&str, &[&str]); 5] = [
    ("overall", &["failing", "silent", "changing", "well", "retired"]),
    ("link", &["online", "late", "offline", "never-seen"]),
    ("source", &["current", "unreachable", "refused", "invalid"]),
    ("sync", &["synced", "drifted", "waiting", "rolled-back", "escalated"]),
    ("health", &["healthy", "progressing", "degraded"]),
];

/// A device must meet every term, but for `sort` and `order`, which arrange the devices by a vital.
#[derive(Clone, Default)]
pub struct Filter(pub Vec<(String, String)>);

impl Filter {
    /// `query` is what follows the `?` of a URL. Keys that are not a filter's are left out.
    pub fn parse(query: &str) -> Result<Self> {
        let refuse = |message: String| Err(Error::Invalid(message));
        let Ok(mut terms) = serde_urlencoded::from_str::<Vec<(String, String)>>(query) else {
            return refuse("the filter cannot be read: write it as KEY=VALUE&KEY=VALUE".into());
        };
        terms.retain(|(key, value)| KEYS.contains(&key.as_str()) && !value.trim().is_empty());
        if terms.iter().map(|(_, value)| value.split_whitespace().count()).sum::<usize>() > MOST_TERMS {
            return refuse(format!("the filter has more than {MOST_TERMS} words: shorten it"));
        }
        for (_, value) in terms.iter_mut().filter(|(key, _)| matches!(key.as_str(), "q" | "vital")) {
            *value = compact(value);
        }
        let statuses: Vec<_> = STATUSES.iter().flat_map(|(_, values)| *values).copied().collect();
        for (key, value) in &terms {
            match key.as_str() {
                "status" if !statuses.contains(&value.as_str()) => {
                    return refuse(format!(
                        "`{}` is no status: {}",
                        clipped(value, 40),
                        suggestion(value, &statuses)
                    ));
                }
                "label" | "version" if !value.contains('=') => {
                    return refuse(format!("`{key}` needs NAME=VALUE"));
                }
                "vital" if Comparison::parse(value).is_none() => {
                    return refuse(format!(
                        "`{}` is no condition on a vital: write it as disk>90",
                        clipped(value, 40)
                    ));
                }
                "order" if !matches!(value.as_str(), "asc" | "desc") => {
                    return refuse("`order` is `asc` or `desc`".into());
                }
                _ => {}
            }
        }
        Ok(Self(terms))
    }

    pub fn selects(&self, view: &DeviceView, snapshot: &FleetSnapshot) -> bool {
        let (labels, report) = (&view.entry.labels, view.report());
        let is_label = |term: &str| {
            term.split_once('=').is_some_and(|(name, value)| labels.get(name).is_some_and(|own| own == value))
        };
        let meets = |word: &str| {
            Comparison::parse(word).is_some_and(|own| own.holds_for(view.vital(folded(own.vital))))
        };
        let is_found = |word: &str| {
            let may_be_commit = word.len() >= 7 && word.bytes().all(|byte| byte.is_ascii_hexdigit());
            let said = report
                .iter()
                .filter(|_| view.summary().is_some_and(|summary| summary.has_reasons || summary.has_warnings))
                .flat_map(|report| report.status.reasons.values().chain(&report.status.warnings));
            is_label(word)
                || meets(word)
                || has(view.id, word)
                || labels.values().chain(said).any(|text| has(text, word))
                || report
                    .filter(|_| may_be_commit)
                    .and_then(|report| report.status.commit.as_ref())
                    .is_some_and(|commit| commit.starts_with(word))
        };
        self.0.iter().all(|(key, value)| match key.as_str() {
            "q" => value.split_whitespace().all(is_found),
            "status" => {
                view.standing.as_str() == value || view.axes().iter().any(|(_, own)| *own == Some(value))
            }
            "label" => is_label(value),
            "vital" => meets(value),
            "sort" | "order" => true,
            "wave" => snapshot.rollout.as_ref().is_some_and(|rollout| rollout.name_of(view.wave) == value),
            "cause" => cause::of(view).is_some_and(|cause| cause.id == *value),
            "gap" => view.open_gaps().any(|(key, _)| key.id == *value),
            _ => view.versions().any(|(name, version)| {
                value.strip_prefix(name).and_then(|rest| rest.strip_prefix('=')) == Some(version)
            }),
        })
    }

    /// Whether it may leave a device out.
    pub fn narrows(&self) -> bool {
        self.0.iter().any(|(key, _)| !matches!(key.as_str(), "sort" | "order"))
    }

    /// The vitals that it sorts by or has a condition on, each once.
    pub fn vitals(&self) -> Vec<String> {
        let words = self.0.iter().filter(|(key, _)| key == "vital" || key == "q").flat_map(|(key, value)| {
            value.split(' ').filter(move |word| key == "vital" || word.contains(['<', '>']))
        });
        let mut names = Vec::new();
        for name in
            self.get("sort").into_iter().chain(words.filter_map(|word| Some(Comparison::parse(word)?.vital)))
        {
            let name = folded(name).to_owned();
            names.extend(Some(name).filter(|name| !names.contains(name)));
        }
        names
    }

    /// By the vital of `sort`, if there is one: the highest first, and those that lack it last.
    pub fn arrange<'v, V: Borrow<DeviceView<'v>>>(&self, views: Vec<V>) -> Vec<V> {
        let Some(name) = self.get("sort").map(folded) else { return views };
        let sign = if self.get("order") == Some("asc") { 1.0 } else { -1.0 };
        let key = |view: &V| view.borrow().vital(name).map_or(f64::INFINITY, |value| sign * value + 0.0);
        let mut keyed: Vec<_> = views.into_iter().map(|view| (key(&view), view)).collect();
        keyed.sort_by(|a, b| a.0.total_cmp(&b.0));
        keyed.into_iter().map(|(_, view)| view).collect()
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.iter().find(|(own, _)| own == key).map(|(_, value)| value.as_str())
    }

    /// Labels, versions and vitals add up. Of every other key there is one.
    pub fn with(&self, key: &str, value: &str) -> Self {
        let adds_up = matches!(key, "label" | "version" | "vital");
        let kept = self.0.iter().filter(|(own, old)| own != key || (adds_up && old != value));
        Self(kept.cloned().chain([(key.into(), value.into())]).collect())
    }

    pub fn without(&self, key: &str, value: &str) -> Self {
        Self(
            self.0
                .iter()
                .filter(|(own, old)| (own.as_str(), old.as_str()) != (key, value))
                .cloned()
                .collect(),
        )
    }

    pub fn link(&self, path: &str) -> String {
        match serde_urlencoded::to_string(&self.0).unwrap_or_default() {
            query if query.is_empty() => path.into(),
            query => format!("{path}?{query}"),
        }
    }
}

fn has(text: &str, word: &str) -> bool {
    let first = word.as_bytes().first().map(u8::to_ascii_lowercase);
    text.as_bytes()
        .windows(word.len())
        .filter(|part| part.first().map(u8::to_ascii_lowercase) == first)
        .any(|part| part.eq_ignore_ascii_case(word.as_bytes()))
}
