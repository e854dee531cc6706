//! A broker process that checks CRCs and sequences, counts, and stores nothing.

use std::io;

use anyhow::{Result, bail, ensure};
use kuring_testkit::Cluster;

use crate::child::Child;
use crate::workload::Workload;

pub(crate) struct Broker {
    child: Child,
    bootstrap: String,
}

impl Broker {
    pub(crate) fn start(workload: &Workload) -> Result<Self> {
        let mut child = Child::spawn("broker", [workload.name.to_owned()])?;
        Ok(Self { bootstrap: child.read_line()?, child })
    }

    pub(crate) fn bootstrap(&self) -> &str {
        &self.bootstrap
    }

    /// Returns the records in a batch, on average.
    pub(crate) fn stop_and_confirm(self, sent: u64) -> Result<f64> {
        let line = self.child.finish()?;
        let (records, batches) = line.split_once(' ').unwrap_or_default();
        confirm(records, sent)?;
        Ok(sent as f64 / batches.parse::<f64>()?)
    }
}

fn confirm(count: &str, sent: u64) -> Result<()> {
    ensure!(count.parse() == Ok(sent), "{sent} records were sent, but the broker counted {count}");
    Ok(())
}

/// The child's side. It prints its address, serves until its standard input ends, and prints its
/// counts. So it also stops if the parent is killed.
pub(crate) fn serve(workload: &Workload) -> Result<()> {
    let cluster = Cluster::builder().count_only(true).start()?;
    for topic in workload.topic_names() {
        cluster.create_topic(&topic, workload.partitions)?;
    }
    println!("{}", cluster.bootstrap());
    io::copy(&mut io::stdin(), &mut io::sink())?;

    let stats = cluster.stats();
    if let Some(refusal) = stats.last_refusal() {
        bail!("the broker refused what the client sent: {refusal}");
    }
    if let Some(acks @ 0..) = stats.last_acks() {
        bail!("the client asked for acks={acks}; clients are compared at acks=all");
    }
    println!("{} {}", stats.records(), stats.batches());
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lost_or_doubled_record_fails_the_run() {
        assert!(confirm("100", 100).is_ok());
        assert!(confirm("101", 100).is_err());
        let error = confirm("99", 100).unwrap_err().to_string();
        assert_eq!(error, "100 records were sent, but the broker counted 99");
    }
}
