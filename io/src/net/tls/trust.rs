//! Whether a broker's certificate is trusted.
//!
//! rustls takes every certificate that it is given as an authority. Java and OpenSSL do not: a
//! trusted certificate that may not issue others vouches only for itself. Otherwise whoever holds
//! the key of a client's certificate in a truststore could pass for any broker.

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use x509_parser::certificate::X509Certificate;
use x509_parser::x509::X509Version;

/// Whose rule says which certificates may issue others.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Rule {
    Java,
    /// OpenSSL also accepts an issuer with no basic constraints, if its key usage is to sign
    /// certificates.
    OpenSsl,
}

#[derive(Debug)]
pub(super) struct Trusted {
    authorities: RootCertStore,
    /// A broker may present one of these itself.
    leaves: Vec<CertificateDer<'static>>,
}

impl Trusted {
    /// Certificates that cannot be parsed are passed over.
    pub(super) fn new(certificates: Vec<CertificateDer<'static>>, rule: Rule) -> Self {
        let mut trusted = Self { authorities: RootCertStore::empty(), leaves: Vec::new() };
        for certificate in certificates {
            match parse(&certificate).and_then(|parsed| may_issue(&parsed, rule)) {
                Some(true) => drop(trusted.authorities.add(certificate)),
                Some(false) => trusted.leaves.push(certificate),
                None => {}
            }
        }
        trusted
    }

    pub(super) fn is_empty(&self) -> bool {
        self.authorities.is_empty() && self.leaves.is_empty()
    }
}

fn parse<'a>(certificate: &'a CertificateDer<'_>) -> Option<X509Certificate<'a>> {
    x509_parser::parse_x509_certificate(certificate).ok().map(|(_, parsed)| parsed)
}

fn may_issue(certificate: &X509Certificate<'_>, rule: Rule) -> Option<bool> {
    // Versions 1 and 2 have no extensions that could forbid it.
    if certificate.version() != X509Version::V3 {
        return Some(true);
    }
    let signs = certificate.key_usage().ok()?.map(|usage| usage.value.key_cert_sign());
    Some(match certificate.basic_constraints().ok()? {
        Some(constraints) => constraints.value.ca && signs != Some(false),
        None => rule == Rule::OpenSsl && signs == Some(true),
    })
}

/// A certificate that is itself trusted needs no issuer, but must be current and for a server.
fn check_leaf(certificate: &CertificateDer<'_>, now: UnixTime) -> Result<(), CertificateError> {
    let parsed = parse(certificate).ok_or(CertificateError::BadEncoding)?;
    let usage = parsed.extended_key_usage().map_err(|_| CertificateError::BadEncoding)?;
    let (now, validity) = (i64::try_from(now.as_secs()).unwrap_or(i64::MAX), parsed.validity());
    if now < validity.not_before.timestamp() {
        Err(CertificateError::NotValidYet)
    } else if now > validity.not_after.timestamp() {
        Err(CertificateError::Expired)
    } else if usage.is_some_and(|usage| !usage.value.server_auth && !usage.value.any) {
        Err(CertificateError::InvalidPurpose)
    } else {
        Ok(())
    }
}

#[derive(Debug)]
pub(super) struct Verifier {
    pub(super) trusted: Trusted,
    pub(super) checks_names: bool,
    pub(super) algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        issuers: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Trusted { authorities, leaves } = &self.trusted;
        let parsed = ParsedCertificate::try_from(certificate)?;
        if leaves.contains(certificate) {
            check_leaf(certificate, now)?;
        } else {
            let all = self.algorithms.all;
            verify_server_cert_signed_by_trust_anchor(&parsed, authorities, issuers, now, all)?;
        }
        if self.checks_names {
            verify_server_name(&parsed, host)?;
        }
        Ok(ServerCertVerified::assertion())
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
