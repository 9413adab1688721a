//! Noticing that something between the device and the server keeps the line from lasting.

use std::time::Duration;

use tokio::{sync::watch, time::Instant};
use trimtab_fleet::duration::roughly;

/// A line has lasted once it is this many heartbeats old.
const LASTING: u32 = 3;
/// So many young lines in a row are no accident.
const TOO_MANY: u32 = 3;

#[derive(Default)]
pub struct LineWatch {
    pub heartbeat: Duration,
    opened_at: Option<Instant>,
    young_ends: u32,
    warning: watch::Sender<Option<String>>,
}

impl LineWatch {
    /// What the status should say, if anything.
    pub fn warning(&self) -> watch::Receiver<Option<String>> {
        self.warning.subscribe()
    }

    fn say(&self, warning: Option<String>) {
        self.warning.send_if_modified(|last| std::mem::replace(last, warning.clone()) != warning);
    }

    pub fn opened(&mut self) {
        self.opened_at = Some(Instant::now());
        if self.young_ends < TOO_MANY {
            self.say(None);
        }
    }

    pub fn used(&mut self) {
        if self.opened_at.take_if(|at| at.elapsed() >= self.heartbeat.saturating_mul(LASTING)).is_some() {
            self.young_ends = 0;
            self.say(None);
        }
    }

    /// That explains why the last lines have ended.
    pub fn server_has_restarted(&mut self) {
        self.young_ends = 0;
    }

    /// The line has ended, and the server has not said why.
    pub fn cut(&mut self) {
        self.young_ends = self.young_ends.saturating_add(self.opened_at.take().is_some().into());
        if self.young_ends >= TOO_MANY {
            self.say(Some(format!(
                "the stream to the server keeps being cut, and each new one costs data: let any proxy allow a longer silence than the heartbeat of {}, or lower `heartbeat`",
                roughly(self.heartbeat)
            )));
        }
    }
}
