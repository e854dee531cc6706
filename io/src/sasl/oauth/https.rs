//! TLS for a token endpoint. It has the verifier and the key formats that brokers get, which ureq's
//! own connector cannot be given.

use std::fmt;
use std::io::{Read, Write};
use std::sync::Arc;

use kuring_core::config::{Config, Store};
use kuring_core::types::error::Cause;
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, ClientConnection, StreamOwned};
use ureq::unversioned::transport::{
    Buffers, ConnectionDetails, Connector, Either, LazyBuffers, NextTimeout, Transport,
    TransportAdapter,
};

use crate::net::tls;

/// Whom to trust, and which certificate to show. By default that is the system's roots, and none.
#[derive(Default)]
pub(super) struct Trust {
    /// Where the user gave it.
    pub(super) source: &'static str,
    /// The same as `ssl.*` keys.
    pub(super) settings: Vec<(String, String)>,
    /// The JVM's stores, where Java would use them.
    pub(super) truststore: Option<Store>,
    pub(super) keystore: Option<Store>,
}

impl Trust {
    /// Reads the files as they are now.
    pub(super) fn load(&self) -> Result<Arc<ClientConfig>, Cause> {
        let mut settings = vec![("bootstrap.servers", "unused:1"), ("security.protocol", "SSL")];
        settings.extend(self.settings.iter().map(|(key, value)| (&**key, &**value)));
        let configure = || {
            let mut tls =
                Config::parse_with_warnings(&settings).map_err(Cause::new)?.0.security.tls;
            tls.truststore = self.truststore.clone().unwrap_or(tls.truststore);
            tls.keystore = self.keystore.clone().unwrap_or(tls.keystore);
            tls::client_config(&tls)
        };
        configure().map_err(|why| {
            Cause::explained(&format!("{}, for the token endpoint", self.source), Some(why))
        })
    }
}

/// It has no configuration for a peer whose URL is `http:`.
#[derive(Debug)]
pub(super) struct TlsConnector {
    /// For the peer at the socket's other end: the proxy if there is one, or else the endpoint.
    pub(super) on_socket: Option<Arc<ClientConfig>>,
    /// For the endpoint behind a proxy.
    pub(super) in_tunnel: Option<Arc<ClientConfig>>,
}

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
        // ureq connects to a proxy by this same chain, with the proxy taken out of the details.
        let config =
            if details.config.proxy().is_some() { &self.in_tunnel } else { &self.on_socket };
        let Some(config) = config.clone() else { return Ok(Some(Either::A(socket))) };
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
