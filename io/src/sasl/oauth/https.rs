//! TLS for a token endpoint. It has the verifier and the key formats that brokers get, which ureq's
//! own connector cannot be given.

use std::fmt;
use std::io::{Read, Write};
use std::sync::Arc;

use kuring_core::config::{Config, Sasl};
use kuring_core::types::error::Cause;
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, ClientConnection, StreamOwned};
use ureq::unversioned::transport::{
    Buffers, ConnectionDetails, Connector, Either, LazyBuffers, NextTimeout, Transport,
    TransportAdapter,
};

use crate::net::tls;

/// Whom to trust, and which certificate to show.
pub(super) struct Trust {
    /// Where the user gave it.
    pub(super) source: &'static str,
    /// The same as `ssl.*` keys.
    pub(super) settings: Vec<(String, String)>,
}

impl Trust {
    /// Reads the files as they are now.
    pub(super) fn load(&self) -> Result<Arc<ClientConfig>, Cause> {
        let mut settings = vec![("bootstrap.servers", "unused:1"), ("security.protocol", "SSL")];
        settings.extend(self.settings.iter().map(|(key, value)| (&**key, &**value)));
        let config = Config::parse_with_warnings(&settings).map_err(Cause::new);
        config.and_then(|(config, _)| tls::client_config(&config.security.tls)).map_err(|why| {
            Cause::explained(&format!("{}, for the token endpoint", self.source), Some(why))
        })
    }
}

/// The truststore that a JVM uses when it is given none, if its options name one.
pub(super) fn default_truststore(settings: &Sasl) -> Vec<(String, String)> {
    let setting = |(part, suffix): (&str, &str)| {
        let value = settings.system_property(&format!("javax.net.ssl.trustStore{suffix}"))?;
        Some((format!("ssl.truststore.{part}"), value.to_owned()))
    };
    [("location", ""), ("password", "Password")].into_iter().map_while(setting).collect()
}

/// It has no configuration for an `http:` URL.
#[derive(Debug)]
pub(super) struct TlsConnector(pub(super) Option<Arc<ClientConfig>>);

pub(super) struct TlsTransport {
    buffers: LazyBuffers,
    stream: StreamOwned<ClientConnection, TransportAdapter>,
}

impl<In: Transport> Connector<In> for TlsConnector {
    type Out = Either<In, TlsTransport>;

    fn connect(
        &self,
        details: &ConnectionDetails<'_>,
        socket: Option<In>,
    ) -> Result<Option<Self::Out>, ureq::Error> {
        let Some(socket) = socket else { return Ok(None) };
        let Some(config) = self.0.clone() else { return Ok(Some(Either::A(socket))) };
        let host = details.uri.host().unwrap_or_default().trim_matches(['[', ']']).to_owned();
        let name = ServerName::try_from(host).map_err(|_| ureq::Error::HostNotFound)?;
        let mut socket = TransportAdapter::new(socket.boxed(), details.current_time.clone());
        socket.set_timeout(details.timeout);
        let mut session = ClientConnection::new(config, name)?;
        session.complete_io(&mut socket)?;
        let sizes = details.config;
        let buffers = LazyBuffers::new(sizes.input_buffer_size(), sizes.output_buffer_size());
        Ok(Some(Either::B(TlsTransport { buffers, stream: StreamOwned::new(session, socket) })))
    }
}

impl Transport for TlsTransport {
    fn buffers(&mut self) -> &mut dyn Buffers {
        &mut self.buffers
    }

    fn transmit_output(&mut self, len: usize, timeout: NextTimeout) -> Result<(), ureq::Error> {
        self.stream.sock.set_timeout(timeout);
        Ok(self.stream.write_all(&self.buffers.output()[..len])?)
    }

    fn await_input(&mut self, timeout: NextTimeout) -> Result<bool, ureq::Error> {
        self.stream.sock.set_timeout(timeout);
        let len = self.stream.read(self.buffers.input_append_buf())?;
        self.buffers.input_appended(len);
        Ok(len > 0)
    }

    fn is_open(&mut self) -> bool {
        self.stream.sock.get_mut().is_open()
    }

    fn is_tls(&self) -> bool {
        true
    }
}

/// The buffers hold the client's secret.
impl fmt::Debug for TlsTransport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TlsTransport").finish_non_exhaustive()
    }
}
