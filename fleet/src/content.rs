//! The bytes of one file: held in memory, or stored where a reader can get them.

use std::{
    borrow::Cow,
    fmt,
    io::{self, Read, Write},
    sync::{Arc, Mutex, OnceLock, PoisonError},
};

use serde::Serialize;

use crate::Digest;

/// How much of the start of stored content is held, which is enough to tell a file's type.
const START: usize = 64;
/// Neither empty nor text, so that nothing takes it for content.
const UNREADABLE: &[u8] = b"\0\xff unreadable";

type Open = Arc<dyn Fn() -> io::Result<Box<dyn Read>> + Send + Sync>;

/// Bytes and their hash. Only the hash is ever printed or serialised.
#[derive(Clone, Serialize)]
#[serde(transparent)]
pub struct Content {
    digest: Digest,
    #[serde(skip)]
    body: Body,
}

#[derive(Clone)]
enum Body {
    Held(Arc<[u8]>),
    Stored(Arc<Stored>),
}

struct Stored {
    size: u64,
    start: Vec<u8>,
    open: Mutex<Open>,
    failure: OnceLock<String>,
    /// Only for [`Content::bytes`].
    loaded: OnceLock<Vec<u8>>,
}

/// Shows `each` what is read.
struct Tee<R, F>(R, F);

impl<R: Read, F: FnMut(&[u8]) -> io::Result<()>> Read for Tee<R, F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer)?;
        self.1(&buffer[..count]).map(|()| count)
    }
}

impl Content {
    pub fn new(bytes: impl Into<Arc<[u8]>>) -> Self {
        let bytes = bytes.into();
        Self { digest: Digest::of(&bytes), body: Body::Held(bytes) }
    }

    /// The bytes that `first` gives, which are not kept: `open` must give them again.
    ///
    /// Read such content with [`Content::copy_to`] or [`Content::load`].
    pub fn stored(
        first: &mut dyn Read,
        open: impl Fn() -> io::Result<Box<dyn Read>> + Send + Sync + 'static,
    ) -> io::Result<Self> {
        let (mut size, mut start) = (0, Vec::new());
        let digest = Digest::of_reader(Tee(first, |bytes: &[u8]| {
            size += bytes.len() as u64;
            start.extend(bytes.iter().take(START - start.len()));
            Ok(())
        }))?;
        let open = Mutex::new(Arc::new(open) as Open);
        let stored = Stored { size, start, open, failure: OnceLock::new(), loaded: OnceLock::new() };
        Ok(Self { digest, body: Body::Stored(Arc::new(stored)) })
    }

    /// Has stored content, with all its clones, read from another place from now on.
    pub fn relocate(&self, open: impl Fn() -> io::Result<Box<dyn Read>> + Send + Sync + 'static) {
        if let Body::Stored(stored) = &self.body {
            *stored.open.lock().unwrap_or_else(PoisonError::into_inner) = Arc::new(open);
        }
    }

    /// Not for stored content: this would keep all of it in memory, and can only give a stand-in if reading fails.
    pub fn bytes(&self) -> &[u8] {
        match &self.body {
            Body::Held(bytes) => bytes,
            Body::Stored(stored) => match stored.loaded.get() {
                Some(bytes) => bytes,
                None => self.load().map_or(UNREADABLE, |bytes| stored.loaded.get_or_init(|| bytes.into())),
            },
        }
    }

    /// `None` if it is stored.
    pub fn held(&self) -> Option<&[u8]> {
        if let Body::Held(bytes) = &self.body { Some(bytes) } else { None }
    }

    pub fn load(&self) -> io::Result<Cow<'_, [u8]>> {
        if let Some(bytes) = self.held() {
            return Ok(bytes.into());
        }
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(self.size() as usize)?;
        self.copy_to(&mut bytes).map(|()| bytes.into())
    }

    /// Damage shows only at the end, so after an error nothing that was written may be used.
    pub fn copy_to(&self, out: &mut dyn Write) -> io::Result<()> {
        let stored = match &self.body {
            Body::Held(bytes) => return out.write_all(bytes),
            Body::Stored(stored) => stored,
        };
        let (open, mut write_failed) =
            (stored.open.lock().unwrap_or_else(PoisonError::into_inner).clone(), false);
        let write = |bytes: &[u8]| out.write_all(bytes).inspect_err(|_| write_failed = true);
        let error = match open().and_then(|reader| Digest::of_reader(Tee(reader.take(stored.size), write))) {
            Ok(digest) if digest == self.digest => return Ok(()),
            Ok(_) => "it has changed on the disk".into(),
            Err(error) if write_failed => return Err(error),
            Err(error) => error.to_string(),
        };
        let _ = stored.failure.set(error.clone());
        // Not of the error's own kind, which a caller would take for a fault of what it writes to.
        Err(io::Error::other(format!("the stored content cannot be read ({error}): check the card")))
    }

    pub fn digest(&self) -> Digest {
        self.digest
    }

    pub fn size(&self) -> u64 {
        match &self.body {
            Body::Held(bytes) => bytes.len() as u64,
            Body::Stored(stored) => stored.size,
        }
    }

    /// At least its first 64 bytes.
    pub(crate) fn start(&self) -> &[u8] {
        match &self.body {
            Body::Held(bytes) => bytes,
            Body::Stored(stored) => &stored.start,
        }
    }

    pub(crate) fn read_failure(&self) -> Option<&String> {
        if let Body::Stored(stored) = &self.body { stored.failure.get() } else { None }
    }
}

impl From<String> for Content {
    fn from(text: String) -> Self {
        Self::new(text.into_bytes())
    }
}

impl PartialEq for Content {
    fn eq(&self, other: &Self) -> bool {
        self.digest == other.digest
    }
}

impl Eq for Content {}

impl fmt::Debug for Content {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "content {}", self.digest.short())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stored_content_that_is_lost_or_changed_is_an_error_and_never_empty() {
        let content = Content::stored(&mut &b"whole"[..], || Ok(Box::new(&b"whole"[..]))).unwrap();
        assert_eq!((content.load().unwrap().as_ref(), &content), (&b"whole"[..], &Content::new(*b"whole")));
        assert!(content.copy_to(&mut &mut [0; 2][..]).is_err() && content.read_failure().is_none());
        for found in [Some(&b""[..]), Some(b"wrong"), None] {
            content.relocate(move || Ok(Box::new(found.ok_or(io::ErrorKind::NotFound)?)));
            assert!(content.load().is_err() && content.read_failure().is_some());
            assert_eq!(content.bytes(), UNREADABLE);
        }
    }
}
