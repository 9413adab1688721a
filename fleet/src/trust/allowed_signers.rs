//! OpenSSH's allowed signers file (ssh-keygen(1)), applied as `git verify-commit` applies it.

use ssh_key::{certificate::CertType, public::KeyData};

use super::{Key, signature::issuer};
use crate::{Place, Problem};

pub struct AllowedSigners(Vec<Line>);

struct Line {
    principals: String,
    key: Key,
    authority: bool,
    namespaces: Option<String>,
    /// Unix seconds, both inclusive.
    valid: std::ops::RangeInclusive<i64>,
}

impl AllowedSigners {
    /// Also returns the lines that were passed over, as OpenSSH passes over what it cannot read.
    /// `time_of` reads a `valid-after` or `valid-before` value, which may be in the local time zone.
    pub fn parse(file: &str, text: &str, time_of: impl Fn(&str) -> Option<i64>) -> (Self, Vec<Problem>) {
        let (mut lines, mut skipped) = (Vec::new(), Vec::new());
        for (number, text) in (1..)
            .zip(text.lines().map(str::trim))
            .filter(|(_, text)| !text.is_empty() && !text.starts_with('#'))
        {
            match Line::parse(text, &time_of) {
                Some(line) => lines.push(line),
                None => skipped.push(
                    Place::new(file, number)
                        .problem("this line is passed over: write PRINCIPALS [OPTIONS] KEYTYPE KEY"),
                ),
            }
        }
        (Self(lines), skipped)
    }

    /// Git first asks who has this key, and then whether one of those may sign commits with it.
    pub fn allow(&self, key: &Key, time: i64) -> bool {
        let Some(principals) = self.0.iter().find_map(|line| line.principals_of(key, time)) else {
            return false;
        };
        principals.iter().any(|principal| {
            self.0.iter().any(|line| {
                matches_list(&line.principals, principal)
                    && line.namespaces.as_ref().is_none_or(|namespaces| matches_list(namespaces, "git"))
                    && line
                        .principals_of(key, time)
                        .is_some_and(|named| !line.authority || named.contains(principal))
            })
        })
    }
}

impl Line {
    fn parse(text: &str, time_of: impl Fn(&str) -> Option<i64>) -> Option<Self> {
        let (principals, rest) = split_unquoted(text, &[' ', '\t']);
        let principals =
            principals.strip_prefix('"').and_then(|inner| inner.strip_suffix('"')).unwrap_or(principals);
        if principals.is_empty() || principals.starts_with(',') || principals.contains('"') {
            return None;
        }
        let key_in =
            |text: &str| text.split_whitespace().take(2).collect::<Vec<_>>().join(" ").parse::<Key>().ok();
        let (mut options, key) = match key_in(rest) {
            Some(key) => ("", key),
            None => {
                let (options, rest) = split_unquoted(rest.trim_start(), &[' ', '\t']);
                (options, key_in(rest)?)
            }
        };
        let mut line = Self {
            principals: principals.into(),
            key,
            authority: false,
            namespaces: None,
            valid: i64::MIN..=i64::MAX,
        };
        let mut seen = Vec::new();
        if options.ends_with(',') {
            return None;
        }
        while !options.is_empty() {
            let (option, rest) = split_unquoted(options, &[',']);
            let (name, value) = option.split_once('=').unwrap_or((option, ""));
            let value = || value.strip_prefix('"')?.strip_suffix('"');
            let (name, time) = (name.to_ascii_lowercase(), || time_of(value()?).filter(|time| *time > 0));
            match name.as_str() {
                "namespaces" | "valid-after" | "valid-before" if seen.contains(&name) => return None,
                "cert-authority" => line.authority = true,
                "namespaces" => line.namespaces = Some(value()?.into()),
                "valid-after" => line.valid = time()?..=*line.valid.end(),
                "valid-before" => line.valid = *line.valid.start()..=time()?,
                _ => return None,
            }
            seen.push(name);
            options = rest;
        }
        Some(line)
    }

    /// Whom this line takes `key` for at `time`.
    fn principals_of(&self, key: &Key, time: i64) -> Option<Vec<String>> {
        let named: Vec<String> = match key.data() {
            KeyData::Certificate(certificate) if self.authority => {
                let current = u64::try_from(time).is_ok_and(|time| {
                    (certificate.valid_after()..certificate.valid_before()).contains(&time)
                });
                let sound = current
                    && certificate.cert_type() == CertType::User
                    && issuer(certificate).as_ref() == Some(&self.key);
                certificate
                    .valid_principals()
                    .iter()
                    .filter(|name| sound && matches_list(&self.principals, name))
                    .cloned()
                    .collect()
            }
            _ if !self.authority && *key == self.key => {
                self.principals.split(',').map(String::from).collect()
            }
            _ => return None,
        };
        (self.valid.contains(&time) && !named.is_empty()).then_some(named)
    }
}

/// Splits at the first separator that is not between double quotes.
fn split_unquoted<'a>(text: &'a str, separators: &[char]) -> (&'a str, &'a str) {
    let mut quoted = false;
    let separator = text.char_indices().find(|(_, c)| {
        quoted ^= *c == '"';
        !quoted && separators.contains(c)
    });
    separator.map_or((text, ""), |(index, _)| (&text[..index], &text[index + 1..]))
}

/// ssh_config(5)'s pattern lists: `*` and `?`, and a `!` that overrules any match.
fn matches_list(patterns: &str, name: &str) -> bool {
    let hits = |pattern: &str| matches(pattern.as_bytes(), name.as_bytes());
    patterns.split(',').any(|pattern| !pattern.starts_with('!') && hits(pattern))
        && !patterns.split(',').filter_map(|pattern| pattern.strip_prefix('!')).any(hits)
}

fn matches(pattern: &[u8], name: &[u8]) -> bool {
    // For each length, whether the pattern so far can match that much of the name.
    let mut reach: Vec<_> = (0..=name.len()).map(|length| length == 0).collect();
    for &wanted in pattern {
        let before = reach.clone();
        for length in 0..=name.len() {
            reach[length] = match wanted {
                b'*' => before[length] || (length > 0 && reach[length - 1]),
                _ => length > 0 && before[length - 1] && (wanted == b'?' || wanted == name[length - 1]),
            };
        }
    }
    reach[name.len()]
}
