//! `provision`: write agent.toml for this machine or a mounted image, and say whether it works.

mod checks;
mod settings;
mod system;
mod unit;

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, ensure};
use clap::Args;
use serde_json::json;
use trimtab_fleet::{Digest, report::MIRROR_PATH, text::one_line};
use trimtab_sys::record;

use self::{checks::Checks, settings::Settings};
use crate::{
    config::{Config, DEFAULT_FILE, DEFAULT_STATE_DIR},
    host::{facts::host_name, root::Root},
    state::in_force::InForce,
};

/// What is not given stays as agent.toml has it.
#[derive(Args)]
pub struct Provision {
    /// What `trimtab id` prints
    #[arg(long, value_name = "ID")]
    fleet: Option<Digest>,
    /// The status server
    #[arg(long, value_name = "URL")]
    server: Option<String>,
    /// The fleet repo [default: the server's mirror]
    #[arg(long, value_name = "URL")]
    repo: Option<String>,
    /// The branch to follow [default: main]
    #[arg(long)]
    branch: Option<String>,
    /// The server's, with which the device asks to be accepted
    #[arg(long, env = "TRIMTAB_JOIN_TOKEN", hide_env_values = true, value_name = "TOKEN")]
    join_token: Option<String>,
    /// The device's id [default: the host name]
    #[arg(long, value_name = "ID")]
    device: Option<String>,
    /// Take the id from the hardware [default for an image: serial]
    #[arg(long, conflicts_with = "device", value_parser = ["serial", "mac"], value_name = "SOURCE")]
    device_from: Option<String>,
    /// A token for the repo. This file and the next three are copied beside agent.toml
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// A private key for the repo
    #[arg(long, value_name = "FILE")]
    ssh_key: Option<PathBuf>,
    /// Accept only these SSH host keys
    #[arg(long, value_name = "FILE")]
    known_hosts: Option<PathBuf>,
    /// PEM certificates to trust beside the system's
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// The mounted root file system of an image, in place of this machine
    #[arg(long, value_name = "DIR")]
    image: Option<PathBuf>,
    /// Replace a valid agent.toml even if the new settings do not work
    #[arg(long)]
    force: bool,
    /// Leave the agent's unit as it is
    #[arg(long)]
    no_start: bool,
}

/// A file that goes beside agent.toml.
struct Enclosure {
    key: &'static str,
    name: &'static str,
    bytes: Vec<u8>,
}

impl Provision {
    /// Returns what to print and the exit status. `config` names another file than the usual one.
    pub fn run(&self, config: Option<&Path>, as_json: bool) -> Result<(String, u8)> {
        let file = self.file(config)?;
        let (name, folder) = (file.to_string_lossy(), file.parent().unwrap_or(&file));
        let old = match fs::read(&file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            read => read.with_context(|| format!("cannot read {name} (run as root)"))?,
        };
        let (before, enclosures) = (Settings::read(&name, &old)?, self.enclosures()?);
        let mut settings = self.over(before.clone())?;

        // The new files are tried from elsewhere, so that a slip cannot cut off a device that works.
        let scratch = tempfile::tempdir().context("cannot make a temporary folder (set TMPDIR)")?;
        let mut trial = settings.clone();
        for Enclosure { key, name, bytes } in &enclosures {
            record::write_bytes(&scratch.path().join(name), bytes)?;
            trial.set(key, json!(scratch.path().join(name)));
            settings.set(key, json!(name));
        }
        let mut config = self.config(trial, &file)?;
        if self.image.is_some() {
            config.state_dir = scratch.path().join("state");
        }
        let checks = Checks::of(&config, self.image.is_some(), scratch.path())?;
        checks
            .policy
            .filter(|policy| *policy > config.anchor.min_policy)
            .into_iter()
            .for_each(|policy| settings.set("min_policy", json!(policy)));

        // For a device that has pulled before, settings under which it must wait are a step back too.
        let is_worse = checks.have_failed() || (!checks.can_pull() && InForce::is_stored(&config.state_dir));
        let is_kept = is_worse && !self.force && self.config(before.clone(), &file).is_ok();
        let mut notes = Vec::new();
        let is_news = |enclosure: &&Enclosure| {
            fs::read(folder.join(enclosure.name)).ok().as_ref() != Some(&enclosure.bytes)
        };
        let news: Vec<_> = enclosures.iter().filter(is_news).collect();
        let has_changes = settings != before || !news.is_empty();
        if has_changes && !is_kept {
            let write = || {
                news.iter().try_for_each(|new| record::write_bytes(&folder.join(new.name), &new.bytes))?;
                record::write_bytes(&file, settings.text().as_bytes())
            };
            write().with_context(|| format!("cannot write {name} (run as root)"))?;
            notes.push(format!("Wrote {name}."));
        } else if has_changes {
            notes.push(format!(
                "Left {name} as it was, since the new settings do not work: mend them, or give --force."
            ));
        }
        match &self.image {
            Some(image) => notes.extend(unit::lack_of(image)),
            None if is_kept || self.no_start || file != Path::new(DEFAULT_FILE) => {}
            None => notes.extend(unit::start(&config, has_changes)?),
        }
        notes.push(format!("Next: {}.", checks.next_step(self.image.is_none().then_some(&config))));

        let text = if as_json {
            let device = self.image.is_none().then_some(&config.device);
            let written = has_changes && !is_kept;
            format!(
                "{}\n",
                json!({"device": device, "file": file, "written": written, "checks": checks, "notes": notes})
            )
        } else {
            checks.lines().into_iter().chain(notes).map(|line| one_line(&line) + "\n").collect()
        };
        Ok((text, (checks.have_failed() || (is_kept && has_changes)).into()))
    }

    fn file(&self, config: Option<&Path>) -> Result<PathBuf> {
        let Some(image) = &self.image else {
            return Ok(std::path::absolute(config.unwrap_or(Path::new(DEFAULT_FILE)))?);
        };
        ensure!(config.is_none(), "--image and --config both say where agent.toml goes: give one");
        let (root, shown) = (Root::new(&std::path::absolute(image)?), image.display());
        // A link in the image leads to a place in the image, and not to one on this machine.
        let find = |path| {
            root.locate(path, true)
                .map(|path| root.outside(&path))
                .with_context(|| format!("cannot look into {shown}"))
        };
        ensure!(
            find("/etc")?.is_dir(),
            "{shown} has no /etc: give the image's root file system, and not its boot partition"
        );
        ensure!(
            fs::read_dir(find(DEFAULT_STATE_DIR)?)
                .into_iter()
                .flatten()
                .all(|entry| entry.is_ok_and(|entry| entry.file_name() == "lost+found")),
            "{shown} has a device's keys or state, which every copy would share: delete {DEFAULT_STATE_DIR} in it"
        );
        find(DEFAULT_FILE)
    }

    fn enclosures(&self) -> Result<Vec<Enclosure>> {
        let files = [
            ("token_file", "token", &self.token_file),
            ("ssh_key", "ssh-key", &self.ssh_key),
            ("known_hosts", "known-hosts", &self.known_hosts),
            ("ca_file", "ca.pem", &self.ca_file),
        ];
        let copies = files.into_iter().filter_map(|(key, name, path)| Some((key, name, path.as_ref()?))).map(
            |(key, name, path)| {
                Ok(Enclosure {
                    key,
                    name,
                    bytes: fs::read(path).with_context(|| format!("cannot read {}", path.display()))?,
                })
            },
        );
        let token = self.join_token.iter().map(|token| format!("{}\n", token.trim()).into_bytes());
        copies
            .chain(token.map(|bytes| Ok(Enclosure { key: "join_token_file", name: "join-token", bytes })))
            .collect()
    }

    fn over(&self, mut settings: Settings) -> Result<Settings> {
        let mirror_of = |server: &str| format!("{}{MIRROR_PATH}", server.trim().trim_end_matches('/'));
        let was_mirror = settings.get("repo") == settings.get("server").as_deref().map(mirror_of);
        let repo = match &self.repo {
            // In agent.toml, a relative path would start at that file's folder.
            Some(path) if self.image.is_none() && Path::new(path).exists() => {
                Some(std::path::absolute(path)?.to_string_lossy().into())
            }
            None if was_mirror || settings.get("repo").is_none() => self.server.as_deref().map(mirror_of),
            repo => repo.clone(),
        };
        let fleet = self.fleet.map(String::from);
        if fleet.is_some() && fleet != settings.get("fleet") {
            settings.remove("min_policy");
        }
        let (device, source) = match (self.device.clone(), self.device_from.clone()) {
            (None, None) if settings.get("device").or(settings.get("device_from")).is_some() => (None, None),
            (None, None) if self.image.is_some() => (None, Some("serial".into())),
            // Written down, so that a new host name does not make it another device.
            (None, None) => (Some(host_name()), None),
            given => given,
        };
        device.iter().for_each(|_| settings.remove("device_from"));
        source.iter().for_each(|_| settings.remove("device"));
        let given = [
            ("fleet", &fleet),
            ("repo", &repo),
            ("server", &self.server),
            ("branch", &self.branch),
            ("device", &device),
            ("device_from", &source),
        ];
        given
            .into_iter()
            .filter(|(_, value)| value.is_some())
            .for_each(|(key, value)| settings.set(key, json!(value)));
        ensure!(
            settings.get("fleet").is_some(),
            "the device has no fleet yet: give --fleet what `trimtab id` prints"
        );
        ensure!(
            settings.get("repo").is_some(),
            "the device has nowhere to pull from: give --repo, or --server for its mirror"
        );
        Ok(settings)
    }

    fn config(&self, mut settings: Settings, file: &Path) -> Result<Config> {
        if self.image.is_some() && settings.get("device").is_none() {
            settings.remove("device_from");
            settings.set("device", json!("image"));
        }
        Config::read("", settings.text().as_bytes(), file).map_err(|problem| anyhow!(problem.message))
    }
}
