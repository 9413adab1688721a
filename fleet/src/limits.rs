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
