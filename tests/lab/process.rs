//! A process that a test started, and that ends with the test.

use std::process::{Child, Command, ExitStatus};

use rustix::process::{Pid, Signal, kill_process};

use crate::eventually;

pub struct Process(Child);

impl Process {
    pub fn start(mut command: Command) -> Self {
        Self(command.spawn().unwrap())
    }

    pub fn id(&self) -> u32 {
        self.0.id()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.0), signal).unwrap();
    }

    /// Asks it to end, and waits until it has.
    pub fn stop(mut self, signal: Signal) -> ExitStatus {
        self.signal(signal);
        eventually(|| self.0.try_wait().unwrap(), Option::is_some).unwrap()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // After a failure, a demo must still get the chance to end its own processes.
        if std::thread::panicking() && matches!(self.0.try_wait(), Ok(None)) {
            let _ = kill_process(Pid::from_child(&self.0), Signal::TERM);
            let _ = (0..100).find(|_| {
                std::thread::sleep(std::time::Duration::from_millis(20));
                !matches!(self.0.try_wait(), Ok(None))
            });
        }
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
