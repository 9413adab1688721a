//! The kernel's parameters, as the files below /proc/sys.

use std::{
    fs,
    io::{self, ErrorKind, Write},
    path::PathBuf,
};

use trimtab_fleet::{spec::sysctl::proc_path, text::closest};

use crate::host::{explain, fault_point, if_exists, list, root::Root};

const TOP: &str = "/proc/sys";

pub enum Live {
    /// Under a `root`, which must not change the machine's own kernel.
    Unsupported,
    /// The kernel has no such key. With one that it has, and that is spelled much the same.
    Unknown(Option<String>),
    Value(String),
}

fn file(root: &Root, key: &str) -> io::Result<PathBuf> {
    Ok(root.outside(&root.locate(&format!("{TOP}/{}", proc_path(key)), true)?))
}

pub fn read(root: &Root, key: &str) -> Result<Live, String> {
    let is_imitation = || {
        rustix::fs::statfs(root.outside(TOP)).is_ok_and(|found| found.f_type != rustix::fs::PROC_SUPER_MAGIC)
    };
    if root.prefix().is_some() && !is_imitation() {
        return Ok(Live::Unsupported);
    }
    match file(root, key).and_then(|file| if_exists(fs::read(file))) {
        Ok(Some(bytes)) => Ok(Live::Value(String::from_utf8_lossy(&bytes).trim().into())),
        Ok(None) => Ok(Live::Unknown(similar(root, key))),
        Err(error) if error.kind() == ErrorKind::IsADirectory => Err("it is a group of keys: name one of them".into()),
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            Err("the kernel does not show its value: run the agent as root, or use a `run` for a key that can only be written".into())
        }
        Err(error) => Err(explain(TOP, &error)),
    }
}

fn similar(root: &Root, key: &str) -> Option<String> {
    let (group, last) = key.rsplit_once('.')?;
    let names: Vec<_> = list(&file(root, group).ok()?)
        .ok()?
        .iter()
        .filter_map(|entry| entry.file_name().into_string().ok())
        .collect();
    Some(format!("{group}.{}", closest(last, names.iter().map(String::as_str))?))
}

pub fn write(root: &Root, key: &str, value: &str) -> Result<(), String> {
    let write = || {
        fs::File::options()
            .write(true)
            .truncate(true)
            .open(file(root, key)?)?
            .write_all(format!("{value}\n").as_bytes())
    };
    fault_point().and_then(|()| write()).map_err(|error| match error.kind() {
        ErrorKind::InvalidInput => format!("the kernel refuses the value \"{value}\": look up which values the key takes"),
        ErrorKind::PermissionDenied => "the kernel does not let it be changed: check that the key is writable, and that the agent runs as root".into(),
        ErrorKind::ReadOnlyFilesystem => format!("{TOP} is read-only, as in a container: set the key on the host"),
        _ => format!("the kernel refuses the value \"{value}\": {error}"),
    })
}
