//! Models of the lock-free protocols. They may import any layer.
//!
//! Loom runs each model under every interleaving and every stale read that the memory model allows,
//! up to a bound on preemptions. CONTRIBUTING.md has the command.

mod claims;
mod file;
mod gate;
mod holding;
mod outcome_queue;
mod pages;
mod partition_table;
mod ring;
mod stretches;
mod tickets;
mod wait_queue;
mod wake_up;

use std::sync::{Arc, Mutex};

use crate::base::time::Time;
use crate::buffer::ring::{Consumer, Ring, Taken};
use crate::buffer::slab::{Appended, Join, Plan, Slab};
use crate::buffer::ticket::{Span, TicketPool};
use crate::encoding::record::Measured;
use crate::encoding::short::AnyShort;
use crate::protocol::batch::HEADER_LEN;
use crate::protocol::record::{self, Stored};
use crate::types::record::Record;

const PAGE_LEN: usize = 128;
/// A record with a null key and a value of one byte.
const RECORD_LEN: usize = 8;

/// `LOOM_MAX_PREEMPTIONS` overrides the bound.
fn model(check: impl Fn() + Send + Sync + 'static) {
    model_with_bound(3, check);
}

/// A model of many steps needs a lower bound.
fn model_with_bound(preemptions: usize, check: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(preemptions);
    builder.max_branches = 10_000;
    builder.check(check);
}

/// A ring, and how its batches are to be opened.
#[derive(Clone)]
struct Rig {
    slab: Arc<Slab>,
    ring: Arc<Ring>,
    /// Only a model's main thread takes batches. Loom does not see this lock, so it orders nothing.
    consumer: Arc<Mutex<Consumer>>,
    batch_records: usize,
    pages_wanted: usize,
    /// Each record has its value as its token.
    has_tokens: bool,
}

impl Rig {
    fn new(pages: usize, batch_records: usize) -> (Self, TicketPool) {
        let mut tickets = TicketPool::new();
        let slab = Arc::new(Slab::new(pages, PAGE_LEN, &mut tickets).unwrap());
        (Self::in_slab(slab, batch_records), tickets)
    }

    fn in_slab(slab: Arc<Slab>, batch_records: usize) -> Self {
        let (ring, consumer) = Ring::new(slab.clone(), ("t", 0), 0);
        let (ring, consumer) = (Arc::new(ring), Arc::new(Mutex::new(consumer)));
        Self { slab, ring, consumer, batch_records, pages_wanted: 1, has_tokens: false }
    }

    /// Another partition in the same slab.
    fn sibling(&self) -> Self {
        Self::in_slab(self.slab.clone(), self.batch_records)
    }

    /// The loop of `accumulator::Partition::append`, without the budget. `completed` also covers a
    /// batch that this call sealed.
    fn append(&self, value: u8) -> Option<Appended> {
        self.append_measured(Measured::new(&self.record(&[value]), value.into()))
    }

    /// `None` unless both join the newest batch. It also says whether they completed that.
    fn append_stretch(&self, values: [u8; 2]) -> Option<(Span, bool)> {
        let bytes = values.map(|value| [value]);
        let records = bytes.each_ref().map(|value| self.record(value));
        let entry = |at: usize| AnyShort::new(&records[at], values[at].into()).unwrap();
        let mut outline = self.ring.outline()?;
        (outline.add(&entry(0)) && outline.add(&entry(1))).then_some(())?;
        Some(outline.reserve()?.commit((0..2).map(|at| (entry(at), true))))
    }

    fn record<'a>(&self, value: &'a [u8; 1]) -> Record<'a> {
        let mut record = Record::new(value);
        record.token = self.has_tokens.then_some(value[0].into());
        record
    }

    fn append_measured(&self, record: Measured<'_>) -> Option<Appended> {
        let (mut failed_at, mut sealed_last) = (None, false);
        let appended = loop {
            let (head, join) = self.ring.join_or_find_vacancy(&record);
            let vacancy = match join {
                Join::Appended(appended) => break appended,
                Join::Filled { completed, vacancy, .. } => {
                    sealed_last |= completed;
                    vacancy
                }
                Join::Standby => {
                    sealed_last |= self.ring.begin(head, record.timestamp, || Time::ZERO);
                    continue;
                }
                Join::NoBatch(vacancy) => vacancy,
            };
            if head.is_closed() || failed_at.replace(head.position()) == Some(head.position()) {
                return None;
            }
            let draft = self.slab.draft(&record, self.plan());
            if let Some(appended) = draft.and_then(|draft| self.ring.open(vacancy, draft)) {
                break appended;
            }
        };
        Some(Appended { completed: appended.completed || sealed_last, ..appended })
    }

    /// Seals the newest batch, and says whether a standby has taken its place.
    fn stand_by(&self) -> bool {
        self.slab.standby(self.plan()).is_some_and(|standby| self.ring.seal_for(standby))
    }

    fn plan(&self) -> Plan {
        Plan {
            pages_needed: 1,
            pages_wanted: self.pages_wanted,
            pages_end: self.slab.pages.total(),
            len_max: HEADER_LEN + self.batch_records * RECORD_LEN,
            has_tags: false,
            account: 0,
            opened_at: Time::ZERO,
        }
    }

    fn take(&self, tickets: &mut TicketPool) -> Option<Taken> {
        self.ring.take(&mut self.consumer.lock().unwrap(), tickets)
    }

    /// The values in every batch that is complete.
    fn take_values(&self, tickets: &mut TicketPool) -> Vec<u8> {
        std::iter::from_fn(|| self.take(tickets)).flat_map(|taken| values(&taken)).collect()
    }

    fn seal_and_take_values(&self, tickets: &mut TicketPool) -> Vec<u8> {
        self.ring.seal();
        self.take_values(tickets)
    }
}

/// Reads a batch's bytes, and checks them against its bookkeeping.
fn values(taken: &Taken) -> Vec<u8> {
    let contents = taken.batch.contents();
    let read = |stored: Stored<'_>| {
        let &[1, 2, value, 0] = stored.body else { panic!("a torn record: {stored:?}") };
        assert_eq!(contents.base_timestamp + stored.timestamp_delta, value.into());
        value
    };
    let values: Vec<u8> = record::stored(&taken.batch.bytes()[HEADER_LEN..]).map(read).collect();
    assert_eq!(values.len(), contents.count as usize);
    if let (Some(&first), Some(&max)) = (values.first(), values.iter().max()) {
        assert_eq!((contents.base_timestamp, contents.max_timestamp), (first.into(), max.into()));
    }
    values
}
