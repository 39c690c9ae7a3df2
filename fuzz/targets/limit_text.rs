#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| weir_core::simulation::fuzz::limit_text(input));
