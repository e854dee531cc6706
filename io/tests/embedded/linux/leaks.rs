//! A producer that has ended leaves no thread and no descriptor.

use std::fs;
use std::ops::Range;

use super::{Task, alone};
use crate::staging::*;
use crate::support::*;

fn threads_and_descriptors() -> (usize, usize) {
    (Task::all().count(), fs::read_dir("/proc/self/fd").unwrap().count())
}

/// The brokers are in this process too, and take a moment to see that a client has gone.
#[track_caller]
fn wait_for_return_to(before: (usize, usize)) {
    wait_until("all is given back", || threads_and_descriptors() == before);
}

#[apply(over_both_drivers)]
fn after_close_though_its_handles_are_kept(driver: Driver) {
    alone(|| {
        let rig = Rig::new(driver, 3);
        let before = threads_and_descriptors();
        let by_name = rig.cluster.bootstrap().replace("127.0.0.1", "localhost");
        let (producer, topic) = rig.start_from(driver.builder(&by_name, &[]));
        let _kept = send_around(&topic, 3, 0..100);
        assert!(threads_and_descriptors() > before);
        producer.close(PATIENCE).unwrap();
        wait_for_return_to(before);
    });
}

#[apply(over_both_drivers)]
fn after_reconnects_and_a_close_in_the_middle_of_a_send(driver: Driver) {
    alone(|| {
        let rig = Rig::on_one_broker(driver, 1);
        let before = threads_and_descriptors();
        let (producer, topic) = rig.start(&[QUICK_RETRIES, ("reconnect.backoff.ms", "1")]);
        for number in 0..10 {
            rig.cluster.drop_connections();
            outcome(send_to(&topic, 0, number)).unwrap();
        }
        rig.cluster.pause_broker(1).unwrap();
        fill(&topic, 0, 10);
        producer.close(MOMENT).unwrap_err();
        rig.cluster.resume_broker(1).unwrap();
        wait_for_return_to(before);
    });
}

#[apply(over_both_drivers)]
fn after_a_failed_build_or_a_drop_that_never_connected(driver: Driver) {
    alone(|| {
        let port = DeadPort::new();
        let before = threads_and_descriptors();
        for bad in [("sender.cpu", "100000"), ("buffer.memory", "1000000000000000000")] {
            driver.builder(&port.address(), &[bad]).build().unwrap_err();
        }
        let producer = driver.producer(&port.address(), &[]);
        producer.topic("orders").unwrap().ready(MOMENT).unwrap_err();
        drop(producer);
        wait_for_return_to(before);
    });
}

#[apply(over_both_drivers)]
fn after_a_thousand_producers_nor_any_mapping(driver: Driver) {
    alone(|| {
        let rig = Rig::on_one_broker(driver, 1);
        let before = threads_and_descriptors();
        let mapped_after = |numbers: Range<u64>| {
            for number in numbers {
                let (_producer, topic) = rig.start(&[("buffer.memory", "1048576")]);
                send_to(&topic, 0, number);
            }
            wait_for_return_to(before);
            let mappings = fs::read_to_string("/proc/self/maps").unwrap().lines().count();
            (mappings, Task::current().kilobytes("VmSize") >> 10)
        };
        // The allocator keeps some arenas and stacks. A leak would be 1,000 mappings or, where
        // neighbours merge, 1,000 MiB.
        let (warm, last) = (mapped_after(0..100), mapped_after(100..1100));
        assert!(last.0 < warm.0 + 100 && last.1 < warm.1 + 700, "{warm:?} became {last:?}");
        rig.assert_log(0..1100);
    });
}
