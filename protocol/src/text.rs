//! Text for people: safe on a terminal, short enough, and helpful after a typo.

/// Replaces what could move a terminal's cursor, start a new log line or reverse the text.
pub fn one_line(text: &str) -> String {
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        return text.into();
    }
    let steers = |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.chars()
        .map(|c| {
            if c.is_whitespace() {
                ' '
            } else if steers(c) {
                '\u{fffd}'
            } else {
                c
            }
        })
        .collect()
}

/// As [`one_line`] for each line of `text`, where tabs stay.
pub fn printable(text: &str) -> String {
    let line = |line: &str| line.split('\t').map(one_line).collect::<Vec<_>>().join("\t");
    text.lines().map(line).collect::<Vec<_>>().join("\n")
}

/// "40 s", "12 min", "5 h", "3 days"
pub fn span(seconds: i64) -> String {
    match seconds.max(0) {
        seconds @ ..120 => format!("{seconds} s"),
        seconds @ ..7200 => format!("{} min", seconds / 60),
        seconds @ ..172_800 => format!("{} h", seconds / 3600),
        seconds => format!("{} days", seconds / 86_400),
    }
}

/// "812 B", "3.4 MB"
pub fn size(bytes: u64) -> String {
    match bytes {
        ..1000 => format!("{bytes} B"),
        1000..1_000_000 => format!("{:.1} kB", bytes as f64 / 1e3),
        1_000_000..1_000_000_000 => format!("{:.1} MB", bytes as f64 / 1e6),
        _ => format!("{:.1} GB", bytes as f64 / 1e9),
    }
}

/// [`one_line`], cut to at most `limit` characters.
pub fn clipped(text: &str, limit: usize) -> String {
    let text = text.trim();
    if text.chars().nth(limit).is_none() {
        return one_line(text);
    }
    one_line(&text.chars().take(limit.saturating_sub(1)).collect::<String>()) + "…"
}

/// The candidate that `word` is most likely a slip for.
pub fn closest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    if word.len() > 256 {
        return None;
    }
    let word = word.to_lowercase();
    let tolerance = (word.chars().count() / 3).clamp(1, 3);
    let distances = candidates.into_iter().map(|c| (strsim::osa_distance(&word, &c.to_lowercase()), c));
    distances.filter(|(distance, _)| *distance <= tolerance).min().map(|(_, candidate)| candidate)
}

/// "did you mean …?", or else the choices.
pub fn suggestion(word: &str, choices: &[&str]) -> String {
    match closest(word, choices.iter().copied()) {
        Some(choice) => format!("did you mean `{choice}`?"),
        None => format!("use one of {}", choices.join(", ")),
    }
}

/// "1 device", "2 devices".
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The first characters of a commit hash.
pub fn short_commit(commit: &str) -> &str {
    commit.get(..10).unwrap_or(commit)
}

/// Whether `name` can stand in a file name, a URL and a shell command as it is.
pub fn is_plain_name(name: &str) -> bool {
    name.len() <= 64
        && name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.'))
}

pub const PLAIN_NAME: &str =
    "use up to 64 letters, digits, `-`, `_` and `.`, starting with a letter or digit";

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escape_sequences_and_line_breaks_do_not_survive() {
        assert_eq!(one_line("a\x1b[2J\nb\u{202e}c\u{9b}"), "a\u{fffd}[2J b\u{fffd}c\u{fffd}");
    }

    #[test]
    fn clipping_counts_characters_and_not_bytes() {
        assert_eq!(clipped("ääää", 4), "ääää");
        assert_eq!(clipped("äääää", 4), "äää…");
    }
}
