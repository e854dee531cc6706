//! Outcomes: that of one record, as the user sees it, and those of a batch, as they are stored.

mod queue_id;
mod verdicts;

use std::sync::Arc;

pub use self::queue_id::QueueId;
pub(crate) use self::verdicts::Verdicts;
use crate::types::error::Error;
use crate::types::failed_record::{FailedBatch, FailedRecord};

/// Where a record was written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Written {
    topic: Arc<str>,
    partition: i32,
    offset: Option<i64>,
    timestamp_type: TimestampType,
    info: RecordInfo,
}

/// Who set a record's timestamp. The topic's `message.timestamp.type` decides.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum TimestampType {
    /// The producer.
    CreateTime,
    /// The broker, when it appended the record.
    LogAppendTime,
}

impl Written {
    /// An outcome for a test, or for a fake of your own sink. Its timestamp is 0, and its key and
    /// value are null, until the `with_` methods say otherwise.
    ///
    /// ```
    /// # use kuring_core::types::outcome::Written;
    /// let written = Written::new("orders", 2, Some(41)).with_sizes(None, Some(100));
    /// assert_eq!((written.offset(), written.value_size()), (Some(41), Some(100)));
    /// ```
    pub fn new(topic: &str, partition: i32, offset: Option<i64>) -> Self {
        Self {
            topic: topic.into(),
            partition,
            offset,
            timestamp_type: TimestampType::CreateTime,
            info: RecordInfo { timestamp: 0, key_len: -1, value_len: -1 },
        }
    }

    /// Sets what [`timestamp`](Self::timestamp) and [`timestamp_type`](Self::timestamp_type) give.
    #[must_use]
    pub fn with_timestamp(self, timestamp: i64, timestamp_type: TimestampType) -> Self {
        Self { timestamp_type, info: RecordInfo { timestamp, ..self.info }, ..self }
    }

    /// Sets what [`key_size`](Self::key_size) and [`value_size`](Self::value_size) give, up to
    /// Kafka's limit of `i32::MAX`.
    #[must_use]
    pub fn with_sizes(self, key: Option<usize>, value: Option<usize>) -> Self {
        let len = |size: Option<usize>| size.map_or(-1, |size| size.try_into().unwrap_or(i32::MAX));
        Self { info: RecordInfo { key_len: len(key), value_len: len(value), ..self.info }, ..self }
    }

    /// The topic.
    pub fn topic(&self) -> &str {
        &self.topic
    }

    /// The partition.
    pub fn partition(&self) -> i32 {
        self.partition
    }

    /// The record's offset. `None` when the broker did not tell, as with `acks=0`.
    pub fn offset(&self) -> Option<i64> {
        self.offset
    }

    /// The record's timestamp in the log, in milliseconds since the Unix epoch.
    pub fn timestamp(&self) -> i64 {
        self.info.timestamp
    }

    /// Whose clock [`timestamp`](Self::timestamp) is from.
    pub fn timestamp_type(&self) -> TimestampType {
        self.timestamp_type
    }

    /// The key's length in bytes, or `None` for a null key.
    pub fn key_size(&self) -> Option<usize> {
        self.info.key_len.try_into().ok()
    }

    /// The value's length in bytes before compression, or `None` for a null value.
    pub fn value_size(&self) -> Option<usize> {
        self.info.value_len.try_into().ok()
    }
}

/// The outcome of one record, lent to a callback, a listener or the poller of the queue.
///
/// ```
/// # use kuring_core::types::record::Record;
/// let record = Record::new("paid").on_delivery(|outcome| match outcome.result() {
///     Ok(written) => println!("at offset {:?}", written.offset()),
///     Err(error) => eprintln!("{error}"),
/// });
/// ```
#[derive(Debug)]
pub struct Outcome<'a> {
    written: Written,
    error: Option<&'a Error>,
    pub(crate) record: Option<FailedRecord<'a>>,
}

impl Outcome<'_> {
    /// The topic that the record was sent to.
    pub fn topic(&self) -> &str {
        self.written.topic()
    }

    /// The partition that the record was sent to. It is -1 for a record that named none and failed
    /// before it was given one, which can happen only with `metadata.wait=false`.
    pub fn partition(&self) -> i32 {
        self.written.partition
    }

    /// Where the record was written, or why it failed.
    #[inline]
    pub fn result(&self) -> Result<&Written, &Error> {
        self.error.map_or(Ok(&self.written), Err)
    }

    /// The record itself, if it failed.
    pub fn failed_record(&self) -> Option<FailedRecord<'_>> {
        self.record
    }

    /// `ack` begins at this record.
    #[inline(always)]
    pub(crate) fn set_written(&mut self, ack: Ack, info: RecordInfo) {
        let written = &mut self.written;
        written.offset = ack.base_offset;
        written.info =
            RecordInfo { timestamp: ack.log_append_time.unwrap_or(info.timestamp), ..info };
        written.timestamp_type = match ack.log_append_time {
            Some(_) => TimestampType::LogAppendTime,
            None => TimestampType::CreateTime,
        };
    }
}

/// The parts of an outcome that come from the record and not from the broker's response. A length
/// of -1 stands for null. In a delivery tag, the key's length may [name a queue](queue_id) too.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct RecordInfo {
    pub(crate) timestamp: i64,
    pub(crate) key_len: i32,
    pub(crate) value_len: i32,
}

/// A broker's acknowledgement that consecutive records are in the log.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Ack {
    pub(crate) base_offset: Option<i64>,
    pub(crate) log_append_time: Option<i64>,
}

impl Ack {
    /// The acknowledgement of the records that follow the first `count`.
    #[inline]
    pub(crate) fn after(self, count: u32) -> Self {
        Self {
            base_offset: self.base_offset.and_then(|base| base.checked_add(count.into())),
            ..self
        }
    }
}

/// The final result of a range of records.
pub(crate) type Verdict = Result<Ack, Error>;

/// The outcomes of all the records of one batch in the slab.
#[derive(Debug)]
pub(crate) struct Resolution {
    pub(crate) topic: Arc<str>,
    pub(crate) partition: i32,
    pub(crate) verdicts: Verdicts,
    /// The records that failed, if any did. Only the copy in a ticket has them, because that
    /// outlives the batch's pages.
    pub(crate) failed: Option<FailedBatch>,
}

impl Resolution {
    pub(crate) fn new(topic: Arc<str>, partition: i32) -> Self {
        Self { topic, partition, verdicts: Verdicts::default(), failed: None }
    }

    /// One for `topic`, in the memory of `spare` if there is one.
    pub(crate) fn reuse(spare: Option<Box<Self>>, topic: &Arc<str>) -> Box<Self> {
        let mut reused = spare.unwrap_or_else(|| Box::new(Self::new(topic.clone(), 0)));
        // The count of the name is on a cache line that those who read outcomes write to.
        if !Arc::ptr_eq(&reused.topic, topic) {
            reused.topic = topic.clone();
        }
        reused
    }

    /// Empties it, and keeps only the memory that an ordinary batch needs.
    pub(crate) fn clear(&mut self) {
        self.verdicts.clear();
        self.failed = None;
    }

    /// Copies into `target`, reusing the memory that it has.
    pub(crate) fn copy_to(&self, target: &mut Option<Box<Self>>, failed: Option<FailedBatch>) {
        let former = target.take();
        let target = target.insert(Self::reuse(former, &self.topic));
        target.partition = self.partition;
        target.verdicts.copy_from(&self.verdicts);
        target.failed = failed;
    }

    /// The result of the record at `index`.
    #[inline(always)]
    pub(crate) fn result(&self, index: u32, info: RecordInfo) -> Result<Written, Error> {
        let Some((first, ack)) = self.verdicts.only_ack() else {
            return self.any_result(index, info);
        };
        let mut outcome = self.blank_outcome();
        outcome.set_written(ack.after(index.wrapping_sub(first)), info);
        Ok(outcome.written)
    }

    #[cold]
    fn any_result(&self, index: u32, info: RecordInfo) -> Result<Written, Error> {
        let mut outcome = self.blank_outcome();
        self.fill(&mut outcome, index, info);
        let record = || self.failed.as_ref()?.record(index);
        outcome.error.map_or(Ok(outcome.written), |error| Err(error.with_record(record())))
    }

    /// An outcome to [`fill`](Self::fill) for one record after another.
    #[inline(always)]
    pub(crate) fn blank_outcome(&self) -> Outcome<'_> {
        let written = Written {
            topic: self.topic.clone(),
            partition: self.partition,
            offset: None,
            timestamp_type: TimestampType::CreateTime,
            info: RecordInfo::default(),
        };
        Outcome { written, error: None, record: None }
    }

    /// Makes `outcome` that of the record at `index`. Reusing one saves cloning the topic's name.
    #[inline(always)]
    pub(crate) fn fill<'a>(&'a self, outcome: &mut Outcome<'a>, index: u32, info: RecordInfo) {
        let (verdict, place) = self.verdicts.of(index);
        outcome.error = verdict.as_ref().err();
        if let Ok(ack) = verdict {
            outcome.set_written(ack.after(place), info);
        }
    }
}
