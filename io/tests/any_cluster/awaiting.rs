//! Every async call, on each kind of executor.

use crate::support::*;

#[apply(on_each_executor)]
async fn every_twin_gives_its_answer(driver: Driver) {
    let rig = Rig::new(driver, 3);
    let producer = driver.build(rig.builder(&[LINGER_FOR_EVER]));
    let topic = producer.topic(&rig.topic).unwrap();
    let values: Vec<_> = (0..4).map(|number| numbered(number, 100)).collect();

    // Nothing is known of the topic yet, so this one has to wait.
    let first = topic.send_async(Record::new(&values[0]).partition(0)).await.unwrap();
    topic.ready_async(PATIENCE).await.unwrap();
    assert!(!producer.cluster_async().await.unwrap().brokers.is_empty());
    assert_eq!(producer.partitions_for_async(&rig.topic).await.unwrap().len(), 3);
    let in_place = Record::in_place(100, |bytes| {
        bytes.copy_from_slice(&values[1]);
        true
    });
    let second = producer.send_async(&rig.topic, in_place.partition(1)).await.unwrap();
    let mark = producer.mark();
    producer.flush_async(PATIENCE).await.unwrap();
    mark.await.unwrap();

    let purged = topic.send_async(Record::new(&values[3])).await.unwrap();
    assert_eq!(producer.purge_async(PATIENCE).await.unwrap(), 1);
    assert_eq!(purged.await.unwrap_err().kind(), ErrorKind::Purged);
    assert_eq!(undelivered(&producer.mark().await.unwrap_err()), (1, 0, 0));

    let third = topic.send_async(Record::new(&values[2]).partition(2)).await.unwrap();
    producer.close_async(PATIENCE).await.unwrap();
    let late = topic.send_async(Record::new("")).await.unwrap_err();
    assert_error(&late, ErrorKind::Closed, &["closed"]);
    assert_eq!(topic.ready_async(PATIENCE).await.unwrap_err().kind(), ErrorKind::Closed);
    rig.assert_log_is_as(&[first.await.unwrap(), second.await.unwrap(), third.await.unwrap()]);
}

#[apply(on_each_executor)]
async fn many_slabs_of_records_arrive_in_order(driver: Driver) {
    let rig = Rig::new(driver, 3);
    let (producer, topic) = rig.start(&[("buffer.memory", "262144")]);
    let mut sent = Vec::new();
    for number in 0..3000 {
        sent.push(topic.send_async(Record::new(&numbered(number, 1000))).await.unwrap());
    }
    let mut reported = Vec::new();
    for delivery in sent {
        reported.push(delivery.await.unwrap());
    }
    producer.close_async(PATIENCE).await.unwrap();
    rig.assert_log_is_as(&reported);
}
