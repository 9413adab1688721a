//! Trying work in a throwaway process first.
//!
//! A template can ask for any amount of memory in a few steps, and a failed allocation ends a
//! Rust process. A commit that did that to the agent could not be undone by a push.

use std::{
    fs,
    panic::{AssertUnwindSafe, catch_unwind},
};

use rustix::process::{
    Pid, Resource, Rlimit, Signal, WaitOptions, set_parent_process_death_signal, setrlimit, waitpid,
};

const MEMORY: u64 = 256 << 20;
const SECONDS: u32 = 120;

/// Fails if `work`, which must be pure, takes too much memory or time. Its result is thrown away.
#[allow(unsafe_code)]
pub fn within_bounds(work: impl FnOnce()) -> Result<(), String> {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let in_use = status
        .lines()
        .find_map(|line| line.strip_prefix("VmData:")?.trim().strip_suffix(" kB")?.parse::<u64>().ok());
    let limit = |bytes| Rlimit { current: bytes, maximum: bytes };
    // SAFETY: the child runs only pure code, which takes no lock but the allocator's, and libc makes
    // that safe across fork. It leaves by `_exit`, so it runs none of the parent's destructors.
    let child = unsafe {
        let child = libc::fork();
        if child == 0 {
            let _ = set_parent_process_death_signal(Some(Signal::KILL));
            let _ = setrlimit(Resource::Core, limit(Some(0)));
            let _ = setrlimit(Resource::Data, limit(in_use.map(|kib| kib * 1024 + MEMORY)));
            libc::close(libc::STDERR_FILENO);
            libc::alarm(SECONDS);
            libc::_exit(i32::from(catch_unwind(AssertUnwindSafe(work)).is_err()));
        }
        child
    };
    // If no process can be had, the work goes untried: that is better than a device that cannot update.
    let Some(child) = Pid::from_raw(child.max(0)) else { return Ok(()) };
    match rustix::io::retry_on_intr(|| waitpid(Some(child), WaitOptions::empty())) {
        Ok(Some((_, status))) if status.exit_status() != Some(0) => Err(format!(
            "rendering takes more than {} MiB or {SECONDS} s: look for a template that builds a huge value, and mend it",
            MEMORY >> 20
        )),
        _ => Ok(()),
    }
}
