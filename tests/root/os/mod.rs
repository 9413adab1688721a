//! `os`, with real RAUC and SWUpdate. `bench/os.rs` does the same on a real disk, under QEMU.

mod board;
mod failures;
mod updates;
