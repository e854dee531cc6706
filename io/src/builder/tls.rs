//! Giving a producer the program's own TLS configuration.

use std::sync::Arc;

use kuring_core::config::Security;

use super::Builder;
use crate::net::tls::jvm_stores;

impl Builder {
    /// Connects with your own configuration of rustls 0.23, for what no setting can say: a key in a
    /// hardware module, another verifier, or another provider of cryptography.
    ///
    /// It takes the place of every `ssl.*` setting for the brokers. [`build`](Self::build) fails if
    /// `security.protocol` has no TLS, or if a setting gives certificates or a key too.
    ///
    /// The name holds rustls's version, because its types differ between versions. A later one will
    /// get a method of its own.
    ///
    /// ```
    /// # use kuring::{Producer, Record};
    /// use rustls::pki_types::{CertificateDer, pem::PemObject};
    ///
    /// # let cluster = kuring_testkit::Cluster::builder().tls(true).start()?;
    /// # let authority = cluster.ca_certificate().unwrap().as_bytes();
    /// let mut roots = rustls::RootCertStore::empty();
    /// roots.add(CertificateDer::from_pem_slice(authority)?)?;
    /// let provider = rustls::crypto::aws_lc_rs::default_provider();
    /// let config = rustls::ClientConfig::builder_with_provider(provider.into())
    ///     .with_safe_default_protocol_versions()?
    ///     .with_root_certificates(roots)
    ///     .with_no_client_auth();
    /// let producer = Producer::builder(cluster.bootstrap())
    ///     .set("security.protocol", "SSL")
    ///     .rustls_0_23_config(config)
    ///     .build()?;
    /// producer.send("orders", Record::new("paid"))?.wait()?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn rustls_0_23_config(mut self, config: impl Into<Arc<rustls::ClientConfig>>) -> Self {
        self.own_tls.config = Some(config.into());
        self
    }

    /// As in Java, the JVM's truststore serves for the brokers if nothing else says whom to trust.
    pub(super) fn fall_back_on_jvm_truststore(&self, security: &mut Security) {
        let is_told = self.own_tls.config.is_some() || security.tls.has_authorities();
        if security.uses_tls && !is_told {
            security.tls.truststore = jvm_stores::truststore(&security.sasl).unwrap_or_default();
        }
    }
}
