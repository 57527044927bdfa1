#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| perfcore_fuzz::stacks::cut_stacks(input));
