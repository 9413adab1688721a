//! Which parts of the device an OS image replaces, and which both slots share.

use std::{collections::BTreeSet, fs, path::Path};

use trimtab_fleet::spec::path::is_below;

use crate::host::facts;

/// Nothing that is written to these lasts.
const VOLATILE: [&str; 5] = ["tmpfs", "ramfs", "autofs", "squashfs", "erofs"];
/// The kernel and container engines mount below these.
const BUSY: [&str; 6] = ["/dev", "/proc", "/run", "/sys", "/var/lib/docker", "/var/lib/containers"];
const MOST: usize = 64;

/// What the booted image calls itself.
pub fn image_version() -> Option<String> {
    facts::of_system(Path::new("/"), "IMAGE_VERSION")
}

/// Where other lasting file systems than the root's are mounted.
pub fn shared_mounts() -> BTreeSet<String> {
    shared_in(&String::from_utf8_lossy(&fs::read("/proc/self/mountinfo").unwrap_or_default()))
}

pub fn is_shared(path: &str, mounts: &BTreeSet<String>) -> bool {
    mounts.iter().any(|mount| path == mount || is_below(path, mount))
}

fn shared_in(table: &str) -> BTreeSet<String> {
    let rows = table.lines().filter_map(|row| {
        let (front, back) = row.split_once(" - ")?;
        let mut front = front.split(' ');
        Some((front.nth(2)?, front.nth(1)?, back.split(' ').next()?))
    });
    let root = rows.clone().rfind(|(_, mount, _)| *mount == "/").map(|(device, ..)| device);
    let lasting = rows.filter(|(device, mount, kind)| {
        Some(*device) != root
            && !VOLATILE.contains(kind)
            && !["/", "/dev", "/proc", "/sys"].contains(mount)
            && !BUSY.iter().any(|folder| is_below(mount, folder))
    });
    let mut mounts = BTreeSet::new();
    mounts.extend(lasting.take(MOST).map(|(_, mount, _)| mount.replace("\\040", " ")));
    mounts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_another_lasting_file_system_is_shared() {
        let mounts = shared_in(
            "2 0 179:2 / / rw shared:1 - ext4 /dev/mmcblk0p2 rw
3 2 179:2 /srv /bound rw - ext4 /dev/mmcblk0p2 rw
4 2 179:4 / /data rw - ext4 /dev/mmcblk0p4 rw
5 2 179:4 /etc /etc/trimtab rw - ext4 /dev/mmcblk0p4 rw
6 2 0:31 / /var/log rw - tmpfs tmpfs rw
7 2 0:32 / /proc rw - proc proc rw
8 2 0:33 / /var/lib/docker/overlay2/1/merged rw - overlay overlay rw",
        );
        assert_eq!(Vec::from_iter(&mounts), ["/data", "/etc/trimtab"]);
        assert_eq!(
            ["/data", "/data/x", "/database"].map(|path| is_shared(path, &mounts)),
            [true, true, false]
        );
    }
}
