//! The libFuzzer binary for sequences of operations, with crashes and a standby.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| drop(latchwork_fuzz::OPERATIONS.run(bytes)));
