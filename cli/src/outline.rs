//! A resource as lines for people.

use serde_json::Value;
use trimtab_fleet::{gap::Severity, resource::Resource};

pub const USES_FACTS: &str = "filled in on the device, whose facts may lead to other branches";

/// Its attributes, and its content.
pub type Text = [String; 2];

/// Everything about a resource that a reviewer should see.
pub fn of(resource: &Resource) -> Text {
    let mut text = lines(&resource.spec.attributes(), "");
    let common = serde_json::json!({
        "keep": resource.keep.then_some(true),
        "ends_agent": resource.ends_agent.then_some(true),
        "severity": Some(resource.severity).filter(|severity| *severity != Severity::default()),
        "remedies": Some(&resource.remedies).filter(|remedies| !remedies.is_empty()),
    });
    text += &lines(&common, "");
    text.extend(
        resource
            .watchers
            .iter()
            .map(|watcher| lines(&serde_json::json!(watcher.refresh), &format!("on change, {}", watcher.id))),
    );
    if resource.holds_secret() {
        text += &format!(
            "sealed with {}\n",
            resource.secrets.iter().map(String::as_str).collect::<Vec<_>>().join(", ")
        );
    }
    if resource.facts.is_some() {
        text += &format!("{USES_FACTS}\n");
    }
    let Some(content) = resource.spec.content() else { return [text, String::new()] };
    let readable = str::from_utf8(content.bytes()).ok().filter(|content| !content.contains('\0'));
    [text, readable.map_or_else(|| format!("binary content, SHA-256 {}\n", content.digest()), String::from)]
}

/// `name = value` for each value that is set.
pub fn lines(value: &Value, name: &str) -> String {
    match value {
        Value::Null => String::new(),
        Value::Object(fields) => {
            let dotted = |key: &str| {
                if name.is_empty() || ["access", "definition", "check", "context", "params"].contains(&name) {
                    key.into()
                } else {
                    format!("{name}.{key}")
                }
            };
            fields.iter().map(|(key, value)| lines(value, &dotted(key))).collect()
        }
        _ => format!("{name} = {value}\n"),
    }
}
