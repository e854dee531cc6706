//! What became of records: for one record as the user sees it, and for a batch as it is stored.

use std::sync::Arc;

use crate::error::Error;

/// Where a record was written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Written {
    topic: Arc<str>,
    partition: i32,
    offset: Option<i64>,
    timestamp: i64,
}

impl Written {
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

    /// The record's timestamp in the log, in milliseconds since the Unix epoch. On a topic with
    /// `message.timestamp.type=LogAppendTime` it is the broker's.
    pub fn timestamp(&self) -> i64 {
        self.timestamp
    }
}

/// The outcome of one record, lent to a listener or to the poller of the queue.
#[derive(Debug)]
pub struct Outcome<'a> {
    written: Written,
    error: Option<&'a Error>,
}

impl Outcome<'_> {
    /// The topic that the record was sent to.
    pub fn topic(&self) -> &str {
        self.written.topic()
    }

    /// The partition that the record was sent to.
    pub fn partition(&self) -> i32 {
        self.written.partition
    }

    /// Where the record was written, or why it failed.
    pub fn result(&self) -> Result<&Written, &Error> {
        self.error.map_or(Ok(&self.written), Err)
    }
}

/// A broker's word that a run of records is in the log.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Ack {
    pub(crate) base_offset: Option<i64>,
    pub(crate) log_append_time: Option<i64>,
}

pub(crate) type Verdict = Result<Ack, Error>;

/// The outcomes of one batch of the slab: one verdict, or one for each piece it was split into.
#[derive(Debug)]
pub(crate) struct Resolution {
    pub(crate) topic: Arc<str>,
    pub(crate) partition: i32,
    /// Each verdict with the index of the first record that it covers, in order and from 0.
    pub(crate) verdicts: Vec<(u32, Verdict)>,
}

impl Resolution {
    pub(crate) fn new(topic: Arc<str>, partition: i32) -> Self {
        Self { topic, partition, verdicts: Vec::new() }
    }

    /// Copies into `target`, reusing the memory that it has.
    pub(crate) fn copy_to(&self, target: &mut Option<Box<Self>>) {
        let target = target.get_or_insert_with(|| Box::new(Self::new(self.topic.clone(), 0)));
        target.topic.clone_from(&self.topic);
        target.partition = self.partition;
        target.verdicts.clone_from(&self.verdicts);
    }

    /// The result of the record at `index`, which was sent with `timestamp`.
    pub(crate) fn result(&self, index: u32, timestamp: i64) -> Result<Written, Error> {
        let mut outcome = self.blank_outcome();
        self.fill(&mut outcome, index, timestamp);
        outcome.error.cloned().map_or(Ok(outcome.written), Err)
    }

    /// An outcome to [`fill`](Self::fill) for one record after another.
    pub(crate) fn blank_outcome(&self) -> Outcome<'_> {
        let (topic, partition) = (self.topic.clone(), self.partition);
        Outcome { written: Written { topic, partition, offset: None, timestamp: 0 }, error: None }
    }

    #[inline]
    pub(crate) fn fill<'a>(&'a self, outcome: &mut Outcome<'a>, index: u32, timestamp: i64) {
        let piece = self.verdicts.partition_point(|(first, _)| *first <= index) - 1;
        let (first, verdict) = &self.verdicts[piece];
        outcome.error = verdict.as_ref().err();
        if let Ok(ack) = verdict {
            let delta = i64::from(index - first);
            outcome.written.offset = ack.base_offset.and_then(|base| base.checked_add(delta));
            outcome.written.timestamp = ack.log_append_time.unwrap_or(timestamp);
        }
    }
}
