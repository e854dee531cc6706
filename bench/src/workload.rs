//! The rows of the table.

#[derive(Debug)]
pub(crate) struct Workload {
    /// What `--workload` calls it.
    pub(crate) name: &'static str,
    pub(crate) title: &'static str,
    pub(crate) threads: u64,
    pub(crate) topics: u64,
    /// Of each topic.
    pub(crate) partitions: i32,
    pub(crate) placing: Placing,
    pub(crate) value_len: usize,
    /// Every client gets these.
    pub(crate) settings: &'static [(&'static str, &'static str)],
}

/// How a record gets its partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Placing {
    Keyless,
    Keyed,
    /// Each record names the next partition of all the topics, which is the worst case for caches.
    InTurn,
}

/// Where a record goes.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Destination {
    pub(crate) topic: usize,
    pub(crate) partition: Option<i32>,
}

impl Workload {
    pub(crate) fn topic_names(&self) -> Vec<String> {
        (0..self.topics).map(|number| format!("bench-{number}")).collect()
    }

    #[inline]
    pub(crate) fn destination(&self, number: u64) -> Destination {
        if self.placing != Placing::InTurn {
            return Destination::default();
        }
        let partition = (number / self.topics % self.partitions as u64) as i32;
        Destination { topic: (number % self.topics) as usize, partition: Some(partition) }
    }
}

const SINGLE: Workload = Workload {
    name: "single",
    title: "1 thread, 1 partition",
    threads: 1,
    topics: 1,
    partitions: 1,
    placing: Placing::Keyless,
    value_len: 100,
    settings: &[],
};

/// A batch leaves when it is full, and holds as many records over 10,000 partitions as over 100.
const SMALL_BATCHES: Workload = Workload {
    name: "partitions-100",
    title: "100 partitions of 10 topics in turn",
    topics: 10,
    partitions: 10,
    placing: Placing::InTurn,
    settings: &[("batch.size", "2048"), ("linger.ms", "1000")],
    ..SINGLE
};

pub(crate) const WORKLOADS: &[Workload] = &[
    SINGLE,
    Workload {
        name: "keyed",
        title: "keyed, 16 partitions",
        partitions: 16,
        placing: Placing::Keyed,
        ..SINGLE
    },
    Workload {
        name: "threads",
        title: "4 threads, keyless, 16 partitions",
        threads: 4,
        partitions: 16,
        ..SINGLE
    },
    Workload {
        name: "wide",
        title: "keyed, 1,000 partitions",
        partitions: 1000,
        placing: Placing::Keyed,
        ..SINGLE
    },
    Workload { name: "large", value_len: 1000, ..SINGLE },
    Workload { name: "lz4", title: "lz4", settings: &[("compression.type", "lz4")], ..SINGLE },
    Workload {
        name: "zstd",
        title: "zstd, level 3",
        settings: &[("compression.type", "zstd")],
        ..SINGLE
    },
    SMALL_BATCHES,
    Workload {
        name: "partitions-10000",
        title: "10,000 partitions of 1,000 topics in turn",
        topics: 1000,
        ..SMALL_BATCHES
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
