//! Doing work in a throwaway process.
//!
//! A template can ask for any amount of memory in a few steps, and a failed allocation ends a
//! Rust process. A commit that did that to the agent could not be undone by a push.

use std::{
    fs,
    io::{self, BufWriter, Read, Write},
    panic::{AssertUnwindSafe, catch_unwind},
    time::Duration,
};

use rustix::process::{
    Pid, Resource, Rlimit, Signal, WaitOptions, getrlimit, set_parent_process_death_signal, setrlimit,
    waitpid,
};
use serde::{Serialize, de::DeserializeOwned};

const MEMORY: u64 = 256 << 20;
/// Of processor time, so that a busy machine does not count against the work.
const SECONDS: u64 = 120;
/// By the clock. A child that has not had its share of the processor by then is given up.
const STARVED_SECONDS: u32 = 600;
const TRIES: usize = 5;

/// Whether the work may write to standard error.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stderr {
    Silent,
    /// Only for a process that has no other thread.
    Heard,
}

/// Why the work gave no result.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    /// The work is at fault, and would fail again.
    #[error(
        "rendering takes more than {} MiB or {SECONDS} s: look for a template that builds a huge value, and mend it",
        MEMORY >> 20
    )]
    Exceeded,
    /// Something else ended it, which says nothing about the work.
    #[error("{0}")]
    Interrupted(String),
}

/// How long to wait before work is tried again that has been interrupted `times` in a row.
pub fn retry_after(times: u32) -> Duration {
    Duration::from_secs(1 << times.min(10))
}

/// As [`try_within_bounds`], for a caller that treats every failure alike.
pub fn within_bounds<T: Serialize + DeserializeOwned>(
    stderr: Stderr,
    work: impl FnMut() -> T,
) -> Result<T, String> {
    try_within_bounds(stderr, work).map_err(|failure| failure.to_string())
}

/// Fails if `work`, which must be pure, takes too much memory or time.
pub fn try_within_bounds<T: Serialize + DeserializeOwned>(
    stderr: Stderr,
    mut work: impl FnMut() -> T,
) -> Result<T, Failure> {
    let mut last = None;
    for _ in 0..TRIES {
        last = in_child(stderr, &mut work).or(last);
        if last.as_ref().is_some_and(|ended| !ended.sent.is_empty()) {
            break;
        }
    }
    // If no process can be had, the work goes unguarded: that is better than a device that cannot update.
    let Some(ended) = last else { return Ok(work()) };
    serde_json::from_slice(&ended.sent).map_err(|_| ended.failure())
}

struct Ended {
    /// Empty if the child never got to the work.
    sent: Vec<u8>,
    signal: Option<i32>,
    /// A limit from outside left it less memory than the work may take.
    was_confined: bool,
}

impl Ended {
    fn failure(&self) -> Failure {
        // A failed allocation, a panic and a stack that overflows all end the child from inside.
        let cause = match self.signal {
            Some(libc::SIGALRM) => {
                "rendering got too little of the processor: check the machine's load".into()
            }
            Some(libc::SIGXCPU) => return Failure::Exceeded,
            Some(libc::SIGABRT) if self.was_confined => format!(
                "rendering ran out of memory below its own bound of {} MiB: raise the program's memory limit",
                MEMORY >> 20
            ),
            None | Some(libc::SIGABRT | libc::SIGSEGV) => return Failure::Exceeded,
            Some(signal) => format!("rendering was killed by signal {signal}: check whether memory is short"),
        };
        Failure::Interrupted(cause)
    }
}

/// `None` if there was no child.
#[allow(unsafe_code)]
fn in_child<T: Serialize>(stderr: Stderr, work: impl FnOnce() -> T) -> Option<Ended> {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let bound = |name: &str| {
        let kib = |line: &str| line.strip_prefix(name)?.trim().strip_suffix(" kB")?.parse::<u64>().ok();
        status.lines().find_map(kib).map(|kib| kib * 1024 + MEMORY)
    };
    let (data, mapped) = (bound("VmData:"), bound("VmSize:"));
    let was_confined = [(getrlimit(Resource::Data).maximum, data), (getrlimit(Resource::As).current, mapped)]
        .into_iter()
        .any(|(limit, bound)| limit.is_some() && limit < bound);
    let limit = |bytes| Rlimit { current: bytes, maximum: bytes };
    let (mut reader, writer) = io::pipe().ok()?;
    // SAFETY: the child runs only pure code, which takes no lock but the allocator's. It leaves by `_exit`, so it
    // runs none of the parent's destructors.
    let child = unsafe {
        let child = libc::fork();
        if child == 0 {
            let _ = set_parent_process_death_signal(Some(Signal::KILL));
            let _ = setrlimit(Resource::Core, limit(Some(0)));
            let _ = setrlimit(Resource::Data, limit(data));
            // Only the soft limit: the hard one ends a process with SIGKILL, as a lack of memory does.
            let _ = setrlimit(Resource::Cpu, Rlimit { current: Some(SECONDS), ..getrlimit(Resource::Cpu) });
            if stderr == Stderr::Silent {
                libc::close(libc::STDERR_FILENO);
            }
            // The allocator stays locked if another thread was in it at the fork. That is not the work's fault.
            libc::alarm(2);
            let mut out = std::hint::black_box(BufWriter::new(writer));
            let _ = out.write_all(b" ").and_then(|()| out.flush());
            libc::alarm(STARVED_SECONDS);
            let result = catch_unwind(AssertUnwindSafe(work));
            let sent = result.is_ok_and(|result| serde_json::to_writer(&mut out, &result).is_ok());
            libc::_exit(i32::from(!sent || out.flush().is_err()));
        }
        child
    };
    drop(writer);
    let child = Pid::from_raw(child.max(0))?;
    let mut sent = Vec::new();
    let _ = reader.read_to_end(&mut sent);
    let status = rustix::io::retry_on_intr(|| waitpid(Some(child), WaitOptions::empty()));
    let signal = status.ok().flatten().and_then(|(_, status)| status.terminating_signal());
    Some(Ended { sent, signal, was_confined })
}
