//! TOML syntax.

use std::{borrow::Cow, collections::BTreeSet};

use toml::de::{DeTable, DeValue};

use super::{Integer, Node, Value, text_of};
use crate::{Place, Problem, Problems};

/// Past these, a parser that has lost its way only repeats itself.
const MOST_MISTAKES: usize = 20;

/// Fails with the first mistake.
pub fn parse(file: &str, bytes: &[u8]) -> Result<Node, Problem> {
    read(file, bytes).map_err(|(first, _)| first)
}

/// Fails with every line that has a mistake.
pub fn parse_all(file: &str, bytes: &[u8]) -> Result<Node, Problems> {
    read(file, bytes).map_err(|(first, rest)| [first].into_iter().chain(rest).collect())
}

fn read(file: &str, bytes: &[u8]) -> Result<Node, (Problem, Vec<Problem>)> {
    let alone = |problem| (problem, Vec::new());
    // A Windows checkout must give the same multi-line strings as the commit does.
    let text = text_of(file, bytes).map_err(alone)?;
    let text = if text.contains('\r') { Cow::Owned(text.replace("\r\n", "\n")) } else { text };
    let breaks = text.match_indices('\n').map(|(offset, _)| offset).collect();
    let lines = Lines { first: Place::new(file, 1), breaks };
    let first = match DeTable::parse(&text) {
        Ok(table) => {
            return lines.node(DeValue::Table(table.into_inner()), lines.first.clone()).map_err(alone);
        }
        Err(error) => error,
    };
    let place = |error: &toml::de::Error| lines.place(error.span().map_or(0, |span| span.start));
    let explain = |error: &toml::de::Error| {
        let at = place(error);
        let line = text.lines().nth(at.line - 1).unwrap_or_default();
        at.problem(format!("this is not valid TOML ({}): {}", error.message(), advice(line)))
    };
    let mut seen = BTreeSet::from([place(&first)]);
    // A file that is no TOML at all has a mistake in every line, and each error holds a copy of the text.
    let others = if text.len() <= 32 << 10 { DeTable::parse_recoverable(&text).1 } else { Vec::new() };
    let others = others.iter().filter(|error| error.span().is_some() && seen.insert(place(error)));
    Err((explain(&first), others.take(MOST_MISTAKES).map(explain).collect()))
}

/// One value in TOML syntax, such as a list in a CSV cell.
pub fn parse_value(text: &str, at: &Place) -> Option<Node> {
    let value = DeValue::parse(text).ok()?.into_inner();
    Lines { first: at.clone(), breaks: Vec::new() }.node(value, at.clone()).ok()
}

fn advice(line: &str) -> String {
    let line = line.trim();
    let setting = line
        .split_once('=')
        .map(|(key, value)| (key.trim(), value.split('#').next().unwrap_or(value).trim()));
    let bare = |value: &str| !value.is_empty() && !value.contains(['"', '\'', '[', '{']);
    match setting {
        _ if line.starts_with("<<<<<<<") || line.starts_with("=======") => {
            "resolve the merge conflict".into()
        }
        _ if line.contains('\r') => "save the file with LF or CRLF line endings".into(),
        _ if line.contains('\u{a0}') => "replace the non-breaking space with an ordinary one".into(),
        _ if line.contains(['“', '”', '‘', '’']) => {
            "replace the curly quotes with straight ones".into()
        }
        Some((key, value)) if bare(value) && value.parse::<toml::Value>().is_err() => {
            format!("write {key} = \"{value}\"")
        }
        None if line.starts_with('[') && line.contains('/') && !line.contains('"') => {
            "put the path in quotes, as in [file.\"/etc/motd\"]".into()
        }
        _ => "check this line's quotes and brackets, and that nothing is set twice".into(),
    }
}

struct Lines {
    first: Place,
    breaks: Vec<usize>,
}

impl Lines {
    fn place(&self, offset: usize) -> Place {
        let line = self.first.line + self.breaks.partition_point(|&at| at < offset);
        Place { file: self.first.file.clone(), line }
    }

    fn node(&self, value: DeValue, at: Place) -> Result<Node, Problem> {
        let out_of_range = || at.problem("this number is too large: put it in quotes");
        let value = match value {
            DeValue::String(text) => Value::String(text.into_owned()),
            DeValue::Datetime(time) => Value::String(time.to_string()),
            DeValue::Boolean(flag) => Value::Bool(flag),
            DeValue::Float(number) => Value::Float(number.as_str().parse().map_err(|_| out_of_range())?),
            DeValue::Integer(number) => Value::Integer(Integer {
                value: i64::from_str_radix(number.as_str(), number.radix()).map_err(|_| out_of_range())?,
                octal: number.radix() == 8,
            }),
            DeValue::Array(items) => {
                let nodes = items.into_iter().map(|item| {
                    let at = self.place(item.span().start);
                    self.node(item.into_inner(), at)
                });
                Value::List(nodes.collect::<Result<_, _>>()?)
            }
            DeValue::Table(table) => {
                let entries = table.into_iter().map(|(key, item)| {
                    let node = self.node(item.into_inner(), self.place(key.span().start))?;
                    Ok((key.into_inner().into_owned(), node))
                });
                Value::Table(entries.collect::<Result<_, Problem>>()?)
            }
        };
        Ok(Node { at, value })
    }
}
