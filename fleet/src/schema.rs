//! JSON Schemas of the files that people type, from the types that read them.
//!
//! They help an editor. What depends on a device or on another key is for `trimtab check`.

use schemars::JsonSchema;
use serde_json::{Map, Value, json};

use crate::{
    fleet_file,
    gap::Severity,
    inventory,
    json_schema::{named, of, whole},
    settings,
    spec::{
        Kind, artifact, kind_file,
        reference::{RELATIONS, SHARED_KEYS},
    },
    wave,
};

type Properties = Map<String, Value>;

/// By name.
pub fn all() -> [(&'static str, Value); 5] {
    let layer = || json!({"vars": {"type": "object"}, "agent": agent()});
    let wave = table([of::<wave::Keys>(), json!({"match": selector()})], &["name"]);
    let format = json!({"format": {"const": settings::FORMAT}, "wave": {"type": "array", "items": wave}});
    let group = json!({"match": selector(), "priority": {"type": "integer"}});
    let param = table([json!({"type": whole::<kind_file::Shape>(), "default": {}})], &["type"]);
    let params = json!({"params": named(json!({"anyOf": [whole::<kind_file::Shape>(), param]}))});
    let kinds: Properties =
        Kind::ALL.into_iter().map(|kind| (kind.name().into(), named(resource(kind)))).collect();
    let role = json!({"match": selector(), "vars": {"type": "object"}});
    [
        (
            "fleet",
            file("fleet.toml", table([of::<fleet_file::Keys>(), format, layer()], &["format", "name"])),
        ),
        ("device", file("devices/ID.toml", table([of::<inventory::Keys>(), layer()], &[]))),
        ("group", file("groups/NAME.toml", table([group, layer()], &["match"]))),
        ("role", file("roles/NAME/role.toml", table([role, kinds.into()], &["match"]))),
        (
            "kind",
            file("kinds/NAME/kind.toml", table([of::<kind_file::Keys>(), params], &["observe", "apply"])),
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

fn table(parts: impl IntoIterator<Item = Value>, required: &[&str]) -> Value {
    let properties: Properties =
        parts.into_iter().filter_map(|part| part.as_object().cloned()).flatten().collect();
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}

fn selector() -> Value {
    let values = json!({"anyOf": [whole::<String>(), whole::<Vec<String>>()]});
    named(json!({"anyOf": [values, table([json!({"not": values})], &["not"])]}))
}

/// Any layer may set a part of `window` or `update`.
fn agent() -> Value {
    let window = table([of::<crate::window::Window>()], &[]);
    let update = table([json!({"version": whole::<String>()}), artifact::schema()], &[]);
    table([of::<settings::AgentSettings>(), json!({"window": window, "update": update})], &[])
}

fn resource(kind: Kind) -> Value {
    if kind == Kind::Custom {
        return named(json!({"type": "object"}));
    }
    let mut parts = kind.schema();
    let takes = |key| kind.properties().keys.contains(key) || SHARED_KEYS.contains(key);
    let lists = RELATIONS.iter().filter(|(key, _)| takes(key));
    parts.extend(lists.map(|(key, _)| json!({*key: whole::<Vec<String>>()})));
    parts.push(
        json!({"when": {"type": ["string", "boolean"]}, "each": whole::<String>(), "keep": whole::<bool>()}),
    );
    parts.push(json!({"severity": whole::<Severity>(), "ends_agent": whole::<bool>()}));
    let mut schema = table(parts, &[]);
    schema["properties"]
        .as_object_mut()
        .into_iter()
        .flat_map(|keys| keys.values_mut())
        .for_each(allow_templates);
    schema
}

/// In a role, a template may stand for a value of any type.
fn allow_templates(schema: &mut Value) {
    if let Some(Value::Object(properties)) = schema.get_mut("properties") {
        properties.values_mut().for_each(allow_templates);
    } else if let Some(items) = schema.get_mut("items") {
        allow_templates(items);
    }
    if (schema["type"] != "string" && schema["type"][0] != "string") || schema.get("enum").is_some() {
        *schema = json!({"anyOf": [schema.take(), {"type": "string", "pattern": "\\{[{%]"}]});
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
            assert_eq!(
                typed,
                kind.properties().keys.iter().copied().chain(SHARED_KEYS).collect(),
                "{kind:?}"
            );
        }
    }
}
