//! Makes sure that a request has the bytes for the arrays it claims.
//!
//! `kafka-protocol` allocates an array by its claimed length, so without this one garbled request
//! would abort the process that the cluster is embedded in.

use crate::RequestKind;
use crate::cursor::Cursor;

pub(super) fn are_whole(body: &[u8], kind: RequestKind, version: i16, flexible: bool) -> bool {
    let mut arrays = ArrayCheck { cursor: Cursor(body), flexible };
    let checked = match kind {
        RequestKind::Metadata => arrays.length().map(drop),
        RequestKind::Produce => arrays.produce(version),
        RequestKind::FindCoordinator if version >= 4 => arrays.coordinator_keys(),
        RequestKind::AddPartitionsToTxn => arrays.add_partitions(),
        RequestKind::TxnOffsetCommit => arrays.offset_commit(version),
        RequestKind::ListOffsets => arrays.list_offsets(version),
        RequestKind::DescribeProducers => arrays.partitions_by_topic(),
        RequestKind::Fetch => arrays.fetch(version),
        _ => Some(()),
    };
    checked.is_some()
}

struct ArrayCheck<'a> {
    cursor: Cursor<'a>,
    flexible: bool,
}

impl ArrayCheck<'_> {
    fn produce(&mut self, version: i16) -> Option<()> {
        let _transactional_id = self.string()?;
        let _acks_and_timeout = self.cursor.take(6)?;
        for _ in 0..self.length()? {
            let _topic = if version >= 13 { self.cursor.take(16)? } else { self.string()? };
            for _ in 0..self.length()? {
                let _index = self.cursor.i32()?;
                let records = self.length()?;
                self.cursor.take(records)?;
                self.tagged_fields()?;
            }
            self.tagged_fields()?;
        }
        Some(())
    }

    fn coordinator_keys(&mut self) -> Option<()> {
        let _key_type = self.cursor.take(1)?;
        self.length().map(drop)
    }

    fn add_partitions(&mut self) -> Option<()> {
        let _transactional_id = self.string()?;
        let _producer = self.cursor.take(10)?;
        self.partitions_by_topic()
    }

    fn list_offsets(&mut self, version: i16) -> Option<()> {
        let _replica_and_isolation = self.cursor.take(if version >= 2 { 5 } else { 4 })?;
        for _ in 0..self.length()? {
            let _topic = self.string()?;
            for _ in 0..self.length()? {
                let _numbers = self.cursor.take(if version >= 4 { 16 } else { 12 })?;
                self.tagged_fields()?;
            }
            self.tagged_fields()?;
        }
        Some(())
    }

    fn fetch(&mut self, version: i16) -> Option<()> {
        let _limits_and_session = self.cursor.take(if version >= 7 { 25 } else { 17 })?;
        let partition_len = match version {
            ..5 => 16,
            5..9 => 24,
            _ => 28,
        };
        for _ in 0..self.length()? {
            let _topic = self.string()?;
            let partitions = self.length()?;
            self.cursor.take(partitions * partition_len)?;
        }
        if version >= 7 { self.partitions_by_topic() } else { Some(()) }
    }

    fn partitions_by_topic(&mut self) -> Option<()> {
        for _ in 0..self.length()? {
            let _topic = self.string()?;
            let partitions = self.length()?;
            self.cursor.take(partitions * 4)?;
            self.tagged_fields()?;
        }
        Some(())
    }

    fn offset_commit(&mut self, version: i16) -> Option<()> {
        let _transactional_id = self.string()?;
        let _group = self.string()?;
        let _producer = self.cursor.take(10)?;
        if version >= 3 {
            let _generation = self.cursor.i32()?;
            let _member = self.string()?;
            let _instance = self.string()?;
        }
        for _ in 0..self.length()? {
            let _topic = self.string()?;
            for _ in 0..self.length()? {
                let _numbers = self.cursor.take(if version >= 2 { 16 } else { 12 })?;
                let _metadata = self.string()?;
                self.tagged_fields()?;
            }
            self.tagged_fields()?;
        }
        Some(())
    }

    /// The length of an array or of bytes; null counts as empty.
    fn length(&mut self) -> Option<usize> {
        let length = if self.flexible {
            self.cursor.unsigned_varint()?.saturating_sub(1) as usize
        } else {
            self.cursor.i32()?.max(0) as usize
        };
        (length <= self.cursor.remaining()).then_some(length)
    }

    fn string(&mut self) -> Option<&[u8]> {
        let length =
            if self.flexible { self.length()? } else { self.cursor.i16()?.max(0) as usize };
        self.cursor.take(length)
    }

    fn tagged_fields(&mut self) -> Option<()> {
        let count = if self.flexible { self.cursor.unsigned_varint()? } else { 0 };
        for _ in 0..count {
            let _tag = self.cursor.unsigned_varint()?;
            let size = self.cursor.unsigned_varint()?;
            self.cursor.take(size as usize)?;
        }
        Some(())
    }
}
