//! The libFuzzer binary for the harness's replay tokens.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| drop(latchwork_fuzz::TOKENS.run(bytes)));
