//! `[upgrade.NAME]`

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Spec,
    effect::{Change, Effect},
    format::{Format, Input, Properties, SECOND},
    graph::Graph,
    package::APT_FOLDERS,
};
use crate::{Problem, duration::Span, json_schema::of};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Upgrade {
    #[serde(default)]
    pub packages: Selection,
    /// Names of packages, in which `*` stands for any text.
    #[serde(default)]
    pub exclude: Vec<String>,
    /// Any text. A device upgrades once for each.
    pub marker: Option<String>,
    pub schedule: Option<Period>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Selection {
    #[default]
    Security,
    All,
}

/// `daily`, `weekly`, `monthly`, or a duration.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct Period(pub Span);

impl TryFrom<String> for Period {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let days = [("daily", 1), ("weekly", 7), ("monthly", 30)];
        let named = days.iter().find(|(name, _)| name.eq_ignore_ascii_case(text.trim()));
        let span = named.map(|(_, days)| Span::seconds(days * 86_400)).or_else(|| text.parse().ok());
        span.map(Self).ok_or_else(|| {
            format!(
                "`{text}` is no schedule for upgrades: write \"daily\", \"weekly\", \"monthly\" or a duration, and set the time of day with `[agent] window`"
            )
        })
    }
}

impl Upgrade {
    /// `name` may end in `:ARCHITECTURE`.
    pub fn excludes(&self, name: &str) -> bool {
        let bare = name.split(':').next().unwrap_or(name);
        self.exclude.iter().any(|pattern| is_like(pattern, name) || is_like(pattern, bare))
    }
}

fn is_like(pattern: &str, name: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == name };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inside = name.strip_prefix(start).and_then(|name| name.strip_suffix(end));
    inside
        .and_then(|name| middle.split('*').try_fold(name, |name, part| Some(name.split_once(part)?.1)))
        .is_some()
}

impl Format for Upgrade {
    const PROPERTIES: Properties = Properties {
        keys: &["packages", "exclude", "marker", "schedule"],
        since: Some(SECOND),
        goes_first: true,
        ..Properties::PLAIN
    };

    fn read(input: &Input) -> Result<Spec, Problem> {
        let (upgrade, body): (Self, _) = (input.keys()?, input.body);
        let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "+-.:*".contains(c);
        if let Some(odd) =
            upgrade.exclude.iter().find(|name| name.is_empty() || !name.chars().all(is_allowed))
        {
            let message =
                format!("`{odd}` matches no package: write one name in small letters, with `*` for any text");
            return Err(body.place_of("exclude").problem(message));
        }
        if upgrade.marker.is_none() && upgrade.schedule.is_none() {
            return Err(body
                .at
                .problem("this upgrade would never happen: give it a `marker` or a `schedule`"));
        }
        Ok(Spec::Upgrade(upgrade))
    }

    fn schema() -> Vec<Value> {
        vec![of::<Self>()]
    }

    fn imply(&self, graph: &mut Graph, index: usize) {
        graph.prefer_after(index, APT_FOLDERS.iter().flat_map(|folder| graph.below(folder)).collect());
    }

    fn is_pruned(&self) -> bool {
        false
    }

    fn effect(&self, change: &Change) -> Effect {
        let is_known = matches!(change.old, Some(Spec::Upgrade(old)) if old.marker == self.marker);
        Effect::changed_if(!is_known)
    }
}

#[cfg(test)]
mod tests {
    use super::is_like;

    #[test]
    fn a_star_stands_for_any_text() {
        for (pattern, name, expected) in [
            ("linux-*", "linux-image", true),
            ("linux-*", "util-linux", false),
            ("*-dev", "libc6-dev", true),
            ("*chrom*", "rpi-chromium-mods", true),
            ("a*b*c", "acb", false),
            ("ab*ba", "aba", false),
            ("curl", "libcurl4", false),
        ] {
            assert_eq!(is_like(pattern, name), expected, "{pattern} {name}");
        }
    }
}
