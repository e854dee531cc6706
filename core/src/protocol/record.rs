//! Reading back the records of a batch that this producer wrote.

use super::varint;

/// Kafka leaves a record's attribute byte zero. This value marks a record that its writer withdrew,
/// which must never be sent.
pub(crate) const WITHDRAWN: u8 = 0xff;
/// This value marks a record that is followed by padding. The padding starts with its own length, as an
/// unsigned varint. Neither it nor this mark must be sent.
pub(crate) const PADDED: u8 = 0x80;

/// One record as it is stored in a batch.
#[derive(Debug)]
pub struct Stored<'a> {
    /// All its bytes, the length prefix and the padding included.
    pub(crate) size: usize,
    pub(crate) padding: usize,
    pub(crate) withdrawn: bool,
    pub(crate) timestamp_delta: i64,
    pub(crate) offset_delta: i64,
    /// The key, value and headers, in wire format.
    pub(crate) body: &'a [u8],
}

/// Walks the records in `bytes`, which holds whole records and no batch header.
pub fn stored(mut bytes: &[u8]) -> impl Iterator<Item = Stored<'_>> {
    std::iter::from_fn(move || {
        let before = bytes.len();
        let declared_len = usize::try_from(varint::take(&mut bytes)?).ok()?;
        let mut body = bytes.split_off(..declared_len)?;
        let attributes = *body.split_off_first()?;
        let padding = match attributes {
            PADDED => skip_padding(&mut bytes)?,
            _ => 0,
        };
        let timestamp_delta = varint::take(&mut body)?;
        let offset_delta = varint::take(&mut body)?;
        let (size, withdrawn) = (before - bytes.len(), attributes == WITHDRAWN);
        Some(Stored { size, padding, withdrawn, timestamp_delta, offset_delta, body })
    })
}

#[cold]
fn skip_padding(bytes: &mut &[u8]) -> Option<usize> {
    let len =
        usize::try_from(varint::take_unsigned(&mut { *bytes })?).ok().filter(|len| *len > 0)?;
    bytes.split_off(..len).map(<[u8]>::len)
}
