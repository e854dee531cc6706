//! `io.zero.copy.bytes`. A debug build poisons free pages, so a batch that was freed while the
//! kernel still had it would fail its checksum. The poll driver ignores the setting.

use crate::support::*;

#[apply(over_both_drivers)]
fn records_sent_without_a_copy_arrive_whole_through_a_small_slab(driver: Driver) {
    for threshold in ["0", "20000"] {
        let rig = Rig::new(driver, 3);
        let (producer, topic) =
            rig.start(&[("io.zero.copy.bytes", threshold), ("buffer.memory", "500000")]);
        let reported = all_written(send_around(&topic, 3, 0..30_000));
        wait_until("every page is free", || producer.metrics().buffer_used_bytes == 0);
        rig.assert_log_is_as(&reported);
    }
}
