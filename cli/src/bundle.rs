//! `trimtab bundle`

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, ensure};
use clap::Args;
use trimtab_fleet::{
    Digest, Fleet, Renderer,
    limits::{FETCH_BYTES, MIB},
    spec::artifact::Arch,
    text::{counted, short_commit},
};
use trimtab_git::{bundle::artifact_line, objects::Part};

use crate::{git::output, repo::Repo, terminal::progress};

#[derive(Args)]
pub struct Options {
    /// Where to write it
    file: PathBuf,
    /// The branch that the devices follow
    #[arg(long, default_value = "main")]
    branch: String,
    /// Take apps and OS images only for this architecture [default: for all]
    #[arg(long, value_name = "ARCH")]
    arch: Vec<Arch>,
    /// An app's file or an OS image, in place of its download
    #[arg(long, value_name = "FILE")]
    artifact: Vec<PathBuf>,
}

/// It holds the tip's files, and every commit without its files: enough to prove descent from anywhere.
pub fn run(repo: &Repo, options @ Options { file, branch, .. }: &Options) -> Result<()> {
    let (git, reference) = (&repo.git, format!("refs/heads/{branch}"));
    let tip = git.resolve(&reference)?;
    repo.judge(&tip, Some(branch), 0)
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
    let scratch = tempfile::tempdir().context("cannot make a temporary folder (set TMPDIR)")?;
    let artifacts = gather(&Fleet::read(repo.committed(&tip, Part::FLEET)?.1)?, options, scratch.path())?;
    let write = || -> io::Result<u64> {
        let mut out = File::create(file)?;
        for (sha256, path) in &artifacts {
            let mut artifact = File::open(path)?;
            out.write_all(artifact_line(*sha256, artifact.metadata()?.len()).as_bytes())?;
            io::copy(&mut artifact, &mut out)?;
        }
        out.write_all(&bundle)?;
        // Synced, since the stick may be pulled as soon as this returns.
        out.sync_all()?;
        Ok(out.metadata()?.len())
    };
    let size = write().with_context(|| format!("cannot write {}", file.display()))?;
    say!(
        "Wrote commit {} and {} to {} ({} KiB). On a device, with its agent stopped: trimtab-agent once --from FILE",
        short_commit(&tip),
        counted(artifacts.len(), "downloaded file"),
        file.display(),
        size.div_ceil(1024)
    );
    Ok(())
}

/// Every app's file and OS image of every device, by its hash.
fn gather(fleet: &Fleet, options: &Options, scratch: &Path) -> Result<BTreeMap<Digest, PathBuf>> {
    let mut given = BTreeMap::new();
    for path in &options.artifact {
        let sha256 = File::open(path).and_then(Digest::of_reader);
        given.insert(sha256.with_context(|| format!("cannot read {}", path.display()))?, path);
    }
    let (runtime, mut files) =
        (tokio::runtime::Builder::new_current_thread().enable_all().build()?, BTreeMap::new());
    let (mut renderer, bar) =
        (Renderer::new(fleet), progress("Gathering apps for devices", fleet.devices().len()));
    for device in bar.wrap_iter(fleet.devices()) {
        for resource in renderer.render(&device.id)?.resources {
            let Some(artifacts) = resource.spec.artifacts() else { continue };
            let chosen = options.arch.iter().filter_map(|arch| artifacts.for_arch(*arch).ok());
            for artifact in chosen.chain(artifacts.iter().filter(|_| options.arch.is_empty())) {
                let path = match given.get(&artifact.sha256).copied().or(files.get(&artifact.sha256)) {
                    Some(path) => path.clone(),
                    None if resource.holds_secret() => {
                        anyhow::bail!(
                            "the URL of {} uses a secret: download its file, and give it with --artifact",
                            resource.id
                        )
                    }
                    None => {
                        bar.set_message(format!("downloading {}", resource.id));
                        runtime.block_on(trimtab_agent::download(artifact, scratch)).map_err(|error| {
                            anyhow!("{}: {error}; or give its file with --artifact", resource.id)
                        })?
                    }
                };
                files.insert(artifact.sha256, path);
            }
        }
    }
    match given.iter().find(|(sha256, _)| !files.contains_key(sha256)) {
        Some((sha256, path)) => Err(anyhow!(
            "{} has the SHA-256 {sha256}, which no app names, and no OS: check the file",
            path.display()
        )),
        None => Ok(files),
    }
}
