//! Taking out what looks like a credential. The agent has removed the fleet's own secrets, and cannot know any others.

const MARK: &str = "[removed]";
/// What follows a name that ends like one of these is its value.
const NAMES: [&str; 12] = [
    "pass",
    "password",
    "passwd",
    "passphrase",
    "pwd",
    "secret",
    "token",
    "key",
    "psk",
    "credential",
    "cookie",
    "authorization",
];
const SCHEMES: [&str; 2] = ["bearer", "basic"];
/// A run of letters and digits that is this long is no word.
const OPAQUE: usize = 20;

pub fn redacted(text: &str) -> String {
    without_opaque_words(&without_named_values(&without_logins(text)))
}

/// As in `https://USER:PASSWORD@HOST`.
fn without_logins(text: &str) -> String {
    let mut parts = text.split("://");
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |done, part| match part.split(' ').next().and_then(|address| address.rfind('@')) {
        Some(at) => format!("{done}://{MARK}{}", &part[at..]),
        None => format!("{done}://{part}"),
    })
}

/// As in `token=VALUE`, `"password": "VALUE"`, `--secret VALUE` and `Bearer VALUE`.
fn without_named_values(text: &str) -> String {
    let is_in_name = |c: char| c.is_ascii_alphanumeric() || "-_".contains(c);
    let (mut clean, mut rest) = (String::new(), text);
    while let Some(start) = rest.find(is_in_name) {
        let (head, tail) =
            rest.split_at(rest[start..].find(|c| !is_in_name(c)).map_or(rest.len(), |length| start + length));
        let name = head[start..].to_ascii_lowercase();
        let (joint, value) =
            tail.split_at(tail.len() - tail.trim_start_matches([' ', '=', ':', '"', '\'', '\\']).len());
        let is_named = NAMES.iter().any(|ending| name.ends_with(ending))
            && (joint.contains(['=', ':']) || name.starts_with("--"));
        let quote = joint.chars().next_back().filter(|last| "\"'".contains(*last));
        let length = value.find(|c: char| quote.map_or(c == ' ', |quote| c == quote)).unwrap_or(value.len());
        let is_scheme = |word: &str| SCHEMES.iter().any(|scheme| word.eq_ignore_ascii_case(scheme));
        clean += head;
        rest = tail;
        if (is_named || is_scheme(&name)) && length > 0 && !joint.is_empty() && !is_scheme(&value[..length]) {
            clean.extend([joint, MARK]);
            rest = &value[length..];
        }
    }
    clean + rest
}

/// Hex, base64 and the like, with whatever is joined to them.
fn without_opaque_words(text: &str) -> String {
    let is_in_word = |c: char| c.is_ascii_alphanumeric() || "+/=-_.".contains(c);
    let is_opaque = |run: &str| run.len() >= OPAQUE && run.contains(|c: char| c.is_ascii_digit());
    let pieces = text.split_inclusive(|c| !is_in_word(c)).flat_map(|piece| {
        let (word, end) = piece.split_at(piece.trim_end_matches(|c| !is_in_word(c)).len());
        [if word.split(|c: char| !c.is_ascii_alphanumeric()).any(is_opaque) { MARK } else { word }, end]
    });
    pieces.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_go_and_the_rest_of_the_line_stays() {
        for (line, clean) in [
            ("dial postgres://app:p@ss/w@db:5432/x failed", "dial postgres://[removed]@db:5432/x failed"),
            ("DB_PASS=hunter2", "DB_PASS=[removed]"),
            ("DB_PASSWORD=hunter2 is wrong", "DB_PASSWORD=[removed] is wrong"),
            (r#"{"apiKey": "two words", "n": 1}"#, r#"{"apiKey": "[removed]", "n": 1}"#),
            ("Authorization: Bearer abc.def → 401", "Authorization: Bearer [removed] → 401"),
            ("tool --token äbc --verbose", "tool --token [removed] --verbose"),
            ("got aHVudGVyMmh1bnRlcjJodW50ZXIy+x== back", "got [removed] back"),
        ] {
            assert_eq!(redacted(line), clean);
        }
        for line in [
            "",
            "token",
            "the token has expired",
            "ENOSPC: /var/cache/kiosk-2026-01-01/index.db, größe",
            "java.lang.IllegalMonitorStateException",
        ] {
            assert_eq!(redacted(line), line);
        }
    }
}
