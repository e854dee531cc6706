//! A record's delivery tag: the token or callback that its outcome goes to, and what the outcome
//! says about the record itself. Tags are stored in the slab, so that a token costs no allocation.
//!
//! ```text
//! | token or callback: 8 | timestamp: 8 | key length: 4 | value length: 4 | kind: 1 |
//! ```
//!
//! A full tag in a buffer file begins in the same way, with the lowest bit of the last of these bytes
//! set if it has a token. So [`token`] and [`info`] read both, and this layout must not change.
#![allow(unsafe_code)]

use crate::types::outcome::RecordInfo;
use crate::types::record::{AnyRecord, Callback};

pub(crate) const TAG_LEN: usize = 25;

pub(super) type DeliveryTag = [u8; TAG_LEN];

const KIND_AT: usize = 24;
/// The record has no token and no callback, or was withdrawn.
const EMPTY: u8 = 0;
const TOKEN: u8 = 1;
/// The tag owns a `Box<Callback>`, which holds the record's token if it has one too.
const CALLBACK: u8 = 2;

/// A tag carries a callback to the sender's thread as a bare address, which the compiler cannot check.
const _: () = {
    const fn assert_send<T: Send>() {}
    assert_send::<Callback>();
};

/// Moves the record's callback into the tag, and says whether there was one.
#[inline(always)]
pub(super) fn write(tag: &mut DeliveryTag, record: &AnyRecord<'_>, timestamp: i64) -> bool {
    match record.callback.take() {
        Some(mut callback) => {
            callback.token = record.token;
            set(tag, CALLBACK, Box::into_raw(callback).expose_provenance() as u64);
        }
        None => set_token(tag, record.token),
    }
    set_info(tag, record.tag_info(timestamp));
    tag[KIND_AT] == CALLBACK
}

/// `tag` need not have a kind.
#[inline(always)]
pub(super) fn set_info(tag: &mut [u8], info: RecordInfo) {
    tag[8..16].copy_from_slice(&info.timestamp.to_le_bytes());
    tag[16..20].copy_from_slice(&info.key_len.to_le_bytes());
    tag[20..24].copy_from_slice(&info.value_len.to_le_bytes());
}

pub(super) fn write_empty(tag: &mut DeliveryTag) {
    set_token(tag, None);
}

#[inline(always)]
pub(super) fn token(tag: &DeliveryTag) -> Option<u64> {
    (tag[KIND_AT] & TOKEN != 0).then(|| u64::from_le_bytes(field(tag, 0)))
}

#[inline(always)]
pub(super) fn info(tag: &DeliveryTag) -> RecordInfo {
    RecordInfo {
        timestamp: i64::from_le_bytes(field(tag, 8)),
        key_len: i32::from_le_bytes(field(tag, 16)),
        value_len: i32::from_le_bytes(field(tag, 20)),
    }
}

/// Moves the callback out, and leaves the record's token, if any.
///
/// # Safety
/// The tag was filled by [`write()`] or [`write_empty`], and no other copy of it is ever passed here.
pub(super) unsafe fn take_callback(tag: &mut DeliveryTag) -> Option<Box<Callback>> {
    let address = (tag[KIND_AT] == CALLBACK).then(|| u64::from_le_bytes(field(tag, 0)) as usize)?;
    // SAFETY: only `write` makes a tag of this kind, from `Box::into_raw`. The kind is changed below
    // and no other copy is used, so the box is taken once.
    let callback: Box<Callback> =
        unsafe { Box::from_raw(std::ptr::with_exposed_provenance_mut(address)) };
    set_token(tag, callback.token);
    Some(callback)
}

#[inline(always)]
fn set_token(tag: &mut DeliveryTag, token: Option<u64>) {
    set(tag, if token.is_some() { TOKEN } else { EMPTY }, token.unwrap_or(0));
}

#[inline(always)]
fn set(tag: &mut DeliveryTag, kind: u8, payload: u64) {
    tag[KIND_AT] = kind;
    tag[..8].copy_from_slice(&payload.to_le_bytes());
}

#[inline(always)]
fn field<const N: usize>(tag: &DeliveryTag, at: usize) -> [u8; N] {
    std::array::from_fn(|index| tag[at + index])
}
