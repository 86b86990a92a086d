#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| drop(latchwork_fuzz::EXPRESSIONS.run(bytes)));
