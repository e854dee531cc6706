//! Helpers that TLS and SASL share, for reading their settings.

#[cfg(any(feature = "sasl", feature = "tls"))]
pub(crate) fn revealed(secret: &Option<kuring_core::config::Secret>) -> Option<&str> {
    secret.as_ref().map(|secret| secret.reveal())
}

#[cfg(not(all(feature = "keystores", feature = "oidc", feature = "aws", feature = "kerberos")))]
pub(crate) fn lacks(what: &str, feature: &str) -> String {
    format!("{what} needs kuring's cargo feature `{feature}`, which this build lacks")
}
