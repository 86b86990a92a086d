//! The libFuzzer binary for a database with damaged pages.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| drop(latchwork_fuzz::PAGES.run(bytes)));
