//! git-upload-pack through the system's `ssh`.

use std::{io::ErrorKind, os::unix::process::ExitStatusExt, path::Path, process::Stdio};

use rustix::process::Signal;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    process::{Child, Command},
    runtime::Handle,
};
use trimtab_fleet::text::clipped;

use super::{Access, tunnel::Tunnel};
use crate::{
    PullError,
    address::SshAddress,
    budget::{Budget, Excuse},
    wire::Incoming,
};

pub struct Connection {
    child: Child,
    runtime: Handle,
    _tunnel: Option<Tunnel>,
}

pub struct Output<'a> {
    connection: &'a mut Connection,
    budget: &'a Budget,
}

impl Connection {
    pub fn open(
        address: &SshAddress,
        access: &Access,
        runtime: &Handle,
        budget: &Budget,
    ) -> Result<Self, PullError> {
        let SshAddress { user, host, port, path } = address;
        let tunnel = budget.wait(runtime, Tunnel::open(host, port.unwrap_or(22), &access.web))??;

        let mut options = [
            "BatchMode=yes",
            "SendEnv=GIT_PROTOCOL",
            "ConnectTimeout=30",
            "LogLevel=ERROR",
            "ForwardAgent=no",
            "UpdateHostKeys=no",
        ]
        .map(String::from)
        .to_vec();
        if let Some(key) = &access.ssh_key {
            options.extend([file_option("IdentityFile", key), "IdentitiesOnly=yes".into()]);
        }
        // Commits are signed and key sign-in gives nothing away, so an impostor can only withhold.
        // A remembered host key would add little, and cut the device off when the host replaces it.
        options.extend(match &access.known_hosts {
            Some(file) => [file_option("UserKnownHostsFile", file), "StrictHostKeyChecking=yes".into()],
            None => ["UserKnownHostsFile=/dev/null".into(), "StrictHostKeyChecking=no".into()],
        });
        options.push("GlobalKnownHostsFile=/dev/null".into());
        options.extend(user.iter().map(|user| format!("User={user}")));
        match &tunnel {
            None => options.extend(port.map(|port| format!("Port={port}"))),
            Some(tunnel) => {
                let alias =
                    port.filter(|port| *port != 22).map_or(host.clone(), |port| format!("[{host}]:{port}"));
                options.extend([
                    "HostName=127.0.0.1".into(),
                    format!("Port={}", tunnel.port),
                    format!("HostKeyAlias={alias}"),
                ]);
            }
        }

        let mut command = Command::new("ssh");
        command.args(options.iter().flat_map(|option| ["-o", option])).args(["-T", "--", host]);
        // The host's shell reads this line; that is how Git over SSH works.
        command.arg(format!("git-upload-pack '{}'", path.replace('\'', "'\\''")));
        command.env("GIT_PROTOCOL", "version=2").env_remove("NOTIFY_SOCKET");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        let _context = runtime.enter();
        let child = command.spawn().map_err(|error| {
            let fix = if matches!(error.kind(), ErrorKind::OutOfMemory | ErrorKind::WouldBlock) {
                budget.excuse(Excuse::Starved);
                "check whether memory or processes are short"
            } else {
                "install openssh-client"
            };
            PullError::Unreachable(format!("cannot run ssh ({error}): {fix}"))
        })?;
        Ok(Self { child, runtime: runtime.clone(), _tunnel: tunnel })
    }

    pub fn ask<'a>(
        &'a mut self,
        request: Option<Vec<u8>>,
        budget: &'a Budget,
    ) -> Result<Output<'a>, PullError> {
        if let Some((request, stdin)) = request.zip(self.child.stdin.as_mut())
            && budget.wait(&self.runtime, stdin.write_all(&request))?.is_err()
        {
            return Err(self.failure(budget));
        }
        Ok(Output { connection: self, budget })
    }

    /// Why ssh ended, from what it printed.
    fn failure(&mut self, budget: &Budget) -> PullError {
        let mut printed = Vec::new();
        if let Some(stderr) = self.child.stderr.take() {
            let _ = budget.wait(&self.runtime, stderr.take(8192).read_to_end(&mut printed));
        }
        let status = budget.wait(&self.runtime, self.child.wait()).ok().and_then(Result::ok);
        if status.and_then(|status| status.signal()) == Some(Signal::KILL.as_raw()) {
            budget.excuse(Excuse::Starved);
            return PullError::Unreachable("ssh was killed: check whether memory is short".into());
        }
        let printed = String::from_utf8_lossy(&printed);
        let last = clipped(
            printed.lines().rfind(|line| line.contains(char::is_alphabetic)).unwrap_or("nothing"),
            300,
        );
        if printed.contains("UNPROTECTED PRIVATE KEY") || printed.contains("not accessible") {
            PullError::Rejected("ssh cannot use `ssh_key`: see that the file exists and has mode 0600".into())
        } else if printed.contains("Permission denied (")
            || printed.contains("Too many authentication failures")
        {
            PullError::Rejected("the host rejects the SSH key: let the key in `ssh_key` read the repo".into())
        } else if printed.contains("Host key verification failed") {
            PullError::Rejected(
                "the host's key is not the one in `known_hosts`: update that file, if the host is genuine"
                    .into(),
            )
        } else {
            PullError::Unreachable(format!("ssh ended, saying \"{last}\": check `repo` and the network"))
        }
    }
}

/// ssh splits an option's value at spaces and expands `%`.
fn file_option(name: &str, path: &Path) -> String {
    let path = path.to_string_lossy().replace('\\', "\\\\").replace('"', "\\\"").replace('%', "%%");
    format!("{name}=\"{path}\"")
}

impl Incoming for Output<'_> {
    fn more(&mut self, buffer: &mut Vec<u8>) -> Result<bool, PullError> {
        let Connection { child, runtime, .. } = &mut *self.connection;
        let Some(stdout) = child.stdout.as_mut() else { return Ok(false) };
        buffer.reserve(16 << 10);
        match self.budget.wait(runtime, stdout.read_buf(buffer))? {
            Ok(count @ 1..) => self.budget.spend(count).map(|()| true),
            Ok(0) | Err(_) => Err(self.connection.failure(self.budget)),
        }
    }
}
