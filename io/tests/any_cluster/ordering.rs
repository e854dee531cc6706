//! Records arrive once and in order, at the offsets that were reported.

use std::sync::Mutex;
use std::thread;

use crate::support::*;

#[apply(over_both_drivers)]
fn acks_all_and_acks_1_report_offsets(driver: Driver) {
    let rig = Rig::new(driver, 3);
    let mut reported = Vec::new();
    // The last are acknowledged by every replica, so all that went before can be read too.
    for (acks, numbers) in [("1", 0..3000), ("all", 3000..6000)] {
        let (_producer, topic) = rig.start(&[("acks", acks), ("batch.size", "4096")]);
        reported.extend(all_written(send_around(&topic, 3, numbers)));
    }
    rig.assert_log_is_as(&reported);
}

#[apply(over_both_drivers)]
fn acks_0_reports_no_offset_and_loses_nothing_at_close(driver: Driver) {
    let rig = Rig::new(driver, 1);
    let (producer, topic) = rig.start(&[("acks", "0")]);
    let sent = send_around(&topic, 1, 0..20_000);
    producer.close(PATIENCE).unwrap();

    assert!(all_written(sent).iter().all(|written| written.offset().is_none()));
    wait_until("the broker has read its socket", || rig.read().len() >= 20_000);
    rig.assert_log(0..20_000);
}

#[apply(over_both_drivers)]
fn each_of_many_threads_keeps_its_order(driver: Driver) {
    const THREADS: u64 = 8;
    const EACH: u64 = 20_000;
    let rig = Rig::new(driver, 5);
    // The slab is a tenth of what is sent, so its pages are used again and again.
    let (_producer, topic) = rig.start(&[("buffer.memory", "1048576")]);
    let send = |number: u64| {
        let value = numbered(number, 8 + number as usize % 100);
        let record = match number / EACH % 3 {
            0 => Record::new(&value),
            1 => Record::new(&value).key(&value[7..8]),
            _ => Record::new(&value).partition((number % 5) as i32),
        };
        topic.send(record).unwrap()
    };
    let sent: Vec<Vec<Delivery>> = thread::scope(|scope| {
        let spawn =
            |thread| scope.spawn(move || (0..EACH).map(|n| send(thread * EACH + n)).collect());
        let threads: Vec<_> = (0..THREADS).map(spawn).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    });

    let mut last = [[None; THREADS as usize]; 5];
    for stored in rig.assert_log_holds(&all_written(sent.into_iter().flatten())) {
        let number = number_in(&stored);
        let before = last[stored.partition() as usize][(number / EACH) as usize].replace(number);
        assert!(before < Some(number), "{number} came after {before:?}");
        assert_eq!(stored.value(), Some(&numbered(number, 8 + number as usize % 100)[..]));
    }
}

#[apply(over_both_drivers)]
fn sends_that_take_turns_across_threads_keep_that_order(driver: Driver) {
    let rig = Rig::new(driver, 1);
    let (producer, topic) = rig.start(&[("linger.ms", "0")]);
    let numbers = Mutex::new(0..20_000);
    let send_next = || numbers.lock().unwrap().by_ref().map(|n| send_to(&topic, 0, n)).next();
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| while send_next().is_some() {});
        }
    });
    producer.flush(PATIENCE).unwrap();
    rig.assert_log(0..20_000);
}
