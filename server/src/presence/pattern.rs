//! Telling which devices have the same trouble.
//!
//! A reason is free text from an agent of any release, so this is a guess. It only groups, and decides nothing else.

use trimtab_fleet::resource::ResourceId;

/// Without what differs from one device or reading to the next: its id, and the counts, times and ports among the words.
pub fn pattern(sentence: &str, device: &str) -> String {
    let sentence = sentence
        .rsplit_once(" (and ")
        .filter(|(_, rest)| rest.ends_with(" more)"))
        .map_or(sentence, |(start, _)| start);
    // What follows a resource may be a program's output, in which any word with a digit may be a time or a request's id.
    let names_resource = |(first, _): &(&str, _)| first.parse::<ResourceId>().is_ok();
    let (own, output) = sentence.split_once(' ').filter(names_resource).unwrap_or((sentence, ""));
    let is_gap = |c: char| !c.is_alphanumeric() && !"-_.".contains(c);
    let own = own.split(is_gap).filter(|word| !word.chars().all(|c| c.is_ascii_digit() || c == '.'));
    let output = output.split(is_gap).filter(|word| !word.contains(|c: char| c.is_ascii_digit()));
    let words = own.chain(output.filter(|word| !word.trim_matches('.').is_empty()));
    words.filter(|word| *word != device).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_and_ids_in_a_programs_output_make_no_new_cause_but_another_resource_or_word_does() {
        let of = |sentence| pattern(sentence, "d");
        assert_eq!(
            of("probe:app1 ends with 1, saying \"2026-01-01T10:00:07Z req=ab12 timed out after 852ms\""),
            of("probe:app1 ends with 2, saying \"2026-01-02T11:30:00Z req=f00d timed out after 1.2s\"")
        );
        assert_ne!(of("probe:app1 timed out"), of("probe:app2 timed out"));
        assert_ne!(of("probe:app timed out"), of("probe:app was refused"));
        assert_ne!(of("cannot reach git1.example"), of("cannot reach git2.example"));
    }
}
