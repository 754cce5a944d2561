//! The `mgcf-engine` command.

#[global_allocator]
static ALLOCATOR: mgcf_engine::backend::ExitWhenFull = mgcf_engine::backend::ExitWhenFull;

fn main() -> std::process::ExitCode {
    mgcf_engine::cli::main(std::env::args_os()).into()
}
