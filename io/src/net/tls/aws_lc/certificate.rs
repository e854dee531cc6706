//! X.509 certificates, the names in them, and revocation lists.

use std::ffi::{c_int, c_long};
use std::net::IpAddr;
use std::ptr;
use std::sync::Arc;

use aws_lc_sys as sys;

use super::{Error, Key, Owned, allocated, check, copied, items};

#[derive(Clone)]
pub(crate) struct Certificate(Arc<Parsed>);

struct Parsed {
    x509: Owned<sys::X509>,
    der: Vec<u8>,
}

// SAFETY: rule 3.
unsafe impl Send for Parsed {}
// SAFETY: rule 3.
unsafe impl Sync for Parsed {}

impl PartialEq for Certificate {
    fn eq(&self, other: &Self) -> bool {
        self.der() == other.der()
    }
}

impl Certificate {
    pub(crate) fn parse(der: &[u8]) -> Result<Self, Error> {
        // SAFETY: these are the parser and the destructor of one type.
        Self::new(unsafe { Owned::parse(der, sys::d2i_X509, sys::X509_free) }?)
    }

    /// Parses OpenSSL's `TRUSTED CERTIFICATE`, which says what it is trusted for. It is `None` if
    /// that rules out TLS servers.
    pub(crate) fn parse_with_trust(der: &[u8]) -> Result<Option<Self>, Error> {
        // SAFETY: these are the parser and the destructor of one type.
        let x509 = unsafe { Owned::parse(der, sys::d2i_X509_AUX, sys::X509_free) }?;
        // SAFETY: rule 1.
        let trust = unsafe { sys::X509_check_trust(x509.get(), sys::X509_TRUST_SSL_SERVER, 0) };
        (trust == sys::X509_TRUST_TRUSTED).then(|| Self::new(x509)).transpose()
    }

    fn new(x509: Owned<sys::X509>) -> Result<Self, Error> {
        // SAFETY: rule 1, and an `i2d` function allocates when it is given a null buffer.
        let der = unsafe { allocated(|out| sys::i2d_X509(x509.get(), out)) }?;
        Ok(Self(Arc::new(Parsed { x509, der })))
    }

    pub(super) fn get(&self) -> *mut sys::X509 {
        self.0.x509.get()
    }

    pub(crate) fn der(&self) -> &[u8] {
        &self.0.der
    }

    pub(crate) fn key(&self) -> Result<Key, Error> {
        // SAFETY: rule 1, and `X509_get_pubkey` returns a reference of the caller's own.
        unsafe { Owned::new(sys::X509_get_pubkey(self.get()), sys::EVP_PKEY_free) }.map(Key)
    }

    /// The public key without its algorithm's identifier.
    pub(crate) fn key_bits(&self) -> Vec<u8> {
        // SAFETY: rules 1 and 2. Every parsed certificate has this string.
        unsafe { bytes_of(sys::X509_get0_pubkey_bitstr(self.get())) }
    }

    pub(crate) fn is_for_key(&self, private: &Key) -> bool {
        // SAFETY: rule 1.
        check(unsafe { sys::X509_check_private_key(self.get(), private.0.get()) }).is_ok()
    }

    pub(crate) fn is_signed_by(&self, issuer: &Self) -> bool {
        // SAFETY: rule 1.
        let verify = |key: Key| check(unsafe { sys::X509_verify(self.get(), key.0.get()) });
        self.names_as_issuer(issuer) && issuer.key().and_then(verify).is_ok()
    }

    pub(crate) fn names_as_issuer(&self, issuer: &Self) -> bool {
        // SAFETY: rules 1 and 2.
        unsafe { self.has_issuer_name(sys::X509_get_subject_name(issuer.get())) }
    }

    pub(crate) fn has_issuer(&self, name: &Name) -> bool {
        // SAFETY: rule 1.
        unsafe { self.has_issuer_name(name.0.get()) }
    }

    /// # Safety
    /// `name` is live.
    unsafe fn has_issuer_name(&self, name: *const sys::X509_NAME) -> bool {
        // SAFETY: rules 1 and 2, and the caller's promise.
        unsafe { sys::X509_NAME_cmp(sys::X509_get_issuer_name(self.get()), name) == 0 }
    }

    /// Whether it is of X.509 version 3, the first that has extensions.
    pub(crate) fn is_version_3(&self) -> bool {
        // SAFETY: rule 1.
        unsafe { sys::X509_get_version(self.get()) == c_long::from(sys::X509_VERSION_3) }
    }

    /// Whether it may issue others by RFC 5280, or is a root of version 1.
    pub(crate) fn is_authority(&self) -> bool {
        // SAFETY: rule 1.
        check(unsafe { sys::X509_check_ca(self.get()) }).is_ok()
    }

    /// How many authorities may follow it in a path, if it sets a limit.
    pub(super) fn path_len_max(&self) -> Option<usize> {
        // SAFETY: rule 1.
        usize::try_from(unsafe { sys::X509_get_pathlen(self.get()) }).ok()
    }

    /// Whether its key usage is to sign certificates, while it has no basic constraints.
    pub(crate) fn is_authority_by_key_usage(&self) -> bool {
        // SAFETY: rule 1.
        let (flags, usage) = unsafe {
            (sys::X509_get_extension_flags(self.get()), sys::X509_get_key_usage(self.get()))
        };
        let has = |bits: u32, bit: c_int| bits & bit.cast_unsigned() != 0;
        has(flags, sys::EXFLAG_KUSAGE)
            && !has(flags, sys::EXFLAG_BCONS)
            && has(usage, sys::X509v3_KU_KEY_CERT_SIGN)
    }

    /// Whether it has no extended key usage, or one that lists TLS servers.
    pub(crate) fn allows_servers(&self) -> bool {
        self.extended_key_usage() & sys::XKU_SSL_SERVER.cast_unsigned() != 0
    }

    /// Whether it has an extended key usage that lists `anyExtendedKeyUsage`.
    pub(crate) fn lists_any_usage(&self) -> bool {
        let usage = self.extended_key_usage();
        usage != u32::MAX && usage & sys::XKU_ANYEKU.cast_unsigned() != 0
    }

    /// Every bit is set if the extension is absent.
    fn extended_key_usage(&self) -> u32 {
        // SAFETY: rule 1.
        unsafe { sys::X509_get_extended_key_usage(self.get()) }
    }

    pub(crate) fn is_for_clients(&self) -> bool {
        // SAFETY: rule 1.
        check(unsafe { sys::X509_check_purpose(self.get(), sys::X509_PURPOSE_SSL_CLIENT, 0) })
            .is_ok()
    }

    pub(crate) fn is_current(&self) -> bool {
        // SAFETY: rules 1 and 2.
        unsafe {
            sys::X509_cmp_current_time(sys::X509_get0_notBefore(self.get())) < 0
                && sys::X509_cmp_current_time(sys::X509_get0_notAfter(self.get())) > 0
        }
    }

    /// The size of the hash that its issuer signed. It is `None` for RSA-PSS and Ed25519, which
    /// aws-lc verifies only with strong hashes.
    pub(crate) fn signature_hash_bits(&self) -> Option<u32> {
        let (mut strength, none) = (-1, ptr::null_mut());
        // SAFETY: rule 1, and each output may be null.
        unsafe { sys::X509_get_signature_info(self.get(), none, none, &mut strength, none.cast()) };
        u32::try_from(strength).ok().map(|strength| strength * 2)
    }

    pub(crate) fn has_address(&self, address: IpAddr) -> bool {
        let octets = match address {
            IpAddr::V4(address) => address.octets().to_vec(),
            IpAddr::V6(address) => address.octets().to_vec(),
        };
        // SAFETY: rules 1 and 4.
        check(unsafe { sys::X509_check_ip(self.get(), octets.as_ptr(), octets.len(), 0) }).is_ok()
    }

    /// The DNS names of its subjectAltName.
    pub(crate) fn dns_names(&self) -> Vec<String> {
        let none = ptr::null_mut();
        // SAFETY: rule 1. For this extension, the result is a new GENERAL_NAMES or null.
        let names = unsafe {
            let names = sys::X509_get_ext_d2i(self.get(), sys::NID_subject_alt_name, none, none);
            Owned::new(names.cast(), sys::GENERAL_NAMES_free)
        };
        let Ok(names) = names else { return Vec::new() };
        // SAFETY: rule 1. GENERAL_NAMES is a stack of GENERAL_NAME.
        let entries = unsafe { items::<sys::GENERAL_NAME>(names.get().cast()) };
        let dns_name = |entry: *mut sys::GENERAL_NAME| {
            let mut kind = -1;
            // SAFETY: rule 2, for `names`. The value of a DNS name is an ASN1_STRING.
            unsafe {
                let value = sys::GENERAL_NAME_get0_value(entry, &mut kind);
                (kind == sys::GEN_DNS).then(|| bytes_of(value.cast()))
            }
        };
        entries.into_iter().filter_map(dns_name).map(lossy).collect()
    }

    /// The common names of its subject, with the most specific last.
    pub(crate) fn common_names(&self) -> Vec<String> {
        let (mut names, mut at) = (Vec::new(), -1);
        loop {
            // SAFETY: rules 1 and 2. An index that is not negative is that of an entry, and
            // `ASN1_STRING_to_UTF8` allocates.
            let name = unsafe {
                let subject = sys::X509_get_subject_name(self.get());
                at = sys::X509_NAME_get_index_by_NID(subject, sys::NID_commonName, at);
                if at < 0 {
                    return names;
                }
                let value = sys::X509_NAME_ENTRY_get_data(sys::X509_NAME_get_entry(subject, at));
                allocated(|out| sys::ASN1_STRING_to_UTF8(out, value))
            };
            names.push(lossy(name.unwrap_or_default()));
        }
    }
}

/// # Safety
/// `string` is live.
unsafe fn bytes_of(string: *const sys::ASN1_STRING) -> Vec<u8> {
    // SAFETY: the caller's promise, and these are the string's own data and length.
    unsafe { copied(sys::ASN1_STRING_get0_data(string), sys::ASN1_STRING_length(string)) }
}

fn lossy(bytes: Vec<u8>) -> String {
    String::from_utf8_lossy(&bytes).into_owned()
}

/// A distinguished name.
pub(crate) struct Name(Owned<sys::X509_NAME>);

impl Name {
    pub(crate) fn parse(der: &[u8]) -> Result<Self, Error> {
        // SAFETY: these are the parser and the destructor of one type.
        unsafe { Owned::parse(der, sys::d2i_X509_NAME, sys::X509_NAME_free) }.map(Self)
    }
}

pub(crate) struct RevocationList(pub(super) Owned<sys::X509_CRL>);

// SAFETY: rule 3.
unsafe impl Send for RevocationList {}
// SAFETY: rule 3.
unsafe impl Sync for RevocationList {}

impl RevocationList {
    pub(crate) fn parse(der: &[u8]) -> Result<Self, Error> {
        // SAFETY: these are the parser and the destructor of one type.
        unsafe { Owned::parse(der, sys::d2i_X509_CRL, sys::X509_CRL_free) }.map(Self)
    }
}
