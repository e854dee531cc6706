//! Putting the records that a buffer file holds in the queues, ahead of anything newer.
//!
//! No broker is needed for it. A recovered batch goes straight in its partition's queue, which has no
//! leader until the cluster answers. From a topic's first record that was never placed, the rest wait
//! in the queue of its holding ring, so that they keep their order. Recovered batches are numbered
//! below every ring's own, and so they expire, are purged and are waited for as any others are.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::batch::ProducerBatch;
use super::durable::Durable;
use super::holding::UNPLACED;
use super::queue::HALTED;
use super::{Event, Partition, ProduceQueues, Topology};
use crate::accumulator::{self, FIRST_HELD_BATCH, Findings, HOLDING, Handle, Topic};
use crate::base::ids::{PartitionIndex, TopicIndex};
use crate::base::time::Time;
use crate::buffer::file::{AdoptedRun, Ending, Found, Unreadable};
use crate::buffer::ring::Ring;
use crate::context::Context;
use crate::journal::{
    Ledger, NotSent, Order, Progress, RecordState, RunName, SharedLedger, Standing, Standings,
};
use crate::protocol::metadata::TOPIC_PARTITIONS_MAX;
use crate::protocol::{NO_TOPIC_ID, TopicId};
use crate::repack::record_range::RecordRange;
use crate::types::error::{Cause, Error, ErrorKind, Failure, Fate};

const HAD_FAILED: &str =
    "it had failed in an earlier producer, and nobody has taken it out of the buffer file since";
const HOST_CRASHED: &str =
    "the host has crashed since it was accepted, so the buffer file may not show that it was sent";

/// What recovery has left to do.
#[derive(Debug, Default)]
pub(super) struct Recovery {
    /// The batches that are not to be sent, each with its topic's holding ring. They get their outcomes
    /// in the first turn. `None` once that has come, and without a file.
    failures: Option<Vec<(PartitionIndex, ProducerBatch)>>,
    /// The topics that have records for partitions which the cluster has not shown yet.
    awaited: BTreeMap<TopicIndex, AwaitedTopic>,
}

#[derive(Debug)]
struct AwaitedTopic {
    /// It keeps the metadata cache asking.
    _handle: Handle,
    /// The partitions that had sent batches, each with the id that the topic had then.
    ids: Vec<(PartitionIndex, TopicId)>,
}

/// One topic's recovered records, in order, as batches whose records stand alike.
type Shares = Vec<(Standing, ProducerBatch)>;

impl ProduceQueues {
    /// Takes over the file. `open` must add a topic to the metadata cache. It returns the id of the
    /// cluster that the records are for, if any is still to be sent.
    pub(crate) fn recover(
        &mut self,
        Found { journal, entries, runs, last_tokens, ending, lost_records }: Found,
        mut open: impl FnMut(&Arc<Topic>, &mut Context),
        cx: &mut Context,
    ) -> Result<Option<String>, Error> {
        let standings = read(&entries, &runs).map_err(|why| {
            Failure::new(ErrorKind::Config, format!("the buffer file at buffer.path {why}"))
        })?;
        let (mut ledger, mut recovered_orders) = (Ledger::new(journal), BTreeMap::new());
        let mut topics: BTreeMap<Arc<str>, Shares> = BTreeMap::new();
        for (number, run) in (0..).zip(runs) {
            let (session, is_direct) = (run.session, run.partition.is_some());
            if let Some(stamp) = run.batch.run_id().map(|id| id.stamp).filter(|_| cx.config.gapless)
            {
                recovered_orders.insert(stamp, Order { session, is_direct, stamp, index: 0 });
            }
            let shares = topics.entry(run.topic.clone()).or_default();
            shares.extend(self.divide_run(run, number, &standings, &mut ledger));
        }

        let host_crashed = ending == Ending::HostCrashed;
        let mut findings =
            Findings { lost: lost_records, host_crashed, last_tokens, ..Findings::default() };
        self.recovery.failures = Some(Vec::new());
        for (name, shares) in topics.into_iter().filter(|(_, shares)| !shares.is_empty()) {
            let handle = cx.accumulator.topic(&name)?;
            let topic = handle.0.clone();
            open(&topic, cx);
            self.queue_shares(&topic, shares, &mut findings, &mut ledger, cx);
            let ids = self.restore_queues(&topic, &standings, &mut findings, &mut ledger, cx);
            self.recovery.awaited.insert(topic.index(), AwaitedTopic { _handle: handle, ids });
        }
        let cluster_id = standings.cluster_id().filter(|_| findings.records > findings.failed);
        cluster_id.iter().for_each(|id| ledger.set_cluster(id));
        ledger.end_restoring();

        log(&findings);
        cx.accumulator.findings.get_or_init(|| findings);
        let ledger = SharedLedger::new(ledger);
        self.outcomes.durable = Some(Durable { ledger, recovered_orders, is_keeping: false });
        Ok(cluster_id.map(str::to_owned))
    }

    /// For the start of each turn. In the first, the recovered records' delivery timeouts start, and
    /// those that are not to be sent get their outcomes.
    #[inline]
    pub(crate) fn resume_if_due(&mut self, cx: &Context) {
        if let Some(failures) = self.recovery.failures.take() {
            self.resume(failures, cx);
        }
    }

    /// The cluster has given the topic's partitions. Its id shows whether it is still the topic to
    /// which the recovered batches were sent.
    pub(crate) fn check_topic_id(
        &mut self,
        topic: TopicIndex,
        topology: &impl Topology,
        cx: &Context,
    ) {
        let Some(awaited) = self.recovery.awaited.get_mut(&topic) else { return };
        let id = *topology.topic_id(topic);
        for (index, former) in std::mem::take(&mut awaited.ids) {
            if former != id && former != NO_TOPIC_ID && id != NO_TOPIC_ID {
                self.partitions[index].queue.topic_was_replaced();
                self.review(index, cx);
            }
        }
    }

    /// For after each Metadata response: asks again about the topics whose recovered records still
    /// wait for partitions that the cluster has not shown. `count_of` gives how many it has.
    pub(crate) fn await_partitions(&mut self, count_of: impl Fn(TopicIndex) -> usize) {
        let mut awaited = std::mem::take(&mut self.recovery.awaited);
        awaited.retain(|topic, _| {
            let count = count_of(*topic);
            let is_unshown =
                |it: &Partition| it.place().map_or(count == 0, |at| at as usize >= count);
            self.partitions_of(*topic)
                .any(|partition| is_unshown(partition) && !partition.is_idle())
        });
        self.events.extend(awaited.keys().map(|topic| Event::NeedsMetadata(*topic)));
        self.recovery.awaited = awaited;
    }

    /// Divides a run by where its records stand, and tells the ledger. Those that are done are left out.
    fn divide_run(
        &mut self,
        AdoptedRun { topic, partition, session, is_suspect, batch }: AdoptedRun,
        number: u64,
        standings: &Standings,
        ledger: &mut Ledger,
    ) -> Shares {
        let stamp = batch.run_id().map_or(0, |run| run.stamp);
        let run =
            standings.of_named(RunName { topic: &topic, partition, session, stamp, is_suspect });
        // A queue finds out which of its records are in doubt when it is restored.
        let standing_of = |index| match run.of(index) {
            Standing { state: RecordState::InDoubt, partition } => {
                Standing { state: RecordState::Unsent, partition }
            }
            standing => standing,
        };
        let whole = ProducerBatch::new(RecordRange::of(batch), number, Time::ZERO);
        let mut shares = match run.is_uniform() {
            true => vec![(standing_of(0), whole)],
            false => whole.divide(&mut self.outcomes.tickets, |index, _| standing_of(index)),
        };
        let mut placed_and_pending = 0;
        for (Standing { state, partition }, ProducerBatch { range, .. }) in &shares {
            let records = range.kept_indexes().map(|place| range.index_in_batch(place));
            match *state {
                RecordState::Done => ledger.set_done(&range.batch, range.count(), records),
                RecordState::Failed { may_be_written, .. } => {
                    let failed = Progress::Failed(fate(may_be_written));
                    ledger.set_progress(&range.batch, &records.collect::<Vec<_>>(), failed);
                }
                _ => placed_and_pending += partition.map_or(0, |_| range.count() as usize),
            }
        }
        shares.retain(|(standing, _)| standing.state != RecordState::Done);
        if let Some((_, share)) = shares.first().filter(|_| !run.placement().is_empty()) {
            ledger.set_placement(&share.range.batch, run.placement(), placed_and_pending);
        }
        shares
    }

    fn queue_shares(
        &mut self,
        topic: &Arc<Topic>,
        shares: Shares,
        findings: &mut Findings,
        ledger: &mut Ledger,
        cx: &Context,
    ) {
        let last = shares.iter().filter_map(|(standing, _)| standing.partition).max();
        last.iter().for_each(|last| self.add_partitions(topic, *last as usize + 1, false, cx));
        let mut is_behind_unplaced = false;
        for (Standing { state, partition }, mut share) in shares {
            let records = u64::from(share.range.count());
            findings.records += records;
            cx.count(topic, |traffic| traffic.records_taken.add(records));
            if let RecordState::Failed { why, may_be_written } = state {
                findings.failed += records;
                let error = failure(why, cx).fate(fate(may_be_written)).at(topic.name(), partition);
                let holding = self.holding_for_recovery(topic, cx);
                // The application may not know of the gap, so nothing that it sends may follow.
                if cx.config.gapless {
                    let index =
                        partition.map_or(holding, |at| self.indexes_of(topic.index())[at as usize]);
                    let before_new_records = (FIRST_HELD_BATCH - 1, 0);
                    self.partitions[index]
                        .queue
                        .cut_off_after(before_new_records, || Cause::of(&error));
                    let after = Order { session: ledger.session(), ..Order::default() };
                    ledger.cut_off(topic.name(), partition, after);
                }
                (share.bound_for, share.verdict) = (partition, Some(Err(error)));
                self.recovery.failures.get_or_insert_default().push((holding, share));
                continue;
            }
            is_behind_unplaced |= partition.is_none();
            let index = match partition.filter(|_| !is_behind_unplaced) {
                Some(number) => self.indexes_of(topic.index())[number as usize],
                None => {
                    share.bound_for = partition;
                    self.holding_for_recovery(topic, cx)
                }
            };
            self.partitions[index].adopt(share, cx);
        }
        if topic.holding.is_some() {
            self.holding_for_recovery(topic, cx);
        }
        let awaits_placing = self.is_holding(topic.index());
        for index in self.indexes_of(topic.index()).to_vec() {
            self.partitions[index].awaits_placing = awaits_placing;
        }
    }

    /// Gives the topic's queues the batches that they had sent, and returns the ids to be checked.
    fn restore_queues(
        &mut self,
        topic: &Topic,
        standings: &Standings,
        findings: &mut Findings,
        ledger: &mut Ledger,
        cx: &Context,
    ) -> Vec<(PartitionIndex, TopicId)> {
        let mut ids = Vec::new();
        for (number, sent) in standings.sent_by(topic.name()) {
            let Some(&index) = self.indexes_of(topic.index()).get(number as usize) else {
                continue;
            };
            let queue = &mut self.partitions[index].queue;
            if queue.restore(sent, cx) > 0 {
                let in_doubt = queue.sent_batches().filter(|batch| batch.is_in_doubt());
                findings.in_doubt += in_doubt.map(|it| u64::from(it.range.count())).sum::<u64>();
                let parts = queue.sent_batches().filter_map(|batch| batch.part(cx));
                ledger.set_sent(index, (topic.name(), number), sent.head, parts);
                ids.push((index, sent.head.topic_id));
                self.partitions[index].sent_topic_id = sent.head.topic_id;
            }
        }
        ids
    }

    /// The topic's holding ring. If sends wait for metadata it has none, and gets one that is closed.
    fn holding_for_recovery(&mut self, topic: &Arc<Topic>, cx: &Context) -> PartitionIndex {
        if let Some(index) = self.holding_of(topic.index()) {
            return index;
        }
        let closed = || {
            let (ring, consumer) = Ring::new(
                cx.accumulator.budget.slab.clone(),
                (topic.name(), UNPLACED),
                FIRST_HELD_BATCH,
            );
            ring.close();
            let shared = Arc::new(accumulator::Partition::new(ring));
            shared.set_account(HOLDING);
            (shared, consumer)
        };
        let (shared, consumer) =
            topic.holding.as_ref().and_then(|it| it.collect()).unwrap_or_else(closed);
        let index = self.insert(Partition::new(shared, consumer, topic.clone(), UNPLACED, cx));
        *self.queues_of(topic.index()).holding.insert(index)
    }

    #[cold]
    fn resume(&mut self, failures: Vec<(PartitionIndex, ProducerBatch)>, cx: &Context) {
        for (_, partition) in &mut self.partitions {
            partition.queue.restart_timeouts(cx.now);
        }
        // A partition that has to halt does so here, before anybody hears why.
        let indexes: Vec<_> =
            self.partitions.iter().map(|(key, _)| PartitionIndex::new(key)).collect();
        indexes.into_iter().for_each(|index| self.review(index, cx));
        for (holding, mut batch) in failures {
            batch.opened_at = cx.now;
            self.partitions[holding].charge(batch.range.pages(), cx);
            self.partitions[holding].conclude(batch, &mut self.outcomes, cx);
        }
    }
}

/// Reads the journal, and checks what the queues take for granted of the runs.
fn read(entries: &[Vec<u8>], runs: &[AdoptedRun]) -> Result<Standings, Unreadable> {
    for run in runs {
        let is_beyond = run.partition.is_some_and(|number| number as usize >= TOPIC_PARTITIONS_MAX);
        if is_beyond || Topic::check_name(&run.topic).is_err() {
            return Err(Unreadable::Damaged(
                "a batch is for a topic or partition that cannot exist".to_owned(),
            ));
        }
    }
    let count_of = |run: &AdoptedRun| Some((run.batch.run_id()?.stamp, run.batch.count() as usize));
    Standings::read(entries.iter().map(Vec::as_slice), &runs.iter().filter_map(count_of).collect())
}

fn fate(may_be_written: bool) -> Fate {
    if may_be_written { Fate::Unknown } else { Fate::NotWritten }
}

fn failure(why: NotSent, cx: &Context) -> Failure {
    let failure = match why {
        NotSent::HadFailed => Failure::new(ErrorKind::Interrupted, HAD_FAILED),
        NotSent::Halted => Failure::new(ErrorKind::Halted, HALTED),
        NotSent::HostCrashed => Failure::new(ErrorKind::Interrupted, HOST_CRASHED),
    };
    // Under the gapless guarantee it halts its partition, which then refuses every record.
    if cx.config.gapless { failure.retriable(false) } else { failure }
}

fn log(&Findings { records, in_doubt, failed, lost, host_crashed, .. }: &Findings) {
    if host_crashed {
        tracing::error!(
            "the host crashed while the buffer file was open: its {records} records are handed over \
             and not sent, {lost} more are damaged, and others may be missing"
        );
    } else if records > 0 {
        tracing::info!(
            "recovered {records} records from the buffer file, of which {in_doubt} are in doubt and \
             {failed} have failed"
        );
    }
}
