//! The one way from an async worker to work that blocks or goes through the fleet.

use tokio::sync::Semaphore;
use tracing::Span;

/// Each kind of work has threads of its own, so that a queue of one kind delays no other.
///
/// Together they are far fewer than tokio's 512, and what waits for one takes no thread.
#[derive(Clone, Copy)]
pub enum Pool {
    /// What devices send, which waits for the writer.
    Intake,
    /// Finding out who sends a request.
    Access,
    Commands,
    /// Each may take a connection to the database, and hold a view of every device.
    Queries,
    /// Short calls to the system, such as reading a file or starting a process.
    System,
}

static THREADS: [Semaphore; 5] = [
    Semaphore::const_new(64),
    Semaphore::const_new(8),
    Semaphore::const_new(8),
    Semaphore::const_new(8),
    Semaphore::const_new(8),
];

impl Pool {
    /// In the caller's span. Work that has begun runs to its end, even if the client goes away.
    pub async fn run<T: Send + 'static>(self, work: impl FnOnce() -> T + Send + 'static) -> T {
        let (permit, span) = (THREADS[self as usize].acquire().await, Span::current());
        let task = tokio::task::spawn_blocking(move || {
            let _permit = permit;
            span.in_scope(work)
        });
        // The runtime is never shut down, so only a panic can end the task early.
        task.await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
    }
}

#[cfg(test)]
mod tests {
    use std::{sync::Arc, time::Duration};

    use super::*;

    #[tokio::test]
    async fn a_query_runs_while_more_reports_wait_than_there_are_threads() -> anyhow::Result<()> {
        let writer = Arc::new(tokio::sync::Mutex::new(()));
        let held = writer.lock().await;
        let report = |_| {
            let writer = writer.clone();
            tokio::spawn(Pool::Intake.run(move || drop(writer.blocking_lock())))
        };
        let reports: Vec<_> = (0..1000).map(report).collect();
        // On this one worker, the query is started after every report has been.
        let query = tokio::spawn(Pool::Queries.run(|| ()));
        tokio::time::timeout(Duration::from_secs(60), query).await??;
        assert!(!reports.iter().any(|report| report.is_finished()));
        drop(held);
        for report in reports {
            report.await?;
        }
        Ok(())
    }
}
