//! The header of a record batch.

use crate::base::ids::ProducerIdAndEpoch;

/// The size of a batch header. The records follow it.
pub const HEADER_LEN: usize = 61;

const LENGTH_END: usize = 12;
const CRC_AT: usize = 17;
const CRC_END: usize = 21;
const MAGIC: u8 = 2;
const TRANSACTIONAL: i16 = 0x10;

/// What a batch header says of its records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Contents {
    /// How many there are: at least one.
    pub count: u32,
    /// The first record's timestamp.
    pub base_timestamp: i64,
    /// The largest timestamp.
    pub max_timestamp: i64,
}

/// What a batch header says of its producer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BatchSequence {
    /// The producer's id.
    pub producer_id: i64,
    /// The producer's epoch.
    pub epoch: i16,
    /// The first record's sequence number.
    pub sequence: i32,
    /// Whether the batch belongs to a transaction.
    pub transactional: bool,
}

impl BatchSequence {
    /// For a producer that is not idempotent.
    pub const NONE: Self = Self { producer_id: -1, epoch: -1, sequence: -1, transactional: false };

    /// Sequence 0 of this producer's epoch.
    pub(crate) fn first(producer: ProducerIdAndEpoch, transactional: bool) -> Self {
        Self { producer_id: producer.id, epoch: producer.epoch, sequence: 0, transactional }
    }

    pub(crate) fn producer(self) -> ProducerIdAndEpoch {
        ProducerIdAndEpoch { id: self.producer_id, epoch: self.epoch }
    }

    /// The sequence of the batch that follows one of `count` records. Sequences wrap from
    /// `i32::MAX` to 0.
    pub(crate) fn after(self, count: u32) -> Self {
        Self { sequence: self.sequence.wrapping_add_unsigned(count) & i32::MAX, ..self }
    }
}

/// Fills in the header at the start of `batch`, whose records are already in place.
pub fn write_header(batch: &mut [u8], contents: Contents, sequence: BatchSequence) {
    write_header_with_codec(batch, contents, sequence, 0);
}

/// The same for records that the codec with this id has compressed.
pub(crate) fn write_header_with_codec(
    batch: &mut [u8],
    contents: Contents,
    sequence: BatchSequence,
    codec_id: i16,
) {
    let length = (batch.len() - LENGTH_END) as u32;
    let attributes = codec_id | if sequence.transactional { TRANSACTIONAL } else { 0 };
    let mut at = 0;
    let mut put = |field: &[u8]| {
        batch[at..at + field.len()].copy_from_slice(field);
        at += field.len();
    };
    put(&0_i64.to_be_bytes()); // base offset
    put(&length.to_be_bytes());
    put(&(-1_i32).to_be_bytes()); // leader epoch
    put(&[MAGIC]);
    put(&[0; CRC_END - CRC_AT]);
    put(&attributes.to_be_bytes());
    put(&(contents.count - 1).to_be_bytes());
    put(&contents.base_timestamp.to_be_bytes());
    put(&contents.max_timestamp.to_be_bytes());
    put(&sequence.producer_id.to_be_bytes());
    put(&sequence.epoch.to_be_bytes());
    put(&sequence.sequence.to_be_bytes());
    put(&contents.count.to_be_bytes());
    let crc = crc32c(&batch[CRC_END..]);
    batch[CRC_AT..CRC_END].copy_from_slice(&crc.to_be_bytes());
}

/// The checksum that batches carry.
pub fn crc32c(bytes: &[u8]) -> u32 {
    crc_fast::crc32_iscsi(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sequences_wrap_to_zero() {
        let last = BatchSequence { sequence: i32::MAX, ..BatchSequence::NONE };
        assert_eq!(last.after(1).sequence, 0);
        assert_eq!(last.after(10).sequence, 9);
    }
}
