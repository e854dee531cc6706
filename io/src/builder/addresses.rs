//! The hook that rewrites broker addresses.

use std::io;
use std::sync::Arc;

use super::Builder;

/// Private links and tunnels.
impl Builder {
    /// Connects to the host and port that `rewrite` returns, in place of those that a broker
    /// advertises or that `bootstrap.servers` lists. To leave an address alone, return it.
    ///
    /// Only the socket goes elsewhere. TLS still asks for and verifies the original host, SASL is
    /// given that host, and [`Producer::cluster`](crate::Producer::cluster) shows it.
    ///
    /// It is called before each connection, on a thread of its own, so it may block to open a
    /// tunnel, and calls may overlap. An error or a panic fails that connection, which is tried
    /// again after `reconnect.backoff.ms`.
    ///
    /// ```
    /// # use kuring::{Producer, Record};
    /// # let cluster = kuring_testkit::Cluster::start(1)?;
    /// # let tunnel: u16 = cluster.bootstrap().rsplit(':').next().unwrap().parse()?;
    /// let producer = Producer::builder("kafka.internal:9092")
    ///     .rewrite_addresses(move |host, port| match host {
    ///         "kafka.internal" => Ok(("127.0.0.1".into(), tunnel)),
    ///         _ => Ok((host.into(), port)),
    ///     })
    ///     .build()?;
    /// producer.send("orders", Record::new("paid"))?.wait()?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn rewrite_addresses(
        mut self,
        rewrite: impl Fn(&str, u16) -> io::Result<(String, u16)> + Send + Sync + 'static,
    ) -> Self {
        self.address_hook = Some(Arc::new(rewrite));
        self
    }
}
