//! Real Apache Kafka, as `scripts/kafka.sh` runs it.

mod admin;
mod changes;
mod kcat;
mod reader;
mod security;
mod transactions;
mod wire;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::{Command, Stdio};

pub use self::security::Listener;
use crate::Error;
use crate::error::Result;

/// A handle on a cluster that `scripts/kafka.sh up` started. Its methods are named as `Cluster`'s.
///
/// The cluster outlives the handle and is shared with other tests, so each test needs topics of its
/// own, and one that stops or pauses brokers must not run beside others.
#[derive(Clone, Debug)]
pub struct RealKafka {
    script: PathBuf,
    /// The script's variables, where they differ from this process's.
    environment: Vec<(String, String)>,
    /// By broker number, from 1.
    addresses: Vec<SocketAddr>,
}

impl RealKafka {
    /// Finds the running cluster that `KAFKA_PORT`, `KAFKA_DIR` and `KAFKA_VERSION` describe.
    pub fn attach(script: impl Into<PathBuf>) -> Result<Self> {
        Self { script: script.into(), environment: Vec::new(), addresses: Vec::new() }
            .find_brokers()
    }

    /// Starts a new cluster, in place of any that has the same `KAFKA_PORT`. `environment` sets the
    /// script's variables for every call through this handle. The cluster runs until `take_down`.
    pub fn start(
        script: impl Into<PathBuf>,
        environment: &[(&str, &str)],
        brokers: i32,
    ) -> Result<Self> {
        let environment = environment.iter().map(|&(key, value)| (key.into(), value.into()));
        let environment = environment.collect();
        let kafka = Self { script: script.into(), environment, addresses: Vec::new() };
        kafka.run(&["up", &brokers.to_string()])?;
        kafka.find_brokers()
    }

    /// Deletes the cluster's data, and starts an empty cluster with the same id and addresses.
    pub fn rebuild(&self) -> Result<()> {
        self.run(&["up", &self.broker_count().to_string()]).map(drop)
    }

    /// Stops the cluster and deletes its data.
    pub fn take_down(&self) -> Result<()> {
        self.run(&["down"]).map(drop)
    }

    /// Every broker's address, by broker number.
    pub fn addresses(&self) -> &[SocketAddr] {
        &self.addresses
    }

    /// What a broker has logged since it last started.
    pub fn broker_log(&self, broker: i32) -> Result<String> {
        self.run(&["log", &broker.to_string()])
    }

    /// Every broker's address, by broker number, with commas between.
    pub fn bootstrap(&self) -> String {
        join(&self.addresses)
    }

    /// How many brokers there are, stopped ones included.
    pub fn broker_count(&self) -> i32 {
        self.addresses.len() as i32
    }

    /// The id of a running broker's process.
    pub fn process_id(&self, broker: i32) -> Result<u32> {
        self.address(broker)?;
        let id = self.run(&["process", &broker.to_string()])?;
        id.trim().parse().map_err(|_| Error::new(format!("the script gave {id:?} as a process id")))
    }

    /// Kills a broker. Its partitions move only when the controller misses it, some 4 s later.
    pub fn stop_broker(&self, broker: i32) -> Result<()> {
        self.signal(broker, "KILL")
    }

    /// Has a broker hand over its partitions and exit, and waits until it has.
    pub fn shut_down_broker(&self, broker: i32) -> Result<()> {
        self.signal(broker, "TERM")
    }

    /// Starts a stopped broker, and waits until it serves. It may still be catching up.
    pub fn start_broker(&self, broker: i32) -> Result<()> {
        self.address(broker)?;
        self.run(&["start", &broker.to_string()]).map(drop)
    }

    /// Freezes a broker's process. Unlike an embedded one, it loses its partitions after some 4 s.
    pub fn pause_broker(&self, broker: i32) -> Result<()> {
        self.signal(broker, "STOP")
    }

    /// Thaws a broker's process.
    pub fn resume_broker(&self, broker: i32) -> Result<()> {
        self.signal(broker, "CONT")
    }

    fn find_brokers(mut self) -> Result<Self> {
        let listed = self.run(&["brokers"])?;
        self.addresses = (listed.trim().split(',').map(str::parse).collect::<Result<_, _>>())
            .map_err(|_| Error::new(format!("the script listed {listed:?} as its brokers")))?;
        Ok(self)
    }

    fn signal(&self, broker: i32, signal: &str) -> Result<()> {
        self.address(broker)?;
        self.run(&["signal", &broker.to_string(), signal]).map(drop)
    }

    fn address(&self, broker: i32) -> Result<SocketAddr> {
        let found = (1..).zip(&self.addresses).find(|&(number, _)| number == broker);
        found.map(|(_, &address)| address).ok_or_else(|| {
            let count = self.broker_count();
            Error::new(format!("there is no broker {broker}; the brokers are 1 to {count}"))
        })
    }

    fn run(&self, arguments: &[&str]) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.run_for_bytes(arguments)?).into_owned())
    }

    fn run_for_bytes(&self, arguments: &[&str]) -> Result<Vec<u8>> {
        let output = self.command(arguments).output().map_err(|cause| self.cannot_run(&cause))?;
        if !output.status.success() {
            return Err(Error::new(format!(
                "`{} {}` failed: {}",
                self.script.display(),
                arguments.join(" "),
                String::from_utf8_lossy(&output.stderr).trim()
            )));
        }
        Ok(output.stdout)
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(&self.script);
        command.args(arguments).envs(self.environment.iter().cloned()).stdin(Stdio::null());
        command
    }

    fn cannot_run(&self, cause: &std::io::Error) -> Error {
        let script = self.script.display();
        Error::new(format!("cannot run {script}: {cause}; pass the path of scripts/kafka.sh"))
    }
}

fn join(addresses: &[SocketAddr]) -> String {
    addresses.iter().map(SocketAddr::to_string).collect::<Vec<_>>().join(",")
}
