//! The rows of the table.

use kuring_bench_job::{Mode, Placing, Pool};

#[derive(Debug)]
pub(crate) struct Workload {
    /// What `--workload` calls it.
    pub(crate) name: &'static str,
    pub(crate) title: &'static str,
    pub(crate) question: Question,
    pub(crate) brokers: Brokers,
    pub(crate) mode: Mode,
    pub(crate) threads: u64,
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
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Brokers {
    Counting(i32),
    Kafka,
    KafkaWithTls,
}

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
        !matches!(self.brokers, Brokers::Counting(_))
    }
}

const SINGLE: Workload = Workload {
    name: "single",
    title: "1 thread, 1 partition",
    question: Question::Throughput(Some((4.0, 0.25))),
    brokers: Brokers::Counting(1),
    mode: Mode::FlatOut,
    threads: 1,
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
    partitions: 16,
    placing: Placing::Keyed,
    ..SINGLE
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
    SINGLE,
    KEYED,
    Workload {
        name: "threads",
        title: "4 threads, keyless, 16 partitions",
        question: Question::Throughput(Some((5.0, 0.2))),
        threads: 4,
        partitions: 16,
        ..SINGLE
    },
    Workload { name: "wide", title: "keyed, 1,000 partitions", partitions: 1000, ..KEYED },
    Workload {
        name: "large",
        title: "1,000-byte values",
        question: Question::Throughput(Some((1.4, 2.0 / 3.0))),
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
    KAFKA_ROUND_TRIP,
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
