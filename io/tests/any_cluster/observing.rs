//! Status, metrics and logs of a run in which nothing goes wrong.

use kuring::State;

use crate::support::*;

#[apply(over_both_drivers)]
fn a_healthy_run_is_ready_counts_what_it_wrote_and_logs_no_warning(driver: Driver) {
    let logs = Logs::capture();
    let rig = Rig::new(driver, 3);
    let (producer, topic) = rig.start(&[LINGER_FOR_EVER, ("client.id", "healthy")]);
    let status = producer.status();
    assert_eq!((status.state(), status.cause()), (State::Ready, None));
    assert_eq!(status.oldest_record_age(), None);

    // The records find the sender asleep, with no timer of the status left.
    std::thread::sleep(3 * MOMENT);
    send_around(&topic, 3, 0..30);
    wait_until("they have an age", || producer.status().oldest_record_age() >= Some(MOMENT));
    assert!(producer.metrics().buffer_used_bytes >= 30 * 100);
    assert_eq!(producer.status().state(), State::Ready);
    producer.flush(PATIENCE).unwrap();
    assert_eq!(producer.status().oldest_record_age(), None);

    producer.close(PATIENCE).unwrap();
    assert_eq!(producer.status().state(), State::Closed);
    let metrics = producer.metrics();
    assert_eq!((&*metrics.client_id, &*metrics.topics[0].name), ("healthy", topic.name()));
    assert_eq!((metrics.buffer_bytes, metrics.buffer_used_bytes), (32 << 20, 0));
    for traffic in [&metrics.traffic, &metrics.topics[0].traffic] {
        assert_eq!((traffic.records_written, traffic.batches_sent), (30, 3));
        assert_eq!((traffic.queue_time.count(), traffic.delivery_latency.count()), (3, 3));
        assert!(traffic.queue_time.quantile(0.0) >= Some(MOMENT / 2));
        assert!(traffic.delivery_latency.sum() > traffic.queue_time.sum());
    }
    assert_eq!(metrics.brokers.len() as i32, rig.cluster.broker_count());
    for broker in &metrics.brokers {
        let left = (broker.connected, broker.requests_in_flight, broker.connection_failures);
        assert_eq!(left, (false, 0, 0), "{broker:?}");
    }
    assert_eq!(logs.warnings(), [""; 0]);
}

#[test]
fn the_settings_that_librdkafka_users_write_deliver_as_they_are() {
    let logs = Logs::capture();
    let rig = Rig::new(Driver::POLL, 1);
    let (_producer, topic) =
        rig.start(&[("message.timeout.ms", "5000"), ("queue.buffering.max.ms", "0")]);
    let reported = all_written(send_around(&topic, 1, 0..100));
    assert!(reported.iter().map(Written::offset).eq((0..100).map(Some)));
    assert_eq!(logs.warnings(), [""; 0]);
}
