//! Getting one file from one URL. It resumes, checks its room and the data budget first, and does not repeat a lost cause.
//!
//! Beside the file's path there is `.part` until the file is whole and verified, and `.json` for what went wrong.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
    time::Duration,
};

use reqwest::{
    Client, Response, StatusCode,
    header::{CONTENT_LENGTH, CONTENT_RANGE, DATE, ETAG, HeaderName, LAST_MODIFIED, RANGE},
    redirect::Policy,
};
use serde::{Deserialize, Serialize};
use trimtab_fleet::{Digest, data::Need, spec::artifact::host_of};
use trimtab_git::{record, web};

use crate::host::{
    data::{self, Permit},
    explain, room,
    task::{Failure, FailureClass, blocking},
};

const STALL: Duration = Duration::from_secs(60);
/// How much may be lost to a power cut.
const SYNC_BYTES: u64 = 8 << 20;
/// How much comes between two looks at the disk and the budget.
const STEP_BYTES: u64 = 256 << 10;
/// One wrong checksum may be a part that a power cut damaged.
const WRONG_TRIES: u32 = 2;
/// After this many tries in a row in which the host answers but sends nothing new, another way is worth its cost.
const STALLED_TRIES: u32 = 3;
/// In seconds: how a transfer that has been getting further waits for its link to come back.
const PAUSES: [u64; 6] = [1, 2, 4, 8, 15, 30];

pub struct Transfer<'a> {
    pub client: &'a Client,
    pub url: &'a str,
    /// `None` if any file will do.
    pub sha256: Option<Digest>,
    /// As the commit gives it. No more is taken.
    pub size: Option<u64>,
    pub path: PathBuf,
    /// The data budget applies.
    pub is_limited: bool,
    pub stays_packed: bool,
}

pub enum Setback {
    /// The link or the host may do better next time.
    Cut(String),
    /// The same, after some of the file has arrived.
    CutLater(String),
    /// Asking this URL again is no use for now.
    Refused(String),
    Waits(Need),
}

impl Setback {
    pub fn in_place_of_patch(mut self) -> Self {
        if let Self::Waits(Need::File { is_fallback, .. }) = &mut self {
            *is_fallback = true;
        }
        self
    }
}

impl From<Setback> for Failure {
    fn from(setback: Setback) -> Self {
        match setback {
            Setback::Cut(message) | Setback::Refused(message) => message.into(),
            Setback::CutLater(message) => Self { class: FailureClass::GotFurther, message },
            Setback::Waits(need) => {
                Self { class: FailureClass::Waits(need), message: "it waits for the data budget".into() }
            }
        }
    }
}

/// What is known of the file at one URL.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Note {
    /// Stands for the URL and for what the host says of the file. The rest is void once this changes.
    offer: Option<Digest>,
    /// It is at least this large.
    size: u64,
    /// What it turned out to be, and how often.
    wrong: Option<(Digest, u32)>,
    /// How often it had another size than the commit gives.
    misfits: u32,
    /// How often in a row nothing new has come.
    stalls: u32,
}

pub fn client(options: &web::Options) -> Result<Client, String> {
    let builder = web::builder(options)?.redirect(Policy::limited(10)).referer(false).read_timeout(STALL);
    builder.user_agent("trimtab").build().map_err(|error| web::cause(&error))
}

fn unwritten(error: io::Error) -> Setback {
    Setback::Refused(explain("`state_dir`", &error))
}

impl Transfer<'_> {
    fn part(&self) -> PathBuf {
        self.path.with_added_extension("part")
    }

    /// How much has arrived.
    pub fn arrived(&self) -> u64 {
        self.part().metadata().map_or(0, |part| part.len())
    }

    fn cut(&self, error: &reqwest::Error) -> Setback {
        Setback::Cut(format!("cannot get it from {}: {}", host_of(self.url), web::explain(error)))
    }

    fn misfit(&self) -> Setback {
        Setback::Refused(format!(
            "the file from {} does not have the {} bytes that the commit gives: check what is on the host",
            host_of(self.url),
            self.size.unwrap_or(0)
        ))
    }

    pub async fn run(&self) -> Result<(), Setback> {
        if self.path.exists() {
            return Ok(());
        }
        // Some hosts refuse HEAD. The note then stands for as long as the URL does.
        let head = self.client.head(self.url).send().await.map_err(|error| self.cut(&error))?;
        header(&head, DATE)
            .and_then(|date| httpdate::parse_http_date(&date).ok())
            .into_iter()
            .for_each(data::hear);
        let said = |name| header(&head, name).filter(|_| head.status().is_success());
        let offer =
            Some(Digest::of_value(&(self.url, self.size, [ETAG, LAST_MODIFIED, CONTENT_LENGTH].map(said))));
        let file = self.path.with_added_extension("json");
        let before = record::read::<Note>(&file).ok().flatten().filter(|note| note.offer == offer);
        let before = before.unwrap_or(Note { offer, ..Note::default() });
        let mut note = before.clone();
        note.size = self.size.or_else(|| said(CONTENT_LENGTH)?.parse().ok()).unwrap_or(note.size);

        let result = self.attempt(&mut note).await;
        if result.is_err() && note != before {
            let _ = record::write(&file, &note);
        }
        result
    }

    async fn attempt(&self, note: &mut Note) -> Result<(), Setback> {
        let wrong = |found: Digest| {
            Setback::Refused(format!(
                "the file from {} has the SHA-256 {found}, not {}: correct `sha256` or `url`",
                host_of(self.url),
                self.sha256.unwrap_or(found)
            ))
        };
        if let Some((found, WRONG_TRIES..)) = note.wrong {
            return Err(wrong(found));
        }
        if note.misfits >= WRONG_TRIES {
            return Err(self.misfit());
        }
        self.persist(note).await?;
        let (part, path, sha256) = (self.part(), self.path.clone(), self.sha256);
        let finished =
            blocking(move || finish(&part, &path, sha256).map_err(|error| explain("`state_dir`", &error)));
        let Some(found) = finished.await.map_err(Setback::Refused)? else { return Ok(()) };
        note.wrong = Some((found, note.wrong.map_or(0, |(_, tries)| tries) + 1));
        Err(wrong(found))
    }

    /// Connects again for as long as that brings more of the file.
    async fn persist(&self, note: &mut Note) -> Result<(), Setback> {
        let (mut permit, began_with) = (Permit::new(self.is_limited), self.arrived());
        let (mut furthest, mut pauses) = (began_with, [].iter());
        loop {
            let message = match self.receive(note, &mut permit).await {
                Err(Setback::Cut(message)) => message,
                result => return result,
            };
            let (before, arrived) = (furthest, self.arrived());
            let pause = if arrived > before {
                (furthest, pauses, note.stalls) = (arrived, PAUSES.iter(), 0);
                // A connection costs some kilobytes itself.
                u64::from(arrived - before < 16 << 10)
            } else if let Some(pause) = pauses.next() {
                *pause
            } else if furthest > began_with {
                return Err(Setback::CutLater(message));
            } else {
                note.stalls = STALLED_TRIES.min(note.stalls + 1);
                return Err(if note.stalls < STALLED_TRIES {
                    Setback::Cut(message)
                } else {
                    Setback::Refused(message)
                });
            };
            tokio::time::sleep(Duration::from_secs(pause)).await;
        }
    }

    /// `have` bytes of at least `size` are there.
    async fn make_room(&self, permit: &mut Permit, size: u64, have: u64) -> Result<(), Setback> {
        // Unpacking takes as much again at least.
        let (copies, what) = if self.stays_packed { (1, "it") } else { (2, "downloading and unpacking it") };
        let folder = self.path.parent().unwrap_or(&self.path);
        room::check(folder, size.saturating_mul(copies).saturating_sub(have), what)
            .map_err(|message| self.give_up(Setback::Refused(message)))?;
        let missing = if size > have || self.size.is_some() { size.saturating_sub(have) } else { STEP_BYTES };
        let need = Need::File { size, missing, is_fallback: false };
        if permit.covers(need).await { Ok(()) } else { Err(Setback::Waits(need)) }
    }

    fn give_up(&self, setback: Setback) -> Setback {
        let _ = fs::remove_file(self.part());
        setback
    }

    /// One request, for all that is missing.
    async fn receive(&self, note: &mut Note, permit: &mut Permit) -> Result<(), Setback> {
        let host = host_of(self.url);
        let mut part = File::options().append(true).create(true).open(self.part()).map_err(unwritten)?;
        let mut have = part.metadata().map_err(unwritten)?.len();
        self.make_room(permit, note.size, have).await?;

        let request = self.client.get(self.url);
        let request = if have > 0 { request.header(RANGE, format!("bytes={have}-")) } else { request };
        let mut response = request.send().await.map_err(|error| self.cut(&error))?;
        let resumes = header(&response, CONTENT_RANGE)
            .is_some_and(|range| range.starts_with(&format!("bytes {have}-")));
        let starts_over = have > 0 && response.status() == StatusCode::OK;
        match response.status() {
            StatusCode::PARTIAL_CONTENT if resumes => {}
            StatusCode::RANGE_NOT_SATISFIABLE if have > 0 => return Ok(()),
            StatusCode::OK => (have, ()) = (0, part.set_len(0).map_err(unwritten)?),
            StatusCode::PARTIAL_CONTENT => {
                return Err(
                    self.give_up(Setback::Refused(format!("{host} sends another part than was asked for")))
                );
            }
            status => {
                let may_pass = status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS;
                let message = format!("{host} answers {status}: check `url`");
                return Err(if may_pass { Setback::Cut(message) } else { Setback::Refused(message) });
            }
        }
        let announced = response.content_length().map(|length| have.saturating_add(length));
        let mut checked = None;
        loop {
            if self
                .size
                .is_some_and(|size| have > size || announced.is_some_and(|announced| announced != size))
            {
                note.misfits += 1;
                return Err(self.give_up(self.misfit()));
            }
            note.size = announced.unwrap_or(note.size).max(have);
            if announced != Some(have) && checked.is_none_or(|checked| have >= checked + STEP_BYTES) {
                self.make_room(permit, note.size, have).await?;
                checked = Some(have);
            }
            let chunk = match response.chunk().await {
                Ok(Some(chunk)) => chunk,
                Ok(None) if self.size.is_some_and(|size| have < size) && announced.is_none() => {
                    return Err(Setback::Cut(format!("the answer of {host} ends early")));
                }
                Ok(None) => return Ok(()),
                Err(error) if starts_over => {
                    return Err(Setback::Refused(format!(
                        "cannot get it from {host}, which cannot resume a download: {}",
                        web::explain(&error)
                    )));
                }
                Err(error) => return Err(self.cut(&error)),
            };
            permit.spend(chunk.len() as u64);
            part.write_all(&chunk).map_err(unwritten)?;
            have += chunk.len() as u64;
            if have % SYNC_BYTES < chunk.len() as u64 {
                let part = part.try_clone().map_err(unwritten)?;
                let synced =
                    blocking(move || part.sync_data().map_err(|error| explain("`state_dir`", &error)));
                synced.await.map_err(Setback::Refused)?;
            }
        }
    }
}

/// Makes `part` the file at `path`. If it is another file than `sha256`, drops it and returns its hash.
pub fn finish(part: &Path, path: &Path, sha256: Option<Digest>) -> io::Result<Option<Digest>> {
    let file = File::open(part)?;
    if let Some(sha256) = sha256 {
        let found = Digest::of_reader(&file)?;
        if found != sha256 {
            return fs::remove_file(part).map(|()| Some(found));
        }
    }
    file.sync_all()?;
    fs::rename(part, path)?;
    File::open(path.with_file_name("."))?.sync_all().map(|()| None)
}

fn header(response: &Response, name: HeaderName) -> Option<String> {
    response.headers().get(name)?.to_str().ok().map(String::from)
}
