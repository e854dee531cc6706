//! Fetch, only to learn of one batch: whether its transaction was committed, or who wrote it. It needs
//! the right to read the topic.

use super::reader::Reader;
use super::writer::Writer;
use super::{Api, ErrorCode, Malformed};

const CONSUMER: i32 = -1;
/// A broker returns the first batch whole, however little is asked for.
const BYTES_MAX: i32 = 1;
/// The attributes that mark a batch as transactional, and as a transaction's marker.
const TRANSACTIONAL: i16 = 0x10;
const CONTROL: i16 = 0x20;

/// What the log says of a record that was written in a transaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// Consumers see it.
    Committed,
    /// Consumers skip it.
    Aborted,
    /// Its transaction, or one that began earlier in the partition, has no marker yet.
    Undecided,
    /// Retention or compaction has removed it, or the topic is a new one.
    Gone,
}

/// Where a batch in the log begins, and who wrote it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Authorship {
    pub(crate) base_offset: i64,
    pub(crate) producer_id: i64,
}

/// What a response has for its one partition.
struct Fetched<'a> {
    high_watermark: i64,
    /// The producer id and first offset of each aborted transaction that ends at the offset or later.
    aborted: Vec<(i64, i64)>,
    batch: &'a [u8],
}

/// Asks for the batch at `offset`, as a `read_committed` consumer would.
pub(crate) fn write_request(mut writer: Writer<'_>, topic: &str, partition: i32, offset: i64) {
    writer.i32(CONSUMER);
    writer.i32(0); // do not wait
    writer.i32(0); // for any bytes
    writer.i32(BYTES_MAX);
    writer.bool(true); // read_committed
    writer.i32(0); // no session,
    writer.i32(-1); // and none is wanted
    writer.len(1);
    writer.string(topic);
    writer.len(1);
    writer.i32(partition);
    writer.i32(-1); // any leader epoch
    writer.i64(offset);
    writer.i64(-1); // a follower's log start offset
    writer.i32(BYTES_MAX);
    writer.len(0); // no topics to forget
}

/// Parses the bytes after the correlation id, for the record that was written at `offset` under
/// this producer id and epoch.
pub fn parse(
    bytes: &[u8],
    version: i16,
    producer: (i64, i16),
    offset: i64,
) -> Result<Result<Standing, ErrorCode>, Malformed> {
    Ok(read(bytes, version)?.map(|Fetched { high_watermark, aborted, batch }| {
        let is_aborted = aborted.iter().any(|(id, first)| *id == producer.0 && *first <= offset);
        match is_batch_of(batch, producer, offset) {
            _ if batch.is_empty() && high_watermark > offset => Standing::Undecided,
            Some(true) if is_aborted => Standing::Aborted,
            Some(true) => Standing::Committed,
            _ => Standing::Gone,
        }
    }))
}

/// Parses the same bytes, for the author of their batch if they have one.
pub fn parse_authorship(
    bytes: &[u8],
    version: i16,
) -> Result<Result<Option<Authorship>, ErrorCode>, Malformed> {
    Ok(read(bytes, version)?.map(|Fetched { batch, .. }| {
        field(batch, 16).filter(|magic| *magic == [2])?;
        let base_offset = i64::from_be_bytes(field(batch, 0)?);
        Some(Authorship { base_offset, producer_id: i64::from_be_bytes(field(batch, 43)?) })
    }))
}

fn read(bytes: &[u8], version: i16) -> Result<Result<Fetched<'_>, ErrorCode>, Malformed> {
    let mut reader = Reader::new(bytes, Api::Fetch, version)?;
    reader.skip(4)?; // throttle time
    if let Some(code) = reader.error_code()? {
        return Ok(Err(code));
    }
    reader.skip(4)?; // session id
    let mut answer = None;
    reader.structs(|reader| {
        let _topic = reader.string()?;
        reader.structs(|reader| {
            let (_index, error, high_watermark) =
                (reader.i32()?, reader.error_code()?, reader.i64()?);
            reader.skip(16)?; // last stable offset and log start offset
            let mut aborted = Vec::new();
            reader.structs(|reader| {
                aborted.push((reader.i64()?, reader.i64()?));
                Ok(())
            })?;
            let fetched = Fetched { high_watermark, aborted, batch: reader.bytes()? };
            answer = Some(error.map_or(Ok(fetched), Err));
            Ok(())
        })
    })?;
    answer.ok_or(Malformed("it leaves out a partition"))
}

fn field<const N: usize>(batch: &[u8], at: usize) -> Option<[u8; N]> {
    batch.get(at..)?.first_chunk().copied()
}

/// Whether `producer` wrote the batch in a transaction, and it covers `offset`. A batch that
/// compaction has emptied proves nothing, since that is also what becomes of an aborted one.
fn is_batch_of(batch: &[u8], producer: (i64, i16), offset: i64) -> Option<bool> {
    let base_offset = i64::from_be_bytes(field(batch, 0)?);
    let [magic] = field(batch, 16)?;
    let attributes = i16::from_be_bytes(field(batch, 21)?);
    let last_offset_delta = i32::from_be_bytes(field(batch, 23)?);
    let (id, epoch) =
        (i64::from_be_bytes(field(batch, 43)?), i16::from_be_bytes(field(batch, 51)?));
    let count = i32::from_be_bytes(field(batch, 57)?);
    Some(
        magic == 2
            && attributes & (TRANSACTIONAL | CONTROL) == TRANSACTIONAL
            && (id, epoch) == producer
            && (0..=last_offset_delta.into()).contains(&offset.checked_sub(base_offset)?)
            && count > 0,
    )
}
