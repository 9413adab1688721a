//! Doing work in a throwaway process.
//!
//! A template can ask for any amount of memory in a few steps, and a failed allocation ends a
//! Rust process. A commit that did that to the agent could not be undone by a push.

use std::{
    fs,
    io::{self, BufWriter, Read, Write},
    panic::{AssertUnwindSafe, catch_unwind},
};

use rustix::process::{
    Pid, Resource, Rlimit, Signal, WaitOptions, set_parent_process_death_signal, setrlimit, waitpid,
};
use serde::{Serialize, de::DeserializeOwned};

const MEMORY: u64 = 256 << 20;
const SECONDS: u32 = 120;
const TRIES: usize = 5;

/// Whether the work may write to standard error.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stderr {
    Silent,
    /// Only for a process that has no other thread.
    Heard,
}

/// Fails if `work`, which must be pure, takes too much memory or time.
pub fn within_bounds<T: Serialize + DeserializeOwned>(
    stderr: Stderr,
    mut work: impl FnMut() -> T,
) -> Result<T, String> {
    // If no process can be had, the work goes unguarded: that is better than a device that cannot update.
    let Some(sent) = (0..TRIES).find_map(|_| in_child(stderr, &mut work)) else { return Ok(work()) };
    serde_json::from_slice(&sent).map_err(|_| {
        format!(
            "rendering takes more than {} MiB or {SECONDS} s: look for a template that builds a huge value, and mend it",
            MEMORY >> 20
        )
    })
}

/// What the child has sent. `None` if it never got to the work.
#[allow(unsafe_code)]
fn in_child<T: Serialize>(stderr: Stderr, work: impl FnOnce() -> T) -> Option<Vec<u8>> {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let in_use = status
        .lines()
        .find_map(|line| line.strip_prefix("VmData:")?.trim().strip_suffix(" kB")?.parse::<u64>().ok());
    let limit = |bytes| Rlimit { current: bytes, maximum: bytes };
    let (mut reader, writer) = io::pipe().ok()?;
    // SAFETY: the child runs only pure code, which takes no lock but the allocator's. It leaves by `_exit`, so it
    // runs none of the parent's destructors.
    let child = unsafe {
        let child = libc::fork();
        if child == 0 {
            let _ = set_parent_process_death_signal(Some(Signal::KILL));
            let _ = setrlimit(Resource::Core, limit(Some(0)));
            let _ = setrlimit(Resource::Data, limit(in_use.map(|kib| kib * 1024 + MEMORY)));
            if stderr == Stderr::Silent {
                libc::close(libc::STDERR_FILENO);
            }
            // The allocator stays locked if another thread was in it at the fork. That is not the work's fault.
            libc::alarm(2);
            let mut out = std::hint::black_box(BufWriter::new(writer));
            let _ = out.write_all(b" ").and_then(|()| out.flush());
            libc::alarm(SECONDS);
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
    let _ = rustix::io::retry_on_intr(|| waitpid(Some(child), WaitOptions::empty()));
    (!sent.is_empty()).then_some(sent)
}
