//! Finds the trusted certificates, and the client's own certificate and key, in whichever settings
//! give them.

use kuring_core::config::{Secret, Tls};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::files::{Files, Input};
#[cfg(feature = "keystores")]
use super::keystore;
use super::pem;
use super::trust::{Rule, Trusted};
use crate::security::revealed;

/// A certificate with its issuers, and its key.
pub(super) type Identity = (Vec<CertificateDer<'static>>, PrivateKeyDer<'static>);

pub(super) fn trusted(tls: &Tls, files: &Files) -> Result<Trusted, String> {
    let inline = inline("ssl.truststore.certificates", &tls.ca_pem);
    let input = files.truststore.as_ref().or(files.authorities.as_ref()).or(inline.as_ref());
    let certificates = match input {
        None => system_roots("ssl.ca.location")?,
        Some(input) if files.truststore.is_some() && !tls.truststore.is_pem => {
            keystore::trusted(&input.bytes, revealed(&tls.truststore.password))
                .map_err(|problem| input.explain(problem))?
        }
        Some(input) => pem::certificates(&input.bytes).map_err(|why| input.explain(why))?,
    };
    let rule = if files.truststore.is_some() { Rule::Java } else { Rule::OpenSsl };
    let trusted = Trusted::new(certificates, rule);
    match input {
        Some(input) if trusted.is_empty() => Err(input.explain("it has no usable certificate")),
        _ => Ok(trusted),
    }
}

pub(super) fn identity(tls: &Tls, files: &Files) -> Result<Option<Identity>, String> {
    let password = revealed(&tls.key_password);
    if let Some(store) = files.keystore.as_ref().filter(|_| !tls.keystore.is_pem) {
        let identity = keystore::identity(&store.bytes, revealed(&tls.keystore.password), password);
        return identity.map(Some).map_err(|problem| store.explain(problem));
    }
    let chain = inline("ssl.keystore.certificate.chain", &tls.chain_pem);
    let key = inline("ssl.keystore.key", &tls.key_pem);
    let chain = files.keystore.as_ref().or(files.chain.as_ref()).or(chain.as_ref());
    let key = files.keystore.as_ref().or(files.key.as_ref()).or(key.as_ref());
    let Some((chain, key)) = chain.zip(key) else { return Ok(None) };
    Ok(Some((
        pem::certificates(&chain.bytes).map_err(|problem| chain.explain(problem))?,
        pem::key(&key.bytes, password).map_err(|problem| key.explain(problem))?,
    )))
}

/// The authorities in the PEM file or folder that `key` names, or else the system's.
#[cfg(feature = "oidc")]
pub(crate) fn roots_at(
    key: &str,
    path: Option<&str>,
) -> Result<Vec<CertificateDer<'static>>, kuring_core::types::error::Cause> {
    let Some(path) = path else { return Ok(system_roots(key)?) };
    let input = Input::read(key, path)?;
    pem::certificates(&input.bytes).map_err(|problem| input.explain(problem).into())
}

fn system_roots(key: &str) -> Result<Vec<CertificateDer<'static>>, String> {
    let found = rustls_native_certs::load_native_certs();
    if found.certs.is_empty() {
        let why = found.errors.first().map(|error| format!(" ({error})")).unwrap_or_default();
        return Err(format!(
            "this system has no root certificates{why}; install them, or give {key}"
        ));
    }
    Ok(found.certs)
}

fn inline(key: &str, text: &Option<Secret>) -> Option<Input> {
    revealed(text).map(|text| Input { name: key.to_owned(), bytes: text.into() })
}

#[cfg(not(feature = "keystores"))]
mod keystore {
    use crate::security::lacks;

    pub(super) fn trusted<T>(_: &[u8], _: Option<&str>) -> Result<T, String> {
        Err(lacks("a store that is not PEM", "keystores"))
    }

    pub(super) fn identity<T>(bytes: &[u8], _: Option<&str>, _: Option<&str>) -> Result<T, String> {
        trusted(bytes, None)
    }
}
