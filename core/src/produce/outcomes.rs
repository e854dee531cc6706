//! Where the outcomes of records go: tickets, callbacks and tokens, the count of failures that a
//! flush reports, and the open transaction.

use std::sync::Arc;

use super::durable::Durable;
use crate::accumulator::{Gate, Reporter, Sink, Topic};
use crate::base::log_throttle::LogThrottle;
use crate::buffer::ticket::TicketPool;
use crate::context::Context;
use crate::metrics::State;
use crate::types::error::{Error, ErrorKind, Fate, Recovery};
use crate::types::outcome::{Ack, Resolution, Verdict};

pub(super) struct Outcomes {
    pub(super) tickets: TicketPool,
    pub(super) reporter: Reporter,
    /// The gate of the open transaction, which every record with no outcome is in.
    pub(super) transaction: Option<Arc<Gate>>,
    /// `None` without a buffer file.
    pub(super) durable: Option<Durable>,
    failure_warnings: LogThrottle,
    /// All partitions share it, so that it stays in the cache.
    spare_resolution: Option<Box<Resolution>>,
}

impl Outcomes {
    pub(super) fn new(sink: Sink, tickets: TicketPool) -> Self {
        let reporter = Reporter::new(sink);
        Self {
            tickets,
            reporter,
            transaction: None,
            durable: None,
            failure_warnings: LogThrottle::default(),
            spare_resolution: None,
        }
    }

    /// A place for the verdicts on one slab batch of `topic`.
    pub(super) fn blank_resolution(&mut self, topic: &Topic) -> Box<Resolution> {
        Resolution::reuse(self.spare_resolution.take(), topic.name())
    }

    pub(super) fn recycle(&mut self, mut resolution: Box<Resolution>) {
        resolution.clear();
        self.spare_resolution = Some(resolution);
    }

    /// Nobody may be waiting for these records, so their failure is logged as well.
    pub(super) fn count_failure(
        &mut self,
        topic: &Topic,
        records: u64,
        error: &Error,
        cx: &Context,
    ) {
        match &self.transaction {
            Some(gate) => gate.fail(error),
            None => cx.accumulator.failures.add(records, error),
        }
        cx.count(topic, |traffic| match error.fate() {
            Some(Fate::NotWritten) => traffic.records_not_written.add(records),
            _ => traffic.records_unknown.add(records),
        });
        let is_failing = !matches!(error.kind(), ErrorKind::Aborted | ErrorKind::Kept);
        if is_failing && self.failure_warnings.allows(cx.now) {
            tracing::warn!("records are failing: {error}");
        }
    }

    /// Tells the open transaction where its records are, in case it is prepared.
    pub(super) fn note_written(&self, topic: &Topic, partition: i32, verdict: &Verdict) {
        if let (Some(gate), Ok(Ack { base_offset: Some(offset), .. })) =
            (&self.transaction, verdict)
        {
            gate.note_written(topic.name(), partition, *offset);
        }
    }

    /// In a transaction, has each failure tell the user what to do next.
    pub(super) fn add_recovery(&self, verdicts: &mut [(u32, Verdict)], cx: &Context) {
        if self.transaction.is_some() {
            let accumulator = &cx.accumulator;
            let is_over =
                accumulator.is_closing() || accumulator.stats.status.state() == State::Fatal;
            let recovery = if is_over { Recovery::Fatal } else { Recovery::Abort };
            let errors = verdicts.iter_mut().filter_map(|(_, verdict)| verdict.as_mut().err());
            errors.for_each(|error| error.advise(recovery));
        }
    }
}
