fn main() -> std::process::ExitCode {
    latchwork_verify::suite().main()
}
