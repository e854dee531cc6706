//! A faster encoder for the commonest kind of record, which takes fewer instructions and no call.
//!
//! It writes the same bytes as [`Measured`](super::record::Measured), and leaves every other kind of
//! record to that.

use super::record::Entry;
use crate::protocol::record::WITHDRAWN;
use crate::protocol::varint::{self, NULL, doubled, zigzag};
use crate::types::in_place::Fill;
use crate::types::record::{AnyRecord, Headers, Record, Value};

/// With this much key, value and headers, no length takes more than two bytes.
const PAYLOAD_LEN_MAX: usize = 8000;
/// The smallest length or count whose varint takes more than one byte.
const ONE_BYTE_END: usize = 0x40;
/// The smallest number whose varint takes more than two bytes.
const TWO_BYTES_END: u64 = 1 << 14;

/// A record with at most `PAYLOAD_LEN_MAX` bytes of key, value and headers together. Without
/// `HEADERS` it has none, and the code for them is left out.
#[derive(Debug)]
pub(crate) struct Short<'r, V = &'r [u8], const HEADERS: bool = false> {
    record: &'r AnyRecord<'r>,
    fields: Fields<'r, V>,
}

/// What has been read and measured of a short record. It borrows the record's bytes, and not the record.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Fields<'r, V = &'r [u8]> {
    key: Option<&'r [u8]>,
    value: V,
    value_len: usize,
    timestamp: i64,
    /// What the headers take after their count.
    headers_len: u32,
    body_len: u32,
}

/// The same for a record that may have headers.
pub(crate) type AnyShort<'r> = Short<'r, &'r [u8], true>;

/// Where a short record's value comes from.
pub(crate) trait ShortValue {
    const IS_CLAIM: bool = false;

    /// Writes the value's length, `len`, and then the value. Returns the rest of `out`, and `false` if
    /// the record was withdrawn.
    fn put<'o>(&self, out: &'o mut [u8], len: usize) -> (&'o mut [u8], bool);
}

/// The value of a record that is written in place. The writer's type is known, so it is inlined.
#[derive(Debug)]
pub(crate) struct WrittenBy<'r, W>(&'r W);

/// The value of a claim.
#[derive(Debug)]
pub(crate) struct Unwritten;

impl ShortValue for &[u8] {
    #[inline(always)]
    fn put<'o>(&self, out: &'o mut [u8], _: usize) -> (&'o mut [u8], bool) {
        (put_field(out, Some(self)), true)
    }
}

impl<W: Fill> ShortValue for WrittenBy<'_, W> {
    #[inline(always)]
    fn put<'o>(&self, out: &'o mut [u8], len: usize) -> (&'o mut [u8], bool) {
        let (value, rest) = begin_field(out, len);
        (rest, self.0.fill(value))
    }
}

impl ShortValue for Unwritten {
    const IS_CLAIM: bool = true;

    #[inline(always)]
    fn put<'o>(&self, out: &'o mut [u8], len: usize) -> (&'o mut [u8], bool) {
        (begin_field(out, len).1, true)
    }
}

/// All that precedes the body, which for a short record always fits in eight bytes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Prefix {
    word: u64,
    len: usize,
}

impl<'r, const HEADERS: bool> Short<'r, &'r [u8], HEADERS> {
    #[inline(always)]
    pub(crate) fn new(record: &'r AnyRecord<'r>, timestamp: i64) -> Option<Self> {
        Some(Self { record, fields: Fields::of::<HEADERS>(record, timestamp)? })
    }

    /// `fields` must be those of `record`.
    #[inline(always)]
    pub(crate) fn of(record: &'r AnyRecord<'r>, fields: Fields<'r>) -> Self {
        Self { record, fields }
    }
}

impl<'r, W: Fill> Short<'r, WrittenBy<'r, W>> {
    /// The clock is read last, so that the compiler still knows what the caller has put in the record.
    #[inline(always)]
    pub(crate) fn in_place(record: &'r Record<'r, W>, now: impl FnOnce() -> i64) -> Option<Self> {
        let Value::InPlace(len @ ..=PAYLOAD_LEN_MAX) = record.value else { return None };
        let fields = Fields::new::<false>(record, WrittenBy(&record.writer), len, 0)?;
        let timestamp = record.timestamp.unwrap_or_else(now);
        Some(Self { record, fields: Fields { timestamp, ..fields } })
    }
}

impl<'r> Short<'r, Unwritten> {
    /// The record with room for `max` bytes in place of its value.
    #[inline(always)]
    pub(crate) fn claimed(record: &'r AnyRecord<'r>, max: usize, timestamp: i64) -> Option<Self> {
        let max = (max <= PAYLOAD_LEN_MAX).then_some(max)?;
        Some(Self { record, fields: Fields::new::<false>(record, Unwritten, max, timestamp)? })
    }
}

impl<'r> Fields<'r> {
    #[inline(always)]
    pub(crate) fn of<const HEADERS: bool>(
        record: &Record<'r, impl ?Sized>,
        timestamp: i64,
    ) -> Option<Self> {
        let Value::Bytes(value) = record.value else { return None };
        Self::new::<HEADERS>(record, value, value.len(), timestamp)
    }

    #[inline(always)]
    pub(crate) fn value(&self) -> &'r [u8] {
        self.value
    }
}

impl<'r, V> Fields<'r, V> {
    #[inline(always)]
    fn new<const HEADERS: bool>(
        record: &Record<'r, impl ?Sized>,
        value: V,
        value_len: usize,
        timestamp: i64,
    ) -> Option<Self> {
        let headers_len = match record.headers.is_empty() {
            true => 0,
            false if HEADERS => headers_len(&record.headers)?,
            false => return None,
        };
        let (key, key_len) = (record.key, record.key.map_or(0, <[u8]>::len));
        // With no payload at all, the record would be shorter than the eight bytes that
        // `write_at` stores for the prefix.
        if !(1..=PAYLOAD_LEN_MAX).contains(&(key_len + value_len + headers_len)) {
            return None;
        }
        let body_len = (field_len(key_len) + field_len(value_len) + 1 + headers_len) as u32;
        Some(Self { key, value, value_len, timestamp, headers_len: headers_len as u32, body_len })
    }
}

impl<V: ShortValue, const HEADERS: bool> Entry for Short<'_, V, HEADERS> {
    type Place = Prefix;

    const RETRIES: bool = false;

    #[inline(always)]
    fn record(&self) -> &AnyRecord<'_> {
        self.record
    }

    #[inline(always)]
    fn timestamp(&self) -> i64 {
        self.fields.timestamp
    }

    #[inline(always)]
    fn find_place(&self, index: u16, base_timestamp: i64) -> Option<(Prefix, usize)> {
        // It is built from its end. The branches are predicted well, and make each shift a constant.
        let (word, len) = varint::in_word(doubled(index.into()));
        let (word, len) = match zigzag(self.fields.timestamp.wrapping_sub(base_timestamp)) {
            // The attribute byte comes before the delta, and is zero.
            delta @ ..0x80 => (word << 16 | delta << 8, len + 2),
            delta @ ..TWO_BYTES_END => (word << 24 | u64::from(two_bytes(delta)) << 8, len + 3),
            _ => return None,
        };
        let (word, len) = match len + self.fields.body_len as usize {
            declared @ ..ONE_BYTE_END => (word << 8 | doubled(declared), len + 1),
            declared => (word << 16 | u64::from(two_bytes(doubled(declared))), len + 2),
        };
        Some((Prefix { word, len }, len + self.fields.body_len as usize))
    }

    /// The prefix is stored at its greatest width, and the key overwrites the unused bytes.
    #[inline(always)]
    fn write_at(&self, prefix: Prefix, out: &mut [u8]) -> bool {
        out[..8].copy_from_slice(&prefix.word.to_le_bytes());
        let rest = put_field(&mut out[prefix.len..], self.fields.key);
        let (rest, kept) = self.fields.value.put(rest, self.fields.value_len);
        match self.fields.headers_len {
            1.. if HEADERS => put_headers(rest, &self.record.headers),
            _ => rest[0] = 0,
        }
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

/// The varint of a number from 0x80 to `TWO_BYTES_END`.
#[inline(always)]
fn two_bytes(number: u64) -> u16 {
    (number + (number & !0x7f) + 0x80) as u16
}

#[inline(always)]
fn field_len(len: usize) -> usize {
    1 + usize::from(len >= ONE_BYTE_END) + len
}

/// `None` if there are too many. Any length that is too long for its varint makes the sum so too.
#[inline(always)]
fn headers_len(headers: &Headers<'_>) -> Option<usize> {
    let (mut len, [inline, rest]) = (0, headers.parts());
    for part in [inline, rest] {
        for header in part {
            len += field_len(header.key.len()) + field_len(header.value.map_or(0, <[u8]>::len));
        }
    }
    (inline.len() + rest.len() < ONE_BYTE_END).then_some(len)
}

#[inline(always)]
fn put_headers(out: &mut [u8], headers: &Headers<'_>) {
    let [inline, rest] = headers.parts();
    let mut out = put_byte(out, doubled(inline.len() + rest.len()));
    for part in [inline, rest] {
        for header in part {
            out = put_field(put_field(out, Some(header.key.as_bytes())), header.value);
        }
    }
}

#[inline(always)]
fn put_byte(out: &mut [u8], byte: u64) -> &mut [u8] {
    out[0] = byte as u8;
    &mut out[1..]
}

/// Writes the length of a key or a value, and returns the room for its bytes and the rest of `out`.
#[inline(always)]
fn begin_field(out: &mut [u8], len: usize) -> (&mut [u8], &mut [u8]) {
    if len < ONE_BYTE_END {
        let (own, rest) = out.split_at_mut(1 + len);
        (put_byte(own, doubled(len)), rest)
    } else {
        let (own, rest) = out.split_at_mut(2 + len);
        own[..2].copy_from_slice(&two_bytes(doubled(len)).to_le_bytes());
        (&mut own[2..], rest)
    }
}

/// Calling `memcpy` costs more than copying a hundred bytes.
#[inline(always)]
fn put_field<'o>(out: &'o mut [u8], field: Option<&[u8]>) -> &'o mut [u8] {
    let Some(bytes) = field else { return put_byte(out, NULL) };
    let (own, rest) = begin_field(out, bytes.len());
    let is_copied = match bytes.len() {
        ..32 => {
            copy_ends::<16>(own, bytes) || copy_ends::<8>(own, bytes) || copy_ends::<4>(own, bytes)
        }
        32..ONE_BYTE_END => copy_ends::<32>(own, bytes),
        ONE_BYTE_END..=128 => copy_ends::<64>(own, bytes),
        _ => false,
    };
    if !is_copied {
        own.copy_from_slice(bytes);
    }
    rest
}

/// Copies the first and the last `N` bytes, which may overlap, if there are that many.
#[inline(always)]
fn copy_ends<const N: usize>(to: &mut [u8], from: &[u8]) -> bool {
    let Some(last) = from.len().checked_sub(N) else { return false };
    for at in [0, last] {
        let chunk: [u8; N] = from[at..at + N].try_into().expect("it has that length");
        *to[at..].first_chunk_mut().expect("the two are as long") = chunk;
    }
    true
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::encoding::record::Measured;
    use crate::types::record::Header;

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
                let short = <Short>::new(&record, BASE + delta);
                assert_eq!(
                    short.and_then(|short| encoded(&short, index, BASE)),
                    general.filter(|_| is_short),
                    "{record:?} at {index}, {delta} ms after the first"
                );
            }
        }
    }

    #[test]
    fn so_it_does_with_headers() {
        let (mut random, text) =
            (fastrand::Rng::with_seed(4), &*"text".repeat(PAYLOAD_LEN_MAX).leak());
        let mut written = 0;
        for _ in 0..5000 {
            let mut field = || {
                let len_max = random.choice([1, 9, 70, 70, 140, 3000]).unwrap();
                &text[..random.usize(..len_max)]
            };
            let header = |key: &'static str, value: &'static str| match value.len() % 5 {
                1 => Header::null(key),
                _ => Header::new(key, value),
            };
            let count = [0, 1, 2, 4, 5, 63, 64][field().len() % 7];
            let len_max = if count > 5 { 60 } else { usize::MAX };
            let mut field = || Some(field()).map(|it| &it[..it.len().min(len_max)]).unwrap();
            let headers: Vec<_> = (0..count).map(|_| header(field(), field())).collect();
            let (inline, rest) = headers.split_at(field().len() % (count + 1));
            let mut record = Record::new(field());
            inline.iter().for_each(|header| record.headers.push(*header));
            let record = record.headers(rest);
            let short = AnyShort::new(&record, 9).and_then(|short| encoded(&short, 70, 7));
            assert!(short.is_none() || short == encoded(&Measured::new(&record, 9), 70, 7));
            assert!(count == 0 || <Short>::new(&record, 9).is_none());
            written += usize::from(short.is_some() && count > 0);
        }
        assert!(written > 2500, "{written}");
    }
}
