//! Stock `git`, which knows the operator's keys, agents and settings.

use std::{
    ffi::OsStr,
    io::Write,
    iter,
    path::{Path, PathBuf},
    process::{Command, Output, Stdio},
};

use anyhow::{Context, Result, bail, ensure};
use trimtab_git::objects::Objects;

/// The branch that `trimtab release` signs unless it is told another, here and on `origin`.
pub const RELEASE_BRANCHES: [&str; 2] = ["refs/heads/release", "refs/remotes/origin/release"];

#[derive(Clone)]
pub struct Git(PathBuf);

/// Runs a program to its end, and returns what it printed.
pub fn output(command: &mut Command, input: &[u8]) -> Result<Vec<u8>> {
    finish(command, input).and_then(|ended| succeeded(command, ended))
}

/// As [`output`], for a question to Git. It says no with status 1, and any other failure is no answer.
pub fn answer(command: &mut Command, input: &[u8]) -> Result<Option<String>> {
    match finish(command, input)? {
        ended if ended.status.code() == Some(1) => Ok(None),
        ended => Ok(Some(text(&succeeded(command, ended)?))),
    }
}

fn finish(command: &mut Command, input: &[u8]) -> Result<Output> {
    let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    let mut child = child
        .with_context(|| format!("cannot run {} (is it installed?)", command.get_program().display()))?;
    // If it does not read its input, its own message says more than a broken pipe.
    let _ = child.stdin.take().map(|mut stdin| stdin.write_all(input));
    let ended = child.wait_with_output()?;
    // Secrets pass only through input and output, which are not logged.
    let words = || iter::once(command.get_program()).chain(command.get_args()).collect::<Vec<_>>();
    tracing::debug!("ran {:?}: {}", words(), ended.status);
    Ok(ended)
}

fn succeeded(command: &Command, ended: Output) -> Result<Vec<u8>> {
    if !ended.status.success() {
        bail!("{} failed: {}", command.get_program().display(), text(&ended.stderr).trim_start());
    }
    Ok(ended.stdout)
}

fn text(printed: &[u8]) -> String {
    String::from_utf8_lossy(printed).trim_end().into()
}

impl Git {
    pub fn at(folder: &Path) -> Self {
        Self(folder.into())
    }

    pub fn command(&self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Command {
        let mut command = Command::new("git");
        command.current_dir(&self.0).args(arguments);
        command
    }

    /// A command that makes a commit, even where Git has no name for its user.
    pub fn committing(&self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Command {
        let mut command = self.command(arguments);
        if self.run(["var", "GIT_COMMITTER_IDENT"]).is_err() {
            for role in ["AUTHOR", "COMMITTER"] {
                command
                    .env(format!("GIT_{role}_NAME"), "trimtab")
                    .env(format!("GIT_{role}_EMAIL"), "trimtab@localhost");
            }
        }
        command
    }

    /// Makes a repo of the kind that devices read, whatever Git is set to make.
    pub fn init(&self, arguments: &[&str]) -> Result<()> {
        let mut command = self.command([&["init", "--quiet"], arguments].concat());
        command.envs([("GIT_DEFAULT_HASH", "sha1"), ("GIT_DEFAULT_REF_FORMAT", "files")]);
        output(&mut command, b"").map(drop)
    }

    pub fn check_object_format(&self) -> Result<()> {
        let format = self.run(["rev-parse", "--show-object-format"])?;
        ensure!(
            format == "sha1",
            "this repo has {format} objects, and devices read only SHA-1: move its files to one that is made with `git init --object-format=sha1`"
        );
        Ok(())
    }

    /// What it printed, without the final newline.
    pub fn run(&self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Result<String> {
        Ok(text(&output(&mut self.command(arguments), b"")?))
    }

    /// See [`answer`].
    pub fn ask(&self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Result<Option<String>> {
        answer(&mut self.command(arguments), b"")
    }

    /// Not asked of Git, which fails in the same way outside a repo and in one that it cannot read.
    pub fn is_in_repo(&self) -> bool {
        let has_repo = |folder: &Path| folder.join(".git").try_exists().unwrap_or(true);
        std::env::var_os("GIT_DIR").is_some() || self.0.ancestors().any(has_repo)
    }

    /// The commit that `revision` names, if any.
    pub fn find(&self, revision: &str) -> Result<Option<String>> {
        self.ask(["rev-parse", "--verify", "--quiet", "--end-of-options", &format!("{revision}^{{commit}}")])
    }

    pub fn resolve(&self, revision: &str) -> Result<String> {
        self.find(revision)?
            .with_context(|| format!("`{revision}` names no commit here: check the name, or fetch it"))
    }

    /// The full name of the branch that is checked out, if any.
    pub fn branch(&self) -> Result<Option<String>> {
        self.ask(["symbolic-ref", "--quiet", "HEAD"])
    }

    /// The tip of the branch's upstream, if it has one. Git takes `@{upstream}` without one for a failure.
    pub fn upstream(&self) -> Result<Option<String>> {
        let Some(branch) = self.branch()? else { return Ok(None) };
        match self.run(["for-each-ref", "--count=1", "--format=%(upstream)", &branch])?.as_str() {
            "" => Ok(None),
            name => self.find(name),
        }
    }

    pub fn is_ancestor(&self, older: &str, newer: &str) -> Result<bool> {
        Ok(self.ask(["merge-base", "--is-ancestor", older, newer])?.is_some())
    }

    /// Reads commits with the code and the limits that devices use.
    pub fn objects(&self) -> Result<Objects> {
        self.check_object_format()?;
        // Only the objects: libgit2 does not know every way in which Git stores refs.
        Ok(Objects::in_folders(&[&self.0.join(self.run(["rev-parse", "--git-path", "objects"])?)])?)
    }
}
