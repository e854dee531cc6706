//! AddPartitionsToTxn, AddOffsetsToTxn, TxnOffsetCommit and EndTxn.

use super::reader::Reader;
use super::writer::Writer;
use super::{Api, ErrorCode, Malformed};
use crate::base::ids::ProducerIdAndEpoch;

/// The newest version of a request under version 1 of the transaction protocol. A newer one tells
/// the broker to follow version 2.
pub(crate) fn newest_under_v1(api: Api) -> i16 {
    match api {
        Api::Produce => 11,
        Api::TxnOffsetCommit | Api::EndTxn => 4,
        _ => api.newest(),
    }
}

/// A transactional id, with the producer id and the epoch that it has now.
#[derive(Clone, Copy, Debug)]
pub(crate) struct TxnIdentity<'a>(pub(crate) &'a str, pub(crate) ProducerIdAndEpoch);

/// The consumer that has read the records whose offsets are committed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct GroupMember<'a> {
    pub(crate) group_id: &'a str,
    pub(crate) generation: i32,
    pub(crate) member_id: &'a str,
    pub(crate) instance_id: Option<&'a str>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct OffsetToCommit<'a> {
    pub(crate) topic: &'a str,
    pub(crate) partition: i32,
    /// The offset of the next record to read.
    pub(crate) next: i64,
    pub(crate) leader_epoch: i32,
    pub(crate) metadata: &'a str,
}

/// What a response says of a list of partitions.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Partitions<'a> {
    pub(crate) accepted: usize,
    /// The gravest refusal, with its topic and partition.
    pub(crate) refusal: Option<(ErrorCode, &'a str, i32)>,
}

/// `partitions` are sorted.
pub(crate) fn write_add_partitions(
    mut writer: Writer<'_>,
    identity: TxnIdentity<'_>,
    partitions: &[(&str, i32)],
) {
    write_identity(&mut writer, identity);
    write_topics(
        &mut writer,
        partitions,
        |(topic, _)| topic,
        |writer, (_, index)| writer.i32(*index),
    );
}

pub(crate) fn write_add_offsets(mut writer: Writer<'_>, identity: TxnIdentity<'_>, group: &str) {
    write_identity(&mut writer, identity);
    writer.string(group);
    writer.no_tags();
}

/// `offsets` are sorted by topic.
pub(crate) fn write_offset_commit(
    mut writer: Writer<'_>,
    TxnIdentity(id, producer): TxnIdentity<'_>,
    group: GroupMember<'_>,
    offsets: &[OffsetToCommit<'_>],
) {
    writer.string(id);
    writer.string(group.group_id);
    writer.i64(producer.id);
    writer.i16(producer.epoch);
    writer.i32(group.generation);
    writer.string(group.member_id);
    writer.nullable_string(group.instance_id);
    let write_offset = |writer: &mut Writer<'_>, offset: &OffsetToCommit<'_>| {
        writer.i32(offset.partition);
        writer.i64(offset.next);
        writer.i32(offset.leader_epoch);
        writer.string(offset.metadata);
        writer.no_tags();
    };
    write_topics(&mut writer, offsets, |offset| offset.topic, write_offset);
}

pub(crate) fn write_end(mut writer: Writer<'_>, identity: TxnIdentity<'_>, commit: bool) {
    write_identity(&mut writer, identity);
    writer.bool(commit);
    writer.no_tags();
}

/// Parses the bytes after the correlation id of an answer to AddPartitionsToTxn.
pub fn parse_add_partitions(bytes: &[u8], version: i16) -> Result<Partitions<'_>, Malformed> {
    partitions(Reader::new(bytes, Api::AddPartitionsToTxn, version)?)
}

/// The same for AddOffsetsToTxn.
pub fn parse_add_offsets(bytes: &[u8], version: i16) -> Result<Option<ErrorCode>, Malformed> {
    let mut reader = Reader::new(bytes, Api::AddOffsetsToTxn, version)?;
    reader.skip(4)?; // throttle time
    reader.error_code()
}

/// The same for TxnOffsetCommit.
pub fn parse_offset_commit(bytes: &[u8], version: i16) -> Result<Partitions<'_>, Malformed> {
    partitions(Reader::new(bytes, Api::TxnOffsetCommit, version)?)
}

/// The producer id and epoch for the next transaction, if the answer has them, or a refusal.
pub type Ended = Result<Option<ProducerIdAndEpoch>, ErrorCode>;

/// The same for EndTxn.
pub fn parse_end(bytes: &[u8], version: i16) -> Result<Ended, Malformed> {
    let mut reader = Reader::new(bytes, Api::EndTxn, version)?;
    reader.skip(4)?; // throttle time
    let error = reader.error_code()?;
    let (id, epoch) = if version >= 5 { (reader.i64()?, reader.i16()?) } else { (-1, -1) };
    Ok(error.map_or(Ok(ProducerIdAndEpoch::new(id, epoch)), Err))
}

fn write_identity(writer: &mut Writer<'_>, TxnIdentity(id, producer): TxnIdentity<'_>) {
    writer.string(id);
    writer.i64(producer.id);
    writer.i16(producer.epoch);
}

/// Ends a request with its list of topics, each of which has a list of partitions.
fn write_topics<T>(
    writer: &mut Writer<'_>,
    partitions: &[T],
    topic_of: impl Fn(&T) -> &str,
    write: impl Fn(&mut Writer<'_>, &T),
) {
    let topics = || partitions.chunk_by(|a, b| topic_of(a) == topic_of(b));
    writer.len(topics().count());
    for topic in topics() {
        writer.string(topic_of(&topic[0]));
        writer.len(topic.len());
        topic.iter().for_each(|partition| write(writer, partition));
        writer.no_tags();
    }
    writer.no_tags();
}

fn partitions(mut reader: Reader<'_>) -> Result<Partitions<'_>, Malformed> {
    // When one partition is at fault, the others are only told that nothing was attempted.
    let gravity =
        |code: ErrorCode| (code != ErrorCode::OPERATION_NOT_ATTEMPTED, !code.is_retriable());
    let mut found = Partitions::default();
    reader.skip(4)?; // throttle time
    reader.structs(|reader| {
        let topic = reader.string()?;
        reader.structs(|reader| {
            match (reader.i32()?, reader.error_code()?, found.refusal) {
                (_, None, _) => found.accepted += 1,
                (_, Some(code), Some((worst, ..))) if gravity(code) <= gravity(worst) => {}
                (index, Some(code), _) => found.refusal = Some((code, topic, index)),
            }
            Ok(())
        })
    })?;
    Ok(found)
}
