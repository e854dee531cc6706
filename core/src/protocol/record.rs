//! Reading back the records of a batch that this producer wrote.

use super::varint;

/// Kafka leaves a record's attribute byte zero. This value marks a record that its writer withdrew,
/// which must never be sent.
pub(crate) const WITHDRAWN: u8 = 0xff;

/// One record as it is stored in a batch.
#[derive(Debug)]
pub struct Stored<'a> {
    /// All its bytes, the length prefix included.
    pub(crate) size: usize,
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
        let withdrawn = *body.split_off_first()? == WITHDRAWN;
        let timestamp_delta = varint::take(&mut body)?;
        let offset_delta = varint::take(&mut body)?;
        Some(Stored { size: before - bytes.len(), withdrawn, timestamp_delta, offset_delta, body })
    })
}
