//! A broker process that checks CRCs and sequences, counts, and stores nothing.

use std::io;

use anyhow::{Result, bail, ensure};
use kuring_testkit::Cluster;

use crate::child::Child;
use crate::workload::TOPIC;

pub(crate) struct Broker {
    child: Child,
    bootstrap: String,
}

impl Broker {
    pub(crate) fn start(partitions: i32) -> Result<Self> {
        let mut child = Child::spawn("broker", [partitions.to_string()])?;
        Ok(Self { bootstrap: child.read_line()?, child })
    }

    pub(crate) fn bootstrap(&self) -> &str {
        &self.bootstrap
    }

    pub(crate) fn stop_and_confirm(self, sent: u64) -> Result<()> {
        confirm(&self.child.finish()?, sent)
    }
}

fn confirm(count: &str, sent: u64) -> Result<()> {
    ensure!(count.parse() == Ok(sent), "{sent} records were sent, but the broker counted {count}");
    Ok(())
}

/// The child's side. It prints its address, serves until its standard input ends, and prints its
/// count. So it also stops if the parent is killed.
pub(crate) fn serve(partitions: i32) -> Result<()> {
    let cluster = Cluster::builder().count_only(true).start()?;
    cluster.create_topic(TOPIC, partitions)?;
    println!("{}", cluster.bootstrap());
    io::copy(&mut io::stdin(), &mut io::sink())?;

    let stats = cluster.stats();
    if let Some(refusal) = stats.last_refusal() {
        bail!("the broker refused what the client sent: {refusal}");
    }
    if let Some(acks @ 0..) = stats.last_acks() {
        bail!("the client asked for acks={acks}; clients are compared at acks=all");
    }
    println!("{}", stats.records());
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
