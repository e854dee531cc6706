use crate::Codec;

/// A record read back from a partition.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    pub(crate) partition: i32,
    pub(crate) offset: i64,
    pub(crate) timestamp: i64,
    pub(crate) key: Option<Vec<u8>>,
    pub(crate) value: Option<Vec<u8>>,
    pub(crate) headers: Vec<(String, Option<Vec<u8>>)>,
}

impl Record {
    /// The partition that holds it.
    pub fn partition(&self) -> i32 {
        self.partition
    }

    /// Its position in the partition.
    pub fn offset(&self) -> i64 {
        self.offset
    }

    /// Milliseconds since the Unix epoch: the producer's, or on a `LogAppendTime` topic the broker's.
    pub fn timestamp(&self) -> i64 {
        self.timestamp
    }

    /// The key. `None` is null, which differs from empty.
    pub fn key(&self) -> Option<&[u8]> {
        self.key.as_deref()
    }

    /// The value. `None` is null, which differs from empty.
    pub fn value(&self) -> Option<&[u8]> {
        self.value.as_deref()
    }

    /// The headers in the order they were sent, repeated keys included.
    pub fn headers(&self) -> impl ExactSizeIterator<Item = (&str, Option<&[u8]>)> {
        self.headers.iter().map(|(key, value)| (key.as_str(), value.as_deref()))
    }
}

/// A batch that a broker appended, which shows how the producer grouped and numbered its records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BatchInfo {
    pub(crate) partition: i32,
    pub(crate) base_offset: i64,
    pub(crate) record_count: usize,
    pub(crate) size: usize,
    pub(crate) codec: Codec,
    pub(crate) producer_id: i64,
    pub(crate) producer_epoch: i16,
    pub(crate) base_sequence: i32,
}

impl BatchInfo {
    /// The partition that holds it.
    pub fn partition(&self) -> i32 {
        self.partition
    }

    /// The offset of its first record.
    pub fn base_offset(&self) -> i64 {
        self.base_offset
    }

    /// How many records it holds.
    pub fn record_count(&self) -> usize {
        self.record_count
    }

    /// Its bytes on the wire, the batch header included.
    pub fn size(&self) -> usize {
        self.size
    }

    /// How its records were compressed.
    pub fn codec(&self) -> Codec {
        self.codec
    }

    /// The producer id, or -1 without idempotence.
    pub fn producer_id(&self) -> i64 {
        self.producer_id
    }

    /// The producer epoch, or -1 without idempotence.
    pub fn producer_epoch(&self) -> i16 {
        self.producer_epoch
    }

    /// The sequence number of its first record, or -1 without idempotence.
    pub fn base_sequence(&self) -> i32 {
        self.base_sequence
    }
}
