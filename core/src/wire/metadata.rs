//! Metadata: the brokers, and the partitions and leaders of the topics in use.

use super::reader::Reader;
use super::writer::Writer;
use super::{Api, ErrorCode, Malformed, NO_TOPIC_ID, TopicId};
use crate::config::Address;

// The producer keeps state for each of these, so a response cannot be allowed to name any number.
const BROKERS_MAX: usize = 10_000;
const TOPICS_MAX: usize = 100_000;
const TOPIC_PARTITIONS_MAX: usize = 100_000;

/// A broker's view of the cluster.
#[derive(Debug, Default)]
pub struct Response<'a> {
    pub(crate) brokers: Vec<(i32, Address)>,
    pub(crate) topics: Vec<Topic<'a>>,
}

#[derive(Debug)]
pub(crate) struct Topic<'a> {
    pub(crate) error: Option<ErrorCode>,
    pub(crate) name: &'a str,
    pub(crate) id: TopicId,
    /// In the order of their numbers, which run from 0 without a gap.
    pub(crate) partitions: Vec<Partition>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Partition {
    index: i32,
    pub(crate) leader: i32,
    pub(crate) leader_epoch: Option<i32>,
}

pub(crate) fn write_request<'a>(
    mut writer: Writer<'_>,
    topics: impl ExactSizeIterator<Item = &'a str>,
) {
    let version = writer.version;
    writer.len(topics.len());
    for name in topics {
        if version >= 10 {
            writer.raw(&NO_TOPIC_ID);
        }
        writer.string(name);
        writer.no_tags();
    }
    writer.bool(true); // the broker may create a missing topic
    if (8..=10).contains(&version) {
        writer.bool(false); // no cluster permissions
    }
    if version >= 8 {
        writer.bool(false); // no topic permissions
    }
    writer.no_tags();
}

/// Parses the bytes after the correlation id.
pub fn parse(bytes: &[u8], version: i16) -> Result<Response<'_>, Malformed> {
    let mut response = Response::default();
    let mut reader = Reader::new(bytes, Api::Metadata, version)?;
    reader.skip(4)?; // throttle time
    reader.structs(|reader| {
        let (id, host, port) = (reader.i32()?, reader.string()?, reader.i32()?);
        reader.string()?; // rack
        // One broker with a broken listener must not hide the others. Its partitions have no leader.
        let Some(address) = Address::new(host, port).filter(|_| id >= 0) else { return Ok(()) };
        push(&mut response.brokers, (id, address), BROKERS_MAX, "it lists over 10,000 brokers")
    })?;
    reader.string()?; // cluster id
    reader.skip(4)?; // controller
    reader.structs(|reader| {
        push(
            &mut response.topics,
            topic(reader, version)?,
            TOPICS_MAX,
            "it lists over 100,000 topics",
        )
    })?;
    Ok(response)
}

fn topic<'a>(reader: &mut Reader<'a>, version: i16) -> Result<Topic<'a>, Malformed> {
    let (error, name) = (reader.error_code()?, reader.string()?);
    let id = if version >= 10 { reader.topic_id()? } else { NO_TOPIC_ID };
    reader.skip(1)?; // is internal
    let mut partitions = Vec::new();
    reader.structs(|reader| {
        let too_many = "a topic has over 100,000 partitions";
        push(&mut partitions, partition(reader, version, id)?, TOPIC_PARTITIONS_MAX, too_many)
    })?;
    if version >= 8 {
        reader.skip(4)?; // permissions
    }
    partitions.sort_unstable_by_key(|partition| partition.index);
    if !(0..).zip(&partitions).all(|(index, partition)| partition.index == index) {
        return Err(Malformed("a topic's partitions are not numbered from 0 without a gap"));
    }
    Ok(Topic { error, name, id, partitions })
}

fn partition(reader: &mut Reader<'_>, version: i16, id: TopicId) -> Result<Partition, Malformed> {
    reader.error_code()?; // a partition with no usable leader also names none
    let (index, leader) = (reader.i32()?, reader.i32()?);
    let epoch = if version >= 7 { reader.i32()? } else { -1 };
    // Replicas, in-sync replicas, and from version 5 offline replicas.
    for _ in 0..if version >= 5 { 3 } else { 2 } {
        reader.array(|reader| reader.skip(4))?;
    }
    // A re-created topic starts again at epoch 0. Without an id to show that, its every answer would
    // be taken for a stale one.
    Ok(Partition {
        index,
        leader,
        leader_epoch: (id != NO_TOPIC_ID && epoch >= 0).then_some(epoch),
    })
}

fn push<T>(
    list: &mut Vec<T>,
    item: T,
    len_max: usize,
    too_many: &'static str,
) -> Result<(), Malformed> {
    list.push(item);
    if list.len() > len_max { Err(Malformed(too_many)) } else { Ok(()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_leader_epoch_counts_only_with_a_topic_id() {
        let epoch_in = |version: i16, id: &[u8]| {
            let start = [0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 2, 0, 0, 2, b't']; // no brokers, one topic
            let partition = [0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 7, 1, 1, 1, 0]; // epoch 7
            let bytes = [&start[..], id, &[0, 2], &partition, &[0; 10]].concat();
            parse(&bytes, version).unwrap().topics[0].partitions[0].leader_epoch
        };
        assert_eq!(epoch_in(9, &[]), None);
        assert_eq!(epoch_in(10, &NO_TOPIC_ID), None);
        assert_eq!(epoch_in(10, &[1; 16]), Some(7));
    }
}
