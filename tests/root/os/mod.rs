//! `os`, with real RAUC and SWUpdate. `bench/os/` does the same on a real disk, under QEMU.

mod carried;
mod failures;
mod updates;
