#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| swale_formats_fuzz::swap(bytes));
