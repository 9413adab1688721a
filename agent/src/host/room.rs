//! Whether something fits on a disk.

use std::path::Path;

/// What stays free for the agent's records and the system's logs: this, or a twentieth of a smaller disk.
const RESERVE: u64 = 64 << 20;

/// Fails if `bytes` more would not fit where `path` is, or is going to be. `what` needs them.
pub fn check(path: &Path, bytes: u64, what: &str) -> Result<(), String> {
    let disk = path.ancestors().find_map(|folder| rustix::fs::statvfs(folder).ok());
    let Some(disk) = disk.filter(|disk| disk.f_blocks > 0) else { return Ok(()) };
    let reserve = RESERVE.min(disk.f_blocks.saturating_mul(disk.f_frsize) / 20);
    let free = disk.f_bavail.saturating_mul(disk.f_frsize).saturating_sub(reserve);
    if bytes <= free {
        return Ok(());
    }
    let (bytes, free, path) = (bytes.div_ceil(1 << 20), free >> 20, path.display());
    Err(format!(
        "{what} needs at least {bytes} MiB, and the disk of {path} can spare {free} MiB: free some space"
    ))
}
