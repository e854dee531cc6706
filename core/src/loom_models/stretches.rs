//! A thread reserves several records at once, while another appends and the sender seals: they stay
//! together, no byte has two writers, and the batch is complete exactly once.

use std::task::{Poll, Waker};

use loom::thread::spawn;

use super::tickets::{acknowledge, block_on};
use super::{Rig, model, model_with_bound};
use crate::buffer::ticket::Listening;

#[test]
fn a_stretch_a_send_and_the_sender_share_a_batch() {
    // With room for three records, one of the two must go to the next batch.
    for batch_records in [3, 4] {
        model_with_bound(2, move || {
            let (rig, mut tickets) = Rig::new(3, batch_records);
            rig.append(1).unwrap();
            let (stretcher, other) = (rig.clone(), rig.clone());
            let stretcher = spawn(move || stretcher.append_stretch([2, 3]).map(|(_, it)| it));
            let other = spawn(move || other.append(9).unwrap().completed);
            let mut values = rig.seal_and_take_values(&mut tickets);
            let (stretched, completed) = (stretcher.join().unwrap(), other.join().unwrap());
            let is_told = !values.is_empty() || completed || stretched == Some(true);
            assert!(is_told, "nobody would tell the sender");
            values.extend(rig.seal_and_take_values(&mut tickets));
            match stretched {
                Some(_) => assert!(values == [1, 2, 3, 9] || values == [1, 9, 2, 3], "{values:?}"),
                None => assert_eq!(values, [1, 9]),
            }
            assert_eq!(rig.slab.pages.free(), 3);
        });
    }
}

#[test]
fn a_stretch_never_lands_in_a_later_batch_at_the_same_page() {
    model(|| {
        let (rig, mut tickets) = Rig::new(1, 4);
        rig.append(1).unwrap();
        let stretcher = rig.clone();
        let stretcher = spawn(move || stretcher.append_stretch([6, 7]).is_some());
        let mut values = rig.seal_and_take_values(&mut tickets);
        // Another base timestamp, which `values` checks each record against.
        let is_reused = rig.append(5).is_some();
        let count = 1 + usize::from(is_reused) + 2 * usize::from(stretcher.join().unwrap());
        values.extend(rig.seal_and_take_values(&mut tickets));
        assert_eq!(values.len(), count);
    });
}

#[test]
fn a_span_is_woken_and_holds_its_ticket_for_each_of_its_records() {
    model(|| {
        let (rig, mut tickets) = Rig::new(1, 5);
        let first = rig.append(1).unwrap().claim;
        let (mut span, _) = rig.append_stretch([2, 3]).unwrap();
        assert!(span.extend(rig.append_stretch([4, 5]).unwrap().0).is_none());
        let waiter = spawn(move || {
            let mut listening = Listening::default();
            block_on(|waker| span.poll(waker, &mut listening));
            assert!(span.is_written() && span.len() == 4);
            assert_eq!(span.poll(Waker::noop(), &mut listening), Poll::Ready(()));
        });
        acknowledge(&rig, &mut tickets, 10);
        drop(first);
        // The ticket may be used again as soon as the span is gone, and not before.
        rig.append(6).unwrap();
        acknowledge(&rig, &mut tickets, 20);
        waiter.join().unwrap();
    });
}
