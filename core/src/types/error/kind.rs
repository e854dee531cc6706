//! The classes of errors, each with the name that metrics give it.

/// Makes the enum, the list of its variants and their names from one table.
macro_rules! kinds {
    ($($(#[$doc:meta])* $kind:ident = $name:literal,)*) => {
        /// The class of an [`Error`](super::Error).
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum ErrorKind {
            $($(#[$doc])* $kind,)*
        }

        impl ErrorKind {
            /// A kind's place in this list is `kind as usize`.
            pub(crate) const ALL: &[Self] = &[$(Self::$kind),*];

            /// The name in snake case, such as `record_too_large`, for a label of a metric.
            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$kind => $name,)*
                }
            }
        }
    };
}

kinds! {
    /// A setting is unknown, has a bad value or conflicts with another, or a record with a key
    /// needs a `partitioner` that the settings do not choose.
    Config = "config",
    /// The name is not a legal topic name.
    InvalidTopic = "invalid_topic",
    /// The record cannot be sent as it is.
    InvalidRecord = "invalid_record",
    /// The record is larger than the producer or the topic allows.
    RecordTooLarge = "record_too_large",
    /// The record's own writer withdrew it. Interceptors also get this for a cancelled send.
    Withdrawn = "withdrawn",
    /// A serializer failed.
    Serialization = "serialization",
    /// The topic does not exist, and `allow.auto.create.topics` is off.
    UnknownTopic = "unknown_topic",
    /// The topic has no such partition.
    UnknownPartition = "unknown_partition",
    /// The topic's partitions are not known yet. A later try may succeed.
    NotReady = "not_ready",
    /// There is no room in `buffer.memory`, or earlier sends are still waiting their turn. A later
    /// try may succeed.
    Full = "full",
    /// A deadline passed. The text says what was in the way.
    TimedOut = "timed_out",
    /// A broker refused; see [`Error::broker_code`](super::Error::broker_code).
    Broker = "broker",
    /// TLS or the SASL login fails with every broker that the call needs. The producer keeps trying.
    Authentication = "authentication",
    /// A connection failed and no retry was left.
    Network = "network",
    /// The record was purged before it was sent.
    Purged = "purged",
    /// An earlier record of the partition failed, under `enable.gapless.guarantee`.
    Halted = "halted",
    /// A flush or close found that records had failed; see [`Error::undelivered`](super::Error::undelivered).
    Undelivered = "undelivered",
    /// The transaction has failed or was aborted, and nothing in it will be committed.
    Aborted = "aborted",
    /// A commit has begun, and whether it succeeds is not known.
    InDoubt = "in_doubt",
    /// A newer producer has the same `transactional.id`, or the coordinator has timed this one out.
    Fenced = "fenced",
    /// A transaction's call is out of turn, or its arguments are invalid.
    Misuse = "misuse",
    /// The producer is closed, or this process is a forked child of the one that built it.
    Closed = "closed",
    /// A call that would have to wait was made from a listener or a callback.
    WouldDeadlock = "would_deadlock",
    /// The operating system refused memory, a thread or an I/O facility.
    System = "system",
    /// One of the producer's interceptors discarded the record. This does not fail a transaction.
    Discarded = "discarded",
    /// The Schema Registry refused a schema, or did not answer in time. The record is not at fault.
    SchemaRegistry = "schema_registry",
    /// A prepared transaction was aborted before its commit, so its records will never be read.
    Lost = "lost",
    /// The producer has closed, and left the record in the file at `buffer.path`. The next producer
    /// on that file sends it, so **do not send it again**. Its fate is unknown until then.
    Kept = "kept",
    /// The record was recovered from `buffer.path` and is not sent. Either it had failed and its
    /// producer ended before it could tell, or the host has crashed since. Its fate says whether it
    /// may be in the log.
    Interrupted = "interrupted",
}
