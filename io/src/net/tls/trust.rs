//! Whether a broker's certificate is trusted.
//!
//! aws-lc builds the path and finds its faults. Java and OpenSSL each excuse a few of those, and
//! differ on which keys and hashes are too weak, so each trusted certificate comes with the [`Rule`]
//! of the client whose setting gave it.

use std::sync::Arc;
use std::{fmt, io, slice};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{CertificateError, DigitallySignedStruct, Error, OtherError, SignatureScheme};

use super::aws_lc::{Certificate, Fault, KeyKind, Path, RevocationList};
use super::hosts;
use super::signatures::{self, Version};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Rule {
    Java,
    /// At security level 2, its default since 3.2 and in the common distributions before that.
    OpenSsl,
}

/// The certificates that one setting trusts.
pub(super) struct Anchors {
    pub(super) certificates: Vec<Certificate>,
    pub(super) rule: Rule,
}

pub(super) struct Trust {
    /// A broker is trusted if it is by any of these.
    pub(super) anchors: Vec<Anchors>,
    pub(super) revocations: Vec<RevocationList>,
    pub(super) checks_names: bool,
}

impl Trust {
    fn check(
        &self,
        broker: &Certificate,
        issuers: &[Certificate],
        host: &str,
        now: i64,
    ) -> Result<(), CertificateError> {
        let mut refusal = CertificateError::UnknownIssuer;
        for anchors in &self.anchors {
            let verdict = anchors.check(broker, issuers, &self.revocations, now).and_then(|()| {
                if self.checks_names { hosts::check(broker, host, anchors.rule) } else { Ok(()) }
            });
            match verdict {
                Ok(()) => return Ok(()),
                Err(CertificateError::UnknownIssuer) => {}
                Err(more_telling) => refusal = more_telling,
            }
        }
        Err(refusal)
    }
}

impl Anchors {
    fn check(
        &self,
        broker: &Certificate,
        issuers: &[Certificate],
        revocations: &[RevocationList],
        now: i64,
    ) -> Result<(), CertificateError> {
        let path = self.path(broker, issuers, revocations, now).map_err(other)?;
        let mut faults = path.faults.iter();
        match faults.find(|(fault, at)| !self.rule.excuses(*fault, *at, &path.chain)) {
            // aws-lc takes a signature by MD5 for a wrong one.
            Some((Fault::BadSignature, _)) => {
                self.rule.check_strength(&path.chain).and(Err(CertificateError::BadSignature))
            }
            Some((fault, _)) => Err(error_of(*fault)),
            None => self.rule.check_strength(&path.chain),
        }
    }

    fn path(
        &self,
        broker: &Certificate,
        issuers: &[Certificate],
        revocations: &[RevocationList],
        now: i64,
    ) -> Result<Path, super::aws_lc::Error> {
        let alone = || Path::validate(broker, &[], slice::from_ref(broker), revocations, now);
        // A revocation list can be verified only with the issuer in the path.
        if revocations.is_empty() && self.certificates.contains(broker) {
            return alone();
        }
        // aws-lc takes a certificate that has its issuer's name for a self-signed one. Java looks
        // at the signature.
        if self.rule == Rule::Java && revocations.is_empty() && broker.names_as_issuer(broker) {
            let mut authorities = self.certificates.iter().filter(|anchor| anchor.is_authority());
            if let Some(issuer) = authorities.find(|anchor| broker.is_signed_by(anchor)) {
                let chain = vec![broker.clone(), issuer.clone()];
                return alone().map(|path| Path { chain, ..path });
            }
        }
        // aws-lc tries one anchor of a name. While an authority's key is being replaced there are
        // two, and Java tries each.
        let mut anchors = self.certificates.clone();
        loop {
            let path = Path::validate(broker, issuers, &anchors, revocations, now)?;
            let [.., issued, tried] = &path.chain[..] else { return Ok(path) };
            let is_wrong = path.faults.contains(&(Fault::BadSignature, path.chain.len() - 2));
            let count = anchors.len();
            anchors.retain(|anchor| anchor != tried && issued.names_as_issuer(anchor));
            if !(self.rule == Rule::Java && is_wrong && (1..count).contains(&anchors.len())) {
                return Ok(path);
            }
        }
    }
}

impl Rule {
    /// Whether the certificate `at` this place in the chain may have this fault. A chain that does
    /// not end in an anchor has the fault `Untrusted`, which is never excused.
    fn excuses(self, fault: Fault, at: usize, chain: &[Certificate]) -> bool {
        let Some(certificate) = chain.get(at) else { return false };
        let (is_issuer, is_anchor) = (at > 0, at + 1 == chain.len());
        match (self, fault) {
            // Java takes little but the name and the key from an anchor. It would not look at the
            // dates of a broker's own certificate either, but here an expired broker is refused.
            (Self::Java, Fault::Expired | Fault::NotYetValid) => is_anchor && is_issuer,
            (Self::Java, Fault::TooLong | Fault::UnknownCriticalExtension) => is_anchor,
            (Self::Java, Fault::NotAnAuthority) => is_anchor && !certificate.is_version_3(),
            (Self::Java, Fault::WrongPurpose) => {
                is_anchor || is_issuer || certificate.lists_any_usage()
            }
            (Self::OpenSsl, Fault::NotAnAuthority | Fault::WrongPurpose) => {
                let may_issue = certificate.is_authority_by_key_usage();
                is_anchor && is_issuer && may_issue && certificate.allows_servers()
            }
            _ => false,
        }
    }

    /// aws-lc leaves this to its caller. An anchor's own signature proves nothing, and may be weak.
    fn check_strength(self, chain: &[Certificate]) -> Result<(), CertificateError> {
        const CURVE_BITS_MIN: u32 = 224;
        let (rsa_bits_min, hash_bits_min) = match self {
            Self::Java => (1024, 160),
            Self::OpenSsl => (2048, 224),
        };
        for (at, certificate) in chain.iter().enumerate() {
            let key = certificate.key().map_err(other)?;
            let (bits, bits_min) = match key.kind() {
                KeyKind::Rsa | KeyKind::RsaPss | KeyKind::Dsa => (key.bits(), rsa_bits_min),
                KeyKind::Other => (key.bits(), CURVE_BITS_MIN),
            };
            if bits < bits_min {
                return Err(other(format!("a key of {bits} bits in its chain is too weak")));
            }
            let hash_bits = certificate.signature_hash_bits().filter(|_| at + 1 < chain.len());
            if hash_bits.is_some_and(|bits| bits < hash_bits_min) {
                return Err(other("a signature by MD5 or SHA-1 in its chain is too weak"));
            }
        }
        Ok(())
    }
}

/// rustls chooses the alert that the broker gets by this error.
fn error_of(fault: Fault) -> CertificateError {
    match fault {
        Fault::Untrusted | Fault::NotAnAuthority => CertificateError::UnknownIssuer,
        Fault::BadSignature => CertificateError::BadSignature,
        Fault::Expired => CertificateError::Expired,
        Fault::NotYetValid => CertificateError::NotValidYet,
        Fault::WrongPurpose => CertificateError::InvalidPurpose,
        Fault::UnknownCriticalExtension => CertificateError::UnhandledCriticalExtension,
        Fault::Revoked => CertificateError::Revoked,
        Fault::RevocationUnknown => CertificateError::UnknownRevocationStatus,
        Fault::TooLong => other("its chain is longer than an authority in it allows"),
        Fault::Other(code) => other(code.to_string()),
    }
}

pub(super) fn other(why: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> CertificateError {
    CertificateError::Other(OtherError(Arc::new(io::Error::other(why))))
}

#[derive(Clone)]
pub(super) struct Verifier {
    /// With `None` every certificate is accepted, though the broker must still hold its key.
    pub(super) trust: Option<Arc<Trust>>,
    pub(super) schemes: Vec<SignatureScheme>,
    /// The host to check, where it is not the name that rustls was given.
    pub(super) host: Option<String>,
}

impl Verifier {
    fn verify_signature(
        &self,
        version: Version,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        if !self.schemes.contains(&signed.scheme) {
            return Err(rustls::PeerMisbehaved::SignedHandshakeWithUnadvertisedSigScheme.into());
        }
        let certificate = Certificate::parse(certificate).map_err(other)?;
        signatures::verify(version, &certificate, signed.scheme, message, signed.signature())?;
        Ok(HandshakeSignatureValid::assertion())
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        issuers: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if let Some(trust) = &self.trust {
            let parse = |der: &CertificateDer<'_>| Certificate::parse(der).map_err(other);
            let issuers = issuers.iter().map(parse).collect::<Result<Vec<_>, _>>()?;
            let (name, now) = (name.to_str(), i64::try_from(now.as_secs()).unwrap_or(i64::MAX));
            trust.check(
                &parse(certificate)?,
                &issuers,
                self.host.as_deref().unwrap_or(&name),
                now,
            )?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.verify_signature(Version::Tls12, message, certificate, signed)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.verify_signature(Version::Tls13, message, certificate, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.schemes.clone()
    }
}

impl fmt::Debug for Verifier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Verifier").finish_non_exhaustive()
    }
}
