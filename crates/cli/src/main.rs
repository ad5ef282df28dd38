//! The `pennon` program.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    pennon_cli::run(std::env::args_os()).into()
}
