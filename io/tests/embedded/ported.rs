//! The ways in which three well-known sinks use rust-rdkafka, each with the settings that it gives.

use std::collections::HashMap;
use std::pin::Pin;

use kuring::{Builder, Header, PreparedTransaction, Producer};
use kuring_testkit::Cluster;

use crate::support::*;

fn without_auto_create(topic: &str) -> Cluster {
    let cluster = Cluster::builder().auto_create(false).start().unwrap();
    cluster.create_topic(topic, 3).unwrap();
    cluster
}

fn records_in(cluster: &Cluster, topic: &str) -> usize {
    (0..3).map(|partition| cluster.records(topic, partition).unwrap().len()).sum()
}

/// Vector computes a topic for each event, sends each in a boxed future that owns its bytes, and
/// checks health with a second producer.
#[test]
fn a_topic_for_each_event() {
    type Call = Pin<Box<dyn Future<Output = Result<Written, Error>> + Send>>;

    fn call(producer: Producer, topic: String, headers: Vec<(String, Vec<u8>)>) -> Call {
        Box::pin(async move {
            let headers: Vec<_> =
                headers.iter().map(|(key, value)| Header::new(key, value)).collect();
            producer
                .send_async(&topic, Record::new("line").key("host").headers(&headers))
                .await?
                .await
        })
    }

    let cluster = without_auto_create("logs");
    let users_options =
        HashMap::from([("message.timeout.ms", "2000"), ("batch.num.messages", "10")]);
    let builder = Producer::builder(cluster.bootstrap()).set_all([
        ("compression.codec", "none"),
        ("socket.timeout.ms", "60000"),
        ("message.timeout.ms", "300000"),
        ("statistics.interval.ms", "1000"),
        ("queued.min.messages", "100000"),
        ("security.protocol", "plaintext"),
        ("partitioner", "consistent_random"),
        ("metadata.wait", "false"),
        ("max.block.ms", "9223372036854775807"),
    ]);
    assert_eq!(builder.clone().build().unwrap().partitions_for("logs").unwrap().len(), 3);
    let producer = builder.set_all(&users_options).build().unwrap();
    on_two_threads(async move {
        let headers = || vec![("source".to_owned(), b"file".to_vec())];
        let mistyped = tokio::spawn(call(producer.clone(), "lgos".into(), headers()));
        call(producer.clone(), "logs".into(), headers()).await.unwrap();
        let illegal = call(producer.clone(), "no spaces".into(), headers()).await.unwrap_err();
        assert_eq!((illegal.kind(), illegal.is_retriable()), (ErrorKind::InvalidTopic, false));
        assert_eq!(mistyped.await.unwrap().unwrap_err().fate(), Some(Fate::NotWritten));
        let closed = producer.close_async(PATIENCE).await.unwrap_err();
        assert_eq!(closed.undelivered().unwrap().unheard, 0);
    });
    assert_eq!(records_in(&cluster, "logs"), 1);
}

/// PostHog's capture service starts even in an outage, never waits to enqueue, and answers each
/// request when its own records are written.
#[test]
fn a_handler_that_never_waits_to_enqueue() {
    let cluster = without_auto_create("events");
    cluster.pause_broker(1).unwrap();
    let producer = Producer::builder(cluster.bootstrap())
        .set_all([
            ("statistics.interval.ms", "10000"),
            ("partitioner", "murmur2_random"),
            ("metadata.max.age.ms", "60000"),
            ("topic.metadata.refresh.interval.ms", "20000"),
            ("message.send.max.retries", "2"),
            ("linger.ms", "20"),
            ("message.max.bytes", "1000000"),
            ("message.timeout.ms", "20000"),
            ("socket.timeout.ms", "60000"),
            ("compression.codec", "none"),
            ("queue.buffering.max.kbytes", "409600"),
            ("acks", "all"),
            ("batch.num.messages", "10000"),
            ("batch.size", "1000000"),
            ("max.in.flight.requests.per.connection", "1000000"),
            ("sticky.partitioning.linger.ms", "10"),
            ("enable.idempotence", "false"),
            ("log.connection.close", "true"),
            ("queue.buffering.max.messages", "100000"),
            ("retry.backoff.max.ms", "1000"),
            ("socket.send.buffer.bytes", "0"),
            ("socket.receive.buffer.bytes", "0"),
            ("metadata.wait", "false"),
        ])
        .build()
        .unwrap();
    let (good, stray) = (producer.scope(), producer.scope());
    for user in 0..20 {
        good.track(producer.try_send("events", Record::new("click").key(&[user])).unwrap());
    }
    stray.track(producer.try_send("overflow", Record::new("click")).unwrap());
    let too_large =
        producer.try_send("events", Record::new(&vec![0; 1_000_001])).unwrap_err().kind();
    assert_eq!(too_large, ErrorKind::RecordTooLarge);

    cluster.resume_broker(1).unwrap();
    good.flush(PATIENCE).unwrap();
    assert_eq!(records_in(&cluster, "events"), 20);
    assert_eq!(producer.purge_topic("overflow", PATIENCE).unwrap(), 1);
    assert_eq!(stray.flush(PATIENCE).unwrap_err().kind(), ErrorKind::Undelivered);
}

/// Arroyo builds a producer with a new transactional id at each checkpoint, and commits the one
/// before when the checkpoint is complete.
#[test]
fn a_producer_for_each_checkpoint() {
    let cluster = without_auto_create("results");
    let options = HashMap::from([("bootstrap.servers".to_owned(), cluster.bootstrap())]);
    let builder = Builder::new().set_all(&options).set("enable.idempotence", "true");
    let interval = |index: u32| {
        let producer = builder.clone().transactional_id(format!("job-{index}"));
        let producer = producer.build_transactional().unwrap();
        let (transaction, topic) = (producer.begin().unwrap(), producer.topic("results").unwrap());
        (0..5).for_each(|_| _ = transaction.send(&topic, Record::new("row")).unwrap());
        (transaction.prepare().unwrap().to_string(), transaction, producer)
    };
    let (first, second) = (interval(0), interval(1));
    first.1.commit().unwrap();
    // The process ends with the second checkpoint saved and not committed.
    let saved: PreparedTransaction = second.0.parse().unwrap();
    drop((first, second));
    wait_until("the first commit is visible", || records_in(&cluster, "results") == 5);
    builder.commit_prepared(&saved).unwrap();
    wait_until("the commit is visible", || records_in(&cluster, "results") == 10);
}
