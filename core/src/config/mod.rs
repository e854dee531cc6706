//! Settings: parsed from strings, checked against each other, and then fixed.
//!
//! `table` defines every key once, and `keys` looks the user's keys up in it. `given` applies them,
//! with their `references` resolved, and `reconcile` then applies the rules between settings. `page`
//! writes `docs/settings.md` from the same table. This layer uses only `types` and what is below it,
//! and reads no file.

mod cpus;
mod given;
mod jaas;
mod kerberos;
mod keys;
mod names;
mod oauth;
mod page;
mod parse;
mod reconcile;
mod references;
mod security;
mod table;
mod tls;
mod variables;

use std::time::Duration;

pub use crate::base::address::Address;
pub use crate::protocol::compression::Compression;
use crate::protocol::compression::LZ4_FAST;
pub use cpus::CpuList;
pub use given::KEYS_MAX;
pub use jaas::{LoginModule, client_modules};
pub use kerberos::Kerberos;
pub use names::{is_secret, setting_of, shown_value};
pub use oauth::{Assertion, MetadataService, OAuth, Refresh};
pub use page::reference_page;
pub use references::{Provider, Reference, Resolve};
pub use security::{MechanismName, Sasl, Secret, Security, system_properties};
pub use tls::{Store, Tls};
pub use variables::Variable;

use crate::base::time::Backoff;
use crate::types::error::{Error, ErrorKind, Failure};
use given::Given;

/// How many of a producer's batches a broker remembers for each partition.
pub(crate) const BROKER_MEMORY_BATCHES: usize = 5;

/// The status looks at every partition, so it is worked out this often at most.
pub(crate) const STATUS_INTERVAL: Duration = Duration::from_millis(250);

/// A producer's settings. The tables in `table/` describe each.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[expect(missing_docs, reason = "the table documents each setting once")]
pub struct Config {
    pub bootstrap: Vec<Address>,
    pub client_id: Option<String>,
    pub acks: i16,
    pub idempotent: bool,
    pub retries: u32,
    pub in_flight_max: usize,
    pub connections_per_broker: usize,
    pub linger: Duration,
    pub batch_size: Option<usize>,
    pub buffer_memory: usize,
    pub buffer_path: Option<String>,
    pub locks_buffer: bool,
    pub reports_recovered: bool,
    pub block_max: Duration,
    pub request_size_max: usize,
    /// How long the client waits for an answer.
    pub request_timeout: Duration,
    /// How long a Produce request lets the broker wait for its replicas: `request.timeout.ms`. It is
    /// less than `request_timeout` only among settings in librdkafka's names.
    pub broker_timeout: Duration,
    pub socket_timeout: Option<Duration>,
    pub delivery_timeout: Duration,
    pub retry_backoff: Backoff,
    pub reconnect_backoff: Backoff,
    pub setup_timeout: Backoff,
    pub metadata_age_max: Duration,
    /// `topic.metadata.refresh.interval.ms`, until it is merged into `metadata_age_max`.
    pub refresh_interval: Option<Duration>,
    pub backend: BackendChoice,
    pub zero_copy_from: Option<usize>,
    pub sender_cpus: Option<CpuList>,
    pub thread_cpus: Option<CpuList>,
    pub sender_spins: bool,
    pub gapless: bool,
    pub transactional_id: Option<String>,
    pub transaction_timeout: Duration,
    /// The producer only ends another's prepared transaction, so it must not fence the transactional
    /// id. No setting gives this.
    pub only_ends_prepared: bool,
    pub compression: Compression,
    pub compression_threads: usize,
    pub partitioning: Partitioning,
    pub ignore_keys: bool,
    pub adaptive: bool,
    pub rack: Option<String>,
    pub rack_aware: bool,
    pub availability_timeout: Option<Duration>,
    pub auto_create_topics: bool,
    pub waits_for_metadata: bool,
    pub topic_idle_max: Duration,
    /// Where a partition's very first batch starts. No setting changes it from 0; tests do, to
    /// reach the wrap at 2^31.
    pub first_sequence: i32,
    /// `None` for `metadata.recovery.strategy=none`.
    pub rebootstrap_after: Option<Duration>,
    pub connection_idle_max: Option<Duration>,
    pub canonical_bootstrap: bool,
    pub resolve_timeout: Option<Duration>,
    /// The program has a hook for addresses, so even an IP address is looked up. No setting gives this.
    pub rewrites_addresses: bool,
    pub send_buffer: Option<usize>,
    pub receive_buffer: Option<usize>,
    pub security: Security,
    /// The settings are in librdkafka's names and choose no partitioner. Their author may expect a
    /// key on librdkafka's partition or on Java's, so a send that needs the choice is refused.
    pub key_placement_is_ambiguous: bool,
    /// Idempotence is on only as kuring's default: the settings are in librdkafka's names, where it
    /// is off, and ask for neither it nor anything that needs it. If the cluster cannot give a
    /// producer id, the sender warns and goes on without one.
    pub idempotence_is_optional: bool,
    /// `retries` was given among settings in librdkafka's names, so the failures that librdkafka
    /// does not count as a retry do not count here either.
    pub retries_count_as_librdkafka: bool,
    /// `metadata.cluster.check.enable`: check that each connection reached the cluster, and the
    /// broker, that it was meant for.
    pub checks_cluster: bool,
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
    /// A send that opens a batch does not wake a sender that will wake by itself within this time. It
    /// is bounded, because the status has to show the batch's age.
    pub(crate) fn light_sleep_max(&self) -> Duration {
        self.linger.min(STATUS_INTERVAL)
    }

    /// Whether the sender leaves a standby in each partition that it sends from, until a record takes it.
    /// A transaction's commit has to find the rings empty.
    pub(crate) fn keeps_standbys(&self) -> bool {
        self.sender_spins && self.linger.is_zero() && self.transactional_id.is_none()
    }

    /// Whether keyless records should prefer a leader whose `broker.rack` is this.
    pub(crate) fn prefers_rack(&self, rack: &str) -> bool {
        self.rack_aware && self.rack.as_deref() == Some(rack)
    }

    /// The setting that [`request_timeout`](Self::request_timeout) comes from.
    pub(crate) fn request_timeout_setting(&self) -> &'static str {
        match self.request_timeout == self.broker_timeout {
            true => "request.timeout.ms",
            false => "socket.timeout.ms",
        }
    }

    /// Applies `settings` over the defaults, and logs a warning for each that is not followed.
    /// Of two values for one key the later wins.
    pub fn parse<K: AsRef<str>, V: AsRef<str>>(settings: &[(K, V)]) -> Result<Self, Error> {
        let (config, warnings) = Self::parse_with_warnings(settings)?;
        for warning in warnings {
            tracing::warn!("{warning}");
        }
        Ok(config)
    }

    /// Like [`parse`](Self::parse), but returns the warnings.
    pub fn parse_with_warnings<K: AsRef<str>, V: AsRef<str>>(
        settings: &[(K, V)],
    ) -> Result<(Self, Vec<String>), Error> {
        Self::parse_resolving(settings, &|_| Err("only a builder reads config providers".into()))
    }

    /// The same, with `resolve` to read what each reference to a config provider stands for.
    pub fn parse_resolving<K: AsRef<str>, V: AsRef<str>>(
        settings: &[(K, V)],
        resolve: Resolve<'_>,
    ) -> Result<(Self, Vec<String>), Error> {
        let settings = settings.iter().map(|(key, value)| (key.as_ref(), value.as_ref()));
        let mut warnings = Vec::new();
        let given = Given::new(settings, resolve, &mut warnings)?;
        let mut config = given.over_defaults(&mut warnings)?;
        config.reconcile(&given, &mut warnings)?;
        Ok((config, warnings))
    }

    /// Checks one setting as if the others gave it effect. A value with a reference passes.
    pub fn check(key: &str, value: &str) -> Result<(), Error> {
        Given::check_alone(key, value)
    }

    /// Checks what is wrong with one setting whatever the others are, for a caller that can say where
    /// it was written. So the value of a key of TLS or SASL passes.
    pub fn check_early(key: &str, value: &str) -> Result<(), Error> {
        if Given::depends_on_protocol(key.trim()) { Ok(()) } else { Self::check(key, value) }
    }
}

/// The error for a bad setting.
pub fn invalid(problem: impl Into<String>) -> Error {
    Failure::new(ErrorKind::Config, problem).into()
}
