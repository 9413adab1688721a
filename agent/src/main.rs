/// The static builds' own allocator grows with every commit, since one thread frees what another has allocated.
#[global_allocator]
static ALLOCATOR: dlmalloc::GlobalDlmalloc = dlmalloc::GlobalDlmalloc;

#[allow(unsafe_code)]
fn main() -> std::process::ExitCode {
    // SAFETY: there is no other thread yet, so nobody is inside the allocator.
    unsafe { dlmalloc::enable_alloc_after_fork() };
    trimtab_agent::main(std::env::args_os())
}
