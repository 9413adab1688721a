//! Asking a language model about the gaps that score highest. All that it can bring about is the approval of a listed remedy.

mod endpoint;
mod question;
mod redact;

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use anyhow::Result;
use tokio::runtime::Handle;
use trimtab_protocol::{
    api::{Advice, Approval},
    report::Outcome,
};
use trimtab_sys::web;

pub use self::endpoint::Options;
use self::{
    endpoint::{AskError, Endpoint},
    question::Question,
};
use super::failure_log::FailureLog;
use crate::{
    approvals::{self, Approver},
    clock::{now, now_in_micros},
    devices::{Census, find},
    gaps::{AdviserSettings, Experience, GapGroup, ranked},
    state::State,
    store::AdviserUsage,
};

const TICK: Duration = Duration::from_secs(1);
/// How often it is written down that a gap with advice is still open.
const SEEN: i64 = 3600;
const LONGEST_RETRY: Duration = Duration::from_secs(3600);
/// A try that reaches nobody costs no budget.
const LONGEST_WHILE_ABSENT: Duration = Duration::from_secs(60);
/// Between two questions about one resource of one device.
const LONGEST_REST: Duration = Duration::from_hours(24);
const EVENTS: u32 = 200;

/// Writes only if `change` changes something.
fn update_usage(state: &State, change: impl FnOnce(&mut AdviserUsage)) -> Result<()> {
    let before = state.store.read(|reader| reader.adviser_usage(now()))?;
    let mut after = before.clone();
    change(&mut after);
    if let Some(problem) = after.problem.as_ref().filter(|_| after.problem != before.problem) {
        tracing::warn!("the adviser makes no proposal: {problem}");
    }
    if after != before {
        state.write(|transaction| transaction.set_adviser_usage(&after))?;
    }
    Ok(())
}

/// A wait that grows with each failure.
#[derive(Clone, Copy, Default)]
struct Retry {
    failures: u32,
    at: Option<Instant>,
}

impl Retry {
    fn is_due(&self) -> bool {
        self.at.is_none_or(|at| Instant::now() >= at)
    }

    fn fail(&mut self, growth: u32, longest: Duration, at_least: Duration) {
        let delay = (TICK * growth.saturating_pow(self.failures)).min(longest);
        let jitter = 1.0 + (now_in_micros() % 256) as f64 / 1024.0;
        *self = Self {
            failures: self.failures.saturating_add(1),
            at: Some(Instant::now() + delay.mul_f64(jitter).max(at_least)),
        };
    }
}

type Place = (String, String);

/// The device that speaks for a gap, and the resource.
fn place(gap: &GapGroup) -> Place {
    (gap.representative.id.into(), gap.representative.gap.resource.clone())
}

/// Whether, on the device that speaks for `gap`, the proposal has failed since, or another remedy has helped.
fn is_disproved(state: &State, gap: &GapGroup, advice: &Advice) -> bool {
    let approvals = state.approvals.of(gap.representative.id);
    let mut later = approvals.iter().filter(|own| own.gap == gap.id && own.time >= advice.time);
    later.any(|Approval { step, .. }| match advice.remedy.as_ref() == Some(&step.remedy) {
        true => matches!(step.outcome, Outcome::NoEffect | Outcome::Failed),
        false => step.outcome == Outcome::Helped,
    })
}

pub struct Adviser {
    endpoint: Endpoint,
    pub settings: AdviserSettings,
    retry: Retry,
    /// By [`place`], so that neither a gap that the model always fails on nor one whose words keep changing spends the budget.
    retries: HashMap<Place, Retry>,
}

impl Adviser {
    /// `None` unless the options name a model.
    pub fn new(options: &Options, web: &web::Options) -> Result<Option<Self>> {
        let (threshold, budget) = (options.adviser_threshold, options.adviser_budget);
        Ok(Endpoint::new(options, web)?.map(|endpoint| Self {
            settings: AdviserSettings { model: endpoint.model.clone(), threshold, budget },
            endpoint,
            retry: Retry::default(),
            retries: HashMap::new(),
        }))
    }

    /// On a thread of its own, which holds no lock while the model thinks.
    pub fn run(mut self, state: &State, census: &Census, runtime: &Handle) {
        let mut failures = FailureLog::default();
        loop {
            let (started, leads) = (Instant::now(), state.store.term().is_some());
            let question = if leads { self.review(state, census) } else { Ok(None) };
            // Going through a large fleet may take a twentieth of a processor.
            let pause = (started.elapsed() * 20).clamp(TICK, TICK * 10);
            let asked = question.and_then(|next| {
                next.map_or(Ok(()), |(place, question)| self.ask(state, place, &question, runtime))
            });
            failures.note("the adviser cannot use the database", asked);
            std::thread::sleep(pause);
        }
    }

    /// Acts on the advice that there is, and returns the next question.
    fn review(&mut self, state: &State, census: &Census) -> Result<Option<(Place, Question)>> {
        let now = now();
        let (snapshot, known) = (state.snapshots.get(), state.store.read(|reader| reader.advice())?);
        let all = census.read(&state.presence, &snapshot);
        let gaps = ranked(&all, now);
        let stale: Vec<_> = gaps
            .iter()
            .filter_map(|gap| Some((gap.id, known.get(gap.id)?)))
            .filter(|(_, row)| now >= row.seen + SEEN)
            .collect();
        if !stale.is_empty() {
            state.write(|transaction| {
                stale.iter().try_for_each(|(gap, row)| transaction.set_advice(gap, &row.advice, now))
            })?;
        }
        let (records, mut unasked) = (state.store.read(|reader| reader.track_records())?, Vec::new());
        for gap in gaps.iter().filter(|gap| {
            gap.score.total >= self.settings.threshold && !gap.representative.gap.remedies.is_empty()
        }) {
            match known.get(gap.id).map(|row| &row.advice) {
                Some(advice @ Advice { remedy: Some(remedy), .. }) => {
                    unasked.extend(is_disproved(state, gap, advice).then_some(gap));
                    let devices = approvals::approve(state, gap, remedy, Some(advice), &Approver::Setting)?;
                    if !devices.is_empty() {
                        tracing::debug!(gap = %gap.id, "`auto_approve` lets {} devices run {remedy}", devices.len());
                    }
                }
                Some(advice) if advice.usable && is_disproved(state, gap, advice) => unasked.push(gap),
                // Another model may do better than one that made no sense.
                Some(advice) if advice.usable || advice.model == self.settings.model => {}
                _ => unasked.push(gap),
            }
        }
        // A place that has had no question for an hour after its rest starts afresh.
        self.retries.retain(|_, retry| retry.at.is_some_and(|at| at.elapsed() < LONGEST_RETRY));
        if unasked.is_empty() {
            return update_usage(state, |usage| usage.problem = None).map(|()| None);
        }
        let is_due =
            |gap: &&GapGroup| self.retry.is_due() && self.retries.get(&place(gap)).is_none_or(Retry::is_due);
        let Some(gap) = unasked.into_iter().find(is_due) else { return Ok(None) };
        let events = state.store.read(|reader| reader.events(gap.representative.id, EVENTS))?;
        let events: Vec<_> = events.into_iter().map(|(_, event)| event).collect();
        let view = find(&state.presence, &snapshot, gap.representative.id)?;
        Ok(Some((
            place(gap),
            Question::new(gap, view.report(), &events, &Experience::of(gap, &records, &state.approvals), now),
        )))
    }

    fn ask(&mut self, state: &State, place: Place, question: &Question, runtime: &Handle) -> Result<()> {
        let budget = self.settings.budget;
        if state.store.read(|reader| reader.adviser_usage(now()))?.requests.len() >= budget as usize {
            let problem =
                format!("its budget for 24 h, which is {budget}, is spent: wait, or raise --adviser-budget");
            return update_usage(state, |usage| usage.problem = Some(problem));
        }
        // First, so that a server that keeps dying cannot overspend.
        update_usage(state, |usage| usage.requests.push(now()))?;
        tracing::debug!(gap = %question.gap, "asking the model: no gap without advice scores higher and is due");
        let answer = runtime.block_on(self.endpoint.ask(question));
        let (remedy, reason, usable) =
            match answer.and_then(|text| question.read(&text).map_err(AskError::Useless)) {
                Ok((remedy, reason)) => (remedy, reason, true),
                Err(AskError::Useless(why)) => (None, why, false),
                Err(AskError::Reworded) => return Ok(()),
                Err(AskError::Absent(problem)) => {
                    self.retry.fail(2, LONGEST_WHILE_ABSENT, Duration::ZERO);
                    return update_usage(state, |usage| {
                        usage.requests.pop();
                        usage.problem = Some(problem);
                    });
                }
                Err(AskError::Later { problem, wait }) => {
                    self.retry.fail(2, LONGEST_RETRY, wait);
                    self.retries.entry(place).or_default().fail(4, LONGEST_RETRY * 2, Duration::ZERO);
                    return update_usage(state, |usage| usage.problem = Some(problem));
                }
                Err(AskError::Rejected(problem)) => {
                    self.retry.fail(2, LONGEST_RETRY, Duration::ZERO);
                    self.retries.entry(place).or_default().fail(1, TICK, LONGEST_REST);
                    return update_usage(state, |usage| usage.problem = Some(problem));
                }
            };
        self.retry = Retry::default();
        self.retries.entry(place).or_default().fail(8, LONGEST_REST, Duration::ZERO);
        let advice = Advice { model: self.settings.model.clone(), remedy, reason, usable, time: now() };
        state.write(|transaction| transaction.set_advice(&question.gap, &advice, advice.time))?;
        update_usage(state, |usage| usage.problem = None)
    }
}
