//! A receipt gets its own record's outcome, whenever the other receipts and the producer are dropped.

use std::sync::Arc;
use std::task::{Poll, Wake, Waker};

use loom::sync::Notify;
use loom::thread::spawn;

use super::{Rig, model};
use crate::buffer::ticket::{PlaceInPart, Receipt, TicketPool};
use crate::types::error::Fate;
use crate::types::outcome::{Ack, RecordInfo, Resolution};

struct Parker(Notify);

impl Wake for Parker {
    fn wake(self: Arc<Self>) {
        self.0.notify();
    }
}

/// Loom reports a deadlock if the wake-up is lost.
pub(super) fn block_on<T>(mut poll: impl FnMut(&Waker) -> Poll<T>) -> T {
    let parker = Arc::new(Parker(Notify::new()));
    loop {
        match poll(&Waker::from(parker.clone())) {
            Poll::Ready(result) => return result,
            Poll::Pending => parker.0.wait(),
        }
    }
}

fn wait(mut receipt: Receipt) -> Result<Option<i64>, Option<Fate>> {
    block_on(|waker| receipt.poll(waker)).map(|at| at.offset()).map_err(|error| error.fate())
}

fn send(rig: &Rig, value: u8) -> Receipt {
    rig.append(value).unwrap().claim.into_receipt(RecordInfo::default())
}

/// Takes the open batch as the sender does, and acknowledges it at `base_offset`.
pub(super) fn acknowledge(rig: &Rig, tickets: &mut TicketPool, base_offset: i64) {
    tickets.reclaim();
    rig.ring.seal();
    if let Some(promise) = rig.take(tickets).unwrap().promise {
        promise.keep(&written_at(base_offset), None);
    }
}

fn written_at(base_offset: i64) -> Resolution {
    let mut resolution = Resolution::new("t".into(), 0);
    resolution
        .verdicts
        .distinct
        .push((0, Ok(Ack { base_offset: Some(base_offset), log_append_time: None })));
    resolution
}

#[test]
fn a_receipt_follows_its_record_to_the_ticket_of_its_part() {
    model(|| {
        let (rig, mut tickets) = Rig::new(1, 4);
        let (looked_at, awaited) = (send(&rig, 1), send(&rig, 2));
        let reader = spawn(move || looked_at.result().map(|result| result.unwrap().offset()));
        let waiter = spawn(move || wait(awaited));
        rig.ring.seal();
        let places = [1, 0].map(|part| PlaceInPart { part, index: 0 }).to_vec();
        let promise = rig.take(&mut tickets).unwrap().promise;
        let parts = promise.expect("a receipt is awaited").forward(2, places, &mut tickets);
        for (part, base_offset) in parts.into_iter().zip([10, 20]) {
            part.keep(&written_at(base_offset), None);
            tickets.reclaim();
        }
        assert_eq!(waiter.join().unwrap(), Ok(Some(10)));
        assert!([None, Some(Some(20))].contains(&reader.join().unwrap()));
    });
}

#[test]
fn a_waiter_is_woken_with_its_own_offset_while_a_neighbour_is_dropped() {
    model(|| {
        let (rig, mut tickets) = Rig::new(1, 4);
        let (dropped, awaited) = (send(&rig, 1), send(&rig, 2));
        let (dropper, waiter) = (spawn(move || drop(dropped)), spawn(move || wait(awaited)));
        acknowledge(&rig, &mut tickets, 40);
        assert_eq!(waiter.join().unwrap(), Ok(Some(41)));
        dropper.join().unwrap();
    });
}

#[test]
fn a_ticket_is_not_reused_while_a_receipt_may_read_it() {
    model(|| {
        let (rig, mut tickets) = Rig::new(1, 4);
        let first = send(&rig, 1);
        let reader = spawn(move || first.result().map(|result| result.unwrap().offset()));
        acknowledge(&rig, &mut tickets, 10);
        for offset in [20, 30] {
            let next = send(&rig, 2);
            assert!(next.result().is_none());
            acknowledge(&rig, &mut tickets, offset);
            assert_eq!(wait(next), Ok(Some(offset)));
        }
        assert!([None, Some(Some(10))].contains(&reader.join().unwrap()));
    });
}

#[test]
fn a_receipt_gets_an_error_and_stays_valid_when_the_producer_is_dropped() {
    model(|| {
        let (rig, tickets) = Rig::new(1, 4);
        let receipt = send(&rig, 1);
        let waiter = spawn(move || wait(receipt));
        drop((tickets, rig));
        assert_eq!(waiter.join().unwrap(), Err(Some(Fate::Unknown)));
    });
}
