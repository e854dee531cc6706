//! Reads certificates and keys from JKS and PKCS#12 stores.

use jks::{KeyStoreError, KeyStoreOptions};
use p12_keystore::{
    CertificateBag, KeyStoreEntry, Pkcs12Archive, Pkcs12ImportPolicy, PrivateKeyBag,
};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use sha1::{Digest, Sha1};

use super::material::Identity;

const JKS_MAGIC: [u8; 4] = [0xfe, 0xed, 0xfe, 0xed];

/// The certificates that Java would trust: the entries that are marked as trusted, and each key's
/// own certificate. The rest of a key's chain is there to be shown to peers, and is not trusted.
pub(super) fn trusted(
    bytes: &[u8],
    password: Option<&str>,
) -> Result<Vec<CertificateDer<'static>>, String> {
    const PREFIX: &str = "ssl.truststore";
    if bytes.starts_with(&JKS_MAGIC) {
        let store = open_jks(bytes, password, PREFIX)?;
        let certificate = |alias: String| match store.get_trusted_certificate_entry(&alias) {
            Ok(entry) => Some(entry.certificate),
            Err(_) => {
                store.get_private_key_entry_certificate_chain(&alias).ok()?.into_iter().next()
            }
        };
        return Ok(store
            .aliases()
            .into_iter()
            .filter_map(certificate)
            .map(|c| c.content.into())
            .collect());
    }
    let Pkcs12Archive { keys, certs, .. } =
        Pkcs12Archive::from_pkcs12(bytes, password.unwrap_or(""))
            .map_err(|error| does_not_open(&error, PREFIX))?;
    let of_keys = keys.iter().filter_map(|key| certs.iter().find(|bag| is_of_key(bag, key)));
    let trusted = certs.iter().filter(|bag| bag.trusted).chain(of_keys);
    let trusted: Vec<_> = trusted.map(|bag| bag.cert.as_der().to_vec().into()).collect();
    if trusted.is_empty() && !certs.is_empty() {
        return Err("none of its certificates is marked as trusted, so Java trusts none either; \
                    add the authority with `keytool -importcert`, or give its PEM file in \
                    ssl.ca.location"
            .into());
    }
    Ok(trusted)
}

fn is_of_key(certificate: &CertificateBag, key: &PrivateKeyBag) -> bool {
    match (&certificate.local_key_id, &key.local_key_id) {
        (Some(ours), Some(keys)) => ours.as_slice() == keys.as_ref(),
        _ => certificate.friendly_name.is_some() && certificate.friendly_name == key.friendly_name,
    }
}

pub(super) fn identity(
    bytes: &[u8],
    password: Option<&str>,
    key_password: Option<&str>,
) -> Result<Identity, String> {
    const PREFIX: &str = "ssl.keystore";
    if bytes.starts_with(&JKS_MAGIC) {
        let password = password.ok_or("give ssl.keystore.password")?;
        let store = open_jks(bytes, Some(password), PREFIX)?;
        let alias = only(store.aliases().into_iter().filter(|a| store.is_private_key_entry(a)))?;
        let entry =
            store.get_private_key_entry(&alias, key_password.unwrap_or(password).as_bytes());
        let entry = entry.map_err(|_| "its key has another password; check ssl.key.password")?;
        let chain = entry.certificate_chain.into_iter().map(|c| c.content.into()).collect();
        return Ok((chain, PrivateKeyDer::Pkcs8(entry.private_key.into())));
    }
    let (password, policy) = (password.unwrap_or(""), Pkcs12ImportPolicy::Strict);
    let store = p12_keystore::KeyStore::from_pkcs12(bytes, password, policy)
        .map_err(|error| does_not_open(&error, PREFIX))?;
    let entry = only(store.entries().filter_map(|(_, entry)| match entry {
        KeyStoreEntry::PrivateKeyChain(chain) => Some(chain),
        _ => None,
    }))?;
    let chain = entry.certs().iter().map(|c| c.as_der().to_vec().into()).collect();
    Ok((chain, PrivateKeyDer::Pkcs8(entry.key().as_der().to_vec().into())))
}

fn only<T>(mut keys: impl Iterator<Item = T>) -> Result<T, String> {
    match (keys.next(), keys.count()) {
        (Some(key), 0) => Ok(key),
        (None, _) => Err("it has no key with a certificate; is it a truststore?".into()),
        (_, others) => Err(format!("it has {} keys; keep only the client's", others + 1)),
    }
}

/// The library checks a store only after it has allocated by the lengths in it, and only under an
/// ASCII password. So the check is made here, first. A truststore may come with no password to check.
fn open_jks(bytes: &[u8], password: Option<&str>, prefix: &str) -> Result<jks::KeyStore, String> {
    let digest_matches = |password: &str| {
        bytes.split_last_chunk::<20>().is_some_and(|(body, digest)| {
            let hash =
                Sha1::new_with_prefix(utf16(password.as_bytes())).chain_update("Mighty Aphrodite");
            hash.chain_update(body).finalize()[..] == digest[..]
        })
    };
    if !password.is_none_or(digest_matches) {
        return Err(format!("{prefix}.password does not open it, or it is damaged"));
    }
    jks_lengths_fit(bytes).ok_or("it is damaged: it is shorter than the lengths in it")?;
    let options = KeyStoreOptions { password_bytes: utf16, ..KeyStoreOptions::default() };
    let mut store = jks::KeyStore::with_options(options);
    match store.load(bytes, b"") {
        Ok(()) | Err(KeyStoreError::InvalidDigest) => Ok(store),
        Err(error) => Err(format!("it is damaged: {error}")),
    }
}

/// Steps over every entry of a JKS store, and returns `None` if a length runs past the end.
fn jks_lengths_fit(mut rest: &[u8]) -> Option<()> {
    const KEY_TAG: usize = 1;
    fn number(rest: &mut &[u8], width: usize) -> Option<usize> {
        Some(rest.split_off(..width)?.iter().fold(0, |sum, byte| sum << 8 | usize::from(*byte)))
    }
    fn skip_field(rest: &mut &[u8], length_width: usize) -> Option<()> {
        let len = number(rest, length_width)?;
        rest.split_off(..len).map(drop)
    }
    let rest = &mut rest;
    let (_magic, version) = (number(rest, 4)?, number(rest, 4)?);
    for _ in 0..number(rest, 4)? {
        let (tag, _alias, _time) = (number(rest, 4)?, skip_field(rest, 2)?, rest.split_off(..8)?);
        let certificates =
            if tag == KEY_TAG { skip_field(rest, 4).and_then(|()| number(rest, 4))? } else { 1 };
        for _ in 0..certificates {
            if version > 1 {
                skip_field(rest, 2)?; // its type
            }
            skip_field(rest, 4)?;
        }
    }
    Some(())
}

fn utf16(password: &[u8]) -> Vec<u8> {
    String::from_utf8_lossy(password).encode_utf16().flat_map(u16::to_be_bytes).collect()
}

fn does_not_open(error: &p12_keystore::error::Error, prefix: &str) -> String {
    format!(
        "it does not open as JKS or PKCS#12 ({error}); check {prefix}.password, or if it is PEM \
         set {prefix}.type=PEM"
    )
}
