//! The steps that every kind goes through: observe, plan, hold, act, observe.

use std::{collections::BTreeMap, time::Duration};

use trimtab_fleet::{
    Digest,
    resource::{ResourceId, Watcher},
    status::{Cause, Drift, Sync},
};

use super::{Intent, Pass, Standing, hold::Setbacks};
use crate::{
    errands::{Look, Progress, Sent},
    host::{chance, packages::Goal, uptime},
    kind::{Gap, Plan, service::Watch},
    verb::{ContainerVerb, Effect, Errand, Verb},
};

/// More than any plan needs. It ends a fight with another program.
const MOST_VERBS: usize = 8;

/// What the loop remembers about one resource. Losing it costs back-off and nothing else.
#[derive(Debug, Default)]
pub struct Memory {
    spec: Option<Digest>,
    pub id: Option<ResourceId>,
    /// The last verb to fail only brought something from outside.
    pub starved: bool,
    /// The last verb failed to make the new thing, so the old one is worth starting again.
    pub struggling: bool,
    /// It has been observed, and needs no download.
    pub supplied: bool,
    /// A package has been downloaded ahead of its time.
    fetched: bool,
    pub setbacks: Setbacks,
    pub watch: Watch,
    /// By container.
    pub watches: BTreeMap<String, Watch>,
    pub look: Look,
    /// The version last found.
    pub version: Option<String>,
    /// The content that `validate` has accepted.
    pub validated: Option<Digest>,
    /// How many of a runbook's steps lie behind this agent, which therefore does not go back to them.
    pub steps_taken: usize,
    /// An errand that has succeeded, and whose effect has not been seen yet.
    just_done: Option<Verb>,
    /// The gaps since it was last in sync, and their cause.
    episode: Option<Episode>,
    underway_since: Option<Duration>,
}

impl Memory {
    /// How long it has been changing state. systemd cannot say that of a job that only waits in its queue.
    pub fn underway_for(&self) -> Duration {
        self.underway_since.map_or(Duration::ZERO, |since| uptime().saturating_sub(since))
    }
}

#[derive(Debug)]
struct Episode {
    gaps: Vec<Gap>,
    cause: Cause,
    acted: bool,
    announced: bool,
}

/// One thing to converge: a declared resource, a unit file, or something to prune.
pub struct Job<'a> {
    pub id: &'a ResourceId,
    /// Its key in the loop's memory.
    pub key: String,
    pub spec: Option<Digest>,
    pub cause: Cause,
    pub watchers: &'a [Watcher],
    pub waits_for: Option<(ResourceId, Standing)>,
}

impl<'a> Job<'a> {
    pub fn pruning(id: &'a ResourceId, key: String) -> Self {
        Self { id, key, spec: None, cause: Cause::Commit, watchers: &[], waits_for: None }
    }
}

/// What differs between the kinds.
pub trait Target {
    /// Observes and plans. An error means "could not observe", and never "absent".
    fn assess(&mut self, pass: &mut Pass) -> Result<Plan, String>;
    /// Records what must survive a crash, and applies the verb. In a dry run, and for an errand, it only records.
    fn act(&mut self, _: &mut Pass, _: &Verb) -> Result<(), String> {
        Ok(())
    }
    /// An errand for the present spec has ended.
    fn ended(&mut self, _: &mut Pass, _: &Errand, _: &Result<(), String>) {}
    /// Whether the last assessment found something under way that will close a gap by itself.
    fn is_underway(&self) -> bool {
        false
    }
}

pub(super) enum End {
    InSync,
    Underway,
    /// For an errand or an observation, as the rest of a sentence. Its end wakes the loop.
    Busy(String),
    /// For something outside the agent, whose end has to be looked for.
    Delayed(String),
    /// By a pause, a window or a lock, as the rest of a sentence.
    Held(String),
    Waiting(ResourceId, Standing),
    /// A dry run found gaps.
    Untouched,
    Stuck(String, Standing),
    Escalated(String),
}

impl Pass<'_> {
    /// A new spec starts with a clean slate: what was broken must not delay its own fix.
    pub(super) fn remember(&mut self, key: &str, spec: Option<Digest>) -> &mut Memory {
        self.visited.insert(key.into());
        let memory = self.memory.entry(key.into()).or_default();
        if memory.spec != spec {
            *memory = Memory { spec, ..Memory::default() };
        }
        memory
    }

    pub(super) fn converge(&mut self, job: &Job, target: &mut impl Target) -> Standing {
        self.remember(&job.key, job.spec).id.get_or_insert_with(|| job.id.clone());
        let (end, gaps) = match self.attend(job, target) {
            Some(verb) => (End::Busy(format!("has `{verb}` under way")), self.open_gaps(job)),
            None => match (target.assess(self), &job.waits_for) {
                (Ok(plan), _) => self.work(job, target, plan),
                (Err(_), Some((need, standing))) => (End::Waiting(need.clone(), *standing), Vec::new()),
                (Err(error), None) => {
                    (End::Stuck(format!("could not observe it: {error}"), Standing::Failed), Vec::new())
                }
            },
        };
        self.conclude(job, end, gaps)
    }

    fn open_gaps(&self, job: &Job) -> Vec<Gap> {
        self.memory
            .get(&job.key)
            .and_then(|memory| Some(memory.episode.as_ref()?.gaps.clone()))
            .unwrap_or_default()
    }

    /// Takes in the result of the job's errand. Returns the name of one that is still running.
    fn attend(&mut self, job: &Job, target: &mut impl Target) -> Option<&'static str> {
        let (sent, result) = match self.errands.progress(&job.key, job.spec) {
            Progress::Idle => return None,
            Progress::Running(verb) => return Some(verb),
            Progress::Ended(sent, result) => (sent, result),
        };
        let Sent { errand, spec, overtaken, .. } = *sent;
        let (verb, cause) = (Verb::from(errand.clone()), self.note_gaps(job, &[]));
        self.record(job, &verb, &result, cause);
        self.remember(&job.key, job.spec).look = Look::default();
        if spec != job.spec {
            return None;
        }
        target.ended(self, &errand, &result);
        match result {
            Ok(()) if matches!(errand, Errand::Package(Goal::Fetch(_))) => {
                self.remember(&job.key, job.spec).fetched = true
            }
            Ok(()) if overtaken => {}
            Ok(()) => {
                if matches!(errand.effect(), Effect::Start | Effect::Restart) {
                    self.ledger.due.remove(&job.key);
                }
                self.remember(&job.key, job.spec).just_done = Some(verb);
            }
            Err(error) => {
                // Each try stops the old container.
                if matches!(errand, Errand::Container(_, ContainerVerb::Switch { .. })) {
                    self.remember(&job.key, job.spec).setbacks.escalate();
                }
                self.set_back(job, failure(&verb, &error), None);
            }
        }
        None
    }

    /// For what cannot even be planned.
    pub(super) fn give_up(&mut self, id: &ResourceId, reason: &str) -> Standing {
        self.findings.fault(id, Sync::Drifted, format!("{id}: {reason}"));
        Standing::Failed
    }

    /// Returns how it ended, and the gaps that are left.
    fn work(&mut self, job: &Job, target: &mut impl Target, mut plan: Plan) -> (End, Vec<Gap>) {
        if plan.is_unobserved() {
            return (End::Busy(plan.wait.unwrap_or_default()), self.open_gaps(job));
        }
        if let Some(verb) =
            self.remember(&job.key, job.spec).just_done.take().filter(|verb| plan.verbs.first() == Some(verb))
        {
            let have = plan.gaps.first().map_or("", |gap| &gap.have);
            self.set_back(job, format!("`{}` ended well, but afterwards it has {have}", verb.name()), None);
        }
        self.remember(&job.key, job.spec).supplied =
            plan.obstacle.is_none() && plan.verbs.iter().all(|verb| verb.as_fetch().is_none());
        for _ in 0..MOST_VERBS {
            let cause = self.note_gaps(job, &plan.gaps);
            let Some(verb) = plan.verbs.first() else {
                let end = match (plan.obstacle, &job.waits_for) {
                    (Some(_), Some((need, standing))) => End::Waiting(need.clone(), *standing),
                    (Some(obstacle), None) => End::Stuck(obstacle, Standing::Failed),
                    (None, _) if target.is_underway() => End::Underway,
                    (None, _) => End::InSync,
                };
                return (end, plan.gaps);
            };
            let fetch = verb.as_fetch().filter(|_| !self.remember(&job.key, job.spec).fetched);
            let verb = &match (self.intent, fetch) {
                (Intent::Enforce, _) => verb.clone(),
                (Intent::Fetch, Some(fetch)) => fetch,
                _ => {
                    self.pretend(job, target, &plan.verbs, cause);
                    return (End::Untouched, plan.gaps);
                }
            };
            if let Some(end) = self.held(job, verb, &plan.gaps) {
                return (end, plan.gaps);
            }
            if let Some(reason) = plan.wait {
                return (End::Delayed(reason), plan.gaps);
            }
            if self.remember(&job.key, job.spec).look.is_old() {
                self.remember(&job.key, job.spec).look = Look::default();
                // It still lacks what it has been waiting for.
                self.findings.evidence.stalled.insert(job.id.clone());
                return (End::Underway, plan.gaps);
            }
            if let Err(error) = self.act(job, target, verb, cause) {
                return (self.set_back(job, failure(verb, &error), None), plan.gaps);
            }
            if matches!(verb, Verb::Slow(_)) {
                return (End::Busy(format!("has `{}` under way", verb.name())), plan.gaps);
            }
            if verb.takes_time() {
                return (End::Underway, plan.gaps);
            }
            let next = match target.assess(self) {
                Ok(next) => next,
                Err(error) => {
                    return (self.set_back(job, format!("could not observe it: {error}"), None), plan.gaps);
                }
            };
            if next.verbs.first() == Some(verb) {
                let (name, futile) = (verb.name(), verb.sets_access().then(|| next.gaps.clone()));
                let hint = match futile {
                    Some(_) => {
                        "its file system ignores modes and owners, as FAT does, or the agent is not root: remove that key"
                    }
                    None => "another program may be undoing it",
                };
                return (self.set_back(job, format!("{name} had no effect; {hint}"), futile), next.gaps);
            }
            plan = next;
        }
        (
            self.set_back(job, "it keeps changing, so another program may be managing it".into(), None),
            plan.gaps,
        )
    }

    fn note_gaps(&mut self, job: &Job, gaps: &[Gap]) -> Cause {
        if gaps.is_empty() {
            return self
                .remember(&job.key, job.spec)
                .episode
                .as_ref()
                .map_or(job.cause, |episode| episode.cause);
        }
        let fresh = Episode { gaps: Vec::new(), cause: job.cause, acted: false, announced: false };
        let episode = self.remember(&job.key, job.spec).episode.get_or_insert(fresh);
        // Starting is only the second half of a restart.
        let known = |gap: &Gap| {
            episode
                .gaps
                .iter()
                .any(|old| old.want == gap.want || (old.want == "restarted" && gap.want == "running"))
        };
        let new: Vec<_> = gaps.iter().filter(|gap| !known(gap)).cloned().collect();
        episode.gaps.extend(new);
        episode.cause
    }

    fn set_back(&mut self, job: &Job, reason: String, futile_for: Option<Vec<Gap>>) -> End {
        let gaps = futile_for.clone().unwrap_or_default();
        self.remember(&job.key, job.spec).setbacks.failed(uptime(), reason.clone(), futile_for);
        self.rationed(job, "", &gaps).unwrap_or(End::Stuck(reason, Standing::Failed))
    }

    fn pretend(&mut self, job: &Job, target: &mut impl Target, verbs: &[Verb], cause: Cause) {
        // Only in a prediction does a change that has not happened outdate a service.
        for verb in verbs.iter().filter(|_| self.intent == Intent::Predict).collect::<Vec<_>>() {
            let _ = self.outdate_watchers(job, verb, cause).and_then(|()| target.act(self, verb));
            self.findings.action(verb.name(), job.id, Ok(()));
        }
    }

    fn act(&mut self, job: &Job, target: &mut impl Target, verb: &Verb, cause: Cause) -> Result<(), String> {
        // A runbook's steps are all called alike, and its first failure stops it anyway.
        if !matches!(verb, Verb::Slow(errand) if matches!(**errand, Errand::Step { .. })) {
            let budget = self.desired.settings.budget;
            self.remember(&job.key, job.spec).setbacks.trying(verb.name(), uptime(), &budget, chance());
        }
        // Before, so that a crash cannot lose the restart. After too, for a service that started in between.
        let result = self.outdate_watchers(job, verb, cause).and_then(|()| target.act(self, verb));
        match verb {
            Verb::Slow(errand) if result.is_ok() => self.dispatch(job, errand),
            _ => self.record(job, verb, &result, cause),
        }
        result
    }

    /// Notes a verb that has ended.
    fn record(&mut self, job: &Job, verb: &Verb, result: &Result<(), String>, cause: Cause) {
        if result.is_ok() && !verb.is_preparation() {
            let _ = self.outdate_watchers(job, verb, cause);
            self.changed_at.insert(job.id.clone(), uptime());
            self.findings.evidence.changed |= cause == Cause::Commit;
        }
        let memory = self.remember(&job.key, job.spec);
        memory.episode.iter_mut().for_each(|episode| episode.acted |= result.is_ok());
        // A retry that fails as before is no news, and logging it would wear the flash.
        let repeated = result
            .as_ref()
            .err()
            .zip(memory.setbacks.last_reason())
            .is_some_and(|(error, last)| last.ends_with(error));
        if result.is_ok() {
            memory.underway_since = None;
        }
        if !verb.is_revival() {
            memory.starved = result.is_err() && verb.is_supply();
        }
        memory.struggling = result.is_err() && !verb.is_revival();
        if !repeated {
            self.findings.action(verb.name(), job.id, result.clone());
        }
    }

    fn conclude(&mut self, job: &Job, end: End, left: Vec<Gap>) -> Standing {
        let id = job.id;
        let memory = self.memory.entry(job.key.clone()).or_default();
        memory.underway_since = matches!(end, End::Underway | End::Delayed(_))
            .then(|| memory.underway_since.unwrap_or_else(uptime));
        let cause = memory.episode.as_ref().map_or(job.cause, |episode| episode.cause);
        let drift = |gaps: &[Gap], repaired| -> Vec<Drift> {
            let entry = |gap: &Gap| Drift {
                resource: id.to_string(),
                want: gap.want.clone(),
                have: gap.have.clone(),
                repaired,
                cause,
            };
            gaps.iter().map(entry).collect()
        };
        if let (End::Untouched | End::Held(_) | End::Stuck(..) | End::Escalated(_), Some(episode)) =
            (&end, &mut memory.episode)
            && !std::mem::replace(&mut episode.announced, true)
        {
            self.findings.news.extend(drift(&left, false));
        }
        self.findings.open.extend(drift(&left, false));
        self.findings.versions.extend(memory.version.clone().map(|version| (id.to_string(), version)));

        match &end {
            End::Busy(_) | End::Delayed(_) | End::Held(_) => {
                self.findings.evidence.stalled.insert(id.clone())
            }
            End::Stuck(..) | End::Escalated(_) if memory.starved => {
                self.findings.evidence.stalled.insert(id.clone())
            }
            End::Waiting(..) => self.findings.evidence.waiting.insert(id.clone()),
            _ => false,
        };
        match end {
            End::InSync => {
                let repaired = memory.episode.take().filter(|episode| episode.acted);
                self.findings
                    .news
                    .extend(drift(&repaired.map(|episode| episode.gaps).unwrap_or_default(), true));
                if !memory.watches.values().chain([&memory.watch]).any(Watch::is_looping) {
                    memory.setbacks.in_sync(uptime(), &self.desired.settings.budget);
                }
                Standing::Ready
            }
            End::Underway => {
                self.findings.sync.note(Sync::Waiting, format!("{id} is changing state"));
                if !left.is_empty() {
                    self.look_again(Duration::ZERO);
                }
                Standing::Underway
            }
            End::Busy(how) => {
                self.findings.sync.note(Sync::Waiting, format!("{id} {how}"));
                (self.findings.busy, self.findings.unfinished) = (true, true);
                Standing::Underway
            }
            End::Delayed(how) => {
                let waited = memory.underway_for().max(Duration::from_secs(2));
                self.findings.sync.note(Sync::Waiting, format!("{id} {how}"));
                self.look_again(waited);
                Standing::Underway
            }
            End::Held(how) => {
                self.findings.sync.note(Sync::Waiting, format!("{id} {how}"));
                self.findings.evidence.held.insert(id.clone());
                // What someone has changed by hand on purpose need not hold the rest.
                if cause == Cause::Local && id.kind().is_path() { Standing::Ready } else { Standing::Held }
            }
            End::Escalated(reason) => {
                self.findings.fault(id, Sync::Escalated, format!("{id}: {reason}"));
                Standing::Failed
            }
            End::Waiting(need, standing) => {
                self.findings.sync.note(Sync::Waiting, format!("{id} waits for {need}"));
                standing
            }
            End::Untouched => {
                let gap = left.first().map_or("needs a daemon-reload".into(), |gap| {
                    format!("wants {}, has {}", gap.want, gap.have)
                });
                self.findings.fault(id, Sync::Drifted, format!("{id} {gap}"));
                Standing::Ready
            }
            End::Stuck(reason, standing) => {
                self.give_up(id, &reason);
                standing
            }
        }
    }
}

fn failure(verb: &Verb, error: &str) -> String {
    match verb {
        Verb::Slow(errand) if matches!(**errand, Errand::Step { .. }) => error.into(),
        Verb::Slow(errand) if matches!(**errand, Errand::Validate(..)) => {
            format!("the new content is not valid: {error}")
        }
        _ => format!("cannot {}: {error}", verb.name()),
    }
}
