//! The rows of the table.

use std::time::Duration;

use kuring_bench_job::{Mode, Placing, Pool};

#[derive(Debug)]
pub(crate) struct Workload {
    /// What `--workload` calls it.
    pub(crate) name: &'static str,
    pub(crate) title: &'static str,
    pub(crate) question: Question,
    pub(crate) brokers: Brokers,
    pub(crate) mode: Mode,
    /// Or tasks, if the outcomes are awaited.
    pub(crate) threads: u64,
    pub(crate) has_headers: bool,
    pub(crate) is_in_bursts: bool,
    /// The least that kuring's rate may be, as a share of that of a replayed request.
    pub(crate) share_of_replay: Option<f64>,
    pub(crate) topics: u64,
    /// Of each topic.
    pub(crate) partitions: i32,
    pub(crate) placing: Placing,
    pub(crate) pool_len: usize,
    pub(crate) value_len: usize,
    /// Every client gets these.
    pub(crate) settings: &'static [(&'static str, &'static str)],
}

/// What a row is there to show. It decides who runs, and where the row is reported.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Question {
    /// Beside the peers. The targets are the least rate and the most CPU, as ratios to the best.
    Throughput(Option<(f64, f64)>),
    /// Beside the peers, with the most that p50, p99 and p99.9 may be as ratios to the best.
    Latency([Option<f64>; 3]),
    /// What many partitions cost. Peers run only if they are named.
    Partitions,
    /// kuring with an outcome for every record, and without.
    Outcomes,
    /// kuring with its slab in a file on tmpfs, and without.
    File,
    /// kuring with ten times the records, and without.
    Scale,
    /// kuring over each driver.
    Drivers,
    /// kuring with four connections to a broker and with one, and the least that their ratio may be.
    Connections(Option<f64>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Brokers {
    Counting(i32),
    /// One that takes [`SLOW_REQUEST`] over each Produce request.
    CountingSlowly,
    Kafka,
    KafkaWithTls,
    /// Three, with a replica of each partition on each.
    KafkaReplicated,
}

pub(crate) const SLOW_REQUEST: Duration = Duration::from_millis(2);

/// The paced rows send 100,000 records a second.
pub(crate) const INTERVAL_NS: u64 = 10_000;
pub(crate) const TRANSACTION_LEN: u64 = 10_000;

impl Workload {
    pub(crate) fn named(name: &str) -> Option<&'static Self> {
        WORKLOADS.iter().find(|workload| workload.name == name)
    }

    pub(crate) fn topic_names(&self, prefix: &str) -> Vec<String> {
        (0..self.topics).map(|number| format!("{prefix}-{number}")).collect()
    }

    pub(crate) fn is_on_kafka(&self) -> bool {
        !matches!(self.brokers, Brokers::Counting(_) | Brokers::CountingSlowly)
    }

    pub(crate) fn broker_count(&self) -> i32 {
        match self.brokers {
            Brokers::Counting(count) => count,
            Brokers::KafkaReplicated => 3,
            _ => 1,
        }
    }

    /// Whether the floors of a stream can do its work. They know one plain broker, and no codec. On real
    /// Kafka the broker is the limit, so they would show nothing.
    pub(crate) fn has_stream_floors(&self) -> bool {
        matches!(self.question, Question::Throughput(_))
            && self.brokers == Brokers::Counting(1)
            && self.settings.iter().all(|(key, _)| *key != "compression.type")
    }
}

const SINGLE: Workload = Workload {
    name: "single",
    title: "1 thread, 1 partition",
    question: Question::Throughput(Some((5.5, 1.0 / 6.0))),
    brokers: Brokers::Counting(1),
    mode: Mode::FlatOut,
    threads: 1,
    has_headers: false,
    is_in_bursts: false,
    share_of_replay: None,
    topics: 1,
    partitions: 1,
    placing: Placing::Keyless,
    pool_len: Pool::LEN,
    value_len: 100,
    settings: &[],
};

const KEYED: Workload = Workload {
    name: "keyed",
    title: "keyed, 16 partitions",
    question: Question::Throughput(Some((7.0, 1.0 / 8.0))),
    partitions: 16,
    placing: Placing::Keyed,
    ..SINGLE
};

const HEADERS: Workload = Workload {
    name: "headers",
    title: "keyed, with two headers",
    question: Question::Throughput(Some((7.5, 1.0 / 9.0))),
    has_headers: true,
    ..KEYED
};

const AWAITED: Workload = Workload {
    name: "awaited",
    title: "1,000 tasks await each outcome",
    question: Question::Throughput(Some((3.5, 0.28))),
    mode: Mode::Awaited,
    threads: 1000,
    settings: &[("linger.ms", "0")],
    ..HEADERS
};

/// The pool is larger than any batch, or a codec would find whole values again.
const LZ4: Workload = Workload {
    name: "lz4",
    title: "lz4",
    question: Question::Throughput(Some((1.5, 0.55))),
    pool_len: 16_384,
    settings: &[("compression.type", "lz4")],
    ..SINGLE
};

/// A batch leaves when it is full, and holds as many records over 10,000 partitions as over 100.
const SMALL_BATCHES: Workload = Workload {
    name: "partitions-100",
    title: "100 partitions of 10 topics in turn",
    question: Question::Partitions,
    topics: 10,
    partitions: 10,
    placing: Placing::InTurn,
    settings: &[("batch.size", "2048"), ("linger.ms", "1000")],
    ..SINGLE
};

const ROUND_TRIP: Workload = Workload {
    name: "ack",
    title: "send to acknowledgement, one at a time",
    question: Question::Latency([Some(1.0), Some(1.0), None]),
    mode: Mode::RoundTrip,
    settings: &[("linger.ms", "0")],
    ..SINGLE
};

const FILE: Workload =
    Workload { name: "file", title: "the slab in a file", question: Question::File, ..SINGLE };

const DRIVERS: Workload = Workload {
    name: "drivers-1",
    title: "1 broker, flat out",
    question: Question::Drivers,
    partitions: 60,
    ..KEYED
};

const KAFKA: Workload = Workload {
    name: "kafka-single",
    title: "real Kafka, 1 partition",
    question: Question::Throughput(Some((1.5, 0.25))),
    brokers: Brokers::Kafka,
    ..SINGLE
};

pub(crate) const KAFKA_ROUND_TRIP: Workload = Workload {
    name: "kafka-ack",
    title: "real Kafka, send to acknowledgement, one at a time",
    brokers: Brokers::Kafka,
    ..ROUND_TRIP
};

/// Those on real Kafka come last, so that it does not run beside the others.
pub(crate) const WORKLOADS: &[Workload] = &[
    Workload {
        name: "burst",
        title: "bursts of 256, 1 partition",
        question: Question::Throughput(Some((6.5, 1.0 / 7.0))),
        is_in_bursts: true,
        ..SINGLE
    },
    SINGLE,
    KEYED,
    Workload {
        name: "burst-keyed",
        title: "bursts of 256, keyed, 16 partitions",
        question: Question::Throughput(None),
        is_in_bursts: true,
        ..KEYED
    },
    HEADERS,
    AWAITED,
    Workload {
        name: "threads",
        title: "4 threads, keyless, 16 partitions",
        question: Question::Throughput(Some((6.5, 1.0 / 7.0))),
        threads: 4,
        partitions: 16,
        ..SINGLE
    },
    Workload {
        name: "wide",
        title: "keyed, 1,000 partitions",
        question: Question::Throughput(Some((6.0, 1.0 / 7.0))),
        partitions: 1000,
        ..KEYED
    },
    Workload {
        name: "wider",
        title: "keyed, 10,000 partitions",
        question: Question::Throughput(Some((6.5, 1.0 / 7.0))),
        partitions: 10_000,
        ..KEYED
    },
    Workload {
        name: "large",
        title: "1,000-byte values",
        question: Question::Throughput(Some((1.4, 2.0 / 3.0))),
        share_of_replay: Some(0.9),
        value_len: 1000,
        ..SINGLE
    },
    LZ4,
    Workload {
        name: "zstd",
        title: "zstd, level 3",
        question: Question::Throughput(Some((1.3, 0.55))),
        settings: &[("compression.type", "zstd")],
        ..LZ4
    },
    Workload {
        name: "contended",
        title: "4 threads, 1 partition",
        question: Question::Throughput(None),
        threads: 4,
        ..SINGLE
    },
    SMALL_BATCHES,
    Workload {
        name: "partitions-10000",
        title: "10,000 partitions of 1,000 topics in turn",
        topics: 1000,
        ..SMALL_BATCHES
    },
    Workload {
        name: "call",
        title: "one send call, at 100,000 a second",
        question: Question::Latency([Some(0.6), None, Some(0.2)]),
        mode: Mode::Call,
        ..SINGLE
    },
    ROUND_TRIP,
    Workload {
        name: "paced",
        title: "due time to acknowledgement, at 100,000 a second",
        question: Question::Latency([None; 3]),
        mode: Mode::Paced,
        ..ROUND_TRIP
    },
    Workload {
        name: "tokens",
        title: "an outcome for every record",
        question: Question::Outcomes,
        ..SINGLE
    },
    FILE,
    Workload {
        name: "file-keyed",
        title: "the slab in a file, keyed, 16 partitions",
        partitions: 16,
        placing: Placing::Keyed,
        ..FILE
    },
    Workload {
        name: "file-tokens",
        title: "the slab in a file, an outcome for every record",
        mode: Mode::Heard,
        ..FILE
    },
    Workload { name: "scale", title: "ten times the records", question: Question::Scale, ..KEYED },
    DRIVERS,
    Workload {
        name: "drivers-30",
        title: "30 brokers, flat out",
        brokers: Brokers::Counting(30),
        ..DRIVERS
    },
    Workload {
        name: "drivers-1-paced",
        title: "1 broker, 100,000 a second",
        mode: Mode::Paced,
        ..DRIVERS
    },
    Workload {
        name: "drivers-30-paced",
        title: "30 brokers, 100,000 a second",
        brokers: Brokers::Counting(30),
        mode: Mode::Paced,
        ..DRIVERS
    },
    Workload {
        name: "connections",
        title: "a broker that takes 2 ms a request",
        question: Question::Connections(Some(3.0)),
        brokers: Brokers::CountingSlowly,
        ..KEYED
    },
    KAFKA,
    Workload {
        name: "kafka-keyed",
        title: "real Kafka, keyed, 16 partitions",
        partitions: 16,
        placing: Placing::Keyed,
        ..KAFKA
    },
    Workload {
        name: "kafka-tls",
        title: "real Kafka, TLS",
        question: Question::Throughput(None),
        brokers: Brokers::KafkaWithTls,
        ..KAFKA
    },
    Workload {
        name: "kafka-transactions",
        title: "real Kafka, transactions of 10,000",
        question: Question::Throughput(None),
        mode: Mode::Transactions,
        ..KAFKA
    },
    Workload {
        name: "kafka-awaited",
        title: "real Kafka, 1,000 tasks",
        question: Question::Throughput(Some((1.4, 0.4))),
        brokers: Brokers::Kafka,
        ..AWAITED
    },
    KAFKA_ROUND_TRIP,
    Workload {
        name: "kafka-connections",
        title: "real Kafka, one broker",
        question: Question::Connections(None),
        brokers: Brokers::Kafka,
        ..KEYED
    },
    Workload {
        name: "replicated",
        title: "real Kafka, 3 brokers at replication 3, keyed",
        question: Question::Throughput(None),
        brokers: Brokers::KafkaReplicated,
        ..KEYED
    },
    Workload {
        name: "replicated-connections",
        title: "real Kafka, 3 brokers at replication 3",
        question: Question::Connections(None),
        brokers: Brokers::KafkaReplicated,
        ..KEYED
    },
];

impl clap::ValueEnum for &'static Workload {
    fn value_variants<'a>() -> &'a [Self] {
        static ALL: std::sync::LazyLock<Vec<&Workload>> =
            std::sync::LazyLock::new(|| WORKLOADS.iter().collect());
        &ALL
    }

    fn to_possible_value(&self) -> Option<clap::builder::PossibleValue> {
        Some(clap::builder::PossibleValue::new(self.name).help(self.title))
    }
}
