//! Kafka's error codes: what each is called, what it implies, and what a user can do about it.

use std::fmt;

/// An error code other than 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ErrorCode(pub(crate) i16);

/// Sending again may succeed.
const RETRY: u8 = 1;
/// Our metadata is probably stale.
const STALE: u8 = 2;
/// A broker says this only before it appends. Every other code may come after: a leader that is
/// deposed while it waits for its replicas answers NOT_LEADER_OR_FOLLOWER, and the batch survives.
const UNWRITTEN: u8 = 4;

/// Makes the table, and a constant of each name for the sender and for users.
macro_rules! codes {
    ($(($code:literal, $name:ident, $properties:expr, $advice:literal),)*) => {
        const CODES: &[(i16, &str, u8, &str)] =
            &[$(($code, stringify!($name), $properties, $advice)),*];

        #[allow(dead_code, reason = "the sender treats most codes by their properties alone")]
        impl ErrorCode {
            $(pub(crate) const $name: Self = Self($code);)*
        }

        /// The error codes that a broker may give a producer, by their names in Kafka's protocol.
        ///
        /// They are the values of [`Error::broker_code`](crate::types::error::Error::broker_code).
        ///
        /// ```
        /// # use kuring_core::{protocol::broker_code, types::error::Error};
        /// fn team_to_call(error: &Error) -> &'static str {
        ///     match error.broker_code() {
        ///         Some(broker_code::TOPIC_AUTHORIZATION_FAILED) => "security",
        ///         Some(broker_code::NOT_ENOUGH_REPLICAS) => "operations",
        ///         _ => "development",
        ///     }
        /// }
        /// ```
        pub mod broker_code {
            $(
                #[doc = concat!("Error code ", stringify!($code), ".")]
                pub const $name: i16 = $code;
            )*
        }
    };
}

codes! {
    (-1, UNKNOWN_SERVER_ERROR, 0, "see the broker's log"),
    (1, OFFSET_OUT_OF_RANGE, 0, ""),
    (2, CORRUPT_MESSAGE, RETRY | UNWRITTEN, "before Kafka 2.4, also said of a record without key on a compacted topic"),
    (3, UNKNOWN_TOPIC_OR_PARTITION, RETRY | STALE | UNWRITTEN, "check the name, or create the topic"),
    (5, LEADER_NOT_AVAILABLE, RETRY | STALE, ""),
    (6, NOT_LEADER_OR_FOLLOWER, RETRY | STALE, ""),
    (7, REQUEST_TIMED_OUT, RETRY, "the replicas did not follow within request.timeout.ms"),
    (8, BROKER_NOT_AVAILABLE, 0, ""),
    (9, REPLICA_NOT_AVAILABLE, RETRY | STALE, ""),
    (10, MESSAGE_TOO_LARGE, UNWRITTEN, "raise the topic's max.message.bytes or send less"),
    (12, OFFSET_METADATA_TOO_LARGE, 0, "shorten it, or raise the broker's offset.metadata.max.bytes"),
    (13, NETWORK_EXCEPTION, RETRY | STALE, ""),
    (14, COORDINATOR_LOAD_IN_PROGRESS, RETRY, ""),
    (15, COORDINATOR_NOT_AVAILABLE, RETRY, ""),
    (16, NOT_COORDINATOR, RETRY, ""),
    (17, INVALID_TOPIC_EXCEPTION, UNWRITTEN, "the name is illegal, collides with another or is internal"),
    (18, RECORD_LIST_TOO_LARGE, UNWRITTEN, "raise the topic's segment.bytes or send less"),
    (19, NOT_ENOUGH_REPLICAS, RETRY | UNWRITTEN, "fewer replicas are in sync than min.insync.replicas"),
    (20, NOT_ENOUGH_REPLICAS_AFTER_APPEND, RETRY, "fewer replicas are in sync than min.insync.replicas"),
    (21, INVALID_REQUIRED_ACKS, UNWRITTEN, "check acks"),
    (22, ILLEGAL_GENERATION, 0, "the group has rebalanced; rejoin it and read from its offsets"),
    (24, INVALID_GROUP_ID, 0, ""),
    (25, UNKNOWN_MEMBER_ID, 0, "the consumer has lost its place in the group; rejoin it and read from its offsets"),
    (28, INVALID_COMMIT_OFFSET_SIZE, 0, "commit fewer offsets at a time"),
    (29, TOPIC_AUTHORIZATION_FAILED, UNWRITTEN, "grant this client Write on the topic"),
    (30, GROUP_AUTHORIZATION_FAILED, 0, "grant this client Read on the group"),
    (31, CLUSTER_AUTHORIZATION_FAILED, UNWRITTEN, "grant this client IdempotentWrite, or set enable.idempotence=false"),
    (32, INVALID_TIMESTAMP, UNWRITTEN, "it is out of range; check it, and the topic's message.timestamp.* settings"),
    (33, UNSUPPORTED_SASL_MECHANISM, 0, "check sasl.mechanism"),
    (34, ILLEGAL_SASL_STATE, 0, "the listener may have no SASL; check security.protocol"),
    (35, UNSUPPORTED_VERSION, UNWRITTEN, ""),
    (38, INVALID_REPLICATION_FACTOR, 0, "the topic cannot be created with the brokers that are up"),
    (41, NOT_CONTROLLER, RETRY, ""),
    (42, INVALID_REQUEST, UNWRITTEN, ""),
    (43, UNSUPPORTED_FOR_MESSAGE_FORMAT, UNWRITTEN, "the topic's message format is older than 0.11"),
    (44, POLICY_VIOLATION, UNWRITTEN, ""),
    (45, OUT_OF_ORDER_SEQUENCE_NUMBER, UNWRITTEN, ""),
    (46, DUPLICATE_SEQUENCE_NUMBER, 0, ""),
    (47, INVALID_PRODUCER_EPOCH, UNWRITTEN, ""),
    (48, INVALID_TXN_STATE, UNWRITTEN, ""),
    (49, INVALID_PRODUCER_ID_MAPPING, UNWRITTEN, "the transactional id has expired, or has passed to another producer"),
    (50, INVALID_TRANSACTION_TIMEOUT, 0, "lower transaction.timeout.ms, or raise the broker's transaction.max.timeout.ms"),
    (51, CONCURRENT_TRANSACTIONS, RETRY | UNWRITTEN, ""),
    (53, TRANSACTIONAL_ID_AUTHORIZATION_FAILED, UNWRITTEN, "grant this client Write on the transactional id"),
    (55, OPERATION_NOT_ATTEMPTED, 0, ""),
    (56, KAFKA_STORAGE_ERROR, RETRY | STALE, "the broker's disk failed"),
    (58, SASL_AUTHENTICATION_FAILED, 0, ""),
    (59, UNKNOWN_PRODUCER_ID, UNWRITTEN, ""),
    (69, GROUP_ID_NOT_FOUND, 0, ""),
    (70, FETCH_SESSION_ID_NOT_FOUND, RETRY, ""),
    (71, INVALID_FETCH_SESSION_EPOCH, RETRY, ""),
    (72, LISTENER_NOT_FOUND, RETRY | STALE, "the leader lacks the listener that bootstrap.servers uses"),
    (74, FENCED_LEADER_EPOCH, RETRY | STALE, ""),
    (75, UNKNOWN_LEADER_EPOCH, RETRY, ""),
    (76, UNSUPPORTED_COMPRESSION_TYPE, UNWRITTEN, ""),
    (78, OFFSET_NOT_AVAILABLE, RETRY, ""),
    (80, PREFERRED_LEADER_NOT_AVAILABLE, RETRY | STALE, ""),
    (82, FENCED_INSTANCE_ID, 0, "another consumer has the same group.instance.id"),
    (83, ELIGIBLE_LEADERS_NOT_AVAILABLE, RETRY | STALE, ""),
    (84, ELECTION_NOT_NEEDED, RETRY | STALE, ""),
    (87, INVALID_RECORD, UNWRITTEN, ""),
    (88, UNSTABLE_OFFSET_COMMIT, RETRY, ""),
    (89, THROTTLING_QUOTA_EXCEEDED, RETRY | UNWRITTEN, ""),
    (90, PRODUCER_FENCED, UNWRITTEN, ""),
    (100, UNKNOWN_TOPIC_ID, RETRY | STALE | UNWRITTEN, "the topic was deleted or re-created"),
    (103, INCONSISTENT_TOPIC_ID, RETRY | STALE | UNWRITTEN, "the topic was re-created"),
    (106, FETCH_SESSION_TOPIC_ID_ERROR, RETRY, ""),
    (113, STALE_MEMBER_EPOCH, 0, "the group has rebalanced; rejoin it and read from its offsets"),
    (120, TRANSACTION_ABORTABLE, UNWRITTEN, ""),
    (122, SHARE_SESSION_NOT_FOUND, RETRY, ""),
    (123, INVALID_SHARE_SESSION_EPOCH, RETRY, ""),
    (129, REBOOTSTRAP_REQUIRED, RETRY, ""),
    (133, SHARE_SESSION_LIMIT_REACHED, RETRY, ""),
}

impl ErrorCode {
    pub(crate) const INVALID_TOPIC: Self = Self::INVALID_TOPIC_EXCEPTION;

    pub(crate) fn name(self) -> Option<&'static str> {
        self.entry().map(|(_, name, ..)| *name)
    }

    pub(crate) fn is_retriable(self) -> bool {
        self.has(RETRY)
    }

    pub(crate) fn means_stale_metadata(self) -> bool {
        self.has(STALE)
    }

    pub(crate) fn proves_unwritten(self) -> bool {
        self.has(UNWRITTEN)
    }

    pub(crate) fn is_too_large(self) -> bool {
        matches!(self, Self::MESSAGE_TOO_LARGE | Self::RECORD_LIST_TOO_LARGE)
    }

    /// What a broker may say of a whole batch because of one record in it.
    pub(crate) fn may_blame_a_record(self) -> bool {
        matches!(
            self,
            Self::CORRUPT_MESSAGE
                | Self::INVALID_TIMESTAMP
                | Self::POLICY_VIOLATION
                | Self::INVALID_RECORD
        )
    }

    /// The topic is missing, or is closed to this client. That says nothing of the cluster's health.
    pub(crate) fn blames_the_topic(self) -> bool {
        matches!(
            self,
            Self::UNKNOWN_TOPIC_OR_PARTITION
                | Self::UNKNOWN_TOPIC_ID
                | Self::INCONSISTENT_TOPIC_ID
                | Self::INVALID_TOPIC
                | Self::TOPIC_AUTHORIZATION_FAILED
                | Self::UNSUPPORTED_FOR_MESSAGE_FORMAT
        )
    }

    /// librdkafka counts no retry when it has only asked the wrong broker.
    pub(crate) fn costs_librdkafka_no_retry(self) -> bool {
        match self {
            Self::NETWORK_EXCEPTION | Self::KAFKA_STORAGE_ERROR => false,
            Self::COORDINATOR_NOT_AVAILABLE | Self::NOT_COORDINATOR => true,
            _ => self.means_stale_metadata(),
        }
    }

    /// The broker does not accept the batch's epoch and sequence as the next ones.
    pub(crate) fn refuses_sequence(self) -> bool {
        matches!(
            self,
            Self::OUT_OF_ORDER_SEQUENCE_NUMBER
                | Self::INVALID_PRODUCER_EPOCH
                | Self::UNKNOWN_PRODUCER_ID
        )
    }

    fn has(self, property: u8) -> bool {
        self.entry().is_some_and(|(_, _, properties, _)| properties & property != 0)
    }

    fn entry(self) -> Option<&'static (i16, &'static str, u8, &'static str)> {
        CODES.iter().find(|(code, ..)| *code == self.0)
    }
}

impl fmt::Display for ErrorCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.entry() {
            Some((_, name, _, "")) => f.write_str(name),
            Some((_, name, _, advice)) => write!(f, "{name} ({advice})"),
            None => write!(f, "error code {}", self.0),
        }
    }
}
