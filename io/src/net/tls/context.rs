//! The rustls configuration, made again when the files behind it change.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use kuring_core::config::Tls;
use kuring_core::types::error::Cause;
use rustls::client::Resumption;
use rustls::crypto::{self, CryptoProvider};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::version::{TLS12, TLS13};
use rustls::{ClientConfig, Error};

use super::files::Files;
use super::material::{self, Identity};
use super::trust::Verifier;

pub(super) struct Context {
    settings: Tls,
    /// What was read last, whether or not it could be used.
    files: Result<Files, Cause>,
    config: Arc<ClientConfig>,
}

impl Context {
    pub(super) fn load(settings: &Tls) -> Result<Self, Cause> {
        let files = Files::read(settings)?;
        let config = configure(settings, &files)?;
        Ok(Self { settings: settings.clone(), files: Ok(files), config })
    }

    /// The configuration, if no file can change it.
    pub(super) fn fixed(&self) -> Option<Arc<ClientConfig>> {
        self.files.as_ref().is_ok_and(Files::is_empty).then(|| self.config.clone())
    }

    /// Reads the files again, and returns the configuration for a new connection. Files that cannot
    /// be used leave the last configuration in force, since a renewal may be half done.
    pub(super) fn current(&mut self) -> Arc<ClientConfig> {
        let files = Files::read(&self.settings);
        if files != self.files {
            match files.as_ref().map_err(Cause::clone).and_then(|f| configure(&self.settings, f)) {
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

/// A configuration for HTTPS, from the files as they are now.
#[cfg(feature = "oidc")]
#[allow(dead_code, reason = "the token endpoint does not use it yet")]
pub(crate) fn client_config(settings: &Tls) -> Result<Arc<ClientConfig>, Cause> {
    configure(settings, &Files::read(settings)?)
}

fn configure(settings: &Tls, files: &Files) -> Result<Arc<ClientConfig>, Cause> {
    let parse = || Ok((material::trusted(settings, files)?, material::identity(settings, files)?));
    let damaged = |_| Err("ssl.truststore.location or ssl.keystore.location is damaged".to_owned());
    let (trusted, identity) = catch_unwind(AssertUnwindSafe(parse)).unwrap_or_else(damaged)?;

    let provider = Arc::new(provider(&settings.cipher_suites)?);
    let versions = [(settings.allows_1_2, &TLS12), (settings.allows_1_3, &TLS13)];
    let versions: Vec<_> =
        versions.iter().filter(|(on, _)| *on).map(|(_, version)| *version).collect();
    let builder = ClientConfig::builder_with_provider(provider.clone())
        .with_protocol_versions(&versions)
        .map_err(|error| {
            let what = "none of ssl.cipher.suites is for ssl.enabled.protocols and ssl.protocol";
            Cause::new(what).with_source(error)
        })?;
    let algorithms = provider.signature_verification_algorithms;
    let verifier = Verifier { trusted, checks_names: settings.checks_names, algorithms };
    let builder = builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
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

/// The cryptography, limited to the `wanted` cipher suites. It is aws-lc-rs, rustls's default: with
/// a second provider in the same program, that program's own `ClientConfig::builder()` would panic.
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

/// Pairs the client's certificate chain with its key. Unlike rustls's own function, this accepts a
/// certificate of X.509 version 1, as brokers do.
fn certify((chain, key): Identity, provider: &CryptoProvider) -> Result<SingleCertAndKey, Cause> {
    let key = provider.key_provider.load_private_key(key).map_err(|error| {
        let what = "the client's key must be RSA of 2048 to 8192 bits, ECDSA on P-256, P-384 or \
                    P-521, or Ed25519";
        Cause::new(what).with_source(error)
    })?;
    let certified = CertifiedKey::new(chain, key);
    match certified.keys_match() {
        Err(error @ Error::InconsistentKeys(_)) => {
            let what = "the client's key is not that of its first certificate; check \
                        ssl.keystore.*, or ssl.certificate.location and ssl.key.location";
            Err(Cause::new(what).with_source(error))
        }
        _ => Ok(certified.into()),
    }
}
