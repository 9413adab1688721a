//! Work that runs beside the loop, and only wakes it.
//!
//! Each task has a thread of its own. So it may wait for a slow card without holding up the loop, another
//! task, or the one async worker, which only serves sockets, pipes and timers.

use std::{
    pin::Pin,
    rc::Rc,
    sync::{Arc, OnceLock},
    thread::{self, JoinHandle},
};

use anyhow::Context;
use tokio::{
    runtime::{Builder, Handle, Runtime},
    sync::oneshot::{self, error::TryRecvError},
};
use tracing::Instrument;
use trimtab_fleet::data::Need;

/// Asks the loop for a pass.
pub type Waker = Arc<dyn Fn() + Send + Sync>;
pub type Work = Pin<Box<dyn Future<Output = ()> + Send>>;

/// Half of the usual size, since a 32-bit device has little address space and may run hundreds of probes.
const STACK_BYTES: usize = 1 << 20;

#[derive(Clone)]
pub struct Executor {
    start: Rc<dyn Fn(Work) -> Option<JoinHandle<()>>>,
    wake: Waker,
}

/// A result that is still to come. Dropping it ends the work, and that work's processes.
pub struct Task<T> {
    result: oneshot::Receiver<T>,
    worker: Option<Worker>,
}

struct Worker {
    cancel: Option<oneshot::Sender<()>>,
    thread: Option<JoinHandle<()>>,
}

pub enum Progress<T> {
    Running,
    Ended(T),
    /// It ended without a result, as when no thread could be started for it.
    Lost,
}

pub const LOST: &str = "it was cut off";

/// One worker is enough for sockets, pipes and timers. It is never shut down, since the process may end in the middle of a pull.
pub fn runtime() -> anyhow::Result<Handle> {
    static RUNTIME: OnceLock<Runtime> = OnceLock::new();
    let runtime = Builder::new_multi_thread()
        .worker_threads(1)
        .enable_all()
        .build()
        .context("cannot start a thread")?;
    Ok(RUNTIME.get_or_init(|| runtime).handle().clone())
}

impl Executor {
    pub fn threads(runtime: Handle, wake: Waker) -> Self {
        let start = move |work| {
            let runtime = runtime.clone();
            let thread = thread::Builder::new().stack_size(STACK_BYTES).spawn(move || runtime.block_on(work));
            thread.inspect_err(|error| tracing::warn!("cannot start a thread: {error}")).ok()
        };
        Self::new(start, wake)
    }

    /// For commands that wait for each task themselves.
    pub fn without_loop(runtime: Handle) -> Self {
        Self::threads(runtime, Arc::new(|| ()))
    }

    pub fn new(start: impl Fn(Work) -> Option<JoinHandle<()>> + 'static, wake: Waker) -> Self {
        Self { start: Rc::new(start), wake }
    }

    /// Wakes the loop when `work` ends.
    pub fn spawn<T: Send + 'static>(&self, work: impl Future<Output = T> + Send + 'static) -> Task<T> {
        self.spawn_boxed(Box::pin(work), Box::new(|_| true))
    }

    /// Wakes the loop only for a result that `is_news`. Any other can wait for the next pass.
    pub fn spawn_boxed<T: Send + 'static>(
        &self,
        work: Pin<Box<dyn Future<Output = T> + Send>>,
        is_news: Box<dyn FnOnce(&T) -> bool + Send>,
    ) -> Task<T> {
        let ((sender, result), wake) = (oneshot::channel(), self.wake.clone());
        let worker = self.start(Box::pin(async move {
            let result = work.await;
            let is_news = is_news(&result);
            let _ = sender.send(result);
            if is_news {
                wake();
            }
        }));
        Task { result, worker: Some(worker) }
    }

    fn start(&self, work: Work) -> Worker {
        let (cancel, cancelled) = oneshot::channel();
        let until_cancelled = async move {
            tokio::select! {
                biased;
                Ok(()) = cancelled => {}
                () = work => {}
            }
        };
        Worker { cancel: Some(cancel), thread: (self.start)(Box::pin(until_cancelled.in_current_span())) }
    }
}

impl<T> Task<T> {
    /// For one result of work that is done for several at once.
    pub fn promised() -> (oneshot::Sender<T>, Self) {
        let (sender, result) = oneshot::channel();
        (sender, Self { result, worker: None })
    }

    /// The result is given once.
    pub fn progress(&mut self) -> Progress<T> {
        match self.result.try_recv() {
            Ok(result) => Progress::Ended(result),
            Err(TryRecvError::Empty) => Progress::Running,
            Err(TryRecvError::Closed) => Progress::Lost,
        }
    }

    pub fn is_cancellable(&self) -> bool {
        self.worker.is_some()
    }

    /// Lets the work run to its end, whatever becomes of its result.
    pub fn detach(mut self) {
        if let Some(worker) = &mut self.worker {
            (worker.cancel, worker.thread) = (None, None);
        }
    }

    /// For commands that have no loop.
    pub fn wait(mut self) -> Option<T> {
        let _ = self.worker.as_mut()?.thread.take()?.join();
        self.result.try_recv().ok()
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let _ = self.cancel.take().map(|cancel| cancel.send(()));
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

/// For file work that takes long and cannot be cut off. The task that awaits it can still be dropped at once.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, String> + Send + 'static,
) -> Result<T, String> {
    tokio::task::spawn_blocking(work).await.map_err(|error| error.to_string())?
}

/// How an action is taken up: it is done, or it goes on in the background.
pub enum Applied {
    Done,
    Running(Task<Result<(), Failure>>),
}

/// Why an action failed, with a message for the status.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub class: FailureClass,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FailureClass {
    /// It is tried again after a back-off.
    TryAgain,
    /// Another try would do harm, so the resource is escalated at once.
    NeedsPerson,
    /// A download was cut off, but has got further, so the tries before it do not count.
    GotFurther,
    /// No failure: a download has found that the data budget does not allow it now.
    Waits(Need),
}

impl From<String> for Failure {
    fn from(message: String) -> Self {
        Self { class: FailureClass::TryAgain, message }
    }
}

impl Executor {
    /// Starts an action whose failures are all worth another try.
    pub fn act(&self, work: impl Future<Output = Result<(), String>> + Send + 'static) -> Applied {
        self.act_boxed(Box::pin(work))
    }

    fn act_boxed(&self, work: Pin<Box<dyn Future<Output = Result<(), String>> + Send>>) -> Applied {
        Applied::Running(self.spawn(async { Ok(work.await?) }))
    }
}

impl Applied {
    /// Lets it run to its end unwatched.
    pub fn detach(self) {
        if let Self::Running(task) = self {
            task.detach();
        }
    }

    /// For commands that have no loop.
    pub fn wait(self) -> Result<(), String> {
        match self {
            Self::Done => Ok(()),
            Self::Running(task) => task.wait().ok_or(LOST)?.map_err(|failure| failure.message),
        }
    }
}
