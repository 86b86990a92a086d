#![no_main]

libfuzzer_sys::fuzz_target!(init: latchwork_fuzz::require_scenario(), |bytes: &[u8]| {
    latchwork_fuzz::SCHEDULES.run(bytes);
});
