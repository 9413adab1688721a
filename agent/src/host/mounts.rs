//! The kernel's table of what is mounted.

use std::{fs, io};

pub const TABLE: &str = "/proc/self/mountinfo";
/// systemd may see other mounts than the agent does.
pub const TABLE_OF_INIT: &str = "/proc/1/mountinfo";

pub struct Mount {
    /// As MAJOR:MINOR. Every mount of one file system has the same.
    pub device: String,
    pub path: String,
    pub flags: String,
    pub file_system: String,
    pub source: String,
}

/// Of two mounts at one path, the later is on top.
pub fn read(table: &str) -> io::Result<Vec<Mount>> {
    Ok(parse(&String::from_utf8_lossy(&fs::read(table)?)))
}

pub fn parse(table: &str) -> Vec<Mount> {
    let escapes = [("\\040", " "), ("\\011", "\t"), ("\\012", "\n"), ("\\134", "\\")];
    let row = |row: &str| {
        let (front, back) = row.split_once(" - ")?;
        let (mut front, mut back) = (front.split(' '), back.split(' '));
        Some(Mount {
            device: front.nth(2)?.into(),
            path: escapes
                .iter()
                .fold(front.nth(1)?.to_owned(), |path, (code, text)| path.replace(code, text)),
            flags: front.next()?.into(),
            file_system: back.next()?.into(),
            source: back.next()?.into(),
        })
    };
    table.lines().filter_map(row).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_path_is_unescaped_once() {
        let mounts = super::parse(r"3 2 8:1 / /a\040-\040b\134040 rw,noexec shared:1 - vfat /dev/sda1 rw");
        assert_eq!((&*mounts[0].path, &*mounts[0].flags), (r"/a - b\040", "rw,noexec"));
    }
}
