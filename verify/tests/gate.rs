//! Each scenario and each seeded bug, as a named test.

fn main() -> std::process::ExitCode {
    latchwork_verify::suite().test_main()
}
