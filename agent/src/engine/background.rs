//! Actions and observations that run beside the pass.

use std::{
    any::Any,
    collections::BTreeMap,
    pin::Pin,
    rc::Rc,
    sync::Arc,
    time::{Duration, Instant},
};

use trimtab_fleet::{Digest, resource::ResourceId};

use super::plan::{Action, Effect, Pace, Verb};
use crate::host::{
    task::{Executor, Failure, LOST, Progress, Task},
    uptime,
};

const BRIEF: Duration = Duration::from_secs(3);

pub struct BackgroundAction {
    pub id: ResourceId,
    pub action: Rc<dyn Action>,
    /// Of the resource when the action began.
    pub spec: Option<Digest>,
    /// Something that the resource watches has changed since.
    pub overtaken: bool,
    pub began: Duration,
    pub task: Task<Result<(), Failure>>,
}

/// By the key of their job. An action stays here until a pass has taken in its result.
#[derive(Default)]
pub struct BackgroundActions(pub(super) BTreeMap<String, BackgroundAction>);

pub enum Collected {
    Nothing,
    Running(Verb),
    Ended(BackgroundAction, Result<(), Failure>),
}

impl BackgroundActions {
    pub fn iter(&self) -> impl Iterator<Item = &BackgroundAction> {
        self.0.values()
    }

    /// Waits up to [`BRIEF`] for the actions that are not slow, and returns those that have ended.
    pub(super) fn wait_for_brief(&mut self) -> Vec<(BackgroundAction, Result<(), Failure>)> {
        let brief = self.0.iter().filter(|(_, running)| running.action.verb().pace != Pace::Slow);
        let (deadline, mut all) = (Instant::now() + BRIEF, Vec::new());
        for (key, spec) in brief.map(|(key, running)| (key.clone(), running.spec)).collect::<Vec<_>>() {
            loop {
                match self.collect(&key, spec, Duration::MAX) {
                    Collected::Running(_) if Instant::now() < deadline => {
                        std::thread::sleep(Duration::from_millis(5))
                    }
                    Collected::Ended(ended, result) => break all.push((ended, result)),
                    Collected::Running(_) | Collected::Nothing => break,
                }
            }
        }
        all
    }

    /// An action must not delay its own correction. So a download for another spec than `spec` is ended, and so
    /// is a command that is out of date and has run for `patience`.
    pub(super) fn collect(&mut self, key: &str, spec: Option<Digest>, patience: Duration) -> Collected {
        let Some(running) = self.0.get_mut(key) else { return Collected::Nothing };
        let verb = running.action.verb();
        let hangs = verb.may_hang && uptime() >= running.began.saturating_add(patience);
        let is_obsolete = running.task.is_cancellable()
            && match running.spec == spec {
                true => hangs && running.overtaken,
                false => hangs || verb.effect == Effect::Download,
            };
        let result = match running.task.progress() {
            Progress::Ended(result) => Some(result),
            Progress::Lost => Some(Err(LOST.to_owned().into())),
            Progress::Running if is_obsolete => None,
            Progress::Running => return Collected::Running(verb),
        };
        self.0
            .remove(key)
            .zip(result)
            .map_or(Collected::Nothing, |(ended, result)| Collected::Ended(ended, result))
    }
}

type Observation = Arc<dyn Any + Send + Sync>;

/// The latest slow observation of one resource, and the next one if that is on its way.
#[derive(Default)]
pub struct ObservationCache {
    latest: Option<Observation>,
    /// With whether it differs from the one before.
    coming: Option<Task<(Observation, bool)>>,
    /// When the newest observation was started.
    pub began: Duration,
    /// The latest came in during this pass, and may be acted on.
    is_fresh: bool,
    /// The next observation should come soon, and wake the loop whatever it finds.
    pub is_urgent: bool,
}

impl ObservationCache {
    pub fn is_blank(&self) -> bool {
        self.latest.is_none() && self.coming.is_none()
    }

    /// Takes in an observation that has ended, and returns the latest.
    pub fn latest<T: Clone + 'static>(&mut self) -> Option<T> {
        self.collect();
        self.latest.as_ref()?.downcast_ref().cloned()
    }

    fn collect(&mut self) {
        self.is_fresh = false;
        match self.coming.as_mut().map(Task::progress) {
            Some(Progress::Ended((seen, is_news))) => {
                (self.latest, self.is_fresh, self.coming) = (Some(seen), is_news, None)
            }
            Some(Progress::Lost) => self.coming = None,
            Some(Progress::Running) | None => {}
        }
    }

    /// Whether it is time for the next observation, if there is to be one in each `period`.
    pub fn is_due(&self, period: Duration) -> bool {
        !self.is_coming() && (self.latest.is_none() || uptime() >= self.began + period)
    }

    /// An observation that is just like the last does not wake the loop.
    pub fn start<T: PartialEq + Send + Sync + 'static>(
        &mut self,
        executor: &Executor,
        observe: Pin<Box<dyn Future<Output = T> + Send>>,
    ) {
        let usual = self.latest.clone().filter(|_| !self.is_urgent);
        let work = async move {
            let seen = observe.await;
            let is_news = usual.is_none_or(|usual| usual.downcast_ref() != Some(&seen));
            (Arc::new(seen) as Observation, is_news)
        };
        self.coming = Some(executor.spawn_boxed(Box::pin(work), Box::new(|(_, is_news)| *is_news)));
        (self.began, self.is_urgent) = (uptime(), false);
    }

    pub fn is_coming(&self) -> bool {
        self.coming.is_some()
    }

    /// Whether the latest observation is from an earlier pass.
    pub fn is_old(&self) -> bool {
        self.latest.is_some() && !self.is_fresh
    }
}
