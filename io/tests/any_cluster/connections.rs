//! `connections.per.broker`.

use crate::support::*;

#[apply(over_both_drivers)]
fn each_partition_keeps_its_order_over_several_connections(driver: Driver) {
    let rig = Rig::new(driver, 12);
    let (producer, topic) = rig.start(&[("connections.per.broker", "3"), ("batch.size", "1000")]);
    rig.assert_log_is_as(&all_written(send_around(&topic, 12, 0..12_000)));
    // The brokers lead equal shares, so each connection has a partition.
    let brokers = producer.metrics().brokers;
    assert!(!brokers.is_empty() && brokers.iter().all(|it| it.connected), "{brokers:?}");
    let connections: Vec<_> = brokers.iter().map(|it| it.connections).collect();
    assert_eq!(connections, vec![3; brokers.len()]);
}
