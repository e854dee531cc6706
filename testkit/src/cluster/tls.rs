//! The brokers' side of TLS, with certificates from an authority that each cluster makes for itself.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rcgen::{
    BasicConstraints, Certificate, CertificateParams, CertifiedIssuer, DnType,
    ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose,
};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig, ServerConnection};

use super::Cluster;
use super::security::Transport;
use crate::Error;

/// Certificates.
impl Cluster {
    /// The certificate that a client must trust, as PEM text. `None` on a cluster without TLS.
    pub fn ca_certificate(&self) -> Option<&str> {
        Some(&self.shared.security.tls.as_ref()?.ca_certificate)
    }

    /// A certificate that the brokers accept from a client, as PEM text. `None` unless they
    /// [demand one](super::ClusterBuilder::client_certificates).
    pub fn client_certificate(&self) -> Option<&str> {
        Some(&self.shared.security.tls.as_ref()?.client.as_ref()?.certificate)
    }

    /// The private key of the [`client_certificate`](Self::client_certificate), as PEM text in the
    /// format PKCS#8.
    pub fn client_key(&self) -> Option<&str> {
        Some(&self.shared.security.tls.as_ref()?.client.as_ref()?.key)
    }
}

pub(super) struct Tls {
    /// Nothing changes it, so a `Cluster` can be used across `catch_unwind` with TLS too.
    config: AssertUnwindSafe<Arc<ServerConfig>>,
    ca_certificate: String,
    client: Option<ClientIdentity>,
}

struct ClientIdentity {
    certificate: String,
    key: String,
}

impl Tls {
    pub(super) fn new(demands_certificates: bool) -> Result<Self, Error> {
        Self::generate(demands_certificates)
            .map_err(|cause| Error::new(format!("cannot set up the brokers' TLS: {cause}")))
    }

    pub(super) fn client_settings(&self) -> Vec<(&'static str, String)> {
        let mut settings = vec![
            ("ssl.truststore.type", "PEM".to_owned()),
            ("ssl.truststore.certificates", self.ca_certificate.clone()),
        ];
        if let Some(client) = &self.client {
            settings.extend([
                ("ssl.keystore.type", "PEM".to_owned()),
                ("ssl.keystore.certificate.chain", client.certificate.clone()),
                ("ssl.keystore.key", client.key.clone()),
            ]);
        }
        settings
    }

    /// Completes the handshake. A client that is at fault gives an error of the kind `InvalidData`.
    pub(super) fn accept<'a>(&self, mut socket: &'a TcpStream) -> io::Result<TlsStream<'a>> {
        let mut connection =
            ServerConnection::new(Arc::clone(&self.config)).map_err(io::Error::other)?;
        // An answer is encrypted whole, however long it is.
        connection.set_buffer_limit(None);
        while connection.is_handshaking() {
            connection.complete_io(&mut socket)?;
        }
        Ok(TlsStream { socket, connection: Mutex::new(connection) })
    }

    fn generate(demands_certificates: bool) -> Result<Self, Box<dyn std::error::Error>> {
        let mut params = CertificateParams::default();
        let key = KeyPair::generate()?;
        // Clients look for an issuer by its name, so each cluster's authority has its own.
        let id: String = params.key_identifier(&key).iter().map(|b| format!("{b:02x}")).collect();
        params.distinguished_name.push(DnType::CommonName, format!("kuring-testkit CA {id}"));
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let ca = CertifiedIssuer::self_signed(params, key)?;

        // The provider is named, because the process's default belongs to the program under test.
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let (verifier, client) = if demands_certificates {
            let mut roots = RootCertStore::empty();
            roots.add(ca.der().clone())?;
            let verifier =
                WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone());
            let (certificate, key) = issue(&ca, &["client"], ExtendedKeyUsagePurpose::ClientAuth)?;
            let client =
                ClientIdentity { certificate: certificate.pem(), key: key.serialize_pem() };
            (verifier.build()?, Some(client))
        } else {
            (WebPkiClientVerifier::no_client_auth(), None)
        };
        let hosts = ["localhost", "127.0.0.1", "::1"];
        let (certificate, key) = issue(&ca, &hosts, ExtendedKeyUsagePurpose::ServerAuth)?;
        let config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(verifier)
            .with_single_cert(vec![certificate.into()], key.into())?;
        Ok(Self { config: AssertUnwindSafe(Arc::new(config)), ca_certificate: ca.pem(), client })
    }
}

/// Makes a key, and a certificate for it. The first of `names` is also its common name.
fn issue(
    ca: &Issuer<'_, KeyPair>,
    names: &[&str],
    purpose: ExtendedKeyUsagePurpose,
) -> Result<(Certificate, KeyPair), rcgen::Error> {
    let mut params =
        CertificateParams::new(names.iter().map(|&n| n.to_owned()).collect::<Vec<_>>())?;
    params.distinguished_name.push(DnType::CommonName, names[0]);
    params.extended_key_usages = vec![purpose];
    params.use_authority_key_identifier_extension = true;
    let key = KeyPair::generate()?;
    Ok((params.signed_by(&key, ca)?, key))
}

pub(super) struct TlsStream<'a> {
    socket: &'a TcpStream,
    connection: Mutex<ServerConnection>,
}

impl TlsStream<'_> {
    fn lock(&self) -> MutexGuard<'_, ServerConnection> {
        self.connection.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn flush(&self, connection: &mut ServerConnection) -> io::Result<()> {
        while connection.wants_write() {
            retry_interrupted(|| connection.write_tls(&mut { self.socket }))?;
        }
        Ok(())
    }
}

impl Transport for TlsStream<'_> {
    fn receive(&self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            match self.lock().reader().read(buffer) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                result => return result,
            }
            // Waiting for the client without the lock lets the other thread send answers meanwhile.
            retry_interrupted(|| self.socket.peek(&mut [0]))?;
            let mut connection = self.lock();
            connection.read_tls(&mut { self.socket })?;
            let processed = connection.process_new_packets();
            self.flush(&mut connection)?;
            processed.map_err(io::Error::other)?;
        }
    }

    fn send(&self, bytes: &[u8]) -> io::Result<()> {
        let mut connection = self.lock();
        connection.writer().write_all(bytes)?;
        self.flush(&mut connection)
    }
}

/// The program under test may handle signals, which interrupt the calls of any thread.
fn retry_interrupted(mut call: impl FnMut() -> io::Result<usize>) -> io::Result<usize> {
    loop {
        match call() {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            result => return result,
        }
    }
}
