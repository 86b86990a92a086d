//! The libFuzzer binary for the schedules of one scenario, which
//! `LATCHWORK_SCENARIO` names.

#![no_main]

libfuzzer_sys::fuzz_target!(init: latchwork_fuzz::require_scenario(), |bytes: &[u8]| {
    latchwork_fuzz::SCHEDULES.run(bytes);
});
