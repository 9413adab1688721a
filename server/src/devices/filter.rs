//! Choosing devices by a URL's query, the same way for the pages, the API and the export.

use trimtab_protocol::text::{clipped, suggestion};

use super::{cause, view::DeviceView};
use crate::{
    error::{Error, Result},
    state::FleetSnapshot,
};

const KEYS: [&str; 7] = ["q", "status", "label", "wave", "cause", "gap", "version"];
const MOST_TERMS: usize = 32;

/// By group: how a device stands, and the values of each axis.
pub const STATUSES: [(&str, &[&str]); 5] = [
    ("overall", &["failing", "silent", "changing", "well", "retired"]),
    ("link", &["online", "late", "offline", "never-seen"]),
    ("source", &["current", "unreachable", "refused", "invalid"]),
    ("sync", &["synced", "drifted", "waiting", "rolled-back", "escalated"]),
    ("health", &["healthy", "progressing", "degraded"]),
];

/// A device must meet every term.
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
        let is_found = |word: &str| {
            let may_be_commit = word.len() >= 7 && word.bytes().all(|byte| byte.is_ascii_hexdigit());
            let said = report
                .iter()
                .filter(|_| view.summary().is_some_and(|summary| summary.has_reasons || summary.has_warnings))
                .flat_map(|report| report.status.reasons.values().chain(&report.status.warnings));
            is_label(word)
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
            "wave" => snapshot.rollout.as_ref().is_some_and(|rollout| rollout.name_of(view.wave) == value),
            "cause" => cause::of(view).is_some_and(|cause| cause.id == *value),
            "gap" => view.open_gaps().any(|(key, _)| key.id == *value),
            _ => view.versions().any(|(name, version)| {
                value.strip_prefix(name).and_then(|rest| rest.strip_prefix('=')) == Some(version)
            }),
        })
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.iter().find(|(own, _)| own == key).map(|(_, value)| value.as_str())
    }

    /// Labels and versions add up. Of every other key there is one.
    pub fn with(&self, key: &str, value: &str) -> Self {
        let adds_up = matches!(key, "label" | "version");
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
