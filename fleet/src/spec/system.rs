//! `[system.hostname]`, `[system.timezone]` and `[system.locale]`

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    Kind, ResourceId, Spec,
    file::{self, Edit},
    format::{Format, Input, Members, Properties},
    graph::Graph,
    link::Link,
    package::Package,
};
use crate::{
    Problem,
    json_schema::of,
    text::{clipped, suggestion},
};

pub const ZONES: &str = "/usr/share/zoneinfo";
const NAMES: [&str; 3] = ["hostname", "timezone", "locale"];

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum System {
    Hostname(String),
    Timezone(String),
    Locale(String),
}

#[derive(Deserialize, JsonSchema)]
struct Keys {
    value: String,
}

impl System {
    pub fn value(&self) -> &str {
        let (Self::Hostname(value) | Self::Timezone(value) | Self::Locale(value)) = self;
        value
    }

    /// How to write the value, if it is not written so.
    fn advice(&self) -> Option<&'static str> {
        let is_made_of = |text: &str, others: &str| {
            !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || others.contains(c))
        };
        match self {
            Self::Hostname(name) => {
                let is_label = |label: &str| is_made_of(label, "-") && label.trim_matches('-') == label;
                (name.len() > 64 || !name.split('.').all(is_label))
                    .then_some("use up to 64 letters, digits, `-` and `.`, as in \"kiosk-017\"")
            }
            Self::Timezone(zone) => (zone.len() > 64 || !zone.split('/').all(|part| is_made_of(part, "_+-")))
                .then_some("write its full name, as in \"Europe/Berlin\""),
            Self::Locale(locale) => {
                let (name, variant) = locale.split_once('@').unwrap_or((locale, "none"));
                let is_named = name.strip_suffix(".UTF-8").is_some_and(|name| {
                    name == "C"
                        || (is_made_of(name, "_") && name.starts_with(|c: char| c.is_ascii_lowercase()))
                });
                (locale.len() > 64 || !is_named || !is_made_of(variant, ""))
                    .then_some("write it as in \"de_DE.UTF-8\" or \"C.UTF-8\"")
            }
        }
    }
}

/// The C library has it without `locales`.
pub fn is_built_in(locale: &str) -> bool {
    locale == "C.UTF-8"
}

impl Format for System {
    const PROPERTIES: Properties =
        Properties { keys: &["value"], may_hold_fact: |key| key == "value", ..Properties::COMPOSITE };

    fn read(input: &Input) -> Result<Spec, Problem> {
        let Keys { value } = input.keys()?;
        let system = match input.id.name() {
            "hostname" => Self::Hostname(value),
            "timezone" => Self::Timezone(value),
            _ => Self::Locale(value),
        };
        let refuse = |message: String| Err(input.body.place_of("value").problem(message));
        match system.advice() {
            _ if input.scope.used_facts() && !matches!(system, Self::Hostname(_)) => {
                refuse("of these settings, only the host name can use `facts`: use a var".into())
            }
            Some(advice) if !input.scope.has_stand_ins() => {
                refuse(format!("`{}` is no {}: {advice}", clipped(system.value(), 80), input.id.name()))
            }
            _ => Ok(Spec::System(system)),
        }
    }

    fn schema() -> Vec<Value> {
        vec![of::<Keys>()]
    }

    fn canonical_name(_: Kind, name: &str) -> Result<String, String> {
        let unknown =
            || format!("`{}` is no setting of the system: {}", clipped(name, 80), suggestion(name, &NAMES));
        NAMES.contains(&name).then(|| name.into()).ok_or_else(unknown)
    }

    fn take_members(&mut self, _: &ResourceId) -> Result<Members, String> {
        let line =
            |replaces: &[&str]| Edit::Line { replaces: replaces.iter().map(ToString::to_string).collect() };
        Ok(match self {
            Self::Hostname(name) => {
                let short = name.split_once('.').map(|(short, _)| format!(" {short}")).unwrap_or_default();
                // Without this line, sudo and others wait for a name server.
                let hosts = file::edited(
                    "/etc/hosts",
                    line(&["127.0.1.1 ", "127.0.1.1\t"]),
                    format!("127.0.1.1\t{name}{short}\n"),
                );
                [file::generated("/etc/hostname", format!("{name}\n"), None)?, hosts?].into()
            }
            Self::Timezone(zone) => [
                (
                    ResourceId::new(Kind::Link, "/etc/localtime")?,
                    Spec::Link(Link { target: format!("{ZONES}/{zone}") }),
                ),
                // Up to Debian 12, an upgrade of tzdata goes by this file.
                file::generated("/etc/timezone", format!("{zone}\n"), None)?,
            ]
            .into(),
            Self::Locale(locale) if is_built_in(locale) => Members::new(),
            Self::Locale(locale) => [
                (
                    ResourceId::new(Kind::Package, "locales")?,
                    Spec::Package(Package::Present { version: None }),
                ),
                // An upgrade of that package keeps only the locales that are listed here.
                file::edited("/etc/locale.gen", line(&[]), format!("{locale} UTF-8\n"))?,
            ]
            .into(),
        })
    }

    /// A host name and a zone are written down only once the device has taken them.
    fn require(&self, graph: &mut Graph, index: usize) -> Result<(), Problem> {
        graph.order_members(index, |_| matches!(self, Self::Locale(_)));
        if let (Self::Locale(_), Some(list), Some(package)) =
            (self, graph.at_path("/etc/locale.gen"), graph.named(Kind::Package, "locales"))
        {
            graph.prefer_after(list, vec![package]);
        }
        Ok(())
    }

    fn is_ordered_like(&self, _: &Self) -> bool {
        true
    }

    fn imply(&self, graph: &mut Graph, index: usize) {
        let zones = graph.named(Kind::Package, "tzdata").filter(|_| matches!(self, Self::Timezone(_)));
        graph.prefer_after(index, zones.into_iter().collect());
    }

    fn attributes(&self) -> Value {
        json!({"value": self.value()})
    }
}
