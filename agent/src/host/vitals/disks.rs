//! How full the local file systems are.

use std::{collections::BTreeSet, path::Path};

use rustix::fs::{StatVfsMountFlags, statvfs};
use trimtab_fleet::{
    spec::path::is_below,
    vitals::{Disk, MOST_DISKS},
};

use crate::host::{
    mounts::{self, Mount},
    root::Root,
};

/// Images are always full. FUSE may never answer, and neither may a network's file system, which has no device in /dev.
const PASSED_OVER: [&str; 6] = ["squashfs", "erofs", "iso9660", "cramfs", "udf", "fuseblk"];
/// Below these, a file system in memory is the system's or a container's own.
const VOLATILE: [&str; 5] = ["/dev", "/proc", "/run", "/sys", "/var/lib"];

/// Under a `root` there is only the one that holds it.
pub fn read(root: &Root) -> Vec<Disk> {
    if let Some(folder) = root.prefix() {
        return Vec::from_iter(measure("/", folder));
    }
    let paths = local_paths(mounts::read(mounts::TABLE).unwrap_or_default());
    let mut disks: Vec<_> = paths.iter().filter_map(|mount| measure(mount, Path::new(mount))).collect();
    disks.sort_by_key(|disk| std::cmp::Reverse((disk.mount == "/", disk.used_percent)));
    disks.truncate(MOST_DISKS);
    disks.sort_by(|a, b| a.mount.cmp(&b.mount));
    disks
}

/// Each file system once, at the shortest of its paths.
fn local_paths(mut table: Vec<Mount>) -> Vec<String> {
    table.retain(|Mount { path, file_system, source, .. }| {
        let is_volatile = VOLATILE.iter().any(|folder| path == folder || is_below(path, folder));
        let is_local = source.starts_with("/dev/") || matches!(&**file_system, "ubifs" | "jffs2" | "zfs");
        let is_wanted = is_local || path == "/" || (file_system == "tmpfs" && !is_volatile);
        is_wanted && !PASSED_OVER.contains(&file_system.as_str())
    });
    table.sort_by_key(|mount| mount.path.len());
    let mut seen = BTreeSet::new();
    let firsts = table.into_iter().filter(|mount| seen.insert(mount.device.clone()));
    Vec::from_iter(firsts.map(|mount| mount.path).collect::<BTreeSet<_>>())
}

/// Rounded up, as `df` does.
pub fn percent(used: u64, total: u64) -> u8 {
    (u128::from(used) * 100).div_ceil(total.max(1).into()).min(100) as u8
}

fn measure(mount: &str, path: &Path) -> Option<Disk> {
    let stat = statvfs(path).ok().filter(|stat| stat.f_blocks > 0)?;
    let used = stat.f_blocks.saturating_sub(stat.f_bfree);
    Some(Disk {
        mount: mount.into(),
        total_bytes: stat.f_blocks.saturating_mul(stat.f_frsize),
        available_bytes: stat.f_bavail.saturating_mul(stat.f_frsize),
        used_percent: percent(used, used.saturating_add(stat.f_bavail)),
        inodes_percent: percent(stat.f_files.saturating_sub(stat.f_ffree), stat.f_files),
        read_only: stat.f_flag.contains(StatVfsMountFlags::RDONLY),
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_local_file_system_counts_once_and_none_that_may_hang() {
        let table = "\
            1 0 179:2 /srv /var/bound rw - ext4 /dev/mmcblk0p2 rw
2 0 179:2 / / rw shared:1 - ext4 /dev/mmcblk0p2 rw
3 2 8:1 / /mnt/my\\040disk rw - vfat /dev/sda1 rw
4 2 0:30 / /mnt/nas rw - nfs4 nas:/export rw
5 2 7:0 / /snap/core ro - squashfs /dev/loop0 ro
6 2 0:31 / /run rw - tmpfs tmpfs rw
7 2 0:32 / /var/log rw - tmpfs log2ram rw";
        assert_eq!(super::local_paths(super::mounts::parse(table)), ["/", "/mnt/my disk", "/var/log"]);
    }
}
