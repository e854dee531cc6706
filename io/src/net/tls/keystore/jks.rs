//! The framing of JKS and JCEKS, which is a list of entries with their lengths and then a checksum.
//!
//! Nothing is allocated by a length in the file.

use kuring_core::types::error::Cause;
use pkcs8::der::Decode;
use sha1::{Digest, Sha1};

use super::{KeyEntry, Store, StoredKey, check_counts};
use crate::net::tls::aws_lc::Certificate;
use crate::net::tls::encryption::{Locked, damaged, utf16};

const JKS_MAGIC: [u8; 4] = [0xfe, 0xed, 0xfe, 0xed];
const JCEKS_MAGIC: [u8; 4] = [0xce; 4];

const PRIVATE_KEY: usize = 1;
const TRUSTED_CERTIFICATE: usize = 2;
const SECRET_KEY: usize = 3;

pub(super) fn is_one(bytes: &[u8]) -> bool {
    bytes.starts_with(&JKS_MAGIC) || bytes.starts_with(&JCEKS_MAGIC)
}

pub(super) fn read(bytes: &[u8], password: Option<&str>) -> Result<Store, Locked> {
    let (body, checksum) = bytes.split_last_chunk::<20>().ok_or_else(cut_short)?;
    if let Some(password) = password {
        let hash = Sha1::new_with_prefix(utf16(password)).chain_update("Mighty Aphrodite");
        if hash.chain_update(body).finalize()[..] != checksum[..] {
            return Err(Locked::WrongPassword);
        }
    }
    let (mut reader, mut store) = (Reader(body), Store::default());
    let (_magic, version) = (reader.take(4)?, reader.number(4)?);
    for _ in 0..reader.number(4)? {
        let (kind, alias, _time) = (reader.number(4)?, reader.field(2)?, reader.take(8)?);
        match kind {
            PRIVATE_KEY => {
                let key =
                    StoredKey::Encrypted(Decode::from_der(reader.field(4)?).map_err(damaged)?);
                let chain = (0..reader.number(4)?).map(|_| reader.certificate(version));
                let parse = |der| Certificate::parse(der?).map_err(damaged);
                let chain = chain.map(|der: Result<&[u8], Cause>| parse(der));
                let (alias, chain) =
                    (String::from_utf8_lossy(alias), chain.collect::<Result<_, _>>()?);
                store.keys.push(KeyEntry { alias: alias.into_owned(), key, chain });
            }
            // One odd authority must not cost the others.
            TRUSTED_CERTIFICATE => {
                store.trusted.extend(Certificate::parse(reader.certificate(version)?));
            }
            SECRET_KEY => reader.skip_secret_key()?,
            _ => return Err(Cause::new("it is damaged: an entry is of no known kind").into()),
        }
        check_counts(store.keys.len(), store.trusted.len())?;
    }
    Ok(store)
}

fn cut_short() -> Cause {
    Cause::new("it is damaged: it is shorter than the lengths in it")
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn take(&mut self, len: usize) -> Result<&'a [u8], Cause> {
        self.0.split_off(..len).ok_or_else(cut_short)
    }

    fn number(&mut self, width: usize) -> Result<usize, Cause> {
        Ok(self.take(width)?.iter().fold(0, |sum, byte| sum << 8 | usize::from(*byte)))
    }

    fn field(&mut self, length_width: usize) -> Result<&'a [u8], Cause> {
        let len = self.number(length_width)?;
        self.take(len)
    }

    fn certificate(&mut self, version: usize) -> Result<&'a [u8], Cause> {
        if version > 1 {
            self.field(2)?; // its type
        }
        self.field(4)
    }

    /// A secret key is a serialized Java object, which has no length. It ends with the name of its
    /// cipher twice, of which the second may be a reference to the first.
    fn skip_secret_key(&mut self) -> Result<(), Cause> {
        const NAME: &[u8] = b"\x74\x00\x16PBEWithMD5AndTripleDES";
        const REFERENCE_LEN: usize = 5;
        let at =
            self.0.windows(NAME.len()).position(|bytes| bytes == NAME).ok_or_else(cut_short)?;
        self.take(at + NAME.len())?;
        self.take(if self.0.starts_with(NAME) { NAME.len() } else { REFERENCE_LEN }).map(drop)
    }
}
