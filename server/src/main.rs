fn main() -> std::process::ExitCode {
    trimtab_server::main(std::env::args_os())
}
