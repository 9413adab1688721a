fn main() -> std::process::ExitCode {
    trimtab_agent::main(std::env::args_os())
}
