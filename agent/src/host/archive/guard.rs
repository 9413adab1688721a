//! Keeps every entry of an archive inside the folder that it is unpacked to.

use std::{collections::BTreeMap, io};

use trimtab_fleet::text::clipped;

use super::member::{Member, Visit, refusal};

const MOST_ENTRIES: usize = 500_000;

#[derive(Clone, Copy, PartialEq)]
enum Seen {
    Dir,
    File,
    Link,
}

pub struct Guard<'v> {
    strip: usize,
    seen: BTreeMap<String, Seen>,
    visit: Visit<'v>,
}

impl<'v> Guard<'v> {
    pub fn new(strip: u32, visit: Visit<'v>) -> Self {
        Self { strip: strip as usize, seen: BTreeMap::new(), visit }
    }

    /// The path in the release. Empty if `strip` takes all of it.
    pub fn inside(&self, written: &[u8]) -> io::Result<String> {
        let path = text(written)?;
        if path.starts_with('/') || path.split('/').any(|part| part == "..") {
            return Err(refused(written, "would land outside the release"));
        }
        let parts = path.split('/').filter(|part| !matches!(*part, "" | "."));
        Ok(parts.skip(self.strip).collect::<Vec<_>>().join("/"))
    }

    pub fn admit(&mut self, written: &[u8], member: Member) -> io::Result<()> {
        let path = self.inside(written)?;
        if path.is_empty() {
            return Ok(());
        }
        let own = matches!(member, Member::Dir).then_some(path.as_str());
        for folder in path.match_indices('/').map(|(end, _)| &path[..end]).chain(own) {
            match self.seen.insert(folder.into(), Seen::Dir) {
                None => (self.visit)(folder, Member::Dir)?,
                Some(Seen::Dir) => {}
                Some(Seen::File | Seen::Link) => {
                    return Err(refused(
                        written,
                        "lies behind a link or file, and could land outside the release",
                    ));
                }
            }
        }
        let seen = match &member {
            _ if self.seen.len() > MOST_ENTRIES => {
                return Err(refusal(format!("it has over {MOST_ENTRIES} entries")));
            }
            Member::Dir => return Ok(()),
            Member::HardLink(target) => match self.seen.get(target) {
                None | Some(Seen::Dir) => {
                    return Err(refused(written, "is a hard link to no file of the release"));
                }
                // tar writes this for a file that it is given twice.
                Some(_) if *target == path => return Ok(()),
                Some(seen) => *seen,
            },
            Member::File { .. } => Seen::File,
            Member::Link(_) => Seen::Link,
        };
        if self.seen.insert(path.clone(), seen).is_some_and(|earlier| earlier != seen) {
            return Err(refused(written, "stands twice, as two kinds of thing"));
        }
        (self.visit)(&path, member)
    }

    pub fn finish(&self) -> io::Result<()> {
        if self.seen.values().all(|seen| *seen == Seen::Dir) {
            return Err(refusal(format!(
                "it has no file that is left after strip = {}: lower that",
                self.strip
            )));
        }
        Ok(())
    }
}

pub fn text(bytes: &[u8]) -> io::Result<&str> {
    str::from_utf8(bytes)
        .ok()
        .filter(|text| !text.contains('\0'))
        .ok_or_else(|| refused(bytes, "is not named in UTF-8"))
}

pub fn refused(path: &[u8], why: &str) -> io::Error {
    refusal(format!(
        "its entry `{}` {why}: pack it without that",
        clipped(&String::from_utf8_lossy(path), 100)
    ))
}
