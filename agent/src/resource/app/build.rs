//! Running an app's `build` in a new release.
//!
//! It runs where the release will stay, since what it makes may hold its own path, as a venv does. A release counts
//! only once it has a manifest. The agent keeps a copy of what was built, so that a repair needs no network.

use std::{
    fs::{self, File},
    io,
    path::PathBuf,
};

use trimtab_fleet::spec::{app::Build, command::Context};
use trimtab_sys::record;

use super::{
    folder::DRAFT,
    manifest::{self, walk},
    release::Release,
};
use crate::host::{Machine, child, explain, if_exists, program::complaint, room, task::blocking};

/// Takes a release away again unless it has been finished, also when its build is cut off.
struct Site {
    folder: PathBuf,
    /// Where the release is meanwhile, if it was there before.
    aside: PathBuf,
    /// It stands for this site after a crash.
    marker: PathBuf,
    is_finished: bool,
}

impl Drop for Site {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(if self.is_finished { &self.aside } else { &self.folder });
        let _ = fs::rename(&self.aside, &self.folder);
        let _ = fs::remove_file(&self.marker);
    }
}

pub async fn run(
    release: Release,
    Build { commands, env, timeout }: Build,
    machine: Machine,
) -> Result<(), String> {
    let (own, device) = (release.clone(), machine.clone());
    let mut site = blocking(move || prepare(&own, &device)).await?;
    let dir = format!("{}/releases/{}", release.app.dir, release.name).try_into()?;
    let context = Context { dir: Some(dir), user: None, env };
    for argv in commands {
        let mut command = child::declared(&argv, &context, &machine.root)?;
        command.envs(
            machine.proxies().into_iter().filter(|(name, _)| context.env.iter().all(|(own, _)| own != name)),
        );
        let output = child::run(child::tied(command), timeout.get()).await?;
        if !output.status.success() {
            return Err(complaint(&argv, &output, release.is_discreet));
        }
    }
    blocking(move || {
        let size = walk(&site.folder).map(|all| all.values().map(|meta| meta.len() + 4096).sum());
        room::check(&machine.state_dir, size.unwrap_or(0), "a copy of what was built")?;
        finish(&release, &site, &machine).map_err(|error| explain(&release.app.dir, &error))?;
        site.is_finished = true;
        drop(site);
        Ok(())
    })
    .await
}

fn prepare(release: &Release, machine: &Machine) -> Result<Site, String> {
    let releases = release.app.releases(machine)?;
    let (folder, aside) = (releases.join(&release.name), releases.join(".trimtab-aside~"));
    let marker = release.app.beside_manifest(machine, &release.name, "building");
    release.app.clear_sites(machine)?;
    release.unpack_draft(machine)?;
    let place = || {
        record::write_bytes(&marker, b"")?;
        if_exists(fs::remove_dir_all(&aside))?;
        if_exists(fs::rename(&folder, &aside))?;
        let site =
            Site { folder: folder.clone(), aside: aside.clone(), marker: marker.clone(), is_finished: false };
        fs::rename(releases.join(DRAFT), &folder).map(|()| site)
    };
    place().map_err(|error| explain(&release.app.dir, &error))
}

fn finish(release: &Release, site: &Site, machine: &Machine) -> io::Result<()> {
    let built = release.built(machine);
    if_exists(fs::remove_dir_all(&built))?;
    let stored = manifest::copy_tree(&site.folder, &built).and_then(|()| {
        for folder in [&site.folder, &built] {
            rustix::fs::syncfs(File::open(folder)?)?;
        }
        record::write(&release.manifest_file(machine), &manifest::of(&site.folder)?)
    });
    stored.inspect_err(|_| drop(fs::remove_dir_all(&built)))
}
