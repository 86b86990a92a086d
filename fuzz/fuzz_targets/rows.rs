//! The libFuzzer binary for the decoders of rows, values, keys and the catalog.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| drop(latchwork_fuzz::ROWS.run(bytes)));
