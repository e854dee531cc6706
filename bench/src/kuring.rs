//! kuring, through its public API. `flush` and `commit` tell of any failure.

use std::cell::RefCell;

use anyhow::{Result, bail};
use kuring::{
    Driver, Producer, Record, Topic, Transaction, TransactionalProducer, TransactionalTopic,
};
use kuring_bench_job::{
    CONTENT_TYPE, Client, Job, Mode, Outgoing, PATIENCE, Placing, TRACEPARENT, heard,
};

/// The setting that asks for a producer with no sender thread.
pub(crate) const DRIVEN: &str = "bench.driven";

/// The child's side of a run.
pub(crate) fn serve(job: &str) -> Result<()> {
    match serde_json::from_str::<Job>(job)?.mode {
        Mode::Transactions => kuring_bench_job::serve::<Transactional>(),
        _ => kuring_bench_job::serve::<Plain>(),
    }
}

fn builder(job: &Job) -> kuring::Builder {
    let builder = Producer::builder(&job.bootstrap);
    job.client_settings().fold(builder, |builder, (key, value)| builder.set(key, value))
}

#[inline(always)]
fn record(outgoing: Outgoing) -> Record<'static> {
    let mut record = Record::new(outgoing.value);
    if let Some(key) = outgoing.key {
        record = record.key(key);
    }
    if let Some(partition) = outgoing.partition {
        record = record.partition(partition);
    }
    if let Some(trace) = outgoing.trace {
        record = record.header(TRACEPARENT, trace).header(CONTENT_TYPE.0, CONTENT_TYPE.1);
    }
    record
}

fn version(backend: kuring::Backend) -> String {
    format!("{} over {backend}", env!("CARGO_PKG_VERSION"))
}

struct Plain {
    producer: Producer,
    topics: Vec<Topic>,
    is_keyed: bool,
}

impl Client for Plain {
    fn connect(job: &Job) -> Result<Self> {
        let mut builder = builder(job);
        if matches!(job.mode, Mode::Heard | Mode::Paced) {
            builder = builder.listener(|token, outcome| {
                if outcome.result().is_ok() {
                    heard(token);
                }
            });
        }
        let producer = if job.settings.contains_key(DRIVEN) {
            // Each call that waits runs the turns.
            let (producer, driver) = builder.build_driven()?;
            DRIVER.set(Some(driver));
            producer
        } else {
            builder.build()?
        };
        let topics = job.topics.iter().map(|name| producer.topic(name));
        let is_keyed = job.placing == Placing::Keyed;
        Ok(Self { topics: topics.collect::<Result<_, _>>()?, producer, is_keyed })
    }

    fn version(&self) -> String {
        version(self.producer.backend())
    }

    #[inline(always)]
    fn send(&self, outgoing: Outgoing) -> Result<()> {
        self.topics[outgoing.topic].send(record(outgoing))?;
        Ok(())
    }

    /// As in a program of its own, the compiler knows which parts the records have.
    fn send_burst(&self, records: impl ExactSizeIterator<Item = Outgoing>) -> Result<()> {
        let topic = &self.topics[0];
        if self.is_keyed {
            let keyed = |it: Outgoing| Record::new(it.value).key(it.key.unwrap_or_default());
            topic.send_all(records.map(keyed)).map_err(kuring::Error::from)?;
        } else {
            topic.send_all(records.map(|it| Record::new(it.value))).map_err(kuring::Error::from)?;
        }
        Ok(())
    }

    async fn send_awaited(&self, outgoing: Outgoing) -> Result<()> {
        self.topics[outgoing.topic].send_async(record(outgoing)).await?.await?;
        Ok(())
    }

    #[inline(always)]
    fn send_heard(&self, outgoing: Outgoing) -> Result<()> {
        self.topics[outgoing.topic].send(record(outgoing).token(outgoing.number))?;
        Ok(())
    }

    fn send_and_wait(&self, outgoing: Outgoing) -> Result<()> {
        self.topics[outgoing.topic].send(record(outgoing))?.wait()?;
        Ok(())
    }

    fn flush(&self) -> Result<()> {
        Ok(self.producer.flush(PATIENCE)?)
    }
}

struct Transactional {
    producer: TransactionalProducer,
    topic: TransactionalTopic,
}

thread_local! {
    static DRIVER: RefCell<Option<Driver>> = const { RefCell::new(None) };
    static OPEN: RefCell<Option<Transaction>> = const { RefCell::new(None) };
}

impl Client for Transactional {
    fn connect(job: &Job) -> Result<Self> {
        let producer = builder(job).build_transactional()?;
        Ok(Self { topic: producer.topic(&job.topics[0])?, producer })
    }

    fn version(&self) -> String {
        version(self.producer.backend())
    }

    #[inline(always)]
    fn send(&self, outgoing: Outgoing) -> Result<()> {
        OPEN.with_borrow(|open| {
            open.as_ref().expect("a transaction is open").send(&self.topic, record(outgoing))?;
            Ok(())
        })
    }

    fn send_and_wait(&self, outgoing: Outgoing) -> Result<()> {
        self.transact(|| self.send(outgoing))
    }

    fn flush(&self) -> Result<()> {
        bail!("a transaction is flushed by its commit")
    }

    fn transact(&self, sends: impl FnOnce() -> Result<()>) -> Result<()> {
        let transaction = self.producer.begin()?;
        OPEN.set(Some(transaction.clone()));
        sends()?;
        Ok(transaction.commit()?)
    }
}
