//! Reading a tarball, a zip or a single program as one list of entries that all stay inside their folder.

use std::{
    collections::BTreeMap,
    fs::{File, Permissions},
    io::{self, BufReader, Cursor, Read, Seek},
    os::unix::fs::PermissionsExt,
    path::Path,
};

use trimtab_fleet::text::clipped;

use super::zstd;

const MOST_ENTRIES: usize = 500_000;

pub enum Member<'a> {
    Dir,
    File {
        executable: bool,
        bytes: &'a mut dyn Read,
    },
    Link(String),
    /// Another name for the earlier file at this path.
    HardLink(String),
}

type Visit<'v> = &'v mut dyn FnMut(&str, Member) -> io::Result<()>;

/// Calls `visit` for each entry, and for each folder before what is in it. A path is relative, has
/// no `..`, and has only folders above it. What is no archive is one program, called `name`.
pub fn read(file: &mut File, strip: u32, name: &str, visit: Visit) -> io::Result<()> {
    file.rewind()?;
    let mut guard = Guard { strip: strip as usize, seen: BTreeMap::new(), visit };
    let (magic, whole) = peek(BufReader::new(&*file))?;
    let stream: Box<dyn Read> = match magic[..] {
        [b'P', b'K', 3, 4, ..] => return guard.zip(file).and_then(|()| guard.finish()),
        [0x1f, 0x8b, ..] => Box::new(flate2::read::MultiGzDecoder::new(whole)),
        [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Box::new(lzma_rust2::XzReader::new(whole, true)),
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            Box::new(zstd::Frames::new(whole))
        }
        [b'B', b'Z', b'h', ..] => {
            return Err(refusal("it is packed with bzip2: use gzip, xz, zstd or zip".into()));
        }
        _ => Box::new(whole),
    };
    let (block, mut whole) = peek(stream)?;
    if is_tar(&block) {
        guard.tar(whole).and_then(|()| guard.finish())
    } else {
        (guard.visit)(name, Member::File { executable: true, bytes: &mut whole })
    }
}

/// The first block, and a reader of everything.
fn peek(mut reader: impl Read) -> io::Result<(Vec<u8>, impl Read)> {
    let mut block = Vec::new();
    (&mut reader).take(512).read_to_end(&mut block)?;
    Ok((block.clone(), Cursor::new(block).chain(reader)))
}

/// By its checksum, since the oldest headers have no magic word.
fn is_tar(block: &[u8]) -> bool {
    let sum = block
        .iter()
        .enumerate()
        .map(|(at, &byte)| u32::from(if (148..156).contains(&at) { b' ' } else { byte }));
    block.len() == 512
        && tar::Header::from_byte_slice(block).cksum().is_ok_and(|stated| stated == sum.sum::<u32>())
}

fn refusal(message: String) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, message)
}

#[derive(Clone, Copy, PartialEq)]
enum Seen {
    Dir,
    File,
    Link,
}

struct Guard<'v> {
    strip: usize,
    seen: BTreeMap<String, Seen>,
    visit: Visit<'v>,
}

impl Guard<'_> {
    fn tar(&mut self, stream: impl Read) -> io::Result<()> {
        use tar::EntryType::{Continuous, Directory, GNUSparse, Link, Regular, Symlink, XGlobalHeader};
        for entry in tar::Archive::new(stream).entries()? {
            let mut entry = entry?;
            let (path, target) =
                (entry.path_bytes().into_owned(), entry.link_name_bytes().unwrap_or_default().into_owned());
            let executable = entry.header().mode()? & 0o111 != 0;
            let member = match entry.header().entry_type() {
                XGlobalHeader => continue,
                Directory => Member::Dir,
                Regular if path.ends_with(b"/") => Member::Dir,
                Regular | Continuous | GNUSparse => Member::File { executable, bytes: &mut entry },
                Symlink => Member::Link(text(&target)?.into()),
                Link => Member::HardLink(self.inside(&target)?),
                _ => return Err(refused(&path, "is a device or pipe")),
            };
            self.admit(&path, member)?;
        }
        Ok(())
    }

    fn zip(&mut self, file: &File) -> io::Result<()> {
        let mut archive = zip::ZipArchive::new(BufReader::new(file))?;
        for index in 0..archive.len() {
            let mut entry = archive.by_index(index)?;
            // Some Windows tools write their own separator.
            let path = text(entry.name_raw())?.replace('\\', "/");
            let member = if path.ends_with('/') {
                Member::Dir
            } else if entry.is_symlink() {
                Member::Link(io::read_to_string((&mut entry).take(4096))?)
            } else {
                // A zip from Windows has no modes, and a program in it must still run.
                Member::File {
                    executable: entry.unix_mode().is_none_or(|mode| mode & 0o111 != 0),
                    bytes: &mut entry,
                }
            };
            self.admit(path.as_bytes(), member)?;
        }
        Ok(())
    }

    /// The path in the release. Empty if `strip` takes all of it.
    fn inside(&self, written: &[u8]) -> io::Result<String> {
        let path = text(written)?;
        if path.starts_with('/') || path.split('/').any(|part| part == "..") {
            return Err(refused(written, "would land outside the release"));
        }
        let parts = path.split('/').filter(|part| !matches!(*part, "" | "."));
        Ok(parts.skip(self.strip).collect::<Vec<_>>().join("/"))
    }

    fn admit(&mut self, written: &[u8], member: Member) -> io::Result<()> {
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
            Member::HardLink(target) if self.seen.get(target) != Some(&Seen::File) || *target == path => {
                return Err(refused(written, "is a hard link to no file of the release"));
            }
            Member::File { .. } | Member::HardLink(_) => Seen::File,
            Member::Link(_) => Seen::Link,
        };
        if self.seen.insert(path.clone(), seen).is_some() {
            return Err(refused(written, "stands twice"));
        }
        (self.visit)(&path, member)
    }

    fn finish(&self) -> io::Result<()> {
        if self.seen.values().all(|seen| *seen == Seen::Dir) {
            return Err(refusal(format!(
                "it has no file that is left after strip = {}: lower that",
                self.strip
            )));
        }
        Ok(())
    }
}

fn text(bytes: &[u8]) -> io::Result<&str> {
    str::from_utf8(bytes)
        .ok()
        .filter(|text| !text.contains('\0'))
        .ok_or_else(|| refused(bytes, "is not named in UTF-8"))
}

fn refused(path: &[u8], why: &str) -> io::Error {
    refusal(format!(
        "its entry `{}` {why}: pack it without that",
        clipped(&String::from_utf8_lossy(path), 100)
    ))
}

/// Writes the one program of an archive or a compressed file to `target`: the one called `name`, at any depth.
pub fn extract_program(file: &mut File, name: &str, target: &Path) -> io::Result<()> {
    let mut found = false;
    read(file, 0, name, &mut |path, member| match member {
        Member::File { bytes, .. } if !found && path.rsplit('/').next() == Some(name) => {
            found = true;
            write_file(target, true, bytes)?.sync_all()
        }
        _ => Ok(()),
    })?;
    if found { Ok(()) } else { Err(refusal(format!("it has no file called {name}"))) }
}

/// An archive's owners and set-user-ID bits are not taken over.
pub fn write_file(path: &Path, executable: bool, bytes: &mut dyn Read) -> io::Result<File> {
    let mut file = File::create_new(path)?;
    io::copy(bytes, &mut file)?;
    file.set_permissions(Permissions::from_mode(if executable { 0o755 } else { 0o644 })).map(|()| file)
}
