//! Full load while one broker is frozen. It needs `scripts/kafka.sh up 3`, and stops a broker's
//! process, so it has a test program to itself.

mod support;

use support::real::{Kafka, cluster};
use support::*;

#[test]
fn try_send_to_the_healthy_brokers_keeps_succeeding() {
    assert_eq!(cluster().broker_count(), 3, "start the cluster with `scripts/kafka.sh up 3`");
    // With one replica its partitions cannot move, and after some 4 s they have no leader.
    let rig = Rig::with_topic(Driver::io_uring(), TopicConfig::new(6).replicas(1));
    let reported = flood_around_a_frozen_broker(&rig, &[], 8);
    rig.cluster.wait_until_settled(&rig.topic).unwrap();

    let mut read = 0;
    let check = |stored: Stored| {
        let written = &reported[number_in(&stored) as usize];
        let place = (stored.partition(), Some(stored.offset()));
        assert_eq!((written.partition(), written.offset()), place);
        read += 1;
    };
    rig.cluster.for_each_record(&rig.topic, check).unwrap();
    assert_eq!(read, reported.len());
    rig.cluster.delete_topic(&rig.topic).unwrap();
}
