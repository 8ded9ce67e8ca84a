//! The `spendgate` command.

mod cli;

/// Verifying a log frees on one thread what others allocated, which the system's allocator does slowly.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    cli::main()
}
