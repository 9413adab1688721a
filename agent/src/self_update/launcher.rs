//! What the installed agent does before anything else: try a new agent, or give way to one that has proved itself.

use std::{
    env,
    fs::File,
    io,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::Command,
    sync::LazyLock,
    time::Duration,
};

use rustix::process::{Signal, set_parent_process_death_signal};
use trimtab_fleet::{Digest, duration::roughly};

use super::{Candidate, Folder, LAUNCHER, Record, TRIAL};
use crate::{
    host::{boot_id, child::ending, notify, uptime},
    state::sweep,
};

/// The exit status of an agent on trial that has pulled, and has run for `settle`.
pub const PROVED: u8 = 75;
const MOST_STARTS: u32 = 5;

/// Asked for at the start, since an upgrade of the package takes the running program's name away.
static INSTALLED: LazyLock<PathBuf> = LazyLock::new(|| {
    env::var_os(LAUNCHER).map(PathBuf::from).or(env::current_exe().ok()).unwrap_or_default()
});

pub(super) fn installed_digest() -> Option<Digest> {
    File::open(&*INSTALLED).and_then(Digest::of_reader).ok()
}

fn command(program: &Path) -> Command {
    let mut command = Command::new(program);
    command.args(env::args_os().skip(1)).env(LAUNCHER, &*INSTALLED);
    command
}

/// The record, if this is the installed agent and the record is about it.
fn own_record(folder: &Folder) -> Option<Record> {
    LazyLock::force(&INSTALLED);
    let record = env::var_os(LAUNCHER).is_none().then(|| folder.read())?;
    let record = record
        .inspect_err(|error| {
            tracing::warn!("the installed agent runs, since the record of updates cannot be read: {error}")
        })
        .ok()?;
    record.installed.is_some_and(|installed| Some(installed) == installed_digest()).then_some(record)
}

/// For any command but `run`. It returns only if this process is the one to do the work.
pub fn hand_over(state_dir: &Path) {
    let folder = Folder::new(state_dir);
    if let Some(current) = own_record(&folder).and_then(|record| record.current) {
        let _ = command(&folder.program(current)).exec();
    }
}

/// The same for `run`.
#[allow(unsafe_code)]
pub fn launch(state_dir: &Path) {
    let folder = Folder::new(state_dir);
    let Some(mut record) = own_record(&folder) else { return };
    // SAFETY: no handler is installed. A reload must not end the process that watches over a trial.
    unsafe { libc::signal(libc::SIGHUP, libc::SIG_IGN) };
    if let Some(candidate) = record.candidate.take() {
        // Written first, so that an agent that takes the device down with it is not tried again at boot.
        record.reject(candidate.sha256, "was cut off in its trial".into());
        match folder
            .write(&record)
            .map_err(|error| format!("could not be tried: {error}"))
            .and_then(|()| try_out(&folder, &candidate))
        {
            Ok(()) => {
                // Its earlier failures still count, should it fail again.
                record.rejected.iter_mut().for_each(|rejected| rejected.tries -= 1);
                record.previous = record.current.replace(candidate.sha256);
            }
            Err(reason) => {
                record.rejected.iter_mut().for_each(|rejected| rejected.reason.clone_from(&reason))
            }
        }
    }
    while let Some(current) = record.current {
        record.starts = (boot_id(), if record.starts.0 == boot_id() { record.starts.1 + 1 } else { 1 });
        let _ = folder.write(&record);
        tidy(&folder, &record);
        let reason = match record.starts.1 {
            ..=MOST_STARTS => format!("cannot be started: {}", command(&folder.program(current)).exec()),
            _ => format!("ended {MOST_STARTS} times soon after its start"),
        };
        record.reject(current, reason);
        (record.current, record.starts) = (record.previous.take(), Default::default());
    }
    let _ = folder.write(&record);
    tidy(&folder, &record);
}

/// One that was rejected is downloaded again for its next try, in case that it was damaged.
fn tidy(folder: &Folder, record: &Record) {
    let kept = [record.current, record.previous];
    sweep(&folder.0.join("programs"), |name| kept.iter().flatten().any(|sha256| sha256.to_string() == name));
}

/// Runs it as the device's agent until it has proved itself. The error is the rest of a sentence that starts with "it".
#[allow(unsafe_code)]
fn try_out(folder: &Folder, Candidate { sha256, patience, source }: &Candidate) -> Result<(), String> {
    tracing::info!("trying the new agent");
    let mut command = command(&folder.program(*sha256));
    command.env(TRIAL, source).env_remove("NOTIFY_SOCKET").env_remove("WATCHDOG_USEC");
    // SAFETY: one system call.
    unsafe { command.pre_exec(|| Ok(set_parent_process_death_signal(Some(Signal::TERM))?)) };
    let mut child = command.spawn().map_err(|error| format!("cannot be started: {error}"))?;
    notify::ready();
    let deadline = uptime() + *patience;
    loop {
        match child.try_wait() {
            Ok(Some(status)) if status.code() == Some(PROVED.into()) => return Ok(()),
            Ok(Some(status)) => return Err(ending(status)),
            _ if uptime() > deadline => {
                let _ = child.kill().and_then(|()| child.wait());
                return Err(format!("did not pull within {}", roughly(*patience)));
            }
            _ => std::thread::sleep(Duration::from_millis(100)),
        }
        notify::progress();
    }
}

/// Starts over as the installed agent, which finds the candidate. It returns only if that fails.
#[allow(unsafe_code)]
pub fn relaunch() -> io::Error {
    // SAFETY: no handler is installed. An ignored signal stays so across exec.
    unsafe { libc::signal(libc::SIGHUP, libc::SIG_IGN) };
    command(&INSTALLED).env_remove(LAUNCHER).exec()
}
