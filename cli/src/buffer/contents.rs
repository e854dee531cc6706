//! The records in a buffer file that still need something, and what each needs.

use std::path::Path;

use anyhow::{Result, anyhow};
use kuring::{BufferReader, FailedRecord};
use kuring_core::buffer_file::{Ending, Inventory};
use kuring_core::journal::{self, Standings};

use crate::console;

pub(crate) struct Contents<'a> {
    pub(super) inventory: Inventory<'a>,
    pub(super) standings: Standings,
}

pub(super) struct Entry<'a> {
    pub(super) topic: &'a str,
    /// `None` if it has not been given one yet.
    pub(super) partition: Option<i32>,
    pub(super) state: State,
    pub(super) token: Option<u64>,
    pub(super) record: FailedRecord<'a>,
}

/// A producer sends the first two, and hands over the others.
#[derive(Clone, Copy)]
pub(super) enum State {
    Unsent,
    InDoubt,
    NotWritten,
    Unknown,
}

impl<'a> Contents<'a> {
    pub(crate) fn of(reader: &'a BufferReader, path: &Path) -> Result<Self> {
        let inventory = reader.inventory()?;
        let standings =
            Standings::of(&inventory).map_err(|why| anyhow!("the buffer file {path:?} {why}"))?;
        Ok(Self { inventory, standings })
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.entries().next().is_none()
    }

    /// Each partition's come in the order in which they would be sent.
    pub(super) fn entries(&self) -> impl Iterator<Item = Entry<'_>> {
        self.inventory.runs().flat_map(|run| {
            let standings = self.standings.of_run(&run);
            run.records().filter_map(move |kept| {
                let standing = standings.of(kept.index);
                Some(Entry {
                    topic: run.topic(),
                    partition: standing.partition.or(kept.partition),
                    state: State::of(standing.state)?,
                    token: kept.token,
                    record: kept.record,
                })
            })
        })
    }

    pub(super) fn warn_of_host_crash(&self) {
        if self.inventory.ending() == Ending::HostCrashed {
            console::note(format_args!(
                "the file was not closed, and the host has restarted or is another, so none of its \
                 records will be sent; {} more are damaged, and others may be missing",
                self.inventory.lost_records()
            ));
        }
    }
}

impl State {
    pub(super) const ALL: [Self; 4] =
        [Self::Unsent, Self::InDoubt, Self::NotWritten, Self::Unknown];

    /// `None` for a record that is there only because others in its batch are.
    fn of(state: journal::RecordState) -> Option<Self> {
        match state {
            journal::RecordState::Unsent => Some(Self::Unsent),
            journal::RecordState::InDoubt => Some(Self::InDoubt),
            journal::RecordState::Failed { may_be_written, .. } => {
                Some(Self::failed(may_be_written))
            }
            journal::RecordState::Done => None,
        }
    }

    pub(super) fn failed(may_be_written: bool) -> Self {
        if may_be_written { Self::Unknown } else { Self::NotWritten }
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Unsent => "unsent",
            Self::InDoubt => "in_doubt",
            Self::NotWritten => "not_written",
            Self::Unknown => "unknown",
        }
    }
}
