#![no_main]

// The parser is part of the binary, so the library cannot lead to it.
#[allow(dead_code)]
#[path = "../../src/cli/units.rs"]
mod units;

libfuzzer_sys::fuzz_target!(|input: &[u8]| units::tests::TRIAL.fuzz(input));
