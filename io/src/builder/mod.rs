//! `Builder`, which collects settings and starts a producer from them.
//!
//! It is the top layer, and may use every other module. The core's `Config` parses and checks the
//! settings.

mod addresses;
mod driven;
mod interceptors;
mod prepared;
mod properties;
mod providers;
mod sasl;
mod setters;
mod shared;
mod sources;
#[cfg(test)]
mod tests;
mod threads;
#[cfg(feature = "tls")]
mod tls;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use kuring_core::accumulator::Sink;
use kuring_core::accumulator::partitioner::Partitioner;
use kuring_core::config::{Config, Secret, Variable};
use kuring_core::types::error::{Error, ErrorKind, Failure};
use kuring_core::types::outcome::Outcome;

pub use setters::{Acks, Compression};

use self::shared::{SharedPartitioner, SharedTokenProvider};
use crate::interceptor::RawChain;
use crate::net::OwnTls;
use crate::net::resolver::AddressHook;
use crate::outcome_queue::OutcomeQueue;
use crate::producer::Producer;
use crate::runtime::event_loop::Plan;
use crate::sasl::{Hooks, Mechanism, TokenProvider};
use crate::sys::threads::{StartHook, Threads};
use crate::transaction::TransactionalProducer;

static PRODUCERS_NAMED: AtomicU64 = AtomicU64::new(0);

/// The settings of a [`Producer`] that is not built yet. Made by [`Producer::builder`] or
/// [`Builder::new`].
///
/// To build a second producer, clone the builder. Clones have their own settings, and share the
/// listener, the partitioner, the interceptors and the token provider. Producers take turns to call a
/// shared listener or token provider, so one call that blocks holds up the others. For that reason a
/// forked child needs its own: the fork may have come in the middle of a call.
///
/// ```
/// # use std::time::Duration;
/// # use kuring::{ErrorKind, Producer};
/// # let cluster = kuring_testkit::Cluster::start(1)?;
/// let producer = Producer::builder(cluster.bootstrap())
///     .linger(Duration::from_micros(250))
///     .set("max.request.size", 4 << 20)
///     .build()?;
///
/// let misspelt = Producer::builder(cluster.bootstrap()).set("linger", 1).build().unwrap_err();
/// assert_eq!(misspelt.kind(), ErrorKind::Config);
/// assert!(misspelt.to_string().ends_with("did you mean linger.ms?"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Default)]
#[must_use = "a builder does nothing until build() is called"]
pub struct Builder {
    settings: Vec<(String, String)>,
    /// Those of the settings that came from the environment.
    variables: Vec<Variable>,
    address_hook: Option<AddressHook>,
    start_hook: Option<StartHook>,
    own_tls: OwnTls,
    sink: Sink,
    interceptors: RawChain,
    partitioner: Option<SharedPartitioner>,
    token_provider: Option<SharedTokenProvider>,
    sasl_mechanism: Option<Arc<dyn Mechanism>>,
    system_properties: Vec<(String, Secret)>,
}

impl Producer {
    /// Starts on the settings for a producer. `bootstrap_servers` is one or more `host:port`,
    /// separated by commas.
    pub fn builder(bootstrap_servers: impl AsRef<str>) -> Builder {
        Builder::new().set("bootstrap.servers", bootstrap_servers.as_ref())
    }
}

impl Builder {
    /// Starts with no settings, for when `bootstrap.servers` comes from a [map](Self::set_all), the
    /// [environment](Self::env) or a [file](Self::properties_file).
    pub fn new() -> Self {
        Self::default()
    }

    /// Gives a setting by the Java client's name for it. `docs/settings.md` lists them all.
    ///
    /// A later value for a key replaces an earlier one. An unknown key or a bad value makes
    /// [`build`](Self::build) fail.
    pub fn set(mut self, key: impl AsRef<str>, value: impl fmt::Display) -> Self {
        self.settings.push((key.as_ref().to_owned(), value.to_string()));
        self
    }

    /// Pins the sender thread to `cpu`, keeps it spinning there, and turns lingering off.
    ///
    /// No send then makes a system call, at the price of that whole core. It is short for
    /// `sender.cpu`, `sender.idle=spin` and `linger.ms=0`.
    pub fn low_latency(self, cpu: usize) -> Self {
        self.set("sender.cpu", cpu).set("sender.idle", "spin").set("linger.ms", 0)
    }

    /// Calls `listener` with the token and the outcome of every record that has a
    /// [token](crate::Record::token), in order within each partition.
    ///
    /// It runs on the sender thread, so nothing is sent while it runs. It may send records, but a
    /// call that would have to wait returns [`WouldDeadlock`](ErrorKind::WouldDeadlock). If
    /// it panics, the panic is caught and it is told the next outcome.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use kuring::{Producer, Record};
    /// # let cluster = kuring_testkit::Cluster::start(1)?;
    /// let (report, reports) = std::sync::mpsc::channel();
    /// let producer = Producer::builder(cluster.bootstrap())
    ///     .listener(move |token, outcome| drop(report.send((token, outcome.result().is_ok()))))
    ///     .build()?;
    /// producer.topic("ticks")?.send(Record::new("101.5").token(7))?;
    /// assert_eq!(reports.recv()?, (7, true));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn listener(mut self, listener: impl FnMut(u64, &Outcome<'_>) + Send + 'static) -> Self {
        self.sink = Sink::listener(listener);
        self
    }

    /// Places the records that name no partition by your own rule, whatever the settings choose.
    ///
    /// ```
    /// # use kuring::{Producer, Record, TopicView};
    /// # let cluster = kuring_testkit::Cluster::start(1)?;
    /// # cluster.create_topic("orders", 4)?;
    /// let vip_first = |topic: &TopicView<'_>, key: Option<&[u8]>, _: Option<&[u8]>| match key? {
    ///     b"vip" => Some(0),
    ///     key => Some(topic.partition_for_key(key)),
    /// };
    /// let producer = Producer::builder(cluster.bootstrap()).partitioner(vip_first).build()?;
    /// assert_eq!(producer.send("orders", Record::new("paid").key("vip"))?.wait()?.partition(), 0);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn partitioner(mut self, partitioner: impl Partitioner) -> Self {
        self.partitioner = Some(SharedPartitioner::new(partitioner));
        self
    }

    /// Gives the source of tokens for `sasl.mechanism=OAUTHBEARER`.
    /// [`BearerToken`](crate::BearerToken) has an example.
    pub fn token_provider(mut self, provider: impl TokenProvider) -> Self {
        self.token_provider = Some(SharedTokenProvider::new(provider));
        self
    }

    /// Maps the slab and starts the sender thread, which begins to connect. It does not wait for
    /// the cluster; [`Topic::ready`](crate::Topic::ready) does.
    ///
    /// # Errors
    /// [`Config`](ErrorKind::Config) for a bad setting, which includes a certificate that cannot be
    /// read and CPUs that the kernel does not allow. [`System`](ErrorKind::System) if
    /// memory, a thread or the chosen `io.backend` is refused.
    pub fn build(self) -> Result<Producer, Error> {
        let config = self.plain_config()?;
        self.start(config)
    }

    /// Like [`build`](Self::build), for a producer that sends in transactions. It begins at once to
    /// fence every earlier producer with its [`transactional_id`](Self::transactional_id). That aborts
    /// a transaction which one of them prepared, so [commit it](Self::commit_prepared) first.
    ///
    /// # Errors
    /// As for `build`, and if there is no `transactional.id`.
    pub fn build_transactional(self) -> Result<TransactionalProducer, Error> {
        let config = self.transactional_config()?;
        let block_max = config.block_max;
        Ok(TransactionalProducer::new(self.start(config)?, block_max))
    }

    /// Like [`build`](Self::build), with a queue from which your own loop takes the outcomes of
    /// records that have a [token](crate::Record::token).
    ///
    /// # Errors
    /// As for `build`, and if a [`listener`](Self::listener) was given too.
    pub fn build_polled(mut self) -> Result<(Producer, OutcomeQueue), Error> {
        self.report_to_queue()?;
        let producer = self.build()?;
        let queue = OutcomeQueue::new(producer.accumulator().clone())?;
        Ok((producer, queue))
    }

    /// For the `kuring` command, and no part of the API: what the settings come to, with their
    /// references resolved, and the warnings that `build` logs.
    #[doc(hidden)]
    pub fn parse_settings(&self) -> Result<(Config, Vec<String>), Error> {
        Config::parse_resolving(&self.settings, &providers::resolve)
            .map_err(|error| self.with_variables_named(error))
    }

    fn config(&self) -> Result<Config, Error> {
        let (config, warnings) = self.parse_settings()?;
        warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        Ok(config)
    }

    fn plain_config(&self) -> Result<Config, Error> {
        let config = self.config()?;
        if config.transactional_id.is_some() {
            let what = "transactional.id is set, and this producer has no transactions; remove \
                        the key, or use build_transactional(), or in C kuring_producer_new_transactional";
            return Err(Failure::new(ErrorKind::Config, what).into());
        }
        Ok(config)
    }

    fn transactional_config(&self) -> Result<Config, Error> {
        let config = self.config()?;
        if config.transactional_id.is_none() {
            let what = "transactional.id is required: give a name that is this instance's alone, \
                        and stays the same when it restarts";
            return Err(Failure::new(ErrorKind::Config, what).into());
        }
        Ok(config)
    }

    fn report_to_queue(&mut self) -> Result<(), Error> {
        if let Sink::Listener(_) = std::mem::replace(&mut self.sink, Sink::Queue) {
            let what = "outcomes go to a listener or to a polled queue, not both; use build()";
            return Err(Failure::new(ErrorKind::Config, what).into());
        }
        Ok(())
    }

    fn start(self, config: Config) -> Result<Producer, Error> {
        self.plan(config)
            .and_then(Producer::start)
            .map_err(|error| self.with_variables_named(error))
    }

    fn plan(&self, mut config: Config) -> Result<Plan, Error> {
        config.client_id.get_or_insert_with(|| match &config.transactional_id {
            Some(id) => format!("producer-{id}"),
            None => format!("producer-{}", PRODUCERS_NAMED.fetch_add(1, Ordering::Relaxed) + 1),
        });
        config.rewrites_addresses = self.address_hook.is_some();
        config.security.sasl.system_properties = self.system_properties.clone();
        #[cfg(feature = "tls")]
        self.fall_back_on_jvm_truststore(&mut config.security);
        Ok(Plan {
            threads: Threads::new(&config, self.start_hook.clone())?,
            config,
            address_hook: self.address_hook.clone(),
            own_tls: self.own_tls.clone(),
            sink: self.sink.clone(),
            observer: self.interceptors.observer(),
            partitioner: self.partitioner.as_ref().map(SharedPartitioner::handle),
            login_hooks: Hooks {
                mechanism: self.sasl_mechanism.clone(),
                token_provider: self.token_provider.as_ref().map(SharedTokenProvider::handle),
            },
        })
    }
}

/// Shows keys and not values, since a value may be a secret.
impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let keys: Vec<&str> = self.settings.iter().map(|(key, _)| key.as_str()).collect();
        f.debug_struct("Builder").field("keys", &keys).field("sink", &self.sink).finish()
    }
}
