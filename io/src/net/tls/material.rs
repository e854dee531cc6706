//! Finds the trusted certificates, and the client's own certificates and keys, in whichever settings
//! give them.

use kuring_core::config::{Secret, Tls};
use kuring_core::types::error::Cause;

use super::aws_lc::Certificate;
use super::files::{Files, Input, StoreKeys};
use super::identity::Identity;
#[cfg(feature = "keystores")]
use super::keystore;
use super::pem::{self, Bundle};
use super::trust::{Anchors, Rule, Trust};
use crate::security::revealed;

/// One file of settings may serve both Java and librdkafka, so what either would trust is trusted.
pub(super) fn trust(tls: &Tls, files: &Files) -> Result<Trust, Cause> {
    let (mut for_java, mut for_openssl, mut revocations) = (Vec::new(), Vec::new(), Vec::new());
    let authorities = |bytes: &[u8]| Bundle::parse(bytes)?.with_certificates();
    if let Some(store) = &files.truststore {
        let keys = StoreKeys::of_truststore(&tls.truststore);
        for_java = store.parse(|bytes| match tls.truststore.is_pem {
            true => Ok(authorities(bytes)?.certificates),
            false => keystore::trusted(bytes, revealed(&tls.truststore.password), keys),
        })?;
    }
    if let Some(text) = inline("ssl.truststore.certificates", &tls.truststore_pem) {
        for_java.extend(text.parse(authorities)?.certificates);
    }
    for input in files.authorities.iter().chain(&inline("ssl.ca.pem", &tls.ca_pem)) {
        let bundle = input.parse(authorities)?;
        for_openssl.extend(bundle.certificates);
        revocations.extend(bundle.revocations);
    }
    if for_java.is_empty() && for_openssl.is_empty() {
        for_openssl = system_roots("ssl.ca.location")?;
    }
    // As in librdkafka, a list among the authorities counts only if this setting is given.
    match &files.revocations {
        None => revocations.clear(),
        Some(input) => {
            revocations.extend(input.parse(|bytes| Bundle::parse(bytes)?.whole())?.revocations);
            if revocations.is_empty() {
                let what = "it has no -----BEGIN X509 CRL-----; it must be PEM or DER";
                return Err(input.explain(Cause::new(what)));
            }
        }
    }
    let anchors = [(for_java, Rule::Java), (for_openssl, Rule::OpenSsl)].into_iter();
    let anchors = anchors.filter(|(certificates, _)| !certificates.is_empty());
    Ok(Trust {
        anchors: anchors.map(|(certificates, rule)| Anchors { certificates, rule }).collect(),
        revocations,
        checks_names: tls.checks_names,
    })
}

/// Those of the keystore come first, as it wins in both clients.
pub(super) fn identities(tls: &Tls, files: &Files) -> Result<Vec<Identity>, Cause> {
    let password = revealed(&tls.key_password);
    let from_pem = |chain: &Input, key: &Input| {
        let chain = chain.parse(|bytes| Bundle::parse(bytes)?.whole()?.with_certificates())?;
        key.parse(|bytes| Identity::new(chain.certificates, pem::key(bytes, password)?))
    };
    let mut identities = match &files.keystore {
        Some(store) if tls.keystore.is_pem => vec![from_pem(store, store)?],
        Some(store) => of_keystore(store, tls)?,
        None => Vec::new(),
    };
    let chain = inline("ssl.keystore.certificate.chain", &tls.chain_pem);
    let key = inline("ssl.keystore.key", &tls.key_pem);
    let (chain, key) =
        (chain.as_ref().or(files.chain.as_ref()), key.as_ref().or(files.key.as_ref()));
    if let Some((chain, key)) = chain.zip(key) {
        identities.push(from_pem(chain, key)?);
    }
    Ok(identities)
}

/// Java starts with a keystore that it has no use for, and many brokers ask for no certificate.
fn of_keystore(store: &Input, tls: &Tls) -> Result<Vec<Identity>, Cause> {
    let (password, key_password) = (revealed(&tls.keystore.password), revealed(&tls.key_password));
    let keys = StoreKeys::of_keystore(&tls.keystore);
    let found = store
        .parse(|bytes| keystore::identities(bytes, password, key_password, keys, tls.ranks_keys))?;
    if found.is_empty() {
        let what = "it has no key with a certificate, so none is sent; is it a truststore?";
        tracing::warn!("{}", store.explain(Cause::new(what)));
    }
    let warn = |cause| tracing::warn!("a key is passed over in {}", store.explain(cause));
    Ok(found.into_iter().filter_map(|identity| identity.map_err(warn).ok()).collect())
}

fn system_roots(key: &str) -> Result<Vec<Certificate>, Cause> {
    let found = rustls_native_certs::load_native_certs();
    if found.certs.is_empty() {
        let why = found.errors.first().map(|error| format!(" ({error})")).unwrap_or_default();
        let what =
            format!("this system has no root certificates{why}; install them, or give {key}");
        return Err(Cause::new(what));
    }
    Ok(found.certs.iter().filter_map(|der| Certificate::parse(der).ok()).collect())
}

fn inline(key: &str, text: &Option<Secret>) -> Option<Input> {
    revealed(text).map(|text| Input { name: key.to_owned(), bytes: text.into(), is_piped: false })
}

#[cfg(not(feature = "keystores"))]
mod keystore {
    use super::{Cause, Identity, StoreKeys};
    use crate::security::lacks;

    pub(super) fn trusted<T>(_: &[u8], _: Option<&str>, _: StoreKeys) -> Result<T, Cause> {
        Err(Cause::new(lacks("a store that is not PEM", "keystores")))
    }

    pub(super) fn identities(
        bytes: &[u8],
        _: Option<&str>,
        _: Option<&str>,
        keys: StoreKeys,
        _: bool,
    ) -> Result<Vec<Result<Identity, Cause>>, Cause> {
        trusted(bytes, None, keys)
    }
}
