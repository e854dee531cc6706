//! See [`check_parsers`].

#![no_main]

use kuring_fuzz::responses::check_parsers;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    check_parsers(bytes, |work| allocation_counter::measure(work).bytes_max);
});
