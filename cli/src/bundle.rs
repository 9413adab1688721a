//! `trimtab bundle`

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;
use trimtab_fleet::{
    limits::{FETCH_BYTES, MIB},
    text::short_commit,
};

use crate::repo::Repo;

#[derive(Args)]
pub struct Options {
    /// Where to write it
    file: PathBuf,
    /// The branch that the devices follow
    #[arg(long, default_value = "main")]
    branch: String,
}

/// It holds the branch's whole history, so that a device can prove descent from wherever it stands.
pub fn run(repo: &Repo, Options { file, branch }: &Options) -> Result<()> {
    let (git, reference) = (&repo.git, format!("refs/heads/{branch}"));
    let tip = git.resolve(&reference)?;
    repo.endorse(&tip, Some(branch), 0)
        .context("devices would refuse this branch, so no bundle was written")?;
    ensure!(
        git.run(["rev-parse", "--is-shallow-repository"])? == "false",
        "this clone lacks history: run `git fetch --unshallow`"
    );
    let path = std::path::absolute(file)?;
    git.run([
        "bundle".as_ref(),
        "create".as_ref(),
        "--quiet".as_ref(),
        path.as_os_str(),
        reference.as_ref(),
    ])?;
    let written = std::fs::File::open(&path)?;
    // The stick may be pulled as soon as this returns.
    written.sync_all()?;
    let size = written.metadata()?.len();
    ensure!(
        size <= FETCH_BYTES,
        "the bundle is over the {} MiB that devices accept: start the branch on new history, with a higher `epoch`",
        FETCH_BYTES / MIB
    );
    say!(
        "Wrote commit {} to {} ({} KiB). On a device: trimtab-agent once --from FILE",
        short_commit(&tip),
        file.display(),
        size.div_ceil(1024)
    );
    Ok(())
}
