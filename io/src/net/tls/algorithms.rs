//! The cipher suites, key exchanges and signature schemes that the settings leave.
//!
//! A name that rustls lacks is passed over, as long as one is left that it has.

use kuring_core::config::Tls;
use kuring_core::types::error::Cause;
use rustls::crypto::{CryptoProvider, SupportedKxGroup, aws_lc_rs};
use rustls::{CipherSuite, NamedGroup, SignatureScheme as Scheme, SupportedCipherSuite};

use super::signatures::{self, PSS_KEY_SHA256, PSS_KEY_SHA384, PSS_KEY_SHA512};

/// OpenSSL's name for each suite of TLS 1.2, and then the keywords that cover it but not all.
const OPENSSL_SUITES: [(CipherSuite, &str); 6] = [
    (
        CipherSuite::TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384,
        "ECDHE-ECDSA-AES256-GCM-SHA384 ECDSA aECDSA AES AES256 AESGCM",
    ),
    (
        CipherSuite::TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256,
        "ECDHE-ECDSA-AES128-GCM-SHA256 ECDSA aECDSA AES AES128 AESGCM",
    ),
    (
        CipherSuite::TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256,
        "ECDHE-ECDSA-CHACHA20-POLY1305 ECDSA aECDSA CHACHA20",
    ),
    (
        CipherSuite::TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384,
        "ECDHE-RSA-AES256-GCM-SHA384 aRSA AES AES256 AESGCM",
    ),
    (
        CipherSuite::TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256,
        "ECDHE-RSA-AES128-GCM-SHA256 aRSA AES AES128 AESGCM",
    ),
    (
        CipherSuite::TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256,
        "ECDHE-RSA-CHACHA20-POLY1305 aRSA CHACHA20",
    ),
];
const OPENSSL_FOR_ALL: &str = "ALL DEFAULT HIGH TLSv1.2 ECDH ECDHE EECDH kECDHE kEECDH";

const GROUPS: [(NamedGroup, &str); 7] = [
    (NamedGroup::X25519, "X25519"),
    (NamedGroup::secp256r1, "P-256 prime256v1 secp256r1"),
    (NamedGroup::secp384r1, "P-384 secp384r1"),
    (NamedGroup::X25519MLKEM768, "X25519MLKEM768"),
    (NamedGroup::secp256r1MLKEM768, "SecP256r1MLKEM768"),
    (NamedGroup::MLKEM768, "MLKEM768"),
    (NamedGroup::MLKEM1024, "MLKEM1024"),
];

const SCHEMES: [(Scheme, &str); 13] = [
    (Scheme::ECDSA_NISTP256_SHA256, "ECDSA+SHA256 ecdsa_secp256r1_sha256"),
    (Scheme::ECDSA_NISTP384_SHA384, "ECDSA+SHA384 ecdsa_secp384r1_sha384"),
    (Scheme::ECDSA_NISTP521_SHA512, "ECDSA+SHA512 ecdsa_secp521r1_sha512"),
    (Scheme::ED25519, "ed25519"),
    (Scheme::RSA_PSS_SHA256, "RSA-PSS+SHA256 PSS+SHA256 rsa_pss_rsae_sha256"),
    (Scheme::RSA_PSS_SHA384, "RSA-PSS+SHA384 PSS+SHA384 rsa_pss_rsae_sha384"),
    (Scheme::RSA_PSS_SHA512, "RSA-PSS+SHA512 PSS+SHA512 rsa_pss_rsae_sha512"),
    (PSS_KEY_SHA256, "rsa_pss_pss_sha256"),
    (PSS_KEY_SHA384, "rsa_pss_pss_sha384"),
    (PSS_KEY_SHA512, "rsa_pss_pss_sha512"),
    (Scheme::RSA_PKCS1_SHA256, "RSA+SHA256 rsa_pkcs1_sha256"),
    (Scheme::RSA_PKCS1_SHA384, "RSA+SHA384 rsa_pkcs1_sha384"),
    (Scheme::RSA_PKCS1_SHA512, "RSA+SHA512 rsa_pkcs1_sha512"),
];

/// The cryptography is aws-lc-rs, rustls's default: with a second provider in the same program, that
/// program's own `ClientConfig::builder()` would panic.
pub(super) fn provider(tls: &Tls) -> Result<CryptoProvider, Cause> {
    let mut provider = aws_lc_rs::default_provider();
    if !tls.cipher_suites.is_empty() {
        keep_suites(&mut provider.cipher_suites, &tls.cipher_suites)?;
    }
    if !tls.curves.is_empty() {
        let group = |name| -> Option<&'static dyn SupportedKxGroup> {
            aws_lc_rs::ALL_KX_GROUPS.iter().find(|group| group.name() == name).copied()
        };
        let names = chosen("ssl.curves.list", &tls.curves, &GROUPS)?;
        provider.kx_groups = names.into_iter().filter_map(group).collect();
    }
    Ok(provider)
}

pub(super) fn schemes(tls: &Tls) -> Result<Vec<Scheme>, Cause> {
    match tls.signature_schemes.as_slice() {
        [] => Ok(signatures::schemes()),
        wanted => chosen("ssl.sigalgs.list", wanted, &SCHEMES),
    }
}

fn has_word(words: &str, wanted: &str) -> bool {
    words.split(' ').any(|word| word.eq_ignore_ascii_case(wanted))
}

/// The `wanted` rows of a table of names, in the order wanted.
fn chosen<T: Copy + PartialEq>(
    key: &str,
    wanted: &[String],
    table: &[(T, &str)],
) -> Result<Vec<T>, Cause> {
    let mut chosen = Vec::new();
    for name in wanted {
        let name = name.trim_start_matches(['?', '*']);
        let row =
            table.iter().find(|(value, names)| has_word(names, name) && !chosen.contains(value));
        chosen.extend(row.map(|(value, _)| *value));
    }
    if chosen.is_empty() {
        let known: Vec<_> = table.iter().filter_map(|(_, names)| names.split(' ').next()).collect();
        return Err(Cause::new(format!("{key} must have one of {}", known.join(", "))));
    }
    Ok(chosen)
}

/// Java's list has standard names. librdkafka's is in OpenSSL's notation, and leaves TLS 1.3 alone.
fn keep_suites(suites: &mut Vec<SupportedCipherSuite>, wanted: &[String]) -> Result<(), Cause> {
    let name = |suite: &SupportedCipherSuite| {
        suite.suite().as_str().unwrap_or_default().replace("TLS13_", "TLS_")
    };
    let known: Vec<String> = suites.iter().map(name).collect();
    let is_listed = |suite: &_| wanted.iter().any(|entry| entry.eq_ignore_ascii_case(&name(suite)));
    let for_openssl = OPENSSL_SUITES.iter().filter(|(_, words)| openssl_keeps(wanted, words));
    let for_openssl: Vec<CipherSuite> = for_openssl.map(|(suite, _)| *suite).collect();
    let is_openssls = !for_openssl.is_empty() || wanted.iter().any(|entry| entry.contains('-'));
    suites.retain(|suite| {
        let is_left_alone = is_openssls && suite.tls13().is_some();
        is_listed(suite) || is_left_alone || for_openssl.contains(&suite.suite())
    });
    if suites.is_empty() {
        return Err(Cause::new(format!("ssl.cipher.suites must have one of {}", known.join(", "))));
    }
    Ok(())
}

/// Each entry adds the suites that have all its `+`-joined words. After `-` it removes them, and
/// after `!` for good.
fn openssl_keeps(entries: &[String], words: &str) -> bool {
    let covers = |entry: &str| {
        let entry = entry.split_once('@').map_or(entry, |(entry, _command)| entry);
        entry.split('+').all(|word| has_word(words, word) || has_word(OPENSSL_FOR_ALL, word))
    };
    let mut is_kept = false;
    for entry in entries {
        match entry.split_at_checked(1) {
            Some(("!", rest)) if covers(rest) => return false,
            Some(("-", rest)) if covers(rest) => is_kept = false,
            _ => is_kept |= covers(entry),
        }
    }
    is_kept
}
