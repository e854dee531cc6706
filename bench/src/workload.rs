//! The rows of the table.

/// The topic that every run writes to.
pub(crate) const TOPIC: &str = "bench";

#[derive(Debug)]
pub(crate) struct Workload {
    /// What `--workload` calls it.
    pub(crate) name: &'static str,
    pub(crate) title: &'static str,
    pub(crate) threads: u64,
    pub(crate) partitions: i32,
    pub(crate) keyed: bool,
    pub(crate) value_len: usize,
}

const SINGLE: Workload = Workload {
    name: "single",
    title: "1 thread, 1 partition",
    threads: 1,
    partitions: 1,
    keyed: false,
    value_len: 100,
};

pub(crate) const WORKLOADS: &[Workload] = &[
    SINGLE,
    Workload {
        name: "keyed",
        title: "keyed, 16 partitions",
        partitions: 16,
        keyed: true,
        ..SINGLE
    },
    Workload {
        name: "threads",
        title: "4 threads, keyless, 16 partitions",
        threads: 4,
        partitions: 16,
        ..SINGLE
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
