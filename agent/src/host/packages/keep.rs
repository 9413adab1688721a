//! Getting a file of an installed package onto the shelf, before apt removes or replaces it.

use std::{
    fs::{self, File},
    path::Path,
    process::Command,
    time::Duration,
};

use trimtab_sys::record;

use super::{repack::Installed, shelf::Shelf};
use crate::host::{child, explain, list, room, task::blocking};

const TIMEOUT: Duration = Duration::from_secs(3600);

/// Why no file of it may be had, as far as that shows without running a program.
pub fn doubt(shelf: &Shelf, name: &str, version: &str) -> Result<(), String> {
    if shelf.file(name, version).exists() {
        return Ok(());
    }
    let installed = Installed::read(name, version)?;
    installed.check_room(&shelf.folder)?;
    match installed.info_stem() {
        Err(cause) if !installed.cached().exists() => {
            Err(format!("it cannot be rebuilt, since {cause}: see that a source has version {version}"))
        }
        _ => Ok(()),
    }
}

/// `download` fetches that very version into its working directory.
pub async fn keep(shelf: &Shelf, name: &str, version: &str, download: Command) -> Result<(), String> {
    let (file, draft) = (shelf.file(name, version), shelf.folder.join("draft"));
    if file.exists() {
        return Ok(());
    }
    let (installed, failed) = (Installed::read(name, version)?, |error| explain("`state_dir`", &error));
    installed.check_room(&shelf.folder)?;
    let _ = fs::remove_dir_all(&draft);
    record::make_folder(&draft).map_err(failed)?;
    let kept = obtain(installed, &draft, download).await.and_then(|()| {
        room::check(&draft, 1, "a copy of it")?;
        let made = draft.join(MADE);
        File::open(&made)
            .and_then(|made| made.sync_all())
            .and_then(|()| fs::rename(&made, &file))
            .and_then(|()| File::open(&shelf.folder)?.sync_all())
            .map_err(failed)
    });
    let _ = fs::remove_dir_all(&draft);
    kept
}

const MADE: &str = "made.deb";

/// The original comes first, since a rebuilt package has its conffiles as they are now.
async fn obtain(installed: Installed, draft: &Path, mut download: Command) -> Result<(), String> {
    let (cached, made, tree) = (installed.cached(), draft.join(MADE), draft.join("tree"));
    let dpkg_deb = async |flags: &[&str], paths: &[&Path]| {
        let mut command = child::clean("dpkg-deb");
        // /tmp may be in memory.
        command.args(flags).args(paths).env("TMPDIR", draft);
        child::succeed(child::tied(command), b"", TIMEOUT).await.map(drop)
    };
    if cached.exists()
        && dpkg_deb(&["--contents"], &[&cached]).await.is_ok()
        && fs::hard_link(&cached, &made).or_else(|_| fs::copy(&cached, &made).map(drop)).is_ok()
    {
        return Ok(());
    }
    download.current_dir(draft);
    if child::succeed(child::tied(download), b"", TIMEOUT).await.is_ok()
        && let Some(fetched) = list(draft).unwrap_or_default().iter().find(|entry| entry.file_name() != MADE)
        && fs::rename(fetched.path(), &made).is_ok()
    {
        return Ok(());
    }
    let rebuild = async {
        let place = tree.clone();
        blocking(move || installed.lay_out(&place)).await?;
        // xz would take minutes, and more memory than a small device has.
        dpkg_deb(&["--nocheck", "-Zgzip", "-z1", "--build"], &[&tree, &made]).await
    };
    rebuild
        .await
        .map_err(|cause| format!("no source has that version, and it cannot be rebuilt, since {cause}"))
}
