//! A read-only copy of the branch for enrolled devices. Stock `git` keeps it and serves it.

use std::{
    fs,
    io::Write,
    path::{Path, PathBuf},
    process::{Command, Output, Stdio},
    sync::Mutex,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use trimtab_git::{Follower, PullError, Remote};
use trimtab_protocol::text::clipped;

use crate::locks::lock;

const RETRY: Duration = Duration::from_secs(300);

pub struct Mirror {
    folder: PathBuf,
    reference: String,
    /// The tip that it was last asked to have, and when that failed, if it did.
    tried: Mutex<Option<(String, Option<Instant>)>>,
}

impl Mirror {
    pub fn open(data: &Path, branch: &str) -> Result<Self> {
        let mirror = Self {
            folder: std::path::absolute(data.join("mirror.git"))?,
            reference: format!("refs/heads/{branch}"),
            tried: Mutex::default(),
        };
        mirror.run(&["version"]).context("--mirror needs `git`: install it")?;
        Ok(mirror)
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    fn git(&self) -> Command {
        let mut command = Command::new("git");
        command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        command.env("GIT_DIR", &self.folder).env("GIT_CONFIG_NOSYSTEM", "1").stdin(Stdio::null());
        command
    }

    fn run(&self, arguments: &[&str]) -> Result<String> {
        answer_of(&self.git().args(arguments).output()?)
    }

    /// `None` if there is no copy yet, or it lacks the branch.
    pub fn tip(&self) -> Result<Option<String>> {
        if !self.folder.try_exists()? {
            return Ok(None);
        }
        let commit = format!("{}^{{commit}}", self.reference);
        let output = self.git().args(["rev-parse", "--quiet", "--verify", &commit]).output()?;
        if output.status.code() == Some(1) { Ok(None) } else { answer_of(&output).map(Some) }
    }

    /// The process that answers one request of Git's smart HTTP protocol. The first request is for the advertisement.
    pub fn upload_pack(&self, is_advertisement: bool, is_version_2: bool) -> Command {
        let mut command = self.git();
        command.args([
            "-c",
            "uploadpack.allowFilter=true",
            "-c",
            "uploadpack.allowAnySHA1InWant=true",
            // With one thread the same request gets the same pack, so that a device can resume it.
            "-c",
            "pack.threads=1",
            "upload-pack",
            "--stateless-rpc",
        ]);
        command.args(is_advertisement.then_some("--advertise-refs")).arg(&self.folder);
        command.env("GIT_USER_AGENT", trimtab_git::wire::RESUMING_AGENT);
        command.envs(is_version_2.then_some(("GIT_PROTOCOL", "version=2")));
        command
    }

    /// Whether it has `tip`, the follower's. Whatever is wrong with the copy is mended by making it again.
    pub fn catch_up(&self, tip: &str, follower: &Follower, remote: &mut Remote) -> bool {
        match lock(&self.tried).as_ref().filter(|(tried, _)| tried == tip) {
            Some((_, None)) => return true,
            Some((_, Some(failed))) if failed.elapsed() < RETRY => return false,
            _ => {}
        }
        let updated = self.update(tip, follower, remote).or_else(|error| match error.is::<PullError>() {
            true => Err(error),
            false => fs::remove_dir_all(&self.folder)
                .map_err(Into::into)
                .and_then(|()| self.update(tip, follower, remote)),
        });
        updated
            .iter()
            .for_each(|()| drop(self.run(&["-c", "gc.autoDetach=false", "gc", "--auto", "--quiet"])));
        let failed = updated
            .inspect_err(|error| tracing::warn!("the mirror is not served: {error:#}"))
            .err()
            .map(|_| Instant::now());
        *lock(&self.tried) = Some((tip.into(), failed));
        failed.is_none()
    }

    fn update(&self, tip: &str, follower: &Follower, remote: &mut Remote) -> Result<()> {
        self.run(&["init", "--quiet", "--bare", "--template="])?;
        let have = self.tip()?;
        if have.as_deref() != Some(tip) {
            let mut index = self.git();
            index
                .args(["index-pack", "--stdin", "--fix-thin"])
                .stdin(Stdio::piped())
                .stdout(Stdio::null())
                .stderr(Stdio::piped());
            let mut child = index.spawn()?;
            let mut input = child.stdin.take();
            // If git stops reading, its own message says why.
            let copied = follower.copy(remote, have.as_deref(), |bytes| {
                input.take_if(|input| input.write_all(bytes).is_err());
                Ok(())
            });
            drop(input);
            let output = child.wait_with_output()?;
            copied?;
            answer_of(&output)?;
        }
        self.run(&["rev-list", "--objects", "--quiet", "--max-count=1", tip])?;
        self.run(&["update-ref", &self.reference, tip])?;
        self.run(&["symbolic-ref", "HEAD", &self.reference]).map(drop)
    }
}

fn answer_of(output: &Output) -> Result<String> {
    ensure!(
        output.status.success(),
        "git says \"{}\"",
        clipped(&String::from_utf8_lossy(&output.stderr), 300)
    );
    Ok(String::from_utf8_lossy(&output.stdout).trim().into())
}
