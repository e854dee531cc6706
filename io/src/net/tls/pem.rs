//! Certificates, revocation lists and keys in PEM, or singly in DER. No error shows any of the text.

use std::ffi::CString;

use ::pem::{Pem, PemError};
use kuring_core::types::error::Cause;
use pkcs8::der::Decode;
use pkcs12::pbe_params::EncryptedPrivateKeyInfo;

use super::aws_lc::{Certificate, Key, RevocationList};
use super::encryption::{Budget, damaged, decrypt_key};
use super::signatures::unusable_key;

const WRONG_PASSWORD: &str = "ssl.key.password does not open its key";

/// What a file holds besides keys.
#[derive(Default)]
pub(super) struct Bundle {
    pub(super) certificates: Vec<Certificate>,
    pub(super) revocations: Vec<RevocationList>,
    /// Why a section was left out. One odd authority must not cost the others of a large bundle.
    left_out: Option<Cause>,
}

impl Bundle {
    pub(super) fn parse(bytes: &[u8]) -> Result<Self, Cause> {
        let mut bundle = Self::default();
        let sections = sections(bytes)?;
        if sections.is_empty() {
            bundle.certificates.extend(Certificate::parse(bytes));
            bundle.revocations.extend(RevocationList::parse(bytes));
        }
        for section in sections {
            let (Self { certificates, revocations, left_out }, der) =
                (&mut bundle, section.contents());
            let added = match section.tag() {
                "CERTIFICATE" | "X509 CERTIFICATE" => {
                    Certificate::parse(der).map(|parsed| certificates.push(parsed))
                }
                "TRUSTED CERTIFICATE" => {
                    Certificate::parse_with_trust(der).map(|parsed| match parsed {
                        Some(parsed) => certificates.push(parsed),
                        None => {
                            *left_out =
                                Some(Cause::new("its certificate is not trusted for serverAuth"))
                        }
                    })
                }
                "X509 CRL" => RevocationList::parse(der).map(|parsed| revocations.push(parsed)),
                _ => Ok(()),
            };
            if let Err(error) = added {
                bundle.left_out = Some(damaged(error));
            }
        }
        Ok(bundle)
    }

    /// Fails unless it has a certificate.
    pub(super) fn with_certificates(self) -> Result<Self, Cause> {
        if !self.certificates.is_empty() {
            return Ok(self);
        }
        let what =
            "it has no -----BEGIN CERTIFICATE-----; it must be PEM in ASCII or UTF-8, or DER";
        Err(self.left_out.unwrap_or_else(|| Cause::new(what)))
    }

    /// Fails if anything was left out.
    pub(super) fn whole(mut self) -> Result<Self, Cause> {
        self.left_out.take().map_or(Ok(self), Err)
    }
}

/// The first key, as in OpenSSL.
pub(super) fn key(bytes: &[u8], password: Option<&str>) -> Result<Key, Cause> {
    let password =
        || password.ok_or_else(|| Cause::new("its key is encrypted; give ssl.key.password"));
    let section =
        sections(bytes)?.into_iter().find(|section| section.tag().ends_with("PRIVATE KEY"));
    if let Some(section) = section.as_ref().filter(|s| s.headers().get("DEK-Info").is_some()) {
        let password = CString::new(password()?).map_err(|_| Cause::new(WRONG_PASSWORD))?;
        return Key::parse_traditional(&::pem::encode(section), &password).map_err(|error| {
            Cause::new(format!("{WRONG_PASSWORD}, or its cipher is not AES or DES"))
                .with_source(error)
        });
    }
    let der = section.as_ref().map_or(bytes, Pem::contents);
    if let Ok(encrypted) = EncryptedPrivateKeyInfo::from_der(der) {
        let key = decrypt_key(&encrypted, password()?, &mut Budget::new());
        return key.map_err(|locked| locked.or_say(WRONG_PASSWORD));
    }
    Key::parse(der).map_err(|error| match section {
        Some(_) => unusable_key(error),
        None => Cause::new("it must have a -----BEGIN PRIVATE KEY----- in PEM, or be a key in DER")
            .with_source(error),
    })
}

/// A key as PKCS#8, for signing something other than a handshake.
#[cfg(feature = "oidc")]
pub(crate) fn private_key_der(bytes: &[u8], password: Option<&str>) -> Result<Vec<u8>, Cause> {
    key(bytes, password)?.private_der().map_err(unusable_key)
}

fn sections(bytes: &[u8]) -> Result<Vec<Pem>, Cause> {
    // A blank line makes the lines above it headers, so there is one only where headers end.
    let mut text = String::new();
    for line in String::from_utf8_lossy(bytes).lines().map(str::trim).filter(|l| !l.is_empty()) {
        text.extend([line, if line.starts_with("DEK-Info:") { "\n\n" } else { "\n" }]);
    }
    ::pem::parse_many(text).map_err(|error| {
        let cause = Cause::new("its PEM text is damaged");
        match error {
            // These quote the text.
            PemError::InvalidHeader(_) | PemError::MismatchedTags(..) => cause,
            _ => cause.with_source(error),
        }
    })
}
