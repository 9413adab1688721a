//! Small files that survive a power cut whole, and that tell when they are damaged.

use std::{
    fs::{self, DirBuilder, File},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::Path,
};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::value::RawValue;
use trimtab_fleet::Digest;

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Envelope<'a> {
    format: u32,
    sha256: Digest,
    #[serde(borrow)]
    data: &'a RawValue,
}

/// `None` if there is no such file. A damaged one is an error of kind `InvalidData`.
pub fn read<T: DeserializeOwned>(path: &Path) -> io::Result<Option<T>> {
    let bytes = match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        result => result?,
    };
    let damaged = || io::Error::new(io::ErrorKind::InvalidData, format!("{} is damaged", path.display()));
    let envelope: Envelope = serde_json::from_slice(&bytes).map_err(|_| damaged())?;
    if envelope.sha256 != Digest::of(envelope.data.get().as_bytes()) {
        return Err(damaged());
    }
    if envelope.format > FORMAT {
        let message =
            format!("{} has format {}, which a newer Trimtab wrote", path.display(), envelope.format);
        return Err(io::Error::new(io::ErrorKind::Unsupported, message));
    }
    serde_json::from_str(envelope.data.get()).map(Some).map_err(|_| damaged())
}

pub fn write(path: &Path, value: &impl Serialize) -> io::Result<()> {
    let data = serde_json::value::to_raw_value(value)?;
    let envelope = Envelope { format: FORMAT, sha256: Digest::of(data.get().as_bytes()), data: &data };
    write_bytes(path, (serde_json::to_string(&envelope)? + "\n").as_bytes())
}

/// For what a device cannot get back by pulling: reads the file, or else the copy beside it.
pub fn read_twice<T: DeserializeOwned>(path: &Path) -> io::Result<Option<T>> {
    match read(path) {
        Ok(Some(value)) => Ok(Some(value)),
        first => {
            read(&path.with_added_extension("copy")).ok().flatten().map_or(first, |value| Ok(Some(value)))
        }
    }
}

pub fn write_twice(path: &Path, value: &impl Serialize) -> io::Result<()> {
    write(path, value).and_then(|()| write(&path.with_added_extension("copy"), value))
}

/// Makes both copies whole again from the one that is. Returns what was wrong, if anything was.
pub fn mend_twice(path: &Path) -> Option<String> {
    let copies =
        [path.to_owned(), path.with_added_extension("copy")].map(|copy| read::<Box<RawValue>>(&copy));
    let fault = copies
        .iter()
        .find_map(|copy| copy.as_ref().err())
        .filter(|error| error.kind() == io::ErrorKind::InvalidData)?;
    Some(match copies.iter().flatten().flatten().next().map(|whole| write_twice(path, whole)) {
        Some(Ok(())) => format!("{fault}, and has been mended from its twin: check the card"),
        Some(Err(error)) => format!("{fault}, and cannot be mended ({error}): check the card"),
        None => format!("{fault}, and so is its twin: check the card"),
    })
}

/// Replaces `path` atomically and durably, readable by its owner alone.
pub fn write_bytes(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let folder = folder_of(path);
    make_folder(folder)?;
    // A fixed name, so that what an interruption leaves is reused and does not pile up.
    let draft = path.with_added_extension("new");
    let written = File::options().write(true).create(true).truncate(true).mode(0o600).open(&draft).and_then(
        |mut file| {
            file.write_all(bytes)?;
            file.sync_all()?;
            fs::rename(&draft, path)
        },
    );
    if written.is_err() {
        let _ = fs::remove_file(&draft);
    }
    written?;
    File::open(folder)?.sync_all()
}

pub fn remove(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        result => result.and_then(|()| File::open(folder_of(path))?.sync_all()),
    }
}

/// Creates a private folder durably. Folders above it are created readable, as `mkdir -p` does.
pub fn make_folder(folder: &Path) -> io::Result<()> {
    fn make(folder: &Path, mode: u32) -> io::Result<()> {
        if folder.is_dir() {
            return Ok(());
        }
        let parent = folder_of(folder);
        if parent != folder {
            make(parent, 0o755)?;
        }
        DirBuilder::new().mode(mode).recursive(true).create(folder)?;
        File::open(parent)?.sync_all()
    }
    make(folder, 0o700)
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_changed_digit_reads_as_damage_and_not_as_another_value() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("record");
        write(&path, &[7]).unwrap();
        assert_eq!(read::<Vec<u8>>(&path).unwrap(), Some(vec![7]));
        fs::write(&path, fs::read_to_string(&path).unwrap().replace("[7]", "[6]")).unwrap();
        assert_eq!(read::<Vec<u8>>(&path).unwrap_err().kind(), io::ErrorKind::InvalidData);
    }
}
