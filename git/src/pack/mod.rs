//! Git's packs, read and written in a fixed amount of memory.
//!
//! libgit2 holds a whole object to read it from a pack, and a delta's base beside it. That is fine for commits and
//! trees, but three times a large file is more than a small device has. Every byte read here may be hostile.

mod delta;
mod id;
mod index;
mod object;
mod reader;
mod store;
mod writer;

pub use self::{
    id::Hasher,
    store::Store,
    writer::{Writer, is_sealed},
};
