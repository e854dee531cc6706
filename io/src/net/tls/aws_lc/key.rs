//! Public and private keys, and RSA signatures.

use std::ffi::CStr;
use std::ptr;

use aws_lc_sys as sys;

use super::{Error, Owned, allocated, check};

pub(crate) struct Key(pub(super) Owned<sys::EVP_PKEY>);

// SAFETY: rule 3.
unsafe impl Send for Key {}
// SAFETY: rule 3.
unsafe impl Sync for Key {}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum KeyKind {
    Rsa,
    /// An RSA key that is marked as only for PSS signatures.
    RsaPss,
    Dsa,
    Other,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Hash {
    Sha256,
    Sha384,
    Sha512,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Padding {
    Pkcs1,
    /// With a salt as long as the hash, as TLS has it.
    Pss,
}

type Begin = unsafe extern "C" fn(
    *mut sys::EVP_MD_CTX,
    *mut *mut sys::EVP_PKEY_CTX,
    *const sys::EVP_MD,
    *mut sys::ENGINE,
    *mut sys::EVP_PKEY,
) -> std::ffi::c_int;

impl Key {
    /// Parses a private key in PKCS#8, PKCS#1 or SEC1.
    pub(crate) fn parse(der: &[u8]) -> Result<Self, Error> {
        // SAFETY: these are the parser and the destructor of one type.
        unsafe { Owned::parse(der, sys::d2i_AutoPrivateKey, sys::EVP_PKEY_free) }.map(Self)
    }

    /// Decrypts and parses a PEM section that has OpenSSL's traditional `DEK-Info` header.
    pub(crate) fn parse_traditional(pem: &str, password: &CStr) -> Result<Self, Error> {
        // SAFETY: rule 4. The reader keeps `pem`, and is dropped first. With no callback, the last
        // argument is read as a C string and is not written to.
        unsafe {
            let reader = sys::BIO_new_mem_buf(pem.as_ptr().cast(), pem.len().cast_signed());
            let reader = Owned::new(reader, sys::BIO_free_all)?;
            let password = password.as_ptr().cast_mut().cast();
            let key = sys::PEM_read_bio_PrivateKey(reader.get(), ptr::null_mut(), None, password);
            Owned::new(key, sys::EVP_PKEY_free).map(Self)
        }
    }

    pub(crate) fn kind(&self) -> KeyKind {
        // SAFETY: rule 1.
        match unsafe { sys::EVP_PKEY_id(self.0.get()) } {
            sys::EVP_PKEY_RSA => KeyKind::Rsa,
            sys::EVP_PKEY_RSA_PSS => KeyKind::RsaPss,
            sys::EVP_PKEY_DSA => KeyKind::Dsa,
            _ => KeyKind::Other,
        }
    }

    pub(crate) fn bits(&self) -> u32 {
        // SAFETY: rule 1.
        u32::try_from(unsafe { sys::EVP_PKEY_bits(self.0.get()) }).unwrap_or(0)
    }

    /// The public key as a SubjectPublicKeyInfo.
    pub(crate) fn public_der(&self) -> Result<Vec<u8>, Error> {
        // SAFETY: rule 1, and an `i2d` function allocates when it is given a null buffer.
        unsafe { allocated(|out| sys::i2d_PUBKEY(self.0.get(), out)) }
    }

    /// The private key in PKCS#8.
    pub(crate) fn private_der(&self) -> Result<Vec<u8>, Error> {
        // SAFETY: rule 1. `EVP_PKEY2PKCS8` returns a new object, and an `i2d` function allocates
        // when it is given a null buffer.
        unsafe {
            let info =
                Owned::new(sys::EVP_PKEY2PKCS8(self.0.get()), sys::PKCS8_PRIV_KEY_INFO_free)?;
            allocated(|out| sys::i2d_PKCS8_PRIV_KEY_INFO(info.get(), out))
        }
    }

    pub(crate) fn sign_rsa(
        &self,
        (hash, padding): (Hash, Padding),
        message: &[u8],
    ) -> Result<Vec<u8>, Error> {
        let context = self.begin_rsa(sys::EVP_DigestSignInit, hash, padding)?;
        let mut signature = vec![0; self.bits().div_ceil(8) as usize];
        let (out, mut len) = (signature.as_mut_ptr(), signature.len());
        // SAFETY: rules 1 and 4. It fails if the signature is longer than `len`.
        check(unsafe {
            sys::EVP_DigestSign(context.get(), out, &mut len, message.as_ptr(), message.len())
        })?;
        signature.truncate(len);
        Ok(signature)
    }

    pub(crate) fn verify_rsa(
        &self,
        (hash, padding): (Hash, Padding),
        message: &[u8],
        signature: &[u8],
    ) -> Result<(), Error> {
        let context = self.begin_rsa(sys::EVP_DigestVerifyInit, hash, padding)?;
        let (signature, len) = (signature.as_ptr(), signature.len());
        // SAFETY: rules 1 and 4.
        check(unsafe {
            sys::EVP_DigestVerify(context.get(), signature, len, message.as_ptr(), message.len())
        })
    }

    fn begin_rsa(
        &self,
        begin: Begin,
        hash: Hash,
        padding: Padding,
    ) -> Result<Owned<sys::EVP_MD_CTX>, Error> {
        // SAFETY: rules 1 and 2. The hashes are static. `begin` takes its own reference to the key,
        // and when it succeeds it points `options` into the context.
        unsafe {
            let hash = match hash {
                Hash::Sha256 => sys::EVP_sha256(),
                Hash::Sha384 => sys::EVP_sha384(),
                Hash::Sha512 => sys::EVP_sha512(),
            };
            let context = Owned::new(sys::EVP_MD_CTX_new(), sys::EVP_MD_CTX_free)?;
            let mut options = ptr::null_mut();
            check(begin(context.get(), &mut options, hash, ptr::null_mut(), self.0.get()))?;
            if padding == Padding::Pss {
                check(sys::EVP_PKEY_CTX_set_rsa_padding(options, sys::RSA_PKCS1_PSS_PADDING))?;
                check(sys::EVP_PKEY_CTX_set_rsa_pss_saltlen(options, sys::RSA_PSS_SALTLEN_DIGEST))?;
            }
            Ok(context)
        }
    }
}
