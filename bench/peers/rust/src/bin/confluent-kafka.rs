//! confluent-kafka, through the `send` that borrows its bytes.

use anyhow::Result;
use confluent_kafka::common::header::{RecordHeader, RecordHeaders};
use confluent_kafka::common::serialization::ByteArraySerializer;
use confluent_kafka::common::{Error, KafkaFuture};
use confluent_kafka::producer::{
    Callback, KafkaProducer, Producer, ProducerConfig, ProducerRecord, RecordMetadata,
};
use kuring_bench_job::{CONTENT_TYPE, Client, Job, Mode, Outgoing, TRACEPARENT, heard};
use kuring_bench_peers::{Runtime, locked_version};

fn main() -> Result<()> {
    kuring_bench_job::serve::<Confluent>()
}

struct Confluent {
    producer: KafkaProducer<Vec<u8>, Vec<u8>>,
    topics: Vec<String>,
    runtime: Runtime,
}

impl Client for Confluent {
    fn connect(job: &Job) -> Result<Self> {
        let runtime = Runtime::new(job)?;
        runtime.enter();
        let settings = job.client_settings().chain([("bootstrap.servers", &*job.bootstrap)]);
        let settings = settings.map(|(key, value)| (key.to_owned(), value.to_owned())).collect();
        let config = ProducerConfig::new(&settings)?;
        let bytes = ByteArraySerializer::default;
        let producer = KafkaProducer::new(config, bytes(), bytes())?;
        if job.mode == Mode::Transactions {
            runtime.block_on(producer.init_transactions())?;
        }
        Ok(Self { producer, topics: job.topics.clone(), runtime })
    }

    fn version(&self) -> String {
        locked_version("confluent-kafka").to_owned()
    }

    #[inline(always)]
    fn send(&self, outgoing: Outgoing) -> Result<()> {
        self.offer(outgoing, None).map(drop)
    }

    fn send_heard(&self, outgoing: Outgoing) -> Result<()> {
        let number = outgoing.number;
        let callback = move |_: Option<&RecordMetadata>, error: Option<&Error>| {
            if error.is_none() {
                heard(number);
            }
        };
        self.offer(outgoing, Some(Box::new(callback))).map(drop)
    }

    fn send_and_wait(&self, outgoing: Outgoing) -> Result<()> {
        self.runtime.block_on(self.offer(outgoing, None)?.get())?;
        Ok(())
    }

    async fn send_awaited(&self, outgoing: Outgoing) -> Result<()> {
        self.producer.send(self.record(outgoing)?, None).await?.get().await?;
        Ok(())
    }

    fn runtime(&self) -> Option<&tokio::runtime::Runtime> {
        Some(self.runtime.inner())
    }

    fn tend(&self) -> Result<()> {
        self.runtime.tend();
        Ok(())
    }

    fn flush(&self) -> Result<()> {
        Ok(self.runtime.block_on(self.producer.flush())?)
    }

    fn transact(&self, sends: impl FnOnce() -> Result<()>) -> Result<()> {
        self.producer.begin_transaction()?;
        sends()?;
        Ok(self.runtime.block_on(self.producer.commit_transaction())?)
    }
}

impl Confluent {
    #[inline]
    fn offer(
        &self,
        outgoing: Outgoing,
        callback: Option<Box<dyn Callback>>,
    ) -> Result<KafkaFuture<RecordMetadata>> {
        Ok(self.runtime.finish(self.producer.send(self.record(outgoing)?, callback))?)
    }

    #[inline]
    fn record(&self, outgoing: Outgoing) -> Result<ProducerRecord<&'static [u8], &'static [u8]>> {
        let Outgoing { topic, partition, key, value, trace, .. } = outgoing;
        let (topic, value) = (self.topics[topic].clone(), Some(value));
        let Some(trace) = trace else {
            return Ok(ProducerRecord::with_partition_key(topic, partition, key, value)?);
        };
        let header =
            |(name, value): (&str, &[u8])| RecordHeader::new(name.into(), Some(value.into()));
        let headers =
            RecordHeaders::with_header_iter([(TRACEPARENT, trace), CONTENT_TYPE].map(header));
        Ok(ProducerRecord::with_partition_key_headers(topic, partition, key, value, headers)?)
    }
}
