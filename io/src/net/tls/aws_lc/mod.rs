//! Safe types over the functions of aws-lc that aws-lc-rs does not offer: certificates, path
//! validation, private keys and the old ciphers that protect them. It holds no policy.
//!
//! The `openssl` crate can wrap aws-lc too, but the feature that chooses it would replace OpenSSL
//! for every other crate of the program, such as rdkafka.
//!
//! The unsafe blocks cite these rules:
//!
//! 1. An [`Owned`] points to a live object, which it frees once, when it is dropped.
//! 2. What a `get0` or like accessor returns belongs to its parent, and is used only while the
//!    parent is borrowed.
//! 3. A certificate, a revocation list or a key is never changed once it is parsed. aws-lc guards
//!    their caches and reference counts itself, so threads may share them.
//! 4. A pointer and a length that are passed together are those of one slice, which aws-lc does
//!    not keep unless the block says so.
#![allow(unsafe_code)]

mod certificate;
mod cipher;
mod key;
mod path;

use std::ffi::{CStr, c_char, c_int, c_long};
use std::ptr::{self, NonNull};
use std::{fmt, slice};

use aws_lc_sys as sys;

pub(super) use certificate::{Certificate, Name, RevocationList};
pub(super) use cipher::{Cipher, md5};
pub(super) use key::{Hash, Key, KeyKind, Padding};
pub(super) use path::{Fault, Path};

/// aws-lc's name for what went wrong. It holds none of the input.
#[derive(Clone, Debug)]
pub(crate) struct Error(String);

impl Error {
    /// Takes the first error from this thread's queue, and empties the queue.
    fn take() -> Self {
        // SAFETY: these take no pointer, and the reason is null or a static C string.
        unsafe {
            let reason = text(sys::ERR_reason_error_string(sys::ERR_get_error()));
            sys::ERR_clear_error();
            Self(reason)
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "aws-lc reports {}", self.0)
    }
}

impl std::error::Error for Error {}

/// Most of aws-lc's functions return 1 when they succeed.
fn check(status: c_int) -> Result<(), Error> {
    if status == 1 { Ok(()) } else { Err(Error::take()) }
}

struct Owned<T> {
    pointer: NonNull<T>,
    free: unsafe extern "C" fn(*mut T),
}

impl<T> Owned<T> {
    /// # Safety
    /// `pointer` is null, or is the caller's to release by `free`.
    unsafe fn new(pointer: *mut T, free: unsafe extern "C" fn(*mut T)) -> Result<Self, Error> {
        NonNull::new(pointer).map(|pointer| Self { pointer, free }).ok_or_else(Error::take)
    }

    /// # Safety
    /// `parse` is one of aws-lc's `d2i` functions, and `free` releases what it returns.
    unsafe fn parse(
        der: &[u8],
        parse: unsafe extern "C" fn(*mut *mut T, *mut *const u8, c_long) -> *mut T,
        free: unsafe extern "C" fn(*mut T),
    ) -> Result<Self, Error> {
        // SAFETY: rule 4. With a null first argument, a `d2i` function returns a new object.
        unsafe { Self::new(parse(ptr::null_mut(), &mut der.as_ptr(), der.len() as c_long), free) }
    }

    fn get(&self) -> *mut T {
        self.pointer.as_ptr()
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: rule 1.
        unsafe { (self.free)(self.get()) }
    }
}

/// Copies the bytes that `write` allocates, and has aws-lc erase and free them.
///
/// # Safety
/// `write` returns a negative number, or the length of a buffer from `OPENSSL_malloc` whose address
/// it has stored.
unsafe fn allocated(write: impl FnOnce(*mut *mut u8) -> c_int) -> Result<Vec<u8>, Error> {
    let mut buffer = ptr::null_mut();
    let len = write(&mut buffer);
    if len < 0 {
        return Err(Error::take());
    }
    // SAFETY: the caller's promise. The buffer is copied before it is freed.
    unsafe {
        let bytes = copied(buffer, len);
        sys::OPENSSL_free(buffer.cast());
        Ok(bytes)
    }
}

/// # Safety
/// If `len` is positive, `data` points to that many bytes.
unsafe fn copied(data: *const u8, len: c_int) -> Vec<u8> {
    match usize::try_from(len) {
        // SAFETY: the caller's promise.
        Ok(len @ 1..) => unsafe { slice::from_raw_parts(data, len) }.to_vec(),
        _ => Vec::new(),
    }
}

/// # Safety
/// `string` is null or a C string.
unsafe fn text(string: *const c_char) -> String {
    if string.is_null() {
        return "no reason".to_owned();
    }
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(string) }.to_string_lossy().into_owned()
}

/// The items of one of aws-lc's lists, which it calls stacks.
///
/// # Safety
/// `stack` is null or a live stack.
unsafe fn items<T>(stack: *const sys::OPENSSL_STACK) -> Vec<*mut T> {
    // SAFETY: the caller's promise. A null stack has no items, and each index is below the count.
    unsafe {
        (0..sys::OPENSSL_sk_num(stack)).map(|at| sys::OPENSSL_sk_value(stack, at).cast()).collect()
    }
}
