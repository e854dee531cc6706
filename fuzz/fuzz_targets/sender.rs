//! See [`check_sender`] and [`check_transactions`].

#![no_main]

use kuring_fuzz::responses::{HeapMeter, check_sender, check_transactions};

const METER: HeapMeter = |work| allocation_counter::measure(work).bytes_max;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    match bytes.split_first() {
        Some((0..128, bytes)) => check_sender(bytes, METER),
        Some((_, bytes)) => check_transactions(bytes, METER),
        None => 0,
    };
});
