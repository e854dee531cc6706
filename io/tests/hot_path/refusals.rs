//! Records that a broker refuses one by one take little heap while their outcomes wait to be heard.

use kuring::{Builder, ErrorKind, Record};
use kuring_testkit::{Cluster, TopicConfig};

use crate::allocator::bytes_in_use;
use crate::rig::{PATIENCE, Rig, on_each_backend};

const RECORDS: u64 = 200_000;

/// The rig's own cluster only counts records, and so refuses none.
fn strict_cluster(rig: &Rig) -> (Cluster, Builder) {
    let cluster = Cluster::start(1).unwrap();
    let compacted = TopicConfig::new(1).set("cleanup.policy", "compact");
    cluster.create_topic_with("prices", &compacted).unwrap();
    let builder = rig.builder().set("bootstrap.servers", cluster.bootstrap());
    (
        cluster,
        builder.set("sender.idle", "park").set("buffer.memory", 32 << 20).set("linger.ms", 50),
    )
}

/// Every other record has no key, which is the most changes of verdict that a batch can have.
fn record(value: &[u8], number: u64) -> Record<'_> {
    if number.is_multiple_of(2) { Record::new(value).key("key") } else { Record::new(value) }
}

/// The cluster's log is on the same heap, so it goes first. The sender's buffers come on top.
#[track_caller]
fn assert_growth_within(cluster: Cluster, before: usize, bytes_a_record: usize) {
    drop(cluster);
    let grown = bytes_in_use().saturating_sub(before);
    println!("{grown} bytes more for {RECORDS} records");
    assert!(grown < RECORDS as usize * bytes_a_record + (2 << 20), "{grown} bytes more");
}

#[test]
fn outcomes_that_are_not_polled() {
    on_each_backend(|rig| {
        let (cluster, builder) = strict_cluster(rig);
        let (producer, mut outcomes) = builder.build_polled().unwrap();
        let topic = producer.topic("prices").unwrap();
        let before = bytes_in_use();
        (0..RECORDS).for_each(|n| drop(topic.send(record(&n.to_be_bytes(), n).token(n)).unwrap()));
        producer.flush(PATIENCE).unwrap_err();
        assert_growth_within(cluster, before, 6);

        let heard = outcomes.poll(usize::MAX, |token, outcome| match outcome.result() {
            Ok(written) => assert_eq!((token % 2, written.offset()), (0, Some(token as i64 / 2))),
            Err(error) => assert_eq!((token % 2, error.kind()), (1, ErrorKind::InvalidRecord)),
        });
        assert_eq!(heard as u64, RECORDS);
    });
}

#[test]
fn deliveries_that_are_kept() {
    on_each_backend(|rig| {
        let (cluster, builder) = strict_cluster(rig);
        let producer = builder.build().unwrap();
        let topic = producer.topic("prices").unwrap();
        let mut kept = Vec::with_capacity(RECORDS as usize);
        let before = bytes_in_use();
        // Only the refused records, which are the short ones, need a copy.
        let send = |n: u64| {
            let value = [n.to_be_bytes(); 20];
            topic.send(record(value[..if n.is_multiple_of(2) { 20 } else { 1 }].as_flattened(), n))
        };
        kept.extend((0..RECORDS).map(|n| send(n).unwrap()));
        producer.flush(PATIENCE).unwrap_err();
        assert_growth_within(cluster, before, 30);

        for (number, delivery) in (0_u64..).zip(kept) {
            match delivery.wait() {
                Ok(written) => assert_eq!(written.offset().map(|at| 2 * at), Some(number as i64)),
                Err(error) => {
                    let value = error.failed_record().and_then(|record| record.value());
                    assert_eq!((number % 2, value), (1, Some(&number.to_be_bytes()[..])));
                }
            }
        }
    });
}
