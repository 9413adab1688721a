//! Costly observations: those that run beside the pass, and those that it can spare itself.

use std::{io, time::Duration};

use super::{Pass, job::Job, kind::Unobserved};
use crate::host::{entry::Node, uptime};

/// The time between two observations of something that is changing.
const SOON: Duration = Duration::from_secs(1);

impl Pass<'_> {
    /// What is at a path that has no link above it. A running agent does not read a file that has not changed.
    pub fn observe_path(&self, path: &str) -> io::Result<Node> {
        if self.conditions.is_single_run {
            return self.host.root.observe(path);
        }
        self.memory.hashes.borrow_mut().observe(&self.host.root, path, uptime())
    }

    /// The latest result of `observe`, which runs once in each `interval`.
    pub fn look<T>(
        &self,
        job: &mut Job,
        observe: impl Future<Output = Result<T, String>> + Send + 'static,
    ) -> Result<T, Unobserved>
    where
        T: Clone + PartialEq + Send + Sync + 'static,
    {
        let cache = &mut job.memory.observations;
        let latest = cache.latest::<Result<T, String>>();
        if cache.is_due(if cache.is_urgent { SOON } else { self.sampling_period() }) {
            cache.start(&self.host.executor, Box::pin(observe));
        }
        Ok(latest.ok_or(Unobserved::Pending)??)
    }

    /// Has the job's next [`Pass::look`] come soon.
    pub fn look_soon(&mut self, job: &mut Job) {
        let cache = &mut job.memory.observations;
        cache.is_urgent = true;
        self.findings.wake_at(if cache.is_coming() { uptime() } else { cache.began } + SOON);
    }

    /// A little less than `interval`, so that a pass that comes a little early does not skip a round.
    pub fn sampling_period(&self) -> Duration {
        self.desired.settings.interval.get().mul_f32(0.8)
    }
}
