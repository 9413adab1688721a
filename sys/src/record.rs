//! Small files that survive a power cut whole, and that tell when they are damaged.

use std::{
    fs::{self, DirBuilder, File},
    io::{self, Write},
    os::{
        fd::AsFd,
        unix::fs::{DirBuilderExt, PermissionsExt},
    },
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::value::RawValue;
use trimtab_protocol::Digest;

use crate::{draft::Draft, fault, reserve};

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Envelope<'a> {
    format: u32,
    sha256: Digest,
    #[serde(borrow)]
    data: &'a RawValue,
}

/// Why a record that may exist gave no value. None of these means that it is absent.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    /// The file could not be read. It may be whole, and a later try may work.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The file was read, and is not what was written.
    #[error("{} is damaged", .0.display())]
    Damaged(PathBuf),
    #[error("{} has format {format}, which a newer Trimtab wrote", path.display())]
    Newer { path: PathBuf, format: u32 },
}

impl From<ReadError> for io::Error {
    fn from(error: ReadError) -> Self {
        match error {
            ReadError::Io(error) => error,
            ReadError::Damaged(_) => Self::new(io::ErrorKind::InvalidData, error),
            ReadError::Newer { .. } => Self::new(io::ErrorKind::Unsupported, error),
        }
    }
}

/// `None` only if there is no such file.
pub fn read<T: DeserializeOwned>(path: &Path) -> Result<Option<T>, ReadError> {
    let parse =
        |data: Box<RawValue>| serde_json::from_str(data.get()).map_err(|_| ReadError::Damaged(path.into()));
    read_checked(path)?.map(parse).transpose()
}

/// The part of [`read`] that is the same for every type, so that the agent holds one copy of it.
fn read_checked(path: &Path) -> Result<Option<Box<RawValue>>, ReadError> {
    let bytes = match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        result => result.inspect_err(|error| fault::note(path, error))?,
    };
    match serde_json::from_slice::<Envelope>(&bytes) {
        Ok(Envelope { format, sha256, data }) if sha256 == Digest::of(data.get().as_bytes()) => {
            match format {
                ..=FORMAT => Ok(Some(data.to_owned())),
                _ => Err(ReadError::Newer { path: path.into(), format }),
            }
        }
        _ => Err(ReadError::Damaged(path.into())),
    }
}

pub fn write(path: &Path, value: &impl Serialize) -> io::Result<()> {
    let data = serde_json::value::to_raw_value(value)?;
    let envelope = Envelope { format: FORMAT, sha256: Digest::of(data.get().as_bytes()), data: &data };
    write_bytes(path, (serde_json::to_string(&envelope)? + "\n").as_bytes())
}

/// For what a device cannot get back by pulling: reads the file, or else the copy beside it.
///
/// If neither gives a value, the result is the one that leaves more hope: a copy that could not be read may be whole.
pub fn read_twice<T: DeserializeOwned>(path: &Path) -> Result<Option<T>, ReadError> {
    let first = read(path);
    if matches!(first, Ok(Some(_))) {
        return first;
    }
    match (first, read(&path.with_added_extension("copy"))) {
        (_, copy @ Ok(Some(_)))
        | (Ok(None), copy)
        | (Err(ReadError::Damaged(_)), copy @ Err(ReadError::Io(_) | ReadError::Newer { .. })) => copy,
        (first, _) => first,
    }
}

pub fn write_twice(path: &Path, value: &impl Serialize) -> io::Result<()> {
    write(path, value).and_then(|()| write(&path.with_added_extension("copy"), value))
}

/// Makes both copies whole again from the one that is. Returns what was wrong, if anything was.
pub fn mend_twice(path: &Path) -> Option<String> {
    let (fault, twin) = match [path, &path.with_added_extension("copy")].map(read_checked) {
        [Err(fault @ ReadError::Damaged(_)), twin] | [twin, Err(fault @ ReadError::Damaged(_))] => {
            (fault, twin)
        }
        _ => return None,
    };
    Some(match twin.map(|whole| whole.map(|whole| write_twice(path, &whole))) {
        Ok(Some(Ok(()))) => format!("{fault}, and has been mended from its twin: check the card"),
        Ok(Some(Err(error))) => format!("{fault}, and cannot be mended ({error}): check the card"),
        Ok(None) | Err(ReadError::Damaged(_)) => format!("{fault}, and so is its twin: check the card"),
        Err(error) => format!("{fault}, and its twin cannot be read ({error}): check the card"),
    })
}

/// Replaces `path` atomically and durably, readable by its owner alone.
pub fn write_bytes(path: &Path, bytes: &[u8]) -> io::Result<()> {
    write_with(path, &mut |file| file.write_all(bytes))
}

/// As [`write_bytes`], with what `fill` writes. If that fails, `path` stays as it is.
pub fn write_with(path: &Path, fill: &mut dyn FnMut(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let mut write = || {
        let name = Path::new(path.file_name().ok_or(io::ErrorKind::InvalidInput)?);
        make_folder(folder_of(path))?;
        let folder = File::open(folder_of(path))?;
        // A fixed name, so that what an interruption leaves does not pile up.
        let mut draft = Draft::create(&folder, name.with_added_extension("new"))?;
        fill(&mut draft)?;
        draft.finish()?.sync_all()?;
        draft.place(name)?;
        folder.sync_all()
    };
    write().inspect(|()| fault::note_written()).inspect_err(|error| fault::note(path, error))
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
        let create = || match DirBuilder::new().mode(mode).recursive(true).create(folder) {
            Err(error) if reserve::is_full(&error) && reserve::take_folder(folder) => {
                fs::set_permissions(folder, fs::Permissions::from_mode(mode))
            }
            result => result,
        };
        let parent = File::open(parent)?;
        reserve::with_room(parent.as_fd(), create)?;
        parent.sync_all()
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
        assert!(matches!(read::<Vec<u8>>(&path), Err(ReadError::Damaged(_))));
    }

    #[test]
    fn a_pair_is_absent_or_damaged_only_if_both_copies_could_be_looked_at() {
        let folder = tempfile::tempdir().unwrap();
        let (path, copy) = (folder.path().join("record"), folder.path().join("record.copy"));
        assert_eq!(read_twice::<u8>(&path).unwrap(), None);
        fs::write(&copy, "noise").unwrap();
        assert!(matches!(read_twice::<u8>(&path), Err(ReadError::Damaged(_))));

        // Reading a folder fails for root too.
        fs::remove_file(&copy).unwrap();
        fs::create_dir(&copy).unwrap();
        assert!(matches!(read_twice::<u8>(&path), Err(ReadError::Io(_))));
        fs::write(&path, "noise").unwrap();
        assert!(matches!(read_twice::<u8>(&path), Err(ReadError::Io(_))));
        assert!(mend_twice(&path).unwrap().contains("its twin cannot be read"));

        fs::remove_dir(&copy).unwrap();
        write(&copy, &7).unwrap();
        assert_eq!(read_twice::<u8>(&path).unwrap(), Some(7));
    }

    #[test]
    fn a_newer_format_is_not_damage() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("record");
        write(&path, &7).unwrap();
        fs::write(&path, fs::read_to_string(&path).unwrap().replace("\"format\":1", "\"format\":2")).unwrap();
        assert!(matches!(read::<u8>(&path), Err(ReadError::Newer { format: 2, .. })));
    }
}
