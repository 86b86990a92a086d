//! The program behind `cargo verify`, which hands the command line to the kernel's suite.

/// Every execution creates and drops a whole database. The system allocator would return that
/// memory to the operating system each time, only to ask for it again.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    latchwork_verify::suite().main()
}
