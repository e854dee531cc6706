//! A strict reader of record batches (magic 2).
//!
//! It shares no code with the producer's encoder, so it is a second opinion on it. No input makes
//! it panic, and it never allocates by a length or a count that the input merely claims.

use std::fmt;

use kafka_protocol::ResponseError;

use crate::Record;
use crate::codec::{MAX_DECOMPRESSED_SIZE, decompress};
use crate::cursor::Cursor;

/// A batch whose header and checksum are sound. Its records are checked when they are read.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the fields are those of Kafka's batch header")]
pub struct Batch<'a> {
    pub base_offset: i64,
    pub leader_epoch: i32,
    pub attributes: i16,
    pub base_timestamp: i64,
    pub max_timestamp: i64,
    pub producer_id: i64,
    pub producer_epoch: i16,
    pub base_sequence: i32,
    pub record_count: i32,
    last_offset_delta: i32,
    body: &'a [u8],
}

impl<'a> Batch<'a> {
    /// Reads exactly one batch, as a producer must send it, without looking at its records.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, BatchError> {
        let length = Cursor(bytes.get(LENGTH_AT..).unwrap_or_default()).i32();
        let length = length.ok_or(BatchError::Truncated)?;
        let size = usize::try_from(length).map_err(|_| BatchError::Length)? + LENGTH_AT + 4;
        if size < HEADER_SIZE {
            return Err(BatchError::Length);
        }
        if size > bytes.len() {
            return Err(BatchError::Truncated);
        }
        if bytes[MAGIC_AT] != 2 {
            return Err(BatchError::Magic(bytes[MAGIC_AT]));
        }
        if size < bytes.len() {
            return Err(BatchError::TrailingBytes);
        }

        let (batch, stated) = Self::read_header(bytes).ok_or(BatchError::Truncated)?;
        let computed = crc_fast::crc32_iscsi(&bytes[CHECKSUMMED_FROM..]);
        if stated != computed {
            Err(BatchError::Checksum { stated, computed })
        } else if batch.base_offset != 0 {
            Err(BatchError::BaseOffset)
        } else if batch.record_count < 1 || batch.last_offset_delta != batch.record_count - 1 {
            Err(BatchError::RecordCount)
        } else if batch.attributes & !(CODEC | TRANSACTIONAL) != 0 {
            Err(BatchError::Attributes)
        } else if batch.producer_id >= 0 && batch.base_sequence < 0 {
            Err(BatchError::Sequence)
        } else {
            Ok(batch)
        }
    }

    /// The compression codec's id; 0 is none.
    pub fn codec(&self) -> u8 {
        (self.attributes & CODEC) as u8
    }

    /// Whether the batch is part of a transaction.
    pub fn is_transactional(&self) -> bool {
        self.attributes & TRANSACTIONAL != 0
    }

    /// Checks and copies out every record. Offsets count from 0, and the partition is -1.
    pub fn records(&self) -> Result<Vec<Record>, BatchError> {
        let mut records = Vec::new();
        self.walk(|record| records.push(record.to_record()))?;
        Ok(records)
    }

    /// Checks every record without copying it.
    pub(crate) fn summary(&self) -> Result<Summary, BatchError> {
        let max_timestamp = self.max_timestamp;
        let mut summary =
            Summary { value_bytes: 0, has_null_key: false, min_timestamp: i64::MAX, max_timestamp };
        self.walk(|record| {
            summary.value_bytes += record.value.map_or(0, <[u8]>::len) as u64;
            summary.has_null_key |= record.key.is_none();
            summary.min_timestamp = summary.min_timestamp.min(record.timestamp);
        })?;
        Ok(summary)
    }

    fn read_header(bytes: &'a [u8]) -> Option<(Self, u32)> {
        let mut cursor = Cursor(bytes);
        let base_offset = cursor.i64()?;
        let _length = cursor.i32()?;
        let leader_epoch = cursor.i32()?;
        let _magic = cursor.take(1)?;
        let checksum = u32::from_be_bytes(cursor.array()?);
        let batch = Self {
            base_offset,
            leader_epoch,
            attributes: cursor.i16()?,
            last_offset_delta: cursor.i32()?,
            base_timestamp: cursor.i64()?,
            max_timestamp: cursor.i64()?,
            producer_id: cursor.i64()?,
            producer_epoch: cursor.i16()?,
            base_sequence: cursor.i32()?,
            record_count: cursor.i32()?,
            body: cursor.0,
        };
        Some((batch, checksum))
    }

    fn walk(&self, mut visit: impl FnMut(&RecordView<'_>)) -> Result<(), BatchError> {
        let body = decompress(self.codec(), self.body)?;
        let mut cursor = Cursor(&body);
        let mut max_timestamp = i64::MIN;
        for index in 0..self.record_count {
            let record = RecordView::read(&mut cursor, self.base_timestamp)
                .ok_or(BatchError::MalformedRecord { index })?;
            if record.offset_delta != index {
                return Err(BatchError::OffsetDelta { index, found: record.offset_delta });
            }
            max_timestamp = max_timestamp.max(record.timestamp);
            visit(&record);
        }
        if cursor.remaining() != 0 {
            return Err(BatchError::TrailingBytes);
        }
        if max_timestamp != self.max_timestamp {
            let stated = self.max_timestamp;
            return Err(BatchError::MaxTimestamp { stated, actual: max_timestamp });
        }
        Ok(())
    }
}

/// What a broker needs to know of a batch's records.
#[derive(Clone, Copy)]
pub(crate) struct Summary {
    pub(crate) value_bytes: u64,
    pub(crate) has_null_key: bool,
    pub(crate) min_timestamp: i64,
    pub(crate) max_timestamp: i64,
}

struct RecordView<'a> {
    timestamp: i64,
    offset_delta: i32,
    key: Option<&'a [u8]>,
    value: Option<&'a [u8]>,
    /// Already checked, and still encoded.
    headers: &'a [u8],
}

impl<'a> RecordView<'a> {
    fn read(batch: &mut Cursor<'a>, base_timestamp: i64) -> Option<Self> {
        let mut cursor = Cursor(batch.nullable_bytes()??);
        let [attributes] = cursor.array()?;
        let timestamp = base_timestamp.checked_add(cursor.varlong()?)?;
        let offset_delta = cursor.varint()?;
        let key = cursor.nullable_bytes()?;
        let value = cursor.nullable_bytes()?;
        let header_count = u32::try_from(cursor.varint()?).ok()?;
        let headers = cursor.0;
        for _ in 0..header_count {
            Self::read_header(&mut cursor)?;
        }
        let record = Self { timestamp, offset_delta, key, value, headers };
        (attributes == 0 && cursor.remaining() == 0).then_some(record)
    }

    fn read_header(cursor: &mut Cursor<'a>) -> Option<(&'a str, Option<&'a [u8]>)> {
        Some((str::from_utf8(cursor.nullable_bytes()??).ok()?, cursor.nullable_bytes()?))
    }

    fn to_record(&self) -> Record {
        let mut headers = Cursor(self.headers);
        Record {
            partition: -1,
            offset: self.offset_delta.into(),
            timestamp: self.timestamp,
            key: self.key.map(Vec::from),
            value: self.value.map(Vec::from),
            headers: std::iter::from_fn(|| Self::read_header(&mut headers))
                .map(|(key, value)| (key.to_owned(), value.map(Vec::from)))
                .collect(),
        }
    }
}

/// The rule that a batch breaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[expect(missing_docs, reason = "`Display` describes each variant")]
pub enum BatchError {
    Truncated,
    Length,
    Magic(u8),
    TrailingBytes,
    Checksum { stated: u32, computed: u32 },
    BaseOffset,
    RecordCount,
    Attributes,
    Sequence,
    Codec(u8),
    Compression(u8),
    DecompressedSize,
    MalformedRecord { index: i32 },
    OffsetDelta { index: i32, found: i32 },
    MaxTimestamp { stated: i64, actual: i64 },
}

impl BatchError {
    pub(crate) fn response_error(self) -> ResponseError {
        match self {
            Self::Length | Self::Checksum { .. } | Self::Magic(3..) => {
                ResponseError::CorruptMessage
            }
            Self::Codec(_) | Self::Compression(_) => ResponseError::UnknownServerError,
            Self::DecompressedSize => ResponseError::MessageTooLarge,
            _ => ResponseError::InvalidRecord,
        }
    }
}

impl fmt::Display for BatchError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Truncated => write!(f, "the batch is cut short"),
            Self::Length => write!(f, "the batch length is less than a batch header"),
            Self::Magic(magic) => write!(f, "the magic byte is {magic}, not 2"),
            Self::TrailingBytes => write!(f, "bytes follow the last record of the batch"),
            Self::Checksum { stated, computed } => {
                write!(f, "the batch states CRC {stated:#010x}, but has {computed:#010x}")
            }
            Self::BaseOffset => write!(f, "the base offset is not 0"),
            Self::RecordCount => {
                write!(f, "the record count is not positive, or not the last offset delta plus 1")
            }
            Self::Attributes => write!(f, "an attribute is set that only a broker may set"),
            Self::Sequence => write!(f, "the batch has a producer id and a negative sequence"),
            Self::Codec(codec) => write!(f, "there is no compression codec {codec}"),
            Self::Compression(codec) => {
                write!(f, "the records are not a sound frame of compression codec {codec}")
            }
            Self::DecompressedSize => {
                write!(f, "the records decompress to more than {MAX_DECOMPRESSED_SIZE} bytes")
            }
            Self::MalformedRecord { index } => write!(f, "record {index} is missing or malformed"),
            Self::OffsetDelta { index, found } => {
                write!(f, "record {index} has offset delta {found}")
            }
            Self::MaxTimestamp { stated, actual } => {
                write!(f, "the batch states maximum timestamp {stated}, but has {actual}")
            }
        }
    }
}

impl std::error::Error for BatchError {}

const LENGTH_AT: usize = 8;
const MAGIC_AT: usize = 16;
const CHECKSUMMED_FROM: usize = 21;
const HEADER_SIZE: usize = 61;
const CODEC: i16 = 0x07;
const TRANSACTIONAL: i16 = 0x10;
