//! Decrypting what a password protects: a PKCS#8 key, or a part of a store.
//!
//! The file chooses how much work a password takes, so all of it is counted against one [`Budget`].

use kuring_core::types::error::Cause;
use pkcs8::der::{Decode, Encode};
use pkcs8::pkcs5::pbes2;
use pkcs8::spki::AlgorithmIdentifierOwned;
use pkcs12::kdf::{Pkcs12KeyType, derive_key};
use pkcs12::pbe_params::{EncryptedPrivateKeyInfo, Pkcs12PbeParams};
use sha1::{Digest, Sha1};

use super::aws_lc::{Cipher, Key, md5};
use super::signatures::unusable_key;

/// The iterations that one file may still ask for.
pub(super) struct Budget(u64);

impl Budget {
    /// Java's limit for a single key.
    pub(super) fn new() -> Self {
        Self(5_000_000)
    }

    pub(super) fn spend(&mut self, iterations: impl TryInto<u64>) -> Result<(), Cause> {
        let left =
            iterations.try_into().ok().filter(|n| *n > 0).and_then(|n| self.0.checked_sub(n));
        self.0 = left.ok_or_else(|| {
            Cause::new(
                "its passwords must take from 1 to 5,000,000 iterations in all; write it again",
            )
        })?;
        Ok(())
    }
}

/// Why something stayed encrypted.
pub(super) enum Locked {
    /// A wrong password looks like damage.
    WrongPassword,
    Unusable(Cause),
}

impl From<Cause> for Locked {
    fn from(cause: Cause) -> Self {
        Self::Unusable(cause)
    }
}

impl Locked {
    pub(super) fn or_say(self, wrong_password: &str) -> Cause {
        match self {
            Self::WrongPassword => Cause::new(wrong_password),
            Self::Unusable(cause) => cause,
        }
    }
}

pub(super) fn damaged(error: impl std::error::Error + Send + Sync + 'static) -> Cause {
    Cause::new(format!("it is damaged: {error}")).with_source(error)
}

pub(super) fn decrypt_key(
    key: &EncryptedPrivateKeyInfo,
    password: &str,
    budget: &mut Budget,
) -> Result<Key, Locked> {
    let data = key.encrypted_data.as_bytes();
    let der = decrypt(&key.encryption_algorithm, data, password, budget)?;
    // One wrong password in 256 leaves good padding, and any does with RC4.
    pkcs8::PrivateKeyInfoRef::from_der(&der).map_err(|_| Locked::WrongPassword)?;
    Ok(Key::parse(&der).map_err(unusable_key)?)
}

pub(super) fn decrypt(
    algorithm: &AlgorithmIdentifierOwned,
    data: &[u8],
    password: &str,
    budget: &mut Budget,
) -> Result<Vec<u8>, Locked> {
    let parameters = algorithm.parameters.to_der().map_err(damaged)?;
    let (derivation, cipher) = match algorithm.oid.to_string().as_str() {
        "1.2.840.113549.1.5.13" => return decrypt_pbes2(&parameters, data, password, budget),
        "1.3.6.1.4.1.42.2.17.1.1" => {
            return decrypt_jks(data, password).ok_or(Locked::WrongPassword);
        }
        "1.3.6.1.4.1.42.2.19.1" => (Derivation::Jceks, Cipher::ThreeKeyDes),
        "1.2.840.113549.1.5.3" => (Derivation::Pbkdf1Md5, Cipher::Des),
        "1.2.840.113549.1.5.6" => (Derivation::Pbkdf1Md5, Cipher::Rc2),
        "1.2.840.113549.1.5.10" => (Derivation::Pbkdf1Sha1, Cipher::Des),
        "1.2.840.113549.1.5.11" => (Derivation::Pbkdf1Sha1, Cipher::Rc2),
        "1.2.840.113549.1.12.1.1" => (Derivation::Pkcs12 { key_len: 16 }, Cipher::Rc4),
        "1.2.840.113549.1.12.1.2" => (Derivation::Pkcs12 { key_len: 5 }, Cipher::Rc4),
        "1.2.840.113549.1.12.1.3" => (Derivation::Pkcs12 { key_len: 24 }, Cipher::ThreeKeyDes),
        "1.2.840.113549.1.12.1.4" => (Derivation::Pkcs12 { key_len: 16 }, Cipher::TwoKeyDes),
        "1.2.840.113549.1.12.1.5" => (Derivation::Pkcs12 { key_len: 16 }, Cipher::Rc2),
        "1.2.840.113549.1.12.1.6" => (Derivation::Pkcs12 { key_len: 5 }, Cipher::Rc2),
        unknown => return Err(unknown_encryption(unknown).into()),
    };
    let Pkcs12PbeParams { salt, iterations } = Decode::from_der(&parameters).map_err(damaged)?;
    let encodings = match derivation {
        Derivation::Pkcs12 { .. } => pkcs12_encodings(password),
        _ => vec![password.into()],
    };
    for password in encodings {
        budget.spend(iterations)?;
        let secret = derivation.key_and_iv(&password, salt.as_bytes(), iterations)?;
        let plain = secret.split_last_chunk().map(|(key, iv)| cipher.decrypt(key, iv, data));
        if let Some(Ok(plain)) = plain {
            return Ok(plain);
        }
    }
    Err(Locked::WrongPassword)
}

fn unknown_encryption(which: impl std::fmt::Display) -> Cause {
    Cause::new(format!("its encryption is not one that kuring knows ({which}); write it with AES"))
}

fn decrypt_pbes2(
    parameters: &[u8],
    data: &[u8],
    password: &str,
    budget: &mut Budget,
) -> Result<Vec<u8>, Locked> {
    /// OpenSSL's limit of 32 MiB, in scrypt's blocks of 128 bytes.
    const SCRYPT_BLOCKS_MAX: u64 = (32 << 20) / 128;
    let parameters = pbes2::Parameters::from_der(parameters)
        .map_err(|error| unknown_encryption(error).with_source(error))?;
    if let Some(pbkdf2) = parameters.kdf.pbkdf2() {
        budget.spend(pbkdf2.iteration_count)?;
    } else if let Some(scrypt) = parameters.kdf.scrypt() {
        let (cost, lanes) = (scrypt.cost_parameter, u64::from(scrypt.parallelization));
        let blocks = |count: u64| count.saturating_mul(scrypt.block_size.into());
        if !cost.is_power_of_two() || blocks(cost.saturating_add(lanes)) > SCRYPT_BLOCKS_MAX {
            return Err(Cause::new("its scrypt cost must be a power of two, within 32 MiB").into());
        }
        budget.spend(blocks(cost).saturating_mul(lanes))?;
    } else {
        return Err(unknown_encryption(parameters.kdf.oid()).into());
    }
    parameters.decrypt(password, data).map_err(|_| Locked::WrongPassword)
}

/// How the older schemes make a key of a password.
#[derive(Clone, Copy)]
enum Derivation {
    Pbkdf1Md5,
    Pbkdf1Sha1,
    Pkcs12 {
        key_len: usize,
    },
    /// Java's `PBEWithMD5AndTripleDES`.
    Jceks,
}

impl Derivation {
    /// Returns the key, followed by the initialization vector.
    fn key_and_iv(self, password: &[u8], salt: &[u8], iterations: i32) -> Result<Vec<u8>, Cause> {
        let repeat = |first: &[u8], step: &dyn Fn(&[u8]) -> Vec<u8>| {
            (0..iterations).fold(first.to_vec(), |digest, _| step(&digest))
        };
        let salted = [password, salt].concat();
        Ok(match self {
            Self::Pbkdf1Md5 => repeat(&salted, &|bytes| md5(bytes).to_vec()),
            Self::Pbkdf1Sha1 => {
                repeat(&salted, &|bytes| Sha1::digest(bytes).to_vec())[..16].to_vec()
            }
            Self::Pkcs12 { key_len } => {
                let derive = |part, len| {
                    derive_key::<Sha1>(password, salt, part, iterations, len).map_err(damaged)
                };
                let key = derive(Pkcs12KeyType::EncryptionKey, key_len)?;
                [key, derive(Pkcs12KeyType::Iv, Cipher::BLOCK_LEN)?].concat()
            }
            Self::Jceks => {
                let (first, second) = salt.split_at(salt.len() / 2);
                let step = |bytes: &[u8]| md5(&[bytes, password].concat()).to_vec();
                [repeat(first, &step), repeat(second, &step)].concat()
            }
        })
    }
}

/// A JKS key is a salt, the key masked by a chain of hashes, and a checksum.
fn decrypt_jks(data: &[u8], password: &str) -> Option<Vec<u8>> {
    let (salt, rest) = data.split_first_chunk::<20>()?;
    let (masked, checksum) = rest.split_last_chunk::<20>()?;
    let prefix = Sha1::new_with_prefix(utf16(password));
    let hash = |bytes: &[u8]| -> [u8; 20] { prefix.clone().chain_update(bytes).finalize().into() };
    let mask = std::iter::successors(Some(hash(salt)), |last| Some(hash(last))).flatten();
    let key: Vec<u8> = masked.iter().zip(mask).map(|(byte, mask)| byte ^ mask).collect();
    (hash(&key) == *checksum).then_some(key)
}

/// PKCS#12 ends a password with a zero, which some writers leave out of an empty one.
pub(super) fn pkcs12_encodings(password: &str) -> Vec<Vec<u8>> {
    let ended = [utf16(password), vec![0, 0]].concat();
    [ended].into_iter().chain(password.is_empty().then(Vec::new)).collect()
}

pub(super) fn utf16(password: &str) -> Vec<u8> {
    password.encode_utf16().flat_map(u16::to_be_bytes).collect()
}
