//! The requests that a producer writes and the responses that it reads.
//!
//! They are written by hand over one bounds-checked `Reader`, so that no length a broker claims is
//! trusted: a parser allocates only for elements that it has really read.

pub mod api_versions;
pub mod batch;
pub mod compression;
pub mod describe_producers;
mod error_code;
pub mod fetch;
pub mod find_coordinator;
pub mod init_producer_id;
pub mod list_offsets;
pub mod metadata;
pub mod murmur2;
pub mod produce;
mod reader;
pub mod record;
pub mod sasl;
pub mod transaction;
pub(crate) mod varint;
pub(crate) mod writer;

pub use error_code::{ErrorCode, broker_code};
pub use reader::Malformed;

/// A topic's id. All zeros means that the broker has none for it.
pub type TopicId = [u8; 16];

pub(crate) const NO_TOPIC_ID: TopicId = [0; 16];

/// A kind of request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(clippy::enum_variant_names, reason = "these are the protocol's names")]
pub(crate) enum Api {
    Produce,
    Metadata,
    ApiVersions,
    InitProducerId,
    FindCoordinator,
    AddPartitionsToTxn,
    AddOffsetsToTxn,
    TxnOffsetCommit,
    EndTxn,
    SaslHandshake,
    SaslAuthenticate,
    ListOffsets,
    DescribeProducers,
    Fetch,
}

struct Spec {
    key: i16,
    oldest: i16,
    newest: i16,
    flexible_from: i16,
}

impl Api {
    const ALL: [Self; 14] = [
        Self::Produce,
        Self::Metadata,
        Self::ApiVersions,
        Self::InitProducerId,
        Self::FindCoordinator,
        Self::AddPartitionsToTxn,
        Self::AddOffsetsToTxn,
        Self::TxnOffsetCommit,
        Self::EndTxn,
        Self::SaslHandshake,
        Self::SaslAuthenticate,
        Self::ListOffsets,
        Self::DescribeProducers,
        Self::Fetch,
    ];

    fn spec(self) -> Spec {
        let (key, oldest, newest, flexible_from) = match self {
            // Kafka 4 advertises Produce 0 to 2 and then refuses them.
            Self::Produce => (0, 3, 13, 9),
            Self::Metadata => (3, 4, 13, 9),
            Self::ApiVersions => (18, 0, 5, 3),
            Self::InitProducerId => (22, 0, 4, 2),
            // Kafka 2.5 has these, and is the first that can give a producer a new epoch.
            Self::FindCoordinator => (10, 3, 3, 3),
            Self::AddPartitionsToTxn => (24, 1, 3, 3),
            Self::AddOffsetsToTxn => (25, 1, 3, 3),
            Self::TxnOffsetCommit => (28, 3, 5, 3),
            Self::EndTxn => (26, 1, 5, 3),
            // After version 0 the messages would go bare, with no way to say why a login failed.
            Self::SaslHandshake => (17, 1, 1, i16::MAX),
            Self::SaslAuthenticate => (36, 0, 2, 2),
            // Version 4 is the first that checks the leader epoch.
            Self::ListOffsets => (2, 4, 6, 6),
            Self::DescribeProducers => (61, 0, 0, 0),
            // Version 10 is the first that may read zstd, and the last that only a leader serves.
            Self::Fetch => (1, 10, 10, 12),
        };
        Spec { key, oldest, newest, flexible_from }
    }

    pub(crate) fn newest(self) -> i16 {
        self.spec().newest
    }

    pub(crate) fn is_flexible(self, version: i16) -> bool {
        version >= self.spec().flexible_from
    }
}
