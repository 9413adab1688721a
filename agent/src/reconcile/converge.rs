//! The steps that every kind goes through: observe, plan, hold, act, observe.

use std::time::Duration;

use trimtab_fleet::{
    Digest,
    resource::{ResourceId, Watcher},
    status::{Action, Cause, Drift, Sync},
};

use super::{
    Intent, Pass, Standing,
    hold::{Hold, Setbacks},
};
use crate::{
    host::uptime,
    kind::{Gap, Plan, service::Watch},
    verb::Verb,
};

/// More than any plan needs. It ends a fight with another program.
const MOST_VERBS: usize = 8;

/// What the loop remembers about one path or service. Losing it costs back-off and nothing else.
#[derive(Debug, Default)]
pub struct Memory {
    spec: Option<Digest>,
    pub setbacks: Setbacks,
    pub watch: Watch,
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
    /// Records what must survive a crash, and applies the verb. In a dry run it only records.
    fn act(&mut self, pass: &mut Pass, verb: &Verb) -> Result<(), String>;
    /// Whether the last assessment found something under way that will close a gap by itself.
    fn is_underway(&self) -> bool {
        false
    }
}

enum End {
    InSync,
    Underway,
    Waiting(ResourceId, Standing),
    /// A dry run found gaps.
    Untouched,
    Stuck(String, Standing),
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
        self.remember(&job.key, job.spec);
        let (end, gaps) = match target.assess(self) {
            Ok(plan) => self.work(job, target, plan),
            Err(error) => {
                (End::Stuck(format!("could not observe it: {error}"), Standing::Failed), Vec::new())
            }
        };
        self.conclude(job, end, gaps)
    }

    /// For what cannot even be planned.
    pub(super) fn give_up(&mut self, id: &ResourceId, reason: &str) -> Standing {
        self.findings.sync.note(Sync::Drifted, format!("{id}: {reason}"));
        Standing::Failed
    }

    /// Returns how it ended, and the gaps that are left.
    fn work(&mut self, job: &Job, target: &mut impl Target, mut plan: Plan) -> (End, Vec<Gap>) {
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
            if self.intent != Intent::Enforce {
                self.pretend(job, target, &plan.verbs, cause);
                return (End::Untouched, plan.gaps);
            }
            if let Some(end) = self.held(job, &plan.gaps) {
                return (end, plan.gaps);
            }
            if let Err(error) = self.act(job, target, verb, cause) {
                return (self.set_back(job, format!("cannot {}: {error}", verb.name()), None), plan.gaps);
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
            return job.cause;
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

    fn held(&mut self, job: &Job, gaps: &[Gap]) -> Option<End> {
        if let Some((need, standing)) = &job.waits_for {
            return Some(End::Waiting(need.clone(), *standing));
        }
        let (end, wake) = match self.memory.get(&job.key)?.setbacks.hold(gaps, uptime())? {
            Hold::BackingOff { reason, until } => (End::Stuck(reason.into(), Standing::Failed), Some(until)),
            // The content is right, so what needs it can go on.
            Hold::Futile { reason } => (End::Stuck(reason.into(), Standing::Ready), None),
        };
        wake.into_iter().for_each(|until| self.findings.wake_at(until));
        Some(end)
    }

    fn set_back(&mut self, job: &Job, reason: String, futile_for: Option<Vec<Gap>>) -> End {
        let gaps = futile_for.clone().unwrap_or_default();
        self.remember(&job.key, job.spec).setbacks.add(uptime(), reason.clone(), futile_for);
        self.held(job, &gaps).unwrap_or(End::Stuck(reason, Standing::Failed))
    }

    fn pretend(&mut self, job: &Job, target: &mut impl Target, verbs: &[Verb], cause: Cause) {
        // Only in a prediction does a change that has not happened outdate a service.
        for verb in verbs.iter().filter(|_| self.intent == Intent::Predict).collect::<Vec<_>>() {
            let _ = self.outdate_watchers(job, verb, cause).and_then(|()| target.act(self, verb));
            self.findings.actions.push(Action {
                verb: verb.name().into(),
                resource: job.id.to_string(),
                ok: true,
                error: None,
            });
        }
    }

    fn act(&mut self, job: &Job, target: &mut impl Target, verb: &Verb, cause: Cause) -> Result<(), String> {
        // Before, so that a crash cannot lose the restart. After too, for a service that started in between.
        let result = self.outdate_watchers(job, verb, cause).and_then(|()| target.act(self, verb));
        if result.is_ok() {
            let _ = self.outdate_watchers(job, verb, cause);
            self.changed_at.insert(job.id.clone(), uptime());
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
            memory.setbacks.applied(verb, uptime());
            memory.underway_since = None;
        }
        if !repeated {
            let (verb, resource) = (verb.name().into(), job.id.to_string());
            self.findings.actions.push(Action {
                verb,
                resource,
                ok: result.is_ok(),
                error: result.clone().err(),
            });
        }
        result
    }

    fn conclude(&mut self, job: &Job, end: End, left: Vec<Gap>) -> Standing {
        let id = job.id;
        let memory = self.memory.entry(job.key.clone()).or_default();
        memory.underway_since =
            matches!(end, End::Underway).then(|| memory.underway_since.unwrap_or_else(uptime));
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
        if let (End::Untouched | End::Stuck(..), Some(episode)) = (&end, &mut memory.episode)
            && !std::mem::replace(&mut episode.announced, true)
        {
            self.findings.news.extend(drift(&left, false));
        }
        self.findings.open.extend(drift(&left, false));

        match end {
            End::InSync => {
                let repaired = memory.episode.take().filter(|episode| episode.acted);
                self.findings
                    .news
                    .extend(drift(&repaired.map(|episode| episode.gaps).unwrap_or_default(), true));
                if !memory.watch.is_looping() {
                    memory.setbacks.clear(uptime());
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
            End::Waiting(need, standing) => {
                self.findings.sync.note(Sync::Waiting, format!("{id} waits for {need}"));
                standing
            }
            End::Untouched => {
                let gap = left.first().map_or("needs a daemon-reload".into(), |gap| {
                    format!("wants {}, has {}", gap.want, gap.have)
                });
                self.findings.sync.note(Sync::Drifted, format!("{id} {gap}"));
                Standing::Ready
            }
            End::Stuck(reason, standing) => {
                self.give_up(id, &reason);
                standing
            }
        }
    }
}
