//! Threads append to a ring while the sender seals and takes its batches: no record is lost, torn
//! or reordered, and every page comes back.

use loom::thread::spawn;

use super::{Rig, model, model_with_bound};
use crate::base::time::Time;

fn appender(rig: &Rig, value: u8) -> loom::thread::JoinHandle<bool> {
    let rig = rig.clone();
    spawn(move || rig.append(value).is_some())
}

#[test]
fn two_openers_race_and_the_loser_joins_the_winner() {
    model(|| {
        let (rig, mut tickets) = Rig::new(2, 4);
        let other = appender(&rig, 1);
        assert!(rig.append(2).is_some() && other.join().unwrap());
        assert_eq!(rig.ring.opened(), 1);
        let mut values = rig.seal_and_take_values(&mut tickets);
        values.sort_unstable();
        assert_eq!((values, rig.slab.pages.free()), (vec![1, 2], 2));
    });
}

#[test]
fn two_threads_that_fill_a_batch_lose_nothing_and_keep_their_order() {
    model(|| {
        let (rig, mut tickets) = Rig::new(4, 2);
        rig.append(1).unwrap();
        let other = appender(&rig, 9);
        assert!(rig.append(2).is_some() && rig.append(3).is_some() && other.join().unwrap());
        let mut values = rig.seal_and_take_values(&mut tickets);
        assert_eq!(values.len(), 4);
        values.retain(|value| *value != 9);
        assert_eq!(values, [1, 2, 3]);
    });
}

#[test]
fn a_commit_after_the_seal_is_reported_by_its_writer() {
    model(|| {
        let (rig, mut tickets) = Rig::new(2, 4);
        rig.append(1).unwrap();
        let writer = spawn({
            let rig = rig.clone();
            move || rig.append(2).unwrap().completed
        });
        let mut values = rig.seal_and_take_values(&mut tickets);
        let writer_completed_it = writer.join().unwrap();
        assert!(!values.is_empty() || writer_completed_it, "nobody would tell the sender");
        values.extend(rig.seal_and_take_values(&mut tickets));
        assert_eq!(values, [1, 2]);
    });
}

#[test]
fn the_sender_takes_batches_while_two_threads_append() {
    model(|| {
        let (rig, mut tickets) = Rig::new(3, 4);
        let threads = [appender(&rig, 1), appender(&rig, 2)];
        let mut values = rig.seal_and_take_values(&mut tickets);
        assert!(threads.into_iter().all(|thread| thread.join().unwrap()));
        values.extend(rig.seal_and_take_values(&mut tickets));
        values.sort_unstable();
        assert_eq!((values, rig.slab.pages.free()), (vec![1, 2], 3));
    });
}

#[test]
fn no_record_slips_in_behind_a_close() {
    for has_open_batch in [false, true] {
        model(move || {
            let (rig, mut tickets) = Rig::new(2, 4);
            let before = usize::from(has_open_batch && rig.append(1).is_some());
            let other = appender(&rig, 2);
            rig.ring.close();
            let opened_at_close = rig.ring.opened();
            let accepted = other.join().unwrap();
            assert_eq!(rig.ring.opened(), opened_at_close);
            assert_eq!(rig.take_values(&mut tickets).len(), before + usize::from(accepted));
            assert_eq!(rig.slab.pages.free(), 2);
        });
    }
}

#[test]
fn the_sender_follows_the_links_while_batches_are_opened_and_their_pages_reused() {
    for batches_before in [1, 3] {
        model_with_bound(2, move || {
            let (rig, mut tickets) = Rig::new(usize::from(batches_before) + 2, 1);
            (1..=batches_before).for_each(|value| assert!(rig.append(value).is_some()));
            let writer = spawn({
                let rig = rig.clone();
                move || [1, 2].iter().all(|more| rig.append(batches_before + more).is_some())
            });
            let mut values = rig.take_values(&mut tickets);
            assert!(writer.join().unwrap());
            assert_eq!(rig.ring.records() + values.len() as u64, u64::from(batches_before) + 2);
            values.extend(rig.take_values(&mut tickets));
            assert!(values.into_iter().eq(1..=batches_before + 2));
        });
    }
}

#[test]
fn two_openers_of_an_empty_ring_leave_the_first_batch_at_its_front() {
    model_with_bound(2, || {
        let (rig, mut tickets) = Rig::new(3, 1);
        let threads = [appender(&rig, 1), appender(&rig, 2)];
        let mut values = rig.take_values(&mut tickets);
        assert!(threads.into_iter().all(|thread| thread.join().unwrap()));
        values.extend(rig.take_values(&mut tickets));
        values.sort_unstable();
        assert_eq!((values, rig.slab.pages.free()), (vec![1, 2], 3));
    });
}

#[test]
fn a_late_thread_cannot_join_another_partitions_batch_on_the_same_page() {
    model(|| {
        let (rig, mut tickets) = Rig::new(2, 4);
        let sibling = rig.sibling();
        rig.append(1).unwrap();
        let late = appender(&rig, 2);
        let mut values = rig.seal_and_take_values(&mut tickets);
        let sibling_accepted = sibling.append(7).is_some();
        assert!(late.join().unwrap() && sibling_accepted);
        values.extend(rig.seal_and_take_values(&mut tickets));
        assert_eq!((values, sibling.seal_and_take_values(&mut tickets)), (vec![1, 2], vec![7]));
    });
}

#[test]
fn pages_are_neither_rewritten_nor_reused_while_another_handle_reads_them() {
    model(|| {
        let (rig, mut tickets) = Rig::new(1, 1);
        rig.append(1).unwrap();
        let mut ours = rig.take(&mut tickets).unwrap().batch;
        let kernels = ours.clone();
        let kernel = spawn(move || kernels.bytes().last().copied());
        if let Some(bytes) = ours.bytes_mut() {
            bytes.fill(0xff);
        }
        drop(ours);
        rig.append(2);
        assert_eq!(kernel.join().unwrap(), Some(0));
    });
}

#[test]
fn a_standby_takes_its_base_timestamp_from_its_first_record() {
    model(|| {
        let (rig, mut tickets) = Rig::new(3, 4);
        assert!(rig.stand_by());
        let other = appender(&rig, 1);
        assert!(rig.append(2).is_some() && other.join().unwrap());
        let mut values = rig.seal_and_take_values(&mut tickets);
        values.sort_unstable();
        assert_eq!((values, rig.slab.pages.free()), (vec![1, 2], 3));
    });
}

#[test]
fn a_standby_races_an_opener_and_the_order_holds() {
    model(|| {
        let (rig, mut tickets) = Rig::new(3, 4);
        rig.append(1).unwrap();
        let writer = spawn({
            let rig = rig.clone();
            move || rig.append(2).is_some() && rig.append(3).is_some()
        });
        rig.stand_by();
        let mut values = rig.take_values(&mut tickets);
        assert!(writer.join().unwrap());
        values.extend(rig.seal_and_take_values(&mut tickets));
        assert_eq!((values, rig.slab.pages.free()), (vec![1, 2, 3], 3));
    });
}

#[test]
fn a_thread_that_is_late_for_a_standby_does_not_spoil_the_next_on_its_page() {
    model(|| {
        let (rig, mut tickets) = Rig::new(2, 4);
        let sibling = rig.sibling();
        assert!(rig.stand_by());
        let head = rig.ring.head();
        assert_eq!(rig.seal_and_take_values(&mut tickets), []);
        let late = spawn(move || rig.ring.begin(head, 2, || Time::ZERO));
        assert!(sibling.stand_by() && sibling.append(7).is_some() && !late.join().unwrap());
        assert_eq!(sibling.seal_and_take_values(&mut tickets), [7]);
        assert_eq!(sibling.slab.pages.free(), 2);
    });
}
