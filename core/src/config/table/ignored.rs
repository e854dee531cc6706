//! Keys that are accepted with a warning, since ignoring them changes nothing that is written.

use super::Ignored;

/// Java's keys, and those that both clients have.
pub(in crate::config) const IGNORED: &[Ignored] = &[
    Ignored {
        keys: &[
            "key.serializer",
            "key.serializer.encoding",
            "serializer.encoding",
            "value.serializer",
            "value.serializer.encoding",
        ],
        why: "a record holds bytes, and a typed topic takes its serializers in code",
    },
    Ignored {
        keys: &["metric.reporters", "metrics.*", "enable.metrics.push"],
        why: "metrics are always kept, and are read from the producer in code",
    },
    Ignored { keys: &["security.providers"], why: "kuring loads no Java plug-ins" },
    Ignored {
        keys: &["buffer.memory.allocation.strategy"],
        why: "a batch always takes only the memory that its partition's load calls for",
    },
    Ignored {
        keys: &[
            "auto.commit.enable",
            "auto.commit.interval.ms",
            "auto.offset.reset",
            "check.crcs",
            "consume.callback.max.messages",
            "coordinator.query.interval.ms",
            "default.api.timeout.ms",
            "enable.auto.commit",
            "enable.auto.offset.store",
            "enable.partition.eof",
            "exclude.internal.topics",
            "fetch.*",
            "group.*",
            "group.id",
            "heartbeat.interval.ms",
            "isolation.level",
            "key.deserializer",
            "key.deserializer.encoding",
            "max.partition.fetch.bytes",
            "max.poll.interval.ms",
            "max.poll.records",
            "offset.store.*",
            "partition.assignment.strategy",
            "queued.max.messages.kbytes",
            "queued.min.messages",
            "session.timeout.ms",
            "share.*",
            "value.deserializer",
            "value.deserializer.encoding",
        ],
        why: "it is a consumer's setting",
    },
];

/// Keys that show the settings to have been written for librdkafka.
pub(in crate::config) const IGNORED_OF_LIBRDKAFKA: &[Ignored] = &[
    Ignored {
        keys: &["queue.buffering.max.messages"],
        why: "the queue is limited in bytes, by `buffer.memory`",
    },
    Ignored { keys: &["batch.num.messages"], why: "a batch is limited in bytes, by `batch.size`" },
    Ignored {
        keys: &["queue.buffering.backpressure.threshold"],
        why: "a batch stays open until it can be sent",
    },
    Ignored {
        keys: &["sticky.partitioning.linger.ms"],
        why: "keyless records move to another partition after each batch, not by time",
    },
    Ignored {
        keys: &["delivery.report.only.error", "produce.offset.report"],
        why: "every outcome that is asked for is reported, with its offset",
    },
    Ignored {
        keys: &["socket.max.fails"],
        why: "a connection is dropped as soon as one request times out",
    },
    Ignored {
        keys: &["socket.keepalive.enable", "socket.nagle.disable"],
        why: "`SO_KEEPALIVE` and `TCP_NODELAY` are always on",
    },
    Ignored {
        keys: &["broker.address.family", "broker.address.ttl"],
        why: "a host's addresses are tried in turn, and looked up again when they run out",
    },
    Ignored {
        keys: &[
            "api.version.request",
            "api.version.request.timeout.ms",
            "api.version.fallback.ms",
            "broker.version.fallback",
        ],
        why: "brokers are always asked for their versions, within \
              `socket.connection.setup.timeout.ms`",
    },
    Ignored {
        keys: &[
            "topic.metadata.refresh.fast.interval.ms",
            "topic.metadata.refresh.fast.cnt",
            "topic.metadata.refresh.sparse",
        ],
        why: "only the topics in use are asked for, and asked for again after `retry.backoff.ms`",
    },
    Ignored {
        keys: &["topic.metadata.propagation.max.ms"],
        why: "a send waits for a new topic for `max.block.ms`",
    },
    Ignored {
        keys: &["client.software.name", "client.software.version"],
        why: "brokers are told kuring's own name and version",
    },
    Ignored {
        keys: &["metadata.request.timeout.ms"],
        why: "every request has `request.timeout.ms`",
    },
    Ignored { keys: &["dotnet.*", "go.*"], why: "it is for one of librdkafka's bindings" },
    Ignored { keys: &["reconnect.backoff.jitter.ms"], why: "backoff always has 20% jitter" },
    Ignored {
        keys: &["debug", "log_level", "log.connection.close", "log.queue", "log.thread.name"],
        why: "kuring logs through `tracing`, whose subscriber chooses what is shown",
    },
    Ignored {
        keys: &["statistics.interval.ms"],
        why: "metrics are read from the producer in code, at any time",
    },
    Ignored {
        keys: &[
            "builtin.features",
            "enable.random.seed",
            "enable.sparse.connections",
            "enable_sasl_queue",
            "enabled_events",
            "internal.termination.signal",
            "message.copy.max.bytes",
            "receive.message.max.bytes",
            "socket.blocking.max.ms",
            "test.mock.broker.rtt",
        ],
        why: "it concerns librdkafka's inner workings",
    },
];
