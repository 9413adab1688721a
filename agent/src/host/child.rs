//! Running a program: no shell, a clean environment, a timeout and bounded output.

use std::{
    io,
    os::unix::process::{CommandExt, ExitStatusExt},
    path::PathBuf,
    process::{Command, ExitStatus, Stdio},
    time::Duration,
};

use rustix::process::{Pid, Signal, geteuid, kill_process_group, set_parent_process_death_signal};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use trimtab_fleet::spec::{Argv, command::Context};

use super::{accounts, root::Root};

/// What is kept of each stream: its start, and its end, where errors are.
const HEAD_BYTES: u64 = 1 << 20;
const TAIL_BYTES: usize = 4 << 10;
const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

pub struct Output {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

/// The agent's `PATH`. Under systemd a commit can set that, so it cannot take away the usual folders there.
fn search_path() -> std::ffi::OsString {
    let Some(mut path) = std::env::var_os("PATH") else { return DEFAULT_PATH.into() };
    if std::env::var_os("INVOCATION_ID").is_some() {
        path.push(format!(":{DEFAULT_PATH}"));
    }
    path
}

/// Of the agent's environment a child gets only `PATH` and `HOME`.
pub fn clean(program: impl Into<PathBuf>) -> Command {
    let mut command = Command::new(program.into());
    command.env_clear().env("LANG", "C.UTF-8").stdin(Stdio::null());
    command.env("PATH", search_path());
    // systemd sets none for a unit without `User=`.
    command.envs(std::env::home_dir().map(|home| ("HOME", home)));
    command
}

/// Runs one of the system's own programs, and returns what it has printed.
pub async fn tool(program: &str, arguments: &[&str], timeout: Duration) -> Result<String, String> {
    let mut command = clean(program);
    command.args(arguments);
    succeed(command, b"", timeout).await
}

/// A fleet's command. Under a `root`, a program that is managed there is found there.
#[allow(unsafe_code)]
pub fn declared(argv: &Argv, context: &Context, root: &Root) -> Result<Command, String> {
    let (dir, name) = (root.outside(context.dir.as_deref().unwrap_or("/")), argv.program.as_str());
    if context.dir.is_some() && !dir.is_dir() {
        return Err(format!("its directory {} does not exist: declare it as a `dir`", dir.display()));
    }
    let program = match name.find('/') {
        None => name.into(),
        Some(0) => Some(root.outside(name)).filter(|managed| managed.exists()).unwrap_or_else(|| name.into()),
        Some(_) => dir.join(name),
    };
    let mut command = clean(program);
    command.args(&argv.arguments).envs(root.prefix().map(|prefix| ("TRIMTAB_ROOT", prefix)));
    command.current_dir(dir);
    // What the agent ignores, as under `nohup`, a service would ignore too, and never reload or stop.
    // SAFETY: only system calls.
    unsafe {
        command.pre_exec(|| {
            for signal in
                [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM, libc::SIGUSR1, libc::SIGUSR2]
            {
                libc::signal(signal, libc::SIG_DFL);
            }
            Ok(())
        });
    }
    let user = context.user.as_ref().map(|name| accounts::user(root, name)).transpose()?;
    if let Some(user) = user.filter(|user| user.uid != geteuid().as_raw()) {
        command.env("HOME", &user.home);
        // SAFETY: only system calls, which take no lock, and `groups` is a live slice of the length given.
        unsafe {
            command.pre_exec(move || {
                let failed = libc::setgroups(user.groups.len(), user.groups.as_ptr()) != 0
                    || libc::setgid(user.gid) != 0
                    || libc::setuid(user.uid) != 0;
                if failed { Err(io::Error::last_os_error()) } else { Ok(()) }
            });
        }
    }
    command.envs(context.env.iter());
    Ok(command)
}

/// Has the program end if the agent is killed, so that the next agent does not run a second beside it.
#[allow(unsafe_code)]
pub fn tied(mut command: Command) -> Command {
    // SAFETY: one system call.
    unsafe { command.pre_exec(|| Ok(set_parent_process_death_signal(Some(Signal::KILL))?)) };
    command
}

/// Runs one of the system's own tools, which must succeed. Returns what it printed.
pub async fn succeed(command: Command, input: &[u8], timeout: Duration) -> Result<String, String> {
    let name = command.get_program().display().to_string();
    let output = feed(command, input, timeout).await?;
    if output.status.success() { Ok(output.stdout) } else { Err(format!("{name} {}", output.failure())) }
}

pub async fn run(command: Command, timeout: Duration) -> Result<Output, String> {
    feed(command, b"", timeout).await
}

/// Ends whatever a program has left running, when it is dropped.
pub struct ProcessGroup(Option<Pid>);

impl ProcessGroup {
    pub fn of(leader: &tokio::process::Child) -> Self {
        Self(leader.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)))
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        let _ = self.0.map(|group| kill_process_group(group, Signal::KILL));
    }
}

/// [`run`], with `input` on the program's standard input.
pub async fn feed(mut command: Command, input: &[u8], timeout: Duration) -> Result<Output, String> {
    let name = command.get_program().to_string_lossy().into_owned();
    command.process_group(0).stdout(Stdio::piped()).stderr(Stdio::piped());
    if !input.is_empty() {
        command.stdin(Stdio::piped());
    }
    let mut command = tokio::process::Command::from(command);
    let mut child = command.spawn();
    // A program that was just written is busy while any thread's fork still has it open.
    for _ in 0..20 {
        if child.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::ExecutableFileBusy) {
            tokio::time::sleep(Duration::from_millis(50)).await;
            child = command.spawn();
        }
    }
    let mut child = child.map_err(|error| format!("cannot run {name}: {error}"))?;
    let stdin = child.stdin.take();
    let give = async {
        if let Some(mut stdin) = stdin {
            // A program need not read its input.
            let _ = stdin.write_all(input).await;
        }
    };
    let group = ProcessGroup::of(&child);
    let (stdout, stderr) = (child.stdout.take(), child.stderr.take());
    let (mut out, mut err, mut status) = (Vec::new(), Vec::new(), None);
    let exit = async {
        status = Some(child.wait().await);
        drop(group);
    };
    let _ = tokio::time::timeout(timeout, async {
        tokio::join!(exit, give, drain(stdout, &mut out), drain(stderr, &mut err))
    })
    .await;
    let status = status.ok_or_else(|| format!("{name} did not finish in {} s", timeout.as_secs_f32()))?;
    let text = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).into_owned();
    Ok(Output {
        status: status.map_err(|error| format!("cannot wait for {name}: {error}"))?,
        stdout: text(out),
        stderr: text(err),
    })
}

async fn drain(pipe: Option<impl AsyncRead + Unpin>, kept: &mut Vec<u8>) {
    let Some(mut pipe) = pipe else { return };
    let _ = (&mut pipe).take(HEAD_BYTES).read_to_end(kept).await;
    let (head, mut chunk) = (kept.len(), vec![0; TAIL_BYTES]);
    while let Ok(count @ 1..) = pipe.read(&mut chunk).await {
        kept.extend(&chunk[..count]);
        kept.drain(head..kept.len().saturating_sub(TAIL_BYTES).max(head));
    }
}

/// "exited with status 3" or "was killed by signal 9".
pub fn ending(status: ExitStatus) -> String {
    match status.signal() {
        Some(signal) => format!("was killed by signal {signal}"),
        None => format!("exited with status {}", status.code().unwrap_or_default()),
    }
}

impl Output {
    /// The rest of a sentence that starts with the program's name.
    pub fn failure(&self) -> String {
        match self.last_line() {
            "" => ending(self.status),
            words => format!("{}, saying \"{words}\"", ending(self.status)),
        }
    }
    /// The line most likely to say what went wrong.
    pub fn last_line(&self) -> &str {
        [&self.stderr, &self.stdout]
            .into_iter()
            .find_map(|text| text.lines().rfind(|line| !line.trim().is_empty()))
            .unwrap_or_default()
            .trim()
    }
}

/// Whether `program` is on the agent's `PATH`.
pub fn is_installed(program: &str) -> bool {
    std::env::split_paths(&search_path()).any(|folder| folder.join(program).is_file())
}
