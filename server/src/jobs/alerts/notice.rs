//! One message in words, whichever service it goes to.

use trimtab_protocol::text::{clipped, counted};

use super::{
    causes::Alert,
    key::{AlertKey, Event},
};
use crate::store::AlertCourse;

const NAMED: usize = 20;
/// In characters. Three such parts and a summary fit Discord's 2,000, the lowest limit of any service.
const LONGEST_PART: usize = 600;
const LONGEST_SUMMARY: usize = 150;

#[derive(Clone)]
pub struct Notice {
    pub(super) key: AlertKey,
    pub(super) fleet: String,
    /// In the server's own words.
    pub(super) summary: String,
    /// It may hold a device's words.
    pub(super) reason: String,
    pub(super) count: usize,
    /// The first few of them.
    pub(super) devices: Vec<String>,
    pub(super) round: u32,
    pub(super) began: i64,
    pub(super) ended: Option<i64>,
}

impl Notice {
    pub fn test(now: i64) -> Self {
        // Alertmanager would take a second test with the same labels for the first.
        let key = AlertKey { event: Event::Test, detail: Some(now.to_string()) };
        let course = AlertCourse {
            summary: "this is a test of the alerts".into(),
            reason: "someone has run trimtab-server test-alert".into(),
            began: now,
            ..AlertCourse::default()
        };
        Self::last_known("trimtab", &key, &course, [])
    }

    /// Of a cause that the fleet shows.
    pub(super) fn alert(fleet: &str, key: &AlertKey, course: &AlertCourse, alert: &Alert) -> Self {
        let notice = Self::last_known(fleet, key, course, &alert.subjects);
        Self { summary: clipped(&alert.summary, LONGEST_SUMMARY), reason: alert.reason.clone(), ..notice }
    }

    /// In the words of the last alert.
    pub(super) fn last_known<'a>(
        fleet: &str,
        key: &AlertKey,
        course: &AlertCourse,
        subjects: impl IntoIterator<Item = &'a String>,
    ) -> Self {
        let mut subjects = subjects.into_iter().filter(|_| key.event.is_of_devices());
        let devices: Vec<_> = subjects.by_ref().take(NAMED).cloned().collect();
        Self {
            key: key.clone(),
            fleet: fleet.into(),
            summary: clipped(&course.summary, LONGEST_SUMMARY),
            reason: course.reason.clone(),
            count: devices.len() + subjects.count(),
            devices,
            round: course.round,
            began: course.began,
            ended: course.ended,
        }
    }

    pub(super) fn ending(fleet: &str, key: &AlertKey, course: &AlertCourse) -> Self {
        let (wave, commit) = key.wave_and_commit();
        let what = match key.event {
            Event::Database => "the server's database is no longer known to be damaged".into(),
            Event::Halted => format!("commit {commit} is no longer halted in wave {wave}"),
            Event::Escalated => "no device is escalated for this any more".into(),
            Event::Limit => "no device has this vital to look at any more".into(),
            Event::Silent | Event::Test => "no device is silent any more".into(),
        };
        let but = match course.departed {
            0 => String::new(),
            count => format!(", but {} left the fleet without recovering", counted(count, "device")),
        };
        Self {
            summary: clipped(&format!("ended: {what}{but}"), LONGEST_SUMMARY),
            // That reason is advice, which is now out of date.
            reason: if key.event == Event::Silent { String::new() } else { course.reason.clone() },
            ..Self::last_known(fleet, key, course, [])
        }
    }

    /// One line of Markdown, with whatever is not the server's own words as code.
    pub(super) fn markdown(&self) -> String {
        let code = |text: &str| format!("`{}`", inert(text));
        format!("{}: {}{}", code(&self.fleet), self.summary, self.details(code))
    }

    /// Without the fleet's name.
    pub(super) fn plain(&self) -> String {
        format!("{}{}", self.summary, self.details(inert))
    }

    fn details(&self, quote: impl Fn(&str) -> String) -> String {
        let list = (!self.devices.is_empty()).then(|| format!(" ({})", quote(&self.devices.join(", "))));
        let reason = (!self.reason.is_empty()).then(|| format!(": {}", quote(&self.reason)));
        list.into_iter().chain(reason).collect()
    }
}

/// On one line, and without what a chat would take for a mention, a link's markup or the end of code.
pub fn inert(text: &str) -> String {
    let plain = |c| match c {
        '`' => '\'',
        '<' => '‹',
        '>' => '›',
        '@' => '＠',
        '&' => '＆',
        other => other,
    };
    clipped(text, LONGEST_PART).chars().map(plain).collect()
}
