//! See [`kuring_fuzz::rebuilding`].

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    kuring_fuzz::rebuilding::check(bytes);
});
