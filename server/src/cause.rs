//! Why a device needs a person, in a form that devices with the same trouble share.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use trimtab_fleet::{
    Digest,
    gap::{Score, Severity},
    resource::ResourceId,
    status::{Health, Link, Source, Sync},
    text::clipped,
};

use crate::{device::Standing, glance::Glance};

pub const DUPLICATE: &str = "two machines report under this identity, so a card was cloned after its first boot: give one an id of its own, and run `trimtab-agent identity --reset` on it";
pub const UNHEARD: &str = "it has never reported: check that its agent runs and has `server` set";
pub const KEYLESS: &str = "the inventory has no `key` for it: run `trimtab device accept`, or add the lines from `trimtab-agent identity`";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cause {
    /// The same for every device with this trouble.
    pub id: String,
    /// A value of an axis, `duplicate` or `warning`.
    pub kind: String,
    pub sentence: String,
}

impl Cause {
    pub fn of(glance: &Glance) -> Option<Self> {
        Self::words(glance).map(|(kind, sentence)| Self::new(kind, sentence, glance.id))
    }

    /// For a trouble that is no gap, and so has no age or repairs, on the scale of those that are. Silence has none.
    pub fn score(&self, devices: usize) -> Option<Score> {
        let severity = match self.kind.as_str() {
            "late" | "offline" | "never-seen" => return None,
            "rolled-back" | "escalated" => Severity::High,
            "warning" => Severity::Low,
            _ => Severity::Normal,
        };
        Some(Score::new(severity, 0, 0, devices))
    }

    /// Whether that gap says the same, and more.
    pub fn is_about(sentence: &str, resource: &str) -> bool {
        sentence.strip_prefix(resource).is_some_and(|rest| rest.starts_with([' ', ':']))
    }

    fn new(kind: &str, sentence: &str, device: &str) -> Self {
        let sentence = clipped(sentence, 600);
        let id = Digest::of(format!("{kind} {}", pattern(&sentence, device)).as_bytes()).short();
        Self { id, kind: kind.into(), sentence }
    }

    /// Its kind and its sentence.
    fn words<'g>(glance: &'g Glance) -> Option<(&'static str, &'g str)> {
        if !matches!(glance.standing, Standing::Failing | Standing::Silent) {
            return None;
        }
        Some(match glance.report().map(|report| &report.status) {
            None => (Link::NeverSeen.as_str(), if glance.listed.key.is_some() { UNHEARD } else { KEYLESS }),
            Some(_) if glance.link != Link::Online => {
                (glance.link.as_str(), "it has stopped reporting: check its power and network")
            }
            Some(_) if glance.seen.twin.is_some() => ("duplicate", DUPLICATE),
            Some(status) => {
                let reason =
                    |axis: &str| status.reasons.get(axis).map_or("it gives no reason", String::as_str);
                match (status.source, status.sync, status.health) {
                    (_, sync @ (Sync::Escalated | Sync::RolledBack), _) => (sync.as_str(), reason("sync")),
                    (source, ..) if source != Source::Current => (source.as_str(), reason("source")),
                    (_, Sync::Drifted, _) => (status.sync.as_str(), reason("sync")),
                    (_, _, Health::Degraded) => (status.health.as_str(), reason("health")),
                    _ => ("warning", status.warnings.first().map_or("", String::as_str)),
                }
            }
        })
    }
}

/// Without what differs from one device or reading to the next: its id, and the counts, times and ports among the words.
pub(crate) fn pattern(sentence: &str, device: &str) -> String {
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

/// Whether its cause is among its gaps.
pub(crate) fn is_gap(glance: &Glance) -> bool {
    let mut gaps = crate::gap::open(glance).peekable();
    gaps.peek().is_some()
        && Cause::words(glance)
            .is_some_and(|(_, sentence)| gaps.any(|(_, gap)| Cause::is_about(sentence, &gap.resource)))
}

/// The causes with their devices: those that fail before the silent, and then the most widespread first.
pub fn grouped<'g, 'a>(
    glances: impl IntoIterator<Item = &'g Glance<'a>>,
) -> Vec<(Cause, Vec<&'g Glance<'a>>)> {
    let (mut groups, mut by_id, mut by_words) =
        (Vec::<(Cause, Vec<_>)>::new(), HashMap::new(), HashMap::new());
    for ((kind, sentence), glance) in
        glances.into_iter().filter_map(|glance| Some((Cause::words(glance)?, glance)))
    {
        // Most devices share their very words with others, and those need to be boiled down only once.
        let device = if sentence.contains(glance.id) { glance.id } else { "" };
        let index = *by_words.entry((kind, sentence, device)).or_insert_with(|| {
            let cause = Cause::new(kind, sentence, glance.id);
            *by_id.entry(cause.id.clone()).or_insert_with(|| {
                groups.push((cause, Vec::new()));
                groups.len() - 1
            })
        });
        groups[index].1.push(glance);
    }
    groups.sort_by_key(|(_, devices)| (devices[0].standing, std::cmp::Reverse(devices.len()), devices[0].id));
    groups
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
