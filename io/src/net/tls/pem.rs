//! Certificates and keys in PEM. No error shows any of the text.

use ::pem::Pem;
use pkcs8::EncryptedPrivateKeyInfoRef;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

const CONVERT: &str = "convert it with `openssl pkcs8 -topk8 -v2 aes256`";

pub(super) fn certificates(bytes: &[u8]) -> Result<Vec<CertificateDer<'static>>, String> {
    let sections = sections(bytes)?.into_iter().filter(|section| section.tag() == "CERTIFICATE");
    let certificates: Vec<_> = sections.map(|section| section.into_contents().into()).collect();
    if certificates.is_empty() {
        return Err(
            "it has no -----BEGIN CERTIFICATE-----; it must be PEM, in ASCII or UTF-8".into()
        );
    }
    Ok(certificates)
}

pub(super) fn key(bytes: &[u8], password: Option<&str>) -> Result<PrivateKeyDer<'static>, String> {
    let mut keys = sections(bytes)?.into_iter().filter(|s| s.tag().ends_with("PRIVATE KEY"));
    let (Some(key), None) = (keys.next(), keys.next()) else {
        return Err("it must have one -----BEGIN PRIVATE KEY-----, in PEM".into());
    };
    let der = match key.tag() {
        "ENCRYPTED PRIVATE KEY" => decrypt(key.contents(), password)?,
        _ => key.into_contents(),
    };
    der.try_into().map_err(|_| "its key is not PKCS#8, PKCS#1 or SEC1".into())
}

fn decrypt(der: &[u8], password: Option<&str>) -> Result<Vec<u8>, String> {
    let key = EncryptedPrivateKeyInfoRef::try_from(der).ok();
    let key = key.filter(|key| key.encryption_algorithm.pbes2().is_some());
    let key = key.ok_or_else(|| format!("its key is not encrypted by PBES2; {CONVERT}"))?;
    let password = password.ok_or("its key is encrypted; give ssl.key.password")?;
    let plain = key.decrypt(password).map_err(|_| "ssl.key.password does not open its key")?;
    Ok(plain.as_bytes().to_vec())
}

fn sections(bytes: &[u8]) -> Result<Vec<Pem>, String> {
    let text = String::from_utf8_lossy(bytes);
    if text.contains("DEK-Info:") {
        return Err(format!("its key has OpenSSL's old encryption; {CONVERT}"));
    }
    // A blank line would make the lines above it headers.
    let lines: Vec<&str> = text.lines().filter(|line| !line.trim().is_empty()).collect();
    ::pem::parse_many(lines.join("\n")).map_err(|_| "its PEM text is damaged".into())
}
