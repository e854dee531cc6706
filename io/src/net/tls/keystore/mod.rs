//! What a JKS, JCEKS or PKCS#12 store gives as a truststore, and as a keystore.
//!
//! A store's first bytes say which kind it is, whatever its declared type.

mod jks;
mod pkcs12;

use ::pkcs12::pbe_params::EncryptedPrivateKeyInfo;
use kuring_core::types::error::Cause;

use super::aws_lc::{Certificate, Key};
use super::encryption::{Budget, Locked, decrypt_key};
use super::files::StoreKeys;
use super::identity::Identity;
use super::signatures::unusable_key;

/// These bound the search for each key's chain.
const KEYS_MAX: usize = 256;
const CERTIFICATES_MAX: usize = 10_000;

#[derive(Default)]
struct Store {
    /// The entries that are marked as trusted.
    trusted: Vec<Certificate>,
    keys: Vec<KeyEntry>,
}

struct KeyEntry {
    alias: String,
    key: StoredKey,
    chain: Vec<Certificate>,
}

enum StoredKey {
    Plain(Vec<u8>),
    Encrypted(EncryptedPrivateKeyInfo),
}

impl Store {
    /// With no password, its checksum is not checked.
    fn open(
        bytes: &[u8],
        password: Option<&str>,
        keys: StoreKeys,
        budget: &mut Budget,
    ) -> Result<Self, Cause> {
        let store = match jks::is_one(bytes) {
            true => jks::read(bytes, password),
            false => pkcs12::read(bytes, password, keys.kind, budget),
        };
        let wrong_password = format!("{} does not open it, or it is damaged", keys.password);
        store.map_err(|locked| locked.or_say(&wrong_password))
    }
}

fn check_counts(keys: usize, certificates: usize) -> Result<(), Cause> {
    if keys > KEYS_MAX || certificates > CERTIFICATES_MAX {
        let what = format!("it has over {KEYS_MAX} keys or over {CERTIFICATES_MAX} certificates");
        return Err(Cause::new(what));
    }
    Ok(())
}

/// The certificates that Java would trust: the entries that are marked as trusted, and each key's
/// own certificate. The rest of a key's chain is there to be shown to peers, and is not trusted.
pub(super) fn trusted(
    bytes: &[u8],
    password: Option<&str>,
    keys: StoreKeys,
) -> Result<Vec<Certificate>, Cause> {
    let Store { mut trusted, keys } = Store::open(bytes, password, keys, &mut Budget::new())?;
    trusted.extend(keys.into_iter().filter_map(|entry| entry.chain.into_iter().next()));
    if trusted.is_empty() {
        return Err(Cause::new(
            "it has no certificate that is marked as trusted, so Java trusts none either; add the \
             authority with `keytool -importcert`, or give its PEM file in ssl.ca.location",
        ));
    }
    Ok(trusted)
}

/// Each key with its chain, or why TLS cannot use it. They are in the store's order, or else in the
/// order in which Java's default key manager tries them.
pub(super) fn identities(
    bytes: &[u8],
    password: Option<&str>,
    key_password: Option<&str>,
    keys: StoreKeys,
    keeps_order: bool,
) -> Result<Vec<Result<Identity, Cause>>, Cause> {
    if jks::is_one(bytes) && password.is_none() {
        return Err(Cause::new(format!("give {}", keys.password)));
    }
    let (password, budget) = (password.unwrap_or_default(), &mut Budget::new());
    let mut entries = Store::open(bytes, Some(password), keys, budget)?.keys;
    entries.retain(|entry| !entry.chain.is_empty());
    if !keeps_order {
        let count = entries.len();
        entries.sort_by_key(|entry| java_bucket(&entry.alias, count));
    }
    let identity = |KeyEntry { key, chain, .. }| {
        let key = match key {
            StoredKey::Plain(der) => Key::parse(&der).map_err(|error| unusable_key(error).into()),
            // librdkafka does not use ssl.key.password for a store.
            StoredKey::Encrypted(key) => match key_password.map(|p| decrypt_key(&key, p, budget)) {
                None | Some(Err(Locked::WrongPassword)) => decrypt_key(&key, password, budget),
                Some(opened) => opened,
            },
        };
        let key =
            key.map_err(|e| e.or_say("its key has another password; check ssl.key.password"))?;
        Ok(Identity::new(chain, key))
    };
    entries.into_iter().map(identity).collect()
}

/// Where a `java.util.HashMap` of `count` aliases keeps this one. That decides which of two keys
/// from one issuer Java presents, and so which principal the broker sees.
fn java_bucket(alias: &str, count: usize) -> usize {
    let add = |hash: u32, unit: u16| hash.wrapping_mul(31).wrapping_add(unit.into());
    let hash = alias.to_lowercase().encode_utf16().fold(0, add);
    let buckets = (count * 4).div_ceil(3).next_power_of_two().max(16);
    (hash ^ hash >> 16) as usize % buckets
}
