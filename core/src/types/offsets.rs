//! A consumer's offsets and its group, for a transaction to commit.

use crate::base::text::quoted;
use crate::types::error::{ErrorKind, Failure};

/// The longest string that a broker reads.
pub(crate) const TEXT_LEN_MAX: usize = i16::MAX as usize;

/// The consumer group that offsets are committed for, and the member that read the records.
///
/// With a [member](Self::member), the broker refuses the offsets of a consumer that has lost its
/// place in the group, so two instances cannot both process a partition's records. With the id
/// alone it checks nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct GroupMetadata {
    pub(crate) id: String,
    pub(crate) generation: i32,
    pub(crate) member_id: String,
    pub(crate) instance_id: Option<String>,
}

impl GroupMetadata {
    /// The group with this `group.id`, and no member of it.
    pub fn new(group_id: impl Into<String>) -> Self {
        Self { id: group_id.into(), generation: -1, member_id: String::new(), instance_id: None }
    }

    /// The consumer's generation (or member epoch) and member id, as they were when it read.
    pub fn member(self, generation: i32, member_id: impl Into<String>) -> Self {
        Self { generation, member_id: member_id.into(), ..self }
    }

    /// The `group.instance.id` of a static member.
    pub fn instance_id(self, instance_id: impl Into<String>) -> Self {
        Self { instance_id: Some(instance_id.into()), ..self }
    }

    pub(crate) fn check(&self) -> Result<(), Failure> {
        if self.id.is_empty() {
            return Err(invalid("the group's id is empty; give the consumer's group.id"));
        }
        if self.generation > 0 && self.member_id.is_empty() {
            return Err(invalid(
                "the group has a generation and no member id; give both or neither",
            ));
        }
        [&self.id, &self.member_id]
            .into_iter()
            .chain(&self.instance_id)
            .try_for_each(|t| check_len(t))
    }
}

/// How far a consumer has got in one partition.
///
/// ```
/// # use kuring_core::types::offsets::ConsumerOffset;
/// let last_processed = 41;
/// let offset = ConsumerOffset::new("orders", 0, last_processed + 1).leader_epoch(3);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct ConsumerOffset {
    pub(crate) topic: String,
    pub(crate) partition: i32,
    pub(crate) next: i64,
    pub(crate) leader_epoch: i32,
    pub(crate) metadata: String,
}

impl ConsumerOffset {
    /// `next` is the offset of the next record to read: one more than that of the last processed.
    pub fn new(topic: impl Into<String>, partition: i32, next: i64) -> Self {
        Self { topic: topic.into(), partition, next, leader_epoch: -1, metadata: String::new() }
    }

    /// The leader epoch of the last record processed, by which a consumer notices a truncated log.
    pub fn leader_epoch(self, leader_epoch: i32) -> Self {
        Self { leader_epoch, ..self }
    }

    /// Text that the group stores with the offset.
    pub fn metadata(self, metadata: impl Into<String>) -> Self {
        Self { metadata: metadata.into(), ..self }
    }

    pub(crate) fn check(&self) -> Result<(), Failure> {
        let Self { topic, partition, next, .. } = self;
        if *partition < 0 || *next < 0 {
            return Err(invalid(format!(
                "offset {next} of partition {partition} of {} cannot be committed; both count from 0",
                quoted(topic)
            )));
        }
        check_len(topic).and_then(|()| check_len(&self.metadata))
    }
}

fn check_len(text: &str) -> Result<(), Failure> {
    match text.len() {
        ..=TEXT_LEN_MAX => Ok(()),
        len => {
            Err(invalid(format!("{} has {len} bytes; the limit is {TEXT_LEN_MAX}", quoted(text))))
        }
    }
}

fn invalid(what: impl Into<String>) -> Failure {
    Failure::new(ErrorKind::Misuse, what)
}
