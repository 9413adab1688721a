//! Files that a commit names by their hash: by a patch where there is one, and else whole.
//!
//! A folder holds `SHA256` once a file is whole and verified. If a patch has brought it, it holds `SHA256.unpacked`
//! in its place, which is the same without compression. Whatever else belongs to the file also starts with `SHA256.`

pub mod patch;
mod transfer;

use std::{
    fs::{self, File},
    io::{self, BufWriter, Read, Seek},
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use reqwest::Client;
use trimtab_fleet::{
    Digest,
    spec::{
        artifact::Artifact,
        download::{LARGEST_UNPACKED, Patch, Unpacked},
    },
};
use trimtab_git::{record, web};

use self::transfer::{Setback, Transfer};
use super::{
    archive, explain, room,
    task::{Applied, Executor, Failure, blocking},
};

const UNPACKED: &str = "unpacked";

#[derive(Clone, Debug)]
pub struct Downloads(pub PathBuf);

/// How to get a file.
#[derive(Default)]
pub struct Fetch {
    pub web: web::Options,
    /// The data budget applies.
    pub is_limited: bool,
    /// The file is used as it is, so it needs no room to be unpacked.
    pub stays_packed: bool,
    /// Files that a patch may start from, besides the folder's own.
    pub bases: Vec<PathBuf>,
    pub patched: Patched,
}

/// How a patch has fared, for the journal. A download that falls back to the whole file has not failed.
#[derive(Clone, Default)]
pub struct Patched(Arc<Mutex<Option<Result<(), String>>>>);

impl Patched {
    pub fn take(&self) -> Option<Result<(), String>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).take()
    }

    fn set(&self, result: Result<(), String>) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Some(result);
    }
}

impl Downloads {
    fn path(&self, sha256: Digest) -> PathBuf {
        self.0.join(sha256.to_string())
    }

    fn beside(&self, sha256: Digest, ending: &str) -> PathBuf {
        self.path(sha256).with_extension(ending)
    }

    /// The file in either form, and the hash that this form must have.
    fn find(&self, artifact: &Artifact) -> Option<(PathBuf, Digest)> {
        let unpacked =
            artifact.unpacked().map(|unpacked| (self.beside(artifact.sha256, UNPACKED), unpacked.sha256));
        [(self.path(artifact.sha256), artifact.sha256)]
            .into_iter()
            .chain(unpacked)
            .find(|(path, _)| path.exists())
    }

    pub fn has(&self, artifact: &Artifact) -> bool {
        self.find(artifact).is_some()
    }

    /// How much of a file that is not whole has arrived.
    pub fn arrived(&self, sha256: Digest) -> Option<u64> {
        self.beside(sha256, "part").metadata().ok().map(|part| part.len())
    }

    pub fn remove(&self, artifact: &Artifact) {
        let _ = self.find(artifact).map(|(path, _)| fs::remove_file(path));
    }

    /// A whole file, which may lack its compression. One that has been damaged since is dropped, so that it is fetched again.
    pub fn verified(&self, artifact: &Artifact) -> Result<PathBuf, String> {
        let (path, sha256) = self.find(artifact).ok_or("the download has gone from the disk")?;
        let file = File::open(&path).map_err(|error| explain("the download", &error))?;
        if Digest::of_reader(file).ok() != Some(sha256) {
            let _ = fs::remove_file(&path);
            return Err("the download was damaged on the disk: check the card".into());
        }
        Ok(path)
    }

    pub fn open(&self, artifact: &Artifact) -> Result<File, String> {
        File::open(self.verified(artifact)?).map_err(|error| explain("the download", &error))
    }

    /// Takes a file from somewhere else than its URL.
    pub fn import(&self, sha256: Digest, size: u64, source: impl Read) -> Result<(), String> {
        if self.path(sha256).exists() {
            return Ok(());
        }
        let (part, failed) = (self.beside(sha256, "part"), |error| explain("`state_dir`", &error));
        record::make_folder(&self.0).map_err(failed)?;
        room::check(&self.0, size, "it")?;
        File::create(&part)
            .and_then(|mut file| io::copy(&mut source.take(size), &mut file))
            .map_err(failed)?;
        let wrong = transfer::finish(&part, &self.path(sha256), Some(sha256)).map_err(failed)?;
        wrong.map_or(Ok(()), |_| Err("its bytes are damaged".into()))
    }

    /// [`Downloads::fetch`], as an action.
    pub fn start(self, artifact: Artifact, fetch: Fetch, executor: &Executor) -> Applied {
        Applied::Running(executor.spawn(async move { self.fetch(&artifact, fetch).await }))
    }

    pub async fn fetch(&self, artifact: &Artifact, fetch: Fetch) -> Result<(), Failure> {
        let (sha256, failed) = (artifact.sha256, |error| explain("`state_dir`", &error));
        record::make_folder(&self.0).map_err(failed)?;
        // Two resources may want one file.
        let lock = Arc::new(File::create(self.beside(sha256, "lock")).map_err(failed)?);
        while lock.try_lock().is_err_and(|error| matches!(error, fs::TryLockError::WouldBlock)) {
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
        if self.has(artifact) {
            return Ok(());
        }
        let client: &Client = &transfer::client(&fetch.web)?;
        let (size, is_limited) = (artifact.download.as_ref().map(|download| download.size), fetch.is_limited);
        let whole = Transfer {
            client,
            url: &artifact.url,
            sha256: Some(sha256),
            size,
            path: self.path(sha256),
            is_limited,
            stays_packed: fetch.stays_packed,
        };
        let mut patches = artifact.patches().to_vec();
        patches.retain(|patch| patch.size < size.unwrap_or(0).saturating_sub(whole.arrived()));
        let this = self.clone();
        let chosen = blocking(move || Ok(this.choose(patches, &fetch.bases))).await?;
        if let Some(((patch, base), wanted)) = chosen.zip(artifact.unpacked()) {
            let (url, path) = (artifact.url_of(&patch), self.beside(sha256, &patch.sha256.short()));
            let transfer =
                Transfer { url: &url, sha256: Some(patch.sha256), size: Some(patch.size), path, ..whole };
            match self.patch(&transfer, base, wanted, lock.clone()).await {
                Ok(()) => {
                    let _ = fs::remove_file(self.beside(sha256, "part"));
                    fetch.patched.set(Ok(()));
                    return Ok(());
                }
                Err(Setback::Refused(reason)) => {
                    // The advice of a transfer is about the keys of the whole file.
                    let reason = reason
                        .trim_end_matches(": check `url`")
                        .trim_end_matches(": correct `sha256` or `url`");
                    let name = patch.file_name(sha256);
                    fetch
                        .patched
                        .set(Err(format!("the whole file is downloaded in place of {name}: {reason}")));
                    return whole.run().await.map_err(|setback| setback.in_place_of_patch().into());
                }
                Err(setback) => return Err(setback.into()),
            }
        }
        Ok(whole.run().await?)
    }

    /// The smallest patch that starts from a file on the disk, and that file.
    fn choose(&self, mut patches: Vec<Patch>, bases: &[PathBuf]) -> Option<(Patch, PathBuf)> {
        patches.sort_by_key(|patch| patch.size);
        let hash = |path: &PathBuf| Some((File::open(path).and_then(Digest::of_reader).ok()?, path.clone()));
        let bases: Vec<_> = bases.iter().filter(|_| !patches.is_empty()).filter_map(hash).collect();
        patches.into_iter().find_map(|patch| {
            let given =
                bases.iter().filter(|(sha256, _)| *sha256 == patch.from).map(|(_, path)| path.clone());
            let own = [self.beside(patch.from, UNPACKED), self.path(patch.from)];
            own.into_iter().chain(given).find(|path| path.exists()).map(|base| (patch, base))
        })
    }

    /// `lock` is held until the writing has ended, even if the download is cut off.
    async fn patch(
        &self,
        transfer: &Transfer<'_>,
        base: PathBuf,
        wanted: Unpacked,
        lock: Arc<File>,
    ) -> Result<(), Setback> {
        let (patch, verdict) = (transfer.path.clone(), transfer.path.with_added_extension("failed"));
        if let Ok(Some(reason)) = record::read(&verdict) {
            return Err(Setback::Refused(reason));
        }
        // Twice: for the result, and for the old file without its compression, whose place the unpacked files take.
        room::check(&self.0, wanted.size.saturating_mul(2), "patching it").map_err(Setback::Refused)?;
        transfer.run().await?;
        let folder = self.0.clone();
        let work = blocking(move || {
            let (_lock, draft) = (lock, patch.with_extension("draft"));
            let apply = || {
                let (old, out) = (
                    uncompressed(&base, &folder)?,
                    BufWriter::with_capacity(64 << 10, File::create(&draft)?),
                );
                patch::apply(File::open(&patch)?, old, wanted, out)?;
                transfer::finish(&draft, &patch.with_extension(UNPACKED), None).map(drop)
            };
            let result =
                apply().map_err(|error| format!("it cannot be applied to the earlier release: {error}"));
            if let Err(reason) = &result {
                let _ = fs::remove_file(&draft);
                let _ = record::write(&verdict, reason);
            }
            let _ = fs::remove_file(&patch);
            result
        });
        work.await.map_err(Setback::Refused)
    }
}

/// A patch reads the old file in any order, so a compressed one is first copied to a file without a name in `folder`.
fn uncompressed(path: &Path, folder: &Path) -> io::Result<File> {
    let mut file = File::open(path)?;
    let mut copy = None;
    if let (stream, true) = archive::decompressed(&file)? {
        io::copy(&mut stream.take(LARGEST_UNPACKED), copy.insert(tempfile::tempfile_in(folder)?))?;
    }
    file = copy.unwrap_or(file);
    file.rewind().map(|()| file)
}

/// For `trimtab bundle`: downloads `artifact` into `folder`, and returns the verified file.
pub async fn download(artifact: &Artifact, folder: &Path) -> Result<PathBuf, String> {
    let (downloads, whole) = (Downloads(folder.into()), Artifact { download: None, ..artifact.clone() });
    downloads.fetch(&whole, Fetch::default()).await.map_err(|failure| failure.message)?;
    Ok(downloads.path(artifact.sha256))
}

/// For `trimtab app update`: downloads whatever is at `url` to `path`.
pub async fn download_new(url: &str, path: &Path) -> Result<(), String> {
    let client = &transfer::client(&web::Options::default())?;
    let path = path.into();
    let transfer =
        Transfer { client, url, sha256: None, size: None, path, is_limited: false, stays_packed: false };
    transfer.run().await.map_err(|setback| Failure::from(setback).message)
}
