//! kacrab.

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, ensure};
use bytes::Bytes;
use kacrab::producer::{Producer, ProducerError, ProducerRecord, SendFuture};
use kuring_bench_job::{CONTENT_TYPE, Client, Job, Mode, Outgoing, PATIENCE, TRACEPARENT, heard};
use kuring_bench_peers::{Runtime, locked_version, setting};

fn main() -> Result<()> {
    kuring_bench_job::serve::<Kacrab>()
}

/// One record in this many is followed to its outcome.
const SAMPLE: u64 = 256;

struct Kacrab {
    producer: Producer,
    topics: Vec<Arc<str>>,
    /// kacrab's `send` never blocks, and may queue without limit. So the records that await an
    /// outcome are held to `bench.window`: each followed one holds a clone of this until then.
    followed: Arc<()>,
    most_followed: usize,
    runtime: Runtime,
}

impl Client for Kacrab {
    fn connect(job: &Job) -> Result<Self> {
        let runtime = Runtime::new(job)?;
        let builder = Producer::builder().set("bootstrap.servers", job.bootstrap.clone());
        let builder = job
            .client_settings()
            .fold(builder, |builder, (key, value)| builder.set(key.to_owned(), value.to_owned()));
        let producer = runtime.block_on(builder.build())?;
        for topic in &job.topics {
            runtime.block_on(producer.partitions_for(topic))?;
        }
        if job.mode == Mode::Transactions {
            runtime.block_on(producer.init_transactions())?;
        }
        Ok(Self {
            producer,
            topics: job.topics.iter().map(|name| name.as_str().into()).collect(),
            followed: Arc::new(()),
            most_followed: (setting::<u64>(job, "bench.window")? / SAMPLE + 1) as usize,
            runtime,
        })
    }

    fn version(&self) -> String {
        locked_version("kacrab").to_owned()
    }

    #[inline(always)]
    fn send(&self, outgoing: Outgoing) -> Result<()> {
        self.offer(outgoing, |record| {
            if !outgoing.number.is_multiple_of(SAMPLE) {
                return self.producer.send(record);
            }
            let followed = self.followed.clone();
            self.producer.send_with_callback(record, move |_| drop(followed))
        })
        .map(drop)
    }

    fn send_heard(&self, outgoing: Outgoing) -> Result<()> {
        let number = outgoing.number;
        self.offer(outgoing, |record| {
            self.producer.send_with_callback(record, move |result| {
                if result.is_ok() {
                    heard(number);
                }
            })
        })
        .map(drop)
    }

    fn send_and_wait(&self, outgoing: Outgoing) -> Result<()> {
        self.runtime.block_on(self.offer(outgoing, |record| self.producer.send(record))?)?;
        Ok(())
    }

    async fn send_awaited(&self, outgoing: Outgoing) -> Result<()> {
        loop {
            match self.producer.send(self.record(outgoing)) {
                Err(ProducerError::Backpressure) => tokio::task::yield_now().await,
                sent => return Ok(sent?.await.map(drop)?),
            }
        }
    }

    fn runtime(&self) -> Option<&tokio::runtime::Runtime> {
        Some(self.runtime.inner())
    }

    fn tend(&self) -> Result<()> {
        self.runtime.tend();
        let mut deadline = None;
        while Arc::strong_count(&self.followed) > self.most_followed {
            self.pause(&mut deadline)?;
        }
        Ok(())
    }

    fn flush(&self) -> Result<()> {
        Ok(self.runtime.block_on(self.producer.flush())?)
    }

    fn transact(&self, sends: impl FnOnce() -> Result<()>) -> Result<()> {
        self.runtime.enter();
        self.insist(|| self.producer.begin_transaction())?;
        sends()?;
        self.insist(|| self.runtime.block_on(self.producer.commit_transaction()))
    }
}

impl Kacrab {
    /// Tries `send` until there is room.
    #[inline]
    fn offer(
        &self,
        outgoing: Outgoing,
        send: impl Fn(ProducerRecord) -> Result<SendFuture, ProducerError>,
    ) -> Result<SendFuture> {
        self.runtime.enter();
        let mut deadline = None;
        loop {
            match send(self.record(outgoing)) {
                Err(ProducerError::Backpressure) => self.pause(&mut deadline)?,
                result => return Ok(result?),
            }
        }
    }

    #[inline]
    fn record(&self, outgoing: Outgoing) -> ProducerRecord {
        let topic = self.topics[outgoing.topic].clone();
        let mut record = match outgoing.partition {
            Some(partition) => ProducerRecord::new(topic, partition),
            None => ProducerRecord::unassigned(topic),
        };
        record.key = outgoing.key.map(Bytes::from_static);
        if let Some(trace) = outgoing.trace {
            record = record.header(TRACEPARENT, trace).header(CONTENT_TYPE.0, CONTENT_TYPE.1);
        }
        record.value(Bytes::from_static(outgoing.value))
    }

    /// A transaction's calls fail while one of kacrab's tasks holds its lock.
    fn insist(&self, call: impl Fn() -> Result<(), ProducerError>) -> Result<()> {
        let mut deadline = None;
        loop {
            match call() {
                Err(ProducerError::TransactionStateBusy) => self.pause(&mut deadline)?,
                result => return Ok(result?),
            }
        }
    }

    fn pause(&self, deadline: &mut Option<Instant>) -> Result<()> {
        let deadline = *deadline.get_or_insert_with(|| Instant::now() + PATIENCE);
        ensure!(Instant::now() < deadline, "the broker did not answer within {PATIENCE:?}");
        self.runtime.pause();
        Ok(())
    }
}
