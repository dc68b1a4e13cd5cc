#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| orphanless::fuzz::run("run_id", input));
