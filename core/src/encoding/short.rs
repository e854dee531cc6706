//! A faster encoder for the commonest kind of record, which takes fewer instructions and no call.
//!
//! It writes the same bytes as [`Measured`](super::record::Measured), and leaves every other kind of
//! record to that.

use super::record::Entry;
use crate::protocol::record::WITHDRAWN;
use crate::protocol::varint::{self, NULL, doubled, zigzag};
use crate::types::in_place::Fill;
use crate::types::record::{AnyRecord, Record, Value};

/// With this much key and value, no length takes more than two bytes.
const PAYLOAD_LEN_MAX: usize = 8000;
/// The smallest number whose varint takes more than two bytes.
const TWO_BYTES_END: u64 = 1 << 14;

/// A record with no headers, and at most `PAYLOAD_LEN_MAX` bytes of key and value together.
#[derive(Debug)]
pub(crate) struct Short<'r, V = &'r [u8]> {
    record: &'r AnyRecord<'r>,
    key: Option<&'r [u8]>,
    value: V,
    value_len: usize,
    timestamp: i64,
    body_len: usize,
}

/// Where a short record's value comes from.
pub(crate) trait ShortValue {
    const IS_CLAIM: bool = false;

    /// Fills `out`, which has the value's length. Returns `false` if the record was withdrawn.
    fn write(&self, out: &mut [u8]) -> bool;
}

/// The value of a record that is written in place. The writer's type is known, so it is inlined.
#[derive(Debug)]
pub(crate) struct WrittenBy<'r, W>(&'r W);

/// The value of a claim.
#[derive(Debug)]
pub(crate) struct Unwritten;

impl ShortValue for &[u8] {
    #[inline(always)]
    fn write(&self, out: &mut [u8]) -> bool {
        copy(out, self);
        true
    }
}

impl<W: Fill> ShortValue for WrittenBy<'_, W> {
    #[inline(always)]
    fn write(&self, out: &mut [u8]) -> bool {
        self.0.fill(out)
    }
}

impl ShortValue for Unwritten {
    const IS_CLAIM: bool = true;

    #[inline(always)]
    fn write(&self, _: &mut [u8]) -> bool {
        true
    }
}

/// All that precedes the body, which for a short record always fits in eight bytes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Prefix {
    word: u64,
    len: usize,
}

impl<'r> Short<'r> {
    #[inline(always)]
    pub(crate) fn new(record: &'r AnyRecord<'r>, timestamp: i64) -> Option<Self> {
        let Value::Bytes(value) = record.value else { return None };
        Self::with(record, value, value.len(), timestamp)
    }
}

impl<'r, W: Fill> Short<'r, WrittenBy<'r, W>> {
    #[inline(always)]
    pub(crate) fn in_place(record: &'r Record<'r, W>, timestamp: i64) -> Option<Self> {
        let Value::InPlace(len @ ..=PAYLOAD_LEN_MAX) = record.value else { return None };
        Self::with(record, WrittenBy(&record.writer), len, timestamp)
    }
}

impl<'r> Short<'r, Unwritten> {
    /// The record with room for `max` bytes in place of its value.
    #[inline(always)]
    pub(crate) fn claimed(record: &'r AnyRecord<'r>, max: usize, timestamp: i64) -> Option<Self> {
        Self::with(record, Unwritten, (max <= PAYLOAD_LEN_MAX).then_some(max)?, timestamp)
    }
}

impl<'r, V> Short<'r, V> {
    #[inline(always)]
    fn with(record: &'r AnyRecord<'r>, value: V, value_len: usize, timestamp: i64) -> Option<Self> {
        let key = record.key;
        let key_len = key.map_or(0, <[u8]>::len);
        // With no payload at all, the record would be shorter than the eight bytes that
        // `write_at` stores for the prefix.
        if !(1..=PAYLOAD_LEN_MAX).contains(&(key_len + value_len)) || !record.headers.is_empty() {
            return None;
        }
        let field_len = |len: usize| 1 + usize::from(len >= 0x40) + len;
        let body_len = field_len(key_len) + field_len(value_len) + 1;
        Some(Self { record, key, value, value_len, timestamp, body_len })
    }
}

impl<V: ShortValue> Entry for Short<'_, V> {
    type Place = Prefix;

    const RETRIES: bool = false;

    #[inline(always)]
    fn record(&self) -> &AnyRecord<'_> {
        self.record
    }

    #[inline(always)]
    fn timestamp(&self) -> i64 {
        self.timestamp
    }

    #[inline(always)]
    fn find_place(&self, index: u16, base_timestamp: i64) -> Option<(Prefix, usize)> {
        let delta = zigzag(self.timestamp.wrapping_sub(base_timestamp));
        let (delta, delta_len) = varint::in_word((delta < TWO_BYTES_END).then_some(delta)?);
        let (index, index_len) = varint::in_word(doubled(index.into()));
        // The attribute byte comes first, and is zero.
        let (after_len, len) = ((delta | index << (8 * delta_len)) << 8, 1 + delta_len + index_len);
        let (declared, declared_len) = two_byte_len(len + self.body_len);
        let prefix =
            Prefix { word: declared | after_len << (8 * declared_len), len: declared_len + len };
        Some((prefix, prefix.len + self.body_len))
    }

    /// Each varint is stored at its greatest width, and the next field overwrites the unused bytes.
    #[inline(always)]
    fn write_at(&self, prefix: Prefix, out: &mut [u8]) -> bool {
        out[..8].copy_from_slice(&prefix.word.to_le_bytes());
        let rest = &mut out[prefix.len..];
        let rest = match self.key {
            Some(key) => {
                let (own, rest) = begin_field(rest, key.len());
                copy(own, key);
                rest
            }
            None => varint::put(rest, NULL),
        };
        let (value, no_headers) = begin_field(rest, self.value_len);
        let kept = self.value.write(value);
        no_headers[0] = 0;
        if !kept {
            out[1 + usize::from(out[0] >= 0x80)] = WITHDRAWN;
        }
        kept
    }

    #[inline(always)]
    fn is_claim(&self) -> bool {
        V::IS_CLAIM
    }
}

#[inline(always)]
fn two_byte_len(len: usize) -> (u64, usize) {
    varint::in_word(doubled(len) % TWO_BYTES_END)
}

/// Writes the length of a key or a value, and returns the room for its bytes and the rest of `out`.
#[inline(always)]
fn begin_field(out: &mut [u8], field_len: usize) -> (&mut [u8], &mut [u8]) {
    let (word, len) = two_byte_len(field_len);
    out[..2].copy_from_slice(&(word as u16).to_le_bytes());
    out[len..].split_at_mut(field_len)
}

#[inline(always)]
fn copy(own: &mut [u8], bytes: &[u8]) {
    // Calling `memcpy` costs more than copying a hundred bytes.
    let is_copied = match bytes.len() {
        ..=32 => copy_ends::<16>(own, bytes) || copy_ends::<8>(own, bytes),
        33..=128 => copy_ends::<64>(own, bytes) || copy_ends::<32>(own, bytes),
        _ => false,
    };
    if !is_copied {
        own.copy_from_slice(bytes);
    }
}

/// Copies the first and the last `N` bytes, which may overlap, if there are that many.
#[inline(always)]
fn copy_ends<const N: usize>(to: &mut [u8], from: &[u8]) -> bool {
    let (Some(first), Some(last)) = (from.first_chunk::<N>(), from.last_chunk::<N>()) else {
        return false;
    };
    to[..N].copy_from_slice(first);
    to[from.len() - N..][..N].copy_from_slice(last);
    true
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::encoding::record::Measured;

    fn encoded(entry: &impl Entry, index: u16, base_timestamp: i64) -> Option<Vec<u8>> {
        let (place, size) = entry.find_place(index, base_timestamp)?;
        let mut out = vec![0xee; size];
        assert!(entry.write_at(place, &mut out));
        Some(out)
    }

    #[test]
    fn it_writes_what_the_general_encoder_does_or_declines() {
        const BASE: i64 = 1 << 40;
        let mut bytes = [0; PAYLOAD_LEN_MAX + 1];
        fastrand::Rng::with_seed(3).fill(&mut bytes);
        let lens = || (0..=130).chain([3999, 4000, PAYLOAD_LEN_MAX, PAYLOAD_LEN_MAX + 1]);
        let places = [0, 63, 64, 8191, 8192, u16::MAX]
            .map(|index| [0, 63, 64, -65, 8191, 8192, -8192, -8193].map(|delta| (index, delta)));
        for (key_len, value_len) in [None, Some(0), Some(9), Some(63), Some(64), Some(4000)]
            .into_iter()
            .flat_map(|key_len| lens().map(move |value_len| (key_len, value_len)))
        {
            let mut record = Record::new(&bytes[..value_len]);
            record.key = key_len.map(|len| &bytes[1..][..len]);
            for &(index, delta) in places.as_flattened() {
                let is_short = (1..=PAYLOAD_LEN_MAX).contains(&(key_len.unwrap_or(0) + value_len))
                    && (-8192..8192).contains(&delta);
                let general = encoded(&Measured::new(&record, BASE + delta), index, BASE);
                let short = Short::new(&record, BASE + delta);
                assert_eq!(
                    short.and_then(|short| encoded(&short, index, BASE)),
                    general.filter(|_| is_short),
                    "{record:?} at {index}, {delta} ms after the first"
                );
            }
        }
    }
}
