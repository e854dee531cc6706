//! kcat's settings: librdkafka's defaults, then files and flags.

use std::env;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use clap::ArgMatches;
use kuring::Builder;
use kuring_core::config::{Config, shown_value};

use super::flags::Flags;
use crate::console;
use crate::target::{Settings, key_and_value};

const PARTITIONER: &str = "consistent_random";
/// Where librdkafka's defaults are not the library's. Idempotence is left on, since these names make
/// the library do without it on a cluster that cannot give it.
const DEFAULTS: [(&str, &str); 8] = [
    ("client.id", "rdkafka"),
    ("connections.max.idle.ms", "0"),
    ("message.max.bytes", "1000000"),
    ("message.timeout.ms", "300000"),
    ("partitioner", PARTITIONER),
    ("reconnect.backoff.ms", "100"),
    ("reconnect.backoff.max.ms", "10000"),
    ("socket.connection.setup.timeout.ms", "30000"),
];
const DEFAULT_PORT: u16 = 9092;
/// `-F` with one of these only stops the search for a file in the home folder.
const NO_FILE: [&str; 2] = ["-", "none"];

enum Source<'a> {
    File(&'a Path),
    Property(&'a str),
    Codec(&'a str),
}

pub(super) fn gather(flags: &Flags, matches: &ArgMatches) -> Result<Settings> {
    let mut settings = Settings::default();
    DEFAULTS.iter().for_each(|(key, value)| settings.set(key, value));
    if let Some(path) = implied_file(flags) {
        console::remark(format_args!("reading settings from {}", path.display()));
        read(&mut settings, &path)?;
    }
    for source in in_order(flags, matches) {
        match source {
            Source::File(path) if is_no_file(path) => {}
            Source::File(path) => read(&mut settings, path)?,
            Source::Property("dump") => {}
            Source::Property(property) => {
                let (key, value) = key_and_value(property).context("-X")?;
                set(&mut settings, &key, &value)?;
            }
            Source::Codec(codec) => set(&mut settings, "compression.codec", codec)?,
        }
    }
    if let Some(brokers) = &flags.brokers {
        set(&mut settings, "bootstrap.servers", brokers)?;
    }
    // An empty `partitioner.class` has replaced the default, and chooses nothing.
    if settings.given("partitioner") == Some("") {
        settings.set("partitioner", PARTITIONER);
    }
    // kcat waits for room as long as the records ahead of it may take.
    if settings.given("max.block.ms").is_none() {
        let wait = message_timeout(&settings).as_millis().min(i64::MAX as u128);
        settings.set("max.block.ms", &wait.to_string());
    }
    Ok(settings)
}

pub(super) fn message_timeout(settings: &Settings) -> Duration {
    let millis = settings.given("message.timeout.ms").and_then(|millis| millis.parse().ok());
    millis.filter(|millis| *millis > 0).map_or(Duration::MAX, Duration::from_millis)
}

pub(super) fn dump(settings: &Settings) {
    let mut pairs = settings.pairs().to_vec();
    pairs.sort();
    for (key, value) in &pairs {
        console::print(format_args!("{key} = {}", shown_value(key, value.trim())));
    }
}

/// Of `-F`, `-X` and `-z`, the later wins.
fn in_order<'a>(flags: &'a Flags, matches: &ArgMatches) -> impl Iterator<Item = Source<'a>> {
    let places = |flag| matches.indices_of(flag).into_iter().flatten();
    let files = flags.config_files.iter().map(|path| Source::File(path));
    let properties = flags.properties.iter().map(|property| Source::Property(property));
    let codecs = flags.codecs.iter().map(|codec| Source::Codec(codec));
    let mut sources: Vec<_> = places("config_files").zip(files).collect();
    sources.extend(places("properties").zip(properties).chain(places("codecs").zip(codecs)));
    sources.sort_by_key(|(place, _)| *place);
    sources.into_iter().map(|(_, source)| source)
}

/// The file that is read when `-F` names none.
fn implied_file(flags: &Flags) -> Option<PathBuf> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let in_home = || {
        let folder = variable("HOME").filter(|_| flags.config_files.is_empty())?.join(".config");
        ["kcat.conf", "kafkacat.conf"]
            .map(|name| folder.join(name))
            .into_iter()
            .find(|p| p.exists())
    };
    let is_wanted = flags.config_files.iter().all(|path| is_no_file(path));
    is_wanted.then(|| variable("KCAT_CONFIG").or(variable("KAFKACAT_CONFIG")).or_else(in_home))?
}

fn is_no_file(path: &Path) -> bool {
    NO_FILE.iter().any(|name| path.as_os_str() == *name)
}

/// kcat undoes only the two escapes that Java adds when it writes a file.
fn read(settings: &mut Settings, path: &Path) -> Result<()> {
    Ok(Builder::read_properties(path, false, |key, value, _| {
        set(settings, key, &value.trim_end().replace("\\:", ":").replace("\\=", "="))
    })?)
}

/// Gives a setting the meaning that it has in librdkafka, where the library would take Java's.
fn set(settings: &mut Settings, key: &str, value: &str) -> Result<()> {
    let (key, value) = match key {
        "bootstrap.servers" | "metadata.broker.list" => (key, with_ports(value)),
        "delivery.timeout.ms" | "topic.delivery.timeout.ms" => ("message.timeout.ms", value.into()),
        _ => (key, value.to_owned()),
    };
    Config::check_early(key, &value)?;
    settings.set(key, &value);
    Ok(())
}

fn with_ports(brokers: &str) -> String {
    let with_port = |broker: &str| {
        let host = broker.split_once("://").map_or(broker, |(_, rest)| rest);
        let has_port = host.contains(':') && !host.ends_with(']');
        if has_port { broker.to_owned() } else { format!("{broker}:{DEFAULT_PORT}") }
    };
    let brokers = brokers.split([',', ' ', '\t']).filter(|broker| !broker.is_empty());
    brokers.map(with_port).collect::<Vec<_>>().join(",")
}
