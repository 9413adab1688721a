//! Laying one table of values over another. Agent settings merge the same way as vars.

use crate::{
    Digest, Place, Problem,
    document::{Integer, Node, Value, parse_value},
};

/// Tables merge; anything else in `stronger` replaces what `base` has.
pub fn overlay(base: &mut Node, stronger: &Node, name: &str) -> Result<(), Problem> {
    match (&mut base.value, &stronger.value) {
        (Value::Table(table), Value::Table(entries)) => {
            for (key, node) in entries {
                // A spreadsheet's header may have changed case.
                let folded = || table.keys().find(|known| known.eq_ignore_ascii_case(key));
                let key =
                    if table.contains_key(key) || !from_csv(node) { key } else { folded().unwrap_or(key) }
                        .clone();
                match table.get_mut(&key) {
                    Some(weaker) => overlay(weaker, node, &format!("{name}.{key}"))?,
                    None => drop(table.insert(key, node.clone())),
                }
            }
        }
        (_, Value::Loose(cell)) => {
            let value = typed_like(base, cell, stronger).ok_or_else(|| {
                let (kind, default) = (base.value.kind(), &base.at);
                stronger.at.problem(match may_be_thousands(cell) && kind.ends_with("number") {
                    true => format!("{name} is `{cell}`, but its default at {default} is {kind}, and that mark may stand before decimals or before thousands: write no thousands separator, and a point for decimals"),
                    false => format!("{name} is `{cell}`, but its default at {default} is {kind}: write the cell as that value would be written in TOML"),
                })
            })?;
            *base = Node { at: stronger.at.clone(), value };
        }
        _ => *base = stronger.clone(),
    }
    Ok(())
}

fn from_csv(node: &Node) -> bool {
    match &node.value {
        Value::Table(table) => table.values().any(from_csv),
        value => matches!(value, Value::Loose(_)),
    }
}

fn typed_like(default: &Node, cell: &str, node: &Node) -> Option<Value> {
    match default.value {
        Value::String(_) | Value::Loose(_) | Value::Printed(..) => Some(Value::String(cell.into())),
        Value::Integer(_) => {
            let (whole, fraction) = cell.split_once(['.', ',']).unwrap_or((cell, ""));
            let is_whole = fraction.bytes().all(|digit| digit == b'0') && !may_be_thousands(cell);
            whole
                .parse()
                .ok()
                .filter(|_| is_whole)
                .map(|value| Value::Integer(Integer { value, octal: false }))
        }
        Value::Float(_) if cell.contains(',') && may_be_thousands(cell) => None,
        Value::Float(_) => {
            cell.replace(',', ".").parse().ok().filter(|number: &f64| number.is_finite()).map(Value::Float)
        }
        Value::Bool(_) => boolean(cell).map(Value::Bool),
        Value::List(_) | Value::Table(_) => parse_value(cell, &node.at)
            .map(|node| node.value)
            .filter(|value| value.kind() == default.value.kind()),
    }
}

/// As in `1,500`, which is another number in London than in Berlin.
fn may_be_thousands(cell: &str) -> bool {
    let groups: Vec<_> = cell.trim_start_matches('-').split(['.', ',']).collect();
    let are_digits = groups.concat().bytes().all(|byte| byte.is_ascii_digit());
    are_digits
        && (1..=3).contains(&groups[0].len())
        && !groups[0].starts_with('0')
        && groups.get(1).is_some_and(|group| group.len() == 3)
}

/// The ways a spreadsheet says yes and no.
pub fn boolean(cell: &str) -> Option<bool> {
    match cell.to_lowercase().as_str() {
        "true" | "yes" | "1" => Some(true),
        "false" | "no" | "0" => Some(false),
        _ => None,
    }
}

/// A warning for each CSV cell in `vars` that looks like more than text, but has no default to be typed by.
pub fn untyped(vars: &Node, defaults: &[&Node], name: &str) -> Vec<Problem> {
    match &vars.value {
        Value::Table(table) => {
            let inner = |(key, node): (&String, &Node)| {
                let entries = defaults.iter().filter_map(|default| default.table("").ok()).flatten();
                let defaults: Vec<_> = entries
                    .filter(|(other, _)| other.eq_ignore_ascii_case(key))
                    .map(|(_, node)| node)
                    .collect();
                untyped(node, &defaults, &format!("{name}.{key}"))
            };
            table.iter().flat_map(inner).collect()
        }
        Value::Loose(cell)
            if defaults.is_empty() && (boolean(cell).is_some() || cell.parse::<f64>().is_ok()) =>
        {
            vec![Place::file(&vars.at.file).problem(format!("{name} has no default, so its cells are strings, and even \"false\" counts as true: give it one under [vars]"))]
        }
        _ => Vec::new(),
    }
}

/// The first value that both set, differently: its dotted name and both nodes.
pub fn disagreement<'a>(a: &'a Node, b: &'a Node, name: &str) -> Option<(String, &'a Node, &'a Node)> {
    match (&a.value, &b.value) {
        (Value::Table(left), Value::Table(right)) => {
            left.iter().find_map(|(key, node)| disagreement(node, right.get(key)?, &format!("{name}.{key}")))
        }
        _ => (Digest::of_value(a) != Digest::of_value(b)).then(|| (name.to_owned(), a, b)),
    }
}
