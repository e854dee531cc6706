use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::time::Duration;

use super::Cluster;
use super::security::Security;
#[cfg(feature = "tls")]
use super::tls::Tls;
use crate::model::ModelConfig;
use crate::{Error, KafkaVersion, Quirk, SaslConfig};

/// The settings of a [`Cluster`] that is yet to start.
///
/// ```
/// use kuring_testkit::{Cluster, KafkaVersion};
///
/// let cluster = Cluster::builder().brokers(3).version(KafkaVersion::V2_8).start()?;
/// assert_eq!(cluster.broker_count(), 3);
/// # Ok::<(), kuring_testkit::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct ClusterBuilder {
    brokers: i32,
    ip: IpAddr,
    port: u16,
    config: ModelConfig,
    sasl: Option<SaslConfig>,
    #[cfg(feature = "tls")]
    tls: bool,
    #[cfg(feature = "tls")]
    client_certificates: bool,
}

impl ClusterBuilder {
    pub(super) fn new() -> Self {
        Self {
            brokers: 1,
            ip: Ipv4Addr::LOCALHOST.into(),
            port: 0,
            config: ModelConfig::default(),
            sasl: None,
            #[cfg(feature = "tls")]
            tls: false,
            #[cfg(feature = "tls")]
            client_certificates: false,
        }
    }

    /// How many brokers to start. The default is 1.
    pub fn brokers(mut self, brokers: i32) -> Self {
        self.brokers = brokers;
        self
    }

    /// Whether to listen on `::1` instead of `127.0.0.1`. Off by default.
    pub fn ipv6(mut self, on: bool) -> Self {
        self.ip = if on { Ipv6Addr::LOCALHOST.into() } else { Ipv4Addr::LOCALHOST.into() };
        self
    }

    /// The port of broker 1. Each further broker takes the next. The default is 0, which gives each
    /// a free port.
    pub fn port(mut self, port: u16) -> Self {
        self.port = port;
        self
    }

    /// The Kafka release to imitate. The default is the newest.
    pub fn version(mut self, version: KafkaVersion) -> Self {
        self.config.version = version;
        self
    }

    /// How many partitions an automatically created topic gets. The default is 1, as in Kafka.
    pub fn default_partitions(mut self, partitions: i32) -> Self {
        self.config.default_partitions = partitions;
        self
    }

    /// Whether asking for a missing topic's metadata creates it. On by default, as in Kafka.
    pub fn auto_create(mut self, on: bool) -> Self {
        self.config.auto_create = on;
        self
    }

    /// Whether to count batches instead of storing them, for benchmarks. Off by default.
    ///
    /// The brokers still check checksums, batch headers and sequences, but neither decompress nor
    /// read records. Their memory stays level, and only [`Cluster::stats`] tells what arrived.
    pub fn count_only(mut self, on: bool) -> Self {
        self.config.count_only = on;
        self
    }

    /// How long a broker takes over each Produce request, as if it waited for its followers. Like
    /// Kafka, it serves no other request of that connection meanwhile. The default is no time.
    pub fn produce_time(mut self, time: Duration) -> Self {
        self.config.produce_time = time;
        self
    }

    /// Makes the brokers differ from Kafka in this way, as well as in any given before.
    pub fn quirk(mut self, quirk: Quirk) -> Self {
        let config = &mut self.config;
        match quirk {
            Quirk::ClosesAtNewApiVersions => config.closes_at_new_api_versions = true,
            Quirk::NoTopicIds => config.hides_topic_ids = true,
            Quirk::AnswersWithoutAcks => config.answers_without_acks = true,
            Quirk::ForgetsIdleConnections(limit) => config.idle_limit = Some(limit),
            Quirk::NamesNoRecords => config.names_no_records = true,
        }
        self
    }

    /// Makes the brokers demand a SASL login. By default they demand none.
    pub fn sasl(mut self, sasl: SaslConfig) -> Self {
        self.sasl = Some(sasl);
        self
    }

    /// Whether the brokers speak only TLS, 1.2 or 1.3. Off by default. It needs the cargo feature
    /// `tls`.
    ///
    /// The cluster makes its own certificate authority, and a certificate for `localhost`,
    /// `127.0.0.1` and `::1`. [`Cluster::client_settings`] makes a client trust them.
    ///
    /// ```
    /// use kuring_testkit::Cluster;
    ///
    /// let cluster = Cluster::builder().tls(true).start()?;
    /// assert!(cluster.client_settings().contains(&("security.protocol", "SSL".into())));
    /// # Ok::<(), kuring_testkit::Error>(())
    /// ```
    #[cfg(feature = "tls")]
    pub fn tls(mut self, on: bool) -> Self {
        self.tls = on;
        self
    }

    /// Whether a client must show the [`Cluster::client_certificate`], as with Kafka's
    /// `ssl.client.auth=required`. Off by default. It needs [`tls`](Self::tls).
    #[cfg(feature = "tls")]
    pub fn client_certificates(mut self, on: bool) -> Self {
        self.client_certificates = on;
        self
    }

    /// Starts the brokers on loopback. They accept connections when this returns.
    pub fn start(self) -> Result<Cluster, Error> {
        self.sasl.iter().try_for_each(SaslConfig::check)?;
        #[cfg(feature = "tls")]
        if self.client_certificates && !self.tls {
            return Err(Error::new("client certificates need TLS; call `tls(true)` too"));
        }
        let security = Security {
            #[cfg(feature = "tls")]
            tls: self.tls.then(|| Tls::new(self.client_certificates)).transpose()?,
            sasl: self.sasl,
        };
        Cluster::launch(self.brokers, (self.ip, self.port).into(), self.config, security)
    }
}
