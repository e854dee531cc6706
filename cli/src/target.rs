//! The flags that say which cluster to write to, and with which settings.

use anyhow::{Context, Result, bail};
use kuring::{Builder, Producer};
use kuring_testkit::Cluster;

const BOOTSTRAP_SERVERS: &str = "bootstrap.servers";

#[derive(Clone, clap::Args)]
pub(crate) struct Target {
    /// Brokers to connect to, separated by commas
    #[arg(long, value_name = "HOST:PORT")]
    bootstrap_server: Option<String>,

    /// Write to a broker inside this process, which checks and counts what it receives
    #[arg(long, conflicts_with = "bootstrap_server")]
    embedded: bool,

    /// A producer setting, such as acks=1; may be repeated
    #[arg(long = "command-property", value_name = "KEY=VALUE", value_parser = key_and_value)]
    properties: Vec<(String, String)>,
}

impl Target {
    /// Adds a setting that beats any `--command-property` for the same key.
    pub(crate) fn set(&mut self, key: &str, value: &str) {
        self.properties.push((key.to_owned(), value.to_owned()));
    }

    /// The value that was given for a setting, if one was.
    pub(crate) fn given(&self, key: &str) -> Option<&str> {
        self.properties.iter().rfind(|(given, _)| given == key).map(|(_, value)| value.trim())
    }

    /// A builder with every setting, and the embedded cluster that it points at, if there is one.
    pub(crate) fn open(&self) -> Result<(Builder, Option<Cluster>)> {
        let address = self.bootstrap_server.as_deref().or(self.given(BOOTSTRAP_SERVERS));
        let (address, cluster) = match (address, self.embedded) {
            (Some(address), false) => (address.to_owned(), None),
            (None, true) => {
                let cluster = Cluster::builder().count_only(true).start();
                let cluster = cluster.context("cannot start the embedded cluster")?;
                (cluster.bootstrap(), Some(cluster))
            }
            (Some(_), true) => {
                bail!("--embedded and {BOOTSTRAP_SERVERS} name two clusters; leave one out")
            }
            (None, false) => bail!(
                "no cluster to write to; give --bootstrap-server HOST:PORT, or --embedded to try \
                 the command without Kafka"
            ),
        };
        let settings = self.properties.iter().filter(|(key, _)| key != BOOTSTRAP_SERVERS);
        let set = |builder: Builder, (key, value): &(String, String)| builder.set(key, value);
        Ok((settings.fold(Producer::builder(address), set), cluster))
    }
}

/// Parses a `KEY=VALUE` argument. The value keeps its spaces, and any further `=`.
pub(crate) fn key_and_value(argument: &str) -> Result<(String, String)> {
    let (key, value) = argument.split_once('=').context("expected KEY=VALUE")?;
    Ok((key.trim().to_owned(), value.to_owned()))
}
