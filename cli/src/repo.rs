//! The fleet repo that the operator is in.

use std::{
    collections::BTreeSet,
    ffi::OsStr,
    fs, io,
    os::unix::{ffi::OsStrExt, fs::PermissionsExt},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use trimtab_fleet::{
    Fleet, Problem, Problems, Tree, limits,
    text::short_commit,
    tree::{Content, File, Oddity, ROOTS},
    trust::{Anchor, BRANCH_TRAILER, Commit, Refusal, Vouched, fleet_id, judge_tip},
};
use trimtab_git::{PullError, objects::Part};

use crate::git::{Git, output};

pub struct Repo {
    pub folder: PathBuf,
    pub git: Git,
}

/// `None` if devices would turn the commit down too. An error is left only where it could not be read.
pub fn unless_refused<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if is_refusal(&error) => Ok(None),
        result => result.map(Some),
    }
}

/// For a walk through commits that anyone may have pushed, which one bad object must not stop for ever.
pub fn or_pass_over<T>(commit: &str, result: Result<T>) -> Option<T> {
    unless_refused(result).unwrap_or_else(|error| {
        remark!("warning: commit {} cannot be read, and is passed over: {error:#}", short_commit(commit));
        None
    })
}

pub fn is_refusal(error: &anyhow::Error) -> bool {
    error.is::<Refusal>()
        || error.is::<Problem>()
        || error.is::<Problems>()
        || error.downcast_ref().is_some_and(PullError::is_verdict)
}

impl Repo {
    pub fn at(folder: &Path) -> Self {
        Self { folder: folder.into(), git: Git::at(folder) }
    }

    pub fn find() -> Result<Self> {
        let here = std::env::current_dir()?;
        let folder = here
            .ancestors()
            .find(|folder| folder.join("fleet.toml").exists() || folder.join("trust/1.toml").exists());
        folder.map(Self::at).context(
            "there is no fleet.toml here or above: run this in a fleet repo, or make one with `trimtab init`",
        )
    }

    /// What `git add --all` would commit, as far as the format reads it.
    pub fn work_tree(&self) -> Result<Tree> {
        let (mut tree, mut tally) = (Tree::default(), limits::Tally::FLEET);
        for relative in self.paths()? {
            let (path, name) = (self.folder.join(&relative), relative.to_string_lossy().into_owned());
            let cannot_read = || format!("cannot read {name}");
            let found = match fs::symlink_metadata(&path) {
                Err(error)
                    if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) =>
                {
                    continue;
                }
                result => result.with_context(cannot_read)?,
            };
            // A host that cannot filter sends the whole commit, so no file may be too large, even one that nothing reads.
            let is_read = ROOTS.iter().any(|root| relative.starts_with(root));
            if !is_read && found.len() <= limits::FILE_BYTES {
                continue;
            }
            let is_deep = relative.components().count() > limits::TREE_DEPTH + 1;
            let depth = is_deep.then(|| format!("{} levels of folders", limits::TREE_DEPTH));
            if let Some(limit) = tally.add(&name, found.len(), 1).err().or(depth) {
                bail!("{name} is past what devices accept ({limit}): remove it, or make it smaller");
            }
            match found.file_type() {
                _ if relative.to_str().is_none_or(|name| name.contains(char::is_control)) => {
                    tree.insert_oddity(name, Oddity::Name)
                }
                kind if kind.is_symlink() => tree.insert_oddity(name, Oddity::Symlink),
                kind if kind.is_dir() && path.join(".git").exists() => {
                    tree.insert_oddity(name, Oddity::Submodule)
                }
                kind if kind.is_file() => {
                    let content = Content::new(fs::read(&path).with_context(cannot_read)?);
                    tree.insert(name, File { content, executable: found.permissions().mode() & 0o100 != 0 });
                }
                _ => tree.insert_oddity(name, Oddity::Special),
            }
        }
        Ok(tree)
    }

    /// The files that `git add --all` would commit.
    pub fn paths(&self) -> Result<BTreeSet<PathBuf>> {
        let mut list = self.git.command(["ls-files", "-z", "--cached", "--others", "--exclude-standard"]);
        // Outside Git, or in a folder that it ignores, every file counts.
        if let Some(listed) = output(&mut list, b"").ok().filter(|listed| !listed.is_empty()) {
            return Ok(listed
                .split(|&byte| byte == 0)
                .filter(|name| !name.is_empty())
                .map(|name| OsStr::from_bytes(name).into())
                .collect());
        }
        let (mut pending, mut paths) = (ROOTS.map(PathBuf::from).to_vec(), BTreeSet::new());
        while let Some(relative) = pending.pop() {
            let path = self.folder.join(&relative);
            if path.is_dir() && !path.is_symlink() {
                for entry in
                    fs::read_dir(&path).with_context(|| format!("cannot read {}", relative.display()))?
                {
                    pending.push(relative.join(entry?.file_name()));
                }
            } else {
                paths.insert(relative);
            }
        }
        Ok(paths)
    }

    pub fn committed(&self, commit: &str, part: Part) -> Result<(Commit, Tree)> {
        let objects = self.git.objects()?;
        let commit = objects.commit(commit)?;
        let tree = objects.tree(&commit, part)?;
        Ok((commit, tree))
    }

    /// `None` if the commit is no valid fleet.
    pub fn fleet_at(&self, commit: &str) -> Result<Option<Fleet>> {
        let read = self.committed(commit, Part::FLEET).and_then(|(_, tree)| Ok(Fleet::read(tree)?));
        let fleet =
            unless_refused(read).with_context(|| format!("cannot read commit {}", short_commit(commit)))?;
        if fleet.is_none() {
            tracing::debug!("commit {commit} is passed over, since it is no valid fleet");
        }
        Ok(fleet)
    }

    /// Judges a commit as a new device of this fleet would. Without `branch`, a release for any branch will do.
    pub fn judge(&self, commit: &str, branch: Option<&str>, min_policy: u32) -> Result<Vouched> {
        let (commit, trust) = self.committed(commit, Part::TRUST)?;
        let first = match fs::read(self.folder.join("trust/1.toml")) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            read => read.context("cannot read trust/1.toml")?,
        };
        let fleet = fleet_id(&Tree::from_iter((!first.is_empty()).then_some(("trust/1.toml", first))))?;
        let branch = branch.or(commit.trailer(BRANCH_TRAILER)).unwrap_or("release").into();
        let signed = judge_tip(&Anchor { fleet, branch, min_policy }, None, &commit, &trust)?;
        signed.count(|id| Ok(self.git.objects()?.parent(id)?))
    }

    /// Makes a signed commit of `paths`, and of nothing else that is staged.
    pub fn commit(&self, paths: &[&str], message: &str) -> Result<()> {
        self.git.run(["add", "--all", "--"].iter().chain(paths))?;
        let mut command = self
            .git
            .committing(["commit", "--quiet", "--gpg-sign", "--message", message, "--"].iter().chain(paths));
        output(&mut command, b"")
            .context("cannot make a signed commit (it needs Git 2.34 or newer, and the private key)")
            .map(drop)
    }

    /// Writes a file of the work tree in one step, with the mode that Git would give it.
    pub fn write(&self, relative: &str, text: &str) -> Result<()> {
        let path = self.folder.join(relative);
        let write = || -> io::Result<()> {
            let folder = path.parent().unwrap_or(&self.folder);
            fs::create_dir_all(folder)?;
            let draft = tempfile::Builder::new()
                .permissions(fs::Permissions::from_mode(0o666))
                .tempfile_in(folder)?;
            fs::write(&draft, text)?;
            draft.persist(&path).map(drop).map_err(|error| error.error)
        };
        write().with_context(|| format!("cannot write {relative}"))
    }

    pub fn remove(&self, relative: &str) -> Result<()> {
        fs::remove_file(self.folder.join(relative)).with_context(|| format!("cannot remove {relative}"))
    }
}
