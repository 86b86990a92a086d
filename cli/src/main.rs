//! The `latchwork` binary. It sets the allocator, and leaves the rest to `latchwork_cli`.

/// Importing and indexing allocate for each row.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    latchwork_cli::main()
}
