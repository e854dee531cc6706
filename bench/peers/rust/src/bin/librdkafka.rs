//! librdkafka. The `rdkafka` crate builds the producer, and records go through the C interface:
//! the crate's `send` looks its topic up each time, and its `poll` sits out the whole timeout.

use std::ffi::{CString, c_void};
use std::sync::{Arc, OnceLock};
use std::time::Instant;
use std::{ptr, thread};

use anyhow::{Result, bail, ensure};
use kuring_bench_job::{CONTENT_TYPE, Client, Job, Mode, Outgoing, PATIENCE, heard};
use kuring_bench_peers::PAUSE;
use rdkafka::ClientConfig;
use rdkafka::bindings as c;
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::producer::{BaseProducer, Producer};
use tokio::sync::oneshot;

fn main() -> Result<()> {
    kuring_bench_job::serve::<Librdkafka>()
}

struct Librdkafka {
    producer: &'static BaseProducer,
    topics: Vec<Handle<c::rd_kafka_topic_t>>,
    reports: Arc<Reports>,
}

/// One of librdkafka's objects. Neither it nor its producer is ever released.
struct Handle<T>(*mut T);

// SAFETY: librdkafka's topics and queues may be used from any thread.
unsafe impl<T> Send for Handle<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Handle<T> {}

impl Client for Librdkafka {
    fn connect(job: &Job) -> Result<Self> {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", &job.bootstrap);
        for (key, value) in job.client_settings() {
            config.set(key, value);
        }
        let producer: &BaseProducer = Box::leak(Box::new(config.create()?));
        let native = producer.client().native_ptr();
        let topic = |name: &String| {
            let c_name = CString::new(name.as_str())?;
            // SAFETY: the producer is live, and the name is copied.
            let topic = unsafe { c::rd_kafka_topic_new(native, c_name.as_ptr(), ptr::null_mut()) };
            ensure!(!topic.is_null(), "librdkafka refused the topic {name}");
            Ok(Handle(topic))
        };
        let topics = job.topics.iter().map(topic).collect::<Result<_>>()?;
        // SAFETY: the producer is live.
        let queue = Handle(unsafe { c::rd_kafka_queue_get_main(native) });
        let reports = Arc::new(Reports { queue, mode: job.mode, failure: OnceLock::new() });
        if matches!(job.mode, Mode::Paced | Mode::Awaited) {
            let reports = reports.clone();
            thread::spawn(move || {
                loop {
                    reports.take(1000);
                }
            });
        }
        if job.mode == Mode::Transactions {
            producer.init_transactions(PATIENCE)?;
        }
        Ok(Self { producer, topics, reports })
    }

    fn version(&self) -> String {
        format!("{}, by `rd_kafka_produce` with no copy", rdkafka::util::get_rdkafka_version().1)
    }

    #[inline(always)]
    fn send(&self, record: Outgoing) -> Result<()> {
        let number = ptr::without_provenance_mut(record.number as usize);
        if self.try_send(record, number)? {
            return Ok(());
        }
        self.wait_until(|| {
            thread::sleep(PAUSE);
            self.try_send(record, number)
        })
    }

    /// The records that find no room go one by one.
    fn send_burst(&self, records: impl ExactSizeIterator<Item = Outgoing>) -> Result<()> {
        let records: Vec<_> = records.collect();
        let message = |record: &Outgoing| {
            assert!(record.partition.is_none() && record.trace.is_none());
            let (key, key_len) =
                record.key.map_or((ptr::null(), 0), |key| (key.as_ptr(), key.len()));
            let key = key.cast_mut().cast();
            let (payload, len) = (record.value.as_ptr().cast_mut().cast(), record.value.len());
            // SAFETY: a message has only numbers, pointers and an error code, for all of which zero is valid.
            c::rd_kafka_message_t { payload, len, key, key_len, ..unsafe { std::mem::zeroed() } }
        };
        let mut messages: Vec<_> = records.iter().map(message).collect();
        let (first, count) = (messages.as_mut_ptr(), messages.len() as i32);
        // SAFETY: the topic is live. The values are static, and with no flags they are only read.
        unsafe { c::rd_kafka_produce_batch(self.topics[0].0, -1, 0, first, count) };
        let is_refused = |it: &c::rd_kafka_message_t| RDKafkaErrorCode::NoError != it.err.into();
        let mut refused = records.iter().zip(&messages).filter(|(_, message)| is_refused(message));
        refused.try_for_each(|(record, _)| self.send(*record))
    }

    /// Each record has a channel, as in the crate's `FutureProducer`.
    async fn send_awaited(&self, record: Outgoing) -> Result<()> {
        let (written, outcome) = oneshot::channel::<()>();
        let has_room = self.try_send(record, Box::into_raw(Box::new(written)).cast())?;
        ensure!(has_room, "the queue has no room for one record of each task");
        outcome.await?;
        self.reports.check()
    }

    fn send_heard(&self, record: Outgoing) -> Result<()> {
        self.send(record)
    }

    fn send_and_wait(&self, record: Outgoing) -> Result<()> {
        self.send(record)?;
        while self.reports.take(1000).unwrap_or(0) == 0 {}
        self.reports.check()
    }

    fn tend(&self) -> Result<()> {
        while self.reports.take(0).is_some() {}
        self.reports.check()
    }

    fn flush(&self) -> Result<()> {
        self.wait_until(|| {
            // SAFETY: the producer is live.
            let code = unsafe { c::rd_kafka_flush(self.producer.client().native_ptr(), 1) };
            Ok(RDKafkaErrorCode::from(code) == RDKafkaErrorCode::NoError)
        })?;
        self.tend()
    }

    fn transact(&self, sends: impl FnOnce() -> Result<()>) -> Result<()> {
        self.producer.begin_transaction()?;
        sends()?;
        self.flush()?;
        Ok(self.producer.commit_transaction(PATIENCE)?)
    }
}

impl Librdkafka {
    /// Says whether there was room. `opaque` comes back in the record's report.
    #[inline]
    fn try_send(&self, record: Outgoing, opaque: *mut c_void) -> Result<bool> {
        let (key, key_len) = record.key.map_or((ptr::null(), 0), |key| (key.as_ptr(), key.len()));
        let (topic, partition) = (self.topics[record.topic].0, record.partition.unwrap_or(-1));
        let (value, len) = (record.value.as_ptr().cast_mut().cast::<c_void>(), record.value.len());
        let code = match record.trace {
            // SAFETY: the topic is live. The value is static, and with no flags it is only read.
            None => unsafe {
                match c::rd_kafka_produce(
                    topic,
                    partition,
                    0,
                    value,
                    len,
                    key.cast(),
                    key_len,
                    opaque,
                ) {
                    0 => return Ok(true),
                    _ => c::rd_kafka_last_error(),
                }
            },
            // SAFETY: the same, and each tag is followed by the arguments that it stands for.
            Some(trace) => unsafe {
                use c::rd_kafka_vtype_t::*;
                c::rd_kafka_producev(
                    self.producer.client().native_ptr(),
                    RD_KAFKA_VTYPE_RKT,
                    topic,
                    RD_KAFKA_VTYPE_PARTITION,
                    partition,
                    RD_KAFKA_VTYPE_VALUE,
                    value,
                    len,
                    RD_KAFKA_VTYPE_KEY,
                    key,
                    key_len,
                    RD_KAFKA_VTYPE_HEADER,
                    c"traceparent".as_ptr(),
                    trace.as_ptr(),
                    trace.len(),
                    RD_KAFKA_VTYPE_HEADER,
                    c"content-type".as_ptr(),
                    CONTENT_TYPE.1.as_ptr(),
                    CONTENT_TYPE.1.len(),
                    RD_KAFKA_VTYPE_OPAQUE,
                    opaque,
                    RD_KAFKA_VTYPE_END,
                )
            },
        };
        match code.into() {
            RDKafkaErrorCode::NoError => Ok(true),
            RDKafkaErrorCode::QueueFull => Ok(false),
            code => bail!("a record was refused: {code}"),
        }
    }

    #[cold]
    fn wait_until(&self, is_done: impl Fn() -> Result<bool>) -> Result<()> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            self.tend()?;
            if is_done()? {
                return Ok(());
            }
            ensure!(Instant::now() < deadline, "the broker did not answer within {PATIENCE:?}");
        }
    }
}

/// The queue on which delivery reports come, a batch at a time.
struct Reports {
    queue: Handle<c::rd_kafka_queue_t>,
    mode: Mode,
    failure: OnceLock<RDKafkaErrorCode>,
}

impl Reports {
    /// Handles one event, if one comes in time, and says how many records it told of.
    fn take(&self, timeout_ms: i32) -> Option<usize> {
        // SAFETY: the queue is live. An event's messages are valid until it is destroyed.
        unsafe {
            let event = c::rd_kafka_queue_poll(self.queue.0, timeout_ms);
            if event.is_null() {
                return None;
            }
            let mut count = 0;
            while let Some(message) = c::rd_kafka_event_message_next(event).as_ref() {
                count += 1;
                match message.err.into() {
                    RDKafkaErrorCode::NoError if self.mode == Mode::Paced => {
                        heard(message._private.addr() as u64);
                    }
                    RDKafkaErrorCode::NoError => {}
                    code => _ = self.failure.set(code),
                }
                if self.mode == Mode::Awaited {
                    // `send_awaited` made this pointer from a box, and a record has one report.
                    _ = Box::from_raw(message._private.cast::<oneshot::Sender<()>>()).send(());
                }
            }
            c::rd_kafka_event_destroy(event);
            Some(count)
        }
    }

    fn check(&self) -> Result<()> {
        self.failure.get().map_or(Ok(()), |code| bail!("a record was not written: {code}"))
    }
}
