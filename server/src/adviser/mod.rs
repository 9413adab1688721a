//! Asking a language model about the gaps that score highest. All that it can bring about is the approval of a listed remedy.

mod endpoint;
mod question;
mod redact;

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;
use trimtab_git::web;

pub use self::endpoint::Options;
use self::{
    endpoint::{Endpoint, Trouble},
    question::Question,
};
use crate::{
    app::{App, Failure, now, now_in_micros},
    approval::{self, Approver},
    gap::{Shared, ranked},
    glance::glances,
};

const TICK: Duration = Duration::from_secs(1);
const DAY: i64 = 86_400;
/// How often it is written down that a gap with advice is still open.
const SEEN: i64 = 3600;
const LONGEST_RETRY: Duration = Duration::from_secs(3600);
/// A try that reaches nobody costs no budget.
const LONGEST_WHILE_ABSENT: Duration = Duration::from_secs(60);
/// Between two questions about one resource of one device.
const LONGEST_REST: Duration = Duration::from_hours(24);
const ACCOUNT: &str = "adviser";
const EVENTS: u32 = 200;

/// What the model has made of one gap.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Advice {
    pub model: String,
    /// One of the gap's, or `None`.
    pub remedy: Option<String>,
    /// The model's words, or why its answer is of no use.
    pub reason: String,
    /// False for an answer that is of no use.
    pub usable: bool,
    /// Unix seconds.
    pub time: i64,
}

/// How the adviser is doing, as the API shows it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Standing {
    pub model: String,
    pub threshold: u32,
    pub budget: u32,
    /// In the last 24 h.
    pub requests: usize,
    /// Why a gap that is due has not been asked about.
    pub problem: Option<String>,
}

/// What outlasts a restart, and what other servers show.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Account {
    /// When each was sent.
    requests: Vec<i64>,
    problem: Option<String>,
}

impl Account {
    fn read(database: &mut crate::database::Database) -> Result<Self> {
        let mut account: Self = database.shared(ACCOUNT)?.unwrap_or_default();
        account.requests.retain(|time| now() < time + DAY);
        Ok(account)
    }
}

/// Writes only if `change` changes something.
fn account(app: &App, change: impl FnOnce(&mut Account)) -> Result<()> {
    let before = Account::read(&mut app.database())?;
    let mut after = before.clone();
    change(&mut after);
    if let Some(problem) = after.problem.as_ref().filter(|_| after.problem != before.problem) {
        tracing::warn!("the adviser makes no proposal: {problem}");
    }
    if after == before { Ok(()) } else { app.write(|database| database.share(ACCOUNT, &after)) }
}

/// With the advice by gap. There is neither on a server without an adviser.
pub fn recall(app: &App) -> Result<(Option<Standing>, BTreeMap<String, Advice>), Failure> {
    let Some(standing) = app.adviser.get() else { return Ok(Default::default()) };
    let (Account { requests, problem }, advice) =
        app.query(|database| Ok((Account::read(database)?, database.advice()?)))?;
    let advice = advice.into_iter().map(|(gap, (advice, _))| (gap, advice)).collect();
    Ok((Some(Standing { requests: requests.len(), problem, ..standing.clone() }), advice))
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
fn place(gap: &Shared) -> Place {
    (gap.witness.glance.id.into(), gap.witness.gap.resource.clone())
}

pub struct Adviser {
    endpoint: Endpoint,
    standing: Standing,
    retry: Retry,
    /// By [`place`], so that neither a gap that the model always fails on nor one whose words keep changing spends the budget.
    retries: HashMap<Place, Retry>,
}

impl Adviser {
    /// `None` unless the options name a model.
    pub fn new(options: &Options, web: &web::Options) -> Result<Option<Self>> {
        let (threshold, budget) = (options.adviser_threshold, options.adviser_budget);
        Ok(Endpoint::new(options, web)?.map(|endpoint| Self {
            standing: Standing {
                model: endpoint.model.clone(),
                threshold,
                budget,
                requests: 0,
                problem: None,
            },
            endpoint,
            retry: Retry::default(),
            retries: HashMap::new(),
        }))
    }

    /// On a thread of its own, which holds no lock while the model thinks.
    pub fn start(self, app: Arc<App>, runtime: Handle) {
        app.adviser.get_or_init(|| self.standing.clone());
        std::thread::spawn(move || self.keep_advising(&app, &runtime));
    }

    fn keep_advising(mut self, app: &App, runtime: &Handle) {
        let mut has_complained = false;
        loop {
            let (started, leads) = (Instant::now(), app.database().term().is_some());
            let question = if leads { self.review(app) } else { Ok(None) };
            // Going through a large fleet may take a twentieth of a processor.
            let pause = (started.elapsed() * 20).clamp(TICK, TICK * 10);
            let error = question
                .and_then(|question| {
                    question.map_or(Ok(()), |(place, question)| self.ask(app, place, &question, runtime))
                })
                .err();
            error
                .iter()
                .filter(|_| !has_complained)
                .for_each(|error| tracing::error!("the adviser cannot use the database: {error:#}"));
            has_complained = error.is_some();
            std::thread::sleep(pause);
        }
    }

    /// Acts on the advice that there is, and returns the next question.
    fn review(&mut self, app: &App) -> Result<Option<(Place, Question)>> {
        let now = now();
        let (board, known) = (app.board(), app.database().advice()?);
        let all = glances(app, &board);
        let gaps = ranked(&all, now);
        let stale: Vec<_> = gaps
            .iter()
            .filter_map(|gap| Some((gap.id, known.get(gap.id)?)))
            .filter(|(_, (_, seen))| now >= seen + SEEN)
            .collect();
        if !stale.is_empty() {
            app.write(|database| {
                stale.iter().try_for_each(|(gap, (advice, _))| database.set_advice(gap, advice, now))
            })?;
        }
        let mut unasked = Vec::new();
        for gap in gaps
            .iter()
            .filter(|gap| gap.score.total >= self.standing.threshold && !gap.witness.gap.remedies.is_empty())
        {
            match known.get(gap.id) {
                Some((advice @ Advice { remedy: Some(remedy), .. }, _)) => {
                    drop(approval::approve(app, gap, remedy, Some(advice), &Approver::Setting)?)
                }
                // Another model may do better than one that made no sense.
                Some((advice, _)) if advice.usable || advice.model == self.standing.model => {}
                _ => unasked.push(gap),
            }
        }
        // A place that has had no question for an hour after its rest starts afresh.
        self.retries.retain(|_, retry| retry.at.is_some_and(|at| at.elapsed() < LONGEST_RETRY));
        if unasked.is_empty() {
            return account(app, |account| account.problem = None).map(|()| None);
        }
        let is_due =
            |gap: &&Shared| self.retry.is_due() && self.retries.get(&place(gap)).is_none_or(Retry::is_due);
        let Some(gap) = unasked.into_iter().find(is_due) else { return Ok(None) };
        let events = app.database().events(gap.witness.glance.id, EVENTS)?;
        Ok(Some((place(gap), Question::new(gap, &events, now))))
    }

    fn ask(&mut self, app: &App, place: Place, question: &Question, runtime: &Handle) -> Result<()> {
        let budget = self.standing.budget;
        if Account::read(&mut app.database())?.requests.len() >= budget as usize {
            let problem =
                format!("its budget for 24 h, which is {budget}, is spent: wait, or raise --adviser-budget");
            return account(app, |account| account.problem = Some(problem));
        }
        // First, so that a server that keeps dying cannot overspend.
        account(app, |account| account.requests.push(now()))?;
        let answer = runtime.block_on(self.endpoint.ask(question));
        let (remedy, reason, usable) =
            match answer.and_then(|text| question.read(&text).map_err(Trouble::Useless)) {
                Ok((remedy, reason)) => (remedy, reason, true),
                Err(Trouble::Useless(why)) => (None, why, false),
                Err(Trouble::Reworded) => return Ok(()),
                Err(Trouble::Absent(problem)) => {
                    self.retry.fail(2, LONGEST_WHILE_ABSENT, Duration::ZERO);
                    return account(app, |account| {
                        account.requests.pop();
                        account.problem = Some(problem);
                    });
                }
                Err(Trouble::Later { problem, wait }) => {
                    self.retry.fail(2, LONGEST_RETRY, wait);
                    self.retries.entry(place).or_default().fail(4, LONGEST_RETRY * 2, Duration::ZERO);
                    return account(app, |account| account.problem = Some(problem));
                }
                Err(Trouble::Rejected(problem)) => {
                    self.retry.fail(2, LONGEST_RETRY, Duration::ZERO);
                    self.retries.entry(place).or_default().fail(1, TICK, LONGEST_REST);
                    return account(app, |account| account.problem = Some(problem));
                }
            };
        self.retry = Retry::default();
        self.retries.entry(place).or_default().fail(8, LONGEST_REST, Duration::ZERO);
        let advice = Advice { model: self.standing.model.clone(), remedy, reason, usable, time: now() };
        app.write(|database| database.set_advice(&question.gap, &advice, advice.time))?;
        account(app, |account| account.problem = None)
    }
}
