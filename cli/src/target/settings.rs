//! Producer settings, gathered from files and flags.

use std::path::Path;

use anyhow::{Context, Result, bail};
use kuring::Builder;
use kuring_core::config::{Config, setting_of};
use kuring_testkit::Cluster;

const BOOTSTRAP_SERVERS: &str = "bootstrap.servers";

#[derive(Clone, Default)]
pub(crate) struct Settings {
    pairs: Vec<(String, String)>,
    pub(super) is_embedded: bool,
    pub(super) java_options: String,
}

pub(crate) struct Opened {
    /// It has every setting.
    pub(crate) builder: Builder,
    /// What the library makes of them.
    pub(crate) config: Config,
    /// The cluster that the builder points at, with `--embedded`.
    pub(crate) embedded: Option<Cluster>,
}

impl Settings {
    /// Replaces any earlier value of the setting, under either of its names. The library takes two
    /// names that disagree for a mistake, but here the later is meant to win.
    pub(crate) fn set(&mut self, key: &str, value: &str) {
        self.remove(key);
        self.pairs.push((key.to_owned(), value.to_owned()));
    }

    pub(crate) fn remove(&mut self, key: &str) {
        self.pairs.retain(|(given, _)| setting_of(given) != setting_of(key));
    }

    /// The value that was given for a setting, under either of its names.
    pub(crate) fn given(&self, key: &str) -> Option<&str> {
        let pair = self.pairs.iter().find(|(given, _)| setting_of(given) == setting_of(key));
        pair.map(|(_, value)| value.trim())
    }

    pub(crate) fn pairs(&self) -> &[(String, String)] {
        &self.pairs
    }

    pub(crate) fn is_transactional(&self) -> bool {
        self.given("transactional.id").is_some_and(|id| !id.is_empty())
    }

    pub(super) fn read(&mut self, path: &Path) -> Result<()> {
        Ok(Builder::read_properties(path, true, |key, value, _| {
            Config::check_early(key, value).map(|()| self.set(key, value))
        })?)
    }

    pub(crate) fn open(mut self) -> Result<Opened> {
        let embedded = match (self.given(BOOTSTRAP_SERVERS), self.is_embedded) {
            (Some(_), false) => None,
            (None, true) => {
                let cluster = Cluster::builder().count_only(true).start();
                let cluster = cluster.context("cannot start the embedded cluster")?;
                self.set(BOOTSTRAP_SERVERS, &cluster.bootstrap());
                Some(cluster)
            }
            (Some(_), true) => {
                bail!("--embedded and {BOOTSTRAP_SERVERS} name two clusters; leave one out")
            }
            (None, false) => bail!(
                "no cluster to write to; give --bootstrap-server HOST:PORT, or --embedded to try \
                 the command without Kafka"
            ),
        };
        let builder = Builder::new().set_all(self.pairs).java_options(self.java_options);
        // Building the producer logs the warnings.
        let (config, _) = builder.parse_settings()?;
        Ok(Opened { builder, config, embedded })
    }
}
