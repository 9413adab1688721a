//! The demo's processes, and ending every one of them.
//!
//! Services are made to outlive their agent. The demo adopts whatever is orphaned below it, so
//! ending its own children until it has none ends them all, and nothing else.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    os::unix::process::CommandExt,
    path::Path,
    process::{ChildStdout, Command, Stdio},
};

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, WaitOptions, getpid, kill_process, set_child_subreaper, wait};

pub struct Processes {
    names: BTreeMap<i32, String>,
}

impl Processes {
    pub fn new() -> Result<Self> {
        set_child_subreaper(Some(getpid())).context("cannot adopt the demo's services")?;
        Ok(Self { names: BTreeMap::new() })
    }

    /// This program again, out of reach of the terminal's Ctrl-C and of any proxy.
    pub fn command(&self, folder: &Path, subcommand: &str, log: &str) -> Result<Command> {
        let mut command = Command::new(std::env::current_exe()?);
        command.arg(subcommand).current_dir(folder).process_group(0).env("NO_PROXY", "*");
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(File::create(folder.join(log))?);
        Ok(command)
    }

    pub fn start(&mut self, name: &str, command: &mut Command) -> Result<Option<ChildStdout>> {
        let mut child = command.spawn().with_context(|| format!("cannot start {name}"))?;
        self.names.insert(Pid::from_child(&child).as_raw_pid(), name.into());
        Ok(child.stdout.take())
    }

    pub fn reap(&mut self) {
        while let Ok(Some((pid, _))) = wait(WaitOptions::NOHANG) {
            if let Some(name) = self.names.remove(&pid.as_raw_pid()) {
                remark!("{name} has stopped. Its log is in the demo's folder.");
            }
        }
    }
}

impl Drop for Processes {
    fn drop(&mut self) {
        // An id stays ours until we wait for it, so none of these can have gone to another process.
        loop {
            children().for_each(|child| kill_process(child, Signal::KILL).unwrap_or_default());
            if matches!(wait(WaitOptions::empty()), Err(rustix::io::Errno::CHILD)) {
                return;
            }
        }
    }
}

fn children() -> impl Iterator<Item = Pid> {
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(|entry| {
        let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        let stat = fs::read(entry.path().join("stat")).ok()?;
        let parent: i32 =
            String::from_utf8_lossy(&stat).rsplit_once(')')?.1.split_whitespace().nth(1)?.parse().ok()?;
        (parent == getpid().as_raw_pid()).then_some(pid)
    })
}
