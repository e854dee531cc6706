use std::ops::RangeInclusive;

use crate::RequestKind;

/// The Kafka release whose request versions and broker rules a cluster follows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum KafkaVersion {
    /// Produce 7, Metadata 7, no flexible encodings. A producer that a partition has no state for
    /// must start at sequence 0, or it gets `UNKNOWN_PRODUCER_ID`. `CORRUPT_MESSAGE` stands for
    /// `INVALID_RECORD`, and no answer says which record is at fault.
    V2_1,
    /// Produce 9, Metadata 11.
    V2_8,
    /// Produce 11 with leader hints, Metadata 12.
    V3_9,
    /// Produce 13 with topic ids, Metadata 13, version 2 of the transaction protocol. As in 4.4,
    /// ApiVersions 5 checks that a client has reached the broker that it meant (KIP-1242).
    #[default]
    V4,
}

impl KafkaVersion {
    /// The versions of a request that a broker answers. The range is empty if it lacks the request.
    pub(crate) fn served(self, kind: RequestKind) -> RangeInclusive<i16> {
        let [produce, metadata, api_versions, init_producer_id] = match self {
            Self::V2_1 => [7, 7, 2, 1],
            Self::V2_8 => [9, 11, 3, 4],
            Self::V3_9 => [11, 12, 4, 5],
            Self::V4 => [13, 13, 5, 5],
        };
        let [find_coordinator, add_partitions, add_offsets, offset_commit, end] = match self {
            Self::V2_1 => [2, 1, 1, 2, 1],
            Self::V2_8 => [3, 3, 3, 3, 3],
            Self::V3_9 => [6, 3, 4, 4, 4],
            Self::V4 => [6, 3, 4, 5, 5],
        };
        let [list_offsets, describe_producers] = if self == Self::V2_1 { [4, -1] } else { [6, 0] };
        match kind {
            RequestKind::Produce => 3..=produce,
            RequestKind::Metadata => 0..=metadata,
            RequestKind::ApiVersions => 0..=api_versions,
            RequestKind::InitProducerId => 0..=init_producer_id,
            RequestKind::FindCoordinator => 0..=find_coordinator,
            RequestKind::AddPartitionsToTxn => 0..=add_partitions,
            RequestKind::AddOffsetsToTxn => 0..=add_offsets,
            RequestKind::TxnOffsetCommit => 0..=offset_commit,
            RequestKind::EndTxn => 0..=end,
            RequestKind::ListOffsets => 1..=list_offsets,
            RequestKind::DescribeProducers => 0..=describe_producers,
            // librdkafka writes magic 2 and zstd only to brokers that list these two.
            RequestKind::Fetch => 4..=10,
        }
    }
}
