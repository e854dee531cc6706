//! A broker's own quota, which mutes the connection.

use std::time::Duration;

use crate::support::*;

#[test]
fn a_quota_on_the_client_id_pauses_the_producer_and_fails_nothing() {
    let logs = Logs::capture();
    let rig = Rig::with_topic(Driver::POLL, TopicConfig::new(1).replicas(1));
    let client_id = &*rig.topic;
    rig.cluster.set_producer_quota(client_id, Some(20_000)).unwrap();
    let (producer, topic) = rig.start(&[("client.id", client_id), ("batch.size", "20000")]);
    let throttled = || producer.metrics().brokers.iter().map(|b| b.throttled).sum::<Duration>();

    let mut sent = Vec::new();
    let mut write = || {
        let value = numbered(sent.len() as u64, 19_000);
        sent.push(outcome(topic.send(Record::new(&value)).unwrap()).unwrap());
    };
    wait_until("it has been paused for a while", || {
        write();
        throttled() > Duration::from_secs(2)
    });
    write();
    rig.cluster.set_producer_quota(client_id, None).unwrap();

    assert!(sent.iter().map(Written::offset).eq((0..sent.len() as i64).map(Some)));
    assert_eq!(producer.metrics().traffic.records_retried, 0);
    assert_eq!((logs.warnings().len(), logs.count(&["broker", "throttling", "quota"])), (1, 1));
}
