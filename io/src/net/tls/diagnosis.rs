//! What a TLS failure means, and which setting to look at.

use std::io;

use kuring_core::base::text::quoted;
use kuring_core::types::error::{Cause, TlsFailure};
use rustls::{AlertDescription as Alert, CertificateError, Error, PeerMisbehaved};

pub(super) fn of_error(error: Error, is_handshaking: bool) -> io::Error {
    let (what, advice) = match &error {
        Error::InvalidCertificate(problem) => of_certificate(problem),
        Error::AlertReceived(
            Alert::BadCertificate
            | Alert::CertificateRequired
            | Alert::CertificateUnknown
            | Alert::CertificateExpired
            | Alert::CertificateRevoked
            | Alert::UnsupportedCertificate
            | Alert::UnknownCA
            | Alert::AccessDenied,
        ) => (
            "needs a client certificate that it trusts",
            "check ssl.keystore.location, or ssl.certificate.location; none is sent unless it is \
             from an issuer that the broker asks for",
        ),
        _ if !is_handshaking => return of_other(error),
        Error::InvalidMessage(_) => {
            ("did not answer in TLS", "check the port and security.protocol")
        }
        Error::PeerMisbehaved(PeerMisbehaved::SignedKxWithWrongAlgorithm) => (
            "has a key that rustls cannot use with TLS 1.2, such as one for RSA-PSS only",
            "allow TLSv1.3 in ssl.enabled.protocols and ssl.protocol",
        ),
        Error::PeerIncompatible(_)
        | Error::AlertReceived(
            Alert::HandshakeFailure | Alert::ProtocolVersion | Alert::InsufficientSecurity,
        ) => (
            "failed the TLS handshake",
            "check ssl.enabled.protocols, ssl.cipher.suites, that its key is not DSA and, if it needs a \
             client certificate, ssl.keystore.location",
        ),
        _ => return of_other(error),
    };
    let detail = match &error {
        Error::InvalidCertificate(CertificateError::Other(why)) => why.to_string(),
        _ => error.to_string(),
    };
    let cause = Cause::new(format!("{what}: {}; {advice}", quoted(&detail)));
    io::Error::other(TlsFailure::Refused(cause.with_source(error)))
}

/// An error about which there is no advice. It is wrapped because `io::Error::source` skips the
/// error that it holds, and gives that one's source.
pub(super) fn of_other(error: Error) -> io::Error {
    io::Error::other(TlsFailure::Other(Cause::new(&error).with_source(error)))
}

fn of_certificate(problem: &CertificateError) -> (&'static str, &'static str) {
    match problem {
        CertificateError::UnknownIssuer | CertificateError::BadSignature => (
            "has a certificate that is not trusted",
            "give its authority in ssl.truststore.location or ssl.ca.location",
        ),
        CertificateError::Expired
        | CertificateError::ExpiredContext { .. }
        | CertificateError::NotValidYet
        | CertificateError::NotValidYetContext { .. } => (
            "has a certificate that has expired or is not valid yet",
            "renew the one in the broker's ssl.keystore.location, or check this machine's clock",
        ),
        CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. } => (
            "has a certificate whose subjectAltName lacks that host",
            "check bootstrap.servers and the broker's advertised.listeners, or turn the check off \
             with an empty ssl.endpoint.identification.algorithm",
        ),
        CertificateError::Revoked => (
            "has a certificate that is revoked by ssl.crl.location",
            "replace the one in the broker's ssl.keystore.location",
        ),
        CertificateError::UnknownRevocationStatus => (
            "has a certificate that may be revoked",
            "ssl.crl.location must have a current list from its issuer",
        ),
        _ => (
            "has a certificate that cannot be used",
            "the chain in the broker's ssl.keystore.location must be for a server, with strong keys \
             and signatures",
        ),
    }
}

pub(super) fn of_hang_up(error: Option<io::Error>) -> io::Error {
    let how = error.as_ref().map(|error| format!(": {error}")).unwrap_or_default();
    let mut cause = Cause::new(format!(
        "closed the connection in the TLS handshake{how}; the listener may have no TLS, so check \
         the port and security.protocol"
    ));
    if let Some(error) = error {
        cause = cause.with_source(error);
    }
    io::Error::other(TlsFailure::HungUp(cause))
}

pub(super) fn of_bad_name() -> io::Error {
    let what = "has a host name that rustls does not take; check bootstrap.servers and the \
                broker's advertised.listeners";
    io::Error::other(TlsFailure::Refused(Cause::new(what)))
}
