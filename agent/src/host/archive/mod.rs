//! Reading a tarball, a zip or a single program as one list of entries that all stay inside their folder.

mod guard;
mod member;
mod sparse;
mod tarball;
mod zipfile;

use std::{
    fs::{File, Permissions},
    io::{self, BufReader, Read, Seek},
    os::unix::fs::PermissionsExt,
    path::Path,
};

pub use self::member::Member;
use self::{
    guard::Guard,
    member::{Visit, peek, refusal},
};
use super::zstd;

/// The size that tar pads an archive to, and so that of an empty one.
const RECORD: u64 = 10_240;
/// What must not be taken for a program: its name, and where it has which bytes.
const FOREIGN: [(&str, usize, &[u8]); 21] = [
    ("a 7z archive", 0, b"7z\xbc\xaf\x27\x1c"),
    ("a RAR archive", 0, b"Rar!\x1a\x07"),
    ("a cpio archive", 0, b"07070"),
    ("a cpio archive", 0, b"\xc7\x71"),
    ("a Debian package or an ar archive", 0, b"!<arch>\n"),
    ("an RPM package", 0, b"\xed\xab\xee\xdb"),
    ("a xar archive", 0, b"xar!"),
    ("a cabinet file", 0, b"MSCF\0"),
    ("packed with lz4", 0, b"\x04\x22\x4d\x18"),
    ("packed with lzip", 0, b"LZIP"),
    ("packed with lzop", 0, b"\x89LZO"),
    ("packed with lzma", 0, b"\x5d\0\0"),
    ("packed with compress", 0, b"\x1f\x9d"),
    ("packed twice", 0, b"\x1f\x8b\x08"),
    ("packed twice", 0, b"\xfd7zXZ\0"),
    ("packed twice", 0, b"\x28\xb5\x2f\xfd"),
    ("packed twice", 4, b"1AY&SY"),
    ("a zip that is packed again", 0, b"PK\x03\x04"),
    ("an empty zip", 0, b"PK\x05\x06"),
    ("a part of a split zip", 0, b"PK\x07\x08"),
    ("a damaged tarball", 257, b"ustar"),
];

/// The rest of `file` without its compression, and whether it has any. A zip has none as a whole.
pub fn decompressed(file: &File) -> io::Result<(Box<dyn Read + '_>, bool)> {
    let (magic, whole) = peek(BufReader::new(file), 512)?;
    let stream: Box<dyn Read> = match magic[..] {
        // It starts with a name, which may look like anything.
        _ if magic.first_chunk().is_some_and(tarball::is_header) => return Ok((Box::new(whole), false)),
        [0x1f, 0x8b, ..] => Box::new(flate2::read::MultiGzDecoder::new(whole)),
        [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Box::new(lzma_rust2::XzReader::new(whole, true)),
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            Box::new(zstd::Frames::new(whole))
        }
        [b'B', b'Z', b'h', b'1'..=b'9', ..] => Box::new(bzip2::read::MultiBzDecoder::new(whole)),
        _ => return Ok((Box::new(whole), false)),
    };
    Ok((stream, true))
}

/// Calls `visit` for each entry, and for each folder before what is in it. A path is relative, has no `..`, and has
/// only folders above it. One that comes again replaces the earlier. What is no archive is one program, called `name`.
pub fn read(file: &mut File, strip: u32, name: &str, visit: Visit) -> io::Result<()> {
    file.rewind()?;
    let (stream, is_compressed) = decompressed(file)?;
    let (start, mut whole) = peek(stream, RECORD + 1)?;
    if start.first_chunk().is_some_and(tarball::is_header) {
        return tarball::read(&mut whole, Guard::new(strip, visit));
    }
    if !is_compressed && start.starts_with(b"PK\x03\x04") {
        drop(whole);
        return zipfile::read(file, Guard::new(strip, visit));
    }
    let foreign =
        FOREIGN.iter().find(|(_, at, magic)| start.get(*at..).is_some_and(|rest| rest.starts_with(magic)));
    let is_empty = start.len() % 512 == 0 && start.iter().all(|byte| *byte == 0);
    match foreign.map(|(what, ..)| *what).or(is_empty.then_some("empty")) {
        Some(what) if !zipfile::is_program(&start) => Err(refusal(format!(
            "it is {what}: use a zip, or a tarball that is plain or packed with gzip, xz, zstd or bzip2"
        ))),
        _ => visit(name, Member::File { executable: true, bytes: &mut whole }),
    }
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
