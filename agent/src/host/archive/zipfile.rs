//! A zip, read as `unzip` reads it.

use std::{
    fs::File,
    io::{self, BufReader, Read},
};

use zip::{System, ZipArchive};

use super::{
    guard::{Guard, refused, text},
    member::{Member, peek},
};

pub fn is_program(start: &[u8]) -> bool {
    start.starts_with(b"\x7fELF") || start.starts_with(b"#!")
}

pub fn read(file: &File, mut guard: Guard) -> io::Result<()> {
    let mut archive = ZipArchive::new(BufReader::new(file))?;
    // Git gives no mode to a plain file, and puts its commit into the comment.
    let mut knows_modes =
        archive.comment().len() == 40 && archive.comment().iter().all(u8::is_ascii_hexdigit);
    for index in 0..archive.len() {
        knows_modes |= archive.by_index_raw(index).is_ok_and(|entry| entry.system() == System::Unix);
    }
    let names: Vec<_> = archive.file_names_raw().map(Vec::from).collect();
    for (index, name) in names.into_iter().enumerate() {
        let mut entry =
            archive.by_index(index).map_err(|error| refused(&name, &format!("cannot be read ({error})")))?;
        // Some Windows tools write their own separator.
        let slashed = text(&name)?.replace('\\', "/");
        guard.inside(slashed.as_bytes())?;
        let path =
            if entry.system() == System::Unix || name.contains(&b'/') { &name } else { slashed.as_bytes() };
        if path.ends_with(b"/") {
            guard.admit(path, Member::Dir)?;
        } else if entry.is_symlink() {
            guard.admit(path, Member::Link(io::read_to_string((&mut entry).take(4096))?))?;
        } else {
            let has_mode = entry.unix_mode().is_some_and(|mode| mode & 0o111 != 0);
            let (start, mut bytes) = peek(entry, 4)?;
            // A zip from Windows has no modes, and a program in it must still run.
            let executable = has_mode || (!knows_modes && is_program(&start));
            guard.admit(path, Member::File { executable, bytes: &mut bytes })?;
        }
    }
    guard.finish()
}
