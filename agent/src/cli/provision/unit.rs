//! Having systemd run the agent, also where no package has brought its unit.

use std::{fs, os::unix::fs::PermissionsExt, path::Path};

use anyhow::{Context, Result, anyhow};
use trimtab_fleet::means::{NAME, PROGRAM_FOLDERS};

use crate::{
    config::Config,
    host::{
        child,
        init::{Init, Operation, Systemd, unit::Load},
        task::{Executor, runtime},
    },
};

const UNIT: &str = include_str!("../../../../cross/trimtab-agent.service");
/// Where the tarball has them too.
const UNIT_FOLDER: &str = "/usr/local/lib/systemd/system";
const PROGRAM_FOLDER: &str = "/usr/local/bin";

pub fn lack_of(image: &Path) -> Option<String> {
    let wants = image.join(format!("etc/systemd/system/multi-user.target.wants/{NAME}.service"));
    wants
        .symlink_metadata()
        .is_err()
        .then(|| "The image does not start the agent yet: install the trimtab-agent package in it.".into())
}

/// Returns what it has done, in sentences.
pub fn start(config: &Config, has_changes: bool) -> Result<Vec<String>> {
    let systemd = Systemd::new(Executor::without_loop(runtime()?));
    let observe = || config.systemd.then(|| systemd.observe_now(NAME).ok()).flatten();
    let mut notes = match observe() {
        Some(unit) if unit.load == Load::Missing => {
            install().context("cannot install the agent's unit (run as root)")?
        }
        _ => Vec::new(),
    };
    let Some(unit) = observe().filter(|unit| unit.load == Load::Loaded) else {
        return Ok(vec![
            "There is no unit for the agent here: have `trimtab-agent run` started at boot.".into(),
        ]);
    };
    for operation in
        [Operation::Enable, if has_changes { Operation::Restart } else { Operation::Start(None) }]
    {
        let done = systemd.apply(NAME, &unit, &operation).and_then(|applied| applied.wait());
        done.map_err(|error| anyhow!("cannot start the agent: {error}"))?;
    }
    notes.push(format!("The agent runs as device {}.", config.device));
    Ok(notes)
}

fn install() -> Result<Vec<String>> {
    let mut files = vec![(UNIT_FOLDER, format!("{NAME}.service"), UNIT.as_bytes().to_vec(), 0o644)];
    if PROGRAM_FOLDERS.iter().all(|folder| !Path::new(folder).join(NAME).exists()) {
        files.insert(0, (PROGRAM_FOLDER, NAME.into(), fs::read("/proc/self/exe")?, 0o755));
    }
    let mut notes = Vec::new();
    for (folder, name, bytes, mode) in files {
        let path = Path::new(folder).join(name);
        fs::create_dir_all(folder)?;
        trimtab_sys::record::write_bytes(&path, &bytes)?;
        fs::set_permissions(&path, fs::Permissions::from_mode(mode))?;
        notes.push(format!("Wrote {}.", path.display()));
    }
    runtime()?
        .block_on(child::tool("systemctl", &["daemon-reload"], std::time::Duration::from_secs(120)))
        .map_err(|error| anyhow!(error))?;
    Ok(notes)
}
