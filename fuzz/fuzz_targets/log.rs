//! The libFuzzer binary for the log, the control file and the replication stream.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| drop(latchwork_fuzz::LOG.run(bytes)));
