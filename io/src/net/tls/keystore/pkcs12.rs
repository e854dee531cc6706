//! The entries that Java finds in a PKCS#12 store, whose structures the `pkcs12` crate parses.
//!
//! aws-lc's own reader takes one key at most, needs a MAC, does not say which certificates are
//! marked as trusted, and lets a file ask for minutes of work.

use hmac::digest::block_api::BlockSizeUser;
use hmac::digest::{Digest, FixedOutputReset};
use hmac::{KeyInit, Mac, SimpleHmac};
use kuring_core::types::error::Cause;
use pkcs8::der::asn1::{Any, BmpString, ObjectIdentifier as Oid, OctetString};
use pkcs8::der::{Decode, Encode, EncodingRules};
use pkcs8::pkcs5::pbes2::{Pbkdf2Params, Pbkdf2Prf};
use pkcs12::cms::encrypted_data::EncryptedData;
use pkcs12::kdf::{Pkcs12KeyType, derive_key};
use pkcs12::pbe_params::Pbes2Params;
use pkcs12::safe_bag::SafeContents;
use pkcs12::{AuthenticatedSafe, CertBag, MacData, Pfx, SafeBag};
use sha1::Sha1;
use sha2::{Sha224, Sha256, Sha384, Sha512, Sha512_224, Sha512_256};

use super::{KeyEntry, Store, StoredKey, check_counts};
use crate::net::tls::aws_lc::Certificate;
use crate::net::tls::encryption::{Budget, Locked, damaged, decrypt, pkcs12_encodings};

const DATA: Oid = Oid::new_unwrap("1.2.840.113549.1.7.1");
const ENCRYPTED_DATA: Oid = Oid::new_unwrap("1.2.840.113549.1.7.6");
const FRIENDLY_NAME: Oid = Oid::new_unwrap("1.2.840.113549.1.9.20");
const LOCAL_KEY_ID: Oid = Oid::new_unwrap("1.2.840.113549.1.9.21");
const TRUSTED_BY_JAVA: Oid = Oid::new_unwrap("2.16.840.1.113894.746875.1.1");

const OCTET_STRING: u8 = 4;
const CHAIN_LEN_MAX: usize = 16;

pub(super) fn read(
    bytes: &[u8],
    password: Option<&str>,
    type_key: &str,
    budget: &mut Budget,
) -> Result<Store, Locked> {
    let pfx = Pfx::from_ber(bytes).map_err(|error| {
        Cause::new(format!(
            "it is not JKS, JCEKS or PKCS#12, or it is damaged; if it is PEM, set {type_key}=PEM"
        ))
        .with_source(error)
    })?;
    let contents = octets(&pfx.auth_safe.content)?;
    if let Some((mac, password)) = pfx.mac_data.as_ref().zip(password) {
        check_mac(mac, &contents, password, budget)?;
    }
    let mut bags = Vec::new();
    for part in AuthenticatedSafe::from_ber(&contents).map_err(damaged)? {
        if part.content_type == DATA {
            bags.extend(SafeContents::from_ber(&octets(&part.content)?).map_err(damaged)?);
        } else if part.content_type == ENCRYPTED_DATA {
            let info = part.content.decode_as_encoding::<EncryptedData>(EncodingRules::Ber);
            let info = info.map_err(damaged)?.enc_content_info;
            let Some(data) = info.encrypted_content else { continue };
            let password = password.unwrap_or_default();
            let plain = decrypt(&info.content_enc_alg, data.as_bytes(), password, budget)?;
            bags.extend(SafeContents::from_ber(&plain).map_err(|_| Locked::WrongPassword)?);
        }
    }
    Ok(entries(&bags)?)
}

/// The SEQUENCE in an OCTET STRING. Bouncy Castle writes the string in pieces, as BER allows, and
/// `Any` does not say whether it was.
fn octets(content: &Any) -> Result<Vec<u8>, Cause> {
    let (mut rest, mut whole) = (content.value(), Vec::new());
    if rest.first() != Some(&OCTET_STRING) {
        return Ok(rest.to_vec());
    }
    while rest.first() == Some(&OCTET_STRING) {
        let piece: OctetString;
        (piece, rest) = Decode::from_der_partial(rest).map_err(damaged)?;
        whole.extend(piece.as_bytes());
    }
    Ok(whole)
}

fn entries(bags: &[SafeBag]) -> Result<Store, Cause> {
    let (mut keys, mut certificates) = (Vec::new(), Vec::new());
    for bag in bags {
        let value = Any::from_ber(&bag.bag_value).map_err(damaged)?;
        match bag.bag_id {
            pkcs12::PKCS_12_KEY_BAG_OID => {
                keys.push((bag, StoredKey::Plain(value.value().to_vec())))
            }
            pkcs12::PKCS_12_PKCS8_KEY_BAG_OID => {
                let key = Decode::from_ber(value.value()).map_err(damaged)?;
                keys.push((bag, StoredKey::Encrypted(key)));
            }
            // One odd authority must not cost the others.
            pkcs12::PKCS_12_CERT_BAG_OID => {
                let der = CertBag::from_ber(value.value()).map_err(damaged)?.cert_value;
                certificates.extend(Certificate::parse(der.as_bytes()).map(|parsed| (bag, parsed)));
            }
            _ => {}
        }
        check_counts(keys.len(), certificates.len())?;
    }
    let entry = |(bag, key): (&SafeBag, StoredKey)| {
        let sharing = |oid| {
            let value = attribute(bag, oid)?;
            certificates.iter().find(|(other, _)| attribute(other, oid) == Some(value))
        };
        let own = sharing(LOCAL_KEY_ID).or_else(|| sharing(FRIENDLY_NAME));
        // A store with no such links has the key's certificate first.
        let first =
            || certificates.first().filter(|(bag, _)| attribute(bag, LOCAL_KEY_ID).is_none());
        let alias =
            attribute(bag, FRIENDLY_NAME).and_then(|name| name.decode_as::<BmpString>().ok());
        let own = own.or_else(first).map(|(_, own)| own.clone());
        let chain = std::iter::successors(own, |last| issuer_of(last, &certificates));
        KeyEntry {
            alias: alias.map(|alias| alias.to_string()).unwrap_or_default(),
            key,
            chain: chain.take(CHAIN_LEN_MAX).collect(),
        }
    };
    let trusted = certificates.iter().filter(|(bag, _)| attribute(bag, TRUSTED_BY_JAVA).is_some());
    Ok(Store {
        trusted: trusted.map(|(_, certificate)| certificate.clone()).collect(),
        keys: keys.into_iter().map(entry).collect(),
    })
}

/// A store keeps its certificates in one heap. Of a few that have the issuer's name, the signature
/// tells which it is.
fn issuer_of(issued: &Certificate, all: &[(&SafeBag, Certificate)]) -> Option<Certificate> {
    const TRIED_MAX: usize = 4;
    if issued.is_signed_by(issued) {
        return None;
    }
    let all = all.iter().map(|(_, certificate)| certificate);
    let mut named = all.filter(|other| *other != issued && issued.names_as_issuer(other));
    let signer = named.clone().take(TRIED_MAX).find(|other| issued.is_signed_by(other));
    signer.or_else(|| named.next()).cloned()
}

fn attribute(bag: &SafeBag, oid: Oid) -> Option<&Any> {
    bag.bag_attributes.as_ref()?.iter().find(|attribute| attribute.oid == oid)?.values.iter().next()
}

fn check_mac(
    mac: &MacData,
    data: &[u8],
    password: &str,
    budget: &mut Budget,
) -> Result<(), Locked> {
    let check = match mac.mac.algorithm.oid.to_string().as_str() {
        "1.3.14.3.2.26" => check_hmac::<Sha1>,
        "2.16.840.1.101.3.4.2.1" => check_hmac::<Sha256>,
        "2.16.840.1.101.3.4.2.2" => check_hmac::<Sha384>,
        "2.16.840.1.101.3.4.2.3" => check_hmac::<Sha512>,
        "2.16.840.1.101.3.4.2.4" => check_hmac::<Sha224>,
        "2.16.840.1.101.3.4.2.5" => check_hmac::<Sha512_224>,
        "2.16.840.1.101.3.4.2.6" => check_hmac::<Sha512_256>,
        "1.2.840.113549.1.5.14" => check_pbmac1,
        unknown => return Err(unknown_mac(unknown)),
    };
    check(mac, data, password, budget)
}

fn unknown_mac(which: impl std::fmt::Display) -> Locked {
    Cause::new(format!("its MAC is not one that kuring knows ({which}); write it with SHA-256"))
        .into()
}

fn check_hmac<D: Digest + FixedOutputReset + BlockSizeUser>(
    mac: &MacData,
    data: &[u8],
    password: &str,
    budget: &mut Budget,
) -> Result<(), Locked> {
    for password in pkcs12_encodings(password) {
        budget.spend(mac.iterations)?;
        let (salt, len) = (mac.mac_salt.as_bytes(), <D as Digest>::output_size());
        let key = derive_key::<D>(&password, salt, Pkcs12KeyType::Mac, mac.iterations, len);
        if is_mac_of::<D>(mac, &key.map_err(damaged)?, data) {
            return Ok(());
        }
    }
    Err(Locked::WrongPassword)
}

/// RFC 9579, which `openssl pkcs12 -pbmac1_pbkdf2` writes.
fn check_pbmac1(
    mac: &MacData,
    data: &[u8],
    password: &str,
    budget: &mut Budget,
) -> Result<(), Locked> {
    const KEY_LEN_MAX: u16 = 64;
    // Its parameters have the shape of PBES2's, with a MAC in place of the cipher.
    let parameters = mac.mac.algorithm.parameters.to_der().map_err(damaged)?;
    let Pbes2Params { kdf, encryption: hmac } = Decode::from_der(&parameters).map_err(damaged)?;
    let kdf =
        Pbkdf2Params::from_der(&kdf.parameters.to_der().map_err(damaged)?).map_err(damaged)?;
    let len = kdf.key_length.filter(|len| (20..=KEY_LEN_MAX).contains(len));
    let mut key = vec![0; len.ok_or_else(|| unknown_mac("its key's length"))?.into()];
    let derive = match kdf.prf {
        Pbkdf2Prf::HmacWithSha256 => pbkdf2::pbkdf2_hmac::<Sha256>,
        Pbkdf2Prf::HmacWithSha384 => pbkdf2::pbkdf2_hmac::<Sha384>,
        Pbkdf2Prf::HmacWithSha512 => pbkdf2::pbkdf2_hmac::<Sha512>,
        unknown => return Err(unknown_mac(unknown.oid())),
    };
    let is_right = match hmac.oid {
        oid if oid == Pbkdf2Prf::HmacWithSha256.oid() => is_mac_of::<Sha256>,
        oid if oid == Pbkdf2Prf::HmacWithSha384.oid() => is_mac_of::<Sha384>,
        oid if oid == Pbkdf2Prf::HmacWithSha512.oid() => is_mac_of::<Sha512>,
        _ => return Err(unknown_mac(hmac.oid)),
    };
    budget.spend(kdf.iteration_count)?;
    derive(password.as_bytes(), kdf.salt.as_ref(), kdf.iteration_count, &mut key);
    is_right(mac, &key, data).then_some(()).ok_or(Locked::WrongPassword)
}

fn is_mac_of<D: Digest + BlockSizeUser>(mac: &MacData, key: &[u8], data: &[u8]) -> bool {
    SimpleHmac::<D>::new_from_slice(key)
        .is_ok_and(|hmac| hmac.chain_update(data).verify_slice(mac.mac.digest.as_bytes()).is_ok())
}
