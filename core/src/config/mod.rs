//! Settings: parsed from strings, checked against each other, and then fixed.

mod address;
mod parse;
mod table;

use std::time::Duration;

pub use address::Address;
pub use table::reference_page;

use crate::error::{Error, ErrorKind, Failure, quoted};
use crate::time::Backoff;
use table::SETTINGS;

/// How many of a producer's batches a broker remembers for each partition.
pub(crate) const BROKER_MEMORY_BATCHES: usize = 5;

/// A producer's settings. The table in `table.rs` describes each.
#[derive(Clone, Debug, Default)]
#[expect(missing_docs, reason = "the table documents each setting once")]
pub struct Config {
    pub bootstrap: Vec<Address>,
    pub client_id: Option<String>,
    pub acks: i16,
    pub idempotent: bool,
    pub retries: u32,
    pub in_flight_max: usize,
    pub linger: Duration,
    pub batch_size: Option<usize>,
    pub buffer_memory: usize,
    pub block_max: Duration,
    pub request_size_max: usize,
    pub request_timeout: Duration,
    pub delivery_timeout: Duration,
    pub retry_backoff: Backoff,
    pub reconnect_backoff: Backoff,
    pub setup_timeout: Backoff,
    pub metadata_age_max: Duration,
    pub backend: BackendChoice,
    pub sender_cpu: Option<usize>,
    pub sender_spins: bool,
    pub gapless: bool,
    pub compression: Compression,
    pub compression_threads: usize,
    pub partitioning: Partitioning,
    pub ignore_keys: bool,
    pub adaptive: bool,
    pub availability_timeout: Option<Duration>,
    pub auto_create_topics: bool,
    pub topic_idle_max: Duration,
    /// `None` for `metadata.recovery.strategy=none`.
    pub rebootstrap_after: Option<Duration>,
    pub connection_idle_max: Option<Duration>,
    pub canonical_bootstrap: bool,
    pub send_buffer: Option<usize>,
    pub receive_buffer: Option<usize>,
    /// The settings are in librdkafka's names and choose no partitioner, so their author may
    /// expect keys to land where librdkafka puts them.
    pub warn_of_key_placement: bool,
}

/// The codec, with its level.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[expect(missing_docs, reason = "the variants are the values of compression.type")]
pub enum Compression {
    #[default]
    None,
    Gzip(u32),
    Snappy,
    Lz4(u32),
    Zstd(i32),
}

/// How a record that names no partition gets one. All but the first two are librdkafka's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[expect(missing_docs, reason = "the variants are the values of partitioner")]
pub enum Partitioning {
    /// Java's, which librdkafka calls `murmur2_random`.
    #[default]
    Java,
    RoundRobin,
    Random,
    Consistent,
    ConsistentRandom,
    Murmur2,
    Fnv1a,
    Fnv1aRandom,
}

/// The value of `io.backend`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum BackendChoice {
    /// io_uring where the kernel allows it, or else poll.
    #[default]
    Auto,
    /// io_uring or an error.
    IoUring,
    /// epoll or kqueue.
    Poll,
}

impl Config {
    /// Applies `settings` over the defaults. Of two values for one key the later wins.
    pub fn parse<K: AsRef<str>, V: AsRef<str>>(settings: &[(K, V)]) -> Result<Self, Error> {
        let mut given = [None; SETTINGS.len()];
        for (key, value) in settings {
            given[table::position(key.as_ref().trim())?] = Some(value.as_ref().trim());
        }
        let mut config = Self {
            adaptive: true,
            auto_create_topics: true,
            topic_idle_max: Duration::from_secs(300),
            rebootstrap_after: Some(Duration::from_secs(300)),
            connection_idle_max: Some(Duration::from_secs(540)),
            ..Self::default()
        };
        for (setting, given) in SETTINGS.iter().zip(given) {
            let Some(value) = given.or(setting.default.value()) else { continue };
            (setting.apply)(&mut config, value).map_err(|problem| {
                invalid(format!("{}={}: {problem}", setting.key, quoted(value)))
            })?;
        }
        config.reconcile(|key| table::position(key).is_ok_and(|at| given[at].is_some()))?;
        Ok(config)
    }

    /// The Java client's rules for settings that depend on each other.
    fn reconcile(&mut self, is_given: impl Fn(&str) -> bool) -> Result<(), Error> {
        if self.bootstrap.is_empty() {
            return Err(invalid("bootstrap.servers is required: give at least one host:port"));
        }
        if self.idempotent && self.in_flight_max > BROKER_MEMORY_BATCHES {
            return Err(invalid(format!(
                "max.in.flight.requests.per.connection={} is above the {BROKER_MEMORY_BATCHES} \
                 that idempotence allows; lower it or set enable.idempotence=false",
                self.in_flight_max
            )));
        }
        if self.idempotent && (self.acks != -1 || self.retries == 0) {
            if is_given("enable.idempotence") {
                return Err(invalid(
                    "enable.idempotence=true needs acks=all and retries above 0; change those or \
                     set enable.idempotence=false",
                ));
            }
            self.idempotent = false;
        }
        let one_attempt = self.linger + self.request_timeout;
        if self.delivery_timeout < one_attempt {
            if is_given("delivery.timeout.ms") {
                return Err(invalid(format!(
                    "delivery.timeout.ms ({:?}) must be at least linger.ms + request.timeout.ms \
                     ({one_attempt:?}); raise it or lower those",
                    self.delivery_timeout
                )));
            }
            self.delivery_timeout = one_attempt;
        }
        if is_given("reconnect.backoff.ms") && !is_given("reconnect.backoff.max.ms") {
            self.reconnect_backoff.max = self.reconnect_backoff.base;
        }
        Ok(())
    }
}

fn invalid(problem: impl Into<String>) -> Error {
    Failure::new(ErrorKind::Config, problem).into()
}
