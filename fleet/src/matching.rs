//! Labels, and the `match` tables that select devices by them.

use std::collections::BTreeMap;

use crate::{
    Problem,
    document::{Node, Value},
};

pub type Labels = BTreeMap<String, String>;

/// Lower case only: a spreadsheet's header is folded to it, and both must name the same label.
pub fn check_label_name(name: &str) -> Result<(), String> {
    let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_' || c == '-';
    if !name.is_empty() && name.len() <= 64 && name.chars().all(allowed) {
        return Ok(());
    }
    Err(format!("`{name}` cannot name a label: use lower-case letters, digits, `_` and `-`"))
}

/// Every label must have one of its listed values. With no labels it matches every device.
///
/// A label that must have none of its values stands under its name with [`NOT`] before it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Match(pub BTreeMap<String, Vec<String>>);

const NOT: char = '!';

impl Match {
    /// Removes and reads the required `match` key of a file.
    pub(crate) fn take_from(document: &mut Node) -> Result<Self, Problem> {
        let node = document.take("match").ok_or_else(|| {
            document.at.problem("`match` is missing: put match = { LABEL = \"VALUE\" } above the first [table], or match = {} for every device")
        })?;
        let condition = |(label, values): (&String, &Node)| {
            check_label_name(label).map_err(|message| values.at.problem(message))?;
            let (key, values) = match (&values.value, values.get("not")) {
                (Value::Table(table), Some(excluded)) if table.len() == 1 => {
                    (format!("{NOT}{label}"), excluded)
                }
                (Value::Table(_), _) => {
                    return Err(values.at.problem(format!(
                        "{label} is a table: to exclude values, write {label} = {{ not = [\"VALUE\"] }}"
                    )));
                }
                _ => (label.clone(), values),
            };
            let values = match values.value {
                Value::List(_) => values.decode(label)?,
                _ => vec![values.decode(label)?],
            };
            Ok((key, values))
        };
        node.table("match")?.iter().map(condition).collect::<Result<_, _>>().map(Self)
    }

    /// Each label, whether its values are excluded, and those values.
    pub fn conditions(&self) -> impl Iterator<Item = (&str, bool, &[String])> {
        self.0.iter().map(|(key, values)| (key.trim_start_matches(NOT), key.starts_with(NOT), &values[..]))
    }

    pub fn selects(&self, labels: &Labels) -> bool {
        self.conditions().all(|(label, is_excluded, values)| {
            labels.get(label).is_some_and(|value| values.contains(value)) != is_excluded
        })
    }

    /// As a file has it.
    pub fn written(&self) -> serde_json::Value {
        let condition = |(label, is_excluded, values)| {
            (label, if is_excluded { serde_json::json!({"not": values}) } else { serde_json::json!(values) })
        };
        self.conditions().map(condition).collect()
    }
}
