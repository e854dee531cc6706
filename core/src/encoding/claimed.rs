//! A claim's record, which is written with room for the longest value and cut to length at the commit.
//!
//! Two varints depend on the value's length: its own, and the record's. A broker wants each as short as
//! it can be, so what follows one moves down if it gets shorter. That happens only to a value of under
//! 64 bytes, or to one of under 8 KiB or 1 MiB in a claim that was larger than that.

use std::ops::Range;

use super::record::headers_len;
use crate::protocol::record::{self, PADDED, WITHDRAWN};
use crate::protocol::varint::{self, doubled};
use crate::types::record::Headers;

/// The lengths whose varints have two bytes.
const TWO_BYTES: Range<usize> = 64..8192;

/// Where the room for the value lies in a claim's record. The headers follow it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ValueRoom {
    start: u32,
    max: u32,
}

impl ValueRoom {
    /// The room of `max` bytes in a record of `size` bytes that has these headers.
    #[inline(always)]
    pub(crate) fn new(size: usize, max: usize, headers: &Headers<'_>) -> Self {
        let headers_len = if headers.is_empty() { 1 } else { headers_len(headers) };
        Self { start: (size - headers_len - max) as u32, max: max as u32 }
    }

    #[inline(always)]
    pub(crate) fn max(self) -> u32 {
        self.max
    }

    #[inline(always)]
    pub(crate) fn range(self) -> Range<usize> {
        self.start as usize..self.start as usize + self.max as usize
    }

    /// Makes `record` start with the record whose value is the first `len` bytes of the room, and returns
    /// the size of that.
    #[inline(always)]
    pub(crate) fn shorten(self, record: &mut [u8], len: usize) -> usize {
        let Range { start, end } = self.range();
        // Most often both varints have two bytes, before and after, and there are no headers to move.
        if len < TWO_BYTES.start || record.len() >= TWO_BYTES.end || record.len() != end + 1 {
            return self.shorten_any(record, len);
        }
        let two_bytes = |len| (varint::in_word(doubled(len)).0 as u16).to_le_bytes();
        let size = start + len + 1;
        record[size - 1] = 0;
        record[start - 2..start].copy_from_slice(&two_bytes(len));
        record[..2].copy_from_slice(&two_bytes(size - 2));
        size
    }

    #[inline(never)]
    fn shorten_any(self, record: &mut [u8], len: usize) -> usize {
        let Range { start, end } = self.range();
        let (width, value_width) = (length_width(record), varint::len(doubled(end - start)));
        // The attribute byte, the deltas and the key.
        let middle = width..start - value_width;
        let (new_value_width, headers_len) = (varint::len(doubled(len)), record.len() - end);
        let declared_len = middle.end - width + new_value_width + len + headers_len;
        let new_width = varint::len(doubled(declared_len));
        let size = new_width + declared_len;
        let value_at = size - headers_len - len;
        if value_at != start {
            record.copy_within(middle, new_width);
            record.copy_within(start..start + len, value_at);
        }
        varint::put(record, doubled(declared_len));
        varint::put(&mut record[value_at - new_value_width..], doubled(len));
        match headers_len {
            1 => record[size - 1] = 0,
            _ => record.copy_within(end.., size - headers_len),
        }
        size
    }

    /// The least of its record that is left when it is withdrawn: as much as with an empty value.
    pub(crate) fn withdrawn_size(self) -> usize {
        self.start as usize + 1
    }
}

/// Makes a withdrawn record of exactly these bytes, which are the front of a record.
pub(crate) fn withdraw(record: &mut [u8]) {
    // The length keeps its width, so that the deltas stay where they are.
    let width = length_width(record);
    let declared_len = doubled(record.len() - width);
    for (group, byte) in record[..width].iter_mut().enumerate() {
        *byte = (*byte & 0x80) | ((declared_len >> (7 * group)) as u8 & 0x7f);
    }
    record[width] = WITHDRAWN;
}

/// Makes padding of all that follows the record of `size` bytes with which `bytes` start.
#[cold]
pub(crate) fn pad(bytes: &mut [u8], size: usize) {
    let (record, padding) = bytes.split_at_mut(size);
    record[length_width(record)] = PADDED;
    let len = padding.len() as u64;
    varint::put(padding, len);
}

/// Moves the records together, and returns their length without the padding.
pub(crate) fn remove_padding(records: &mut [u8]) -> usize {
    let (mut from, mut to) = (0, 0);
    loop {
        let next = record::stored(&records[from..]).next().map(|it| (it.size, it.padding));
        let Some((size, padding)) = next else { return to };
        records.copy_within(from..from + size - padding, to);
        if padding > 0 {
            records[to + length_width(&records[to..])] = 0;
        }
        (from, to) = (from + size, to + size - padding);
    }
}

/// How many bytes the length takes, with which `record` starts.
#[inline(always)]
fn length_width(record: &[u8]) -> usize {
    match record {
        [..0x80, ..] => 1,
        [_, ..0x80, ..] => 2,
        _ => 1 + record.iter().take_while(|byte| **byte >= 0x80).count(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::encoding::record::Measured;
    use crate::types::record::Record;

    #[test]
    fn a_shortened_record_is_the_one_that_the_shorter_value_makes() {
        let mut bytes = vec![0; 20_000];
        fastrand::Rng::with_seed(5).fill(&mut bytes);
        let lens = || (0..=1).chain(40..=66).chain(8170..=8193).chain([20_000]);
        let pairs = lens().flat_map(|max| lens().map(move |len| (max, len)));
        for (max, len) in pairs.filter(|(max, len)| len <= max) {
            for is_plain in [true, false] {
                let encoded = |len: usize| {
                    let record = Record::new(&bytes[..len]);
                    let record = if is_plain { record } else { record.key("k").header("a", "b") };
                    let measured = Measured::new(&record, 900);
                    let place = measured.place(70, 1000);
                    let mut out = vec![0; place.size()];
                    measured.write(place, &mut out);
                    (ValueRoom::new(out.len(), len, &record.headers), out)
                };
                let ((room, mut claimed), (_, expected)) = (encoded(max), encoded(len));
                assert_eq!(claimed[room.range()], bytes[..max]);

                let mut withdrawn = claimed[..room.withdrawn_size()].to_vec();
                withdraw(&mut withdrawn);
                let stored = record::stored(&withdrawn).next().unwrap();
                let read = (stored.withdrawn, stored.size, stored.timestamp_delta);
                assert_eq!(read, (true, withdrawn.len(), -100));

                let size = room.shorten(&mut claimed, len);
                assert!(claimed[..size] == expected, "{len} of {max}");
                if size < claimed.len() {
                    pad(&mut claimed, size);
                }
                let mut two = claimed.repeat(2);
                let unpadded_len = remove_padding(&mut two);
                assert!(two[..unpadded_len] == expected.repeat(2), "{len} of {max}");
            }
        }
    }
}
