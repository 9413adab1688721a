//! Choosing devices by a URL's query, the same way for the pages, the API and the export.

use std::ops::Range;

use trimtab_protocol::{
    text::{clipped, suggestion},
    vitals::folded,
};

use super::{
    cause,
    cohorts::Cohorts,
    comparison::{Comparison, compact},
    search,
    sorting::{self, Ties},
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

/// A device must meet every term, but for `sort` and `order`, which arrange the devices.
#[derive(Clone, Default)]
pub struct Filter(pub Vec<(String, String)>);

fn meets(view: &DeviceView, snapshot: &FleetSnapshot, key: &str, value: &str) -> bool {
    match key {
        "q" => search::words(value).all(|word| search::finds(&word, view, snapshot)),
        "status" => view.standing.as_str() == value || view.axes().iter().any(|(_, own)| *own == Some(value)),
        "label" => value
            .split_once('=')
            .is_some_and(|(name, value)| view.entry.labels.get(name).is_some_and(|own| own == value)),
        "vital" => Comparison::parse(value)
            .is_some_and(|own| view.liveness.last.iter().any(|last| own.is_met_by(last))),
        "sort" | "order" => true,
        "wave" => snapshot.rollout.as_ref().is_some_and(|rollout| rollout.name_of(view.wave) == value),
        "cause" => cause::of(view).is_some_and(|cause| cause.id == value),
        "gap" => view.open_gaps().any(|(key, _)| key.id == value),
        _ => view.versions().any(|(name, version)| {
            value.strip_prefix(name).and_then(|rest| rest.strip_prefix('=')) == Some(version)
        }),
    }
}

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
        self.0.iter().all(|(key, value)| meets(view, snapshot, key, value))
    }

    /// The devices of `all` that it selects. Only a search and a condition on a vital look at single devices.
    pub fn choose<'a>(&self, all: &Cohorts<'a>) -> Cohorts<'a> {
        let mut terms: Vec<_> = self.0.iter().collect();
        // Those come last, when fewer devices are left.
        terms.sort_by_key(|(key, _)| matches!(key.as_str(), "q" | "vital"));
        terms.into_iter().fold(all.clone(), |chosen, (key, value)| match key.as_str() {
            "q" => search::words(value).fold(chosen, |chosen, word| search::found(&word, &chosen)),
            "label" => {
                let label =
                    value.split_once('=').and_then(|(name, value)| all.inventory().with_label(name, value));
                chosen.narrowed(|cohort| cohort.within(label?))
            }
            "vital" => {
                let comparison = Comparison::parse(value);
                let is_met = |own: &u32| chosen.read(*own, |last| Some(comparison.as_ref()?.is_met_by(last)));
                chosen.within(&chosen.members().iter().filter(|own| is_met(own) == Some(true)).collect())
            }
            _ => chosen.such_that(|view| meets(view, all.snapshot, key, value)),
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
        let sorted_by = self.get("sort").filter(|name| !sorting::COLUMNS.contains(name));
        for name in sorted_by.into_iter().chain(words.filter_map(|word| Some(Comparison::parse(word)?.vital)))
        {
            let name = folded(name).to_owned();
            names.extend(Some(name).filter(|name| !names.contains(name)));
        }
        names
    }

    /// The name of the column or vital that it sorts by, and `asc` or `desc`.
    pub fn sorting(&self) -> Option<(&str, &str)> {
        let name = folded(self.get("sort")?);
        Some((name, self.get("order").unwrap_or(sorting::usual_order(name))))
    }

    /// The devices in `rows` of the list, in its order.
    pub fn page<'a>(&self, chosen: &Cohorts<'a>, ties: Ties, rows: Range<usize>) -> Vec<DeviceView<'a>> {
        let sorting = self.sorting().map(|(name, order)| (name, order == "asc"));
        chosen.views(sorting::page(chosen, sorting, ties, rows))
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

    pub fn without_any(&self, key: &str) -> Self {
        Self(self.0.iter().filter(|(own, _)| own != key).cloned().collect())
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
