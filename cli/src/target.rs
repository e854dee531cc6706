//! The flags that say which cluster to write to, and with which settings.

pub(crate) mod jvm;
mod settings;

use std::path::PathBuf;

use anyhow::{Context, Result};

pub(crate) use self::settings::{Opened, Settings};

#[derive(Clone, clap::Args)]
pub(crate) struct Target {
    /// Brokers to connect to, separated by commas
    #[arg(long, value_name = "HOST:PORT")]
    bootstrap_server: Option<String>,

    /// Write to a broker inside this process, which checks and counts what it receives
    #[arg(long, conflicts_with = "bootstrap_server")]
    embedded: bool,

    /// A properties file of producer settings
    #[arg(long = "command-config", visible_alias = "producer.config", value_name = "FILE")]
    config_file: Option<PathBuf>,

    /// A producer setting, such as acks=1, which beats the file's; may be repeated
    #[arg(long = "command-property", value_name = "KEY=VALUE", value_parser = key_and_optional_value)]
    properties: Vec<(String, String)>,
}

impl Target {
    /// Adds a setting that beats any `--command-property` for the same key.
    pub(crate) fn set(&mut self, key: &str, value: &str) {
        self.properties.push((key.to_owned(), value.to_owned()));
    }

    /// Reads the file, and lays the flags over it.
    pub(crate) fn settings(&self) -> Result<Settings> {
        let mut settings = Settings::default();
        if let Some(path) = &self.config_file {
            settings.read(path)?;
        }
        for (key, value) in &self.properties {
            settings.set(key, value);
        }
        if let Some(address) = &self.bootstrap_server {
            settings.set("bootstrap.servers", address);
        }
        settings.is_embedded = self.embedded;
        settings.java_options = jvm::options();
        Ok(settings)
    }
}

/// Parses a `KEY=VALUE` argument. The value keeps its spaces, and any further `=`.
pub(crate) fn key_and_value(argument: &str) -> Result<(String, String)> {
    let (key, value) = argument.split_once('=').context("expected KEY=VALUE")?;
    Ok((key.trim().to_owned(), value.to_owned()))
}

/// As in the Java tools, a key alone has an empty value.
pub(crate) fn key_and_optional_value(argument: &str) -> Result<(String, String)> {
    key_and_value(argument).or_else(|_| Ok((argument.trim().to_owned(), String::new())))
}
