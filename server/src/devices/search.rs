//! Finding a device by any word that the list of devices shows of it.

use std::borrow::Cow;

use roaring::{MultiOps, RoaringBitmap};
use trimtab_protocol::{api::Pending, status::Link};
use unicode_normalization::{UnicodeNormalization, char::is_combining_mark};

use super::{cause, cohorts::Cohorts, comparison::Comparison, view::DeviceView};
use crate::state::FleetSnapshot;

/// Without letter case and accents.
fn plain(text: &str) -> String {
    text.nfd().filter(|c| !is_combining_mark(*c)).flat_map(char::to_lowercase).collect()
}

/// Whether `word` is somewhere in `text`.
pub fn has(text: &str, word: &str) -> bool {
    if !text.is_ascii() || !word.is_ascii() {
        return plain(text).contains(&plain(word));
    }
    let Some(first) = word.bytes().next() else { return true };
    let mut parts = text.as_bytes().windows(word.len());
    parts.any(|part| part[0].eq_ignore_ascii_case(&first) && part.eq_ignore_ascii_case(word.as_bytes()))
}

fn is_same(one: &str, other: &str) -> bool {
    if one.is_ascii() && other.is_ascii() {
        one.eq_ignore_ascii_case(other)
    } else {
        plain(one) == plain(other)
    }
}

/// The words of a search. Quotes, and the backticks of a pasted reason, mean nothing.
pub fn words(text: &str) -> impl Iterator<Item = Cow<'_, str>> {
    const QUOTES: [char; 2] = ['"', '`'];
    let words = text.split_whitespace();
    words
        .map(|word| if word.contains(QUOTES) { word.replace(QUOTES, "").into() } else { Cow::from(word) })
        .filter(|word| !word.is_empty())
}

/// Whether `word` is `NAME=VALUE` for this pair. Of `site=New York`, the word has only `New`, and the next finds `York`.
fn names(word: &str, (name, value): (&str, &str)) -> bool {
    word.split_once('=').is_some_and(|(sought, start)| {
        (is_same(name, sought) || name.split_once(':').is_some_and(|(_, own)| is_same(own, sought)))
            && value.split(' ').next().is_some_and(|first| is_same(first, start))
    })
}

fn is_in_label(word: &str, name: &str, value: &str) -> bool {
    has(value, word) || names(word, (name, value))
}

pub fn finds(word: &str, view: &DeviceView, snapshot: &FleetSnapshot) -> bool {
    has(view.id, word)
        || view.entry.labels.iter().any(|(name, value)| is_in_label(word, name, value))
        || is_in_condition(word, view, snapshot)
        || Comparison::parse(word)
            .is_some_and(|own| view.liveness.last.iter().any(|last| own.is_met_by(last)))
}

/// The devices of `all` for which [`finds`] holds. It reads the id of each that no cohort and no label has matched.
pub fn found<'a>(word: &str, all: &Cohorts<'a>) -> Cohorts<'a> {
    let (list, comparison) = (all.inventory(), Comparison::parse(word));
    let labels = list.by_label().iter().flat_map(|(name, values)| {
        values.iter().filter(|(value, _)| is_in_label(word, name, value)).map(|(_, members)| members)
    });
    let alike = all.iter().filter(|cohort| is_in_condition(word, cohort, all.snapshot));
    let sets: Vec<&RoaringBitmap> = labels.chain(alike.map(|cohort| cohort.members())).collect();
    let matched = sets.union();
    let has_it = |position: &u32| {
        has(list.at(*position).0, word)
            || comparison
                .as_ref()
                .is_some_and(|own| all.read(*position, |last| Some(own.is_met_by(last))) == Some(true))
    };
    let others: RoaringBitmap = (all.members() - &matched).into_iter().filter(has_it).collect();
    all.within(&(matched | others))
}

/// It looks only at what the devices of a cohort have in common.
fn is_in_condition(word: &str, view: &DeviceView, snapshot: &FleetSnapshot) -> bool {
    let report = view.report();
    let is_named = || {
        let rollout = snapshot.rollout.as_ref().filter(|rollout| rollout.has_waves());
        let wave = rollout.map(|rollout| ("wave", rollout.name_of(view.wave)));
        view.versions().chain(wave).any(|pair| names(word, pair))
    };
    let marks = [view.entry.pin.as_ref().map(|_| "pinned"), view.entry.retired.then_some("retired")];
    let mut states =
        view.axes().into_iter().map(|(_, value)| value).chain(marks).chain([Some(view.standing.as_str())]);
    let is_said = || {
        let said = report
            .iter()
            .filter(|_| view.summary().is_some_and(|summary| summary.has_reasons || summary.has_warnings))
            .flat_map(|report| report.status.reasons.values().chain(&report.status.warnings));
        let silence = (view.link != Link::Online && !view.is_excused && report.is_some())
            .then_some("it has not reported for");
        let diagnosis = cause::diagnose(view).map(|(_, sentence)| sentence);
        said.map(String::as_str).chain(silence).chain(diagnosis).any(|text| has(text, word))
    };
    let is_version = || {
        let may_be_commit = word.len() >= 5 && word.bytes().all(|byte| byte.is_ascii_hexdigit());
        let commit = report.filter(|_| may_be_commit).and_then(|report| report.status.commit.as_ref());
        let may_be_version =
            word.contains('.') || word.trim_start_matches('v').starts_with(|c: char| c.is_ascii_digit());
        commit.is_some_and(|commit| commit.starts_with(word))
            || (may_be_version
                && view.versions().any(|(name, version)| name != "commit" && is_version_in(version, word)))
    };
    states.any(|state| state.is_some_and(|state| state.eq_ignore_ascii_case(word)))
        || (word.contains('=') && is_named())
        || is_said()
        || is_version()
}

/// `1.2` finds `1.2.0` and `v1.2-3`, and neither `11.2` nor `1.20`. A lone number is more likely part of an id.
fn is_version_in(version: &str, word: &str) -> bool {
    let stands_alone = |(start, _): (usize, &str)| {
        !version[..start].ends_with(|c: char| c.is_ascii_digit() || c == '.')
            && !version[start + word.len()..].starts_with(|c: char| c.is_ascii_digit())
    };
    version == word || (word.contains('.') && version.match_indices(word).any(stands_alone))
}

/// Whether a request to join has every word of `text`.
pub fn finds_request(text: &str, Pending { enrolment, fingerprint, .. }: &Pending) -> bool {
    let texts =
        || enrolment.facts.known().map(|(_, fact)| fact).chain([enrolment.device.as_str(), "pending"]);
    words(text)
        .all(|word| texts().any(|text| has(text, &word)) || (word.len() >= 6 && fingerprint.contains(&*word)))
}
