//! The filters and tests of Ansible that people's templates use, and that need nothing but their arguments.

use std::{cmp::Ordering, collections::BTreeMap};

use aws_lc_rs::digest;
use base64::{Engine, prelude::BASE64_STANDARD};
use minijinja::{
    Error, ErrorKind, Value,
    value::{Kwargs, Serde, ValueKind},
};
use regex_lite::{Regex, RegexBuilder};

use super::serialise;
use crate::{Digest, limits};

/// The value that goes in, and then the others, by position or by name.
pub struct Arguments<'a> {
    pub values: &'a [Value],
    pub named: &'a Kwargs,
}

pub type Filter = fn(&Arguments) -> Result<Value, Error>;

pub const FILTERS: &[(&str, Filter)] = &[
    ("b64encode", |given| Ok(BASE64_STANDARD.encode(given.text(0, "")?).into())),
    ("b64decode", |given| {
        let bytes = BASE64_STANDARD.decode(given.text(0, "")?.trim()).ok();
        Ok(bytes
            .and_then(|bytes| String::from_utf8(bytes).ok())
            .ok_or_else(|| fault("it is not text in Base64"))?
            .into())
    }),
    ("basename", |given| Ok(given.text(0, "")?.rsplit('/').next().unwrap_or_default().into())),
    ("dirname", |given| {
        let path = given.text(0, "")?;
        let folder = &path[..path.rfind('/').map_or(0, |last| last + 1)];
        Ok(Some(folder.trim_end_matches('/')).filter(|folder| !folder.is_empty()).unwrap_or(folder).into())
    }),
    ("combine", combine),
    ("comment", comment),
    ("dict2items", |given| {
        let item = |(key, value)| Value::from_pairs([("key", key), ("value", value)]);
        Ok(pairs(&given.value(0, "")?)?.into_iter().map(item).collect())
    }),
    ("items2dict", |given| {
        let pair = |item: Value| Ok((item.get_attr("key")?, item.get_attr("value")?));
        Ok(Value::from_pairs(given.list(0)?.into_iter().map(pair).collect::<Result<Vec<_>, Error>>()?))
    }),
    ("difference", |given| set_of(given.list(0)?, |item, other| !other.contains(item), &given.list(1)?)),
    ("intersect", |given| set_of(given.list(0)?, |item, other| other.contains(item), &given.list(1)?)),
    ("union", |given| set_of([given.list(0)?, given.list(1)?].concat(), |_, _| true, &[])),
    ("flatten", |given| Ok(flattened(given.value(0, "")?).into())),
    ("from_json", |given| {
        let value = serde_json::from_str::<serde_json::Value>(&given.text(0, "")?);
        Ok(Value::from(Serde(&value.map_err(|_| fault("it is not JSON"))?)))
    }),
    ("to_json", |given| Ok(serialise::json(&given.data()?, given.indent()?, 0).into())),
    ("to_nice_json", |given| Ok(serialise::json(&given.data()?, given.indent()?.or(Some(4)), 0).into())),
    ("to_yaml", |given| Ok(serialise::yaml(&given.data()?, given.indent()?.unwrap_or(2).max(2)).into())),
    ("to_nice_yaml", |given| Ok(serialise::yaml(&given.data()?, given.indent()?.unwrap_or(4).max(2)).into())),
    ("hash", hash),
    ("checksum", hash),
    ("mandatory", |given| given.value(0, "")),
    ("quote", |given| {
        let text = given.text(0, "")?;
        let is_plain =
            !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "_@%+=:,./-".contains(c));
        Ok(if is_plain { text } else { format!("'{}'", text.replace('\'', "'\"'\"'")) }.into())
    }),
    ("random", random),
    ("regex_escape", |given| Ok(regex_lite::escape(&given.text(0, "")?).into())),
    ("regex_findall", |given| {
        let (text, regex) = (given.text(0, "")?, given.regex("")?);
        let found = regex.captures_iter(&text).map(|found| {
            let group = |index| Value::from(found.get(index).map_or("", |group| group.as_str()));
            if found.len() <= 2 { group(found.len() - 1) } else { (1..found.len()).map(group).collect() }
        });
        Ok(found.collect())
    }),
    ("regex_replace", regex_replace),
    ("regex_search", |given| {
        let text = given.text(0, "")?;
        let Some(found) = given.regex("")?.captures(&text) else { return Ok(Value::from(())) };
        let groups = given.values.iter().skip(2).map(|group| expanded(&found, &group.to_string()));
        Ok(if given.values.len() > 2 { groups.map(Value::from).collect() } else { found[0].into() })
    }),
    ("ternary", |given| given.value(if given.value(0, "")?.is_true() { 1 } else { 2 }, "")),
];

pub const TESTS: &[(&str, Filter)] = &[
    ("match", |given| Ok(given.regex(r"\A")?.is_match(&given.text(0, "")?).into())),
    ("search", |given| Ok(given.regex("")?.is_match(&given.text(0, "")?).into())),
    ("contains", |given| Ok(given.list(0)?.contains(&given.value(1, "")?).into())),
    ("version", version),
];

fn fault(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidOperation, message.into())
}

impl Arguments<'_> {
    fn optional(&self, index: usize, name: &str) -> Result<Option<Value>, Error> {
        Ok(self.values.get(index).cloned().or(self.named.get(name)?))
    }

    fn named(&self, name: &str) -> Result<Option<Value>, Error> {
        self.optional(usize::MAX, name)
    }

    fn value(&self, index: usize, name: &str) -> Result<Value, Error> {
        self.optional(index, name)?.ok_or_else(|| ErrorKind::MissingArgument.into())
    }

    fn text(&self, index: usize, name: &str) -> Result<String, Error> {
        self.value(index, name).map(|value| printed(&value))
    }

    fn flag(&self, name: &str) -> Result<bool, Error> {
        Ok(self.named(name)?.is_some_and(|value| value.is_true()))
    }

    fn list(&self, index: usize) -> Result<Vec<Value>, Error> {
        Ok(self.value(index, "")?.try_iter()?.take(limits::TEMPLATE_STEPS as usize).collect())
    }

    fn data(&self) -> Result<serde_json::Value, Error> {
        // Keys are always sorted, and no line is folded.
        self.named("sort_keys").and(self.named("width"))?;
        serde_json::to_value(self.value(0, "")?).map_err(|error| fault(error.to_string()))
    }

    fn indent(&self) -> Result<Option<usize>, Error> {
        Ok(self.optional(1, "indent")?.map(usize::try_from).transpose()?.map(|width| width.min(16)))
    }

    fn regex(&self, start: &str) -> Result<Regex, Error> {
        RegexBuilder::new(&format!("{start}(?:{})", self.text(1, "pattern")?))
            .case_insensitive(self.flag("ignorecase")?)
            .multi_line(self.flag("multiline")?)
            .size_limit(1 << 20)
            .build()
            .map_err(|error| fault(format!("its pattern cannot be used, as {error}")))
    }
}

/// Jinja writes `True`, which next to no configuration file accepts.
pub fn printed(value: &Value) -> String {
    if value.kind() == ValueKind::Bool { value.is_true().to_string() } else { value.to_string() }
}

fn pairs(table: &Value) -> Result<BTreeMap<Value, Value>, Error> {
    let pairs =
        table.as_object().filter(|_| table.kind() == ValueKind::Map).and_then(|table| table.try_iter_pairs());
    Ok(pairs.ok_or_else(|| fault(format!("it takes tables, and not a {}", table.kind())))?.collect())
}

fn combine(given: &Arguments) -> Result<Value, Error> {
    fn merged(base: &Value, stronger: &Value, is_recursive: bool) -> Result<Value, Error> {
        let mut table = pairs(base)?;
        for (key, value) in pairs(stronger)? {
            let inner =
                table.get(&key).filter(|_| is_recursive).and_then(|old| merged(old, &value, true).ok());
            table.insert(key, inner.unwrap_or(value));
        }
        Ok(Value::from_pairs(table))
    }
    let (is_recursive, empty) = (given.flag("recursive")?, Value::from_pairs(Vec::<(&str, Value)>::new()));
    flattened(given.values.to_vec().into())
        .iter()
        .try_fold(empty, |all, table| merged(&all, table, is_recursive))
}

fn flattened(value: Value) -> Vec<Value> {
    match value.try_iter() {
        Ok(items) if matches!(value.kind(), ValueKind::Seq | ValueKind::Iterable) => {
            items.take(limits::TEMPLATE_STEPS as usize).flat_map(flattened).collect()
        }
        _ => vec![value],
    }
}

fn set_of(items: Vec<Value>, is_kept: fn(&Value, &[Value]) -> bool, other: &[Value]) -> Result<Value, Error> {
    let mut seen = std::collections::BTreeSet::new();
    Ok(items.into_iter().filter(|item| is_kept(item, other) && seen.insert(item.clone())).collect())
}

fn comment(given: &Arguments) -> Result<Value, Error> {
    let style = given.optional(1, "style")?.map_or("plain".into(), |style| style.to_string());
    let (first, decoration, last) = match style.as_str() {
        "plain" => (None, "# ", None),
        "erlang" => (None, "% ", None),
        "c" => (None, "// ", None),
        "cblock" => (Some("/*"), " * ", Some(" */")),
        "xml" => (Some("<!--"), " - ", Some("-->")),
        _ => return Err(fault("its style is one of plain, erlang, c, cblock and xml")),
    };
    let decoration = given.named("decoration")?.map_or(decoration.into(), |own| own.to_string());
    let edge =
        |name| Ok::<_, Error>(given.named(name)?.map_or(decoration.trim_end().into(), |own| own.to_string()));
    let line = |line: &str| {
        if line.is_empty() { decoration.trim_end().into() } else { format!("{decoration}{line}") }
    };
    let lines =
        first.map(String::from).into_iter().chain(Some(edge("prefix")?).filter(|prefix| !prefix.is_empty()));
    let text = given.text(0, "")?;
    let lines =
        lines.chain(text.split('\n').map(line)).chain([edge("postfix")?]).chain(last.map(String::from));
    Ok(lines.collect::<Vec<_>>().join("\n").into())
}

fn hash(given: &Arguments) -> Result<Value, Error> {
    let algorithm = match given.optional(1, "hashtype")?.as_ref().map_or(Some("sha1"), Value::as_str) {
        Some("sha1") => &digest::SHA1_FOR_LEGACY_USE_ONLY,
        Some("sha256") => &digest::SHA256,
        Some("sha512") => &digest::SHA512,
        _ => return Err(fault("`hash` takes \"sha1\", \"sha256\" or \"sha512\"")),
    };
    Ok(hex::encode(digest::digest(algorithm, given.text(0, "")?.as_bytes())).into())
}

/// A number below the one that goes in, or an item of a list. It depends on nothing but its arguments.
fn random(given: &Arguments) -> Result<Value, Error> {
    let unseeded =
        || fault("`random` would change the file at every pass, so write `random(seed=device.id)`");
    let seed =
        Digest::of(given.optional(3, "seed")?.ok_or_else(unseeded)?.to_string().as_bytes()).to_string();
    let dice = u64::from_str_radix(&seed[..15], 16).unwrap_or_default();
    let pick =
        |count: u64| dice.checked_rem(count).ok_or_else(|| fault("`random` has nothing to choose from"));
    let Ok(end) = u64::try_from(given.value(0, "")?) else {
        let mut items = given.list(0)?;
        return Ok(items.swap_remove(pick(items.len() as u64)? as usize));
    };
    let number = |index, name| given.optional(index, name)?.map(u64::try_from).transpose();
    let (start, step) = (number(1, "start")?.unwrap_or(0), number(2, "step")?.unwrap_or(1).max(1));
    Ok((start + step * pick(end.saturating_sub(start).div_ceil(step))?).into())
}

fn regex_replace(given: &Arguments) -> Result<Value, Error> {
    let replacement = given.optional(2, "replacement")?.map(|text| printed(&text)).unwrap_or_default();
    let count = given.named("count")?.map(usize::try_from).transpose()?.unwrap_or(0);
    let (text, mut size) = (given.text(0, "")?, 0);
    let replaced = given.regex("")?.replacen(&text, count, |found: &regex_lite::Captures| {
        let part = if size > limits::TEMPLATE_BYTES { String::new() } else { expanded(found, &replacement) };
        size += part.len();
        part
    });
    if size > limits::TEMPLATE_BYTES {
        Err(ErrorKind::WriteFailure.into())
    } else {
        Ok(replaced.as_ref().into())
    }
}

/// `replacement` as Python reads it, with `\1` and `\g<name>`. In a Jinja string, a single `\1` is that control character.
fn expanded(found: &regex_lite::Captures, replacement: &str) -> String {
    let group = |name: &str| name.parse().map_or_else(|_| found.name(name), |index| found.get(index));
    let group = |name: &str| group(name).map_or("", |group| group.as_str());
    let (mut text, mut rest) = (String::new(), replacement.chars());
    while let Some(next) = rest.next() {
        let named = rest.as_str().strip_prefix("g<").and_then(|after| after.split_once('>'));
        match (next, named) {
            ('\u{1}'..='\u{7}', _) => text += group(&u32::from(next).to_string()),
            ('\\', Some((name, after))) => {
                text += group(name);
                rest = after.chars();
            }
            ('\\', None) => match rest.next() {
                Some(digit @ '1'..='9') => text += group(&digit.to_string()),
                Some('n') => text.push('\n'),
                Some('t') => text.push('\t'),
                Some('\\') | None => text.push('\\'),
                Some(other) => text.extend(['\\', other]),
            },
            _ => text.push(next),
        }
    }
    text
}

fn version(given: &Arguments) -> Result<Value, Error> {
    use Ordering::{Equal, Greater, Less};
    if given
        .named("strict")
        .and(given.named("version_type"))?
        .is_some_and(|own| own.as_str() != Some("loose"))
    {
        return Err(fault(
            "`version` compares numbers and letters in turn, and knows no pre-releases, so remove `version_type`",
        ));
    }
    let parts = |text: String| {
        let characters: Vec<_> = text.chars().collect();
        let runs =
            characters.chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()).map(String::from_iter);
        runs.filter(|run| run != ".").map(|run| run.parse::<u128>().map_err(|_| run)).collect::<Vec<_>>()
    };
    let wanted: &[Ordering] = match given.optional(2, "operator")?.as_ref().map_or(Some("eq"), Value::as_str)
    {
        Some("==" | "=" | "eq") => &[Equal],
        Some("!=" | "<>" | "ne") => &[Less, Greater],
        Some("<" | "lt") => &[Less],
        Some("<=" | "le") => &[Less, Equal],
        Some(">" | "gt") => &[Greater],
        Some(">=" | "ge") => &[Greater, Equal],
        _ => return Err(fault("`version` compares with one of <, <=, ==, !=, >= and >")),
    };
    Ok(wanted.contains(&parts(given.text(0, "")?).cmp(&parts(given.text(1, "version")?))).into())
}
