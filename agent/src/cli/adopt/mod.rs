//! `adopt`: draft a role from what a running device has, such that applying it changes nothing.

mod draft;

use std::{
    fs,
    io::Write,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::Args;
use serde_json::json;
use trimtab_fleet::{
    Fleet, Tree,
    status::Sync,
    text::{PLAIN_NAME, counted, is_plain_name, one_line},
};

use self::draft::Draft;
use super::once;
use crate::{
    config::Config,
    host::task::{Executor, runtime},
    state::in_force::InForce,
};

#[derive(Args)]
#[group(skip)]
#[command(group = clap::ArgGroup::new("what").required(true).multiple(true))]
pub struct Adopt {
    /// The role's folder, to be copied into the repo's roles/
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// A file, a link, or a directory with all that is in it. May be repeated, as may the next two
    #[arg(long = "file", group = "what", value_name = "PATH")]
    files: Vec<String>,
    /// A systemd unit, with its files in /etc/systemd/system
    #[arg(long = "unit", group = "what", value_name = "NAME")]
    units: Vec<String>,
    /// An installed package, at its present version
    #[arg(long = "package", group = "what", value_name = "NAME")]
    packages: Vec<String>,
}

impl Adopt {
    /// Returns what to print.
    pub fn run(&self, config: &Config, as_json: bool) -> Result<String> {
        let (folder, shown) = (&self.folder, self.folder.display());
        let name = folder.file_name().and_then(|name| name.to_str()).filter(|name| is_plain_name(name));
        let name = name.with_context(|| format!("`{shown}` cannot name a role: {PLAIN_NAME}"))?;
        ensure!(folder.symlink_metadata().is_err(), "{shown} exists already: name a new folder");

        let mut draft = Draft::new(config, Executor::without_loop(runtime()?), name);
        let mut add_all = || -> Result<(), String> {
            self.packages.iter().try_for_each(|package| draft.add_package(package))?;
            self.files.iter().try_for_each(|path| draft.add_path(path))?;
            self.units.iter().try_for_each(|unit| draft.add_unit(unit))
        };
        add_all().map_err(|message| anyhow!(message))?;
        let resources = prove(config, name, &draft)?;
        write(folder, &draft)
            .inspect_err(|_| drop(fs::remove_dir_all(folder)))
            .with_context(|| format!("cannot write {shown}"))?;

        if as_json {
            return Ok(format!(
                "{}\n",
                json!({"folder": folder, "resources": resources, "warnings": draft.warnings})
            ));
        }
        let done = format!(
            "Wrote {shown}, with {}. On this device it changes nothing. Copy it to roles/{name}, and give the device the label role = \"{name}\".",
            counted(resources.len(), "resource")
        );
        let lines = draft.warnings.iter().map(|warning| format!("warning: {warning}")).chain([done]);
        Ok(lines.map(|line| one_line(&line) + "\n").collect())
    }
}

/// Has the agent's own planning find nothing to do. Returns the resources' ids.
fn prove(config: &Config, name: &str, draft: &Draft) -> Result<Vec<String>> {
    let frame = [
        ("fleet.toml".into(), "format = 1\nname = \"draft\"".into()),
        (format!("devices/{}.toml", config.device), format!("labels.role = \"{name}\"")),
        (format!("roles/{name}/role.toml"), draft.role.clone()),
    ];
    let copies = draft.copies.iter().map(|(path, copy)| (format!("roles/{name}/{path}"), copy.bytes.clone()));
    let tree = Arc::new(Tree::from_iter(
        frame.map(|(path, text)| (path, text.into_bytes())).into_iter().chain(copies),
    ));
    let desired = Fleet::read(tree.clone()).and_then(|fleet| fleet.render(&config.device));
    let desired =
        desired.map_err(|problems| anyhow!("the draft is not a valid role: {}", problems.summary()))?;
    let ids: Vec<_> = desired.resources.iter().map(|resource| resource.id.to_string()).collect();
    ensure!(!ids.is_empty(), "nothing of that can be adopted: {}", draft.warnings.join("; "));
    let status =
        once::predict(config, InForce { commit: String::new(), desired, excerpt: tree, bundled: false })?;
    match status.drift.first() {
        Some(drift) => bail!(
            "the role would change {}, which has {}: leave it out, or try again once it is at rest",
            drift.resource,
            drift.have
        ),
        None if status.sync != Sync::Synced => {
            bail!("the role would not converge: {}", status.reasons.get("sync").map_or("", String::as_str))
        }
        None => Ok(ids),
    }
}

fn write(folder: &Path, draft: &Draft) -> std::io::Result<()> {
    fs::create_dir_all(folder)?;
    for (path, copy) in &draft.copies {
        let path = folder.join(path);
        fs::create_dir_all(path.parent().unwrap_or(folder))?;
        let mode = if copy.is_private { 0o600 } else { 0o644 };
        fs::File::options().write(true).create_new(true).mode(mode).open(path)?.write_all(&copy.bytes)?;
    }
    fs::write(folder.join("role.toml"), &draft.role)
}
