//! People's SSH keys. Signing is left to `ssh-keygen`, which reaches ssh-agent and hardware tokens.

use std::{
    fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, anyhow, ensure};
use trimtab_fleet::trust::Key;

use crate::git::output;

pub struct SigningKey {
    /// A private key, or the `.pub` file of one that ssh-agent holds.
    pub path: PathBuf,
    pub public: Key,
}

impl SigningKey {
    pub fn load(path: &Path) -> Result<Self> {
        let text = fs::read_to_string(path).with_context(|| {
            format!("cannot read the key {} (make one with `ssh-keygen -t ed25519`)", path.display())
        })?;
        let line = match text.contains("PRIVATE KEY") {
            false => text,
            true => match fs::read_to_string(path.with_added_extension("pub")) {
                Ok(line) => line,
                Err(_) => {
                    String::from_utf8(output(Command::new("ssh-keygen").args(["-y", "-f"]).arg(path), b"")?)?
                }
            },
        };
        Ok(Self {
            path: std::path::absolute(path)?,
            public: usable(&line).with_context(|| path.display().to_string())?,
        })
    }

    /// Returns the armoured signature. Prompts for a passphrase or a touch go to the terminal.
    pub fn sign(&self, namespace: &str, message: &str) -> Result<String> {
        let folder = tempfile::tempdir()?;
        let file = folder.path().join("policy");
        fs::write(&file, message)?;
        let mut command = Command::new("ssh-keygen");
        command
            .args(["-q", "-Y", "sign", "-n", namespace, "-f"])
            .arg(&self.path)
            .arg(&file)
            .stdout(Stdio::null());
        let status = command.status().context("cannot run ssh-keygen (install openssh-client)")?;
        ensure!(
            status.success(),
            "ssh-keygen could not sign with {}: give the private key, or load it into ssh-agent",
            self.path.display()
        );
        Ok(fs::read_to_string(file.with_added_extension("sig"))?)
    }
}

/// Where the operator's keys are kept, outside any repo.
pub fn folder() -> Option<PathBuf> {
    let config = std::env::var_os("XDG_CONFIG_HOME").filter(|value| !value.is_empty()).map(PathBuf::from);
    Some(config.or_else(|| Some(std::env::home_dir()?.join(".config")))?.join("trimtab"))
}

/// A signing key for someone who has named none. It is made on first use.
pub fn own() -> Result<PathBuf> {
    let folder = folder().context("there is no home folder for a signing key: give --key")?;
    let path = folder.join("signing.key");
    if !path.try_exists().with_context(|| format!("cannot read {}", path.display()))? {
        trimtab_sys::record::make_folder(&folder)
            .with_context(|| format!("cannot create {}", folder.display()))?;
        output(
            Command::new("ssh-keygen")
                .args(["-q", "-t", "ed25519", "-N", "", "-C", "trimtab", "-f"])
                .arg(&path),
            b"",
        )?;
        remark!(
            "Made the signing key {}. Whoever has it controls the fleet: back it up, and give it a passphrase with `ssh-keygen -p -f`.",
            path.display()
        );
    }
    Ok(path)
}

/// A `.pub` file, or the line that is in one.
pub fn public(argument: &str) -> Result<Key> {
    match fs::read_to_string(argument) {
        Ok(text) if text.contains("PRIVATE KEY") => {
            Err(anyhow!("{argument} is a private key: give its .pub file"))
        }
        Ok(text) => usable(&text).with_context(|| argument.to_owned()),
        Err(_) if argument.contains(' ') => usable(argument),
        Err(error) => Err(error).with_context(|| format!("cannot read the public key {argument}")),
    }
}

fn usable(line: &str) -> Result<Key> {
    let key: Key = line.trim_start_matches('\u{feff}').parse().map_err(|message| anyhow!("{message}"))?;
    key.check_usable().map_err(|message| anyhow!(message))?;
    Ok(key)
}
