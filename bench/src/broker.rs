//! A broker process that checks CRCs and sequences, counts, and stores nothing.

use std::io;

use anyhow::{Result, bail, ensure};
use kuring_testkit::Cluster;
use serde::{Deserialize, Serialize};

use crate::child::{Child, own_program};
use crate::workload::{Brokers, SLOW_REQUEST, Workload};

pub(crate) struct CountingBroker {
    child: Child,
    pub(crate) bootstrap: String,
}

/// What it has taken since it started.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub(crate) struct Counts {
    pub(crate) records: u64,
    pub(crate) batches: u64,
    pub(crate) batch_bytes: u64,
}

impl CountingBroker {
    pub(crate) fn start(workload: &Workload) -> Result<Self> {
        let mut child = Child::spawn("broker", own_program("broker")?.arg(workload.name))?;
        Ok(Self { bootstrap: child.read_line()?, child })
    }

    pub(crate) fn process_id(&self) -> u32 {
        self.child.id()
    }

    /// Fails if the client has broken a rule, or has had weaker guarantees than the others.
    pub(crate) fn counts(&mut self) -> Result<Counts> {
        self.child.write(b"\n")?;
        Ok(serde_json::from_str(&self.child.read_line()?)?)
    }
}

pub(crate) fn confirm(counted: u64, sent: u64) -> Result<()> {
    ensure!(counted == sent, "{sent} records were sent, but the broker counted {counted}");
    Ok(())
}

/// The child's side. It prints its address, and then its counts for each line of its standard
/// input. So it also stops if the parent is killed.
pub(crate) fn serve(workload: &Workload) -> Result<()> {
    ensure!(!workload.is_on_kafka(), "it is for real Kafka");
    let mut builder = Cluster::builder().brokers(workload.broker_count()).count_only(true);
    if workload.brokers == Brokers::CountingSlowly {
        builder = builder.produce_time(SLOW_REQUEST);
    }
    let cluster = builder.start()?;
    for topic in workload.topic_names("bench") {
        cluster.create_topic(&topic, workload.partitions)?;
    }
    println!("{}", cluster.bootstrap());
    for _ in io::stdin().lines() {
        let stats = cluster.stats();
        if let Some(refusal) = stats.last_refusal() {
            bail!("the broker refused what the client sent: {refusal}");
        }
        if let Some(acks @ 0..) = stats.last_acks() {
            bail!("the client asked for acks={acks}; clients are compared at acks=all");
        }
        ensure!(
            stats.unsequenced_batches() == 0,
            "the client sent batches with no producer id; clients are compared with idempotence"
        );
        let counts = Counts {
            records: stats.records(),
            batches: stats.batches(),
            batch_bytes: stats.batch_bytes(),
        };
        println!("{}", serde_json::to_string(&counts)?);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lost_or_doubled_record_fails_the_run() {
        assert!(confirm(100, 100).is_ok());
        assert!(confirm(101, 100).is_err());
        let error = confirm(99, 100).unwrap_err().to_string();
        assert_eq!(error, "100 records were sent, but the broker counted 99");
    }
}
