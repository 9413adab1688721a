//! How large a fleet repository may be. docs/reference/trust.md lists these for users.

pub const MIB: u64 = 1 << 20;

/// All that one pull or one bundle may bring.
pub const FETCH_BYTES: u64 = 256 * MIB;
pub const UNPACKED_BYTES: u64 = 512 * MIB;
/// The indexer holds about 100 bytes for each.
pub const PACK_OBJECTS: u32 = 500_000;
/// One Git object, and so one file.
pub const FILE_BYTES: u64 = 32 * MIB;
/// All files of the format in one commit.
pub const TREE_BYTES: u64 = 128 * MIB;
pub const TREE_ENTRIES: usize = 250_000;
/// A sharded inventory and its keys count apart from the rest, since no device reads them whole.
pub const SHARDED_BYTES: u64 = 1024 * MIB;
pub const SHARDED_ENTRIES: usize = 3_000_000;
/// A server pulls the whole repo, and may take this many times as much in one pull as a device.
pub const SERVER_FACTOR: u32 = 7;
pub const TREE_DEPTH: usize = 32;
/// `trust/` is read before any signature is checked, so it gets far less.
pub const TRUST_BYTES: u64 = 8 * MIB;
pub const TRUST_ENTRIES: usize = 10_000;
pub const POLICY_BYTES: usize = 256 << 10;
pub const POLICIES: u32 = 1_000;
/// The most that a policy's `signatures` can be.
pub const SIGNATURES: u32 = 16;
/// A commit and those that it endorses, one through another. Some may be from signers who have been removed.
pub const COUNTED_COMMITS: u32 = 2 * SIGNATURES;
pub const COMMIT_BYTES: usize = 1 << 20;
/// Instructions that one template or expression may run.
pub const TEMPLATE_STEPS: u64 = 1_000_000;
pub const TEMPLATE_BYTES: usize = 8 << 20;
/// Declarations of one resource that differ, and are put together.
pub const PARTS: usize = 100;
/// Resources on one device, after `each` and `source` trees are expanded.
pub const RESOURCES: usize = 20_000;

/// Holds the files and folders of one commit to the limits.
#[derive(Clone, Copy, Debug)]
pub struct Tally {
    /// The limits on bytes and entries: of what is not sharded, and of what is.
    limits: [(u64, usize); 2],
    used: [(u64, usize); 2],
}

impl Tally {
    pub const TRUST: Self = Self { limits: [(TRUST_BYTES, TRUST_ENTRIES); 2], used: [(0, 0); 2] };
    pub const FLEET: Self =
        Self { limits: [(TREE_BYTES, TREE_ENTRIES), (SHARDED_BYTES, SHARDED_ENTRIES)], used: [(0, 0); 2] };

    /// The error names the limit that this takes the commit over.
    pub fn add(&mut self, path: &str, bytes: u64, entries: usize) -> Result<(), String> {
        let class = usize::from(is_sharded(path));
        let (used, (most_bytes, most_entries)) = (&mut self.used[class], self.limits[class]);
        *used = (used.0.saturating_add(bytes), used.1 + entries);
        match *used {
            _ if bytes > FILE_BYTES => Err(format!("{} MiB for one file", FILE_BYTES / MIB)),
            (bytes, _) if bytes > most_bytes => Err(format!("{} MiB in all", most_bytes / MIB)),
            (_, entries) if entries > most_entries => Err(format!("{most_entries} files and folders")),
            _ => Ok(()),
        }
    }
}

/// Whether `path` is in a sharded inventory or among sharded keys, of which a device reads next to nothing.
fn is_sharded(path: &str) -> bool {
    let mut names = path.split('/');
    match names.next() {
        Some("devices") => names.next() == Some("by-id"),
        Some("secrets") => names.nth(1) == Some("keys") && names.nth(1).is_some(),
        _ => false,
    }
}
