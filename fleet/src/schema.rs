//! JSON Schemas of the files that people type, from the types that read them.
//!
//! They help an editor. What depends on a device or on another key is for `trimtab check`.

use schemars::{JsonSchema, generate::SchemaSettings};
use serde_json::{Map, Value, json};

use crate::{
    gap::Severity,
    inventory, settings,
    spec::{self, Kind, SHARED_KEYS, access::Access, command::Context},
    wave,
};

type Properties = Map<String, Value>;

/// By name.
pub fn all() -> [(&'static str, Value); 5] {
    let layer = || json!({"vars": {"type": "object"}, "agent": agent()});
    let wave = table([of::<wave::Keys>(), json!({"match": selector()})], &["name"]);
    let format = json!({"format": {"const": settings::FORMAT}, "wave": {"type": "array", "items": wave}});
    let group = json!({"match": selector(), "priority": {"type": "integer"}});
    let param = table([json!({"type": whole::<spec::custom::Shape>(), "default": {}})], &["type"]);
    let params = json!({"params": named(json!({"anyOf": [whole::<spec::custom::Shape>(), param]}))});
    let kinds: Properties =
        Kind::ALL.into_iter().map(|kind| (kind.name().into(), named(resource(kind)))).collect();
    let role = json!({"match": selector(), "vars": {"type": "object"}});
    [
        ("fleet", file("fleet.toml", table([of::<settings::Keys>(), format, layer()], &["format", "name"]))),
        ("device", file("devices/ID.toml", table([of::<inventory::Keys>(), layer()], &[]))),
        ("group", file("groups/NAME.toml", table([group, layer()], &["match"]))),
        ("role", file("roles/NAME/role.toml", table([role, kinds.into()], &["match"]))),
        (
            "kind",
            file("kinds/NAME/kind.toml", table([of::<spec::custom::Keys>(), params], &["observe", "apply"])),
        ),
    ]
}

/// For a file that one type reads.
pub fn of_file<T: JsonSchema>(name: &str) -> Value {
    file(name, whole::<T>())
}

fn file(name: &str, mut schema: Value) -> Value {
    schema["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    schema["title"] = format!("Trimtab's {name}").into();
    schema
}

fn whole<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    let mut schema = settings.into_generator().subschema_for::<T>().to_value();
    for_toml(&mut schema);
    schema
}

/// The properties of a struct.
fn of<T: JsonSchema>() -> Value {
    whole::<T>()["properties"].take()
}

/// TOML has no null. The types' comments are for those who work on the code.
fn for_toml(schema: &mut Value) {
    let Value::Object(keywords) = schema else { return };
    keywords
        .retain(|keyword, value| !value.is_null() && !["description", "format"].contains(&keyword.as_str()));
    for (keyword, value) in keywords.iter_mut() {
        match (keyword.as_str(), value) {
            ("type" | "enum", Value::Array(choices)) => {
                choices.retain(|choice| !choice.is_null() && choice != "null")
            }
            ("anyOf" | "oneOf" | "allOf", Value::Array(choices)) => {
                choices.retain(|choice| choice["type"] != "null");
                choices.iter_mut().for_each(for_toml);
            }
            ("properties", Value::Object(properties)) => properties.values_mut().for_each(for_toml),
            ("items" | "additionalProperties", inner) => for_toml(inner),
            _ => {}
        }
    }
}

fn table(parts: impl IntoIterator<Item = Value>, required: &[&str]) -> Value {
    let properties: Properties =
        parts.into_iter().filter_map(|part| part.as_object().cloned()).flatten().collect();
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}

/// A table whose keys the user chooses.
fn named(values: Value) -> Value {
    json!({"type": "object", "additionalProperties": values})
}

fn selector() -> Value {
    named(json!({"anyOf": [whole::<String>(), whole::<Vec<String>>()]}))
}

fn artifact() -> Value {
    let by_arch = json!({"anyOf": [whole::<String>(), named(whole::<String>())]});
    json!({"url": by_arch, "sha256": by_arch})
}

/// Any layer may set a part of `window` or `update`.
fn agent() -> Value {
    let window = table([of::<crate::window::Window>()], &[]);
    let update = table([json!({"version": whole::<String>()}), artifact()], &[]);
    table([of::<settings::AgentSettings>(), json!({"window": window, "update": update})], &[])
}

fn resource(kind: Kind) -> Value {
    let presence = || json!({"state": whole::<spec::Presence>()});
    let text = |key: &str| json!({key: whole::<String>()});
    let mut parts = match kind {
        Kind::Dir => vec![of::<Access>(), text("source"), presence()],
        Kind::File => vec![of::<Access>(), of::<spec::file::Keys>(), presence()],
        Kind::Link => vec![of::<spec::link::Link>(), presence()],
        Kind::Service => vec![of::<spec::service::Keys>(), of::<Context>()],
        Kind::Probe => vec![of::<spec::probe::Keys>()],
        Kind::Package => vec![of::<spec::package::Keys>(), presence()],
        Kind::User => vec![of::<spec::user::User>(), presence()],
        Kind::App => vec![of::<spec::app::Keys>(), artifact()],
        Kind::Container => vec![of::<spec::container::Definition>(), of::<spec::container::Keys>()],
        Kind::Compose => vec![of::<spec::compose::Compose>()],
        Kind::Run => vec![of::<spec::run::Run>(), of::<Context>()],
        Kind::Runbook => vec![of::<spec::runbook::Keys>(), of::<Context>()],
        Kind::Reboot => Vec::new(),
        Kind::Custom => return named(json!({"type": "object"})),
    };
    let ties =
        crate::render::TIES.iter().filter(|(key, _)| kind.keys().contains(key) || SHARED_KEYS.contains(key));
    parts.extend(ties.map(|(key, _)| json!({*key: whole::<Vec<String>>()})));
    parts.push(
        json!({"when": {"type": ["string", "boolean"]}, "each": whole::<String>(), "keep": whole::<bool>()}),
    );
    parts.push(json!({"severity": whole::<Severity>()}));
    let mut schema = table(parts, &[]);
    allow_templates(&mut schema);
    schema
}

/// In a role, a template may stand for a number, a flag or one of several words.
fn allow_templates(schema: &mut Value) {
    let is_scalar = |name: &Value| name == "boolean" || name == "integer";
    if ["enum", "oneOf", "anyOf"].iter().any(|keyword| schema.get(keyword).is_some())
        || is_scalar(&schema["type"])
        || is_scalar(&schema["type"][0])
    {
        *schema = json!({"anyOf": [schema.take(), {"type": "string", "pattern": "\\{[{%]"}]});
    } else if let Some(Value::Object(properties)) = schema.get_mut("properties") {
        properties.values_mut().for_each(allow_templates);
    } else if let Some(items) = schema.get_mut("items") {
        allow_templates(items);
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn each_kind_has_a_type_for_just_the_keys_that_it_takes() {
        for kind in Kind::ALL.into_iter().filter(|kind| *kind != Kind::Custom) {
            let schema = resource(kind);
            let typed: BTreeSet<_> =
                schema["properties"].as_object().unwrap().keys().map(String::as_str).collect();
            assert_eq!(typed, kind.keys().iter().copied().chain(SHARED_KEYS).collect(), "{kind:?}");
        }
    }
}
