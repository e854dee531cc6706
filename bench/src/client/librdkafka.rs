//! librdkafka through `BaseProducer`, the thinnest of the `rdkafka` crate's producers.

use std::cell::Cell;
use std::sync::OnceLock;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::{BaseProducer, BaseRecord, DeliveryResult, Producer, ProducerContext};
use rdkafka::{ClientConfig, ClientContext};

use super::{Client, PATIENCE, Setting};
use crate::workload::Destination;

/// The guarantees, and keys placed as kuring places them. Its batches are 1 MB by default.
const TUNING: &[(&str, &str)] =
    &[("enable.idempotence", "true"), ("acks", "all"), ("partitioner", "murmur2_random")];
const SENDS_BETWEEN_POLLS: u64 = 256;
/// The crate's `poll` sits out the whole of its timeout, and its `flush` polls for 100 ms at a
/// time. Short sleeps cost librdkafka less of both time and CPU.
const PAUSE: Duration = Duration::from_micros(200);

thread_local! {
    /// Whether this thread's last poll found a report. A shared counter would be contended.
    static HAS_HEARD: Cell<bool> = const { Cell::new(false) };
}

pub(super) struct Librdkafka {
    producer: BaseProducer<FirstFailure>,
    topics: Vec<String>,
}

impl Client for Librdkafka {
    fn connect(bootstrap: &str, topics: Vec<String>, settings: &[Setting]) -> Result<Self> {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", bootstrap);
        let given = settings.iter().map(|Setting { key, value }| (key.as_str(), value.as_str()));
        for (key, value) in TUNING.iter().copied().chain(given) {
            config.set(key, value);
        }
        Ok(Self { producer: config.create_with_context(FirstFailure::default())?, topics })
    }

    #[inline]
    fn send(&self, number: u64, to: Destination, key: Option<&[u8]>, value: &[u8]) -> Result<()> {
        if number.is_multiple_of(SENDS_BETWEEN_POLLS) {
            self.drain_reports();
        }
        let try_send = || {
            let record = BaseRecord {
                key,
                payload: Some(value),
                partition: to.partition,
                ..BaseRecord::to(&self.topics[to.topic])
            };
            match self.producer.send(record) {
                Ok(()) => Ok(true),
                Err((KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull), _)) => Ok(false),
                Err((error, _)) => Err(error.into()),
            }
        };
        if try_send()? { Ok(()) } else { self.poll_until(try_send) }
    }

    fn flush(&self) -> Result<()> {
        self.poll_until(|| Ok(self.producer.flush(Duration::ZERO).is_ok()))?;
        match self.producer.context().0.get() {
            Some(error) => bail!("a record was not written: {error}"),
            None => Ok(()),
        }
    }

    fn describe(&self) -> String {
        let (_, version) = rdkafka::util::get_rdkafka_version();
        let tuning: String = TUNING.iter().map(|(key, to)| format!(", `{key}={to}`")).collect();
        format!("{version}, `BaseProducer` polled every {SENDS_BETWEEN_POLLS} sends{tuning}")
    }
}

impl Librdkafka {
    /// A poll hands over one batch's reports, so this polls until there are none. It says whether
    /// there were any.
    fn drain_reports(&self) -> bool {
        let poll = || {
            self.producer.poll(Duration::ZERO);
            HAS_HEARD.take().then_some(())
        };
        std::iter::from_fn(poll).count() > 0
    }

    #[cold]
    fn poll_until(&self, is_done: impl Fn() -> Result<bool>) -> Result<()> {
        let deadline = Instant::now() + PATIENCE;
        while !is_done()? {
            ensure!(Instant::now() < deadline, "the broker did not answer within {PATIENCE:?}");
            if !self.drain_reports() {
                thread::sleep(PAUSE);
            }
        }
        Ok(())
    }
}

#[derive(Default)]
struct FirstFailure(OnceLock<KafkaError>);

impl ClientContext for FirstFailure {}

impl ProducerContext for FirstFailure {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        HAS_HEARD.set(true);
        if let Err((error, _)) = result {
            self.0.get_or_init(|| error.clone());
        }
    }
}
