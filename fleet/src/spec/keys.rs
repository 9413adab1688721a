//! Files that hold values by key: INI, `KEY=value` and JSON. This finds where each value stands, and changes nothing.

use std::{fmt, ops::Range};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de};
use serde_json::value::RawValue;

use crate::text::clipped;

const DEPTH: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Syntax {
    Ini,
    Env,
    Json,
}

/// One value that an edit asks for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Setting {
    /// The section or the objects that it is in, and then its key.
    pub path: Vec<String>,
    pub value: String,
    /// For a line: what stands before the value, as in `export LANG=`.
    pub lead: String,
}

/// A line that says something. An entry may go on over several lines.
pub struct Line {
    /// Without its last line end.
    pub span: Range<usize>,
    pub section: Option<String>,
    pub meaning: Meaning,
}

#[derive(PartialEq)]
pub enum Meaning {
    Header,
    /// `value` is where that starts. `is_open` if the text ends in the middle of it.
    Entry {
        key: String,
        value: usize,
        is_open: bool,
    },
    Other,
}

impl Line {
    pub fn path(&self) -> Option<Vec<String>> {
        let Meaning::Entry { key, .. } = &self.meaning else { return None };
        Some(self.section.iter().chain([key]).cloned().collect())
    }
}

/// Of an INI or a `KEY=value` text, all but its comments and empty lines.
pub fn lines(text: &[u8], syntax: Syntax) -> Vec<Line> {
    let (mut found, mut section, mut start) = (Vec::new(), None, 0);
    let end_of =
        |from: usize| text[from..].iter().position(|&byte| byte == b'\n').map_or(text.len(), |at| from + at);
    let bare = |end: usize| end - usize::from(text[..end].ends_with(b"\r"));
    while start < text.len() {
        let mut end = end_of(start);
        let line = String::from_utf8_lossy(text[start..end].trim_ascii());
        let header =
            line.strip_prefix('[').and_then(|rest| rest.split_once(']')).filter(|_| syntax == Syntax::Ini);
        // Python's and Klipper's files may have a colon in the place of `=`.
        let is_colon = |at: usize| {
            syntax == Syntax::Ini && text[at] == b':' && text.get(at + 1).is_none_or(u8::is_ascii_whitespace)
        };
        let meaning = match (header, (start..end).find(|&at| text[at] == b'=' || is_colon(at))) {
            _ if line.is_empty() || line.starts_with(['#', ';']) => None,
            (Some((name, _)), _) => {
                section = Some(name.trim().to_owned());
                Some(Meaning::Header)
            }
            (None, Some(sign)) => {
                let (key, after) = (String::from_utf8_lossy(text[start..sign].trim_ascii()), sign + 1);
                let value = after + text[after..].iter().take_while(|byte| b" \t".contains(byte)).count();
                let mut is_open = goes_on(&text[value..bare(end).max(value)], syntax);
                while is_open && end + 1 < text.len() {
                    end = end_of(end + 1);
                    is_open = goes_on(&text[value..bare(end)], syntax);
                }
                let indent =
                    |from: usize| text[from..].iter().take_while(|byte| b" \t".contains(byte)).count();
                while syntax == Syntax::Ini && end + 1 < text.len() && indent(end + 1) > indent(start) {
                    let next = text[end + 1..end_of(end + 1)].trim_ascii();
                    if next.first().is_none_or(|first| b"#;[".contains(first))
                        || (next.contains(&b'=') && !is_colon(sign))
                    {
                        break;
                    }
                    end = end_of(end + 1);
                }
                let key = key.strip_prefix("export ").filter(|_| syntax == Syntax::Env).unwrap_or(&key);
                Some(Meaning::Entry { key: key.trim().into(), value, is_open })
            }
            (None, None) => Some(Meaning::Other),
        };
        found.extend(meaning.map(|meaning| Line {
            span: start..bare(end),
            section: section.clone(),
            meaning,
        }));
        start = end + 1;
    }
    found
}

/// Whether a value ends in a backslash or, as a shell reads it, inside the quote or bracket that it starts with.
fn goes_on(value: &[u8], syntax: Syntax) -> bool {
    let is_quote_open = match value {
        [b'\'', rest @ ..] => !rest.contains(&b'\''),
        [b'"', rest @ ..] => {
            let mut is_escaped = false;
            !rest.iter().any(|&byte| {
                !std::mem::replace(&mut is_escaped, false) && {
                    is_escaped = byte == b'\\';
                    byte == b'"'
                }
            })
        }
        [b'(', ..] | [b'$', b'(', ..] => {
            let count = |bracket: u8| value.iter().filter(|&&byte| byte == bracket).count();
            count(b'(') > count(b')')
        }
        [b'`', rest @ ..] => !rest.contains(&b'`'),
        _ => false,
    };
    value.ends_with(b"\\") || (is_quote_open && syntax == Syntax::Env)
}

/// The members of the JSON object that `object` is, in their order, each with where its value stands in `object`.
pub fn members(object: &str) -> Result<Vec<(String, Range<usize>)>, serde_json::Error> {
    struct Members(usize);

    impl<'a> de::Visitor<'a> for Members {
        type Value = Vec<(String, Range<usize>)>;

        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: de::MapAccess<'a>>(self, mut map: A) -> Result<Self::Value, A::Error> {
            let mut members = Vec::new();
            while let Some((key, value)) = map.next_entry::<String, &RawValue>()? {
                let start = value.get().as_ptr().addr() - self.0;
                members.push((key, start..start + value.get().len()));
            }
            Ok(members)
        }
    }

    let mut reader = serde_json::Deserializer::from_str(object);
    let members = de::Deserializer::deserialize_map(&mut reader, Members(object.as_ptr().addr()))?;
    reader.end().map(|()| members)
}

/// What the `content` of an edit asks for. The error is the rest of a sentence about that content.
pub fn settings(content: &[u8], syntax: Syntax) -> Result<Vec<Setting>, String> {
    let text =
        str::from_utf8(content).map_err(|_| "is not in UTF-8: save it so")?.trim_start_matches('\u{feff}');
    let mut all = Vec::new();
    if syntax == Syntax::Json {
        leaves(text, &[], &mut all)?;
    }
    for line in if syntax == Syntax::Json { Vec::new() } else { lines(text.as_bytes(), syntax) } {
        let shown = || clipped(text[line.span.clone()].trim(), 60);
        match (&line.meaning, line.path()) {
            (Meaning::Header, _) => {}
            (Meaning::Entry { is_open: true, .. }, _) => {
                return Err(format!("ends in the middle of `{}`: close its quote", shown()));
            }
            (Meaning::Entry { key, value, .. }, Some(path)) if !key.is_empty() => {
                let (lead, value) = (&text[line.span.start..*value], &text[*value..line.span.end]);
                all.push(Setting {
                    path,
                    value: value.trim_end().replace("\r\n", "\n"),
                    lead: lead.trim_start().into(),
                });
            }
            _ if shown().starts_with('[') => {
                return Err(format!("has the section `{}`: write edit = \"ini\"", shown()));
            }
            _ => {
                return Err(format!(
                    "has `{}`, which is no KEY=value: mend it, or write edit = \"line\"",
                    shown()
                ));
            }
        }
    }
    let mut seen = std::collections::BTreeSet::new();
    match all.iter().find(|setting| !seen.insert(&setting.path)) {
        Some(again) => Err(format!(
            "sets `{}` twice: for a key that repeats, write edit = \"line\" or \"block\"",
            again.path.join(".")
        )),
        None => Ok(all),
    }
}

fn leaves(object: &str, above: &[String], all: &mut Vec<Setting>) -> Result<(), String> {
    if above.len() > DEPTH {
        return Err(format!("is more than {DEPTH} objects deep: flatten it"));
    }
    for (key, span) in members(object)
        .map_err(|error| format!("is no JSON object ({error}): write it as in {{\"key\": 1}}"))?
    {
        let (path, value) = ([above, &[key]].concat(), &object[span]);
        match value.starts_with('{') {
            true => leaves(value, &path, all)?,
            false => all.push(Setting { path, value: value.into(), lead: String::new() }),
        }
    }
    Ok(())
}

/// A text from which [`settings`] reads just these.
pub fn write(all: &[&Setting], syntax: Syntax) -> String {
    if syntax == Syntax::Json {
        return object(all, 0) + "\n";
    }
    let section = |own: &[&Setting]| {
        let header =
            own[0].path.split_last().and_then(|(_, above)| above.first()).map(|name| format!("[{name}]\n"));
        header
            .into_iter()
            .chain(own.iter().map(|own| format!("{}{}\n", own.lead, own.value)))
            .collect::<String>()
    };
    let mut sorted = all.to_vec();
    sorted.sort_by_key(|setting| &setting.path[..setting.path.len() - 1]);
    sorted.chunk_by(|a, b| a.path[..a.path.len() - 1] == b.path[..b.path.len() - 1]).map(section).collect()
}

fn object(all: &[&Setting], depth: usize) -> String {
    let (mut sorted, indent) = (all.to_vec(), "  ".repeat(depth));
    sorted.sort_by_key(|setting| &setting.path[depth]);
    let member = |own: &[&Setting]| {
        let is_leaf = own.iter().any(|setting| setting.path.len() == depth + 1);
        let value = if is_leaf { own[0].value.clone() } else { object(own, depth + 1) };
        format!("\n{indent}  {}: {value}", serde_json::Value::from(own[0].path[depth].as_str()))
    };
    let members: Vec<_> = sorted.chunk_by(|a, b| a.path[depth] == b.path[depth]).map(member).collect();
    format!("{{{}\n{indent}}}", members.join(","))
}

impl Syntax {
    /// Whether a shell would find another assignment or command after this value, as in `1 B=2` or `1; B=2`.
    pub fn has_more_than(self, value: &[u8]) -> bool {
        let value = String::from_utf8_lossy(value);
        let rest = match value.chars().next() {
            Some(quote @ ('"' | '\'')) => value[1..]
                .replace("\\\"", "")
                .split_once(quote)
                .map(|(_, rest)| rest.into())
                .unwrap_or_default(),
            Some('(' | '$' | '`') if value.ends_with([')', '`']) => String::new(),
            _ => value.into_owned(),
        };
        let rest = rest.split(" #").next().unwrap_or_default();
        let assigns =
            |word: &str| word.split_once('=').is_some_and(|(name, _)| crate::keyring::is_name(name));
        self == Self::Env && (rest.contains("; ") || rest.split([' ', '\t', ';']).skip(1).any(assigns))
    }

    /// Whether two values say the same.
    pub fn is_same(self, a: &[u8], b: &[u8]) -> bool {
        let json = |text| serde_json::from_slice::<serde_json::Value>(text).ok();
        let lines = |text| <[u8]>::trim_ascii(text).iter().filter(|&&byte| byte != b'\r');
        lines(a).eq(lines(b)) || (self == Self::Json && json(a).is_some_and(|a| Some(a) == json(b)))
    }
}
