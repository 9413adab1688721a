//! The mirror's answers, kept while devices read them at their own pace. Devices that ask the same share one.
//!
//! No byte of an answer is sent until there is room for all of it. So a full spool refuses a transfer, and cuts none.

use std::{
    collections::{BTreeMap, VecDeque},
    fs::File,
    io,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, Weak},
    time::Duration,
};

use futures_util::Stream;
use tokio::{
    io::{AsyncRead, AsyncReadExt},
    sync::{Semaphore, SemaphorePermit, mpsc, watch},
    time::Instant,
};
use trimtab_protocol::Digest;

use crate::{http::blocking::Pool, locks::lock};

/// Also how much of an answer is in memory. Polls and most commits are smaller, and so need no room on disk.
const CHUNK: usize = 64 << 10;
const RECENT: usize = 256;
/// The size of the mirror's whole history.
const LARGEST: usize = 256 << 20;
/// An answer that takes longer to make is sent while it grows, since a device would give up on a silent server.
const SILENCE: Duration = Duration::from_secs(10);
/// A device that takes nothing for this long has gone. On a slow link, the socket's buffer alone lasts for minutes.
const STALL: Duration = Duration::from_secs(30 * 60);

pub struct Spool {
    /// In bytes.
    room: Semaphore,
    answers: Mutex<BTreeMap<Digest, Weak<watch::Receiver<Content>>>>,
    /// Small answers that were asked for lately. After a commit, most devices take the same few steps.
    recent: Mutex<VecDeque<Arc<watch::Receiver<Content>>>>,
}

#[derive(Default)]
struct Content {
    stage: Stage,
    start: Vec<u8>,
    /// It has no name, so it goes with its last reader, or with the server.
    rest: Option<Arc<File>>,
    rest_length: usize,
    room: Option<SemaphorePermit<'static>>,
}

#[derive(Clone, Default, PartialEq)]
enum Stage {
    #[default]
    Withheld,
    /// It has room for the largest answer.
    Growing,
    Complete,
    Failed(String),
}

pub struct Answer(Arc<watch::Receiver<Content>>);

pub struct Writer {
    spool: &'static Spool,
    key: Digest,
    folder: PathBuf,
    withheld_until: Instant,
    content: watch::Sender<Content>,
}

impl Spool {
    pub const fn new(bytes: usize) -> Self {
        Self {
            room: Semaphore::const_new(bytes),
            answers: Mutex::new(BTreeMap::new()),
            recent: Mutex::new(VecDeque::new()),
        }
    }

    /// The first to ask for `key` gets the writer too. Its file is on the disk of `folder`.
    pub fn answer(&'static self, key: Digest, folder: &Path) -> (Answer, Option<Writer>) {
        let mut answers = lock(&self.answers);
        if let Some(shared) = answers.get(&key).and_then(Weak::upgrade) {
            return (Answer(shared), None);
        }
        answers.retain(|_, answer| answer.strong_count() > 0);
        let (content, receiver) = watch::channel(Content::default());
        let answer = Arc::new(receiver);
        answers.insert(key, Arc::downgrade(&answer));
        let withheld_until = Instant::now() + SILENCE;
        (Answer(answer), Some(Writer { spool: self, key, folder: folder.into(), withheld_until, content }))
    }
}

impl Writer {
    /// Ends the answer as `work` ends. It drops `work` once nobody waits for the answer.
    pub async fn finish(&self, work: impl Future<Output = Result<(), String>>) {
        let stage = tokio::select! {
            result = work => result.map_or_else(Stage::Failed, |()| Stage::Complete),
            () = self.content.closed() => return,
        };
        if let Stage::Failed(why) = &stage {
            tracing::warn!("a pull from the mirror fails: {why}");
            lock(&self.spool.answers).remove(&self.key);
        }
        self.content.send_modify(|content| {
            content.room = content.room.take().and_then(|mut room| room.split(content.rest_length));
            content.stage = stage;
        });
        let answer = lock(&self.spool.answers).get(&self.key).and_then(Weak::upgrade);
        let is_small_pack = |content: &Content| content.rest.is_none() && is_whole_pack(&content.start);
        if let Some(answer) = answer.filter(|answer| is_small_pack(&answer.borrow())) {
            let mut recent = lock(&self.spool.recent);
            recent.truncate(RECENT - 1);
            recent.push_front(answer);
        }
    }

    pub async fn copy(&self, mut source: impl AsyncRead + Unpin) -> Result<(), String> {
        loop {
            let mut chunk = Vec::with_capacity(CHUNK);
            match source.read_buf(&mut chunk).await {
                Ok(0) => return Ok(()),
                Ok(_) => self.append(chunk).await?,
                Err(error) => return Err(format!("the server cannot read git's answer: {error}")),
            }
            // While git works on a pack, it writes a sign of life every few seconds.
            if Instant::now() >= self.withheld_until && self.reserve(LARGEST) {
                self.content.send_modify(|content| content.stage = Stage::Growing);
            }
        }
    }

    /// Whether it now has room for `total` bytes on disk.
    fn reserve(&self, total: usize) -> bool {
        let held = self.content.borrow().room.as_ref().map_or(0, SemaphorePermit::num_permits);
        let lacking = u32::try_from(total.saturating_sub(held)).unwrap_or(u32::MAX);
        let Ok(more) = self.spool.room.try_acquire_many(lacking) else { return false };
        self.content.send_modify(|content| match &mut content.room {
            Some(room) => room.merge(more),
            None => content.room = Some(more),
        });
        true
    }

    async fn append(&self, chunk: Vec<u8>) -> Result<(), String> {
        let (in_memory, file, offset) = {
            let content = self.content.borrow();
            (content.start.len(), content.rest.clone(), content.rest_length)
        };
        if file.is_none() && in_memory + chunk.len() <= CHUNK {
            self.content.send_modify(|content| content.start.extend(chunk));
            return Ok(());
        }
        let (length, folder) = (offset + chunk.len(), self.folder.clone());
        if !self.reserve(length) {
            return Err("the mirror's room is taken by other devices' large pulls: try again later".into());
        }
        let write = move || {
            let file = file.map_or_else(|| tempfile::tempfile_in(folder).map(Arc::new), Ok)?;
            file.write_all_at(&chunk, offset as u64).map(|()| file)
        };
        let file = Pool::System.run(write).await.map_err(|error| {
            format!("the server cannot keep a large answer ({error}): make room in its data folder")
        })?;
        self.content.send_modify(|content| (content.rest, content.rest_length) = (Some(file), length));
        Ok(())
    }
}

/// Only such an answer is the same for as long as the commit is. After an error, git writes no last packet.
fn is_whole_pack(answer: &[u8]) -> bool {
    answer.ends_with(b"0000") && answer.windows(9).any(|bytes| bytes == b"packfile\n")
}

impl Answer {
    /// Waits until it may be sent, or says why it cannot be.
    pub async fn chunks(self) -> Result<impl Stream<Item = io::Result<Vec<u8>>>, String> {
        self.wait_for(|content| content.stage != Stage::Withheld).await?;
        let (sender, mut chunks) = mpsc::channel(1);
        // A task of its own, so that a stalled device's answer is given up although nobody asks for the next chunk.
        tokio::spawn(async move {
            let mut sent = 0;
            while let Some(chunk) = self.read(sent).await.transpose() {
                let length = chunk.as_ref().map(Vec::len).ok();
                sender.send_timeout(chunk, STALL).await.ok()?;
                sent += length?;
            }
            Some(())
        });
        Ok(futures_util::stream::poll_fn(move |context| chunks.poll_recv(context)))
    }

    async fn wait_for(&self, is_ready: impl Fn(&Content) -> bool) -> Result<(), String> {
        let mut receiver = watch::Receiver::clone(&self.0);
        match receiver.wait_for(is_ready).await.as_deref().map(|content| &content.stage) {
            Ok(Stage::Failed(why)) => Err(why.clone()),
            Ok(_) => Ok(()),
            Err(_) => Err("the answer was given up: try again".into()),
        }
    }

    /// `None` at the end.
    async fn read(&self, offset: usize) -> io::Result<Option<Vec<u8>>> {
        let has_more = |content: &Content| offset < content.start.len() + content.rest_length;
        let waited = self.wait_for(|content| has_more(content) || content.stage != Stage::Growing).await;
        waited.map_err(io::Error::other)?;
        let (file, offset, length) = {
            let content = self.0.borrow();
            if offset < content.start.len() {
                return Ok(Some(content.start[offset..].to_vec()));
            }
            let Some(file) = content.rest.clone().filter(|_| has_more(&content)) else { return Ok(None) };
            let offset = offset - content.start.len();
            (file, offset, CHUNK.min(content.rest_length - offset))
        };
        let read = move || {
            let mut chunk = vec![0; length];
            file.read_exact_at(&mut chunk, offset as u64).map(|()| Some(chunk))
        };
        Pool::System.run(read).await
    }
}

#[cfg(test)]
mod tests {
    use futures_util::TryStreamExt;

    use super::*;

    async fn ask(spool: &'static Spool, bytes: &[u8]) -> Answer {
        let (answer, writer) = spool.answer(Digest::of(bytes), &std::env::temp_dir());
        if let Some(writer) = writer {
            writer.finish(writer.copy(bytes)).await;
        }
        answer
    }

    async fn read(answer: Answer) -> Result<Vec<u8>, String> {
        Ok(answer.chunks().await?.try_concat().await.unwrap())
    }

    #[tokio::test]
    async fn a_full_spool_refuses_only_large_answers_that_it_lacks_until_a_reader_has_finished() {
        static SPOOL: Spool = Spool::new(1 << 20);
        let [one, other] =
            [251, 241].map(|cycle| (0..900_000).map(|n| (n % cycle) as u8).collect::<Vec<_>>());
        let unread = ask(&SPOOL, &one).await;
        assert!(read(ask(&SPOOL, &other).await).await.is_err_and(|why| why.contains("try again")));
        assert!(read(ask(&SPOOL, &one).await).await.unwrap() == one);
        assert_eq!(read(ask(&SPOOL, b"a poll").await).await.unwrap(), b"a poll");
        assert!(read(unread).await.unwrap() == one);
        assert!(read(ask(&SPOOL, &other).await).await.unwrap() == other);
        assert_eq!(SPOOL.room.available_permits(), 1 << 20);
    }

    #[tokio::test]
    async fn an_answer_that_is_sent_while_it_grows_arrives_whole_and_gives_back_the_room_it_did_not_need() {
        static SPOOL: Spool = Spool::new(LARGEST);
        let (answer, writer) = SPOOL.answer(Digest::of(b""), &std::env::temp_dir());
        let (writer, pack) =
            (Writer { withheld_until: Instant::now(), ..writer.unwrap() }, vec![7; 3 * CHUNK]);
        writer.copy(&b"alive"[..]).await.unwrap();
        assert_eq!(SPOOL.room.available_permits(), 0);
        let mut chunks = answer.chunks().await.unwrap();
        assert_eq!(chunks.try_next().await.unwrap().unwrap(), b"alive");
        writer.finish(writer.copy(&pack[..])).await;
        assert_eq!(SPOOL.room.available_permits(), LARGEST - pack.len());
        assert!(chunks.try_concat().await.unwrap() == pack);
    }
}
