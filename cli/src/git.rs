//! Stock `git`, which knows the operator's keys, agents and settings.

use std::{
    ffi::OsStr,
    io::Write,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, bail};
use trimtab_git::objects::Objects;

#[derive(Clone)]
pub struct Git(PathBuf);

/// Runs a program to its end, and returns what it printed.
pub fn output(command: &mut Command, input: &[u8]) -> Result<Vec<u8>> {
    let name = command.get_program().display().to_string();
    let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    let mut child = child.with_context(|| format!("cannot run {name} (is it installed?)"))?;
    // If it does not read its input, its own message says more than a broken pipe.
    let _ = child.stdin.take().map(|mut stdin| stdin.write_all(input));
    let output = child.wait_with_output()?;
    if !output.status.success() {
        bail!("{name} failed: {}", String::from_utf8_lossy(&output.stderr).trim());
    }
    Ok(output.stdout)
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

    /// What it printed, without the final newline.
    pub fn run(&self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Result<String> {
        Ok(String::from_utf8_lossy(&output(&mut self.command(arguments), b"")?).trim_end().into())
    }

    /// The commit that `revision` names, if any.
    pub fn find(&self, revision: &str) -> Option<String> {
        self.run(["rev-parse", "--verify", "--quiet", "--end-of-options", &format!("{revision}^{{commit}}")])
            .ok()
    }

    pub fn resolve(&self, revision: &str) -> Result<String> {
        self.find(revision)
            .with_context(|| format!("`{revision}` names no commit here: check the name, or fetch it"))
    }

    pub fn is_ancestor(&self, older: &str, newer: &str) -> bool {
        self.run(["merge-base", "--is-ancestor", older, newer]).is_ok()
    }

    /// Reads commits with the code and the limits that devices use.
    pub fn objects(&self) -> Result<Objects> {
        // Only the objects: libgit2 does not know every way in which Git stores refs.
        Ok(Objects::in_folders(&[&self.0.join(self.run(["rev-parse", "--git-path", "objects"])?)])?)
    }
}
