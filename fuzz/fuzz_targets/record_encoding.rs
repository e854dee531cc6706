//! See [`kuring_fuzz::record_encoding`].

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    kuring_fuzz::record_encoding::check(bytes);
});
