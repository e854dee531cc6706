//! Reading a journal back, to say where each record in a buffer file stands.

use std::collections::BTreeMap;
use std::ops::Range;

use super::entry::{Entry, Order, Part, Progress, SentHead};
use crate::buffer::file::format::{MARK_LEN, RECORD_LEN_MIN};
use crate::buffer::file::{Inventory, KeptRun, Unreadable};
use crate::types::error::Fate;

const UNREADABLE: &str = "its journal has an entry that cannot be read";

/// Says why a journal cannot be read, so that its file is refused before anything is written to it.
pub fn check(entries: &[Vec<u8>]) -> Result<(), String> {
    let is_readable = entries.iter().all(|entry| Entry::read(entry).is_some());
    is_readable.then_some(()).ok_or_else(|| UNREADABLE.to_owned())
}

/// What a buffer file's journal says of its records.
#[derive(Debug, Default)]
pub struct Standings {
    cluster_id: Option<String>,
    /// By stamp. A record beyond the end of its run's vector is pending, or has not been placed.
    progress: BTreeMap<u64, Vec<Progress>>,
    placements: BTreeMap<u64, Vec<Option<i32>>>,
    sent: BTreeMap<String, BTreeMap<i32, Sent>>,
    /// The records of the parts in doubt, by stamp and partition.
    in_doubt: BTreeMap<(u64, i32), Vec<Range<u32>>>,
    cutoffs: BTreeMap<String, BTreeMap<Option<i32>, Order>>,
}

/// The batches that a partition had sent when it last sent one, oldest first.
#[derive(Debug)]
pub(crate) struct Sent {
    pub(crate) head: SentHead,
    pub(crate) parts: Vec<Part>,
}

/// What the file itself says of a run.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RunName<'a> {
    pub(crate) topic: &'a str,
    pub(crate) partition: Option<i32>,
    pub(crate) session: u64,
    pub(crate) stamp: u64,
    pub(crate) is_suspect: bool,
}

/// Where one record stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Standing {
    /// What the next producer will do with it.
    pub state: RecordState,
    /// `None` if it waits for its topic's partitions, whether or not it has named one.
    pub partition: Option<i32>,
}

/// What the next producer will do with a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum RecordState {
    /// Send it. It is not in the log.
    Unsent,
    /// Send it again under its old sequence number, if the broker would know that.
    InDoubt,
    /// Hand it to the application, and not send it.
    Failed {
        /// Why it is not sent.
        why: NotSent,
        /// Whether it may be in the log all the same.
        may_be_written: bool,
    },
    /// Nothing. It is written, or the application has been told of its failure.
    Done,
}

/// Why a record in a buffer file will not be sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum NotSent {
    /// It had failed, and the application may not have been told.
    HadFailed,
    /// An earlier record had failed, under `enable.gapless.guarantee`.
    Halted,
    /// The host has crashed since it was accepted, so the file may not show that it was sent.
    HostCrashed,
}

/// The standings of one run's records.
#[derive(Clone, Copy, Debug)]
pub struct RunStandings<'a> {
    all: &'a Standings,
    run: RunName<'a>,
    progress: &'a [Progress],
    placement: &'a [Option<i32>],
    /// The cutoffs of its topic, and the earliest of those.
    cutoffs: Option<(&'a BTreeMap<Option<i32>, Order>, Order)>,
    cutoff_of_all: Option<Order>,
}

impl Standings {
    /// Reads the journal of a file that has been inspected.
    ///
    /// # Errors
    /// It has an entry that no producer of this version writes.
    pub fn of(inventory: &Inventory<'_>) -> Result<Self, Unreadable> {
        let room = |run: KeptRun<'_>| (run.stamp(), run.size() / (RECORD_LEN_MIN + MARK_LEN));
        Self::read(inventory.journal(), &inventory.runs().map(room).collect())
    }

    /// `runs` has the stamp of each run in the file, with no less than its number of records.
    pub(crate) fn read<'a>(
        entries: impl Iterator<Item = &'a [u8]>,
        runs: &BTreeMap<u64, usize>,
    ) -> Result<Self, Unreadable> {
        let mut all = Self::default();
        for bytes in entries {
            let unknown = || Unreadable::Damaged(UNREADABLE.to_owned());
            all.apply(Entry::read(bytes).ok_or_else(unknown)?, runs);
        }
        for (partition, sent) in all.sent.values().flatten() {
            for part in sent.parts.iter().filter(|part| part.doubt.is_some()) {
                all.in_doubt
                    .entry((part.stamp, *partition))
                    .or_default()
                    .push(part.records.clone());
            }
        }
        Ok(all)
    }

    /// The id of the cluster that the file's records are for, if a producer has reached one.
    pub fn cluster_id(&self) -> Option<&str> {
        self.cluster_id.as_deref()
    }

    /// The standings of the records in one of the file's runs.
    pub fn of_run<'a>(&'a self, run: &KeptRun<'a>) -> RunStandings<'a> {
        self.of_named(RunName {
            topic: run.topic(),
            partition: run.partition(),
            session: run.session(),
            stamp: run.stamp(),
            is_suspect: run.is_suspect(),
        })
    }

    pub(crate) fn of_named<'a>(&'a self, run: RunName<'a>) -> RunStandings<'a> {
        let earliest = |cutoffs: &BTreeMap<_, Order>| cutoffs.values().copied().min();
        let placement = self.placements.get(&run.stamp).filter(|_| run.partition.is_none());
        RunStandings {
            all: self,
            run,
            progress: self.progress.get(&run.stamp).map_or(&[], Vec::as_slice),
            placement: placement.map_or(&[], Vec::as_slice),
            cutoffs: self.cutoffs.get(run.topic).and_then(|it| Some((it, earliest(it)?))),
            cutoff_of_all: self.cutoffs.get("").and_then(earliest),
        }
    }

    /// The topic's partitions that had sent batches.
    pub(crate) fn sent_by(&self, topic: &str) -> impl Iterator<Item = (i32, &Sent)> {
        self.sent.get(topic).into_iter().flatten().map(|(partition, sent)| (*partition, sent))
    }

    fn apply(&mut self, entry: Entry<'_>, runs: &BTreeMap<u64, usize>) {
        match entry {
            Entry::Cluster(id) => self.cluster_id = Some(id.to_owned()),
            Entry::Sent { topic, partition, head, parts } => {
                self.sent
                    .entry(topic.to_owned())
                    .or_default()
                    .insert(partition, Sent { head, parts });
            }
            Entry::Placed { stamp, .. }
            | Entry::Progress { stamp, .. }
            | Entry::Change { stamp, .. }
                if !runs.contains_key(&stamp) => {}
            Entry::Placed { stamp, partitions } => _ = self.placements.insert(stamp, partitions),
            Entry::Progress { stamp, records } => _ = self.progress.insert(stamp, records),
            Entry::Change { stamp, progress, records } => {
                let (known, count) = (self.progress.entry(stamp).or_default(), runs[&stamp]);
                known.resize(count, Progress::Pending);
                for Range { start, end } in records {
                    known[count.min(start as usize)..count.min(end as usize)].fill(progress);
                }
            }
            Entry::Cutoff { topic, partition, after } => {
                let cutoffs = self.cutoffs.entry(topic.to_owned()).or_default();
                cutoffs.entry(partition).and_modify(|it| *it = after.min(*it)).or_insert(after);
            }
        }
    }
}

impl RunStandings<'_> {
    /// The standing of the accepted record that has this index in the run.
    pub fn of(&self, index: u32) -> Standing {
        let partition = self.run.partition.or_else(|| *self.placement.get(index as usize)?);
        let doubts = partition.and_then(|number| self.all.in_doubt.get(&(self.run.stamp, number)));
        let is_in_doubt = doubts.into_iter().flatten().any(|records| records.contains(&index));
        let failed = |why, may_be_written| RecordState::Failed { why, may_be_written };
        let state = match self.progress.get(index as usize).copied().unwrap_or_default() {
            Progress::Done => RecordState::Done,
            Progress::Failed(fate) => failed(NotSent::HadFailed, fate == Fate::Unknown),
            Progress::Pending if self.run.is_suspect => failed(NotSent::HostCrashed, true),
            Progress::Pending if self.is_cut_off(index, partition) => {
                failed(NotSent::Halted, is_in_doubt)
            }
            Progress::Pending if is_in_doubt => RecordState::InDoubt,
            Progress::Pending => RecordState::Unsent,
        };
        Standing { state, partition }
    }

    /// Whether all its records stand alike, but for some being in doubt and others unsent.
    pub(crate) fn is_uniform(&self) -> bool {
        self.progress.is_empty()
            && self.placement.is_empty()
            && self.cutoffs.is_none()
            && self.cutoff_of_all.is_none()
    }

    pub(crate) fn placement(&self) -> &[Option<i32>] {
        self.placement
    }

    fn is_cut_off(&self, index: u32, partition: Option<i32>) -> bool {
        let RunName { session, stamp, .. } = self.run;
        let order = Order { session, is_direct: self.run.partition.is_some(), stamp, index };
        let of_topic = self.cutoffs.and_then(|(cutoffs, earliest)| match partition {
            Some(_) => [None, partition].iter().filter_map(|it| cutoffs.get(it)).copied().min(),
            // It could be placed on any partition.
            None => Some(earliest),
        });
        of_topic.into_iter().chain(self.cutoff_of_all).any(|after| order >= after)
    }
}
