/// The static builds' own allocator rounds every size up to a power of two, and gives nothing back.
#[global_allocator]
static ALLOCATOR: dlmalloc::GlobalDlmalloc = dlmalloc::GlobalDlmalloc;

#[allow(unsafe_code)]
fn main() -> std::process::ExitCode {
    // SAFETY: there is no other thread yet, so nobody is inside the allocator.
    unsafe { dlmalloc::enable_alloc_after_fork() };
    trimtab_server::main(std::env::args_os())
}
