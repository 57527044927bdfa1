#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| perfcore_fuzz::commands::stat(input));
