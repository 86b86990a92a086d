//! Finds the atomic orderings that a crate's loom tests would not miss. See docs/loom.md.

fn main() -> std::process::ExitCode {
    latchwork_harness::audit_loom_tests()
}
