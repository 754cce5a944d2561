//! The `mgcf-engine` command.

fn main() -> std::process::ExitCode {
    mgcf_engine::cli::main(std::env::args_os()).into()
}
