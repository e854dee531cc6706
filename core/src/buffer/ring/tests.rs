use std::panic::{AssertUnwindSafe, catch_unwind};

use super::*;
use crate::buffer::slab::Plan;
use crate::buffer::ticket::Receipt;
use crate::encoding::record::{Entry, Measured};
use crate::types::error::Fate;
use crate::types::outcome::RecordInfo;
use crate::types::record::{AnyRecord, Record};

const PLAN: Plan = Plan {
    pages_needed: 1,
    pages_wanted: 1,
    pages_end: 4,
    len_max: 1024,
    has_tags: false,
    account: 0,
    opened_at: Time::ZERO,
};

fn slab(tickets: &mut TicketPool) -> Arc<Slab> {
    Arc::new(Slab::new(PLAN.pages_end, PLAN.len_max, tickets).unwrap())
}

/// Seals the newest batch and opens another with this record.
fn open(ring: &Ring, record: &Record<'_>) -> Receipt {
    let record = Measured::new(record, 0);
    let draft = ring.slab.draft(&record, PLAN).unwrap();
    ring.open(ring.seal_newest(), draft).unwrap().claim.into_receipt(RecordInfo::default())
}

/// An encoder with a bug: it panics between reserve and commit.
struct Faulty<'a>(Record<'a>);

impl Entry for Faulty<'_> {
    type Place = ();

    const RETRIES: bool = true;

    fn record(&self) -> &AnyRecord<'_> {
        &self.0
    }

    fn timestamp(&self) -> i64 {
        0
    }

    fn find_place(&self, _: u16, _: i64) -> Option<((), usize)> {
        Some(((), 8))
    }

    fn write_at(&self, (): (), _: &mut [u8]) -> bool {
        panic!("a bug in the encoder")
    }
}

// SAFETY: its size is always 8.
unsafe impl Appendable for Faulty<'_> {}

#[test]
fn receipts_get_an_error_when_a_ring_is_dropped_with_a_batch_that_never_completed() {
    let mut tickets = TicketPool::new();
    let (ring, mut consumer) = Ring::new(slab(&mut tickets), ("t", 0), 0);
    let in_the_batch = open(&ring, &Record::new("a"));
    catch_unwind(AssertUnwindSafe(|| ring.join(&Faulty(Record::new("b"))))).unwrap_err();
    let behind_it = open(&ring, &Record::new("c"));
    assert!(ring.take(&mut consumer, &mut tickets).is_none());
    let slab = Arc::downgrade(&ring.slab);
    drop((ring, tickets));
    assert_eq!(slab.strong_count(), 0);
    for receipt in [in_the_batch, behind_it] {
        assert_eq!(receipt.result().unwrap().unwrap_err().fate(), Some(Fate::Unknown));
    }
}

#[test]
fn a_panic_in_the_drop_of_a_callback_leaves_later_tickets_allocated() {
    struct PanicsInDrop;
    impl Drop for PanicsInDrop {
        fn drop(&mut self) {
            panic!("a bug in the user's code");
        }
    }
    let (ring, _) = Ring::new(slab(&mut TicketPool::new()), ("t", 0), 0);
    let captured = PanicsInDrop;
    open(&ring, &Record::new("a").on_delivery(move |_| drop(captured)));
    let later = open(&ring, &Record::new("b"));
    let slab = Arc::downgrade(&ring.slab);
    catch_unwind(AssertUnwindSafe(|| drop(ring))).unwrap_err();
    assert_eq!(slab.strong_count(), 1);
    assert!(later.result().is_none());
}

#[test]
#[should_panic(expected = "another ring")]
fn a_ring_refuses_the_consumer_of_another() {
    let mut tickets = TicketPool::new();
    let slab = slab(&mut tickets);
    let ((ring, _), (_, mut other)) =
        (Ring::new(slab.clone(), ("t", 0), 0), Ring::new(slab, ("t", 0), 0));
    ring.take(&mut other, &mut tickets);
}
