//! Metadata: the brokers, and the partitions and leaders of the topics in use.

use std::time::Duration;

use super::reader::Reader;
use super::writer::Writer;
use super::{Api, ErrorCode, Malformed, NO_TOPIC_ID, TopicId};
use crate::base::address::Address;
use crate::base::ids::BrokerId;

// The producer keeps state for each of these, so a response cannot be allowed to name any number.
const BROKERS_MAX: usize = 10_000;
const TOPICS_MAX: usize = 100_000;
pub(crate) const TOPIC_PARTITIONS_MAX: usize = 100_000;

/// A broker's view of the cluster.
#[derive(Debug, Default)]
pub struct Response<'a> {
    pub(crate) throttle: Duration,
    pub(crate) error: Option<ErrorCode>,
    pub(crate) brokers: Vec<Broker<'a>>,
    /// Empty if the broker gave none.
    pub(crate) cluster_id: &'a str,
    pub(crate) controller: i32,
    pub(crate) topics: Vec<Topic<'a>>,
}

#[derive(Debug)]
pub(crate) struct Broker<'a> {
    pub(crate) id: BrokerId,
    pub(crate) address: Address,
    /// Empty if it has none.
    pub(crate) rack: &'a str,
}

#[derive(Debug)]
pub(crate) struct Topic<'a> {
    pub(crate) error: Option<ErrorCode>,
    pub(crate) name: &'a str,
    pub(crate) id: TopicId,
    pub(crate) layout: Layout,
}

/// A topic's partitions and their replicas, in two allocations however many there are.
#[derive(Debug, Default)]
pub(crate) struct Layout {
    /// In the order of their numbers, which run from 0 without a gap.
    pub(crate) partitions: Vec<Partition>,
    replicas: Vec<i32>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Partition {
    index: i32,
    pub(crate) leader: BrokerId,
    /// Only with a topic id, since the epochs of a re-created topic start again.
    pub(crate) leader_epoch: Option<i32>,
    /// The same without that condition. It shows a change, but not which of two views is newer.
    pub(crate) reported_epoch: Option<i32>,
    /// Where in `replicas` its three lists begin, and where the last ends.
    lists: [u32; 4],
}

impl Layout {
    /// A partition's replicas, its in-sync replicas and its offline replicas.
    pub(crate) fn replicas_of(&self, partition: usize) -> [&[i32]; 3] {
        let lists = self.partitions[partition].lists;
        [0, 1, 2].map(|at| &self.replicas[lists[at] as usize..lists[at + 1] as usize])
    }
}

pub(crate) fn write_request<'a>(
    mut writer: Writer<'_>,
    topics: impl ExactSizeIterator<Item = &'a str>,
    may_create: bool,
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
    end_request(writer, may_create);
}

pub(crate) fn write_request_for_all(mut writer: Writer<'_>) {
    // A null array.
    if Api::Metadata.is_flexible(writer.version) {
        writer.raw(&[0])
    } else {
        writer.i32(-1)
    }
    end_request(writer, false);
}

fn end_request(mut writer: Writer<'_>, may_create: bool) {
    let version = writer.version;
    writer.bool(may_create);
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
    response.throttle = reader.throttle(version)?;
    response.brokers = brokers(&mut reader)?;
    (response.cluster_id, response.controller) = (reader.string()?, reader.i32()?);
    reader.structs(|reader| {
        push(
            &mut response.topics,
            topic(reader, version)?,
            TOPICS_MAX,
            "it lists over 100,000 topics",
        )
    })?;
    if version >= 13 {
        response.error = reader.error_code()?;
    }
    Ok(response)
}

/// A list of brokers, which has the same form in a Produce response.
pub(super) fn brokers<'a>(reader: &mut Reader<'a>) -> Result<Vec<Broker<'a>>, Malformed> {
    let mut brokers = Vec::new();
    reader.structs(|reader| {
        let (id, host, port, rack) =
            (reader.i32()?, reader.string()?, reader.i32()?, reader.string()?);
        // One broker with a broken listener must not hide the others. Its partitions have no leader.
        let Some(address) = Address::new(host, port).filter(|_| id >= 0) else { return Ok(()) };
        push(
            &mut brokers,
            Broker { id: BrokerId(id), address, rack },
            BROKERS_MAX,
            "it lists over 10,000 brokers",
        )
    })?;
    Ok(brokers)
}

fn topic<'a>(reader: &mut Reader<'a>, version: i16) -> Result<Topic<'a>, Malformed> {
    let (error, name) = (reader.error_code()?, reader.string()?);
    let id = if version >= 10 { reader.topic_id()? } else { NO_TOPIC_ID };
    reader.skip(1)?; // is internal
    let (mut partitions, mut replicas) = (Vec::new(), Vec::new());
    reader.structs(|reader| {
        let too_many = "a topic has over 100,000 partitions";
        push(
            &mut partitions,
            partition(reader, version, id, &mut replicas)?,
            TOPIC_PARTITIONS_MAX,
            too_many,
        )
    })?;
    if version >= 8 {
        reader.skip(4)?; // permissions
    }
    partitions.sort_unstable_by_key(|partition| partition.index);
    if !(0..).zip(&partitions).all(|(index, partition)| partition.index == index) {
        return Err(Malformed("a topic's partitions are not numbered from 0 without a gap"));
    }
    Ok(Topic { error, name, id, layout: Layout { partitions, replicas } })
}

fn partition(
    reader: &mut Reader<'_>,
    version: i16,
    id: TopicId,
    replicas: &mut Vec<i32>,
) -> Result<Partition, Malformed> {
    reader.error_code()?; // a partition with no usable leader also names none
    let (index, leader) = (reader.i32()?, BrokerId(reader.i32()?));
    let epoch = if version >= 7 { reader.i32()? } else { -1 };
    // Replicas, in-sync replicas, and from version 5 offline replicas.
    let mut lists = [replicas.len() as u32; 4];
    for list in 1..=if version >= 5 { 3 } else { 2 } {
        reader.array(|reader| reader.i32().map(|id| replicas.push(id)))?;
        lists[list..].fill(replicas.len() as u32);
    }
    // A re-created topic starts again at epoch 0. Without an id to show that, its every answer would
    // be taken for a stale one.
    Ok(Partition {
        index,
        leader,
        leader_epoch: (id != NO_TOPIC_ID && epoch >= 0).then_some(epoch),
        reported_epoch: (epoch >= 0).then_some(epoch),
        lists,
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
            parse(&bytes, version).unwrap().topics[0].layout.partitions[0].leader_epoch
        };
        assert_eq!(epoch_in(9, &[]), None);
        assert_eq!(epoch_in(10, &NO_TOPIC_ID), None);
        assert_eq!(epoch_in(10, &[1; 16]), Some(7));
    }
}
