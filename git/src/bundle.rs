//! The header of a `git bundle` file, which a pack follows.

use std::io::{BufRead, Read};

use crate::{PullError, wire::tip_in};

const HEADER_BYTES: u64 = 1 << 20;

/// Reads up to the pack, and returns the tip of `branch`.
pub fn read_header(reader: &mut impl BufRead, branch: &str) -> Result<String, PullError> {
    let fail = |message: String| {
        PullError::Unreachable(format!("{message}: make it again with `trimtab bundle --branch {branch}`"))
    };
    let mut lines = reader
        .take(HEADER_BYTES)
        .split(b'\n')
        .map(|line| line.map(|line| String::from_utf8_lossy(&line).into_owned()));
    let mut next =
        || lines.next().and_then(Result::ok).ok_or_else(|| fail("this is not a whole bundle".into()));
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
