//! What `trimtab bundle` writes: the files that apps need, each after a line that names it, and then a `git bundle`.

use std::io::{self, BufRead, Read, Seek, SeekFrom};

use trimtab_fleet::Digest;

use crate::{PullError, wire::tip_in};

// The names of version 0.1.0.
pub use self::{BundledFile as Enclosure, list_files as read_enclosures};

const HEADER_BYTES: u64 = 1 << 20;
const ARTIFACT: &str = "# v1 trimtab artifact ";
const MOST_ARTIFACTS: usize = 10_000;

/// Where a file lies in a bundle. Its hash is only claimed.
pub struct BundledFile {
    pub sha256: Digest,
    pub offset: u64,
    pub size: u64,
}

/// The line that stands before a file.
pub fn artifact_line(sha256: Digest, size: u64) -> String {
    format!("{ARTIFACT}{sha256} {size}\n")
}

/// Lists the files, and leaves `reader` at what follows them.
pub fn list_files(reader: &mut (impl BufRead + Seek)) -> io::Result<Vec<BundledFile>> {
    let (mut found, mut start) = (Vec::new(), reader.stream_position()?);
    loop {
        let mut line = Vec::new();
        let offset = start + reader.take(256).read_until(b'\n', &mut line)? as u64;
        let file = || {
            let (sha256, size) = str::from_utf8(&line).ok()?.strip_prefix(ARTIFACT)?.split_once(' ')?;
            Some(BundledFile {
                sha256: sha256.parse().ok()?,
                offset,
                size: size.trim().parse().ok().filter(|size| *size < 1 << 48)?,
            })
        };
        match file().filter(|_| found.len() < MOST_ARTIFACTS) {
            Some(file) => {
                start = reader.seek(SeekFrom::Start(offset + file.size))?;
                found.push(file);
            }
            None => return reader.seek(SeekFrom::Start(start)).map(|_| found),
        }
    }
}

pub(crate) fn unreadable(error: io::Error) -> PullError {
    PullError::Unreachable(format!("{error}: check the path and the medium"))
}

/// Reads a `git bundle` up to the pack, and returns the tip of `branch`.
pub fn read_header(reader: &mut impl BufRead, branch: &str) -> Result<String, PullError> {
    let fail = |message: String| {
        PullError::Unreachable(format!("{message}: make it again with `trimtab bundle --branch {branch}`"))
    };
    let mut lines = reader
        .take(HEADER_BYTES)
        .split(b'\n')
        .map(|line| line.map(|line| String::from_utf8_lossy(&line).into_owned()));
    let mut next =
        || lines.next().ok_or_else(|| fail("this is not a whole bundle".into()))?.map_err(unreadable);
    if !matches!(next()?.as_str(), "# v2 git bundle" | "# v3 git bundle") {
        return Err(fail("this is not a bundle".into()));
    }
    let mut tip = None;
    loop {
        match next()?.as_str() {
            "" => return tip.ok_or_else(|| fail(format!("the bundle has no branch {branch}"))),
            line if line.starts_with('-') => {
                return Err(fail("the bundle holds only part of the history".into()));
            }
            line => tip = tip.or_else(|| tip_in(line, branch)),
        }
    }
}
