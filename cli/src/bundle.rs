//! `trimtab bundle`

use std::{fs::File, io::Write, path::PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;
use trimtab_fleet::{
    limits::{FETCH_BYTES, MIB},
    text::short_commit,
};

use crate::{git::output, repo::Repo};

#[derive(Args)]
pub struct Options {
    /// Where to write it
    file: PathBuf,
    /// The branch that the devices follow
    #[arg(long, default_value = "main")]
    branch: String,
}

/// It holds the tip's files, and every commit without its files: enough to prove descent from anywhere.
pub fn run(repo: &Repo, Options { file, branch }: &Options) -> Result<()> {
    let (git, reference) = (&repo.git, format!("refs/heads/{branch}"));
    let tip = git.resolve(&reference)?;
    repo.endorse(&tip, Some(branch), 0)
        .context("devices would refuse this branch, so no bundle was written")?;
    ensure!(
        git.run(["rev-parse", "--is-shallow-repository"])? == "false",
        "this clone lacks history: run `git fetch --unshallow`"
    );
    let objects = format!(
        "{}\n{}\n",
        git.run(["rev-list", &tip])?,
        git.run(["rev-list", "--objects", &format!("{tip}^{{tree}}")])?
    );
    let pack = output(
        &mut git.command(["pack-objects", "--quiet", "--stdout", "--delta-base-offset"]),
        objects.as_bytes(),
    )?;
    let bundle = [format!("# v2 git bundle\n{tip} {reference}\n\n").into_bytes(), pack].concat();
    let size = bundle.len() as u64;
    ensure!(
        size <= FETCH_BYTES,
        "the bundle would be over the {} MiB that devices accept: take large files out of the repo",
        FETCH_BYTES / MIB
    );
    // Synced, since the stick may be pulled as soon as this returns.
    let written = File::create(file).and_then(|mut out| out.write_all(&bundle).and_then(|()| out.sync_all()));
    written.with_context(|| format!("cannot write {}", file.display()))?;
    say!(
        "Wrote commit {} to {} ({} KiB). On a device, with its agent stopped: trimtab-agent once --from FILE",
        short_commit(&tip),
        file.display(),
        size.div_ceil(1024)
    );
    Ok(())
}
