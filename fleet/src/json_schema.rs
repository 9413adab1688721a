//! The JSON Schema of one type, as an editor of TOML needs it.

use schemars::{JsonSchema, generate::SchemaSettings};
use serde_json::{Value, json};

pub fn whole<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    let mut schema = settings.into_generator().subschema_for::<T>().to_value();
    for_toml(&mut schema);
    schema
}

/// The properties of a struct.
pub fn of<T: JsonSchema>() -> Value {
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

/// A table whose keys the user chooses.
pub fn named(values: Value) -> Value {
    json!({"type": "object", "additionalProperties": values})
}
