//! The clusters of real Kafka that the scenarios run on.

use std::env;
use std::sync::OnceLock;

use anyhow::{Context, Result, anyhow};
use kuring_testkit::internal::RealKafka;

pub(crate) const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/kafka.sh");
pub(crate) const CURRENT_VERSION: &str = "4.4.0";

/// What kind of cluster to start.
#[derive(Clone, Copy)]
pub(crate) struct ClusterSpec {
    pub(crate) version: &'static str,
    pub(crate) brokers: i32,
    /// It also has TLS and SASL listeners, and ACLs.
    pub(crate) is_secure: bool,
    /// The last broker is shut down, so a partition with a replica on it is short of one.
    pub(crate) has_dead_broker: bool,
    /// Feature levels to format with, as `NAME=LEVEL`.
    pub(crate) features: &'static str,
}

impl ClusterSpec {
    pub(crate) const ONE_BROKER: Self = Self {
        version: CURRENT_VERSION,
        brokers: 1,
        is_secure: false,
        has_dead_broker: false,
        features: "",
    };
}

/// The producers' own cluster, on `KAFKA_PORT`, and perhaps an unrelated one 100 ports above it.
/// Both are taken down when this is dropped.
pub(crate) struct Clusters {
    spec: ClusterSpec,
    pub(crate) home: RealKafka,
    other: OnceLock<Result<RealKafka>>,
}

impl Clusters {
    pub(crate) fn start(spec: ClusterSpec) -> Result<Self> {
        let home = start(spec, base_port()?, &[])?;
        let clusters = Self { spec, home, other: OnceLock::new() };
        if spec.has_dead_broker {
            clusters.home.shut_down_broker(spec.brokers)?;
        }
        Ok(clusters)
    }

    /// A lone broker like the home cluster's, with another cluster id. The first call starts it.
    pub(crate) fn other(&self) -> Result<&RealKafka> {
        let other = self.other.get_or_init(|| {
            // With no KAFKA_DIR, the script names a directory after the port.
            let variables = [("KAFKA_CLUSTER_ID", "kuringTestClusterId01A"), ("KAFKA_DIR", "")];
            start(ClusterSpec { brokers: 1, ..self.spec }, base_port()? + 100, &variables)
        });
        other.as_ref().map_err(|error| anyhow!("the second cluster did not start: {error:#}"))
    }

    pub(crate) fn other_if_started(&self) -> Option<&RealKafka> {
        self.other.get()?.as_ref().ok()
    }
}

impl Drop for Clusters {
    fn drop(&mut self) {
        for kafka in [&self.home].into_iter().chain(self.other_if_started()) {
            if let Err(error) = kafka.take_down() {
                eprintln!("{error}");
            }
        }
    }
}

/// The default is that of .ci/full, away from a developer's own cluster, which would be replaced.
fn base_port() -> Result<u16> {
    env::var("KAFKA_PORT").map_or(Ok(19900), |port| port.parse().context("KAFKA_PORT is no port"))
}

fn start(spec: ClusterSpec, port: u16, variables: &[(&str, &str)]) -> Result<RealKafka> {
    let port = port.to_string();
    let environment = [
        ("KAFKA_PORT", &*port),
        ("KAFKA_VERSION", spec.version),
        ("KAFKA_SECURE", if spec.is_secure { "1" } else { "" }),
        ("KAFKA_FEATURES", spec.features),
        // These brokers live too briefly for Java's optimizing compiler to earn its CPU back.
        ("KAFKA_OPTS", "-XX:TieredStopAtLevel=1"),
    ];
    Ok(RealKafka::start(SCRIPT, &[&environment, variables].concat(), spec.brokers)?)
}
