//! What the side-by-side benchmark asks of a client's process, and how the Rust clients do it.
//!
//! The process gets a [`Job`] as its last argument, in JSON. It stops three times, each time
//! printing a word and waiting for a line on its standard input, while the harness reads its
//! counters from outside:
//!
//! 1. `loaded`: it has its payloads and tables, and no producer yet.
//! 2. `warm`: the warm-up is acknowledged.
//! 3. `done`: the measured records are acknowledged.
//!
//! Then it prints a [`Report`] in JSON, and exits. The programs for Go and Java follow this crate.

mod client;
mod pool;
mod run;
mod tasks;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use client::{CONTENT_TYPE, Client, Outgoing, PATIENCE, TRACEPARENT, heard};
pub use pool::Pool;
pub use run::serve;
pub use tasks::runtime;

/// One run of one client.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Job {
    /// How records are sent, and what is timed.
    pub mode: Mode,
    /// The brokers' addresses.
    pub bootstrap: String,
    /// The topics, which exist.
    pub topics: Vec<String>,
    /// Of each topic.
    pub partitions: i32,
    /// How a record gets its partition.
    pub placing: Placing,
    /// The threads that send, or in [`Mode::Awaited`] the tasks.
    pub threads: u64,
    /// Each record has a `traceparent` and a `content-type` header.
    pub has_headers: bool,
    /// A client that has a call for many records at once is to use it.
    pub is_in_bursts: bool,
    /// How many different keys and values there are.
    pub pool_len: usize,
    /// The bytes in a value.
    pub value_len: usize,
    /// The time from one record to the next, in the modes that are paced.
    pub interval_ns: u64,
    /// The records in a transaction, in the mode that has them.
    pub transaction_len: u64,
    /// The first pass, which is not measured.
    pub warm_up: Length,
    /// The second pass.
    pub measured: Length,
    /// The client's settings. Keys that begin with `bench.` say how the program uses the client.
    pub settings: BTreeMap<String, String>,
}

impl Job {
    /// The settings that are for the client itself.
    pub fn client_settings(&self) -> impl Iterator<Item = (&str, &str)> {
        let all = self.settings.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        all.filter(|(key, _)| !key.starts_with("bench."))
    }
}

/// How records are sent, and what is timed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Mode {
    /// As fast as the client takes them, with no outcome asked for.
    FlatOut,
    /// The same, with an outcome heard for every record. Only kuring is asked for this.
    Heard,
    /// As fast as the client takes them, in transactions.
    Transactions,
    /// From many tasks, each of which awaits a record's outcome before it sends the next.
    Awaited,
    /// Paced by spinning. Each send call is timed.
    Call,
    /// One at a time. Each is timed from before its send until its sender knows the outcome.
    RoundTrip,
    /// Paced by sleeping. Each is timed from when it was due until its outcome is heard.
    Paced,
}

impl Mode {
    /// Whether each record is timed.
    pub fn is_timed(self) -> bool {
        matches!(self, Self::Call | Self::RoundTrip | Self::Paced)
    }
}

/// How a record gets its partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Placing {
    /// The client chooses.
    Keyless,
    /// By the key's murmur2.
    Keyed,
    /// Each record names the next partition of all the topics, which is the worst case for caches.
    InTurn,
}

/// A pass ends at whichever limit it meets first. A paced one goes by its records alone.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct Length {
    /// The most records.
    pub records: u64,
    /// The time after which no more are sent.
    pub seconds: f64,
}

/// What a client's process says of its run.
#[derive(Debug, Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    /// The client's version, and the interface that was used.
    pub version: String,
    /// The records of the first pass.
    pub warm_up_records: u64,
    /// The records of the second.
    pub records: u64,
    /// The transactions of both.
    pub commits: u64,
    /// From the second pass's first send to its last acknowledgement.
    pub elapsed_ns: u64,
    /// One for each record, if the mode times them.
    pub latencies_ns: Vec<u64>,
    /// What one reading of the clock costs, on average.
    pub timer_ns: f64,
    /// How often the pacing slept. Those system calls are not the client's.
    #[serde(default)]
    pub sleeps: u64,
}
