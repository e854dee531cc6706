//! Bounds-checked reads of Kafka's primitive types. `None` means the bytes are cut short or invalid.

pub(crate) struct Cursor<'a>(pub(crate) &'a [u8]);

impl<'a> Cursor<'a> {
    pub(crate) fn remaining(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn take(&mut self, length: usize) -> Option<&'a [u8]> {
        self.0.split_off(..length)
    }

    pub(crate) fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.take(N)?.try_into().ok()
    }

    pub(crate) fn i16(&mut self) -> Option<i16> {
        self.array().map(i16::from_be_bytes)
    }

    pub(crate) fn i32(&mut self) -> Option<i32> {
        self.array().map(i32::from_be_bytes)
    }

    pub(crate) fn i64(&mut self) -> Option<i64> {
        self.array().map(i64::from_be_bytes)
    }

    pub(crate) fn unsigned_varint(&mut self) -> Option<u32> {
        self.base_128(5)?.try_into().ok()
    }

    pub(crate) fn varint(&mut self) -> Option<i32> {
        let zigzag = self.unsigned_varint()?;
        Some((zigzag >> 1) as i32 ^ -((zigzag & 1) as i32))
    }

    pub(crate) fn varlong(&mut self) -> Option<i64> {
        let zigzag = self.base_128(10)?;
        Some((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
    }

    /// Bytes behind a varint length, where -1 is null.
    pub(crate) fn nullable_bytes(&mut self) -> Option<Option<&'a [u8]>> {
        match self.varint()? {
            -1 => Some(None),
            length => self.take(length.try_into().ok()?).map(Some),
        }
    }

    /// A string of a flexible version: its length plus one, where 0 is null, and then its bytes.
    pub(crate) fn compact_string(&mut self) -> Option<Option<&'a [u8]>> {
        match self.unsigned_varint()? {
            0 => Some(None),
            length => self.take(length as usize - 1).map(Some),
        }
    }

    fn base_128(&mut self, max_bytes: u32) -> Option<u64> {
        let mut value = 0;
        for shift in (0..max_bytes).map(|index| index * 7) {
            let byte = *self.0.split_off_first()?;
            let bits = u64::from(byte & 0x7f);
            if bits.leading_zeros() < shift {
                return None;
            }
            value |= bits << shift;
            if byte < 0x80 {
                return Some(value);
            }
        }
        None
    }
}
