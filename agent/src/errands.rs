//! Slow verbs and slow observations. They run beside the loop, and only wake it.

use std::{
    any::Any,
    collections::BTreeMap,
    sync::{Arc, mpsc},
    time::Duration,
};

use tokio::{runtime::Handle, task::JoinHandle};
use trimtab_fleet::{Digest, resource::ResourceId};

use crate::{
    host::uptime,
    prober::Waker,
    verb::{Effect, Errand},
};

pub struct Errands {
    runtime: Handle,
    wake: Waker,
    underway: BTreeMap<String, Underway>,
}

struct Underway {
    sent: Sent,
    outcome: mpsc::Receiver<Result<(), String>>,
    task: Option<Task>,
}

#[derive(Clone)]
pub struct Sent {
    pub id: ResourceId,
    pub errand: Errand,
    /// Of the resource when the errand was sent.
    pub spec: Option<Digest>,
    /// Something that the resource watches has changed since.
    pub overtaken: bool,
}

pub enum Progress {
    Idle,
    Running(&'static str),
    Ended(Box<Sent>, Result<(), String>),
}

/// Ends its work, and that work's processes, when it is dropped.
#[derive(Debug)]
struct Task(JoinHandle<()>);

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// The means to end one errand.
pub struct Promise(mpsc::Sender<Result<(), String>>);

impl Promise {
    pub fn keep(self, result: Result<(), String>) {
        let _ = self.0.send(result);
    }
}

impl Errands {
    pub fn new(runtime: Handle, wake: Waker) -> Self {
        Self { runtime, wake, underway: BTreeMap::new() }
    }

    pub fn send(
        &mut self,
        key: &str,
        sent: Sent,
        work: impl Future<Output = Result<(), String>> + Send + 'static,
    ) {
        let promise = self.promise(key, sent);
        let task = Task(self.beside(async move { promise.keep(work.await) }));
        if let Some(underway) = self.underway.get_mut(key) {
            underway.task = Some(task);
        }
    }

    /// For an errand that is carried out together with others.
    pub fn promise(&mut self, key: &str, sent: Sent) -> Promise {
        let (sender, outcome) = mpsc::channel();
        self.underway.insert(key.into(), Underway { sent, outcome, task: None });
        Promise(sender)
    }

    /// Wakes the loop when `work` ends.
    pub fn beside(&self, work: impl Future<Output = ()> + Send + 'static) -> JoinHandle<()> {
        let wake = self.wake.clone();
        self.runtime.spawn(async move {
            work.await;
            wake();
        })
    }

    /// A download for another spec than `spec` is ended, so that it does not delay its own correction.
    pub fn progress(&mut self, key: &str, spec: Option<Digest>) -> Progress {
        let Some(Underway { sent, outcome, task }) = self.underway.get(key) else { return Progress::Idle };
        let result = match outcome.try_recv() {
            Ok(result) => Some(result),
            Err(mpsc::TryRecvError::Disconnected) => Some(Err("it was cut off".into())),
            Err(_) if sent.spec != spec && sent.errand.effect() == Effect::Fetch && task.is_some() => None,
            Err(_) => return Progress::Running(sent.errand.describe().0),
        };
        let ended = self.underway.remove(key).zip(result);
        ended.map_or(Progress::Idle, |(underway, result)| Progress::Ended(Box::new(underway.sent), result))
    }

    pub fn overtake(&mut self, key: &str) {
        self.underway.get_mut(key).into_iter().for_each(|underway| underway.sent.overtaken = true);
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &Sent)> {
        self.underway.iter().map(|(key, underway)| (key.as_str(), &underway.sent))
    }

    /// Starts an observation. One that is just like the last does not wake the loop.
    pub fn look<T: PartialEq + Send + Sync + 'static>(
        &self,
        look: &mut Look,
        observe: impl Future<Output = T> + Send + 'static,
    ) {
        let ((sender, receiver), wake) = (mpsc::channel(), self.wake.clone());
        let usual = look.seen.clone().filter(|_| !look.urgent);
        let task = self.runtime.spawn(async move {
            let seen = observe.await;
            let news = usual.is_none_or(|usual| usual.downcast_ref() != Some(&seen));
            if sender.send((Arc::new(seen) as Sight, news)).is_ok() && news {
                wake();
            }
        });
        (look.coming, look.began, look.urgent) = (Some((Task(task), receiver)), uptime(), false);
    }
}

impl Drop for Errands {
    /// Waits until their processes have been ended.
    fn drop(&mut self) {
        for mut task in self.underway.values_mut().filter_map(|underway| underway.task.take()) {
            task.0.abort();
            let _ = self.runtime.block_on(&mut task.0);
        }
    }
}

type Sight = Arc<dyn Any + Send + Sync>;

/// The latest slow observation of one resource, and the next one if that is on its way.
#[derive(Debug, Default)]
pub struct Look {
    seen: Option<Sight>,
    coming: Option<(Task, mpsc::Receiver<(Sight, bool)>)>,
    /// When the newest observation was started.
    pub began: Duration,
    /// What is seen came in just now, and may be acted on.
    fresh: bool,
    /// The next observation should come soon, and wake the loop whatever it finds.
    pub urgent: bool,
}

impl Look {
    /// Takes in an observation that has ended, and returns the latest.
    pub fn latest<T: Clone + 'static>(&mut self) -> Option<T> {
        self.fresh = false;
        if let Some((seen, news)) = self.coming.as_ref().and_then(|(_, receiver)| receiver.try_recv().ok()) {
            (self.seen, self.fresh, self.coming) = (Some(seen), news, None);
        }
        self.seen.as_ref()?.downcast_ref().cloned()
    }

    pub fn is_coming(&self) -> bool {
        self.coming.is_some()
    }

    /// Whether the plan rests on an observation from an earlier pass.
    pub fn is_old(&self) -> bool {
        self.seen.is_some() && !self.fresh
    }
}
