//! Values as JSON and YAML, laid out as Ansible lays them out.

use serde_json::Value;

/// Keys are sorted. With `indent`, each value has a line of its own.
pub fn json(value: &Value, indent: Option<usize>, depth: usize) -> String {
    let inner = |value| json(value, indent, depth + 1);
    let (brackets, items): (_, Vec<_>) = match value {
        Value::Array(items) => (['[', ']'], items.iter().map(inner).collect()),
        Value::Object(table) => (
            ['{', '}'],
            table.iter().map(|(key, value)| format!("{}: {}", ascii(key), inner(value))).collect(),
        ),
        Value::String(text) => return ascii(text),
        other => return other.to_string(),
    };
    let [open, close] = brackets;
    match indent.filter(|_| !items.is_empty()) {
        None => format!("{open}{}{close}", items.join(", ")),
        Some(width) => {
            let [outer, inner] = [depth, depth + 1].map(|depth| " ".repeat(width * depth));
            format!("{open}\n{inner}{}\n{outer}{close}", items.join(&format!(",\n{inner}")))
        }
    }
}

fn ascii(text: &str) -> String {
    let escape = |unit: u16| match u8::try_from(unit) {
        Ok(byte) if byte.is_ascii() => char::from(byte).to_string(),
        _ => format!("\\u{unit:04x}"),
    };
    Value::from(text).to_string().encode_utf16().map(escape).collect()
}

/// In block style. Every line is ended.
pub fn yaml(value: &Value, width: usize) -> String {
    let indented = |text: &str| text.lines().map(|line| format!("{:width$}{line}\n", "")).collect::<String>();
    let is_block = |value: &Value| match value {
        Value::Array(items) => !items.is_empty(),
        Value::Object(table) => !table.is_empty(),
        _ => false,
    };
    let item = |value| match yaml(value, width) {
        text if is_block(value) => format!("-{}", &indented(&text)[1..]),
        text => format!("- {text}"),
    };
    let entry = |(key, value): (&String, _)| match (scalar(key), yaml(value, width)) {
        (key, text) if !is_block(value) => format!("{key}: {text}"),
        (key, text) if value.is_array() => format!("{key}:\n{text}"),
        (key, text) => format!("{key}:\n{}", indented(&text)),
    };
    match value {
        Value::Array(items) if is_block(value) => items.iter().map(item).collect(),
        Value::Object(table) if is_block(value) => table.iter().map(entry).collect(),
        Value::String(text) => scalar(text) + "\n",
        other => format!("{other}\n"),
    }
}

/// Without quotes only where no reader could take it for anything but text.
fn scalar(text: &str) -> String {
    const WORDS: [&str; 12] = ["", "~", "null", "true", "false", "yes", "no", "on", "off", "=", "<<", "---"];
    let looks_numeric = text.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c))
        && (text.matches('.').count() < 2 || text.starts_with("..."))
        && (text.chars().all(|c| c.is_ascii_digit() || "+-._:eETZ ".contains(c))
            || ["0x", "0o", "0b", ".inf", "+.inf", "-.inf", ".nan"]
                .iter()
                .any(|start| text.to_lowercase().starts_with(start)));
    let has_syntax = text.starts_with(|c| "!&*#|>%@`\"'[]{},".contains(c))
        || ["- ", "? ", "---", "..."].iter().any(|start| text.starts_with(start))
        || text.contains(": ")
        || text.contains(" #")
        || text.ends_with(':')
        || text == "?"
        || text.trim() != text;
    if text.contains(|c: char| c.is_control() || matches!(c, '\u{2028}' | '\u{2029}')) {
        Value::from(text).to_string()
    } else if WORDS.contains(&text.to_lowercase().as_str()) || looks_numeric || has_syntax {
        format!("'{}'", text.replace('\'', "''"))
    } else {
        text.into()
    }
}
