//! See [`kuring_fuzz::buffer_files`].

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    kuring_fuzz::buffer_files::check(bytes, |work| allocation_counter::measure(work).bytes_max);
});
