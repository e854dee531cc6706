//! Reading a buffer file without opening it for a producer.

use std::fmt;

use super::format::{self, BootId, Geometry, HEAD_LEN, State, Status, Unreadable, VERSION};
use super::scan::{self, Ending, LastTokens, Run, Scan};
use crate::encoding::held::Routing;
use crate::types::failed_record::FailedRecord;

/// Finds what the bytes of a buffer file hold, as a producer would in the host's run `boot`.
pub fn inspect(file: &[u8], boot: BootId) -> Result<Inventory<'_>, Unreadable> {
    let Some(status) = Status::of(&file[..file.len().min(HEAD_LEN)], file.len() as u64)? else {
        return Ok(Inventory { file, status: Status::blank(), scan: Scan::empty(Ending::New) });
    };
    Ok(Inventory { file, status, scan: scan::scan(file, &status, boot)? })
}

/// What a buffer file holds.
pub struct Inventory<'a> {
    file: &'a [u8],
    status: Status,
    scan: Scan,
}

impl<'a> Inventory<'a> {
    /// The version of its format.
    pub fn version(&self) -> u32 {
        VERSION
    }

    /// The bytes of its slab, or 0 if it has none yet.
    pub fn buffer_memory(&self) -> usize {
        if self.status.state == State::Unsized { 0 } else { self.status.geometry.slab().len() }
    }

    /// How its last producer ended.
    pub fn ending(&self) -> Ending {
        self.scan.ending
    }

    /// The tokens of the last records that were accepted.
    pub fn last_tokens(&self) -> &LastTokens {
        &self.scan.last_tokens
    }

    /// How many records are known to have been damaged by a crash of the host. More may be missing.
    pub fn lost_records(&self) -> u64 {
        self.scan.lost_records
    }

    /// The entries of the sender's journal, oldest first.
    pub fn journal(&self) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        scan::journal_entries(&self.file[self.scan.journal.1.clone()])
    }

    /// Its batches, in the order in which they are to be sent.
    pub fn runs(&self) -> impl ExactSizeIterator<Item = KeptRun<'_>> {
        let (file, geometry) = (self.file, self.status.geometry);
        self.scan.runs.iter().map(move |run| KeptRun { file, geometry, run })
    }
}

/// Shows no record, since records may be private.
impl fmt::Debug for Inventory<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Inventory").field("status", &self.status).field("scan", &self.scan).finish()
    }
}

/// One batch in a buffer file. The journal may say that some of its records need no sending.
#[derive(Clone, Copy)]
pub struct KeptRun<'a> {
    file: &'a [u8],
    geometry: Geometry,
    run: &'a Run,
}

impl<'a> KeptRun<'a> {
    /// The name of its topic.
    pub fn topic(&self) -> &'a str {
        &self.run.topic
    }

    /// `None` if its records were waiting for the topic's partitions.
    pub fn partition(&self) -> Option<i32> {
        Some(self.run.label.partition).filter(|number| *number >= 0)
    }

    /// The number by which the journal knows it.
    pub fn stamp(&self) -> u64 {
        self.run.label.stamp
    }

    /// The number of the opening of the file in which it was written.
    pub fn session(&self) -> u64 {
        self.run.label.session
    }

    /// Whether it has been through a crash of the host, so that it may have been written already.
    pub fn is_suspect(&self) -> bool {
        self.run.is_suspect
    }

    /// How many accepted records it has.
    #[expect(clippy::misnamed_getters, reason = "the tally also counts withdrawn records")]
    pub fn count(&self) -> u32 {
        self.run.tally.accepted
    }

    /// The bytes of the slab that it takes.
    pub fn size(&self) -> usize {
        self.run.pages.len() << self.geometry.page_shift
    }

    /// Its accepted records, in order.
    pub fn records(&self) -> impl Iterator<Item = KeptRecord<'a>> + use<'a> {
        let (run, partition) = (self.run, self.partition());
        let records = run.records(run.bytes(self.file, self.geometry));
        records.filter(|(_, _, stored)| !stored.withdrawn).map(move |(index, tag, stored)| {
            KeptRecord {
                index,
                partition: partition.or_else(|| Routing::of(&stored).partition),
                token: format::token_in(tag),
                record: FailedRecord::new(&stored, run.base_timestamp),
            }
        })
    }
}

impl fmt::Debug for KeptRun<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.run.fmt(f)
    }
}

/// One accepted record in a buffer file.
#[derive(Clone, Copy, Debug)]
pub struct KeptRecord<'a> {
    /// Its place in its batch, in which withdrawn and unfinished records count too.
    pub index: u32,
    /// `None` if it was waiting for its topic's partitions, and named none.
    pub partition: Option<i32>,
    /// The token that it was sent with.
    pub token: Option<u64>,
    /// Its key, value, headers and timestamp.
    pub record: FailedRecord<'a>,
}
