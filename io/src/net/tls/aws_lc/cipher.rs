//! The old ciphers and the old hash that protect old keys and stores.

use std::ffi::{c_int, c_uint};
use std::ptr;

use aws_lc_sys as sys;

use super::{Error, Owned, check};

/// All but RC4 are in CBC mode, with padding.
#[derive(Clone, Copy)]
pub(crate) enum Cipher {
    Des,
    TwoKeyDes,
    ThreeKeyDes,
    Rc2,
    Rc4,
}

impl Cipher {
    /// The size of a block, and so of an initialization vector.
    pub(crate) const BLOCK_LEN: usize = 8;

    pub(crate) fn decrypt(
        self,
        key: &[u8],
        iv: &[u8; Self::BLOCK_LEN],
        data: &[u8],
    ) -> Result<Vec<u8>, Error> {
        let too_long = |_| Error("too long an input".into());
        let data_len = c_int::try_from(data.len()).map_err(too_long)?;
        let key_len = u8::try_from(key.len()).map_err(too_long)?;
        let mut plain = vec![0; data.len() + 2 * Self::BLOCK_LEN];
        let (mut len, mut last_len) = (0, 0);
        // SAFETY: rules 1 and 4. The ciphers are static. The key is read only once its length has
        // been accepted, and no cipher here has a longer IV than a block. The update writes less
        // than a block more than it reads, and the last step writes a block at most.
        unsafe {
            let cipher = match self {
                Self::Des => sys::EVP_des_cbc(),
                Self::TwoKeyDes => sys::EVP_des_ede_cbc(),
                Self::ThreeKeyDes => sys::EVP_des_ede3_cbc(),
                Self::Rc2 => sys::EVP_rc2_cbc(),
                Self::Rc4 => sys::EVP_rc4(),
            };
            let owned = Owned::new(sys::EVP_CIPHER_CTX_new(), sys::EVP_CIPHER_CTX_free)?;
            let (context, engine) = (owned.get(), ptr::null_mut());
            check(sys::EVP_DecryptInit_ex(context, cipher, engine, ptr::null(), ptr::null()))?;
            check(sys::EVP_CIPHER_CTX_set_key_length(context, c_uint::from(key_len)))?;
            if let Self::Rc2 = self {
                let (command, bits) = (sys::EVP_CTRL_SET_RC2_KEY_BITS, c_int::from(key_len) * 8);
                check(sys::EVP_CIPHER_CTX_ctrl(context, command, bits, ptr::null_mut()))?;
            }
            check(sys::EVP_DecryptInit_ex(
                context,
                ptr::null(),
                engine,
                key.as_ptr(),
                iv.as_ptr(),
            ))?;
            let out = plain.as_mut_ptr();
            check(sys::EVP_DecryptUpdate(context, out, &mut len, data.as_ptr(), data_len))?;
            check(sys::EVP_DecryptFinal_ex(context, out.add(len as usize), &mut last_len))?;
        }
        plain.truncate(len as usize + last_len as usize);
        Ok(plain)
    }
}

pub(crate) fn md5(data: &[u8]) -> [u8; 16] {
    let mut digest = [0; 16];
    // SAFETY: rule 4, and an MD5 digest has 16 bytes.
    unsafe { sys::MD5(data.as_ptr(), data.len(), digest.as_mut_ptr()) };
    digest
}
