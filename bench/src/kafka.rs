//! Real Kafka: one broker of `scripts/kafka.sh`, and a topic of its own for each run.

use std::process::Command;
use std::thread;
use std::time::{Duration, Instant, UNIX_EPOCH};

use anyhow::Result;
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
    pub(crate) fn attach_or_start() -> Result<Self> {
        let attach = || RealKafka::attach(format!("{BENCH_FOLDER}/../scripts/kafka.sh"));
        if let Ok(cluster) = attach() {
            return Ok(Self { cluster, keeper: None });
        }
        eprintln!("starting Kafka");
        let script = format!("{BENCH_FOLDER}/kafka.sh");
        let mut keeper = Child::spawn("Kafka", &mut Command::new(script))?;
        keeper.read_line()?;
        Ok(Self { cluster: attach()?, keeper: Some(keeper) })
    }

    pub(crate) fn process_id(&self) -> Result<u32> {
        Ok(self.cluster.process_id(1)?)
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
