//! Logging a failure once, and not on each round of a job.

use std::fmt::Display;

#[derive(Default)]
pub struct FailureLog {
    last: Option<String>,
}

impl FailureLog {
    /// Logs an error, unless the last round ended in the same.
    pub fn note(&mut self, what: &str, result: Result<(), impl Display>) {
        let error = result.err().map(|error| format!("{error:#}"));
        if let Some(error) = error.as_ref().filter(|_| error != self.last) {
            tracing::error!("{what}: {error}");
        }
        self.last = error;
    }
}
