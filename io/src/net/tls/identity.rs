//! The client's own certificates, and which of them a broker gets.

use std::sync::Arc;
use std::{fmt, slice};

use kuring_core::types::error::Cause;
use rustls::SignatureScheme;
use rustls::client::ResolvesClientCert;
use rustls::sign::CertifiedKey;

use super::aws_lc::{Certificate, Key, Name};
use super::signatures;

/// A key, with its certificate and then that one's issuers.
pub(super) struct Identity {
    chain: Vec<Certificate>,
    certified: Arc<CertifiedKey>,
}

impl Identity {
    pub(super) fn new(chain: Vec<Certificate>, key: Key) -> Result<Self, Cause> {
        let is_a_pair = chain.first().is_some_and(|own| own.is_for_key(&key));
        let key = signatures::signing_key(key)?;
        if !is_a_pair {
            return Err(Cause::new(
                "the client's key is not that of its first certificate; check ssl.keystore.*, or \
                 ssl.certificate.location and ssl.key.location",
            ));
        }
        let sent = chain.iter().map(|certificate| certificate.der().to_vec().into()).collect();
        Ok(Self { chain, certified: Arc::new(CertifiedKey::new(sent, key)) })
    }

    fn is_from_any(&self, issuers: &[Name]) -> bool {
        self.chain.iter().any(|link| issuers.iter().any(|issuer| link.has_issuer(issuer)))
    }

    /// Lower is better: a current certificate for clients, then an expired one, then any other.
    fn rank(&self) -> u8 {
        match self.chain.first() {
            Some(own) if own.is_for_clients() => u8::from(!own.is_current()),
            _ => 2,
        }
    }
}

/// Chooses as Java's key managers do: for each of the broker's signature schemes in turn, the first
/// identity that can sign so and comes from an issuer that the broker has asked for.
pub(super) struct KeyManager {
    pub(super) identities: Vec<Identity>,
    /// Whether it is the `PKIX` manager, which goes by [`Identity::rank`] before the order.
    pub(super) ranks: bool,
}

impl ResolvesClientCert for KeyManager {
    fn resolve(&self, issuers: &[&[u8]], schemes: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        let names: Vec<Name> = issuers.iter().filter_map(|der| Name::parse(der).ok()).collect();
        let is_wanted = |identity: &&Identity| issuers.is_empty() || identity.is_from_any(&names);
        let wanted: Vec<&Identity> = self.identities.iter().filter(is_wanted).collect();
        let chosen = schemes.iter().find_map(|scheme| {
            let signs = |identity: &&&Identity| {
                identity.certified.key.choose_scheme(slice::from_ref(scheme)).is_some()
            };
            wanted.iter().filter(signs).min_by_key(|identity| self.ranks.then(|| identity.rank()))
        });
        if chosen.is_none() && self.has_certs() {
            tracing::debug!(
                "no client certificate is sent, since the broker asks for other issuers"
            );
        }
        chosen.map(|identity| identity.certified.clone())
    }

    fn has_certs(&self) -> bool {
        !self.identities.is_empty()
    }
}

impl fmt::Debug for KeyManager {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KeyManager").finish_non_exhaustive()
    }
}
