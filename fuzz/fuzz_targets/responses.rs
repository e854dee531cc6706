//! See [`kuring_fuzz::responses`].

#![no_main]

use kuring_fuzz::responses::{HeapMeter, check_parsers, check_sender, check_transactions};

const METER: HeapMeter = |work| allocation_counter::measure(work).bytes_max;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    check_parsers(bytes, METER);
    check_sender(bytes, METER);
    check_transactions(bytes, METER);
});
