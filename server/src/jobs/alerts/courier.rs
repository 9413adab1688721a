//! The pace of one target: one request at a time, and a longer wait after each failure.

use std::time::{Duration, Instant};

use super::{
    key::AlertKey,
    ledger::Ledger,
    notice::Notice,
    shape::Shape,
    target::{Refusal, Target},
};

const FIRST_RETRY: Duration = Duration::from_secs(2);
const LONGEST_RETRY: Duration = Duration::from_secs(300);
/// Whatever a target asks for.
const LONGEST_WAIT: Duration = Duration::from_secs(3600);
/// Alertmanager forgets its alerts when it restarts, so it gets them this often.
const RENEWAL: Duration = Duration::from_secs(60);

pub struct Courier {
    pub target: Target,
    /// Empty unless a request is under way.
    carrying: Vec<Notice>,
    /// It sends nothing before this.
    pub rests_until: Instant,
    retry: Duration,
    /// The next try starts behind it, so that one message that is always refused holds up no other.
    refused: Option<AlertKey>,
    renewed: Option<Instant>,
}

impl Courier {
    pub fn new(target: Target, now: Instant) -> Self {
        Self {
            target,
            carrying: Vec::new(),
            rests_until: now,
            retry: FIRST_RETRY,
            refused: None,
            renewed: None,
        }
    }

    /// What to post now, if anything. It takes up nothing else until [`Courier::finish`].
    pub fn take_up(
        &mut self,
        ledger: &Ledger,
        fleet: &str,
        (now, unix): (Instant, i64),
    ) -> Option<Vec<Notice>> {
        if !self.carrying.is_empty() || now < self.rests_until {
            return None;
        }
        let mut owed = ledger.owed(&self.target, false, fleet, unix);
        self.carrying = if self.target.shape == Shape::Alertmanager {
            let is_due = !owed.is_empty() || self.renewed.is_none_or(|at| now >= at + RENEWAL);
            if is_due { ledger.owed(&self.target, true, fleet, unix) } else { owed }
        } else {
            let next = owed.iter().position(|notice| Some(&notice.key) > self.refused.as_ref());
            owed.drain(next.unwrap_or(0)..).take(1).collect()
        };
        (!self.carrying.is_empty()).then(|| self.carrying.clone())
    }

    /// Returns what has been delivered.
    pub fn finish(&mut self, outcome: &Result<(), Refusal>, now: Instant) -> Vec<Notice> {
        let mut carried = std::mem::take(&mut self.carrying);
        match outcome {
            Ok(()) => {
                self.rests_until = now + self.target.shape.spacing();
                (self.retry, self.renewed) = (FIRST_RETRY, Some(now));
                carried
            }
            Err(refusal) => {
                self.rests_until = now + refusal.wait.unwrap_or_default().clamp(self.retry, LONGEST_WAIT);
                self.retry = (self.retry * 2).min(LONGEST_RETRY);
                self.refused = carried.pop().map(|notice| notice.key);
                Vec::new()
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::jobs::alerts::causes::{Alert, Fate};

    /// The causes that the target is sent at each of these seconds, with the waits that it then asks for.
    fn sent(url: &str, steps: &[(u64, Option<u64>)]) -> Vec<String> {
        let (mut ledger, start) = (Ledger::default(), Instant::now());
        let alert =
            Alert { summary: "s".into(), reason: "r".into(), subjects: ["d".into()].into(), gathering: 0 };
        let shown = ["limit-a", "limit-b"].map(|key| (String::from(key).try_into().unwrap(), alert.clone()));
        ledger.review(shown.into(), |_, _, _| Fate::Unknown, 0);
        let mut courier = Courier::new(Target::parse(1, url).unwrap(), start);
        let step = |&(second, wait): &(u64, Option<u64>)| {
            let now = start + Duration::from_secs(second);
            let Some(notices) = courier.take_up(&ledger, "f", (now, 0)) else { return String::new() };
            let refusal =
                wait.map(|wait| Refusal { reason: String::new(), wait: Some(Duration::from_secs(wait)) });
            for notice in courier.finish(&refusal.map_or(Ok(()), Err), now) {
                ledger.note_delivered(&courier.target, &notice, 0);
            }
            notices.into_iter().filter_map(|notice| notice.key.detail).collect()
        };
        steps.iter().map(step).collect()
    }

    #[test]
    fn alertmanager_gets_what_is_firing_again_each_minute() {
        let steps = [0, 59, 60, 61, 120].map(|second| (second, None));
        assert_eq!(sent("alertmanager=http://a", &steps), ["ab", "", "ab", "", "ab"]);
    }

    #[test]
    fn a_chat_is_left_alone_for_as_long_as_it_asks_and_a_refused_message_goes_last() {
        let steps = [(0, Some(30)), (29, None), (30, None), (30, None), (31, None), (999, None)];
        assert_eq!(sent("slack=http://a", &steps), ["a", "", "b", "", "a", ""]);
    }
}
