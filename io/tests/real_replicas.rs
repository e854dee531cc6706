//! A topic that falls below `min.insync.replicas`. It needs `scripts/kafka.sh up 3`, and freezes a
//! broker, so it has a test program to itself.

mod support;

use kuring::State;
use support::real::{Kafka, cluster};
use support::*;

/// A broker that got SIGSTOP. It is thawed however the test ends.
struct Frozen<'a>(&'a Kafka, i32);

impl Drop for Frozen<'_> {
    fn drop(&mut self) {
        let thawed = self.0.resume_broker(self.1);
        assert!(thawed.is_ok() || std::thread::panicking(), "{thawed:?}");
    }
}

#[test]
fn records_wait_for_enough_replicas_and_the_operator_is_told_why() {
    assert_eq!(cluster().broker_count(), 3, "start the cluster with `scripts/kafka.sh up 3`");
    let logs = Logs::capture();
    let rig = Rig::with_topic(Driver::POLL, TopicConfig::new(1).set("min.insync.replicas", 3));
    let (producer, topic) =
        rig.start(&[("metadata.max.age.ms", "500"), ("request.timeout.ms", "10000")]);
    let (_impatient, hasty) = rig.start(&[("retries", "0")]);
    let mut sent = vec![send_to(&topic, 0, 0)];
    producer.flush(PATIENCE).unwrap();

    let follower = rig.cluster.replicas(&rig.topic, 0).unwrap()[2];
    rig.cluster.pause_broker(follower).unwrap();
    let frozen = Frozen(&rig.cluster, follower);
    // The leader appends this one, and then loses the replica that it waits for.
    sent.push(send_to(&topic, 0, 1));
    wait_until("the follower is listed as gone", || {
        let partition = producer.partitions_for(&rig.topic).unwrap().remove(0);
        partition.in_sync_replicas.len() == 2 && partition.offline_replicas == [follower]
    });
    assert!(producer.cluster().unwrap().brokers.iter().all(|broker| broker.id != follower));
    sent.extend(send_around(&topic, 1, 2..100));

    let phrases = [&*rig.topic, "partition 0", "NOT_ENOUGH_REPLICAS"];
    logs.wait_for(&phrases);
    let status = producer.status();
    assert_eq!(status.state(), State::Degraded);
    assert!(phrases.iter().all(|phrase| status.cause().unwrap().contains(phrase)), "{status:?}");
    let refused = outcome(send_to(&hasty, 0, 100)).unwrap_err();
    assert_error(&refused, ErrorKind::Broker, &["NOT_ENOUGH_REPLICAS", "min.insync.replicas"]);
    assert_eq!(refused.fate(), Some(Fate::NotWritten));

    drop(frozen);
    let reported = all_written(sent);
    wait_until("it is ready again", || producer.status().state() == State::Ready);
    rig.cluster.wait_until_settled(&rig.topic).unwrap();
    rig.assert_log_is_as(&reported);
}
