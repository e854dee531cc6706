//! What the brokers demand of a client, and the client settings that meet it.

use std::io::{self, Read, Write};
use std::net::TcpStream;

use super::Cluster;
#[cfg(feature = "tls")]
use super::tls::Tls;
use crate::{SaslConfig, SaslMechanism};

pub(super) struct Security {
    #[cfg(feature = "tls")]
    pub(super) tls: Option<Tls>,
    pub(super) sasl: Option<SaslConfig>,
}

/// A connection's bytes, after TLS if there is any. One thread reads while another writes.
pub(super) trait Transport: Sync {
    fn receive(&self, buffer: &mut [u8]) -> io::Result<usize>;
    fn send(&self, bytes: &[u8]) -> io::Result<()>;
}

impl Security {
    /// Completes the TLS handshake, if the brokers demand one.
    pub(super) fn accept<'a>(&self, socket: &'a TcpStream) -> io::Result<Box<dyn Transport + 'a>> {
        #[cfg(feature = "tls")]
        if let Some(tls) = &self.tls {
            return Ok(Box::new(tls.accept(socket)?));
        }
        Ok(Box::new(socket))
    }

    /// Empty without TLS.
    fn tls_settings(&self) -> Vec<(&'static str, String)> {
        #[cfg(feature = "tls")]
        if let Some(tls) = &self.tls {
            return tls.client_settings();
        }
        Vec::new()
    }
}

impl Transport for &TcpStream {
    fn receive(&self, buffer: &mut [u8]) -> io::Result<usize> {
        Read::read(&mut { *self }, buffer)
    }

    fn send(&self, bytes: &[u8]) -> io::Result<()> {
        Write::write_all(&mut { *self }, bytes)
    }
}

impl Read for &(dyn Transport + '_) {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        Transport::receive(*self, buffer)
    }
}

/// TLS and SASL.
impl Cluster {
    /// The settings that a client needs to use this cluster, by the names that kuring and the Java
    /// client share: `bootstrap.servers`, `security.protocol`, and those for TLS and SASL.
    ///
    /// They log in with the first mechanism and the first user of the [`SaslConfig`]. No setting
    /// holds an `OAUTHBEARER` token, so give that to the client yourself.
    pub fn client_settings(&self) -> Vec<(&'static str, String)> {
        let security = &self.shared.security;
        let tls = security.tls_settings();
        let protocol = match (&security.sasl, tls.is_empty()) {
            (None, true) => "PLAINTEXT",
            (None, false) => "SSL",
            (Some(_), true) => "SASL_PLAINTEXT",
            (Some(_), false) => "SASL_SSL",
        };
        let mut settings =
            vec![("bootstrap.servers", self.bootstrap()), ("security.protocol", protocol.into())];
        settings.extend(tls);
        if let Some(sasl) = &security.sasl {
            settings.push(("sasl.mechanism", sasl.mechanisms[0].to_string()));
            settings.push(("sasl.jaas.config", jaas_config(sasl)));
        }
        settings
    }
}

fn jaas_config(sasl: &SaslConfig) -> String {
    let credentials = || {
        let quote = |text: &str| text.replace('\\', "\\\\").replace('"', "\\\"");
        let (name, password) = &sasl.users[0];
        format!(" username=\"{}\" password=\"{}\"", quote(name), quote(password))
    };
    let (module, options) = match sasl.mechanisms[0] {
        SaslMechanism::Plain => ("plain.Plain", credentials()),
        SaslMechanism::ScramSha256 | SaslMechanism::ScramSha512 => ("scram.Scram", credentials()),
        SaslMechanism::OAuthBearer => ("oauthbearer.OAuthBearer", String::new()),
    };
    format!("org.apache.kafka.common.security.{module}LoginModule required{options};")
}
