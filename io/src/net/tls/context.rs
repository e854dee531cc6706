//! The rustls configuration, made again when the files behind it change.

use std::io;
use std::net::Ipv4Addr;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use kuring_core::config::Tls;
use kuring_core::types::error::Cause;
use rustls::client::Resumption;
use rustls::pki_types::ServerName;
use rustls::version::{TLS12, TLS13};
use rustls::{ClientConfig, ClientConnection};

use super::files::Files;
use super::identity::KeyManager;
use super::trust::Verifier;
use super::{algorithms, diagnosis, hosts, material};

pub(super) struct Context {
    settings: Tls,
    /// What was read last, whether or not it could be used.
    files: Result<Files, Cause>,
    connector: Connector,
}

impl Context {
    /// The program's `own` configuration takes the place of the settings.
    pub(super) fn load(settings: &Tls, own: Option<Arc<ClientConfig>>) -> Result<Self, Cause> {
        if own.is_some() && settings.has_material() {
            return Err(Cause::new(
                "a rustls configuration takes the place of the ssl.* settings that give \
                 certificates, keys and revocation lists; remove those",
            ));
        }
        if own.is_none() && settings.trusts_anyone {
            tracing::warn!(
                "enable.ssl.certificate.verification is false, so whoever is on the network path \
                 can pose as a broker, and read the records and passwords"
            );
        }
        let files = Files::read(settings)?;
        let connector = match own {
            Some(config) => Connector { config, verifier: None },
            None => configure(settings, &files)?,
        };
        Ok(Self { settings: settings.clone(), files: Ok(files), connector })
    }

    /// The connector, if no file can change it.
    pub(super) fn fixed(&self) -> Option<Connector> {
        self.files.as_ref().is_ok_and(|it| !it.can_be_watched()).then(|| self.connector.clone())
    }

    /// Reads the files again, and returns the connector for a new connection. Files that cannot be
    /// used leave the last one in force, since a renewal may be half done.
    pub(super) fn current(&mut self) -> Connector {
        let files = Files::read(&self.settings);
        if files != self.files {
            match files.as_ref().map_err(Cause::clone).and_then(|f| configure(&self.settings, f)) {
                Ok(connector) => {
                    tracing::info!("the TLS files have changed, and new connections use them");
                    self.connector = connector;
                }
                Err(problem) => tracing::warn!("the earlier TLS files stay in use: {problem}"),
            }
            self.files = files;
        }
        self.connector.clone()
    }
}

/// Begins TLS sessions.
#[derive(Clone)]
pub(super) struct Connector {
    config: Arc<ClientConfig>,
    /// The verifier in `config`, unless that is the program's own.
    verifier: Option<Arc<Verifier>>,
}

impl Connector {
    pub(super) fn connect(self, host: &str) -> io::Result<ClientConnection> {
        let host = hosts::bare(host);
        let (config, name) = match (ServerName::try_from(host.to_owned()), self.verifier) {
            (Ok(name), None) => (self.config, name),
            (Ok(name), Some(_)) if !host.contains('_') => (self.config, name),
            (Err(_), None) => return Err(diagnosis::of_bad_name()),
            // A broker fails the handshake if the server name indication (SNI) is not a proper
            // host name, so Java sends none then. rustls sends none for an address.
            (_, Some(verifier)) => {
                let mut config = ClientConfig::clone(&self.config);
                let verifier =
                    Verifier { host: Some(host.to_owned()), ..Verifier::clone(&verifier) };
                config.dangerous().set_certificate_verifier(Arc::new(verifier));
                (Arc::new(config), Ipv4Addr::UNSPECIFIED.into())
            }
        };
        ClientConnection::new(config, name).map_err(diagnosis::of_other)
    }
}

/// A configuration for HTTPS, from the files as they are now.
#[cfg(feature = "oidc")]
pub(crate) fn client_config(settings: &Tls) -> Result<Arc<ClientConfig>, Cause> {
    Ok(configure(settings, &Files::read(settings)?)?.config)
}

fn configure(settings: &Tls, files: &Files) -> Result<Connector, Cause> {
    let parse = || {
        let trust = (!settings.trusts_anyone).then(|| material::trust(settings, files));
        Ok((trust.transpose()?.map(Arc::new), material::identities(settings, files)?))
    };
    let damaged =
        |_| Err(Cause::new("ssl.truststore.location or ssl.keystore.location is damaged"));
    let (trust, identities) = catch_unwind(AssertUnwindSafe(parse)).unwrap_or_else(damaged)?;

    let versions = [(settings.allows_1_2, &TLS12), (settings.allows_1_3, &TLS13)];
    let versions: Vec<_> =
        versions.iter().filter(|(on, _)| *on).map(|(_, version)| *version).collect();
    let builder = ClientConfig::builder_with_provider(Arc::new(algorithms::provider(settings)?))
        .with_protocol_versions(&versions)
        .map_err(|error| {
            let what = "none of ssl.cipher.suites is for ssl.enabled.protocols and ssl.protocol, \
                        or none of ssl.curves.list is";
            Cause::new(what).with_source(error)
        })?;
    let verifier =
        Arc::new(Verifier { trust, schemes: algorithms::schemes(settings)?, host: None });
    let mut config = builder
        .dangerous()
        .with_custom_certificate_verifier(verifier.clone())
        .with_client_cert_resolver(Arc::new(KeyManager { identities, ranks: settings.ranks_keys }));
    // Connections last long, and each new one should have the certificates checked again.
    config.resumption = Resumption::disabled();
    Ok(Connector { config: Arc::new(config), verifier: Some(verifier) })
}
