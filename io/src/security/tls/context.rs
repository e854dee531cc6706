//! The rustls configuration, made again when the files behind it change.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use kuring_core::config::Tls;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{Resumption, verify_server_cert_signed_by_trust_anchor};
use rustls::crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::version::{TLS12, TLS13};
use rustls::{ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

use super::files::Files;
use super::material::{self, Identity};

pub(super) struct Context {
    settings: Tls,
    /// What was read last, whether or not it could be used.
    files: Result<Files, String>,
    config: Arc<ClientConfig>,
}

impl Context {
    pub(super) fn load(settings: &Tls) -> Result<Self, String> {
        let files = Files::read(settings)?;
        let config = configure(settings, &files)?;
        Ok(Self { settings: settings.clone(), files: Ok(files), config })
    }

    /// The configuration, if no file can change it.
    pub(super) fn fixed(&self) -> Option<Arc<ClientConfig>> {
        self.files.as_ref().is_ok_and(Files::is_empty).then(|| self.config.clone())
    }

    /// Files that cannot be used leave the last configuration in force: a renewal may be half done.
    pub(super) fn current(&mut self) -> Arc<ClientConfig> {
        let files = Files::read(&self.settings);
        if files != self.files {
            match files.as_ref().map_err(String::clone).and_then(|f| configure(&self.settings, f)) {
                Ok(config) => {
                    tracing::info!("the TLS files have changed, and new connections use them");
                    self.config = config;
                }
                Err(problem) => tracing::warn!("the earlier TLS files stay in use: {problem}"),
            }
            self.files = files;
        }
        self.config.clone()
    }
}

fn configure(settings: &Tls, files: &Files) -> Result<Arc<ClientConfig>, String> {
    let parse = || Ok((material::roots(settings, files)?, material::identity(settings, files)?));
    let damaged = |_| Err("ssl.truststore.location or ssl.keystore.location is damaged".to_owned());
    let (roots, identity) = catch_unwind(AssertUnwindSafe(parse)).unwrap_or_else(damaged)?;

    let provider = Arc::new(provider(&settings.cipher_suites)?);
    let versions = [(settings.allows_1_2, &TLS12), (settings.allows_1_3, &TLS13)];
    let versions: Vec<_> =
        versions.iter().filter(|(on, _)| *on).map(|(_, version)| *version).collect();
    let builder = ClientConfig::builder_with_provider(provider.clone())
        .with_protocol_versions(&versions)
        .map_err(|_| "none of ssl.cipher.suites is for ssl.enabled.protocols and ssl.protocol")?;
    let builder = if settings.checks_names {
        builder.with_root_certificates(roots)
    } else {
        let verifier = AnyName { roots, algorithms: provider.signature_verification_algorithms };
        builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier))
    };
    let mut config = match identity {
        Some(identity) => {
            builder.with_client_cert_resolver(Arc::new(certify(identity, &provider)?))
        }
        None => builder.with_no_client_auth(),
    };
    // Connections last long, and each new one should have the certificates checked again.
    config.resumption = Resumption::disabled();
    Ok(Arc::new(config))
}

fn provider(wanted: &[String]) -> Result<CryptoProvider, String> {
    let mut provider = crypto::aws_lc_rs::default_provider();
    let name = |suite: &rustls::SupportedCipherSuite| {
        suite.suite().as_str().unwrap_or_default().replace("TLS13_", "TLS_")
    };
    let known: Vec<String> = provider.cipher_suites.iter().map(name).collect();
    provider.cipher_suites.retain(|suite| wanted.is_empty() || wanted.contains(&name(suite)));
    if provider.cipher_suites.is_empty() {
        return Err(format!("ssl.cipher.suites must have one of {}", known.join(", ")));
    }
    Ok(provider)
}

/// Unlike rustls's own way, this lets by a certificate of X.509 version 1, which brokers accept.
fn certify((chain, key): Identity, provider: &CryptoProvider) -> Result<SingleCertAndKey, String> {
    let key = provider.key_provider.load_private_key(key).map_err(|_| {
        "the client's key must be RSA of 2048 to 8192 bits, ECDSA on P-256, P-384 or P-521, or \
         Ed25519"
    })?;
    let certified = CertifiedKey::new(chain, key);
    match certified.keys_match() {
        Err(Error::InconsistentKeys(_)) => Err("the client's key is not that of its first \
            certificate; check ssl.keystore.*, or ssl.certificate.location and ssl.key.location"
            .into()),
        _ => Ok(certified.into()),
    }
}

/// Checks all of a broker's certificate but the names in it.
#[derive(Debug)]
struct AnyName {
    roots: RootCertStore,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for AnyName {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        issuers: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let (parsed, algorithms) = (ParsedCertificate::try_from(certificate)?, self.algorithms.all);
        verify_server_cert_signed_by_trust_anchor(&parsed, &self.roots, issuers, now, algorithms)
            .map(|()| ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
