//! The libFuzzer binary for the file readers of `latchwork import`.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| drop(latchwork_fuzz::IMPORT.run(bytes)));
