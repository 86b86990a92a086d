//! The libFuzzer binary for expressions, given as text or built from a typed grammar.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| drop(latchwork_fuzz::EXPRESSIONS.run(bytes)));
