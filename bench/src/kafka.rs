//! Real Kafka: a cluster of `scripts/kafka.sh`, and a topic of its own for each run.

use std::process::Command;
use std::thread;
use std::time::{Duration, Instant, UNIX_EPOCH};

use anyhow::{Result, ensure};
use kuring_testkit::internal::{Listener, RealKafka};

use crate::BENCH_FOLDER;
use crate::broker::confirm;
use crate::child::Child;
use crate::workload::{Brokers, Workload};

pub(crate) struct Kafka {
    cluster: RealKafka,
    /// Takes the cluster down when its input ends. `None` if the cluster was running already.
    keeper: Option<Child>,
}

impl Kafka {
    pub(crate) fn attach_or_start(brokers: i32) -> Result<Self> {
        let attach = || RealKafka::attach(format!("{BENCH_FOLDER}/../scripts/kafka.sh"));
        if let Ok(cluster) = attach() {
            let running = cluster.broker_count();
            ensure!(
                running == brokers,
                "the cluster at KAFKA_PORT has {running} brokers, and this row needs {brokers}; take it down"
            );
            return Ok(Self { cluster, keeper: None });
        }
        eprintln!("starting Kafka");
        let script = format!("{BENCH_FOLDER}/kafka.sh");
        let mut keeper = Child::spawn("Kafka", Command::new(script).arg(brokers.to_string()))?;
        keeper.read_line()?;
        Ok(Self { cluster: attach()?, keeper: Some(keeper) })
    }

    pub(crate) fn broker_count(&self) -> i32 {
        self.cluster.broker_count()
    }

    pub(crate) fn process_ids(&self) -> Result<Vec<u32>> {
        (1..=self.broker_count()).map(|broker| Ok(self.cluster.process_id(broker)?)).collect()
    }

    pub(crate) fn create_topic(&self, workload: &Workload) -> Result<Topic<'_>> {
        let name = format!("bench-{}", UNIX_EPOCH.elapsed()?.as_micros());
        let (bootstrap, authority) = match workload.brokers {
            Brokers::KafkaWithTls => {
                let authority = self.cluster.certificates()?.join("ca.crt").display().to_string();
                (format!("localhost:{}", self.cluster.port_of(Listener::Tls)), Some(authority))
            }
            _ => (self.cluster.bootstrap(), None),
        };
        self.cluster.create_topic(&name, workload.partitions)?;
        Ok(Topic { cluster: &self.cluster, name, bootstrap, authority })
    }
}

impl Drop for Kafka {
    fn drop(&mut self) {
        if let Some(Err(error)) = self.keeper.as_mut().map(Child::finish) {
            eprintln!("warning: {error}; run `scripts/kafka.sh down`");
        }
    }
}

/// Dropping it deletes it.
pub(crate) struct Topic<'a> {
    cluster: &'a RealKafka,
    pub(crate) name: String,
    pub(crate) bootstrap: String,
    /// The file of the certificate to trust, if `bootstrap` speaks TLS.
    pub(crate) authority: Option<String>,
}

impl Topic<'_> {
    /// A marker takes an offset too, and the last is written a moment after its commit returns.
    pub(crate) fn confirm(&self, sent: u64, markers: u64) -> Result<()> {
        let deadline = Instant::now() + Duration::from_secs(10);
        loop {
            let offsets = self.cluster.end_offsets(&self.name)?.iter().sum::<i64>() as u64;
            if offsets >= sent + markers || Instant::now() > deadline {
                return confirm(offsets.saturating_sub(markers), sent);
            }
            thread::sleep(Duration::from_millis(20));
        }
    }
}

impl Drop for Topic<'_> {
    fn drop(&mut self) {
        if let Err(error) = self.cluster.delete_topic(&self.name) {
            eprintln!("warning: {error}");
        }
    }
}
