//! Which parts of the device an OS image replaces, and which both slots share.

use std::{collections::BTreeSet, path::Path};

use trimtab_fleet::spec::path::is_below;

use crate::host::{
    facts,
    mounts::{self, Mount},
};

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
    shared_in(&mounts::read(mounts::TABLE).unwrap_or_default())
}

pub fn is_shared(path: &str, mounts: &BTreeSet<String>) -> bool {
    mounts.iter().any(|mount| path == mount || is_below(path, mount))
}

fn shared_in(table: &[Mount]) -> BTreeSet<String> {
    let root = table.iter().rfind(|mount| mount.path == "/").map(|mount| &mount.device);
    let lasting = table.iter().filter(|Mount { device, path, file_system, .. }| {
        Some(device) != root
            && !VOLATILE.contains(&file_system.as_str())
            && !["/", "/dev", "/proc", "/sys"].contains(&path.as_str())
            && !BUSY.iter().any(|folder| is_below(path, folder))
    });
    let mut shared = BTreeSet::new();
    shared.extend(lasting.take(MOST).map(|mount| mount.path.clone()));
    shared
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_another_lasting_file_system_is_shared() {
        let mounts = shared_in(&mounts::parse(
            "2 0 179:2 / / rw shared:1 - ext4 /dev/mmcblk0p2 rw
3 2 179:2 /srv /bound rw - ext4 /dev/mmcblk0p2 rw
4 2 179:4 / /data rw - ext4 /dev/mmcblk0p4 rw
5 2 179:4 /etc /etc/trimtab rw - ext4 /dev/mmcblk0p4 rw
6 2 0:31 / /var/log rw - tmpfs tmpfs rw
7 2 0:32 / /proc rw - proc proc rw
8 2 0:33 / /var/lib/docker/overlay2/1/merged rw - overlay overlay rw",
        ));
        assert_eq!(Vec::from_iter(&mounts), ["/data", "/etc/trimtab"]);
        assert_eq!(
            ["/data", "/data/x", "/database"].map(|path| is_shared(path, &mounts)),
            [true, true, false]
        );
    }
}
