//! A shard's whole loop is as clean as a send: its own queue, `send_now`, and failures too.

use std::hint::{black_box, spin_loop};

use kuring::{Builder, Record};
use kuring_testkit::Fault;

use crate::guard::{Guarded, Verdict};
use crate::rig::{PARTITIONS, PATIENCE, Rig, on_each_backend};

const TOPIC_AUTHORIZATION_FAILED: i16 = 29;

/// Two shards share each batch. Nothing but `send_now` makes a batch leave.
fn assert_bursts_are_clean(rig: &Rig, builder: Builder, is_written: bool) {
    let producer = builder.set("linger.ms", 3_600_000).build().unwrap();
    let mut shards = [(); 2].map(|()| {
        let (handle, queue) = producer.with_outcome_queue().unwrap();
        (rig.ready_topic(&handle), queue)
    });
    let handle = producer.clone();
    let thread = Guarded::spawn(move || {
        for _ in 0..3 {
            for number in 0..40 {
                let record = Record::new("tick").partition(number / 2 % PARTITIONS);
                let shard = number as usize % 2;
                shards[shard].0.try_send(record.token(shard as u64)).unwrap();
            }
            handle.send_now();
            for (shard, (_, queue)) in (0..).zip(&mut shards) {
                let mut left = 20;
                while left > 0 {
                    left -= queue.poll(7, |token, outcome| {
                        assert_eq!((token, outcome.result().is_ok()), (shard, is_written));
                        black_box(outcome.failed_record());
                    });
                    spin_loop();
                }
            }
        }
        // With no wake-up to clear, arming needs no system call either.
        assert!(shards[0].1.arm() && shards[0].1.arm());
    });
    assert_eq!(thread.await_verdict(), Verdict::CLEAN);
    assert_eq!(producer.close(PATIENCE).is_ok(), is_written);
}

#[test]
fn bursts_that_end_with_a_send_now() {
    on_each_backend(|rig| assert_bursts_are_clean(rig, rig.builder(), true));
}

#[test]
fn failures_in_memory_and_in_a_buffer_file() {
    on_each_backend(|rig| {
        rig.cluster.inject(Fault::error(TOPIC_AUTHORIZATION_FAILED).times(usize::MAX)).unwrap();
        assert_bursts_are_clean(rig, rig.builder(), false);
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("buffer");
        assert_bursts_are_clean(rig, rig.builder().set("buffer.path", path.display()), false);
    });
}
