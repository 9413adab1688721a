//! `trimtab try`: hands the work tree to `trimtab-agent try`, on another machine or on this one.

use std::{
    io::Write,
    process::{Command, ExitCode, Stdio},
};

use anyhow::{Context, Result, ensure};
use clap::Args;
use trimtab_agent::TryOptions;
use trimtab_fleet::{Fleet, Tree};

use crate::repo::Repo;

#[derive(Args)]
pub struct Options {
    /// The bench device, as `ssh` takes it. Without it, only --check and --undo work, on this machine
    #[arg(long, value_name = "HOST", required_unless_present_any = ["check", "undo"])]
    ssh: Option<String>,
    /// That machine's agent.toml [default: /etc/trimtab/agent.toml]
    #[arg(long, value_name = "FILE")]
    config: Option<String>,
    #[command(flatten)]
    agent: TryOptions,
}

impl Options {
    fn arguments(&self) -> Vec<String> {
        let TryOptions { undo, check, length, device, skip, secret } = &self.agent;
        let flags =
            [undo.then(|| "--undo".into()), check.then(|| "--check".into()), Some(format!("--for={length}"))];
        (flags.into_iter().flatten())
            .chain(device.iter().map(|id| format!("--device={id}")))
            .chain(skip.iter().map(|id| format!("--skip={id}")))
            .chain(secret.iter().map(|pair| format!("--secret={pair}")))
            .chain(self.config.iter().map(|file| format!("--config={file}")))
            .collect()
    }
}

pub fn run(options: &Options) -> Result<ExitCode> {
    // Read here, so that a mistake is named before anything is sent, and what Git ignores stays behind.
    let fleet =
        (!options.agent.undo).then(|| anyhow::Ok(Fleet::read(Repo::find()?.work_tree()?)?)).transpose()?;
    let archive = fleet.as_ref().map(|fleet| packed(fleet.tree())).transpose()?;
    let status = match &options.ssh {
        Some(host) => {
            let mut ssh = Command::new("ssh");
            ssh.args(["--", host, &script(&options.arguments(), archive.is_some())]).stdin(Stdio::piped());
            let mut ssh = ssh.spawn().context("cannot run ssh: install OpenSSH's client")?;
            // If the other side has gone, its own message says why.
            let _ = ssh.stdin.take().map(|mut input| input.write_all(&archive.unwrap_or_default()));
            let status = ssh.wait()?;
            ensure!(
                status.code() != Some(255),
                "ssh could not reach {host}, or has lost it. A try that has begun goes on there until its time is up"
            );
            ensure!(
                status.code() != Some(127),
                "{host} lacks a program: install trimtab-agent and tar there, and log in as root or have sudo"
            );
            status
        }
        None => {
            let folder = tempfile::tempdir()?;
            archive.iter().try_for_each(|bytes| tar::Archive::new(&bytes[..]).unpack(folder.path()))?;
            let mut agent = Command::new(std::env::current_exe()?);
            agent
                .args(["demo-agent", "try"])
                .args(options.arguments())
                .args(archive.map(|_| folder.path()))
                .status()?
        }
    };
    Ok(if status.success() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn packed(tree: &Tree) -> Result<Vec<u8>> {
    let mut archive = tar::Builder::new(Vec::new());
    for (path, file) in tree.iter() {
        let mut header = tar::Header::new_gnu();
        header.set_size(file.content.size());
        header.set_mode(if file.executable { 0o755 } else { 0o644 });
        header.set_mtime(1);
        archive.append_data(&mut header, path, file.bytes())?;
    }
    Ok(archive.into_inner()?)
}

/// For the login shell of the other machine.
fn script(arguments: &[String], has_tree: bool) -> String {
    let quoted = |word: &String| format!("'{}'", word.replace('\'', "'\\''"));
    let agent =
        format!("$sudo trimtab-agent try {}", arguments.iter().map(quoted).collect::<Vec<_>>().join(" "));
    let body = match has_tree {
        true => format!(
            "tree=$(mktemp -d) && trap 'rm -rf \"$tree\"' EXIT && tar -xmof - -C \"$tree\" && {agent} \"$tree\""
        ),
        false => agent,
    };
    format!("sh -c {}", quoted(&format!("sudo='sudo -n'; [ \"$(id -u)\" != 0 ] || sudo=; {body}")))
}
