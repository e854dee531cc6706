//! A record's note: how its outcome is to be heard, and what the outcome will say of it.
//!
//! ```text
//! | kind: 1 | token or callback: 8 | timestamp: 8 | key length: 4 | value length: 4 |
//! ```
#![allow(unsafe_code)]

use crate::types::outcome::RecordInfo;
use crate::types::record::{AnyRecord, Callback};

pub(crate) const TAG_LEN: usize = 25;

pub(super) type DeliveryTag = [u8; TAG_LEN];

const SILENT: u8 = 0;
const TOKEN: u8 = 1;
/// The note owns a `Box<Callback>`, which holds the record's token if it has one too.
const CALLBACK: u8 = 2;

/// Moves the record's callback into the note, and says whether there was one.
#[inline(always)]
pub(super) fn write(note: &mut DeliveryTag, record: &AnyRecord<'_>, timestamp: i64) -> bool {
    match record.callback.take() {
        Some(mut callback) => {
            callback.token = record.token;
            set(note, CALLBACK, Box::into_raw(callback).expose_provenance() as u64);
        }
        None => set_token(note, record.token),
    }
    let facts = record.info(timestamp);
    note[9..17].copy_from_slice(&facts.timestamp.to_ne_bytes());
    note[17..21].copy_from_slice(&facts.key_len.to_ne_bytes());
    note[21..].copy_from_slice(&facts.value_len.to_ne_bytes());
    note[0] == CALLBACK
}

pub(super) fn silence(note: &mut DeliveryTag) {
    set_token(note, None);
}

#[inline(always)]
pub(super) fn token(note: &DeliveryTag) -> Option<u64> {
    (note[0] == TOKEN).then(|| u64::from_ne_bytes(field(note, 1)))
}

#[inline(always)]
pub(super) fn facts(note: &DeliveryTag) -> RecordInfo {
    RecordInfo {
        timestamp: i64::from_ne_bytes(field(note, 9)),
        key_len: i32::from_ne_bytes(field(note, 17)),
        value_len: i32::from_ne_bytes(field(note, 21)),
    }
}

/// Moves the callback out, and leaves the record's token, if any.
///
/// # Safety
/// The note was filled by [`write`] or [`silence`], and no copy of it is ever passed here.
pub(super) unsafe fn take_callback(note: &mut DeliveryTag) -> Option<Box<Callback>> {
    let address = (note[0] == CALLBACK).then(|| u64::from_ne_bytes(field(note, 1)) as usize)?;
    // SAFETY: `write` left the box here, and the note stops being of this kind below.
    let callback: Box<Callback> =
        unsafe { Box::from_raw(std::ptr::with_exposed_provenance_mut(address)) };
    set_token(note, callback.token);
    Some(callback)
}

#[inline(always)]
fn set_token(note: &mut DeliveryTag, token: Option<u64>) {
    set(note, if token.is_some() { TOKEN } else { SILENT }, token.unwrap_or(0));
}

#[inline(always)]
fn set(note: &mut DeliveryTag, kind: u8, payload: u64) {
    note[0] = kind;
    note[1..9].copy_from_slice(&payload.to_ne_bytes());
}

#[inline(always)]
fn field<const N: usize>(note: &DeliveryTag, at: usize) -> [u8; N] {
    std::array::from_fn(|index| note[at + index])
}
