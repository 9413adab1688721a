//! The last agent.toml under which the repo answered. It lies beside the file, since only the file names `state_dir`.

use std::{
    fs, io,
    path::{Path, PathBuf},
    time::Duration,
};

use trimtab_fleet::{Problem, means::FALLBACK_SUFFIX, secrets::Concealed};
use trimtab_sys::record;

use crate::host::uptime;

/// The time between two tries at a copy that cannot be written.
const RETRY: Duration = Duration::from_secs(600);

pub fn beside(file: &Path) -> PathBuf {
    let mut name = file.as_os_str().to_owned();
    name.push(FALLBACK_SUFFIX);
    name.into()
}

/// The text that this process runs on.
#[derive(Clone, Debug)]
pub struct Loaded {
    /// An address in it may hold a password.
    text: Concealed<Vec<u8>>,
    is_fallback: bool,
    has_worked: bool,
    /// When the copy could last not be written, and what to say of that.
    failure: Option<(Duration, Option<String>)>,
}

impl Loaded {
    pub fn new(text: Vec<u8>) -> Self {
        Self { text: Concealed::new(text), is_fallback: false, has_worked: false, failure: None }
    }

    pub fn fallback(text: Vec<u8>) -> Self {
        Self { is_fallback: true, has_worked: true, ..Self::new(text) }
    }

    /// Whether another text has worked, and this one has yet to.
    pub fn is_untried(&self, file: &Path) -> bool {
        !self.has_worked && fs::read(beside(file)).is_ok_and(|kept| kept != *self.text.expose())
    }

    /// Makes this text the fallback, once it has worked. Returns a warning if it cannot.
    pub fn keep(&mut self, file: &Path, repo_has_answered: bool) -> Option<String> {
        self.has_worked |= repo_has_answered;
        let copy = beside(file);
        if !self.has_worked || fs::read(&copy).is_ok_and(|kept| kept == *self.text.expose()) {
            self.failure = None;
        } else if self.failure.as_ref().is_none_or(|(at, _)| uptime() >= *at + RETRY) {
            self.failure = record::write_bytes(&copy, self.text.expose()).err().map(|error| {
                // Where the agent may not write at all, it cannot spoil agent.toml either.
                let is_meant = matches!(
                    error.kind(),
                    io::ErrorKind::ReadOnlyFilesystem | io::ErrorKind::PermissionDenied
                );
                let warning = format!(
                    "cannot keep a copy of agent.toml in {} ({error}): check the disk",
                    copy.display()
                );
                (uptime(), (!is_meant).then_some(warning))
            });
        }
        self.failure.as_ref()?.1.clone()
    }

    /// A warning if the agent has not started on `file`, or could not start on it now. `fault` reads a text of it.
    pub fn compare(&self, file: &Path, fault: impl FnOnce(&[u8]) -> Option<Problem>) -> Option<String> {
        let fault = match fs::read(file) {
            Ok(text) if text == *self.text.expose() => return None,
            Ok(text) => fault(&text).map(|problem| problem.to_string()),
            Err(error) => Some(format!("cannot read {}: {error}", file.display())),
        };
        let copy = beside(file);
        match (fault, self.is_fallback) {
            (Some(fault), true) => Some(format!(
                "{fault}. The agent runs on the last agent.toml that worked, {}: mend the file, and restart the agent",
                copy.display()
            )),
            (Some(fault), false) => {
                Some(format!("{fault}. The agent cannot start again on that file: mend it"))
            }
            (None, true) => Some(format!(
                "{} is valid again, but the agent still runs on {}: restart it",
                file.display(),
                copy.display()
            )),
            (None, false) => None,
        }
    }
}
