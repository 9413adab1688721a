//! `trimtab shard`

use std::{
    fs,
    io::{self, Seek, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use trimtab_fleet::{
    Tree,
    inventory::{
        reshard::{self, Changes},
        shard::{FOLDER, is_sharded},
    },
    limits::MIB,
    secrets::key_folder,
    text::counted,
    tree::{File, Oddity},
};

use crate::repo::Repo;

/// Far more than a commit may have in one file, since this is how such a file gets split.
const INVENTORY_BYTES: u64 = 1024 * MIB;

/// Git keeps no empty folder, and the folder is what tells commands to keep the layout.
const NOTE: &str =
    "`trimtab shard` keeps the devices here, in folders and files that are named after their first id.\n";

pub fn run(repo: &Repo) -> Result<()> {
    let paths = repo.paths()?;
    let tree = inventory(repo, paths.iter().filter(|path| path.starts_with("devices")))?;
    let mut changes = reshard::plan(&tree)?;
    if changes.devices == 0 && !is_sharded(&tree) {
        changes.writes.push((format!("{FOLDER}/README.md"), NOTE.into()));
    }
    let of_devices = changes.moves.len() + changes.writes.len() + changes.removals.len();
    let keys = paths.iter().filter_map(|path| path.to_str()).filter_map(|path| Some((path, key_home(path)?)));
    let mut moved_keys = 0;
    for (path, home) in keys.filter(|(path, home)| path != home && repo.folder.join(path).is_file()) {
        moved_keys += 1;
        // Both wrap the same key for the same recipient, and the one at home is the one that counts.
        if paths.contains(Path::new(&home)) && repo.folder.join(&home).exists() {
            changes.removals.insert(path.into());
        } else {
            changes.moves.push((path.into(), home));
        }
    }
    if of_devices + moved_keys == 0 {
        say!("Nothing to change.");
        return Ok(());
    }
    refuse_ignored(repo, &changes)?;
    apply(repo, &changes)?;
    say!(
        "Sharded {}: wrote {}, and moved {}. Check with `trimtab plan` that no device changes, then `git add -A`, commit and push.",
        counted(changes.devices, "device"),
        counted(changes.writes.len(), "file"),
        counted(moved_keys, "key")
    );
    if !is_sharded(&tree) {
        remark!(
            "warning: agent 0.1.0 cannot read this layout. Update every device to 0.2.0 or newer BEFORE you push it, with `[agent.update]` in an earlier commit. A device that still has 0.1.0 will take no later commit, not even one that updates it."
        );
    }
    Ok(())
}

fn inventory<'a>(repo: &Repo, paths: impl Iterator<Item = &'a PathBuf>) -> Result<Tree> {
    let (mut tree, mut total) = (Tree::default(), 0);
    for relative in paths {
        let (path, name) = (repo.folder.join(relative), relative.to_string_lossy());
        let cannot_read = || format!("cannot read {name}");
        let found = match path.symlink_metadata() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            found => found.with_context(cannot_read)?,
        };
        total += found.len();
        ensure!(
            total <= INVENTORY_BYTES,
            "with {name}, devices/ has more than {} MiB: remove what is no inventory",
            INVENTORY_BYTES / MIB
        );
        match found.file_type() {
            _ if relative.to_str().is_none() => tree.insert_oddity(name, Oddity::Name),
            kind if kind.is_file() => {
                tree.insert(&*name, File::plain(fs::read(&path).with_context(cannot_read)?))
            }
            kind if kind.is_symlink() => tree.insert_oddity(name, Oddity::Symlink),
            _ => tree.insert_oddity(name, Oddity::Special),
        }
    }
    let problems: trimtab_fleet::Problems = tree.problems().collect();
    Ok(problems.or(tree)?)
}

/// Where a file belongs, if it is a wrapped scope key.
fn key_home(path: &str) -> Option<String> {
    let (scope, inside) = path.strip_prefix("secrets/")?.split_once('/')?;
    let name = inside.strip_prefix("keys/")?.rsplit('/').next()?;
    let (recipient, _) = name.strip_suffix(".age")?.split_once('.')?;
    recipient.starts_with("age1").then(|| format!("secrets/{scope}/keys/{}/{name}", key_folder(recipient)))
}

/// A file that Git ignores would be missing from the commit, and its devices with it.
pub fn refuse_ignored(repo: &Repo, changes: &Changes) -> Result<()> {
    if !repo.git.is_in_repo() {
        return Ok(());
    }
    // Through a pipe, a long list and a long answer would wait for each other.
    let mut list = tempfile::tempfile()?;
    let targets = changes.moves.iter().map(|(_, to)| to).chain(changes.writes.iter().map(|(path, _)| path));
    list.write_all(targets.flat_map(|path| [path.as_str(), "\0"]).collect::<String>().as_bytes())?;
    list.rewind()?;
    let mut command = repo.git.command(["check-ignore", "--no-index", "--stdin", "-z"]);
    let ended = command.stdin(list).output().context("cannot run git (is it installed?)")?;
    match ended.status.code() {
        Some(1) => Ok(()),
        Some(0) => bail!(
            "Git ignores {}, so devices would never get it: take it out of the ignore rules",
            String::from_utf8_lossy(&ended.stdout).split('\0').next().unwrap_or_default()
        ),
        _ => bail!("git failed: {}", String::from_utf8_lossy(&ended.stderr).trim()),
    }
}

pub fn apply(repo: &Repo, Changes { moves, writes, removals, .. }: &Changes) -> Result<()> {
    let all = || -> Result<()> {
        for (from, to) in moves {
            let target = repo.folder.join(to);
            fs::create_dir_all(target.parent().unwrap_or(&repo.folder))
                .and_then(|()| fs::rename(repo.folder.join(from), &target))
                .with_context(|| format!("cannot move {from} to {to}"))?;
        }
        writes.iter().try_for_each(|(path, text)| repo.write(path, text))?;
        // The rows must be on the disk before the files that they came from go.
        for (path, _) in writes {
            let synced = fs::File::open(repo.folder.join(path)).and_then(|file| file.sync_all());
            synced.with_context(|| format!("cannot write {path}"))?;
        }
        removals.iter().try_for_each(|path| repo.remove(path))
    };
    all().context("stopped halfway, and nothing is lost: mend the cause, and run `trimtab shard`")?;
    // Only a folder that has become empty goes.
    let left = moves.iter().map(|(from, _)| from).chain(removals).filter(|path| path.starts_with(FOLDER));
    left.filter_map(|path| Path::new(path).parent())
        .for_each(|folder| _ = fs::remove_dir(repo.folder.join(folder)));
    Ok(())
}
