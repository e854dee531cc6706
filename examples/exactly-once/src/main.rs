//! Copies one topic to another in upper case, each record exactly once, however often it is killed.
//!
//! The output and the consumer's offsets are committed in one transaction. Start a second copy with
//! the same `INSTANCE` and the first is fenced; with another, the two share the input's partitions.

mod group;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use kuring::{ConsumerOffset, Producer, Record, Recovery, Transaction, TransactionalTopic};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::message::BorrowedMessage;
use rdkafka::{ClientConfig, Message};

/// How long a transaction takes records for. Readers of the output wait this much longer for them.
const COMMIT_INTERVAL: Duration = Duration::from_millis(100);

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [bootstrap, input, output, group, instance] = &arguments[..] else {
        bail!("usage: exactly-once BOOTSTRAP INPUT OUTPUT GROUP INSTANCE");
    };
    let producer = Producer::builder(bootstrap).transactional_id(instance).build_transactional()?;
    let output = producer.topic(output)?;
    // The group's offsets are not final until what an earlier run left open has been settled.
    retry(|| producer.init())?;

    let mut settings = ClientConfig::new();
    settings
        .set("bootstrap.servers", bootstrap)
        .set("group.id", group)
        .set("group.instance.id", instance)
        .set("enable.auto.commit", "false")
        .set("isolation.level", "read_committed")
        .set("auto.offset.reset", "earliest");
    loop {
        // A new consumer starts from the committed offsets, and so reads again what was aborted.
        let consumer: BaseConsumer = settings.create()?;
        consumer.subscribe(&[input])?;
        loop {
            let Some(first) = poll(&consumer, Duration::from_secs(1))? else { continue };
            let transaction = retry(|| producer.begin())?;
            match copy_and_commit(first, &consumer, &transaction, &output) {
                Ok(count) => println!("committed {count} records"),
                Err(error) if recovery(&error) == Some(Recovery::Abort) => {
                    eprintln!("starting again from the last commit: {error}");
                    retry(|| transaction.abort())?;
                    break;
                }
                Err(error) => return Err(error),
            }
        }
    }
}

fn copy_and_commit<'a>(
    first: BorrowedMessage<'a>,
    consumer: &'a BaseConsumer,
    transaction: &Transaction,
    output: &TransactionalTopic,
) -> Result<usize> {
    // Taken now, so that the offsets are refused if the group rebalances during a later poll.
    let group = group::metadata(consumer).context("the consumer is in no group")?;
    let (began, mut next, mut offsets, mut count) =
        (Instant::now(), Some(first), BTreeMap::new(), 0);
    while let Some(message) = next.take() {
        let value = message.payload().map(<[u8]>::to_ascii_uppercase);
        let record = value.as_ref().map_or_else(Record::tombstone, Record::new);
        transaction.send(output, message.key().into_iter().fold(record, Record::key))?;
        count += 1;
        let (topic, partition) = (message.topic(), message.partition());
        offsets.insert(partition, ConsumerOffset::new(topic, partition, message.offset() + 1));
        if let Some(left) = COMMIT_INTERVAL.checked_sub(began.elapsed()) {
            next = poll(consumer, left)?;
        }
    }
    let offsets: Vec<_> = offsets.into_values().collect();
    retry(|| transaction.send_offsets_to_transaction(&offsets, &group))?;
    retry(|| transaction.commit())?;
    Ok(count)
}

/// The consumer gets over all but its fatal errors by itself.
fn poll(consumer: &BaseConsumer, timeout: Duration) -> Result<Option<BorrowedMessage<'_>>> {
    match consumer.poll(timeout) {
        Some(Err(error @ KafkaError::MessageConsumptionFatal(_))) => Err(error.into()),
        Some(Err(error)) => {
            eprintln!("the consumer is in trouble: {error}");
            Ok(None)
        }
        message => Ok(message.transpose()?),
    }
}

fn retry<T>(call: impl Fn() -> Result<T, kuring::Error>) -> Result<T, kuring::Error> {
    loop {
        match call() {
            Err(error) if error.recovery() == Some(Recovery::Retry) => {
                eprintln!("retrying: {error}")
            }
            result => return result,
        }
    }
}

fn recovery(error: &anyhow::Error) -> Option<Recovery> {
    error.downcast_ref::<kuring::Error>()?.recovery()
}
