//! Downloads that resume, that check their room first, and that do not repeat a lost cause.
//!
//! A folder holds `SHA256` once a file is whole and verified, `SHA256.part` until then, and
//! `SHA256.json` for what went wrong.

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    path::{Path, PathBuf},
    time::Duration,
};

use reqwest::{
    Client, Response, StatusCode,
    header::{CONTENT_LENGTH, CONTENT_RANGE, ETAG, HeaderName, LAST_MODIFIED, RANGE},
    redirect::Policy,
};
use serde::{Deserialize, Serialize};
use trimtab_fleet::{Digest, spec::artifact::Artifact};
use trimtab_git::{record, web};

use super::{explain, room, task::blocking};

const STALL: Duration = Duration::from_secs(60);
/// How much may be lost to a power cut.
const SYNC_BYTES: u64 = 8 << 20;
/// One wrong checksum may be a part that a power cut damaged.
const WRONG_TRIES: u32 = 2;

#[derive(Clone, Debug)]
pub struct Downloads(pub PathBuf);

/// What is known of the file at one URL.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Note {
    /// Stands for the URL and for what the host says of the file. The rest is void once this changes.
    offer: Option<Digest>,
    /// It is at least this large.
    size: u64,
    /// What it turned out to be, and how often.
    wrong: Option<(Digest, u32)>,
}

impl Downloads {
    pub fn path(&self, sha256: Digest) -> PathBuf {
        self.0.join(sha256.to_string())
    }

    fn beside(&self, sha256: Digest, ending: &str) -> PathBuf {
        self.path(sha256).with_extension(ending)
    }

    /// Opens a whole file. One that has been damaged since is dropped, so that it is fetched again.
    pub fn open(&self, sha256: Digest) -> Result<File, String> {
        let path = self.path(sha256);
        let open = || File::open(&path).map_err(|error| explain("the download", &error));
        if Digest::of_reader(open()?).ok() != Some(sha256) {
            let _ = fs::remove_file(&path);
            return Err("the download was damaged on the disk: check the card".into());
        }
        open()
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
        self.finish(sha256).map_err(failed)?.map_or(Ok(()), |_| Err("its bytes are damaged".into()))
    }

    pub async fn fetch(&self, artifact: &Artifact, options: &web::Options) -> Result<(), String> {
        let (sha256, host, failed) =
            (artifact.sha256, artifact.host(), |error| explain("`state_dir`", &error));
        record::make_folder(&self.0).map_err(failed)?;
        // Two resources may want one file.
        let lock = File::create(self.beside(sha256, "lock")).map_err(failed)?;
        while lock.try_lock().is_err_and(|error| matches!(error, fs::TryLockError::WouldBlock)) {
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
        if self.path(sha256).exists() {
            return Ok(());
        }
        let builder = web::builder(options)?.redirect(Policy::limited(10)).referer(false).read_timeout(STALL);
        let client = builder.user_agent("trimtab").build().map_err(|error| web::cause(&error))?;

        // Some hosts refuse HEAD. The note then stands for as long as the URL does.
        let head = client.head(&artifact.url).send().await.map_err(|error| unreachable(host, &error))?;
        let said = |name| header(&head, name).filter(|_| head.status().is_success());
        let offer = Some(Digest::of_value(&(&artifact.url, [ETAG, LAST_MODIFIED, CONTENT_LENGTH].map(said))));
        let file = self.beside(sha256, "json");
        let before = record::read::<Note>(&file).ok().flatten().filter(|note| note.offer == offer);
        let before = before.unwrap_or(Note { offer, ..Note::default() });
        let mut note = before.clone();
        note.size = said(CONTENT_LENGTH).and_then(|size| size.parse().ok()).unwrap_or(note.size);

        let result = self.attempt(&client, artifact, &mut note).await;
        if result.is_err() && note != before {
            let _ = record::write(&file, &note);
        }
        result
    }

    async fn attempt(&self, client: &Client, artifact: &Artifact, note: &mut Note) -> Result<(), String> {
        let (sha256, host) = (artifact.sha256, artifact.host());
        let wrong = |found: Digest| {
            format!("the file from {host} has the SHA-256 {found}, not {sha256}: correct `sha256` or `url`")
        };
        if let Some((found, WRONG_TRIES..)) = note.wrong {
            return Err(wrong(found));
        }
        self.receive(client, artifact, &mut note.size).await?;
        let this = self.clone();
        match blocking(move || this.finish(sha256).map_err(|error| explain("`state_dir`", &error))).await? {
            None => Ok(()),
            Some(found) => {
                note.wrong = Some((found, note.wrong.map_or(0, |(_, tries)| tries) + 1));
                Err(wrong(found))
            }
        }
    }

    async fn receive(&self, client: &Client, artifact: &Artifact, size: &mut u64) -> Result<(), String> {
        let (host, failed) = (artifact.host(), |error| explain("`state_dir`", &error));
        let path = self.beside(artifact.sha256, "part");
        let mut part = File::options().append(true).create(true).open(&path).map_err(failed)?;
        let mut have = part.metadata().map_err(failed)?.len();
        // What was downloaded must be unpacked too, which takes as much again at least.
        let check = |size: u64, have: u64| {
            room::check(&self.0, size.saturating_mul(2).saturating_sub(have), "downloading and unpacking it")
        };
        let give_up = |error| {
            let _ = fs::remove_file(&path);
            error
        };
        check(*size, have).map_err(give_up)?;

        let request = client.get(&artifact.url);
        let request = if have > 0 { request.header(RANGE, format!("bytes={have}-")) } else { request };
        let mut response = request.send().await.map_err(|error| unreachable(host, &error))?;
        let resumes = header(&response, CONTENT_RANGE)
            .is_some_and(|range| range.starts_with(&format!("bytes {have}-")));
        match response.status() {
            StatusCode::PARTIAL_CONTENT if resumes => {}
            StatusCode::RANGE_NOT_SATISFIABLE if have > 0 => return Ok(()),
            StatusCode::OK => (have, ()) = (0, part.set_len(0).map_err(failed)?),
            StatusCode::PARTIAL_CONTENT => {
                return Err(give_up(format!("{host} sends another part than was asked for")));
            }
            status => return Err(format!("{host} answers {status}: check `url`")),
        }
        *size = response.content_length().map_or(*size, |length| have.saturating_add(length));
        let mut checked = None;
        loop {
            *size = have.max(*size);
            if checked.is_none_or(|checked| have >= checked + (1 << 18)) {
                check(*size, have).map_err(give_up)?;
                checked = Some(have);
            }
            let Some(chunk) = response.chunk().await.map_err(|error| unreachable(host, &error))? else {
                return Ok(());
            };
            part.write_all(&chunk).map_err(failed)?;
            have += chunk.len() as u64;
            super::traffic::count(chunk.len() as u64);
            if have % SYNC_BYTES < chunk.len() as u64 {
                let part = part.try_clone().map_err(failed)?;
                blocking(move || part.sync_data().map_err(failed)).await?;
            }
        }
    }

    /// Makes the part the whole file. If it is another file, drops it and returns its hash.
    fn finish(&self, sha256: Digest) -> io::Result<Option<Digest>> {
        let part = self.beside(sha256, "part");
        let file = File::open(&part)?;
        let found = Digest::of_reader(&file)?;
        if found != sha256 {
            return fs::remove_file(&part).map(|()| Some(found));
        }
        file.sync_all()?;
        fs::rename(&part, self.path(sha256))?;
        File::open(&self.0)?.sync_all().map(|()| None)
    }
}

fn header(response: &Response, name: HeaderName) -> Option<String> {
    response.headers().get(name)?.to_str().ok().map(String::from)
}

fn unreachable(host: &str, error: &reqwest::Error) -> String {
    format!("cannot get it from {host}: {}", web::explain(error))
}

/// For `trimtab bundle`: downloads `artifact` into `folder`, and returns the verified file.
pub async fn download(artifact: &Artifact, folder: &Path) -> Result<PathBuf, String> {
    let downloads = Downloads(folder.into());
    downloads.fetch(artifact, &web::Options::default()).await.map(|()| downloads.path(artifact.sha256))
}
