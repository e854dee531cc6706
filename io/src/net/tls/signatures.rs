//! The signatures of the handshake: the broker's, and the client's own.
//!
//! rustls's functions for these refuse a certificate of X.509 version 1, an RSA key below 2,048 bits
//! and an RSA-PSS key. So RSA goes to aws-lc directly, and the rest to rustls's algorithms.

use std::fmt;
use std::sync::Arc;

use kuring_core::types::error::Cause;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::PrivateKeyDer;
use rustls::sign::{Signer, SigningKey, public_key_to_spki};
use rustls::{CertificateError, Error, SignatureAlgorithm, SignatureScheme as Scheme};

use super::aws_lc::{Certificate, Hash, Key, KeyKind, Padding};
use super::trust::other;

/// The schemes for an RSA-PSS key, which rustls has no names for.
pub(super) const PSS_KEY_SHA256: Scheme = Scheme::Unknown(0x0809);
pub(super) const PSS_KEY_SHA384: Scheme = Scheme::Unknown(0x080a);
pub(super) const PSS_KEY_SHA512: Scheme = Scheme::Unknown(0x080b);

/// In the order of preference.
const RSA_SCHEMES: [(Scheme, KeyKind, (Hash, Padding)); 9] = [
    (Scheme::RSA_PSS_SHA256, KeyKind::Rsa, (Hash::Sha256, Padding::Pss)),
    (Scheme::RSA_PSS_SHA384, KeyKind::Rsa, (Hash::Sha384, Padding::Pss)),
    (Scheme::RSA_PSS_SHA512, KeyKind::Rsa, (Hash::Sha512, Padding::Pss)),
    (PSS_KEY_SHA256, KeyKind::RsaPss, (Hash::Sha256, Padding::Pss)),
    (PSS_KEY_SHA384, KeyKind::RsaPss, (Hash::Sha384, Padding::Pss)),
    (PSS_KEY_SHA512, KeyKind::RsaPss, (Hash::Sha512, Padding::Pss)),
    (Scheme::RSA_PKCS1_SHA256, KeyKind::Rsa, (Hash::Sha256, Padding::Pkcs1)),
    (Scheme::RSA_PKCS1_SHA384, KeyKind::Rsa, (Hash::Sha384, Padding::Pkcs1)),
    (Scheme::RSA_PKCS1_SHA512, KeyKind::Rsa, (Hash::Sha512, Padding::Pkcs1)),
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Version {
    Tls12,
    Tls13,
}

/// Every scheme that [`verify`] knows.
pub(super) fn schemes() -> Vec<Scheme> {
    let mut schemes = default_provider().signature_verification_algorithms.supported_schemes();
    schemes.extend([PSS_KEY_SHA256, PSS_KEY_SHA384, PSS_KEY_SHA512]);
    schemes
}

pub(super) fn verify(
    version: Version,
    certificate: &Certificate,
    scheme: Scheme,
    message: &[u8],
    signature: &[u8],
) -> Result<(), CertificateError> {
    let key = certificate.key().map_err(other)?;
    let is_valid = if let Some((_, kind, how)) = RSA_SCHEMES.iter().find(|row| row.0 == scheme) {
        let is_allowed = version == Version::Tls12 || how.1 == Padding::Pss;
        is_allowed && key.kind() == *kind && key.verify_rsa(*how, message, signature).is_ok()
    } else {
        let (info, bits) = (key.public_der().map_err(other)?, certificate.key_bits());
        let mapping = default_provider().signature_verification_algorithms.mapping;
        let algorithms = mapping.iter().filter(|row| row.0 == scheme).flat_map(|row| row.1);
        // In TLS 1.3 a scheme fixes the curve, which is that of its first algorithm.
        algorithms
            .take(if version == Version::Tls13 { 1 } else { usize::MAX })
            .find(|algorithm| *public_key_to_spki(&algorithm.public_key_alg_id(), &bits) == *info)
            .is_some_and(|algorithm| algorithm.verify_signature(&bits, message, signature).is_ok())
    };
    is_valid.then_some(()).ok_or(CertificateError::BadSignature)
}

pub(super) fn signing_key(key: Key) -> Result<Arc<dyn SigningKey>, Cause> {
    if matches!(key.kind(), KeyKind::Rsa | KeyKind::RsaPss) && key.bits() >= 1024 {
        return Ok(Arc::new(RsaKey(Arc::new(key))));
    }
    let der = key.private_der().map_err(unusable_key)?;
    let provider = default_provider().key_provider;
    provider.load_private_key(PrivateKeyDer::Pkcs8(der.into())).map_err(unusable_key)
}

pub(super) fn unusable_key(error: impl std::error::Error + Send + Sync + 'static) -> Cause {
    let what = "the client's key must be RSA of 1024 bits or more, ECDSA on P-256, P-384 or P-521, \
                or Ed25519, in PKCS#8, PKCS#1 or SEC1";
    Cause::new(what).with_source(error)
}

#[derive(Clone)]
struct RsaKey(Arc<Key>);

impl SigningKey for RsaKey {
    fn choose_scheme(&self, offered: &[Scheme]) -> Option<Box<dyn Signer>> {
        let mut rows = RSA_SCHEMES.into_iter().filter(|row| row.1 == self.0.kind());
        let (scheme, _, how) = rows.find(|row| offered.contains(&row.0))?;
        Some(Box::new(RsaSigner { key: self.clone(), scheme, how }))
    }

    fn algorithm(&self) -> SignatureAlgorithm {
        SignatureAlgorithm::RSA
    }
}

impl fmt::Debug for RsaKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RsaKey").finish_non_exhaustive()
    }
}

#[derive(Debug)]
struct RsaSigner {
    key: RsaKey,
    scheme: Scheme,
    how: (Hash, Padding),
}

impl Signer for RsaSigner {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, Error> {
        self.key.0.sign_rsa(self.how, message).map_err(|error| Error::General(error.to_string()))
    }

    fn scheme(&self) -> Scheme {
        self.scheme
    }
}
