//! partitionline.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use bytes::Bytes;
use kuring_bench_job::{CONTENT_TYPE, Client, Job, Mode, Outgoing, PATIENCE, TRACEPARENT, heard};
use kuring_bench_peers::{Runtime, locked_version};
use partitionline::{Compression, Error, ProduceRecord, Producer, ProducerConfig, TlsConfig};

fn main() -> Result<()> {
    kuring_bench_job::serve::<Partitionline>()
}

struct Partitionline {
    producer: Producer,
    topics: Vec<Arc<str>>,
    runtime: Runtime,
}

impl Client for Partitionline {
    fn connect(job: &Job) -> Result<Self> {
        let mut config = ProducerConfig::bootstrap(job.bootstrap.split(','));
        for (key, value) in job.client_settings() {
            match key {
                "acks" if value == "all" => config.acks = -1,
                "enable.idempotence" => config.enable_idempotence = value.parse()?,
                "linger.ms" => config.linger = Duration::from_millis(value.parse()?),
                "batch.size" => config.batch_bytes = value.parse()?,
                "connections" => config.connections = value.parse()?,
                "compression.type" => config.compression = Compression::from_name(value)?,
                "transactional.id" => config.transactional_id = Some(value.to_owned()),
                "ssl.ca.location" => {
                    let ca_pem = Some(std::fs::read(value)?);
                    config.tls = Some(TlsConfig { ca_pem, ..TlsConfig::default() });
                }
                _ => bail!("the program for partitionline does not know {key}={value}"),
            }
        }
        let runtime = Runtime::new(job)?;
        let producer = runtime.block_on(Producer::new(config))?;
        if job.mode == Mode::Transactions {
            runtime.block_on(producer.init_transactions())?;
        }
        let topics = job.topics.iter().map(|name| name.as_str().into()).collect();
        Ok(Self { producer, topics, runtime })
    }

    fn version(&self) -> String {
        locked_version("partitionline").to_owned()
    }

    #[inline(always)]
    fn send(&self, outgoing: Outgoing) -> Result<()> {
        self.runtime.enter();
        let mut deadline = None;
        loop {
            match self.producer.try_send(self.record(outgoing)) {
                Err(Error::QueueFull) => self.runtime.pause(),
                result => return Ok(result?),
            }
            let deadline = *deadline.get_or_insert_with(|| Instant::now() + PATIENCE);
            ensure!(Instant::now() < deadline, "the broker did not answer within {PATIENCE:?}");
        }
    }

    /// Only an awaited send has an outcome, so each gets a task.
    fn send_heard(&self, outgoing: Outgoing) -> Result<()> {
        self.runtime.enter();
        let (producer, record) = (self.producer.clone(), self.record(outgoing));
        tokio::spawn(async move { producer.send(record).await.map(|_| heard(outgoing.number)) });
        Ok(())
    }

    fn send_and_wait(&self, outgoing: Outgoing) -> Result<()> {
        self.runtime.block_on(self.producer.send(self.record(outgoing)))?;
        Ok(())
    }

    async fn send_awaited(&self, outgoing: Outgoing) -> Result<()> {
        self.producer.send(self.record(outgoing)).await?;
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
        self.runtime.block_on(self.producer.begin_transaction())?;
        sends()?;
        Ok(self.runtime.block_on(self.producer.commit_transaction())?)
    }
}

impl Partitionline {
    #[inline]
    fn record(&self, outgoing: Outgoing) -> ProduceRecord {
        let mut record = ProduceRecord::to(self.topics[outgoing.topic].clone());
        (record.partition, record.key) = (outgoing.partition, outgoing.key.map(Bytes::from_static));
        if let Some(trace) = outgoing.trace {
            record = record.header(TRACEPARENT, trace).header(CONTENT_TYPE.0, CONTENT_TYPE.1);
        }
        record.value(Bytes::from_static(outgoing.value))
    }
}
