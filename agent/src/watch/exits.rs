//! The end of a `builtin` service's process, whether or not this agent started it.

use std::collections::HashMap;

use rustix::process::{Pid, PidfdFlags, pidfd_open};
use tokio::{runtime::Handle, task::JoinHandle};

use crate::host::task::Waker;

pub struct Exits {
    runtime: Handle,
    hint: Waker,
    awaited: HashMap<Pid, JoinHandle<()>>,
}

impl Exits {
    pub fn new(runtime: Handle, hint: Waker) -> Self {
        Self { runtime, hint, awaited: HashMap::new() }
    }

    pub fn follow(&mut self, processes: &[Pid]) {
        self.awaited.extract_if(|pid, _| !processes.contains(pid)).for_each(|(_, task)| task.abort());
        for &pid in processes {
            let hint = self.hint.clone();
            let wait = async move {
                match pidfd_open(pid, PidfdFlags::empty()).map(super::awaitable) {
                    Ok(Ok(process)) => drop(process.readable().await),
                    Err(rustix::io::Errno::SRCH) => {}
                    // Linux has had these since 5.3.
                    _ => return,
                }
                hint();
            };
            self.awaited.entry(pid).or_insert_with(|| self.runtime.spawn(wait));
        }
    }
}
