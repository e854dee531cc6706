//! Writing the journal. The ledger keeps in memory all that still matters of it, appends an entry
//! for each change, and now and then replaces the whole journal by what it has.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::entry::{self, FRAME_LEN, Order, Part, Progress, SentHead};
use crate::base::fork::Origin;
use crate::base::ids::PartitionIndex;
use crate::buffer::complete_batch::CompleteBatch;
use crate::buffer::file::Journal;
use crate::config::BROKER_MEMORY_BATCHES;

/// The journal is compacted when it has grown by its compacted length and by this much. A short
/// journal stays in the CPU's cache, and has few pages to be written back to a disk.
const GROWTH_MIN: usize = 16 << 10;

// The fractions of the journal that each kind of entry may take, as one in so many. The progress of a
// slab full of the smallest records takes two fifths.
const SENT_SHARE: usize = 2;
/// This is a part of [`SENT_SHARE`].
const PLACED_SHARE: usize = 4;
const CUTOFFS_SHARE: usize = 16;

pub(crate) struct Ledger {
    journal: Journal,
    cluster_id: Option<String>,
    /// For each [`PartitionIndex`], its entry of sent batches, or nothing.
    sent: Vec<Vec<u8>>,
    /// The one partition whose entry may grow beyond the share of sent batches.
    overdrawn_by: Option<PartitionIndex>,
    /// By stamp, the runs of which there is more to say than that all their records are pending.
    runs: BTreeMap<u64, RunNotes>,
    cutoffs: BTreeMap<(Arc<str>, Option<i32>), Order>,
    lens: Lens,
    compact_at: usize,
    /// The journal lacks something that the ledger has, so the next write must be a compaction.
    is_stale: bool,
    /// Nothing is written while the ledger is being given what the journal has already.
    is_restoring: bool,
    is_closing: bool,
    entry: Vec<u8>,
}

#[derive(Debug, Default)]
struct RunNotes {
    /// One for each record, or none at all.
    progress: Vec<Progress>,
    /// The entry of its placement. Once no placed record is pending, it only names the partitions of
    /// failures, and goes if its room is needed.
    placed: Vec<u8>,
    placed_and_pending: usize,
}

/// The bytes that each kind of entry would take after a compaction.
#[derive(Debug, Default)]
struct Lens {
    cluster: usize,
    sent: usize,
    placed: usize,
    progress: usize,
    cutoffs: usize,
}

impl Ledger {
    /// It must be told all that still matters of the journal, and then [`end_restoring`](Self::end_restoring).
    pub(crate) fn new(journal: Journal) -> Self {
        Self {
            journal,
            cluster_id: None,
            sent: Vec::new(),
            overdrawn_by: None,
            runs: BTreeMap::new(),
            cutoffs: BTreeMap::new(),
            lens: Lens::default(),
            compact_at: 0,
            is_stale: false,
            is_restoring: true,
            is_closing: false,
            entry: Vec::new(),
        }
    }

    /// Replaces the journal of earlier producers by what it has been told, at one stroke.
    pub(crate) fn end_restoring(&mut self) {
        self.is_restoring = false;
        self.compact();
    }

    /// From now on, a failure that is dropped unread stays in the file.
    pub(crate) fn begin_close(&mut self) {
        self.is_closing = true;
    }

    /// The number of this opening of the file.
    pub(crate) fn session(&self) -> u64 {
        self.journal.session()
    }

    pub(crate) fn set_cluster(&mut self, id: &str) {
        let id = entry::abridged(id);
        if self.cluster_id.as_deref() != Some(id) {
            self.cluster_id = Some(id.to_owned());
            entry::write_cluster(self.blank_entry(), id);
            self.lens.cluster = framed(&self.entry);
            self.append_entry();
        }
    }

    /// Whether [`set_sent`](Self::set_sent) may be called with this many parts, and is sure to reach
    /// the file. `is_stuck` if the partition can settle none of its batches until then.
    ///
    /// A batch that a broker refuses may have to be split many times, and each split needs room before
    /// any comes back. Partitions that shared what is left could all run out of it halfway. So one at
    /// a time takes as much as it needs.
    pub(crate) fn has_room_to_send(
        &mut self,
        (index, topic): (PartitionIndex, &str),
        parts: usize,
        is_stuck: bool,
    ) -> bool {
        let (capacity, lens) = (self.journal.capacity(), &self.lens);
        let former = self.sent.get(index.get()).map_or(0, |entry| framed(entry));
        let growth = (FRAME_LEN + entry::sent_len(topic, parts)).saturating_sub(former);
        let share = capacity / SENT_SHARE - lens.placed.min(capacity / PLACED_SHARE);
        let is_in_share = growth == 0 || lens.sent == former || lens.sent + growth <= share;
        if lens.sent <= share {
            self.overdrawn_by = None;
        }
        lens.total() + growth <= capacity
            && (is_in_share
                || (is_stuck && former > 0 && *self.overdrawn_by.get_or_insert(index) == index))
    }

    /// Says which batches the partition has sent, in place of what it said before.
    pub(crate) fn set_sent(
        &mut self,
        index: PartitionIndex,
        (topic, partition): (&str, i32),
        head: SentHead,
        parts: impl Iterator<Item = Part>,
    ) {
        entry::write_sent(self.blank_entry(), (topic, partition), head, parts);
        if self.sent.len() <= index.get() {
            self.sent.resize_with(index.get() + 1, Vec::new);
        }
        let own = &mut self.sent[index.get()];
        self.lens.sent -= framed(own);
        own.clear();
        own.reserve_exact(entry::sent_len(topic, BROKER_MEMORY_BATCHES));
        own.extend_from_slice(&self.entry);
        self.lens.sent += framed(own);
        self.append_entry();
    }

    /// For when none of the records that the partition has sent is pending. Its entry is then
    /// harmless, and goes at the next compaction.
    pub(crate) fn forget_sent(&mut self, index: PartitionIndex) {
        self.overdrawn_by.take_if(|it| *it == index);
        if let Some(own) = self.sent.get_mut(index.get()) {
            self.lens.sent -= framed(own);
            own.clear();
        }
    }

    /// Whether the batch's records may now be placed on a topic of this many partitions.
    pub(crate) fn has_room_to_place(&mut self, batch: &CompleteBatch, partitions: usize) -> bool {
        let len = FRAME_LEN + entry::placed_len(batch.count(), partitions);
        let others_max = (self.journal.capacity() / PLACED_SHARE).saturating_sub(len);
        if self.lens.placed > others_max {
            for notes in self.runs.values_mut().filter(|notes| notes.placed_and_pending == 0) {
                self.lens.placed -= framed(&std::mem::take(&mut notes.placed));
            }
        }
        self.lens.placed <= others_max
    }

    /// Gives each record of a held batch its partition. All that are `pending` must have one.
    pub(crate) fn set_placement(
        &mut self,
        batch: &CompleteBatch,
        partitions: &[Option<i32>],
        pending: usize,
    ) {
        let Some(run) = batch.run_id() else { return };
        entry::write_placed(self.blank_entry(), run.stamp, partitions);
        let notes = self.runs.entry(run.stamp).or_default();
        self.lens.placed = self.lens.placed - framed(&notes.placed) + framed(&self.entry);
        (notes.placed, notes.placed_and_pending) = (self.entry.clone(), pending);
        self.append_entry();
    }

    pub(crate) fn progress_of(&self, batch: &CompleteBatch, index: u32) -> Progress {
        let notes = batch.run_id().and_then(|run| self.runs.get(&run.stamp));
        notes.and_then(|notes| notes.progress.get(index as usize)).copied().unwrap_or_default()
    }

    /// `records` are indexes in the batch, in rising order.
    pub(crate) fn set_progress(
        &mut self,
        batch: &CompleteBatch,
        records: &[u32],
        progress: Progress,
    ) {
        let Some(run) = batch.run_id().filter(|_| !records.is_empty()) else { return };
        let notes = self.runs.entry(run.stamp).or_default();
        if notes.progress.is_empty() {
            notes.progress = vec![Progress::Pending; batch.count() as usize];
            self.lens.progress += notes.progress_len();
        }
        for index in records {
            let former = std::mem::replace(&mut notes.progress[*index as usize], progress);
            let was_pending = usize::from(former == Progress::Pending);
            notes.placed_and_pending = notes.placed_and_pending.saturating_sub(was_pending);
        }
        entry::write_change(self.blank_entry(), run.stamp, progress, records);
        self.append_entry();
    }

    /// These `count` records need the file no longer. If they were the last of their run, as they
    /// usually are, the run leaves the file and nothing has to be written.
    pub(crate) fn set_done(
        &mut self,
        batch: &CompleteBatch,
        count: u32,
        records: impl Iterator<Item = u32>,
    ) {
        let Some(run) = batch.run_id().filter(|_| count > 0) else { return };
        batch.settle(count);
        if self.journal.holds(run) {
            self.set_progress(batch, &records.collect::<Vec<_>>(), Progress::Done);
        } else if let Some(notes) = self.runs.remove(&run.stamp) {
            self.lens.placed -= framed(&notes.placed);
            self.lens.progress -= notes.progress_len();
        }
    }

    /// No record of the partition, or with none of the topic, may ever be sent from `after` on.
    ///
    /// If very many partitions halt, one cutoff for every topic takes the place of theirs. That may
    /// fail more records than it has to, and lets none through.
    pub(crate) fn cut_off(&mut self, topic: &Arc<str>, partition: Option<i32>, mut after: Order) {
        let (mut key, of_all) = ((topic.clone(), partition), (Arc::from(""), None));
        let earliest = [&key, &of_all].into_iter().filter_map(|key| self.cutoffs.get(key)).min();
        if earliest.is_some_and(|earliest| *earliest <= after) {
            return;
        }
        if self.lens.cutoffs > self.journal.capacity() / CUTOFFS_SHARE {
            after = std::mem::take(&mut self.cutoffs).into_values().fold(after, Order::min);
            (key, self.lens.cutoffs) = (of_all, 0);
        }
        entry::write_cutoff(self.blank_entry(), &key.0, key.1, after);
        let len = FRAME_LEN + entry::cutoff_len(&key.0);
        self.lens.cutoffs += if self.cutoffs.insert(key, after).is_none() { len } else { 0 };
        self.append_entry();
    }

    fn blank_entry(&mut self) -> &mut Vec<u8> {
        self.entry.clear();
        &mut self.entry
    }

    /// The ledger has the entry's change already, so a compaction serves as well.
    fn append_entry(&mut self) {
        let is_due = self.is_stale || self.journal.len() >= self.compact_at;
        if !self.is_restoring && (is_due || self.journal.append(&self.entry).is_err()) {
            self.compact();
        }
    }

    #[cold]
    fn compact(&mut self) {
        let Self { journal, cluster_id, sent, runs, cutoffs, entry: cluster, .. } = self;
        cluster.clear();
        cluster_id.iter().for_each(|id| entry::write_cluster(cluster, id));
        let mut made = Vec::new();
        for (stamp, notes) in runs.iter().filter(|(_, notes)| !notes.progress.is_empty()) {
            made.push(encoded(|out| entry::write_progress(out, *stamp, &notes.progress)));
        }
        for ((topic, partition), after) in cutoffs.iter() {
            made.push(encoded(|out| entry::write_cutoff(out, topic, *partition, *after)));
        }
        let placed = runs.values().map(|notes| &notes.placed);
        let entries = [&*cluster].into_iter().chain(&*sent).chain(placed).chain(&made);
        let is_stale = journal.replace(entries.filter(|entry| !entry.is_empty())).is_err();
        if is_stale && !self.is_stale {
            tracing::error!(
                "the buffer file's journal is full, so nothing is sent until failed records have \
                 been taken; a larger buffer.memory gives it more room"
            );
        }
        debug_assert!(is_stale || self.journal.len() == self.lens.total());
        (self.is_stale, self.compact_at) = (is_stale, 2 * self.journal.len() + GROWTH_MIN);
    }
}

impl RunNotes {
    fn progress_len(&self) -> usize {
        match self.progress.len() {
            0 => 0,
            records => FRAME_LEN + entry::progress_len(records as u32),
        }
    }
}

impl Lens {
    fn total(&self) -> usize {
        self.cluster + self.sent + self.placed + self.progress + self.cutoffs
    }
}

fn framed(entry: &[u8]) -> usize {
    if entry.is_empty() { 0 } else { FRAME_LEN + entry.len() }
}

fn encoded(write: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    let mut entry = Vec::new();
    write(&mut entry);
    entry
}

/// The sender shares its ledger only with failures that wait for the application to take them.
#[derive(Clone)]
pub(crate) struct SharedLedger(Arc<Mutex<Ledger>>);

impl SharedLedger {
    pub(crate) fn new(ledger: Ledger) -> Self {
        Self(Arc::new(Mutex::new(ledger)))
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, Ledger> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `None` if there are no `records`.
    pub(crate) fn handover(&self, batch: &CompleteBatch, records: Vec<u32>) -> Option<Handover> {
        (!records.is_empty()).then(|| Handover {
            ledger: self.clone(),
            batch: batch.clone(),
            records,
            origin: Origin::here(),
            is_complete: false,
        })
    }
}

impl fmt::Debug for SharedLedger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ledger").finish_non_exhaustive()
    }
}

/// Failed records on their way to the application. They stay in the file until they have arrived.
///
/// If it is dropped while the producer runs on, nobody wants them, and they must not fill the slab.
/// If it is dropped in a close or a panic, they stay for the next producer.
#[derive(Debug)]
pub(crate) struct Handover {
    ledger: SharedLedger,
    batch: CompleteBatch,
    records: Vec<u32>,
    origin: Origin,
    is_complete: bool,
}

impl Handover {
    pub(crate) fn complete(mut self) {
        self.is_complete = true;
    }
}

impl Drop for Handover {
    fn drop(&mut self) {
        if self.origin.is_a_parent() {
            return;
        }
        let mut ledger = self.ledger.lock();
        if self.is_complete || !(ledger.is_closing || std::thread::panicking()) {
            ledger.set_done(&self.batch, self.records.len() as u32, self.records.iter().copied());
        }
    }
}
