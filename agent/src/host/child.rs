//! Running a program: no shell, a clean environment, a timeout and bounded output.

use std::{
    os::unix::process::{CommandExt, ExitStatusExt},
    path::PathBuf,
    process::{Command, ExitStatus, Stdio},
    time::Duration,
};

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncRead, AsyncReadExt};
use trimtab_fleet::spec::Argv;

use super::root::Root;

const OUTPUT_BYTES: usize = 64 << 10;
const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

pub struct Output {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

/// Of the agent's environment a child gets only `PATH` and `HOME`.
pub fn clean(program: impl Into<PathBuf>) -> Command {
    let mut command = Command::new(program.into());
    command.env_clear().env("LANG", "C.UTF-8").stdin(Stdio::null());
    command.env("PATH", std::env::var_os("PATH").unwrap_or_else(|| DEFAULT_PATH.into()));
    command.envs(std::env::var_os("HOME").map(|home| ("HOME", home)));
    command
}

/// A fleet's command, run in `dir`. Under a `root`, a program that is managed there is found there.
pub fn declared(argv: &Argv, dir: Option<&str>, root: &Root) -> Command {
    let (dir, name) = (root.outside(dir.unwrap_or("/")), argv.program.as_str());
    let program = match name.find('/') {
        None => name.into(),
        Some(0) => Some(root.outside(name)).filter(|managed| managed.exists()).unwrap_or_else(|| name.into()),
        Some(_) => dir.join(name),
    };
    let mut command = clean(program);
    command.args(&argv.arguments).envs(root.prefix().map(|prefix| ("TRIMTAB_ROOT", prefix)));
    command.current_dir(dir);
    command
}

pub async fn run(mut command: Command, timeout: Duration) -> Result<Output, String> {
    /// Ends whatever the program left running, also when this future is dropped.
    struct Group(Option<Pid>);

    impl Drop for Group {
        fn drop(&mut self) {
            let _ = self.0.map(|group| kill_process_group(group, Signal::KILL));
        }
    }

    let name = command.get_program().to_string_lossy().into_owned();
    command.process_group(0).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = tokio::process::Command::from(command)
        .spawn()
        .map_err(|error| format!("cannot run {name}: {error}"))?;
    let group = Group(child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)));
    let (stdout, stderr) = (child.stdout.take(), child.stderr.take());
    let (mut out, mut err, mut status) = (Vec::new(), Vec::new(), None);
    let exit = async {
        status = Some(child.wait().await);
        drop(group);
    };
    let _ = tokio::time::timeout(timeout, async {
        tokio::join!(exit, drain(stdout, &mut out), drain(stderr, &mut err))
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
    let _ = (&mut pipe).take(OUTPUT_BYTES as u64).read_to_end(kept).await;
    let _ = tokio::io::copy(&mut pipe, &mut tokio::io::sink()).await;
}

/// "exited with status 3" or "was killed by signal 9".
pub fn ending(status: ExitStatus) -> String {
    match status.signal() {
        Some(signal) => format!("was killed by signal {signal}"),
        None => format!("exited with status {}", status.code().unwrap_or_default()),
    }
}

impl Output {
    /// The line most likely to say what went wrong.
    pub fn last_words(&self) -> &str {
        [&self.stderr, &self.stdout]
            .into_iter()
            .find_map(|text| text.lines().rfind(|line| !line.trim().is_empty()))
            .unwrap_or_default()
            .trim()
    }
}
