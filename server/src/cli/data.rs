//! The server's folder, and the commands that copy its database.

use std::{
    fs::{File, TryLockError},
    io::{self, Write},
    path::Path,
    time::Duration,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use trimtab_sys::{record, web};

use crate::{
    auth::Tokens,
    store::{self, Store},
};

pub const DATABASE: &str = "trimtab.db";

/// Two servers would each decide the rollout, or spoil each other's copy of the repo.
pub fn claim(data: &Path) -> Result<File> {
    let file = record::make_folder(data).and_then(|()| File::create(data.join("lock")));
    let file = file.with_context(|| {
        format!("cannot write to {} (give --data a folder that can be written)", data.display())
    })?;
    // A server that was killed a moment ago may not have let go yet.
    for _ in 0..40 {
        if !matches!(file.try_lock(), Err(TryLockError::WouldBlock)) {
            return Ok(file);
        }
        std::thread::sleep(Duration::from_millis(50));
    }
    bail!("another server is using {}: stop it, or give --data another folder", data.display())
}

pub fn back_up(data: &Path, file: &Path) -> Result<()> {
    let database = data.join(DATABASE);
    let folder = std::path::absolute(file)?.parent().and_then(|folder| folder.canonicalize().ok());
    let is_inside =
        folder.is_some_and(|folder| data.canonicalize().is_ok_and(|data| folder.starts_with(data)));
    ensure!(!is_inside, "{} is in the server's own folder: name a file outside it", file.display());
    store::back_up(&database, file)?;
    let _ = writeln!(
        io::stdout(),
        "Wrote {}. To restore it, stop the server and make it {}, with the owner of that folder.",
        file.display(),
        database.display()
    );
    Ok(())
}

pub fn migrate(data: &Path, url: &str, ca_file: Option<&Path>) -> Result<()> {
    let file = data.join(DATABASE);
    let exists = file.try_exists().with_context(|| format!("cannot read {}", file.display()))?;
    ensure!(exists, "there is no {}: give --data the server's folder", file.display());
    let (_claim, ca) =
        (claim(data)?, ca_file.map(web::read_ca).transpose().map_err(|message| anyhow!(message))?);
    let (target, source) = (Store::postgres(url, &ca.unwrap_or_default())?, Store::sqlite(&file)?);
    let mut transaction = target.begin()?;
    let rows = transaction.fill_from(&mut *source.begin()?)?;
    Tokens::load(data, &mut transaction)?;
    transaction.commit()?;
    let _ = writeln!(
        io::stdout(),
        "Copied {rows} rows. Start the server with --database, and with this folder. {} is no longer used.",
        file.display()
    );
    Ok(())
}
