//! Running apt and dpkg.

use std::{
    fs::{self, File},
    os::unix::process::CommandExt,
    path::Path,
    process::{Command, ExitStatus},
    time::Duration,
};

use rustix::process::{Pid, Signal, kill_process_group};

use super::{
    Apt, LOG, NO_SOURCES, Refusal,
    output::{blames_clock, telling_line},
};
use crate::host::{child, data::ByProgram, explain, uptime};

const TIMEOUT: Duration = Duration::from_secs(3600);
const LOG_BYTES: u64 = 1 << 20;

impl Apt {
    pub(super) fn command(&self, program: &str, arguments: &[&str]) -> Command {
        let mut command = child::clean(program);
        command.args(arguments);
        // `systemd-run` has the program among its arguments.
        if self.is_offline && (program.starts_with("apt-") || arguments.contains(&"apt-get")) {
            command.args(NO_SOURCES);
        }
        command.envs(self.machine.proxies()).envs([
            ("DEBIAN_FRONTEND", "noninteractive"),
            ("APT_LISTCHANGES_FRONTEND", "none"),
            ("NEEDRESTART_MODE", "l"),
            ("UCF_FORCE_CONFFOLD", "1"),
        ]);
        command
    }

    pub(super) async fn change(&self, program: &str, arguments: &[&str]) -> Result<(), Refusal> {
        let _counted = (program == "apt-get" && !self.is_offline).then(ByProgram::begin);
        let path = self.machine.state_dir.join(LOG);
        if self.run_logged(program, arguments, &path).await.map_err(Refusal::Other)?.success() {
            return Ok(());
        }
        let log = String::from_utf8_lossy(&fs::read(&path).unwrap_or_default()).into_owned();
        let line = telling_line(&log);
        let message = match blames_clock(&log) && arguments.contains(&"update") {
            true => format!(
                "a source's signature or certificate is newer than the device's clock, which says {:.0}: set the clock",
                jiff::Timestamp::now()
            ),
            false => format!("{program} says \"{line}\": see {}", path.display()),
        };
        Err(if line.contains("Failed to fetch") {
            Refusal::Unfetched(message)
        } else {
            Refusal::Other(message)
        })
    }

    /// Runs in a scope of its own and prints to `path`, so that it ends cleanly even if it restarts the agent.
    async fn run_logged(&self, program: &str, arguments: &[&str], path: &Path) -> Result<ExitStatus, String> {
        // In case that the agent is no longer there to end it. An older systemd cannot limit a scope.
        let limit = (TIMEOUT.as_secs() + 10).to_string();
        let mut command = if self.machine.systemd {
            self.command(
                "systemd-run",
                &[
                    &["--scope", "--quiet", "--collect", "--", "timeout", "--signal=KILL", &limit, program],
                    arguments,
                ]
                .concat(),
            )
        } else {
            self.command(program, arguments)
        };
        // A full disk must not keep a package from being removed.
        if let Ok(log) = File::create(path).and_then(|_| File::options().append(true).open(path)) {
            command.stdout(log.try_clone().map_err(|error| explain("`state_dir`", &error))?).stderr(log);
        }
        command.process_group(0);
        let mut process = tokio::process::Command::from(command)
            .spawn()
            .map_err(|error| format!("cannot run {program}: {error}"))?;
        let deadline = uptime() + TIMEOUT;
        loop {
            if let Ok(status) = tokio::time::timeout(Duration::from_secs(1), process.wait()).await {
                return status.map_err(|error| format!("cannot wait for {program}: {error}"));
            }
            if fs::metadata(path).is_ok_and(|log| log.len() > LOG_BYTES) {
                let _ = File::create(path);
            }
            if uptime() > deadline {
                let group = process.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
                let _ = group.map(|group| kill_process_group(group, Signal::KILL));
                return Err(format!("{program} did not finish in an hour: see {}", path.display()));
            }
        }
    }
}
