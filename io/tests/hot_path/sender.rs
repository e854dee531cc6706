//! Once its queues have grown, the sender does not use the heap for a batch either.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use kuring::Record;

use crate::allocator::allocations_so_far;
use crate::rig::{PARTITIONS, on_each_backend};

const BATCHES: u64 = 2000;

#[test]
fn a_batch_costs_the_sender_no_allocation() {
    on_each_backend(|rig| {
        let on_sender = Arc::new(AtomicU64::new(0));
        let count = on_sender.clone();
        let listener = move |_, _: &kuring::Outcome<'_>| count.store(allocations_so_far(), Relaxed);
        let producer = rig.builder().set("sender.idle", "park").listener(listener).build().unwrap();
        let topic = rig.ready_topic(&producer);
        let allocations_after = |batches: u64| {
            for number in 0..batches {
                let record = Record::new("tick").partition(number as i32 % PARTITIONS);
                topic.send(record.token(number)).unwrap().wait().unwrap();
            }
            on_sender.load(Relaxed)
        };
        let warm = allocations_after(100);
        // The pool of tickets grows while this thread is slow to drop a delivery.
        let allocations = allocations_after(BATCHES) - warm;
        assert!(allocations < BATCHES / 100, "{allocations} allocations");
    });
}
