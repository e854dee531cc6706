//! A trading loop on a guarded thread, which the test steers and watches through atomics.

use std::hint::black_box;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};

use kuring::{ErrorKind, OutcomeQueue, Record, Topic, ValueWriter};

use crate::guard::{Guarded, Verdict};
use crate::rig::wait_for;

const HELD_MAX: usize = 1 << 16;
/// Less than a batch, so that polls also stop and resume inside one.
const POLL_LIMIT: usize = 7;

#[derive(Default)]
pub(crate) struct Board {
    pub(crate) accepted: AtomicU64,
    /// Only refusals of the kind that the pump was told to expect.
    pub(crate) refused: AtomicU64,
    pub(crate) written: AtomicU64,
    pub(crate) failed: AtomicU64,
    pub(crate) is_polling: AtomicBool,
    /// Each `Delivery` is kept until this is lowered, instead of being dropped at once.
    pub(crate) is_holding: AtomicBool,
    offers_due: AtomicU64,
    offers_made: AtomicU64,
    is_stopping: AtomicBool,
}

pub(crate) struct Pump {
    pub(crate) board: &'static Board,
    thread: Guarded,
}

impl Pump {
    /// `record` makes the record with a given number, which becomes its token.
    pub(crate) fn start<W: ValueWriter + 'static>(
        topic: &Topic,
        mut outcomes: Option<OutcomeQueue>,
        record: fn(u64) -> Record<'static, W>,
        refusal: ErrorKind,
    ) -> Self {
        let board: &Board = Box::leak(Box::default());
        board.is_polling.store(true, SeqCst);
        let topic = topic.clone();
        let mut held = Vec::with_capacity(HELD_MAX);
        let thread = Guarded::spawn(move || {
            while !board.is_stopping.load(SeqCst) {
                let number = board.offers_made.load(SeqCst);
                if number < board.offers_due.load(SeqCst) {
                    match topic.try_send(record(number).token(number)) {
                        Ok(delivery) => {
                            held.push(delivery);
                            board.accepted.fetch_add(1, SeqCst);
                        }
                        Err(error) => {
                            board.refused.fetch_add((error.kind() == refusal).into(), SeqCst);
                        }
                    }
                    board.offers_made.fetch_add(1, SeqCst);
                }
                if !board.is_holding.load(SeqCst) {
                    held.clear();
                }
                if let Some(outcomes) = outcomes.as_mut().filter(|_| board.is_polling.load(SeqCst))
                {
                    outcomes.poll(POLL_LIMIT, |_, outcome| {
                        let is_written = outcome.result().is_ok();
                        let failed = outcome.failed_record();
                        black_box(failed.map(|record| (record.value(), record.headers().count())));
                        if is_written { &board.written } else { &board.failed }
                            .fetch_add(1, SeqCst);
                    });
                }
            }
            held.clear();
        });
        Self { board, thread }
    }

    /// Has `try_send` called this many times.
    pub(crate) fn offer(&self, records: u64) {
        let due = self.board.offers_due.fetch_add(records, SeqCst) + records;
        self.wait_for("the sends", || self.board.offers_made.load(SeqCst) == due);
    }

    /// Offers records until some are refused.
    pub(crate) fn fill(&self) {
        let refused = self.board.refused.load(SeqCst);
        self.wait_for("a refusal", || {
            self.offer(1000);
            self.board.refused.load(SeqCst) > refused
        });
    }

    /// Polls until every accepted record has its outcome. Returns how many were written, and how
    /// many failed, since the pump started.
    pub(crate) fn drain(&self) -> (u64, u64) {
        self.board.is_polling.store(true, SeqCst);
        let outcomes = || (self.board.written.load(SeqCst), self.board.failed.load(SeqCst));
        self.wait_for("the outcomes", || {
            let (written, failed) = outcomes();
            written + failed == self.board.accepted.load(SeqCst)
        });
        outcomes()
    }

    /// Fails if the thread made a system call or used the heap, or met an unexpected refusal.
    pub(crate) fn assert_clean(self) {
        let Board { accepted, refused, offers_made, is_stopping, .. } = self.board;
        is_stopping.store(true, SeqCst);
        assert_eq!(self.thread.await_verdict(), Verdict::CLEAN);
        let expected = accepted.load(SeqCst) + refused.load(SeqCst);
        assert_eq!(expected, offers_made.load(SeqCst), "some refusals were of another kind");
    }

    fn wait_for(&self, what: &str, condition: impl Fn() -> bool) {
        wait_for(what, || {
            assert_eq!(self.thread.verdict(), None, "the thread was stopped before {what}");
            condition()
        });
    }
}

/// A test that fails must not leave a thread spinning.
impl Drop for Pump {
    fn drop(&mut self) {
        self.board.is_stopping.store(true, SeqCst);
    }
}
