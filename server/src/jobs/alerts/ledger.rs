//! When a cause is raised and when it has ended, and what each target is still owed. It reads no clock.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::{
    causes::{Alert, Fate},
    key::AlertKey,
    notice::Notice,
    shape::Shape,
    target::Target,
};
use crate::{
    clock::DAY,
    store::{AlertCourse, AlertDelivery, SentAlert},
};

/// A cause that reaches more devices is told again, but not within this many seconds.
const QUIET: i64 = 900;
/// Devices write their own reasons, so one of them could make up any number of causes. This many are raised in [`QUIET`].
const ESCALATIONS: usize = 20;
/// For the same reason, only this many causes are remembered that the fleet no longer shows.
const MOST_UNSHOWN: usize = 1000;
/// For how long a target that is down is still owed an ending.
const ENDING_KEPT: i64 = DAY;

struct Entry {
    /// Of its last alert.
    at: i64,
    subjects: BTreeSet<String>,
    course: AlertCourse,
    /// Since when every subject has been over it.
    clear_since: Option<i64>,
}

#[derive(Default)]
pub struct Ledger {
    entries: BTreeMap<AlertKey, Entry>,
    /// As of the last review.
    shown: BTreeMap<AlertKey, Alert>,
    /// Since when each cause has had something new to tell.
    gathering: HashMap<AlertKey, i64>,
}

impl Ledger {
    pub fn restore(rows: BTreeMap<AlertKey, SentAlert>, targets: &[&Target]) -> Self {
        let entry = |SentAlert { at, subjects, course }| {
            // An old row does not say who has had the alert, and none must get it twice.
            let course = course.unwrap_or_else(|| {
                let ended = subjects.is_empty().then_some(at);
                let delivery = |target: &&Target| {
                    let is_ending = ended.is_some() && target.shape != Shape::Json;
                    (target.id.clone(), AlertDelivery { round: 0, at, is_ending })
                };
                let delivered = targets.iter().map(delivery).collect();
                AlertCourse { began: at, ended, delivered, ..AlertCourse::default() }
            });
            Entry { at, subjects, course, clear_since: None }
        };
        Self { entries: rows.into_iter().map(|(key, row)| (key, entry(row))).collect(), ..Self::default() }
    }

    /// What nobody has been told needs no record.
    pub fn rows(&self) -> BTreeMap<AlertKey, SentAlert> {
        let told = self.entries.iter().filter(|(_, entry)| !entry.course.delivered.is_empty());
        told.map(|(key, Entry { at, subjects, course, .. })| {
            (key.clone(), SentAlert { at: *at, subjects: subjects.clone(), course: Some(course.clone()) })
        })
        .collect()
    }

    /// `fate` gets a cause, its reason, and a subject that no longer shows it.
    pub fn review(
        &mut self,
        shown: BTreeMap<AlertKey, Alert>,
        fate: impl Fn(&AlertKey, &str, &str) -> Fate,
        now: i64,
    ) {
        self.shown = shown;
        for (key, entry) in self.entries.iter_mut().filter(|(_, entry)| entry.course.ended.is_none()) {
            entry.follow(self.shown.get(key), |reason, id| fate(key, reason, id), now);
        }
        self.forget(now);
        self.raise(now);
    }

    fn forget(&mut self, now: i64) {
        self.entries.retain(|_, entry| entry.course.ended.is_none_or(|ended| now < ended + ENDING_KEPT));
        let unshown = self.entries.iter().filter(|(key, _)| !self.shown.contains_key(key));
        let mut unshown: Vec<_> =
            unshown.map(|(key, entry)| (entry.course.ended.is_none(), entry.at, key.clone())).collect();
        unshown.sort_unstable();
        for (.., key) in unshown.iter().rev().skip(MOST_UNSHOWN) {
            self.entries.remove(key);
        }
    }

    fn raise(&mut self, now: i64) {
        let is_recent = |entry: &Entry| now < entry.at + QUIET;
        let recent = self.entries.iter().filter(|(key, entry)| key.event.is_unbounded() && is_recent(entry));
        let mut room = ESCALATIONS.saturating_sub(recent.count());
        let mut gathering = HashMap::new();
        for (key, alert) in &self.shown {
            let entry = self.entries.get(key);
            // Whoever has been told that it has ended must not go on believing that.
            let is_news = entry.is_none_or(|entry| {
                entry.course.ended.is_some()
                    || !(is_recent(entry) || alert.subjects.is_subset(&entry.subjects))
            });
            let needs_room = key.event.is_unbounded() && !entry.is_some_and(is_recent);
            if !is_news || (needs_room && room == 0) {
                continue;
            }
            room -= usize::from(needs_room);
            let since = self.gathering.get(key).map_or(now, |since| now.min(*since));
            if now < since + alert.gathering {
                gathering.insert(key.clone(), since);
            } else {
                let entry = Entry::raised(self.entries.remove(key), alert, now);
                self.entries.insert(key.clone(), entry);
            }
        }
        self.gathering = gathering;
    }

    /// With `renews`, also every cause that has not ended, whether or not the target has had it.
    pub fn owed(&self, target: &Target, renews: bool, fleet: &str, now: i64) -> Vec<Notice> {
        let notice = |(key, entry): (&AlertKey, &Entry)| {
            let (course, last) = (&entry.course, entry.course.delivered.get(&target.id));
            if course.ended.is_some() {
                // A cause that is back has its new alert on the way.
                let is_owed = target.shape != Shape::Json
                    && last.is_some_and(|last| !last.is_ending)
                    && !self.shown.contains_key(key);
                return is_owed.then(|| Notice::ending(fleet, key, course));
            }
            let is_owed = last
                .is_none_or(|last| last.round != course.round && (last.is_ending || now >= last.at + QUIET));
            match self.shown.get(key) {
                Some(alert) => (is_owed || renews).then(|| Notice::alert(fleet, key, course, alert)),
                None => renews
                    .then(|| Notice::last_known(fleet, key, course, entry.subjects.union(&course.joined))),
            }
        };
        self.entries.iter().filter_map(notice).collect()
    }

    pub fn note_delivered(&mut self, target: &Target, notice: &Notice, now: i64) {
        let Some(entry) = self.entries.get_mut(&notice.key) else { return };
        let (round, is_ending) = (notice.round, notice.ended.is_some());
        let last = entry.course.delivered.get(&target.id);
        // A renewal changes nothing, and so costs no write.
        if last.is_none_or(|last| (last.round, last.is_ending) != (round, is_ending)) {
            entry.course.delivered.insert(target.id.clone(), AlertDelivery { round, at: now, is_ending });
        }
    }
}

impl Entry {
    fn raised(before: Option<Self>, alert: &Alert, now: i64) -> Self {
        let mut course = match before {
            None => AlertCourse { began: now, calm: alert.gathering, ..AlertCourse::default() },
            Some(Self { course, subjects, .. }) => match course.ended {
                None => {
                    let all = course.joined.iter().chain(&subjects);
                    let joined = all.filter(|id| !alert.subjects.contains(*id)).cloned().collect();
                    AlertCourse { joined, ..course }
                }
                // What has come back quickly must stay away for longer, so that a flapping cause fills no chat.
                Some(ended) => {
                    let calm = if now < ended + QUIET { QUIET } else { alert.gathering };
                    AlertCourse { began: now, ended: None, calm, departed: 0, ..course }
                }
            },
        };
        course.round = course.round.wrapping_add(1);
        (course.summary, course.reason) = (alert.summary.clone(), alert.reason.clone());
        Self { at: now, subjects: alert.subjects.clone(), course, clear_since: None }
    }

    /// Keeps track of who has the cause, and ends it once nobody has had it for long enough.
    fn follow(&mut self, alert: Option<&Alert>, fate: impl Fn(&str, &str) -> Fate, now: i64) {
        let course = &mut self.course;
        if let Some(alert) = alert {
            let new: Vec<_> =
                alert.subjects.difference(&self.subjects).filter(|id| !course.joined.contains(*id)).collect();
            course.joined.extend(new.into_iter().cloned());
            // An old row has no words.
            if course.summary.is_empty() {
                (course.summary, course.reason) = (alert.summary.clone(), alert.reason.clone());
                course.calm = alert.gathering;
            }
        }
        for subjects in [&mut self.subjects, &mut course.joined] {
            subjects.retain(|id| {
                if alert.is_some_and(|alert| alert.subjects.contains(id)) {
                    return true;
                }
                let fate = fate(&course.reason, id);
                course.departed += usize::from(fate == Fate::Departed);
                fate == Fate::Unknown
            });
        }
        let is_clear = self.subjects.is_empty() && course.joined.is_empty();
        self.clear_since = is_clear.then(|| self.clear_since.unwrap_or(now));
        course.ended = self.clear_since.filter(|since| now >= since + course.calm).map(|_| now);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One cause, and two targets that take all that they are owed.
    struct Bench {
        ledger: Ledger,
        targets: [Target; 2],
    }

    fn key(text: &str) -> AlertKey {
        String::from(text).try_into().unwrap()
    }

    fn alert(devices: &str) -> Alert {
        let subjects = devices.chars().map(String::from).collect();
        Alert { summary: "trouble".into(), reason: "why".into(), subjects, gathering: 0 }
    }

    impl Bench {
        fn new() -> Self {
            let targets = ["slack=http://a/", "http://b/"].map(|url| Target::parse(1, url).unwrap());
            Self { ledger: Ledger::default(), targets }
        }

        /// Each letter is a device that has the cause, or else has gone silent. Returns what each target is told.
        fn at(&mut self, now: i64, having: &str, silent: &str) -> [String; 2] {
            let shown = (!having.is_empty()).then(|| (key("escalated-1"), alert(having)));
            let fate = |_: &AlertKey, _: &str, id: &str| match silent.contains(id) {
                true => Fate::Unknown,
                false => Fate::Recovered,
            };
            self.ledger.review(shown.into_iter().collect(), fate, now);
            self.targets.each_ref().map(|target| {
                let owed = self.ledger.owed(target, false, "f", now);
                owed.iter().for_each(|notice| self.ledger.note_delivered(target, notice, now));
                let word = |notice: &Notice| notice.ended.map_or(notice.devices.concat(), |_| "ended".into());
                owed.iter().map(word).collect()
            })
        }
    }

    #[test]
    fn a_cause_lasts_while_a_device_that_had_it_is_silent_even_one_that_no_alert_has_named() {
        let mut bench = Bench::new();
        assert_eq!(bench.at(0, "a", ""), ["a", "a"]);
        assert_eq!(bench.at(1, "ab", ""), ["", ""]);
        assert_eq!(bench.at(2, "", "b"), ["", ""]);
        assert_eq!(bench.at(2 * DAY, "", "b"), ["", ""]);
        let renewed = bench.ledger.owed(&bench.targets[0], true, "f", 2 * DAY);
        assert_eq!((renewed[0].ended, renewed[0].devices.concat()), (None, "b".into()));
        assert_eq!(bench.at(2 * DAY + 1, "", ""), ["ended", ""]);
    }

    #[test]
    fn a_cause_that_spreads_is_told_again_after_the_quiet_time() {
        let mut bench = Bench::new();
        bench.at(0, "a", "");
        assert_eq!(bench.at(QUIET - 1, "ab", ""), ["", ""]);
        assert_eq!(bench.at(QUIET, "ab", ""), ["ab", "ab"]);
        assert_eq!(bench.at(3 * QUIET, "b", ""), ["", ""]);
    }

    #[test]
    fn an_ending_is_taken_back_at_once_and_a_flapping_cause_then_stays_open() {
        let mut bench = Bench::new();
        bench.at(0, "a", "");
        assert_eq!(bench.at(1, "", ""), ["ended", ""]);
        assert_eq!(bench.at(2, "a", ""), ["a", ""]);
        for now in 3..100 {
            assert_eq!(bench.at(now, ["a", ""][now as usize % 2], ""), ["", ""]);
        }
        assert_eq!(bench.at(QUIET, "a", ""), ["", "a"]);
        assert_eq!(bench.at(QUIET + 1, "", ""), ["", ""]);
        assert_eq!(bench.at(2 * QUIET + 1, "", ""), ["ended", ""]);
    }

    #[test]
    fn a_row_from_before_there_were_targets_is_not_sent_again_and_gets_its_ending() {
        let mut bench = Bench::new();
        let rows = r#"{"escalated-1": {"at": 5, "subjects": ["a"]}, "silent": {"at": 5, "subjects": []}}"#;
        bench.ledger = Ledger::restore(serde_json::from_str(rows).unwrap(), &bench.targets.each_ref());
        assert_eq!(bench.at(10, "a", ""), ["", ""]);
        assert_eq!(bench.at(11, "", ""), ["ended", ""]);
    }

    #[test]
    fn made_up_causes_are_limited_in_the_chat_and_in_memory() {
        let Bench { mut ledger, targets } = Bench::new();
        for turn in 0..60 {
            let shown = (0..50).map(|cause| (key(&format!("limit-{turn}-{cause}")), alert("a")));
            ledger.review(shown.collect(), |_, _, _| Fate::Unknown, turn * QUIET);
            assert_eq!(ledger.owed(&targets[0], false, "f", turn * QUIET).len(), ESCALATIONS);
        }
        assert_eq!(ledger.entries.len(), MOST_UNSHOWN + ESCALATIONS);
    }
}
